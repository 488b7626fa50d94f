//! `acsctl event`

use crate::client::{Call, Client, MAX_ANSWER};
use crate::failure::Result;
use crate::output::{Output, Row, date_time};
use acsd_proto::v1::event::Kind;
use acsd_proto::v1::event_service_client::EventServiceClient;
use acsd_proto::v1::{Event, ListEventsRequest};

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
            let ask = async |node| {
                EventServiceClient::new(node).max_decoding_message_size(MAX_ANSWER).list_events(request.clone()).await
            };
            client.call(Call::Read, ask).await.map(|page| (page.events, page.next_page_token))
        };
        output.list(limit, fetch).await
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
