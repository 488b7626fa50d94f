//! What a task asks of a device. Paths are [`crate::selector`]s, so the same steps suit every device of a task.

use crate::tree::Tree;
use crate::{Diagnostic, StepOutput, Value, ValueType, path};
use serde::{Deserialize, Serialize};

/// One thing to do. Steps run in order, and the first that fails ends the run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Reads the values at and under these paths.
    Get(Vec<String>),
    /// Discovers the names and values under a path; the empty path is the whole tree.
    Refresh(String),
    /// Writes values, all or none.
    Set(Vec<Assignment>),
    /// Reads the attributes at and under these paths.
    GetAttributes(Vec<String>),
    /// Writes attributes, all or none.
    SetAttributes(Vec<AttributeEdit>),
    /// Adds a row to a table.
    AddObject(String),
    /// Deletes a row, or all that match.
    DeleteObject(String),
    /// Reboots the device, and waits until it is back.
    Reboot,
    /// Resets the device, and waits until it is back.
    FactoryReset,
    /// Has the device call after this many seconds.
    ScheduleInform(u32),
    /// Checks values that a device said it would apply later. Only the server makes this step.
    Verify(Vec<Assignment>),
    /// Adds a row unless its table has one with its key, and writes values in it.
    EnsureRow {
        /// The table and the key, as in `Device.NAT.PortMapping.[ExternalPort=80].`
        row: String,
        /// By their names within the row.
        values: Vec<Assignment>,
    },
    /// Has the device run a test, and fetches the result.
    Diagnose(Diagnostic),
    /// A step that yields one row or value, which later steps use as `{name}`.
    Named(String, Box<Step>),
}

/// A value to write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    /// The parameter.
    pub path: String,
    /// From [`crate::Vault::protect`], with this very path.
    pub value: Value,
    /// `None` uses the type that the device reports.
    pub kind: Option<ValueType>,
}

/// Attributes to write. `None` leaves one as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttributeEdit {
    /// A parameter, or an object for all under it.
    pub path: String,
    /// 0 off, 1 passive, 2 active, 3 to 6 their lightweight forms.
    pub notification: Option<u8>,
    /// Who else may write it.
    pub access_list: Option<Vec<String>>,
}

impl Step {
    /// The step in a word or two.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Get(_) => "get",
            Self::Refresh(_) => "refresh",
            Self::Set(_) => "set",
            Self::GetAttributes(_) => "get attributes",
            Self::SetAttributes(_) => "set attributes",
            Self::AddObject(_) => "add object",
            Self::DeleteObject(_) => "delete object",
            Self::Reboot => "reboot",
            Self::FactoryReset => "factory reset",
            Self::ScheduleInform(_) => "schedule Inform",
            Self::Verify(_) => "verify",
            Self::EnsureRow { .. } => "ensure row",
            Self::Diagnose(diagnostic) => diagnostic.name(),
            Self::Named(_, step) => step.name(),
        }
    }

    /// Whether the step takes the subscriber offline.
    pub fn is_disruptive(&self) -> bool {
        matches!(self, Self::Reboot | Self::FactoryReset)
    }

    /// Whether the values that it yields are ones that it wrote.
    pub fn writes_values(&self) -> bool {
        match self {
            Self::Named(_, step) => step.writes_values(),
            _ => matches!(self, Self::Set(_) | Self::EnsureRow { .. }),
        }
    }

    /// The step that checks a write which the device said it would apply later, if any of it can be read back.
    pub fn verifying(output: &StepOutput) -> Option<Self> {
        let written = Tree::from_bytes(output.deferred.then_some(&output.values)?).ok()?;
        let written = written.under("").filter_map(|(path, node)| {
            Some(Assignment { path: path.into(), value: node.value()?.clone(), kind: node.kind })
        });
        let readable: Vec<_> = written.filter(|one| one.value.text().is_some() && !one.is_trigger()).collect();
        (!readable.is_empty()).then_some(Self::Verify(readable))
    }
}

impl Assignment {
    /// Writing such a parameter starts an action, so a repeat is not harmless and it does not read back as written.
    pub fn is_trigger(&self) -> bool {
        let name = path::leaf(&self.path);
        ["DiagnosticsState", "Reset", "Reboot", "Renew"].iter().any(|action| name.ends_with(action))
    }
}
