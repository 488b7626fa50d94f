//! The demo's fleet, and the commands to try on it.

use crate::banner::{Directions, say};
use crate::settings::Settings;
use crate::{files, keys};
use acs_sim::{Fleet, FleetConfig, Login, Model};
use acsd_proto::v1::task_service_client::TaskServiceClient;
use acsd_proto::v1::{CreateTaskRequest, GetTaskRequest, Step, Task, step, task};
use anyhow::{Context, Result, bail};
use std::convert::Infallible;
use std::time::Duration;
use tokio::time::{sleep, timeout};
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Endpoint;

const DEVICES: usize = 36;
const INFORM_INTERVAL_SECONDS: u32 = 60;
const BOOT_TIME: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(50);

/// Starts the fleet, has its trees read, says what to try with `postscript` last, and keeps the fleet running.
pub(super) async fn run(settings: &Settings, directions: &Directions, postscript: &str) -> Result<Infallible> {
    say(format!("\nStarting {DEVICES} simulated devices and reading their parameters..."));
    let login = directions.logins.as_ref().map(|known| &known.logins[0]);
    let fleet = Fleet::start(FleetConfig {
        acs_urls: directions.plain_cwmp_urls(),
        devices: DEVICES,
        models: models()?,
        login: login.map(|(user, password)| Login::new(user, password)).unwrap_or_default(),
        inform_interval: Some(INFORM_INTERVAL_SECONDS),
        boot_time: BOOT_TIME,
        history: 1,
        ..FleetConfig::new("")
    })
    .await?;
    timeout(PATIENCE, discover(&fleet, settings, directions)).await.with_context(|| {
        let cause = fleet.progress().last_error.map(|error| format!(" (the last session failed: {error})"));
        format!("the simulated devices were not read within {PATIENCE:?}{}", cause.unwrap_or_default())
    })??;

    let (acsctl, gateway, router) = (directions.acsctl(), fleet.device(0).id(), fleet.device(1).id());
    say(directions.summary());
    say(format!(
        "Try these in another terminal, in this directory:

  {acsctl} status
  {acsctl} device list
  {acsctl} device list --filter 'Device.Optical.Interface.*.OpticalSignalLevel < -27000'
  {acsctl} device params {gateway} InternetGatewayDevice.DeviceInfo.
  {acsctl} task create --device {router} --set Device.WiFi.SSID.1.SSID=Hello --wait
  {acsctl} task create --device {gateway} --reboot --wait
  {acsctl} event list --device {gateway}

{postscript}Ctrl-C ends the demo."
    ));
    std::future::pending().await
}

/// TR-098 and TR-181 in turn, with some old software and some weak signals for filters to find.
fn models() -> Result<Vec<Model>> {
    Ok(vec![
        Model::tr098(),
        Model::tr181(),
        Model::tr098().with_value("InternetGatewayDevice.DeviceInfo.SoftwareVersion", "1.10.0")?,
        Model::tr181().with_value("Device.DeviceInfo.SoftwareVersion", "2.9.4")?,
        Model::tr098(),
        Model::tr181().with_value("Device.Optical.Interface.1.OpticalSignalLevel", "-28400")?,
    ])
}

/// Refreshes every tree through the API, as any client would.
async fn discover(fleet: &Fleet, settings: &Settings, directions: &Directions) -> Result<()> {
    while fleet.progress().registered < DEVICES {
        sleep(POLL).await;
    }
    let token = files::read_text(&settings.data_dir().join(keys::TOKEN_FILE))?;
    let bearer: AsciiMetadataValue = format!("Bearer {}", token.trim()).parse()?;
    let channel = Endpoint::from_shared(directions.api_urls[0].clone())?.connect().await?;
    let mut api = TaskServiceClient::with_interceptor(channel, move |mut request: tonic::Request<()>| {
        request.metadata_mut().insert("authorization", bearer.clone());
        Ok(request)
    });
    let mut tasks = Vec::new();
    for device in fleet.devices() {
        let steps = vec![Step { kind: Some(step::Kind::Refresh(step::Refresh::default())), name: String::new() }];
        let task = Some(Task { target: Some(task::Target::Device(device.id())), steps, ..Task::default() });
        tasks.push(api.create_task(CreateTaskRequest { task, ..Default::default() }).await?.into_inner());
    }
    for mut task in tasks {
        while matches!(task.state(), task::State::Queued | task::State::Running) {
            sleep(POLL / 10).await;
            task = api.get_task(GetTaskRequest { id: task.id, ..Default::default() }).await?.into_inner();
        }
        if task.state() != task::State::Succeeded {
            bail!("a simulated device could not be read: {}", task.run.unwrap_or_default().status_message);
        }
    }
    Ok(())
}
