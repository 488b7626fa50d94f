//! Tasks, from creation to their end.

use crate::bench::{Bench, DEVICE};
use acsd_model::{DeviceId, DeviceNumber, Failure, PathFault, StepOutput, TaskId, Wake};
use acsd_state::Command;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::ChildStderr;
use tokio_util::sync::CancellationToken;

async fn hear(lines: &mut Lines<BufReader<ChildStderr>>, wanted: &str) {
    while !lines.next_line().await.unwrap().unwrap_or_else(|| panic!("never heard {wanted:?}")).contains(wanted) {}
}

#[tokio::test]
async fn waiting_tells_of_an_unreachable_device_and_survives_a_failover() {
    let bench = Bench::new().await;
    let spare = bench.serve(None, CancellationToken::new()).await;
    let line = format!("-o json task create --device ID --get Device. --wait --endpoints {},{spare}", bench.endpoint);
    let mut waiting = bench.command(&line).spawn().unwrap();
    let mut progress = BufReader::new(waiting.stderr.take().unwrap()).lines();
    hear(&mut progress, "task 1 queued").await;
    bench.stop.cancel();
    hear(&mut progress, "lost the node").await;
    bench
        .node
        .propose(Command::NoteWakes(vec![(DeviceNumber(0), Wake::Unreachable("no route".into()))]))
        .await
        .unwrap();
    hear(&mut progress, "not reachable (no route); the task stays queued for its next Inform").await;

    let values = bench.tree(&DeviceId::new("02AC50", "", "0"), &[("Device.Password", "hunter2")]).to_bytes().into();
    bench.end_step(StepOutput { values, ..StepOutput::default() }, None).await;
    let ended = waiting.wait_with_output().await.unwrap();
    let task: Value = serde_json::from_slice(&ended.stdout).unwrap();
    assert!(ended.status.success());
    assert_eq!(
        json!([task["state"], task["counts"]["succeeded"], task["counts"]["failed"]]),
        json!(["SUCCEEDED", 1, 0])
    );
    assert_eq!(task["run"]["results"][0]["values"][0]["value"], "********");
    assert!(bench.run(&format!("task get 1 --reveal --endpoints {spare}")).await.out.contains("hunter2"));
}

#[tokio::test]
async fn a_fault_fails_the_wait_and_names_the_parameter() {
    let bench = Bench::new().await;
    bench.fails("task create --device ID --set Device.Nope=1 --reboot", 0, "acsctl task wait 1").await;
    bench.fails("task wait 1 --wait=10ms", 1, "stopped waiting").await;
    let paths = vec![PathFault { path: "Device.Nope".into(), code: Some(9005), text: "Invalid name".into() }];
    let failure = Failure { code: Some(9003), text: "Invalid arguments".into(), paths, uncertain: false };
    bench.end_step(StepOutput::default(), Some(failure)).await;

    bench.fails("task wait 1", 1, "Device.Nope: fault 9005").await;
    let fault = &bench.json("task get 1").await["run"]["fault"];
    assert_eq!(json!([fault["code"], fault["parameters"][0]["path"]]), json!([9003, "Device.Nope"]));
    let text = bench.run("task get 1").await.out;
    assert!(text.contains("1. set: fault 9003 Invalid arguments") && text.contains("2. reboot: not done"), "{text}");
    bench.fails("task cancel 1", 1, "task 1 is failed").await;
}

#[tokio::test]
async fn a_secret_is_sealed_and_a_retry_makes_no_second_task() {
    let bench = Bench::new().await;
    std::fs::write(bench.dir.path().join("key"), "open sesame\r\n").unwrap();
    for _ in 0..2 {
        let task = bench.json("task create --device ID --set-file Device.Password=key --request-id once").await;
        assert!(task["id"] == "1" && task["device"] == DEVICE && !task.to_string().contains("sesame"), "{task}");
    }
    assert!(bench.view(|view| format!("{:?}", view.task(TaskId(1)))).contains("Sealed"));
    assert_eq!(bench.json("task get 1 --reveal").await["steps"][0]["set"]["values"][0]["value"], "open sesame");
    bench.fails("task create --device ID --reboot --request-id once", 2, "use a new id").await;
}

