//! Reads what a device sends. Only an Inform can fail: elsewhere a bad time, count or flag spoils just its own field.

use super::{fault, parameter_values, repeated, strings};
use crate::error::{check_count, check_length};
use crate::limits::{MAX_EVENTS, MAX_IDENTIFIER_BYTES};
use crate::xml::Element;
use crate::{
    AutonomousTransfer, CpeMessage, CpeRequest, CpeResponse, DecodeError, DeviceIdentity, DuResult, Inform,
    InformEvent, ParameterAttributes, ParameterInfo, QueuedTransfer, Status, TransferOutcome, TransferStatus,
    event_code,
};

pub(super) fn message(rpc: Element) -> Result<Option<CpeMessage>, DecodeError> {
    Ok(match rpc.name().strip_suffix("Response") {
        Some(method) => response(method, rpc).map(CpeMessage::Response),
        None if rpc.is("Fault") => Some(CpeMessage::Fault(fault(rpc))),
        None => request(rpc)?.map(CpeMessage::Request),
    })
}

fn request(rpc: Element) -> Result<Option<CpeRequest>, DecodeError> {
    Ok(Some(match rpc.name() {
        "Inform" => CpeRequest::Inform(inform(rpc)?),
        "GetRPCMethods" => CpeRequest::GetRpcMethods,
        "TransferComplete" => {
            CpeRequest::TransferComplete { command_key: rpc.field("CommandKey"), outcome: outcome(rpc) }
        }
        "AutonomousTransferComplete" => CpeRequest::AutonomousTransferComplete(AutonomousTransfer {
            announce_url: rpc.field("AnnounceURL"),
            transfer_url: rpc.field("TransferURL"),
            is_download: rpc.boolean("IsDownload").unwrap_or(false),
            file_type: rpc.field("FileType"),
            file_size: rpc.number("FileSize").unwrap_or(0),
            target_file_name: rpc.field("TargetFileName"),
            outcome: outcome(rpc),
        }),
        "DUStateChangeComplete" => {
            CpeRequest::DuStateChangeComplete { command_key: rpc.field("CommandKey"), results: du_results(rpc) }
        }
        "AutonomousDUStateChangeComplete" => CpeRequest::AutonomousDuStateChangeComplete { results: du_results(rpc) },
        "RequestDownload" => CpeRequest::RequestDownload {
            file_type: rpc.field("FileType"),
            arguments: rpc.list("FileTypeArg", "ArgStruct", |entry| (entry.field("Name"), entry.child("Value").text())),
        },
        "Kicked" => CpeRequest::Kicked {
            command: rpc.field("Command"),
            referer: rpc.field("Referer"),
            argument: rpc.field("Arg"),
            next: rpc.field("Next"),
        },
        _ => return Ok(None),
    }))
}

fn response(method: &str, rpc: Element) -> Option<CpeResponse> {
    Some(match method {
        "GetRPCMethods" => CpeResponse::GetRpcMethods(strings(rpc, "MethodList")),
        "GetParameterNames" => {
            CpeResponse::GetParameterNames(rpc.list("ParameterList", "ParameterInfoStruct", |entry| ParameterInfo {
                name: entry.field("Name"),
                writable: entry.boolean("Writable"),
            }))
        }
        "GetParameterValues" => CpeResponse::GetParameterValues(parameter_values(rpc)),
        "SetParameterValues" => CpeResponse::SetParameterValues(status(rpc, Status::Applied)),
        "GetParameterAttributes" => {
            CpeResponse::GetParameterAttributes(rpc.list("ParameterList", "ParameterAttributeStruct", attributes))
        }
        "SetParameterAttributes" => CpeResponse::SetParameterAttributes,
        "AddObject" => CpeResponse::AddObject {
            instance: rpc.number("InstanceNumber").filter(|&number| number > 0),
            status: status(rpc, Status::Applied),
        },
        "DeleteObject" => CpeResponse::DeleteObject(status(rpc, Status::Applied)),
        "Reboot" => CpeResponse::Reboot,
        "FactoryReset" => CpeResponse::FactoryReset,
        "ScheduleInform" => CpeResponse::ScheduleInform,
        "Download" => CpeResponse::Download(transfer_status(rpc)),
        "Upload" => CpeResponse::Upload(transfer_status(rpc)),
        "ScheduleDownload" => CpeResponse::ScheduleDownload,
        "CancelTransfer" => CpeResponse::CancelTransfer,
        "GetQueuedTransfers" => {
            CpeResponse::GetQueuedTransfers(rpc.list("TransferList", "QueuedTransferStruct", queued))
        }
        "GetAllQueuedTransfers" => {
            CpeResponse::GetAllQueuedTransfers(rpc.list("TransferList", "AllQueuedTransferStruct", queued))
        }
        "ChangeDUState" => CpeResponse::ChangeDuState,
        _ => return None,
    })
}

