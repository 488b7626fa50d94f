//! `acsctl group`

use crate::client::{Call, Client, Connection, MAX_ANSWER};
use crate::failure::Result;
use crate::input::Change;
use crate::output::{Output, Row, or_dash, properties};
use crate::terminal;
use acsd_proto::v1::group_service_client::GroupServiceClient;
use acsd_proto::v1::{
    DeleteGroupRequest, EditGroupRequest, GetGroupRequest, Group, ListGroupDevicesRequest, ListGroupsRequest,
    PutGroupRequest,
};

const CREATE_HELP: &str = "\
Examples:
  acsctl group create old-firmware --filter 'software_version < \"1.10.0\"'
  acsctl group create lab 0AC5E1-Gateway-00123 0AC5E1-Gateway-00124";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a fixed group of devices, or a dynamic one from a filter
    #[command(after_help = CREATE_HELP)]
    Create {
        /// The group's name
        name: String,
        /// The ids of a fixed group's devices
        #[arg(value_name = "ID", conflicts_with = "filter")]
        devices: Vec<String>,
        /// The group is the devices that match this at the time
        #[arg(long, allow_hyphen_values = true)]
        filter: Option<String>,
        /// Make a fixed group of the devices that match now
        #[arg(long, requires = "filter")]
        freeze: bool,
        /// A note on what the group is for
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        #[command(flatten)]
        change: Change,
    },
    /// List groups
    #[command(after_help = "Example:\n  acsctl group list")]
    List,
    /// Show a group, and how many devices it has
    #[command(after_help = "Example:\n  acsctl group get lab")]
    Get {
        /// The group's name
        name: String,
    },
    /// List the devices that are in a group now
    #[command(after_help = "Example:\n  acsctl group devices lab")]
    Devices {
        /// The group's name
        name: String,
        /// Stop after this many
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
    },
    /// Add devices to a fixed group
    #[command(after_help = "Example:\n  acsctl group add lab 0AC5E1-Gateway-00125")]
    Add(Members),
    /// Take devices out of a fixed group
    #[command(after_help = "Example:\n  acsctl group remove lab 0AC5E1-Gateway-00125")]
    Remove(Members),
    /// Forget a group; its devices stay
    #[command(after_help = "Example:\n  acsctl group delete lab --yes")]
    Delete {
        /// The group's name
        name: String,
        #[command(flatten)]
        change: Change,
    },
}

#[derive(clap::Args)]
pub(crate) struct Members {
    /// The group's name
    name: String,
    /// The devices' ids
    #[arg(value_name = "ID", required = true)]
    devices: Vec<String>,
    #[command(flatten)]
    change: Change,
}

fn service(node: Connection) -> GroupServiceClient<Connection> {
    GroupServiceClient::new(node).max_decoding_message_size(MAX_ANSWER)
}

impl Command {
    pub(crate) async fn run(self, client: &mut Client, output: &mut Output) -> Result {
        let is_removal = matches!(self, Self::Remove(_));
        match self {
            Self::Create { name, devices, filter, freeze, description, change } => {
                let group =
                    Some(Group { name, description: description.unwrap_or_default(), filter, ..Group::default() });
                let (request_id, validate_only) = (change.request_id.clone(), change.dry_run);
                let request = PutGroupRequest { group, devices, freeze, replace: false, request_id, validate_only };
                let group = put(client, &request).await?;
                terminal::warn(&group.warnings);
                change.report(&format!("created the group {}", group.name));
                output.show(&group, describe)
            }
            Self::List => {
                let fetch = async |page_size, page_token| {
                    let request = ListGroupsRequest { page_size, page_token };
                    let page = client.call(Call::Read, async |node| service(node).list_groups(request.clone()).await);
                    page.await.map(|page| (page.groups, page.next_page_token))
                };
                output.list(None, fetch).await
            }
            Self::Get { name } => {
                let request = GetGroupRequest { name };
                let group = client.call(Call::Read, async |node| service(node).get_group(request.clone()).await);
                output.show(&group.await?, describe)
            }
            Self::Devices { name, limit } => {
                let fetch = async |page_size, page_token| {
                    let request = ListGroupDevicesRequest { name: name.clone(), page_size, page_token };
                    let ask = async |node| service(node).list_group_devices(request.clone()).await;
                    client.call(Call::Read, ask).await.map(|page| (page.devices, page.next_page_token))
                };
                output.list(limit, fetch).await
            }
            Self::Add(Members { name, devices, change }) | Self::Remove(Members { name, devices, change }) => {
                let (add_devices, remove_devices) =
                    if is_removal { (Vec::new(), devices) } else { (devices, Vec::new()) };
                let (request_id, validate_only) = (change.request_id.clone(), change.dry_run);
                let request = EditGroupRequest { name, add_devices, remove_devices, request_id, validate_only };
                let send = async |node| service(node).edit_group(request.clone()).await;
                let group = client.call(Call::Write(&change.request_id), send).await?;
                change.report(&format!("updated the group {}", group.name));
                output.show(&group, describe)
            }
            Self::Delete { name, change } => {
                change.confirm(&format!("delete the group {name}"))?;
                let request =
                    DeleteGroupRequest { name, request_id: change.request_id.clone(), validate_only: change.dry_run };
                let send = async |node| service(node).delete_group(request.clone()).await;
                let empty = client.call(Call::Write(&change.request_id), send).await?;
                change.report(&format!("deleted the group {}", request.name));
                output.show(&empty, |_| String::new())
            }
        }
    }
}

pub(crate) async fn put(client: &mut Client, request: &PutGroupRequest) -> Result<Group> {
    client.call(Call::Write(&request.request_id), async |node| service(node).put_group(request.clone()).await).await
}

fn kind(group: &Group) -> String {
    if group.filter.is_some() { "dynamic" } else { "fixed" }.into()
}

fn size(group: &Group) -> String {
    group.device_count.map_or("-".into(), |count| count.to_string())
}

fn describe(group: &Group) -> String {
    properties([
        ("name", group.name.clone()),
        ("description", group.description.clone()),
        ("kind", kind(group)),
        ("filter", group.filter().into()),
        ("devices", size(group)),
    ])
}

impl Row for Group {
    const KEY: &str = "groups";
    const HEADINGS: &[&str] = &["NAME", "KIND", "DEVICES", "FILTER", "DESCRIPTION"];

    fn cells(&self) -> Vec<String> {
        vec![self.name.clone(), kind(self), size(self), or_dash(self.filter()), self.description.clone()]
    }
}
