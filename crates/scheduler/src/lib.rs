//! Decides which devices to wake, and when. It has no clock and no socket: time and facts arrive as arguments.
//!
//! Nothing here is the truth. Every decision is made from [`Facts`] that are read at that moment, so a scheduler that
//! starts empty, or misses a hint, is put right by the next sweep.

mod case;
mod line;
mod pace;
mod periodic;
mod scheduler;

pub use case::{CALL_WITHIN, Facts, Outcome};
pub use pace::Load;
pub use periodic::Periodic;
pub use scheduler::{Request, SWEEP_EVERY, Scheduler, TURN};
