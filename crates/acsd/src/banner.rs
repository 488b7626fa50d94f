//! What a person at the terminal is told. Commands are printed so that they can be pasted as they are.

use crate::keys::{DeviceLogins, TOKEN_FILE};
use crate::settings::{API_ADDRESS, DATA_DIR};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Where a node, or a cluster, can be reached.
pub(crate) struct Directions {
    pub(crate) cwmp_urls: Vec<String>,
    /// `None` with open access.
    pub(crate) logins: Option<DeviceLogins>,
    pub(crate) api_urls: Vec<String>,
    /// The certificate that clients of the API must trust, if it is our own.
    pub(crate) authority: Option<PathBuf>,
    pub(crate) data_dir: PathBuf,
}

/// Prints a paragraph. A closed stdout is no reason for a server to stop.
pub(crate) fn say(text: impl std::fmt::Display) {
    let _ = writeln!(io::stdout(), "{text}\n");
}

impl Directions {
    pub(crate) fn summary(&self) -> String {
        let login = match &self.logins {
            None => "none: any caller is let in".into(),
            Some(DeviceLogins { logins, file, is_new: true }) => {
                format!("user {}, password {} (kept in {})", logins[0].0, logins[0].1, file.display())
            }
            Some(DeviceLogins { file, .. }) => format!("in {}", file.display()),
        };
        let rows = [
            ("Point devices at", self.cwmp_urls.join("  ")),
            ("Device login", login),
            ("API", self.api_urls.join("  ")),
            ("Data and keys", self.data_dir.display().to_string()),
        ];
        rows.map(|(label, text)| format!("  {label:<18}{text}")).join("\n")
    }

    pub(crate) fn first_steps(&self) -> String {
        let acsctl = self.acsctl();
        let mut steps = format!("Try next, in this directory:\n\n  {acsctl} status\n  {acsctl} device list");
        if let Some(url) = self.plain_cwmp_urls().first() {
            let file = self.logins.as_ref().map(|logins| format!(" --credentials-file {}", quoted(&logins.file)));
            steps += &format!("\n  {} --acs {url}{}", program("acs-sim"), file.unwrap_or_default());
        }
        steps
    }

    /// The simulator speaks no HTTPS.
    pub(crate) fn plain_cwmp_urls(&self) -> Vec<String> {
        self.cwmp_urls.iter().filter(|url| url.starts_with("http:")).cloned().collect()
    }

    /// `acsctl`, with whatever flags it needs to get here.
    pub(crate) fn acsctl(&self) -> String {
        let mut command = program("acsctl");
        if self.api_urls != [format!("http://{API_ADDRESS}")] {
            command += &format!(" --endpoints {}", quoted(self.api_urls.join(",")));
        }
        if ![DATA_DIR, crate::demo::DATA_DIR].map(Path::new).contains(&self.data_dir.as_path()) {
            command += &format!(" --token-file {}", quoted(self.data_dir.join(TOKEN_FILE)));
        }
        if let Some(authority) = &self.authority {
            command += &format!(" --ca-file {}", quoted(authority));
        }
        command
    }
}

/// How to run another of our programs: they come side by side, but `cargo run` builds only this one.
fn program(name: &str) -> String {
    let beside = std::env::current_exe().map(|this| this.with_file_name(name)).ok().filter(|path| path.exists());
    let is_on_path = |path: &Path| {
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .any(|listed| Some(&*listed) == path.parent())
    };
    match beside {
        Some(path) if !is_on_path(&path) => {
            let relative =
                std::env::current_dir().ok().and_then(|here| Some(Path::new(".").join(path.strip_prefix(here).ok()?)));
            quoted(relative.unwrap_or(path))
        }
        None if std::env::var_os("CARGO").is_some() => {
            format!("cargo run{} --bin {name} --", if cfg!(debug_assertions) { "" } else { " --release" })
        }
        _ => name.into(),
    }
}

/// One word for a shell.
pub(crate) fn quoted(word: impl AsRef<Path>) -> String {
    let word = word.as_ref().to_string_lossy();
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:,=".contains(c)) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn a_path_is_quoted_only_if_a_shell_would_change_it() {
        assert_eq!(quoted("./a-b/c.token"), "./a-b/c.token");
        assert_eq!(quoted("Jo's $data"), r"'Jo'\''s $data'");
    }
}
