//! `acsctl device`

mod view;

use crate::client::{Call, Client, Connection, MAX_ANSWER};
use crate::failure::Result;
use crate::input::{self, Change};
use crate::output::Output;
use crate::terminal;
use acsd_proto::v1::device_service_client::DeviceServiceClient;
use acsd_proto::v1::{
    CountDevicesRequest, DeleteDeviceRequest, GetDeviceRequest, ListDevicesRequest, ListParametersRequest,
    ListRefusedLoginsRequest, Login, UpdateDeviceRequest,
};
use std::path::PathBuf;

const FILTER_HELP: &str = "\
Examples:
  acsctl device list --filter 'oui = 0AC5E1 AND software_version < \"1.10.0\"'
  acsctl device list --filter 'last_contact < -1d NOT tags:retired'
  acsctl device count --filter 'Device.WiFi.Radio.*.Channel > 13'

A filter compares fields or parameter paths with = != < <= > >= and : (has), joined by AND, OR, NOT and parentheses.
Fields: id, oui, product_class, serial_number, manufacturer, hardware_version, software_version, mac, address, tags, \
first_contact, last_contact, last_boot";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List devices
    #[command(after_help = FILTER_HELP)]
    List {
        #[command(flatten)]
        selection: Selection,
        /// Stop after this many
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
    },
    /// Count devices
    #[command(after_help = FILTER_HELP)]
    Count(Selection),
    /// Show one device
    #[command(after_help = "Example:\n  acsctl device get 0AC5E1-Gateway-00123")]
    Get {
        /// The device's id
        id: String,
    },
    /// Show a device's partition, and the node that works for it between its sessions
    #[command(after_help = "Example:\n  acsctl device locate 0AC5E1-Gateway-00123")]
    Locate {
        /// The device's id
        id: String,
    },
    /// List a device's stored parameters, without contacting it
    #[command(after_help = "Example:\n  acsctl device params 0AC5E1-Gateway-00123 Device.WiFi.")]
    Params {
        /// The device's id
        id: String,
        /// Only paths that start with this; `*` stands for any instance number
        prefix: Option<String>,
        /// Show secrets, which are otherwise masked
        #[arg(long)]
        reveal: bool,
    },
    /// List a device's sessions and finished runs, the newest first
    #[command(after_help = "Example:\n  acsctl device history 0AC5E1-Gateway-00123 --limit 20")]
    History {
        /// The device's id
        id: String,
        /// Stop after this many
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
    },
    /// Change a device's tags, MAC address or connection request login
    #[command(after_help = "Example:\n  acsctl device update 0AC5E1-Gateway-00123 --add-tag vip --remove-tag trial")]
    Update(Update),
    /// Forget a device; it appears as a new one if it calls again
    #[command(after_help = "Example:\n  acsctl device delete 0AC5E1-Gateway-00123 --yes")]
    Delete {
        /// The device's id
        id: String,
        #[command(flatten)]
        change: Change,
    },
    #[command(flatten)]
    Diagnose(crate::task::diagnose::Command),
    /// List the callers that recently failed to log in to the node that answers
    #[command(after_help = "Example:\n  acsctl device refused")]
    Refused,
}

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Only the devices that match this
    #[arg(long, default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    filter: String,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub(crate) struct Update {
    /// The device's id
    id: String,
    /// Add a tag
    #[arg(long, value_name = "TAG", value_delimiter = ',', group = "what")]
    add_tag: Vec<String>,
    /// Remove a tag
    #[arg(long, value_name = "TAG", value_delimiter = ',', group = "what")]
    remove_tag: Vec<String>,
    /// Record the MAC address, which decides the device's partition
    #[arg(long, group = "what")]
    mac: Option<String>,
    /// Record the login that the device expects in connection requests, from a file that holds user:password
    #[arg(long, value_name = "FILE", group = "what")]
    connection_request_login_file: Option<PathBuf>,
    #[command(flatten)]
    change: Change,
}

fn service(node: Connection) -> DeviceServiceClient<Connection> {
    DeviceServiceClient::new(node).max_decoding_message_size(MAX_ANSWER)
}

impl Command {
    pub(crate) async fn run(self, client: &mut Client, output: &mut Output) -> Result {
        match self {
            Self::List { selection, limit } => {
                let fetch = async |page_size, page_token| {
                    let request = ListDevicesRequest { filter: selection.filter.clone(), page_size, page_token };
                    let page = client.call(Call::Read, async |node| service(node).list_devices(request.clone()).await);
                    let page = page.await?;
                    terminal::warn(&page.warnings);
                    Ok((page.devices, page.next_page_token))
                };
                output.list(limit, fetch).await
            }
            Self::Count(Selection { filter }) => {
                let request = CountDevicesRequest { filter };
                let answer = client.call(Call::Read, async |node| service(node).count_devices(request.clone()).await);
                let answer = answer.await?;
                terminal::warn(&answer.warnings);
                output.show(&serde_json::json!({ "count": answer.count }), |_| format!("{}\n", answer.count))
            }
            Self::Get { id } => {
                let request = GetDeviceRequest { id };
                let device = client.call(Call::Read, async |node| service(node).get_device(request.clone()).await);
                output.show(&device.await?, view::describe)
            }
            Self::Locate { id } => crate::partition::locate(id, client, output).await,
            Self::Params { id, prefix, reveal } => {
                let prefix = prefix.unwrap_or_default();
                let first = ListParametersRequest { device: id, prefix, reveal, ..Default::default() };
                let fetch = async |page_size, page_token| {
                    let request = ListParametersRequest { page_size, page_token, ..first.clone() };
                    let ask = async |node| service(node).list_parameters(request.clone()).await;
                    let page = client.call(Call::Read, ask).await?;
                    terminal::warn(&page.warnings);
                    Ok((page.parameters, page.next_page_token))
                };
                output.list(None, fetch).await
            }
            Self::History { id, limit } => crate::event::history(id, limit, client, output).await,
            Self::Update(update) => update.run(client, output).await,
            Self::Delete { id, change } => {
                change.confirm(&format!("delete the device {id} with its tags, parameters and login"))?;
                let request_id = change.request_id.clone();
                let request = DeleteDeviceRequest { id, request_id, validate_only: change.dry_run };
                let send = async |node| service(node).delete_device(request.clone()).await;
                let empty = client.call(Call::Write(&change.request_id), send).await?;
                change.report(&format!("deleted {}", request.id));
                output.show(&empty, |_| String::new())
            }
            Self::Diagnose(command) => command.run(client, output).await,
            Self::Refused => {
                let ask = async |node| service(node).list_refused_logins(ListRefusedLoginsRequest {}).await;
                let fetch = async |_, _| Ok((client.call(Call::Read, ask).await?.refused_logins, String::new()));
                output.list(None, fetch).await
            }
        }
    }
}

impl Update {
    async fn run(self, client: &mut Client, output: &mut Output) -> Result {
        let login = self.connection_request_login_file.as_deref().map(input::read_login).transpose()?;
        let request = UpdateDeviceRequest {
            id: self.id,
            add_tags: self.add_tag,
            remove_tags: self.remove_tag,
            mac: self.mac,
            connection_request_login: login.map(|(username, password)| Login { username, password }),
            request_id: self.change.request_id.clone(),
            validate_only: self.change.dry_run,
        };
        let send = async |node| service(node).update_device(request.clone()).await;
        let device = client.call(Call::Write(&request.request_id), send).await?;
        self.change.report(&format!("updated {}", device.id));
        output.show(&device, view::describe)
    }
}
