//! `acsctl partition` and `acsctl device locate`

use crate::client::{Call, Client};
use crate::failure::Result;
use crate::output::{Output, Row, or_dash, properties};
use crate::status::service;
use acsd_proto::v1::{ListPartitionsRequest, LocateDeviceRequest, Partition, device_location::Basis};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the 1,024 partitions, with their owners and how many devices each has
    #[command(after_help = "Example:\n  acsctl partition list --node acs-1")]
    List {
        /// Only those of the node with this name or id
        #[arg(long)]
        node: Option<String>,
    },
}

impl Command {
    pub(crate) async fn run(self, client: &mut Client, output: &mut Output) -> Result {
        let Self::List { node } = self;
        let request = ListPartitionsRequest { node: node.unwrap_or_default() };
        let ask = async |node| service(node).list_partitions(request.clone()).await;
        output.list(None, async |_, _| Ok((client.call(Call::Read, ask).await?.partitions, String::new()))).await
    }
}

pub(crate) async fn locate(device: String, client: &mut Client, output: &mut Output) -> Result {
    let request = LocateDeviceRequest { device };
    let location = client.call(Call::Read, async |node| service(node).locate_device(request.clone()).await).await?;
    let hashed = match location.basis() {
        Basis::Unspecified | Basis::DeviceId => "the id, as no MAC address is known yet".into(),
        Basis::SerialNumber => format!("{}, its serial number", location.mac),
        Basis::DeviceMac => format!("{}, read from the device", location.mac),
        Basis::OperatorMac => format!("{}, recorded by an operator", location.mac),
    };
    output.show(&location, |location| {
        properties([
            ("device", location.device.clone()),
            ("partition", location.partition.to_string()),
            ("hash of", hashed),
            ("node", or_dash(&location.node)),
            ("cwmp url", location.cwmp_url.clone()),
        ])
    })
}

impl Row for Partition {
    const KEY: &str = "partitions";
    const HEADINGS: &[&str] = &["ID", "NODE", "DEVICES"];

    fn cells(&self) -> Vec<String> {
        vec![self.id.to_string(), or_dash(&self.node), self.devices.to_string()]
    }
}