fn inform(rpc: Element) -> Result<Inform, DecodeError> {
    let device = identity(rpc.child("DeviceId"))?;
    let entries = rpc.list("Event", "EventStruct", |entry| entry);
    check_count("events", entries.len(), MAX_EVENTS)?;
    let mut events = Vec::with_capacity(entries.len());
    for entry in entries {
        let sent = identifier(entry, "EventCode")?;
        if !sent.is_empty() {
            let code = event_code::standard(&sent).map_or(sent, str::to_owned);
            events.push(InformEvent { code, command_key: identifier(entry, "CommandKey")? });
        }
    }
    Ok(Inform {
        device,
        events,
        current_time: rpc.field("CurrentTime"),
        retry_count: rpc.number("RetryCount").unwrap_or(0),
        parameters: parameter_values(rpc),
    })
}

fn identity(id: Element) -> Result<DeviceIdentity, DecodeError> {
    let required =
        |name| Some(identifier(id, name)?).filter(|text| !text.is_empty()).ok_or(DecodeError::NoIdentity(name));
    Ok(DeviceIdentity {
        manufacturer: identifier(id, "Manufacturer")?,
        oui: required("OUI")?.to_ascii_uppercase(),
        product_class: identifier(id, "ProductClass")?,
        serial_number: required("SerialNumber")?,
    })
}

fn identifier(parent: Element, name: &'static str) -> Result<String, DecodeError> {
    check_length(name, parent.field(name), MAX_IDENTIFIER_BYTES)
}

fn attributes(entry: Element) -> ParameterAttributes {
    ParameterAttributes {
        name: entry.field("Name"),
        notification: entry.number("Notification"),
        access_list: strings(entry, "AccessList"),
    }
}

fn status(rpc: Element, if_unusable: Status) -> Status {
    match rpc.number::<i64>("Status") {
        Some(0) => Status::Applied,
        Some(1) => Status::Deferred,
        Some(number) => Status::Other(number),
        None => if_unusable,
    }
}

fn transfer_status(rpc: Element) -> TransferStatus {
    TransferStatus {
        // A transfer is not done unless the device says that it is.
        status: status(rpc, Status::Deferred),
        start_time: rpc.field("StartTime"),
        complete_time: rpc.field("CompleteTime"),
    }
}

fn outcome(parent: Element) -> TransferOutcome {
    let fault = parent.child("FaultStruct").present().or(parent.child("Fault").present()).unwrap_or(parent);
    TransferOutcome {
        fault_code: fault.number("FaultCode"),
        fault_text: fault.field("FaultString"),
        start_time: parent.field("StartTime"),
        complete_time: parent.field("CompleteTime"),
    }
}

fn queued(entry: Element) -> QueuedTransfer {
    QueuedTransfer {
        command_key: entry.field("CommandKey"),
        state: entry.number("State").unwrap_or(0),
        is_download: entry.boolean("IsDownload").unwrap_or(false),
        file_type: entry.field("FileType"),
        file_size: entry.number("FileSize").unwrap_or(0),
        target_file_name: entry.field("TargetFileName"),
    }
}

fn du_results(rpc: Element) -> Vec<DuResult> {
    let result = |entry: Element| DuResult {
        uuid: entry.field("UUID"),
        deployment_unit_ref: entry.field("DeploymentUnitRef"),
        version: entry.field("Version"),
        current_state: entry.field("CurrentState"),
        resolved: entry.boolean("Resolved").unwrap_or(false),
        execution_unit_refs: entry.field("ExecutionUnitRefList"),
        outcome: outcome(entry),
        operation_performed: entry.field("OperationPerformed"),
    };
    let is_entry = |element: &Element| element.children().any(|field| field.is("UUID") || field.is("CurrentState"));
    repeated(rpc, "Results").filter(is_entry).map(result).collect()
}
