//! Plays the cases in `transcripts/`. A case begins with `# its title`, on a new node that knows device 1.
//!
//! | Line | Meaning |
//! |---|---|
//! | `task STEPS` | The operator queues a task |
//! | `inform [EVENT, …] [with key]` | The device calls, showing the key of the last change that it was sent or not |
//! | `REQUEST -> ANSWER` | The node must send this. The answer `lost` breaks the session off |
//! | `end` | The node must have nothing more to send |
//! | `run SUMMARY`, `previous SUMMARY` | The newest task, or the one before it, must stand so |
//! | `stored PREFIX: VALUES` | These must be the device's stored values under that prefix |
//! | `wait SECONDS`, `device SERIAL` | Time passes; another device of the model registers |
//! | `let NAME PATH` | In the rest of the case, `$NAME` is short for that path |

use crate::acs::{Acs, Turn, key_of_change};
use crate::notation::{self, first_word};
use acsd_cwmp::{AcsMessage, AcsResponse, Envelope, Header};
use acsd_model::TaskId;
use acsd_session::{Ending, Input};
use std::time::Duration;

struct Player {
    acs: Acs,
    serial_number: String,
    turn: Turn,
    last_key: String,
}

fn expect(actual: &str, wanted: &str) -> Result<(), String> {
    if actual == wanted.trim() { Ok(()) } else { Err(format!("but got: {actual}")) }
}

impl Player {
    fn play(&mut self, line: &str) -> Result<(), String> {
        if let Some((request, answer)) = line.split_once(" -> ") {
            expect(&self.pending(), request)?;
            self.answer(answer);
            return Ok(());
        }
        let (verb, rest) = first_word(line);
        let run = |back: u64| notation::run(&self.acs.run(TaskId(self.acs.last_task().0 - back)));
        match verb {
            "end" => return expect(&self.pending(), "finished"),
            "run" => return expect(&run(0), rest),
            "previous" => return expect(&run(1), rest),
            "stored" => {
                let (prefix, values) = rest.split_once(':').unwrap();
                return expect(&notation::values(&self.acs.tree(), prefix).join(" "), values);
            }
            "task" => drop(self.acs.queue(notation::steps(rest))),
            "inform" => self.inform(rest),
            "wait" => self.acs.now = self.acs.now + Duration::from_secs(rest.parse().unwrap()),
            "device" => {
                self.serial_number = rest.into();
                self.inform("0 BOOTSTRAP");
            }
            _ => return Err("which means nothing".into()),
        }
        Ok(())
    }

    fn pending(&self) -> String {
        match &self.turn {
            Ok(Envelope { body: AcsMessage::Request(request), .. }) => notation::request(request),
            Ok(other) => format!("{other:?}"),
            Err(ending) => ending.to_string(),
        }
    }

    fn inform(&mut self, text: &str) {
        let (events, key) = text.strip_suffix("with key").map_or((text, ""), |events| (events, &self.last_key));
        let events = Some(events.trim()).filter(|events| !events.is_empty()).unwrap_or("2 PERIODIC");
        let reply = self.acs.open(notation::inform(&self.serial_number, &events.split(", ").collect::<Vec<_>>(), key));
        assert_eq!(reply.unwrap().body, AcsMessage::Response(AcsResponse::Inform));
        self.turn = self.acs.send(Input::EmptyPost);
    }

    fn answer(&mut self, text: &str) {
        let Envelope { header, body } = self.turn.clone().unwrap();
        if let Some(Some(key)) = key_of_change(&body) {
            self.last_key = key.into();
        }
        let AcsMessage::Request(request) = body else { unreachable!("the request has been checked") };
        let header = Header { id: header.id, ..Header::default() };
        let post = || Input::Post(Box::new(Envelope { header, body: notation::answer(&request, text) }));
        self.turn = self.acs.send(if text == "lost" { Input::Interrupted } else { post() });
    }
}

fn check(case: &str) -> Result<(), String> {
    let (title, lines) = case.split_once('\n').unwrap();
    let (serial_number, last_key) = (String::new(), String::new());
    let mut player = Player { acs: Acs::new(), serial_number, turn: Err(Ending::Finished), last_key };
    let mut shorthands = Vec::new();
    for line in ["device 1"].into_iter().chain(lines.lines()).filter(|line| !line.is_empty()) {
        if let Some((name, path)) = line.strip_prefix("let ").map(first_word) {
            shorthands.push((format!("${name}"), path));
            continue;
        }
        let line = shorthands.iter().fold(line.to_owned(), |line, (name, path)| line.replace(name, path));
        player.play(&line).map_err(|problem| format!("# {title}\n expected: {line}\n  {problem}"))?;
    }
    Ok(())
}

fn check_file(name: &str) {
    let text = std::fs::read_to_string(format!("{}/tests/sessions/transcripts/{name}.txt", env!("CARGO_MANIFEST_DIR")));
    let text = text.unwrap();
    let problems: Vec<_> =
        text.strip_prefix("# ").unwrap().split("\n# ").filter_map(|case| check(case).err()).collect();
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

macro_rules! files {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check_file(stringify!($name));
        }
    )*};
}

files!(reading discovery writing objects orders selecting ensuring diagnosing);

#[test]
fn a_transcript_that_is_wrong_fails() {
    for lines in ["task reboot\ninform\nend", "task get A.B\ninform\nGet A.C -> A.C=1", "task reboot\nrun Succeeded"] {
        assert!(check(&format!("wrong\n{lines}")).is_err(), "{lines}");
    }
}
