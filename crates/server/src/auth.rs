//! Digest and Basic, from the server's side. A nonce is a signed time, so any node can check it on any connection.

use crate::signer::Signer;
use crate::{Access, Scheme};
use acsd_model::Time;
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use http_auth::ChallengeParser;
use md5::{Digest, Md5};
use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;
use subtle::ConstantTimeEq;

const REALM: &str = "acsd";
const NONCE_LIFE: Duration = Duration::from_secs(300);

/// An MD5 hash in hexadecimal, as Digest chains them.
type Hash = [u8; 32];
/// For each user, the hash of user, realm and each password.
type Secrets = HashMap<Vec<u8>, Vec<Hash>>;

pub(crate) struct Authenticator {
    /// `None` lets anyone in; until it is set, nobody is.
    secrets: OnceLock<Option<Secrets>>,
    scheme: Scheme,
    nonces: Signer,
}

/// Why a caller is not let in.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Denial {
    NoLogin,
    /// The login was right, but for a nonce that is too old or not ours.
    StaleNonce,
    Malformed,
    UnknownUser(String),
    WrongPassword(String),
}

impl Authenticator {
    pub(crate) fn new(scheme: Scheme, nonces: Signer) -> Self {
        Self { secrets: OnceLock::new(), scheme, nonces }
    }

    pub(crate) fn admit(&self, access: &Access) {
        self.secrets.get_or_init(|| {
            let Access::Logins(logins) = access else { return None };
            let mut secrets = Secrets::new();
            for (user, password) in logins {
                secrets.entry(user.clone().into()).or_default().push(secret_of(user.as_bytes(), password.as_bytes()));
            }
            Some(secrets)
        });
    }

    pub(crate) fn knows_whom_to_admit(&self) -> bool {
        self.secrets.get().is_some()
    }

    /// The `WWW-Authenticate` that follows `denial`.
    pub(crate) fn challenge(&self, denial: &Denial, is_tls: bool, now: Time) -> String {
        if self.scheme == Scheme::Basic || (self.scheme == Scheme::Auto && is_tls) {
            return format!("Basic realm=\"{REALM}\"");
        }
        let nonce = self.nonces.sign(now.0, rand::random());
        let stale = if *denial == Denial::StaleNonce { ", stale=true" } else { "" };
        ["Digest realm=\"", REALM, "\", qop=\"auth\", nonce=\"", &nonce, "\", algorithm=MD5", stale].concat()
    }

    /// Checks the `Authorization` of a POST.
    pub(crate) fn check(&self, authorization: Option<&[u8]>, now: Time) -> Result<(), Denial> {
        if let Some(None) = self.secrets.get() {
            return Ok(());
        }
        let text = str::from_utf8(authorization.ok_or(Denial::NoLogin)?).map_err(|_| Denial::Malformed)?;
        match text.split_once(' ') {
            Some((scheme, encoded)) if scheme.eq_ignore_ascii_case("Basic") => self.check_basic(encoded),
            Some((scheme, _)) if scheme.eq_ignore_ascii_case("Digest") => self.check_digest(text, now),
            _ => Err(Denial::Malformed),
        }
    }

    fn check_basic(&self, encoded: &str) -> Result<(), Denial> {
        let login = BASE64_STANDARD_NO_PAD.decode(encoded.trim().trim_end_matches('=')).or(Err(Denial::Malformed))?;
        let colon = login.iter().position(|byte| *byte == b':').ok_or(Denial::Malformed)?;
        let (user, password) = (&login[..colon], &login[colon + 1..]);
        let given = secret_of(user, password);
        self.check_user(user, |secret| secret.ct_eq(&given).into())
    }

    fn check_digest(&self, header: &str, now: Time) -> Result<(), Denial> {
        let fields = ChallengeParser::new(header).next().and_then(Result::ok).ok_or(Denial::Malformed)?.params;
        let find = |name: &str| fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
        let field = |name| find(name).map(|value| value.as_escaped().as_bytes()).ok_or(Denial::Malformed);
        let user = find("username").ok_or(Denial::Malformed)?.to_unescaped();
        // The URI is not compared with the request's, as proxies rewrite that and every path is the same service.
        let (nonce, request) = (field("nonce")?, hash(&[b"POST", field("uri")?]));
        let response = field("response")?.to_ascii_lowercase();
        let is_per_session = field("algorithm").is_ok_and(|algorithm| algorithm.eq_ignore_ascii_case(b"MD5-sess"));
        let client_nonce = field("cnonce").unwrap_or_default();
        let protection = field("qop").ok().zip(field("nc").ok());
        self.check_user(user.as_bytes(), |secret| {
            let secret = if is_per_session { hash(&[secret, nonce, client_nonce]) } else { *secret };
            let expected = match protection {
                Some((qop, count)) => hash(&[&secret, nonce, count, client_nonce, qop, &request]),
                None => hash(&[&secret, nonce, &request]),
            };
            expected.ct_eq(&response).into()
        })?;
        let age = self.nonces.verify(nonce).map(|(made, _)| now.since(Time(made)).max(Time(made).since(now)));
        if age.is_some_and(|age| age <= NONCE_LIFE) { Ok(()) } else { Err(Denial::StaleNonce) }
    }

