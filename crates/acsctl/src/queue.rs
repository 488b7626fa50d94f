//! `acsctl queue`

use crate::client::{Call, Client};
use crate::failure::Result;
use crate::output::{Output, Row, age};
use crate::task::{service, view};
use acsd_proto::v1::{ListQueueRequest, QueueEntry};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List what runs next, in order, and why the rest waits
    #[command(after_help = "Example:\n  acsctl queue list --device 0AC5E1-Gateway-00123")]
    List {
        /// Only what waits for this device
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
            let request = ListQueueRequest { device: device.clone().unwrap_or_default(), page_size, page_token };
            let page = client.call(Call::Read, async |node| service(node).list_queue(request.clone()).await);
            page.await.map(|page| (page.entries, page.next_page_token))
        };
        output.list(limit, fetch).await
    }
}

impl Row for QueueEntry {
    const KEY: &str = "entries";
    const HEADINGS: &[&str] = &["TASK", "READY", "WEIGHT", "TARGET", "STEPS", "LEFT", "STATUS"];

    fn cells(&self) -> Vec<String> {
        let Some(task) = &self.task else { return Vec::new() };
        let ready = if self.ready { "now".into() } else { age(self.ready_time) };
        let left =
            task.counts.filter(|counts| counts.total > 0).map(|counts| (counts.queued + counts.running).to_string());
        let status = task.run.as_ref().map_or(&task.status_message, |run| &run.status_message).clone();
        let (weight, left) = (task.weight.to_string(), left.unwrap_or("-".into()));
        vec![task.id.clone(), ready, weight, view::target(task), view::step_names(task), left, status]
    }
}
