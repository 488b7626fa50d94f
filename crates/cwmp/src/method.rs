//! The name of each message's method, as it is spelt on the wire.

use crate::{AcsRequest, AcsResponse, CpeRequest, CpeResponse};

impl AcsRequest {
    /// The method's name.
    pub fn name(&self) -> &str {
        match self {
            Self::GetRpcMethods => "GetRPCMethods",
            Self::GetParameterNames { .. } => "GetParameterNames",
            Self::GetParameterValues { .. } => "GetParameterValues",
            Self::SetParameterValues { .. } => "SetParameterValues",
            Self::GetParameterAttributes { .. } => "GetParameterAttributes",
            Self::SetParameterAttributes { .. } => "SetParameterAttributes",
            Self::AddObject { .. } => "AddObject",
            Self::DeleteObject { .. } => "DeleteObject",
            Self::Reboot { .. } => "Reboot",
            Self::FactoryReset => "FactoryReset",
            Self::ScheduleInform { .. } => "ScheduleInform",
            Self::Download(_) => "Download",
            Self::Upload(_) => "Upload",
            Self::ScheduleDownload(_) => "ScheduleDownload",
            Self::CancelTransfer { .. } => "CancelTransfer",
            Self::GetQueuedTransfers => "GetQueuedTransfers",
            Self::GetAllQueuedTransfers => "GetAllQueuedTransfers",
            Self::ChangeDuState { .. } => "ChangeDUState",
            Self::Unknown(name) => name,
        }
    }
}

impl CpeResponse {
    /// The name of the method that this answers, without `Response`.
    pub fn name(&self) -> &str {
        match self {
            Self::GetRpcMethods(_) => "GetRPCMethods",
            Self::GetParameterNames(_) => "GetParameterNames",
            Self::GetParameterValues(_) => "GetParameterValues",
            Self::SetParameterValues(_) => "SetParameterValues",
            Self::GetParameterAttributes(_) => "GetParameterAttributes",
            Self::SetParameterAttributes => "SetParameterAttributes",
            Self::AddObject { .. } => "AddObject",
            Self::DeleteObject(_) => "DeleteObject",
            Self::Reboot => "Reboot",
            Self::FactoryReset => "FactoryReset",
            Self::ScheduleInform => "ScheduleInform",
            Self::Download(_) => "Download",
            Self::Upload(_) => "Upload",
            Self::ScheduleDownload => "ScheduleDownload",
            Self::CancelTransfer => "CancelTransfer",
            Self::GetQueuedTransfers(_) => "GetQueuedTransfers",
            Self::GetAllQueuedTransfers(_) => "GetAllQueuedTransfers",
            Self::ChangeDuState => "ChangeDUState",
            Self::Unknown(element) => element.strip_suffix("Response").unwrap_or(element),
        }
    }
}

impl CpeRequest {
    /// The method's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Inform(_) => "Inform",
            Self::GetRpcMethods => "GetRPCMethods",
            Self::TransferComplete { .. } => "TransferComplete",
            Self::AutonomousTransferComplete(_) => "AutonomousTransferComplete",
            Self::DuStateChangeComplete { .. } => "DUStateChangeComplete",
            Self::AutonomousDuStateChangeComplete { .. } => "AutonomousDUStateChangeComplete",
            Self::RequestDownload { .. } => "RequestDownload",
            Self::Kicked { .. } => "Kicked",
            Self::Unknown(name) => name,
        }
    }
}

impl AcsResponse {
    /// The name of the method that this answers, without `Response`.
    pub fn name(&self) -> &str {
        match self {
            Self::Inform => "Inform",
            Self::GetRpcMethods(_) => "GetRPCMethods",
            Self::TransferComplete => "TransferComplete",
            Self::AutonomousTransferComplete => "AutonomousTransferComplete",
            Self::DuStateChangeComplete => "DUStateChangeComplete",
            Self::AutonomousDuStateChangeComplete => "AutonomousDUStateChangeComplete",
            Self::RequestDownload => "RequestDownload",
            Self::Kicked { .. } => "Kicked",
        }
    }
}
