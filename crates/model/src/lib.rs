//! Devices, parameter trees, tasks and events: the product's nouns, with no I/O and no clock.
//!
//! Types that derive `Serialize` are stored with postcard, which goes by position: changing one changes the format.

mod device;
mod diagnostic;
mod event;
mod group;
mod habits;
mod identity;
mod mac;
mod memo;
pub mod path;
mod refused;
mod run;
mod secret;
pub mod selector;
mod step;
mod step_check;
mod task;
pub mod tree;
mod value;
mod weight;

pub use acsd_machine::{PARTITIONS, Time};
pub use device::{Activity, DataModel, Device, DeviceNumber, Model, WakeLogin};
pub use diagnostic::{Diagnosis, Diagnostic, Hop, Test};
pub use event::{Event, EventKind, EventNumber, InformCode, SoftwareChange};
pub use group::{DeviceSet, Group, Membership};
pub use habits::{BadPath, Habits, Trouble};
pub use identity::DeviceId;
pub use mac::{Mac, MacError, MacSource};
pub use memo::{Memo, NewRow, RowMark};
pub use refused::RefusedLogin;
pub use run::{Attributes, Claim, Failure, PathFault, Run, RunState, StepOutput, StepResult, Wake};
pub use secret::{Vault, holds_secret, is_misspelt_secret, is_secret};
pub use step::{Assignment, AttributeEdit, Step};
pub use step_check::{StepError, check_sealed_references, normalise_steps, one_write};
pub use task::{
    Calendar, CalendarError, Campaign, Counts, Course, Hold, Job, Limits, Misses, Obstacle, Offers, Order, Origin,
    Rate, Retry, Size, TOO_LATE, Target, Task, TaskId,
};
pub use value::{Value, ValueType, parse_bool};
pub use weight::{WakeNeed, Weight};
