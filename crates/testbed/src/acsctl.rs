//! The operator's side: `acsctl`, with JSON output.

use crate::{Node, Outcome, command, run};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Runs `acsctl` in the home of its first node. Command lines have a shell's quoting.
#[derive(Clone)]
pub struct Acsctl {
    endpoints: String,
    home: PathBuf,
}

impl Acsctl {
    /// A client of `nodes`, one of which must have started. It keeps its own copy of the token, so any may be wiped.
    pub fn new(nodes: &[Node]) -> Self {
        let token = nodes.iter().find_map(|node| std::fs::read(node.data_dir().join("admin.token")).ok());
        let copy = nodes[0].home().join("admin.token");
        if token.is_some() && token != std::fs::read(&copy).ok() {
            nodes[0].write("admin.token", token.unwrap_or_default());
        }
        let endpoints: Vec<_> = nodes.iter().map(|node| format!("http://{}", node.api())).collect();
        Self { endpoints: endpoints.join(","), home: nodes[0].home().into() }
    }

    /// Runs a command, however it ends. Flags such as `-o table` overrule the testbed's choices.
    pub async fn run(&self, line: &str) -> Outcome {
        let mut command = command("acsctl", line, &self.home);
        command.env("ACSCTL_ENDPOINTS", &self.endpoints).env("ACSCTL_TOKEN_FILE", "admin.token");
        command.env("ACSCTL_OUTPUT", "json").env("ACSCTL_TIMEOUT", "45s");
        run(command).await
    }

    /// The output of a command that must succeed.
    pub async fn json(&self, line: &str) -> Value {
        let outcome = self.run(line).await;
        assert_eq!(outcome.code, Some(0), "acsctl {line}\n{}{}", outcome.stdout, outcome.stderr);
        outcome.json()
    }

    /// The output of a command, if it succeeded.
    pub async fn try_json(&self, line: &str) -> Option<Value> {
        let outcome = self.run(line).await;
        (outcome.code == Some(0)).then(|| outcome.json())
    }

    /// Has a device do `steps`, which must succeed, and returns the finished task.
    pub async fn task(&self, device: &str, steps: &str) -> Value {
        self.json(&format!("task create --device {device} --yes --wait=50s {steps}")).await
    }

    /// Has a device do `steps`, which must fail, and returns the finished task.
    pub async fn failed_task(&self, device: &str, steps: &str) -> Value {
        let outcome = self.run(&format!("task create --device {device} --yes --wait=50s {steps}")).await;
        assert!(outcome.code == Some(1) && outcome.json()["state"] == "FAILED", "{}{}", outcome.stdout, outcome.stderr);
        outcome.json()
    }

    /// Queues `steps` for a device, and returns the task's id.
    pub async fn queue(&self, device: &str, steps: &str) -> String {
        let task = self.json(&format!("task create --device {device} --yes {steps}")).await;
        task["id"].as_str().expect("a task has an id").into()
    }

    /// The task once it has finished, however it did.
    pub async fn finished(&self, task: &str) -> Value {
        self.run(&format!("task wait {task} --wait=50s")).await.json()
    }

    /// How many devices match `filter`.
    pub async fn count(&self, filter: &str) -> u64 {
        let filter = shlex::try_quote(filter).expect("a filter is text");
        self.json(&format!("device count --filter {filter}")).await["count"].as_u64().expect("a count is a number")
    }

    /// A device's stored objects and parameters under `prefix`, by path.
    pub async fn params(&self, device: &str, prefix: &str) -> BTreeMap<String, Value> {
        let listed = self.json(&format!("device params {device} {prefix}")).await;
        let path = |parameter: &Value| parameter["path"].as_str().expect("a parameter has a path").to_owned();
        items(&listed["parameters"]).iter().map(|parameter| (path(parameter), parameter.clone())).collect()
    }

    /// The stored value of one parameter.
    pub async fn value(&self, device: &str, path: &str) -> Option<String> {
        self.params(device, path).await.get(path)?["value"].as_str().map(Into::into)
    }

    /// A device's events, the newest first.
    pub async fn events(&self, device: &str) -> Vec<Value> {
        items(&self.json(&format!("event list --device {device}")).await["events"]).into()
    }
}

/// The items of a JSON list.
#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is not a list"))
}
