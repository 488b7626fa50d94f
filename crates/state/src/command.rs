//! The changes that can be proposed, and what comes of them.
//!
//! Commands are stored in the log by position, so new variants go last.

use acsd_model::tree::ShapeId;
use acsd_model::{
    DeviceId, DeviceNumber, DeviceSet, EventKind, EventNumber, Failure, Group, Habits, InformCode, Mac, MacSource,
    Model, Order, RunState, StepOutput, TaskId, Time, Wake, WakeLogin,
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::{net::IpAddr, ops::Range};

/// A change to the replicated state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// An Inform that is not routine. Yields [`Outcome::Informed`].
    RecordInform(Box<RecordInform>),
    /// Routine Informs, written behind.
    RecordContacts(Vec<Contact>),
    /// TransferComplete and its kin.
    RecordEvent(DeviceNumber, EventKind),
    /// An operator's change. A repeat of a request id yields the first outcome, and changes nothing.
    Request {
        /// The client's own id for it.
        id: Option<String>,
        /// What to change.
        change: Change,
    },
    /// A session is about to send a step's RPC.
    ClaimStep(ClaimStep),
    /// A session tells how a step went.
    ReportStep(Box<ReportStep>),
    /// What came of connection requests, for the operators of those devices' tasks.
    NoteWakes(Vec<(DeviceNumber, Wake)>),
    /// A session has found that its device no longer matches the task's filter.
    SkipRun(TaskId, DeviceNumber),
    /// Ends, or marks as stuck, those of these runs whose deadline has passed. No device is blamed for its silence before
    /// the time, since which the cluster has served without a break.
    ReapRuns(Vec<(TaskId, DeviceNumber)>, Time),
    /// The leader's decision on a task.
    Conduct {
        /// The task.
        task: TaskId,
        /// Its revision when the leader decided.
        revision: u32,
        /// The decision.
        decision: Move,
    },
    /// Drops what has been kept long enough.
    Prune(Prune),
    /// The state now belongs to a new cluster: holds unfinished tasks, which may have run since the backup.
    Restored {
        /// The id of the cluster that it came from.
        former_cluster: u64,
    },
}

/// What an operator can change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// Queues a task. Yields [`Outcome::Task`].
    CreateTask(Box<Order>),
    /// Steers a task. Yields [`Outcome::Task`].
    ControlTask(TaskId, Control),
    /// Makes a group.
    PutGroup {
        /// The group.
        group: Group,
        /// Whether it may take the place of one that has its name.
        replaces: bool,
    },
    /// Changes who is in a fixed group.
    EditGroup {
        /// The group.
        name: String,
        /// Devices to add.
        add: DeviceSet,
        /// Devices to remove.
        remove: DeviceSet,
    },
    /// Forgets a group, by its name.
    DeleteGroup(String),
    /// Changes a device's record.
    UpdateDevice {
        /// The device's id.
        device: String,
        /// Tags to add.
        add_tags: Vec<String>,
        /// Tags to remove.
        remove_tags: Vec<String>,
        /// Its MAC.
        mac: Option<Mac>,
        /// The login for its connection requests.
        wake_login: Option<WakeLogin>,
    },
    /// Forgets a device, by its id, and cancels its tasks. Its events stay.
    DeleteDevice(String),
}

impl From<Order> for Change {
    fn from(order: Order) -> Self {
        Self::CreateTask(Box::new(order))
    }
}

/// What an operator can do to an unfinished task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Control {
    /// Ends it.
    Cancel,
    /// Lets no more runs begin.
    Pause,
    /// Undoes a pause, or a stop by the stop rule.
    Resume,
    /// Lets it go on after a restore.
    Release,
    /// Gives it another time; `None` is now.
    Reschedule(Option<Time>),
}

/// What the leader can decide about a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Move {
    /// It has fallen due.
    Start {
        /// Its devices, unless it is for one or has chosen them before.
        members: Option<DeviceSet>,
        /// The filter that chose them.
        filter: Option<String>,
        /// Its first window.
        window: Option<Range<Time>>,
    },
    /// It fell due, or was last attended to, too long ago.
    HoldLate,
    /// It is outside its windows, and this is the next.
    Window(Range<Time>),
    /// A recurring task moves on.
    Recur {
        /// Whether to make a task now.
        occurs: bool,
        /// Its next time, if it has any.
        next: Option<Time>,
    },
    /// Its wave has passed.
    NextWave,
    /// Its next members are to be woken.
    Offer {
        /// How many.
        count: u32,
        /// Whether to begin again with the first.
        rewinds: bool,
        /// When its rate will have caught up with them, in microseconds.
        rate_clock: u64,
    },
    /// Its time is up.
    Expire,
    /// It has ended, so a batch of its unfinished runs is given up.
    Close,
    /// The cluster is up, so it does not grow late: see [`acsd_model::Task::is_unattended`].
    Attend,
}

/// An Inform, ready to apply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordInform {
    /// The device.
    pub id: DeviceId,
    /// Its serial number.
    pub serial_number: String,
    /// Its model, if it is new or that has changed.
    pub model: Option<Model>,
    /// Where it called from.
    pub address: IpAddr,
    /// The Inform's events.
    pub codes: Vec<InformCode>,
    /// What they say of a restart.
    pub start: Option<Start>,
    /// The stored parameters to which it gives another value.
    pub changed: Vec<String>,
    /// It has no news, only another choice of parameters than the last, and so raises no event.
    pub is_routine: bool,
    /// What it tells of the device.
    pub learnt: Learnt,
}

