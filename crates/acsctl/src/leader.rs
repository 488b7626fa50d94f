//! `acsctl leader`

use crate::client::{Call, Client};
use crate::failure::Result;
use crate::input::Caution;
use crate::output::Output;
use crate::status::service;
use acsd_proto::v1::TransferLeadershipRequest;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Have another voter lead, without waiting for an election
    #[command(after_help = "Example:\n  acsctl leader transfer acs-1")]
    Transfer {
        /// The voter's name or id [default: any other that is fit to lead]
        node: Option<String>,
        #[command(flatten)]
        caution: Caution,
    },
}

impl Command {
    pub(crate) async fn run(self, client: &mut Client, output: &mut Output) -> Result {
        let Self::Transfer { node, caution } = self;
        let mut transfer = async |call, node, validate_only| {
            let request = TransferLeadershipRequest { node, validate_only };
            client.call(call, async |node| service(node).transfer_leadership(request.clone()).await).await
        };
        // The heir is chosen first, so that a retry does not pass the lead on once more.
        let mut heir = transfer(Call::Read, node.unwrap_or_default(), true).await?;
        if !caution.dry_run {
            heir = transfer(Call::Order, heir.id.to_string(), false).await?;
        }
        caution.report(&format!("{} leads", heir.name));
        crate::member::show(heir, output)
    }
}
