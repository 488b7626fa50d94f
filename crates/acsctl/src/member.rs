//! `acsctl member`

use crate::client::{Call, Client};
use crate::failure::{Failure, Result};
use crate::input::Caution;
use crate::output::{Output, Row, Table, or_dash};
use crate::status::{self, service};
use crate::{offline, terminal};
use acsd_proto::v1::{
    CompareReplicasRequest, DrainNodeRequest, Node, RemoveNodeRequest, Replica, SetNodeWeightRequest,
    UndrainNodeRequest,
};
use serde::Serialize;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the nodes, with their ids, weights, formats and keys
    #[command(after_help = "Example:\n  acsctl member list")]
    List,
    /// Take a node's partitions and any leadership away; it keeps its vote, and serves the devices that call it
    #[command(after_help = "Example:\n  acsctl member drain acs-2")]
    Drain(Target),
    /// Give a drained node its share again
    #[command(after_help = "Example:\n  acsctl member undrain acs-2")]
    Undrain(Target),
    /// Set a node's share of the partitions, until its own --weight changes
    #[command(after_help = "Example:\n  acsctl member set-weight acs-2 200")]
    SetWeight {
        #[command(flatten)]
        target: Target,
        /// From 0 to 10,000; nodes start with 100
        weight: u32,
    },
    /// Remove a node for good; it stops, and can join again only with an empty data directory
    #[command(after_help = "Example:\n  acsctl member remove acs-2 --yes")]
    Remove(Target),
    /// Check that every node holds the same data; writes go on meanwhile
    #[command(after_help = "Example:\n  acsctl member compare")]
    Compare,
    /// After the permanent loss of a majority, make a stopped node on this machine a new cluster of one
    #[command(after_help = offline::RECOVER_HELP)]
    Recover(offline::Recover),
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The node's name or id
    node: String,
    #[command(flatten)]
    caution: Caution,
}

impl Command {
    pub(crate) async fn run(self, connect: impl Fn() -> Result<Client>, output: &mut Output) -> Result {
        let (member, caution, done) = match self {
            Self::List => return list(&mut connect()?, output).await,
            Self::Compare => return compare(&mut connect()?, output).await,
            Self::Recover(recover) => return recover.run(output).await,
            Self::Drain(Target { node, caution }) => {
                let request = DrainNodeRequest { node, validate_only: caution.dry_run };
                let send = async |node| service(node).drain_node(request.clone()).await;
                (connect()?.call(Call::Order, send).await?, caution, "drained")
            }
            Self::Undrain(Target { node, caution }) => {
                let request = UndrainNodeRequest { node, validate_only: caution.dry_run };
                let send = async |node| service(node).undrain_node(request.clone()).await;
                (connect()?.call(Call::Order, send).await?, caution, "undrained")
            }
            Self::SetWeight { target: Target { node, caution }, weight } => {
                let request = SetNodeWeightRequest { node, weight: Some(weight), validate_only: caution.dry_run };
                let send = async |node| service(node).set_node_weight(request.clone()).await;
                (connect()?.call(Call::Order, send).await?, caution, "set the weight of")
            }
            Self::Remove(Target { node, caution }) => {
                (remove(node, &caution, &mut connect()?).await?, caution, "removed")
            }
        };
        caution.report(&format!("{done} {}", member.name));
        show(member, output)
    }
}

pub(crate) fn show(node: Node, output: &mut Output) -> Result {
    output.show(&Member(node), |member| Table::default().rows(std::slice::from_ref(member), true))
}

async fn list(client: &mut Client, output: &mut Output) -> Result {
    let status = status::fetch(client).await?;
    output.list(None, async |_, _| Ok((status.nodes.iter().cloned().map(Member).collect(), String::new()))).await?;
    status::judge(&status)
}

/// Asks only about a removal that would be allowed, and then names the node by its id, which no newcomer can take.
async fn remove(node: String, caution: &Caution, client: &mut Client) -> Result<Node> {
    let request = RemoveNodeRequest { node, validate_only: true };
    let member = client.call(Call::Read, async |node| service(node).remove_node(request.clone()).await).await?;
    caution.confirm(&format!("remove {} from the cluster for good", member.name))?;
    if caution.dry_run {
        return Ok(member);
    }
    let request = RemoveNodeRequest { node: member.id.to_string(), validate_only: false };
    let send = async |node| match service(node).remove_node(request.clone()).await {
        // An earlier try did it, and its answer was lost.
        Err(status) if status.code() == tonic::Code::NotFound => Ok(member.clone().into()),
        answer => answer,
    };
    client.call(Call::Order, send).await
}

async fn compare(client: &mut Client, output: &mut Output) -> Result {
    let spinner = terminal::spinner("every node is reading all its records");
    let ask = async |node| service(node).compare_replicas(CompareReplicasRequest {}).await;
    let comparison = client.call(Call::Lengthy, ask).await?;
    drop(spinner);
    let (index, replicas) = (comparison.index, &comparison.replicas);
    output.show(&comparison, |_| Table::default().rows(replicas, true))?;
    if comparison.equal {
        terminal::note(&format!("every node holds the same data at log index {index}"));
        return Ok(());
    }
    let digests = replicas.iter().map(|replica| &replica.digest).filter(|digest| !digest.is_empty());
    Err(Failure::Failed(match digests.collect::<std::collections::BTreeSet<_>>().len() {
        0 | 1 => "not every node gave a digest; compare again once all are up".into(),
        _ => format!(
            "the nodes differ at log index {index}; stop each one that disagrees with the majority, move its data \
             directory aside and start it again"
        ),
    }))
}

/// A node, with the columns that `status` has no room for.
#[derive(Serialize)]
#[serde(transparent)]
struct Member(Node);

impl Row for Member {
    const KEY: &str = "nodes";
    const HEADINGS: &[&str] =
        &["NAME", "ID", "ROLE", "STATE", "WEIGHT", "PARTITIONS", "FORMAT", "KEYS", "PEER ADDRESS"];

    fn cells(&self) -> Vec<String> {
        let node = &self.0;
        vec![
            node.name.clone(),
            node.id.to_string(),
            node.role().as_str_name().to_lowercase(),
            status::state(node),
            node.weight.to_string(),
            node.partitions.to_string(),
            node.newest_format.to_string(),
            node.key_fingerprints.join(","),
            or_dash(&node.peer_address),
        ]
    }
}

impl Row for Replica {
    const KEY: &str = "replicas";
    const HEADINGS: &[&str] = &["NODE", "DIGEST"];

    fn cells(&self) -> Vec<String> {
        let digest = if self.digest.is_empty() { format!("none: {}", self.problem) } else { self.digest.clone() };
        vec![self.node.clone(), digest]
    }
}
