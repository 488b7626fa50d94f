//! The ways in which real devices depart from the standard, each of which a fleet can switch on.

use std::str::FromStr;

/// Declares each quirk once: its variant, its argument with a default, its name and what it does.
macro_rules! quirks {
    ($($variant:ident $(($argument:ty = $default:literal))? $name:literal $description:literal)*) => {
        /// A departure from the standard. It parses from `name` or `name=argument`.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Quirk {
            $(#[doc = $description] $variant $(($argument))?,)*
        }

        impl Quirk {
            /// Each quirk as it is typed, with its default argument, and what it does.
            pub const ALL: &[(&str, &str)] = &[$((concat!($name $(, "=", $default)?), $description),)*];
        }

        impl FromStr for Quirk {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let (name, mut argument) = match text.split_once('=') {
                    Some((name, argument)) => (name.trim(), Some(argument.trim())),
                    None => (text.trim(), None),
                };
                let quirk = match name {
                    $($name => Self::$variant $((parse_argument::<$argument>(name, argument.take(), $default)?))?,)*
                    _ => return Err(format!("there is no quirk {name:?}; `acs-sim --list-quirks` shows them all")),
                };
                match argument {
                    Some(_) => Err(format!("the quirk {name} takes no argument")),
                    None => Ok(quirk),
                }
            }
        }
    };
}

quirks! {
    NoCookies "no-cookies" "Never returns a cookie"
    CookieNeedsPath "cookie-needs-path" "Ignores a cookie that has no Path"
    OddCookies "odd-cookies" "Quotes cookie values, separates them with commas and adds one of its own"
    StaleCookie "stale-cookie" "Sends the previous session's cookie with a new Inform"
    ConnectionPerRequest "connection-per-request" "Opens a new TCP connection for every request"
    ExpectContinue "expect-continue" "Sends Expect: 100-continue and holds the body back until it is told to go on"
    Chunked "chunked" "Sends chunked bodies, even empty ones"
    NoChunkedReplies "no-chunked-replies" "Fails the session on a chunked reply"
    Gzip "gzip" "Compresses its bodies with gzip"
    Deflate "deflate" "Compresses its bodies with deflate"
    WrongContentType "wrong-content-type" "Labels its bodies text/html and sends no SOAPAction"
    EmptyPostFirst "empty-post-first" "Sends an empty POST before its Inform"
    ExtraEmptyPost "extra-empty-post" "Sends one more empty POST after the session's end"
    Wants200 "wants-200" "Fails a session that ends with 204 rather than an empty 200"
    Slow(u32 = "10") "slow" "Takes this many seconds over each RPC"
    StrictXml "strict-xml" "Fails the session on a reply without the XML declaration or in another CWMP namespace"

    LoginOnNewConnection "login-on-new-connection" "Answers a login challenge on a new connection"
    NoBasic "no-basic" "Goes silent after a Basic challenge"
    BasicUnasked "basic-unasked" "Sends Basic with an empty password until it is challenged"
    MalformedAuthorization "malformed-authorization" "Sends a malformed Authorization header until it is challenged"
    ResetLosesLogin "reset-loses-login" "Has no login for the ACS after a factory reset"

    WakeOddChallenge "wake-odd-challenge" "Challenges a connection request without qop or opaque, and with odd quoted values"
    WakeSameConnection "wake-same-connection" "Accepts the answer to that challenge only on the same connection"
    WakeCloses "wake-closes" "Closes the connection after that challenge, without saying that it will"
    WakeUnterminated "wake-unterminated" "Ends that challenge by closing, with no blank line after the headers"
    WakeUnknownLogin "wake-unknown-login" "Has a factory login for connection requests that nobody knows"
    WakeUnreachable "wake-unreachable" "Drops every connection request unanswered, as if behind NAT"
    WakeBadUrl "wake-bad-url" "Reports a ConnectionRequestURL that is no URL"
    WakeBusy(u32 = "2") "wake-busy" "Answers this many connection requests with 503 before it accepts one"
    WakeInformsFirst "wake-informs-first" "Holds its whole session before it replies to the connection request"

    NoEmptyPath "no-empty-path" "Faults on GetParameterNames with an empty path"
    RebootOnFullRead "reboot-on-full-read" "Crashes and reboots when asked for all its names or values at once"
    NoNames "no-names" "Answers every GetParameterNames with an empty list"
    EndlessTree "endless-tree" "Has a vendor object that holds another of its kind, without end"
    Poisoned(String = "DeviceInfo.DeviceLog") "poisoned" "Fails with 9002 any read of values that covers a path ending in this"
    ReadLimit(usize = "32") "read-limit" "Fails with 9004 a read of more values than this"
    SilentReadLimit(usize = "32") "silent-read-limit" "Goes silent on a read of more values than this"
    RenumbersOnReboot "renumbers-on-reboot" "Gives its hosts and port mappings other instance numbers at each reboot"

    AltersValues "alters-values" "Stores the strings that it is sent in lower case, outside ManagementServer and secrets"
    StrictValues "strict-values" "Refuses true and false for booleans, and fractions of a second in times"
    AcceptsDuplicates "accepts-duplicates" "Accepts the same name twice in one write; the last wins"
    DeferredSet "deferred-set" "Answers SetParameterValues with Status 1 and applies it after the session"
    FalseReadOnly "false-read-only" "Reports every parameter as read-only, yet accepts writes"
    NoParameterKey "no-parameter-key" "Does not keep the ParameterKey"
    RefusesAfterBoot(u32 = "120") "refuses-after-boot" "Fails writes with 9002 for this many seconds after booting"
    ForgetsOnReboot "forgets-on-reboot" "Loses its settings outside ManagementServer at each reboot"
    NoDiagnosticsEvent "no-diagnostics-event" "Runs a diagnostic, but does not call to say that it has ended"
    DropsReply(String = "Reboot") "drops-reply" "Carries out this method but drops the connection instead of replying, once"
}

fn parse_argument<T: FromStr>(name: &str, argument: Option<&str>, default: &str) -> Result<T, String> {
    let text = argument.unwrap_or(default);
    let parsed = text.parse().ok().filter(|_| !text.is_empty());
    parsed.ok_or_else(|| format!("the quirk {name} cannot take {text:?}; write it like {name}={default}"))
}

/// The argument of the first quirk of this variant among `config`'s, if there is one.
macro_rules! argument {
    ($config:expr, $variant:ident) => {
        $config.quirks.iter().find_map(|quirk| match quirk {
            $crate::Quirk::$variant(argument) => Some(argument),
            _ => None,
        })
    };
}
pub(crate) use argument;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_quirk_parses_and_is_in_the_manual() {
        let manual = include_str!("../../../docs/simulator.md");
        for (usage, _) in Quirk::ALL {
            assert!(usage.parse::<Quirk>().is_ok(), "{usage}");
            assert!(manual.contains(&format!("`{usage}`")), "{usage}");
        }
    }

    #[test]
    fn arguments_are_optional_and_checked() {
        assert_eq!("read-limit".parse(), Ok(Quirk::ReadLimit(32)));
        assert_eq!(" read-limit = 5".parse(), Ok(Quirk::ReadLimit(5)));
        for (text, cause) in [("read-limit=x", "read-limit=32"), ("gzip=1", "no argument"), ("gzp", "--list-quirks")] {
            assert!(text.parse::<Quirk>().unwrap_err().contains(cause), "{text}");
        }
    }
}
