//! The cluster key, and a second one that is accepted during a rotation. Every other key is derived from these.

use crate::KeyError;
use aes_siv::{KeyInit, siv::Aes256Siv};
use serde::{Deserialize, Serialize};
use std::fmt;

const MIN_KEY_BYTES: usize = 32;

/// Tells keys apart without revealing them.
pub(crate) type Fingerprint = [u8; 8];

/// The key to sign with, and any other that is accepted.
#[derive(Clone)]
pub struct Keyring {
    keys: Vec<[u8; 32]>,
}

/// The data key, encrypted under one cluster key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WrappedKey {
    pub(crate) under: Fingerprint,
    sealed: Vec<u8>,
}

impl Keyring {
    /// Takes the contents of the key files. White space and a byte order mark around a key in text do not count.
    pub fn new(key: &[u8], also_accepted: Option<&[u8]>) -> Result<Self, KeyError> {
        let mut keys = [key].into_iter().chain(also_accepted).map(root_key).collect::<Result<Vec<_>, _>>()?;
        keys.dedup();
        Ok(Self { keys })
    }

    /// Keys for one purpose: the one to sign with first, then any other that is accepted.
    pub fn derive(&self, purpose: &str) -> Vec<[u8; 32]> {
        self.keys.iter().map(|key| blake3::keyed_hash(key, purpose.as_bytes()).into()).collect()
    }

    pub(crate) fn fingerprints(&self) -> Vec<Fingerprint> {
        self.derive("cluster: fingerprint").iter().map(|key| std::array::from_fn(|at| key[at])).collect()
    }

    /// The data key under each of these keys.
    pub(crate) fn wrap(&self, data_key: &[u8; 32]) -> Vec<WrappedKey> {
        let wrap = |(under, mut cipher): (Fingerprint, Aes256Siv)| WrappedKey {
            under,
            sealed: cipher.encrypt([under], data_key).expect("one header is within AES-SIV's limit"),
        };
        self.ciphers().map(wrap).collect()
    }

    /// The data key, or why it cannot be had.
    pub(crate) fn unwrap_data_key(&self, wrapped: &[WrappedKey]) -> Result<[u8; 32], String> {
        let opened = self.ciphers().find_map(|(under, mut cipher)| {
            let sealed = &wrapped.iter().find(|key| key.under == under)?.sealed;
            cipher.decrypt([under], sealed).ok()?.try_into().ok()
        });
        opened.ok_or_else(|| wrong_key(wrapped, &self.fingerprints()))
    }

    fn ciphers(&self) -> impl Iterator<Item = (Fingerprint, Aes256Siv)> {
        let ciphers = self.derive("cluster: wrap the data key").into_iter().map(|key| {
            let mut wide = [0; 64];
            blake3::Hasher::new_keyed(&key).finalize_xof().fill(&mut wide);
            Aes256Siv::new(&wide.into())
        });
        self.fingerprints().into_iter().zip(ciphers)
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Keyring({})", listed(self.fingerprints()))
    }
}

/// Says that none of the keys `held` opens the data key.
fn wrong_key(wrapped: &[WrappedKey], held: &[Fingerprint]) -> String {
    format!(
        "wrong cluster key: the data is protected by the key with fingerprint {}, but this node has {}; give it the \
         cluster's key file or, to change the key, the old one as the second accepted key",
        listed(wrapped.iter().map(|key| key.under)),
        listed(held.iter().copied()),
    )
}

pub(crate) fn listed(fingerprints: impl IntoIterator<Item = Fingerprint>) -> String {
    let texts: Vec<_> = fingerprints.into_iter().map(|bytes| format!("{:016x}", u64::from_be_bytes(bytes))).collect();
    texts.join(" or ")
}

fn root_key(file: &[u8]) -> Result<[u8; 32], KeyError> {
    if file.len() < MIN_KEY_BYTES {
        return Err(KeyError(file.len()));
    }
    let text = str::from_utf8(file).ok().map(without_padding).filter(|text| text.len() >= MIN_KEY_BYTES);
    Ok(blake3::derive_key("acsd cluster key v1", text.as_ref().map_or(file, String::as_bytes)))
}

/// What is left of a text whichever editor has saved it. `base64` wraps a long key over several lines.
fn without_padding(text: &str) -> String {
    let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']).map(str::trim);
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &[u8] = b"0123456789abcdef0123456789abcdef";
    const NEW: &[u8] = &[0xFE; 40];

    fn ring(key: &[u8], second: Option<&[u8]>) -> Keyring {
        Keyring::new(key, second).unwrap()
    }

    #[test]
    fn short_key_is_refused() {
        assert_eq!(Keyring::new(&OLD[1..], None).unwrap_err(), KeyError(31));
        assert_eq!(Keyring::new(OLD, Some(b"")).unwrap_err(), KeyError(0));
    }

    #[test]
    fn key_saved_by_an_editor_is_the_same_key() {
        let saved = ["\u{feff}".as_bytes(), OLD, b" \r\n\r\n"].concat();
        assert_eq!(ring(&saved, None).derive("x"), ring(OLD, None).derive("x"));
        let wrapped = |line_end: &[u8]| ring(&[OLD, line_end, OLD, line_end].concat(), None).derive("x");
        assert_eq!([wrapped(b"\r\n"), wrapped(b" \n\n")], [wrapped(b"\n"), wrapped(b"\n")]);
        assert_ne!(wrapped(b"\n"), ring(OLD, None).derive("x"));
    }

    #[test]
    fn signing_key_comes_first_and_purposes_differ() {
        let both = ring(NEW, Some(OLD)).derive("cookies");
        assert_eq!(both, [ring(NEW, None).derive("cookies")[0], ring(OLD, None).derive("cookies")[0]]);
        assert_ne!(both[0], ring(NEW, None).derive("nonces")[0]);
    }

    #[test]
    fn data_key_opens_only_with_a_key_that_wrapped_it() {
        let wrapped = ring(OLD, None).wrap(&[7; 32]);
        assert_eq!(ring(NEW, Some(OLD)).unwrap_data_key(&wrapped), Ok([7; 32]));
        assert!(ring(NEW, None).unwrap_data_key(&wrapped).unwrap_err().starts_with("wrong cluster key"));
    }
}