    fn check_user(&self, user: &[u8], fits: impl Fn(&Hash) -> bool) -> Result<(), Denial> {
        let name = || String::from_utf8_lossy(&user[..user.len().min(acsd_cwmp::limits::MAX_IDENTIFIER_BYTES)]).into();
        match self.secrets.get().and_then(|secrets| secrets.as_ref()?.get(user)) {
            Some(secrets) if secrets.iter().any(fits) => Ok(()),
            Some(_) => Err(Denial::WrongPassword(name())),
            None => Err(Denial::UnknownUser(name())),
        }
    }
}

fn secret_of(user: &[u8], password: &[u8]) -> Hash {
    hash(&[user, REALM.as_bytes(), password])
}

fn hash(parts: &[&[u8]]) -> Hash {
    let mut text = [0; 32];
    hex::encode_to_slice(Md5::digest(parts.join(&b':')), &mut text).expect("16 bytes take 32 digits");
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use http_auth::{PasswordClient, PasswordParams};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    const NOW: Time = Time::from_seconds(1_800_000_000);

    fn authenticator(scheme: Scheme) -> Authenticator {
        let logins = [("cpe", "old"), ("cpe", "pa:ss"), ("a\"b", "")];
        let logins = Access::Logins(logins.map(|(user, password)| (user.into(), password.into())).into());
        let server = Authenticator::new(scheme, Signer::new(vec![[1; 32]]));
        assert_eq!(server.check(None, NOW), Err(Denial::NoLogin));
        server.admit(&logins);
        server
    }

    /// The answer of a client that we did not write.
    fn answer(challenge: &str, username: &str, password: &str) -> String {
        let params = PasswordParams { username, password, uri: "/any?path", method: "POST", body: Some(&[]) };
        PasswordClient::try_from(challenge).unwrap().respond(&params).unwrap()
    }

    #[test]
    fn every_form_of_answer_is_checked() {
        let server = authenticator(Scheme::Digest);
        let digest = server.challenge(&Denial::NoLogin, true, NOW);
        let basic = authenticator(Scheme::Auto).challenge(&Denial::NoLogin, true, NOW);
        assert_eq!(basic, "Basic realm=\"acsd\"");
        for challenge in [digest.replace("MD5", "MD5-sess"), digest.replace("qop=\"auth\", ", ""), digest, basic] {
            let check = |user, password| server.check(Some(answer(&challenge, user, password).as_bytes()), NOW);
            assert_eq!([check("cpe", "old"), check("cpe", "pa:ss"), check("a\"b", "")], [Ok(()), Ok(()), Ok(())]);
            assert_eq!(check("cpe", ""), Err(Denial::WrongPassword("cpe".into())), "{challenge}");
            assert_eq!(check("Cpe", "old"), Err(Denial::UnknownUser("Cpe".into())), "{challenge}");
        }
    }

    #[test]
    fn an_old_or_invented_nonce_is_stale() {
        let server = authenticator(Scheme::Digest);
        let header = answer(&server.challenge(&Denial::NoLogin, false, NOW), "cpe", "old");
        assert_eq!(server.check(Some(header.as_bytes()), NOW + NONCE_LIFE), Ok(()));
        assert_eq!(server.check(Some(header.as_bytes()), NOW + 2 * NONCE_LIFE), Err(Denial::StaleNonce));
        let invented = answer("Digest realm=\"acsd\", qop=\"auth\", nonce=\"1\"", "cpe", "old");
        assert_eq!(server.check(Some(invented.as_bytes()), NOW), Err(Denial::StaleNonce));
        assert!(server.challenge(&Denial::StaleNonce, false, NOW).ends_with("stale=true"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn rubbish_is_denied(header in "(Basic |Digest )?((username|nonce|uri|response|qop)=\"?(cpe|\\PC{0,4})\"?,? ?){0,6}") {
            prop_assert!(authenticator(Scheme::Digest).check(Some(header.as_bytes()), NOW).is_err());
        }
    }
}
