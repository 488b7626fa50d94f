//! `acsctl event`

use crate::client::{Call, Client, Connection, MAX_ANSWER};
use crate::failure::Result;
use crate::output::{Output, Row, date_time};
use acsd_proto::v1::event::Kind;
use acsd_proto::v1::event_service_client::EventServiceClient;
use acsd_proto::v1::{Event, HistoryEntry, ListEventsRequest, ListHistoryRequest};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List events, the newest first
    #[command(after_help = "Example:\n  acsctl event list --device 0AC5E1-Gateway-00123 --limit 10")]
    List {
        /// Only the events of this device
        #[arg(long, value_name = "ID")]
        device: Option<String>,
        /// Stop after this many
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
    },
}

impl Command {
    pub(crate) async fn run(self, client: &mut Client, output: &mut Output) -> Result {
        let Self::List { device, limit } = self;
        let fetch = async |page_size, page_token| {
            let request = ListEventsRequest { device: device.clone().unwrap_or_default(), page_size, page_token };
            let ask = async |node| service(node).list_events(request.clone()).await;
            client.call(Call::Read, ask).await.map(|page| (page.events, page.next_page_token))
        };
        output.list(limit, fetch).await
    }
}

pub(crate) async fn history(device: String, limit: Option<u32>, client: &mut Client, output: &mut Output) -> Result {
    let fetch = async |page_size, page_token| {
        let request = ListHistoryRequest { device: device.clone(), page_size, page_token };
        let page = client.call(Call::Read, async |node| service(node).list_history(request.clone()).await);
        page.await.map(|page| (page.entries, page.next_page_token))
    };
    output.list(limit, fetch).await
}

fn service(node: Connection) -> EventServiceClient<Connection> {
    EventServiceClient::new(node).max_decoding_message_size(MAX_ANSWER)
}

impl Row for HistoryEntry {
    const KEY: &str = "entries";
    const HEADINGS: &[&str] = &["TIME", "WHAT"];

    fn cells(&self) -> Vec<String> {
        let what = self.event.as_ref().map_or("routine session".into(), summary);
        let how = self.run.as_ref().map(|run| format!(": {}", run.status_message)).unwrap_or_default();
        vec![date_time(self.time), what + &how]
    }
}

impl Row for Event {
    const KEY: &str = "events";
    const HEADINGS: &[&str] = &["ID", "TIME", "DEVICE", "EVENT"];

    fn cells(&self) -> Vec<String> {
        vec![self.id.clone(), date_time(self.create_time), self.device.clone(), summary(self)]
    }
}

fn summary(event: &Event) -> String {
    match &event.kind {
        Some(Kind::Informed(inform)) => {
            let changes = match inform.changed_parameters.as_slice() {
                [] => String::new(),
                [only] => format!("; changed {only}"),
                [first, rest @ ..] => format!("; changed {first} and {} more", rest.len()),
            };
            format!("{}Inform: {}{changes}", if inform.first { "first " } else { "" }, event.event_codes.join(", "))
        }
        Some(Kind::TransferCompleted(transfer)) => match transfer.fault_code {
            Some(0) => "transfer completed".into(),
            Some(code) => format!("transfer failed: fault {code} {}", transfer.fault_text),
            None => "transfer ended; the device did not say how".into(),
        },
        Some(Kind::SoftwareChanged(change)) => {
            let units = change.units.iter().map(|unit| format!("{} {} {}", unit.uuid, unit.version, unit.state));
            format!("software changed: {}", units.collect::<Vec<_>>().join(", "))
        }
        Some(Kind::DownloadRequested(request)) => format!("download requested: {}", request.file_type),
        Some(Kind::TaskFinished(end)) => format!("task {} {}", end.task, end.state().as_str_name().to_lowercase()),
        Some(Kind::DeviceDeleted(_)) => "device deleted".into(),
        None => "an event that this version of acsctl does not know".into(),
    }
}
