//! Which values are secrets, and their encryption at rest.

use crate::{DeviceId, Value, path};
use aes_siv::{KeyInit, siv::Aes128Siv};

const SECRET_WORDS: [&str; 10] =
    ["passw", "phrase", "passcode", "pwd", "secret", "psk", "sharedkey", "wepkey", "token", "community"];
const SECRET_ENDINGS: [&str; 7] = ["key", "keys", "pass", "pw", "pincode", "credential", "credentials"];
const PUBLIC_ENDINGS: [&str; 4] = ["parameterkey", "commandkey", "publickey", "bypass"];
/// In these parts of TR-098, a key such as `BridgeKey` is the number of its row.
const KEYED_TABLES: [&str; 2] = ["InternetGatewayDevice.Layer2Bridging.", "InternetGatewayDevice.QueueManagement."];
/// A name that ends so says something about a secret, and is none.
const ABOUT_ENDINGS: [&str; 12] = [
    "index",
    "entries",
    "enable",
    "enabled",
    "supported",
    "mode",
    "length",
    "type",
    "interval",
    "reset",
    "required",
    "status",
];

/// Long enough that a name a slip or two away is meant to be one of them.
const MISSPELLABLE: [&str; 10] = [
    "password",
    "passphrase",
    "passcode",
    "secret",
    "sharedkey",
    "wepkey",
    "token",
    "community",
    "credential",
    "pincode",
];
/// A word of this length is a slip away from the end of too many others, as `token` is from `Broken`.
const SHORT_WORD: usize = 5;
/// A word of this length is still recognised after two slips.
const LONG_WORD: usize = 8;

/// Whether the parameter at `path` holds a password or key, judging by its name. Vendors' own names count too.
pub fn is_secret(path: &str) -> bool {
    let name = unnumbered_name(path);
    let lower = name.to_ascii_lowercase();
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| lower.ends_with(ending));
    let sounds_secret = SECRET_WORDS.iter().any(|word| lower.contains(word))
        || (ends_in(&SECRET_ENDINGS) && !KEYED_TABLES.iter().any(|tables| path.starts_with(tables)))
        || ["PIN", "Pin", "PUK"].iter().any(|word| name.ends_with(word));
    sounds_secret && !ends_in(&PUBLIC_ENDINGS) && !ends_in(&ABOUT_ENDINGS)
}

fn unnumbered_name(path: &str) -> &str {
    path::leaf(path).trim_end_matches(|last: char| last.is_ascii_digit() || last == '_')
}

/// Whether a name that an operator typed ends in a slip of the hand for a secret's, as `Pasword` does. The write will
/// fail, but the task keeps its value, and the next try will have the same one.
pub fn is_misspelt_secret(path: &str) -> bool {
    let name = unnumbered_name(path);
    let lower = name.to_ascii_lowercase();
    let is_near = |start: usize, word: &str| {
        let starts_word = start == 0 || name[start..].starts_with(char::is_uppercase) || name[..start].ends_with('_');
        let slips =
            usize::from(starts_word || word.len() > SHORT_WORD) + usize::from(starts_word && word.len() >= LONG_WORD);
        (name.len() - start).abs_diff(word.len()) <= slips && strsim::osa_distance(&lower[start..], word) <= slips
    };
    !ABOUT_ENDINGS.iter().any(|ending| lower.ends_with(ending))
        && name.char_indices().any(|(start, _)| MISSPELLABLE.iter().any(|word| is_near(start, word)))
}

/// Whether `text`, as the value at `path`, must be kept secret: for the parameter's name, or as a URL with a password.
pub fn holds_secret(path: &str, text: &str) -> bool {
    // An empty value hides nothing.
    !text.is_empty() && (is_secret(path) || has_url_with_password(text))
}

fn has_url_with_password(text: &str) -> bool {
    let has_password = |after_scheme: &str| {
        let authority = after_scheme.split(['/', '?', ' ']).next().unwrap_or_default();
        let login = authority.rsplit_once('@').and_then(|(login, _)| login.split_once(':'));
        login.is_some_and(|(_, password)| !password.is_empty())
    };
    text.contains('@') && text.split("://").skip(1).any(has_password)
}

/// Seals and opens secrets with AES-SIV.
///
/// It needs no nonce, so sealing is pure and an unchanged secret is stored unchanged. Each secret is bound to its
/// device and path, so equal passwords do not look alike.
#[derive(Clone)]
pub struct Vault([u8; 32]);

impl Vault {
    /// A vault with the cluster's data key.
    pub fn new(key: [u8; 32]) -> Self {
        Self(key)
    }

    /// `text` as it may be stored: sealed if it [`holds_secret`].
    pub fn protect(&self, device: &DeviceId, path: &str, text: String) -> Value {
        if holds_secret(path, &text) { self.seal(device, path, text) } else { Value::Text(text) }
    }

    /// `text` sealed, whatever `path` is called, unless it is empty.
    pub fn seal(&self, device: &DeviceId, path: &str, text: String) -> Value {
        if text.is_empty() {
            return Value::Text(text);
        }
        let sealed = self.cipher().encrypt([device.as_str(), path], text.as_bytes());
        Value::Sealed(sealed.expect("two headers are within AES-SIV's limit"))
    }

