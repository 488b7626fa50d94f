//! The gRPC services, over one node.
//!
//! Every call but for health and reflection needs a token. Every call but for the status and refused logins starts
//! with a read barrier, so it sees all that any node has acknowledged. Secrets are sealed before they are proposed.

mod auth;
mod backend;
mod convert;
mod error;
mod health;
mod page;
mod scan;
mod serve;
mod services;

use acsd_cluster::Node;
pub use acsd_model::RefusedLogin;
use acsd_state::State;
pub use serve::{ServeError, serve};
use std::sync::Arc;

/// What the API is served with.
pub struct Api {
    /// The node, which need not have formed.
    pub node: Node<State>,
    /// The admin tokens; any of them is accepted.
    pub tokens: Vec<String>,
    /// The certificate to serve with; `None` serves plain text.
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// Lists the logins that this node has lately refused, in any order.
    pub refused_logins: RefusedLogins,
}

/// A source of refused logins.
pub type RefusedLogins = Arc<dyn Fn() -> Vec<RefusedLogin> + Send + Sync>;
