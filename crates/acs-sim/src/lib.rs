//! A simulated fleet of TR-069 devices, for tests, demonstrations and load.
//!
//! The devices behave as the standard says, unless a [`Quirk`] has them behave as real ones do, and each keeps a
//! [`Ledger`] of what was done to it. `device` and `model` are pure; `fleet` and `net` add the clock and the sockets.
//!
//! ```no_run
//! use acs_sim::{Calling, Fleet, FleetConfig, Login, event_code};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let config = FleetConfig {
//!     devices: 3,
//!     login: Login::new("cpe", "secret"),
//!     calling: Calling::OnDemand,
//!     ..FleetConfig::new("http://127.0.0.1:7547/")
//! };
//! let fleet = Fleet::start(config).await?;
//! let session = fleet.device(0).inform(&[]).await?;
//! assert_eq!(session.events, [event_code::BOOTSTRAP, event_code::BOOT]);
//! fleet.stop().await;
//! # Ok(())
//! # }
//! ```

mod config;
mod device;
mod error;
mod fleet;
mod ledger;
mod model;
mod net;
mod quirk;
mod runner;

pub use acsd_cwmp::event_code;
pub use config::{Calling, CwmpVersion, FleetConfig, Login, Rotation};
pub use device::{Device, Step};
pub use error::{NoSuchParameter, SessionError, StartError};
pub use fleet::{DeviceHandle, Fleet, Progress};
pub use ledger::{Ledger, RpcRecord, SessionRecord};
pub use model::{Model, ModelError};
pub use quirk::Quirk;
