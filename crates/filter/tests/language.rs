//! The filter language, by example and against a naive evaluator.
#![allow(clippy::unwrap_used, reason = "tests")]

use acsd_filter::{Filter, MAX_DEPTH, MAX_LENGTH, MAX_PATHS, Subject, TextField, TimeField};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::net::IpAddr;

/// 2026-03-01T12:00:00Z
const NOW: u64 = 1_772_366_400_000;

/// A device with fixed fields, whose every parameter path has the same values.
struct Device<'a>(&'a [&'a str]);

impl Subject for Device<'_> {
    fn text(&self, field: TextField) -> Option<&str> {
        match field {
            TextField::Id => Some("0AC5E1-00123"),
            TextField::Oui => Some("0AC5E1"),
            TextField::ProductClass => Some(""),
            TextField::SerialNumber => Some("00123"),
            TextField::Manufacturer => Some("Acme \"Net*Works\""),
            TextField::HardwareVersion => None,
            TextField::SoftwareVersion => Some("V1.9.2"),
        }
    }

    fn time(&self, field: TimeField) -> Option<u64> {
        (field != TimeField::LastBoot).then_some(NOW - 90 * 60_000)
    }

    fn mac(&self) -> Option<[u8; 6]> {
        Some([0x00, 0x1a, 0x2b, 0x3c, 0x4d, 0x05])
    }

    fn address(&self) -> Option<IpAddr> {
        "::ffff:192.0.2.7".parse().ok()
    }

    fn any_tag(&self, test: impl FnMut(&str) -> bool) -> bool {
        ["vip", "site-north"].into_iter().any(test)
    }

    fn any_value(&self, _: usize, test: impl FnMut(&str) -> bool) -> bool {
        self.0.iter().copied().any(test)
    }
}

fn matches(filter: &str, values: &[&str]) -> bool {
    Filter::parse(filter).unwrap_or_else(|error| panic!("{error}")).matches(&Device(values), NOW)
}

#[track_caller]
fn check_fields(matching: &[&str], others: &[&str]) {
    matching.iter().for_each(|filter| assert!(matches(filter, &[]), "{filter} should match"));
    others.iter().for_each(|filter| assert!(!matches(filter, &[]), "{filter} should not match"));
}

#[track_caller]
fn check_values(filter: &str, matching: &[&str], others: &[&str]) {
    matching.iter().for_each(|value| assert!(matches(filter, &[value]), "{filter} should match {value}"));
    others.iter().for_each(|value| assert!(!matches(filter, &[value]), "{filter} should not match {value}"));
    assert!(!matches(filter, &[]), "{filter} should not match an absent value");
}

