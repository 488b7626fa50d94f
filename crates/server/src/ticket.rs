//! The cookie that says where a session lives.

use crate::signer::Signer;
use http::HeaderMap;
use http::header::COOKIE;

const NAME: &str = "acsd";

/// A session, cluster-wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub(crate) node: u64,
    pub(crate) session: u64,
}

impl Ticket {
    /// Some devices ignore a cookie that has no path, and others one that has any more than that.
    pub(crate) fn to_cookie(self, signer: &Signer) -> String {
        [NAME, "=", &signer.sign(self.node, self.session), "; Path=/"].concat()
    }

    /// Devices quote values, separate cookies with commas, and keep old ones; the newest comes last.
    pub(crate) fn from_headers(headers: &HeaderMap, signer: &Signer) -> Option<Self> {
        let cookies =
            headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| b";,".contains(byte)));
        let (node, session) = cookies.rev().find_map(|cookie| {
            let value = cookie.trim_ascii().strip_prefix(NAME.as_bytes())?.trim_ascii().strip_prefix(b"=")?;
            signer.verify(str::from_utf8(value).ok()?.trim().trim_matches('"').as_bytes())
        })?;
        Some(Self { node, session })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cookie_is_found_however_it_is_spelt() {
        let signer = Signer::new(vec![[1; 32]]);
        let (ticket, old) = (Ticket { node: 3, session: 4 }, signer.sign(3, 1));
        let cookie = ticket.to_cookie(&signer);
        let value = cookie.strip_prefix("acsd=").and_then(|rest| rest.strip_suffix("; Path=/")).unwrap();
        let read = |lines: &[String]| {
            let headers = lines.iter().map(|line| (COOKIE, line.as_bytes().try_into().unwrap())).collect();
            Ticket::from_headers(&headers, &signer)
        };
        for lines in [
            vec![cookie.clone()],
            vec![format!("$Version=\"1\", acsd = \"{value}\", $Path=\"/\"")],
            vec![format!("lb=caf\u{e9};acsd={value};acsd=junk")],
            vec![format!("acsd={old}"), format!("acsd={value}")],
        ] {
            assert_eq!(read(&lines), Some(ticket), "{lines:?}");
        }
        assert_eq!(read(&[format!("other={value}; acsd=")]), None);
    }
}
