//! The programs, as child processes that cannot outlive the test.

use crate::{wait_for, within, words};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Once, OnceLock};

const BUILD: &str = "run `cargo test --workspace`, or first `cargo build -p acsd -p acsctl`";
const TAIL_LINES: usize = 40;

/// `acsd` or `acsctl` with the arguments of `line`, to run in `directory`, with none of the caller's own settings.
pub fn command(program: &str, line: &str, directory: &Path) -> Command {
    let mut command = Command::new(find(program));
    command.args(words(line)).current_dir(directory);
    for (name, _) in std::env::vars_os() {
        if ["ACSD_", "ACSCTL_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

static PROGRAMS: OnceLock<PathBuf> = OnceLock::new();

/// Takes the programs from `directory`, and not from beside the test binary. Call it before any is run.
pub fn use_programs_in(directory: &Path) {
    PROGRAMS.set(std::path::absolute(directory).expect("a directory is named")).expect("no program has been run");
}

fn find(program: &str) -> PathBuf {
    static CHECKED: Once = Once::new();
    let programs = PROGRAMS.get_or_init(|| {
        let test = std::env::current_exe().expect("the test knows its own path");
        let built = test.ancestors().find(|directory| directory.join("acsd").is_file());
        built.unwrap_or_else(|| panic!("there is no acsd above {}; {BUILD}", test.display())).into()
    });
    CHECKED.call_once(|| ["acsd", "acsctl"].iter().for_each(|name| warn_if_stale(&programs.join(name))));
    let path = programs.join(program);
    assert!(path.exists(), "there is no {}; {BUILD}", path.display());
    path
}

/// Cargo cannot make a test depend on another package's program, but it lists a program's sources beside it.
fn warn_if_stale(program: &Path) {
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let rule = fs::read_to_string(program.with_extension("d")).unwrap_or_default();
    if let Some(source) = rule.split_whitespace().find(|source| modified(source.as_ref()) > modified(program)) {
        // `eprintln!` would be hidden for a test that passes.
        let _ = writeln!(std::io::stderr(), "warning: {} is older than {source}; {BUILD}", program.display());
    }
}

/// How a command ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    /// Its data.
    pub stdout: String,
    /// Its messages.
    pub stderr: String,
}

impl Outcome {
    /// Its stdout, which must be JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("stdout is not JSON ({error}): {self:#?}"))
    }
}

/// Runs a [`command`] to its end.
pub async fn run(command: Command) -> Outcome {
    let what = format!("the end of {command:?}");
    let mut command = tokio::process::Command::from(command);
    let output = within(&what, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let output = output.expect("the program starts");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Outcome { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A running `acsd`. Dropping it kills it, and it stops by itself if the test is killed.
pub struct Process {
    child: Child,
    output: PathBuf,
}

impl Process {
    /// Starts an `acsd` [`command`], adding its log to `OUTPUT.log` and its stdout to `OUTPUT.out`.
    pub fn spawn(mut command: Command, output: PathBuf) -> Self {
        let append = |kind| File::options().create(true).append(true).open(output.with_extension(kind));
        let (stdout, stderr) = (append("out").expect("a file for stdout"), append("log").expect("a file for the log"));
        command.arg("--stop-with-stdin").stdin(Stdio::piped()).stdout(stdout).stderr(stderr);
        // The kernel hangs up on a paused process whose group has lost its parent.
        Self { child: command.process_group(0).spawn().expect("acsd starts"), output }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends it a signal, unless it has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("our child takes a signal");
        }
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("our child can be waited for")
    }

    /// Waits for its end.
    pub async fn ended(&mut self) -> ExitStatus {
        wait_for("acsd to end", async || self.status()).await
    }

    /// All that it has logged.
    pub fn log(&self) -> String {
        self.read("log")
    }

    /// All that it has printed for a person.
    pub fn stdout(&self) -> String {
        self.read("out")
    }

    fn read(&self, kind: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.with_extension(kind)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let tail: Vec<_> = log.lines().skip(log.lines().count().saturating_sub(TAIL_LINES)).collect();
            eprintln!("---- the end of {}.log ----\n{}", self.output.display(), tail.join("\n"));
        }
    }
}
