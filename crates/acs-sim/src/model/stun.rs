//! The parameters of a device that keeps a NAT binding (TR-069 Annex G).

use std::net::SocketAddr;
use std::sync::Arc;

use super::{Entry, Model};

impl Model {
    /// This model with STUN switched on, and pointed at `server`.
    pub(crate) fn with_stun(mut self, server: SocketAddr) -> Self {
        let parameters = [
            ("STUNEnable", true, "boolean", "true".to_owned()),
            ("STUNServerAddress", true, "string", server.ip().to_string()),
            ("STUNServerPort", true, "unsignedInt", server.port().to_string()),
            ("STUNUsername", true, "string", String::new()),
            ("STUNMaximumKeepAlivePeriod", true, "int", "30".to_owned()),
            ("UDPConnectionRequestAddress", false, "string", String::new()),
            ("NATDetected", false, "boolean", "false".to_owned()),
        ];
        for (name, writable, value_type, value) in parameters {
            let entry = Entry { writable, value_type: value_type.into(), value, ..Entry::default() };
            Arc::make_mut(&mut self.entries).insert(format!("{}ManagementServer.{name}", self.root), entry);
        }
        self
    }
}
