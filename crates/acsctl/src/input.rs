//! Values that commands take: durations, secrets in files, and the flags that every change has.

use crate::failure::{Failure, Result};
use crate::terminal;
use jiff::{Span, SpanRelativeTo};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

const LONGEST: Duration = Duration::from_hours(10 * 365 * 24);
const MAX_FILE_BYTES: u64 = 16 << 20;

pub(crate) fn duration(text: &str) -> std::result::Result<Duration, String> {
    let span = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = span.ok().and_then(|span| Duration::try_from(span).ok());
    duration
        .filter(|duration| !duration.is_zero() && *duration <= LONGEST)
        .ok_or_else(|| "write a duration above zero and up to 3650d, with its unit: 30s, 5m, 1h30m or 7d".into())
}

/// UTF-8, unless a byte order mark says otherwise.
pub(crate) fn text_of(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it has over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        _ => Err(io::Error::other("it is not UTF-8; save it in that encoding")),
    }
}

/// A file's text, without the final line ends that editors add.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = File::open(path)
        .and_then(text_of)
        .map_err(|error| Failure::Usage(format!("cannot read {}: {error}", path.display())))?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

/// A secret from a file. Nobody will see it again, so anything doubtful is refused now.
pub(crate) fn read_secret(path: &Path) -> Result<String> {
    let secret = read_text(path)?;
    let problem = match secret.trim() {
        "" => "is empty",
        trimmed if trimmed != secret => "has blank space before or after its value; remove that",
        _ => return Ok(secret),
    };
    Err(Failure::Usage(format!("{} {problem}", path.display())))
}

/// A user name and password, from a file that holds them on one line.
pub(crate) fn read_login(path: &Path) -> Result<(String, String)> {
    match read_secret(path)?.split_once(':') {
        Some((user, password)) if !user.is_empty() && !password.contains('\n') => Ok((user.into(), password.into())),
        _ => Err(Failure::Usage(format!("{} must hold one line of user:password", path.display()))),
    }
}

/// The flags of a command that changes the replicated state.
#[derive(clap::Args)]
pub(crate) struct Change {
    #[command(flatten)]
    caution: Caution,
    /// Make it harmless to run this command again: the same id is applied once [default: random]
    #[arg(long, value_name = "ID", default_value_t = format!("{:032x}", rand::random::<u128>()), hide_default_value = true)]
    pub(crate) request_id: String,
}

impl std::ops::Deref for Change {
    type Target = Caution;

    fn deref(&self) -> &Caution {
        &self.caution
    }
}

/// The flags of every command that changes something.
#[derive(clap::Args)]
pub(crate) struct Caution {
    /// Check the change and show it, without making it
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Do not ask before something that cannot be undone
    #[arg(long, short)]
    yes: bool,
}

impl Caution {
    pub(crate) fn asks(&self) -> bool {
        !self.yes && !self.dry_run
    }

    pub(crate) fn confirm(&self, action: &str) -> Result {
        if self.asks() { terminal::confirm(action) } else { Ok(()) }
    }

    /// Says what was done, or that it only would have been.
    pub(crate) fn report(&self, done: &str) {
        terminal::note(if self.dry_run { "dry run: the change is valid, and was not made" } else { done });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_needs_a_unit() {
        assert_eq!(duration("1d2h"), Ok(Duration::from_hours(26)));
        assert!(["30", "-1h", "0s", "", "99999d"].iter().all(|text| duration(text).is_err()));
    }

    #[test]
    fn a_secret_is_read_as_an_editor_saved_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: &str| std::fs::write(file.path(), text).map(|()| read_secret(file.path()).ok()).unwrap();
        assert_eq!(read("\u{feff}open sesame\r\n\r\n").as_deref(), Some("open sesame"));
        assert_eq!(read("open sesame \n"), None);
        assert_eq!(read("\n"), None);
        let from_powershell: Vec<u8> = "\u{feff}sésame\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        std::fs::write(file.path(), from_powershell).unwrap();
        assert_eq!(read_secret(file.path()).ok().as_deref(), Some("sésame"));
        assert!(text_of(io::repeat(b'a')).unwrap_err().to_string().contains("16 MiB"));
    }
}
