//! Reads what an ACS sends.

use super::{fault, parameter_values, repeated, strings};
use crate::xml::Element;
use crate::{
    AcsMessage, AcsRequest, AcsResponse, AttributeChange, Download, DuOperation, FileLocation, ScheduleDownload,
    TimeWindow, Upload,
};

pub(super) fn message(rpc: Element) -> Option<AcsMessage> {
    match rpc.name().strip_suffix("Response") {
        Some(method) => response(method, rpc).map(AcsMessage::Response),
        None if rpc.is("Fault") => Some(AcsMessage::Fault(fault(rpc))),
        None => request(rpc).map(AcsMessage::Request),
    }
}

fn response(method: &str, rpc: Element) -> Option<AcsResponse> {
    Some(match method {
        "Inform" => AcsResponse::Inform,
        "GetRPCMethods" => AcsResponse::GetRpcMethods(strings(rpc, "MethodList")),
        "TransferComplete" => AcsResponse::TransferComplete,
        "AutonomousTransferComplete" => AcsResponse::AutonomousTransferComplete,
        "DUStateChangeComplete" => AcsResponse::DuStateChangeComplete,
        "AutonomousDUStateChangeComplete" => AcsResponse::AutonomousDuStateChangeComplete,
        "RequestDownload" => AcsResponse::RequestDownload,
        "Kicked" => AcsResponse::Kicked { next_url: rpc.field("NextURL") },
        _ => return None,
    })
}

fn request(rpc: Element) -> Option<AcsRequest> {
    let (command_key, parameter_key) = (rpc.field("CommandKey"), rpc.field("ParameterKey"));
    let delay_seconds = rpc.number("DelaySeconds").unwrap_or(0);
    Some(match rpc.name() {
        "GetRPCMethods" => AcsRequest::GetRpcMethods,
        "GetParameterNames" => AcsRequest::GetParameterNames {
            path: rpc.field("ParameterPath"),
            next_level: rpc.boolean("NextLevel").unwrap_or(false),
        },
        "GetParameterValues" => AcsRequest::GetParameterValues { paths: strings(rpc, "ParameterNames") },
        "SetParameterValues" => AcsRequest::SetParameterValues { values: parameter_values(rpc), parameter_key },
        "GetParameterAttributes" => AcsRequest::GetParameterAttributes { paths: strings(rpc, "ParameterNames") },
        "SetParameterAttributes" => AcsRequest::SetParameterAttributes {
            changes: rpc.list("ParameterList", "SetParameterAttributesStruct", attribute_change),
        },
        "AddObject" => AcsRequest::AddObject { path: rpc.field("ObjectName"), parameter_key },
        "DeleteObject" => AcsRequest::DeleteObject { path: rpc.field("ObjectName"), parameter_key },
        "Reboot" => AcsRequest::Reboot { command_key },
        "FactoryReset" => AcsRequest::FactoryReset,
        "ScheduleInform" => AcsRequest::ScheduleInform { delay_seconds, command_key },
        "Download" => AcsRequest::Download(Download {
            command_key,
            file_type: rpc.field("FileType"),
            location: location(rpc),
            file_size: rpc.number("FileSize").unwrap_or(0),
            target_file_name: rpc.field("TargetFileName"),
            delay_seconds,
            success_url: rpc.field("SuccessURL"),
            failure_url: rpc.field("FailureURL"),
        }),
        "Upload" => AcsRequest::Upload(Upload {
            command_key,
            file_type: rpc.field("FileType"),
            location: location(rpc),
            delay_seconds,
        }),
        "ScheduleDownload" => AcsRequest::ScheduleDownload(ScheduleDownload {
            command_key,
            file_type: rpc.field("FileType"),
            location: location(rpc),
            file_size: rpc.number("FileSize").unwrap_or(0),
            target_file_name: rpc.field("TargetFileName"),
            windows: rpc.list("TimeWindowList", "TimeWindowStruct", time_window),
        }),
        "CancelTransfer" => AcsRequest::CancelTransfer { command_key },
        "GetQueuedTransfers" => AcsRequest::GetQueuedTransfers,
        "GetAllQueuedTransfers" => AcsRequest::GetAllQueuedTransfers,
        "ChangeDUState" => AcsRequest::ChangeDuState {
            operations: repeated(rpc, "Operations").filter_map(du_operation).collect(),
            command_key,
        },
        _ => return None,
    })
}

fn attribute_change(entry: Element) -> AttributeChange {
    let changes = |flag| entry.boolean(flag) == Some(true);
    AttributeChange {
        name: entry.field("Name"),
        notification: entry.number("Notification").filter(|_| changes("NotificationChange")),
        access_list: changes("AccessListChange").then(|| strings(entry, "AccessList")),
    }
}

fn location(parent: Element) -> FileLocation {
    FileLocation {
        url: parent.field("URL"),
        username: parent.child("Username").text(),
        password: parent.child("Password").text(),
    }
}

fn time_window(entry: Element) -> TimeWindow {
    TimeWindow {
        start: entry.number("WindowStart").unwrap_or(0),
        end: entry.number("WindowEnd").unwrap_or(0),
        mode: entry.field("WindowMode"),
        user_message: entry.field("UserMessage"),
        max_retries: entry.number("MaxRetries").unwrap_or(0),
    }
}

fn du_operation(entry: Element) -> Option<DuOperation> {
    let (uuid, version, execution_env_ref) =
        (entry.field("UUID"), entry.field("Version"), entry.field("ExecutionEnvRef"));
    Some(match entry.xsi_type().unwrap_or(entry.name()) {
        "InstallOpStruct" => DuOperation::Install { location: location(entry), uuid, execution_env_ref },
        "UpdateOpStruct" => DuOperation::Update { location: location(entry), uuid, version },
        "UninstallOpStruct" => DuOperation::Uninstall { uuid, version, execution_env_ref },
        _ => return None,
    })
}