/// How a device has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Start {
    /// BOOT.
    Boot,
    /// BOOTSTRAP.
    Bootstrap,
}

/// What a session has learnt of its device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Learnt {
    /// The tree revision that this was worked out from; 0 for an unknown device. If it has moved on since, the whole
    /// command is refused as [`Refusal::Stale`].
    pub tree_revision: u32,
    /// New layers.
    pub tree: Option<TreeUpdate>,
    /// Its MAC.
    pub mac: Option<(Mac, MacSource)>,
    /// The halves of its connection request login that were seen.
    pub wake_login: Option<WakeLogin>,
    /// What holds for its whole model.
    pub lessons: Option<Habits>,
    /// Its model, if a step has read what its Informs leave out.
    pub model: Option<Box<Model>>,
}

/// A device's layers, packed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeUpdate {
    /// The model's shape when they were packed.
    pub shape: ShapeId,
    /// Its successor, if they are packed against that. Stale if the model has found another meanwhile.
    pub new_shape: Option<Bytes>,
    /// `None` keeps the base layer.
    pub base: Option<Bytes>,
    /// The recent layer.
    pub recent: Bytes,
    /// The digest of its informed values.
    pub inform_digest: u64,
}

/// A routine Inform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    /// Who called.
    pub device: DeviceNumber,
    /// When.
    pub at: Time,
    /// From where.
    pub address: IpAddr,
}

/// The right to send a step's RPC.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimStep {
    /// The task.
    pub task: TaskId,
    /// The device.
    pub device: DeviceNumber,
    /// The run's revision as the session last saw it. A granted claim raises it by one.
    pub revision: u32,
    /// The epoch in which the session began.
    pub epoch: u64,
    /// How many sessions have now tried the step.
    pub attempts: u8,
    /// The key of an RPC that changes the device.
    pub key: Option<String>,
    /// What another session needs to settle that RPC.
    pub memo: Option<acsd_model::Memo>,
}

/// How a step went.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReportStep {
    /// The task.
    pub task: TaskId,
    /// The device.
    pub device: DeviceNumber,
    /// The run's revision as the session last saw it.
    pub revision: u32,
    /// The key of the RPC that the device answered. That is evidence, and counts even from a superseded session.
    pub key: Option<String>,
    /// How far it got.
    pub progress: Progress,
    /// What it showed of the device.
    pub learnt: Learnt,
}

/// How far a step got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    /// To its end.
    Ended {
        /// What it yielded.
        output: StepOutput,
        /// `None` if it succeeded.
        failure: Option<Failure>,
    },
    /// The device has agreed to restart, or is running a test.
    Accepted,
    /// The session broke off. What was read is kept, and the step is tried again.
    Interrupted,
}

/// What to drop, from [`crate::View::plan_prune`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prune {
    /// The first event to keep.
    pub events_before: EventNumber,
    /// Finished tasks.
    pub tasks: Vec<TaskId>,
    /// Request ids.
    pub requests: Vec<String>,
}

/// What came of a command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// It was applied.
    Done,
    /// The Inform was recorded.
    Informed {
        /// The device's number.
        device: DeviceNumber,
        /// The session's epoch.
        epoch: u64,
    },
    /// This task was created or changed.
    Task(TaskId),
    /// Nothing was changed.
    Refused(Refusal),
}

/// Why a command changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// There is no such device.
    #[error("no such device")]
    NoDevice,
    /// There is no such task.
    #[error("no such task")]
    NoTask,
    /// The task is in this state, which does not allow that.
    #[error("the task's state does not allow that")]
    WrongState(RunState),
    /// It was worked out from a state that has moved on. Read again, and propose again.
    #[error("the state has changed since it was read")]
    Stale,
    /// A newer session of the device has begun.
    #[error("a newer session has replaced this one")]
    Fenced,
    /// The device has too many unfinished tasks.
    #[error("the device has {} unfinished tasks; cancel some, or wait for it to call", crate::MAX_OPEN_TASKS)]
    TooManyTasks,
    /// The device would have too many tags.
    #[error("a device has at most {} tags; remove some first", crate::MAX_TAGS)]
    TooManyTags,
    /// The request id was used for another change.
    #[error("the request id was used for a different request; use a new id for each")]
    RequestIdReused,
    /// There is no such group.
    #[error("no such group")]
    NoGroup,
    /// The name is taken.
    #[error("a group of that name exists; delete it, or replace it with `acsctl apply`")]
    GroupExists,
    /// The group is a filter.
    #[error("a dynamic group has no list of devices; change its filter")]
    DynamicGroup,
    /// This task will need the group.
    #[error("task {0} will need the group when it falls due; cancel that task first")]
    GroupInUse(TaskId),
    /// The cluster has too many unfinished tasks that recur or are for many devices.
    #[error("{} unfinished tasks recur or are for many devices; cancel some", crate::MAX_STANDING_TASKS)]
    TooManyCampaigns,
    /// The task is held because of its time.
    #[error("the task is held because its time is past; reschedule it")]
    NeedsTime,
    /// The task was cancelled or has expired.
    #[error("the task has ended, and only waits for the outcome of runs that had begun")]
    Ending,
    /// The task's time or limits do not let the run go on now.
    #[error("the task does not let the run go on now")]
    NotAdmitted,
}

/// A hint that something has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// There is a new reason, or a new way, to wake this device, or it has a new owner.
    Work(DeviceNumber),
    /// There are new reasons to wake many devices: look at all that have tasks.
    Sweep,
    /// This task has changed.
    Task(TaskId),
}
