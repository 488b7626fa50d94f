//! Several nodes that share a key.

use crate::{Acsctl, Node, wait_for};
use acs_sim::FleetConfig;

/// Nodes called `n0`, `n1` and so on, each with the cluster key in `cluster.key` in its home.
pub struct Cluster {
    /// In the order of their names.
    pub nodes: Vec<Node>,
    key: [u8; 32],
    flags: String,
}

impl Cluster {
    /// Founds a cluster of `size` nodes, each with `flags`, and waits until all are ready.
    pub async fn start(size: usize, flags: &str) -> Self {
        let mut cluster = Self::new(size, flags);
        cluster.restart().await;
        cluster
    }

    /// The same nodes, not yet started.
    pub fn new(size: usize, flags: &str) -> Self {
        let mut nodes: Vec<_> = (0..size).map(|index| Node::new(&format!("n{index}"), "")).collect();
        let peers = nodes.iter().map(|node| node.peer().to_string()).collect::<Vec<_>>().join(",");
        let flags = format!("--cluster-key-file cluster.key --join {peers} {flags}");
        let key = rand::random();
        for node in &mut nodes {
            node.flags = format!("{flags} --bootstrap-expect {size}");
            node.write("cluster.key", key);
        }
        Self { nodes, key, flags }
    }

    /// Adds a node that will join the founders once it is started.
    pub fn add(&mut self, flags: &str) -> &mut Node {
        let node = Node::new(&format!("n{}", self.nodes.len()), &format!("{} {flags}", self.flags));
        node.write("cluster.key", self.key);
        self.nodes.push_mut(node)
    }

    /// Kills every node that runs, starts them all, and waits until they are ready.
    pub async fn restart(&mut self) {
        self.nodes.iter_mut().for_each(Node::spawn);
        for node in &mut self.nodes {
            node.ready().await;
        }
    }

    /// The index of the node that says that it leads, once there is one.
    pub async fn leader(&self) -> usize {
        let acsctl = self.acsctl();
        wait_for("a leader", async || {
            let named = acsctl.try_json("status").await?;
            let index = self.nodes.iter().position(|node| named["leader"] == *node.name)?;
            let own = self.nodes[index].acsctl().try_json("status --timeout 1s").await?;
            (own["leader"] == named["leader"]).then_some(index)
        })
        .await
    }

    /// `acsctl`, with every node as an endpoint.
    pub fn acsctl(&self) -> Acsctl {
        Acsctl::new(&self.nodes)
    }

    /// Like [`Node::fleet_config`], with every node's URL.
    pub fn fleet_config(&self) -> FleetConfig {
        FleetConfig { acs_urls: self.nodes.iter().map(Node::cwmp_url).collect(), ..self.nodes[0].fleet_config() }
    }
}