    /// The text of a value. `None` if it was sealed for another device, path or cluster. What was sealed for
    /// [`DeviceId::any`] opens for every device.
    pub fn reveal(&self, device: &DeviceId, path: &str, value: &Value) -> Option<String> {
        match value {
            Value::Text(text) => Some(text.clone()),
            Value::Sealed(sealed) => {
                let open = |device: &DeviceId| self.cipher().decrypt([device.as_str(), path], sealed).ok();
                String::from_utf8(open(device).or_else(|| open(&DeviceId::any()))?).ok()
            }
        }
    }

    fn cipher(&self) -> Aes128Siv {
        Aes128Siv::new(&self.0.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_known_by_name() {
        for name in ["Password", "KeyPassphrase", "PreSharedKey", "WEPKey", "X_AB_WEPKey1", "RadiusSecret", "X_AB_PIN"]
        {
            assert!(is_secret(&format!("Device.A.1.{name}")), "{name}");
        }
        for name in ["ParameterKey", "WEPKeyIndex", "SSID", "Username", "RekeyingInterval", "Mapping", "PasswordReset"]
        {
            assert!(!is_secret(&format!("Device.PreSharedKey.1.{name}")), "{name}");
        }
    }

    #[test]
    fn vendors_short_names_are_known_too() {
        for name in ["X_AB_AuthPass", "X_AB_AdminPW", "Passcode", "KeyPhrase", "X_AB_WEPKeyHex", "Passwort"] {
            assert!(is_secret(&format!("Device.A.{name}")), "{name}");
        }
        assert!(!is_secret("Device.A.X_AB_DNSBypass") && !is_secret("Device.A.PassthroughLease"));
    }

    #[test]
    fn any_one_slip_in_a_secrets_name_is_recognised() {
        for name in ["Password", "KeyPassphrase", "ConnectionRequestPassword", "PreSharedKey", "RadiusSecret"] {
            for at in 0..name.len() - 1 {
                let (before, letter, next, after) =
                    (&name[..at], &name[at..=at], &name[at + 1..at + 2], &name[at + 2..]);
                for slip in [&[next][..], &[letter], &[next, letter], &[letter, "x"], &[letter, letter, next]] {
                    let path = format!("Device.A.{before}{}{after}", slip.concat());
                    assert!(is_secret(&path) || is_misspelt_secret(&path), "{path}");
                }
            }
        }
        assert!(["Pasowrd", "KeyPasphrse", "WEPKye1", "adminpasword"].iter().all(|name| is_misspelt_secret(name)));
        for name in ["SSID", "Username", "PassMode", "ClassOrder", "Select", "Passive", "Phase", "Broken", "Größe"] {
            assert!(!is_misspelt_secret(&format!("Device.A.{name}")), "{name}");
        }
    }

    #[test]
    fn a_key_that_numbers_a_row_is_no_secret() {
        assert!(!is_secret("InternetGatewayDevice.Layer2Bridging.Bridge.1.BridgeKey"));
        assert!(!is_secret("InternetGatewayDevice.QueueManagement.Queue.2.QueueKey"));
        assert!(is_secret("InternetGatewayDevice.LANDevice.1.WLANConfiguration.1.X_AB_Repeater.BridgeKey"));
    }

    #[test]
    fn a_url_is_a_secret_if_it_has_a_password() {
        for url in ["https://cpe:pw@acs.example/", "ftp://:p@ss#@[::1]:21", "http://a/,http://u:p@b/"] {
            assert!(holds_secret("Device.A.URL", url), "{url}");
        }
        for text in ["http://acs.example:7547/a@b", "ftp://anonymous@host:21/", "http://h:1?to=a@b", "sip:7@host:5060"]
        {
            assert!(!holds_secret("Device.A.URL", text), "{text}");
        }
    }

    #[test]
    fn a_secret_opens_only_where_it_was_sealed() {
        let (vault, device) = (Vault::new([7; 32]), DeviceId::new("00AA11", "", "1"));
        let sealed = vault.protect(&device, "A.Password", "hunter2".into());
        assert_eq!(sealed.text(), None);
        assert_eq!(vault.reveal(&device, "A.Password", &sealed).as_deref(), Some("hunter2"));
        assert_eq!(vault.reveal(&device, "B.Password", &sealed), None);
        assert_eq!(vault.reveal(&DeviceId::new("00AA11", "", "2"), "A.Password", &sealed), None);
        assert_eq!(Vault::new([8; 32]).reveal(&device, "A.Password", &sealed), None);
    }

    #[test]
    fn a_secret_for_many_devices_opens_for_each_at_its_own_path() {
        let (vault, device) = (Vault::new([7; 32]), DeviceId::new("00AA11", "", "1"));
        let sealed = vault.protect(&DeviceId::any(), "A.Password", "hunter2".into());
        assert_eq!(vault.reveal(&device, "A.Password", &sealed).as_deref(), Some("hunter2"));
        assert_eq!((sealed.text(), vault.reveal(&device, "B.Password", &sealed)), (None, None));
    }
}
