//! The cookies of one session. A device returns them all, whatever their domain or path (TR-069 §3.4.2).

use crate::{FleetConfig, Quirk};

#[derive(Default)]
pub(crate) struct Cookies(Vec<(String, String)>);

impl Cookies {
    /// Takes in one `Set-Cookie` header.
    pub(super) fn store(&mut self, header: &str, config: &FleetConfig) {
        let mut pairs =
            header.split(';').filter_map(|pair| pair.split_once('=')).map(|(name, value)| (name.trim(), value.trim()));
        let Some((name, value)) = pairs.next() else { return };
        let has_path = pairs.any(|(attribute, _)| attribute.eq_ignore_ascii_case("path"));
        if config.has(Quirk::NoCookies) || (config.has(Quirk::CookieNeedsPath) && !has_path) {
            return;
        }
        self.0.retain(|(known, _)| known != name);
        self.0.push((name.to_owned(), value.to_owned()));
    }

    /// The `Cookie` header, if there is anything to send.
    pub(super) fn header(&self, config: &FleetConfig) -> Option<String> {
        self.0.first()?;
        Some(match config.has(Quirk::OddCookies) {
            true => self
                .0
                .iter()
                .fold("lang=\"en\"".to_owned(), |header, (name, value)| format!("{header}, {name}=\"{value}\"")),
            false => self.0.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("; "),
        })
    }
}