#[tokio::test]
async fn a_command_with_a_time_from_now_can_be_repeated() {
    let bench = Bench::new().await;
    for line in
        ["task create --device ID --reboot --at +1h --request-id a", "task reschedule 1 --at +2h --request-id b"]
    {
        let first = bench.json(line).await;
        // Until the clock has moved, the two commands mean the same time.
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        assert_eq!(bench.json(line).await, first);
        for other in ["+3h", "2099-01-01T00:00Z"] {
            bench.fails(&line.replace("+1h", other).replace("+2h", other), 2, "use a new id").await;
        }
    }
}

#[tokio::test]
async fn what_is_wrong_or_unconfirmed_queues_nothing() {
    let bench = Bench::new().await;
    bench.fails("task create --device ID --factory-reset", 2, "--yes").await;
    bench.fails("task create --device ID --delete-object Device.Host.2.", 2, "--yes").await;
    bench.fails("task create --device ID --factory-reset --dry-run --wait", 0, "dry run").await;
    bench.fails("task create --device ID", 2, "--get").await;
    bench.fails("task create --device ID --set Device.A", 2, "no `=`").await;
    bench.fails("task create --device ID --set Device.A:number=1", 2, "is no type").await;
    bench.fails("task create --device ID --set Device.Password=a\x01", 2, "control character").await;
    bench.fails("task create --device ID --get Device..A", 2, "task.steps").await;
    bench.fails("task create --device ID --reboot --ttl 400d", 2, "365 days").await;
    bench.fails("task create --device nobody --reboot", 1, "no device has the id").await;
    bench.fails("task get 1", 1, "no task").await;
    assert_eq!(bench.json("task list").await, json!({"tasks": []}));
}

#[tokio::test]
async fn tasks_are_listed_newest_first_by_device_and_state() {
    let bench = Bench::new().await;
    bench.register(1..2).await;
    for device in ["ID", "02AC50-1", "ID"] {
        bench.json(&format!("task create --device {device} --refresh=")).await;
    }
    assert_eq!(bench.json("task cancel 3").await["state"], "CANCELLED");
    for (flags, ids) in [
        ("--limit 9", ["3", "2", "1"].as_slice()),
        ("--device ID", &["3", "1"]),
        ("--state queued", &["2", "1"]),
        ("--state cancelled", &["3"]),
    ] {
        let tasks = bench.json(&format!("task list {flags}")).await;
        assert_eq!(
            tasks["tasks"].as_array().unwrap().iter().map(|task| &task["id"]).collect::<Vec<_>>(),
            ids,
            "{flags}"
        );
    }
}

#[tokio::test]
async fn a_misspelt_path_is_pointed_out_before_the_question() {
    let ran = Bench::new().await.run("task create --filter -Device.Nope=1 --factory-reset").await;
    let (before, _) = ran.err.split_once("factory settings of 1 devices").unwrap();
    assert!(before.contains("warning: no device has a value for Device.Nope"), "{}", ran.err);
}

#[tokio::test]
async fn a_misspelt_reference_in_a_secret_is_refused_and_not_quoted() {
    let bench = Bench::new().await;
    let named = "task create --device ID --get Device.A --as sn";
    for step in ["--set Device.Password=pw-{nosuch}", "--ensure-row Device.T.[K=1] --with Password=pw-{nosuch}"] {
        let ran = bench.run(&format!("{named} {step}")).await;
        assert!(ran.code == 2 && ran.err.contains("Password: ") && !ran.err.contains("nosuch"), "{}", ran.err);
    }
    bench.json(&format!("{named} --set Device.Password=pw-{{sn}}")).await;
    bench.json("task create --device ID --set Device.Password=pw-{plain}").await;
}