#[test]
fn text_fields_compare_as_text() {
    check_fields(
        &["", "\u{feff} oui=0ac5e1\r\n", "serial_number = 00123", "id = '*-001*'", "product_class = \"\"", "id:*"],
        &["serial_number = 123", "product_class:*", "hardware_version != x", "id = 0ac5e1-00123", "oui != 0AC*"],
    );
    check_fields(&["manufacturer:acme", r#"manufacturer = "Acme \"Net\*Works\"""#], &[r#"manufacturer = "A\*""#]);
    check_fields(&["oui > '0ac5e0'", "oui <= '0ac5e1'", "serial_number < '10'"], &["oui < '0ac5e0'"]);
    check_values("D.Name:MÜLLER", &["Müller AG", "éé müller"], &["Muller", "Mällér"]);
    check_values("D.Name:(straße OR οδός)", &["HAUPTSTRASSE", "ΟΔΌΣ"], &["Strase"]);
    check_values("D.Name < 'm'", &["abc"], &["n"]);
    check_values("D.T > '0001-01-01T00:00:00Z'", &["2026-03-01T12:00:00Z"], &["0001-01-01T00:00:00Z"]);
    check_values("D.List = 'a,b'", &["a,b"], &["a"]);
}

#[test]
fn or_binds_tighter_than_and() {
    check_fields(
        &["(tags:no AND tags:no) OR tags:vip", "tags:vip tags:site-*", "-tags:no", "NOT(tags:no)", "tags:(no OR vip)"],
        &["tags:no AND tags:no OR tags:vip", "tags:vip OR tags:no tags:no", "NOT tags:vip OR tags:vi", "tags:(no vip)"],
    );
}

#[test]
fn addresses_match_in_any_spelling() {
    for mac in
        ["00:1A:2B:3C:4D:05", "00-1a-2b-3c-4d-05", "001a.2b3c.4d05", "001A2B3C4D05", "0:1a:2b:3c:4d:5", "00:1A:*"]
    {
        check_fields(&[&format!("mac = {mac}")], &[&format!("mac != {mac}")]);
    }
    check_fields(
        &["mac:3c:4d", "mac:*", "address = 192.0.2.7", "address:192.0.2.0/24", "address != 10.0.0.0/8"],
        &["mac = 001A2B3C4D06", "address = 192.0.2.8", "address = 2001:db8::/32"],
    );
    check_values("D.MACAddress = 001a2b3c4d05", &["00:1A:2B:3C:4D:05"], &["00:1A:2B:3C:4D:06"]);
    check_values("D.ExternalIPAddress = 100.64.0.0/10", &["100.100.1.1"], &["100.128.0.1", ""]);
    check_values("D.ExternalIPAddress = ''", &[""], &["100.128.0.1"]);
    check_values("D.UseStaticIPAddress = true", &["1"], &["0"]);
}

#[test]
fn times_compare_as_times() {
    check_fields(
        &["last_contact < -1h", "last_contact > -1d", "first_contact = 2026-03-01", "last_contact > 2026-03-01"],
        &["last_contact < -1h31m", "last_boot < -1s", "last_boot:*", "last_contact > 2026-03-01T12:00:00+01:00"],
    );
    check_values(
        "D.T < \"2026-03-01T12:00:00Z\"",
        &["2026-03-01T12:30:00+01:00", "2026-03-01T11:59:59", "2026-03-01 11:00:00.5", "1969-12-31"],
        &["2026-03-01T11:30:00-01:00", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "", "20260101"],
    );
    check_values("D.T = 2026-03-01T12:00:00Z", &["2026-03-01T13:00:00+01:00"], &["2026-03-01T12:00:01Z"]);
}

#[test]
fn numbers_compare_as_numbers() {
    check_values("D.N > 9", &["10", " 9.5 ", "+11", "18446744073709551615"], &["9", "-10", "", "ten", "inf", "NaN"]);
    check_values("D.N < -27000", &["-27001"], &["-27000", "-3"]);
    check_values("D.N > \"9\"", &["10"], &["8"]);
    check_values("D.N = 18446744073709551615", &["18446744073709551615"], &["18446744073709551614"]);
    check_values("D.N != 5", &["6"], &["5", "05", "5.0", "five"]);
    check_values("D.N = 0", &["-0.0", "false"], &["true"]);
    check_values("D.N = 00123", &["00123"], &["123"]);
    check_values("D.SerialNumber = 123", &["123"], &["00123"]);
}

#[test]
fn versions_compare_as_versions() {
    check_fields(&["software_version < \"1.10.0\"", "software_version >= 1.9.2.0"], &["software_version > 1.10"]);
    check_values("D.FirmwareVersion < 1.10", &["1.9", "v1.2.30", "1.10-rc1", "1"], &["1.10.0", "1.10a", "2", "none"]);
    check_values("D.Build >= 1.10.0", &["1.10.1"], &["1.9.9"]);
    check_values("D.FirmwareVersion = 1.10", &["1.10"], &["1.1"]);
}

#[test]
fn true_matches_every_spelling() {
    check_values("D.Enable = true", &["1", "true", "True", "TRUE", " yes"], &["0", "false", "", "2"]);
    check_values("D.Enable != true", &["0", "False"], &["1", "", "2"]);
    check_values("D.Enable = \"true\"", &["1", "true", "True"], &["0", "untrue"]);
    check_values("D.Enable != 'true'", &["0", "false", "other"], &["1", "true"]);
    check_values("D.Enable:false", &["0", "False", "a false alarm"], &["1", "true"]);
}

#[test]
fn any_instance_can_match() {
    assert!(matches("D.Host.*.Name = tv", &["phone", "tv"]));
    check_values("D.Host.*.Name:*", &["", "tv"], &[]);
    assert_eq!(Filter::parse("D.A = 1 OR D.*.B = 2 OR D.A = 3").unwrap().paths(), ["D.A", "D.*.B"]);
}

#[test]
fn a_mistake_shows_its_place_and_remedy() {
    assert_eq!(
        Filter::parse("oui = é AND serial = 1").unwrap_err().to_string(),
        "unknown field `serial` at position 13\n  oui = é AND serial = 1\n              ^\ndid you mean `serial_number`?"
    );
    for (filter, position, remedy) in [
        ("oui == 1", 5, "write `=`"),
        ("oui = 1 and id = 2", 9, "write `AND`"),
        ("oui = ", 7, "empty text"),
        ("oui = 1 AND", 12, "an operator and a value"),
        ("(oui = 1", 1, "add a `)`"),
        ("oui = 1)", 8, "remove it"),
        ("oui = \"1", 7, "end the text"),
        ("manufacturer = Acme Inc", 24, "needs quotes"),
        ("last_contact < 1h", 16, "-1h"),
        ("D.UpTime > 1h", 12, "plain number"),
        ("serial_number < 10", 17, "in quotes"),
        ("D.SerialNumber >= 10", 19, "in quotes"),
        ("D.Level < \"\u{2212}15000\"", 11, "plain -"),
        ("D.Level = \u{2013}15", 11, "plain -"),
        ("D.Level < '-27 dBm'", 11, "plain number"),
        ("D.Date < '01/02/2030'", 10, "2026-03-01"),
        ("D.Date < '2030-13-01'", 10, "2026-03-01"),
        ("tags != vip", 9, "NOT tags:"),
        ("mac = 00:1A", 7, "with `*`"),
        ("D.Host.{i}.Name = x", 8, "`*` alone"),
        ("D.WiFi. = x", 7, "name a parameter"),
        ("productClass = x", 1, "product_class"),
        ("oui != A,B", 9, "(0AC5E1 OR 0AC5E2)"),
        ("oui = [A,B]", 7, "OR"),
        ("oui = (A, B)", 9, "OR"),
        ("oui!=A&&id=B", 7, "AND"),
        ("oui != A;", 9, "quotes"),
        ("last_contact != -1h", 17, "since then"),
        ("D.IPAddress != 10.0.0.0/33", 16, "192.0.2.0/24"),
        ("D.MACAddress != 00:1A", 17, "4D:5E"),
    ] {
        let error = Filter::parse(filter).unwrap_err();
        assert!(error.position == position && error.remedy.contains(remedy), "{filter}: {error}");
    }
}

#[test]
fn limits_refuse_with_a_short_message() {
    let nested = |depth| format!("{}id:*{}", "(".repeat(depth), ")".repeat(depth));
    assert!(Filter::parse(&nested(MAX_DEPTH)).is_ok());
    let paths: String = (0..=MAX_PATHS).map(|index| format!("D.P{index}:* ")).collect();
    for filter in [nested(MAX_DEPTH + 1), "-".repeat(9000), "é".repeat(MAX_LENGTH), "x".repeat(MAX_LENGTH), paths] {
        assert!(Filter::parse(&filter).unwrap_err().to_string().len() < 1000);
    }
}

/// A filter's text, with its verdict for a device whose parameters are all 7.
fn expression() -> impl Strategy<Value = (String, bool)> {
    let comparison = (0..6usize, -2i32..12).prop_map(|(operator, n)| {
        let (symbol, verdict) =
            [("=", 7 == n), ("!=", 7 != n), ("<", 7 < n), ("<=", 7 <= n), (">", 7 > n), (">=", 7 >= n)][operator];
        (format!("D.N {symbol} {n}"), verdict)
    });
    let tag = any::<bool>().prop_map(|has| (format!("tags:{}", if has { "vip" } else { "no" }), has));
    prop_oneof![comparison, tag].prop_recursive(3, 24, 3, |term| {
        let groups = prop::collection::vec(prop::collection::vec(term, 1..3), 1..3);
        (groups, any::<bool>(), prop::sample::select(&[" AND ", " "])).prop_map(|(groups, negated, and)| {
            let verdict = groups.iter().all(|group| group.iter().any(|term| term.1));
            let texts = groups.into_iter().map(|group| group.into_iter().map(|term| term.0).collect::<Vec<_>>());
            let text = texts.map(|group| group.join(" OR ")).collect::<Vec<_>>().join(and);
            (format!("{}({text})", if negated { "NOT " } else { "" }), verdict != negated)
        })
    })
}

fn naive_glob(pattern: &[u8], text: &[u8]) -> bool {
    match pattern {
        [] => text.is_empty(),
        [b'*', rest @ ..] => (0..=text.len()).any(|skipped| naive_glob(rest, &text[skipped..])),
        [first, rest @ ..] => text.first() == Some(first) && naive_glob(rest, &text[1..]),
    }
}

fn soup() -> impl Strategy<Value = String> {
    const WORDS: [&str; 30] = [
        "D.A",
        "D.Version",
        "mac",
        "address",
        "tags",
        "last_boot",
        "id",
        "=",
        "<",
        ":",
        "!=",
        "(",
        ")",
        "\"",
        "\\",
        " ",
        " OR ",
        "NOT ",
        "-",
        "*",
        ".",
        "é",
        "1",
        "9999",
        "-12-31",
        "T23:59:60",
        "h",
        "v",
        "/",
        "\u{1b}",
    ];
    prop::collection::vec(prop::sample::select(&WORDS), 0..8).prop_map(|words| words.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(160), failure_persistence: None, cases: 1000, ..Default::default() })]

    #[test]
    fn evaluation_agrees_with_a_naive_one((text, verdict) in expression()) {
        let filter = Filter::parse(&text).unwrap();
        prop_assert_eq!(filter.matches(&Device(&["7"]), NOW), verdict);
        let by_fields = filter.matches_by_fields(&Device(&[]), NOW);
        prop_assert!(by_fields == Some(verdict) || (by_fields.is_none() && !filter.paths().is_empty()));
    }

    #[test]
    fn wildcards_agree_with_backtracking(pattern in "[ab*]{0,6}", text in "[ab]{0,8}") {
        let found = matches(&format!("D.A = '{pattern}'"), &[&text]);
        prop_assert_eq!(found, naive_glob(pattern.as_bytes(), text.as_bytes()));
    }

    #[test]
    fn any_text_is_evaluated_or_refused_with_a_place(
        start in prop::sample::select(&["", "D.A<", "D.A=", "mac=", "last_boot>", "D.Version<"]),
        rest in soup(),
        value in soup(),
    ) {
        let text = format!("{start}{rest}");
        match Filter::parse(&text) {
            Ok(_) if text.trim().is_empty() => {}
            Ok(_) => prop_assert_ne!(matches(&text, &[&value]), matches(&format!("NOT ({text})"), &[&value])),
            Err(error) => {
                prop_assert!(error.position <= text.chars().count() + 1);
                prop_assert!(!error.to_string().contains('\x1b'));
            }
        }
    }
}
