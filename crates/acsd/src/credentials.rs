//! Files of `user:password` lines. No complaint quotes a line, since any part of a wrong one may be a password.

use crate::files;
use anyhow::{Context, Result, bail, ensure};
use std::path::Path;

/// A user name and its password.
pub(crate) type Login = (String, String);

/// The logins in a file: one or more.
pub(crate) fn read(file: &Path) -> Result<Vec<Login>> {
    parse(&files::read_text(file)?).with_context(|| format!("in {}", file.display()))
}

fn parse(text: &str) -> Result<Vec<Login>> {
    let mut logins = Vec::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.contains(char::is_control) && (!line.starts_with('#') || line.contains('\r')) {
            bail!("line {number} has a tab or another control character in it; write user:password");
        }
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (user, password) =
            line.split_once(':').with_context(|| format!("line {number} has no colon; write user:password"))?;
        ensure!(!user.is_empty(), "line {number} has no user name before its colon; write user:password");
        ensure!(
            user.trim() == user && password.trim() == password,
            "line {number} has a space beside its colon, which may or may not be part of the login; remove it"
        );
        logins.push((user.into(), password.into()));
    }
    ensure!(!logins.is_empty(), "there is no login; add a line of user:password");
    Ok(logins)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn saved(bytes: impl AsRef<[u8]>) -> Result<Vec<Login>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read(file.path()).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_mistake_is_named_by_line_without_its_password() {
        for wrong in [&b"a:b\nhunter2"[..], b"a:b\n:hunter2", b"\nc: hunter2", b"\nc:hunter2\xE9", b"\nc:hunter2\rd:e"]
        {
            let complaint = saved(wrong).unwrap_err();
            assert!(complaint.contains("line 2") && !complaint.contains("hunter2"), "{complaint}");
        }
    }

    #[test]
    fn a_file_without_a_login_is_refused() {
        assert!(["", "\u{feff}\r\n", "# a:b\n"].iter().all(|text| saved(text).unwrap_err().contains("no login")));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64, rng_seed: RngSeed::Fixed(7547), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn any_editor_saves_the_same_logins(
            logins in prop::collection::vec(("[a-zé-]{1,8}", "([!-~ü][ -~]{0,8}[!-~])?"), 1..4),
            between in "[ \t]?\r?\n(\r?\n|# a: note\r?\n)?",
            ends_with_a_newline: bool,
        ) {
            let lines: Vec<_> = logins.iter().map(|(user, password)| format!("{user}:{password}")).collect();
            let text = lines.join(&between) + if ends_with_a_newline { &between } else { "" };
            let marked = format!("\u{feff}{text}");
            let wide = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<u8>>();
            for bytes in [text.into_bytes(), wide(u16::to_le_bytes), wide(u16::to_be_bytes), marked.clone().into_bytes()] {
                prop_assert_eq!(saved(bytes), Ok(logins.clone()));
            }
        }
    }
}
