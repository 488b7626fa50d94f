//! Writes the arguments of what a device sends, in the schema's order. A field that is `None` is left out.

use super::parameter_values;
use crate::xml::Writer;
use crate::{CpeRequest, CpeResponse, DuResult, Inform, QueuedTransfer, Status, TransferOutcome};

pub(super) fn request<'w>(xml: &'w mut Writer, request: &CpeRequest) -> &'w mut Writer {
    match request {
        CpeRequest::Inform(body) => inform(xml, body),
        CpeRequest::TransferComplete { command_key, outcome } => {
            transfer_outcome(xml.text("CommandKey", command_key), outcome)
        }
        CpeRequest::AutonomousTransferComplete(transfer) => {
            xml.text("AnnounceURL", &transfer.announce_url)
                .text("TransferURL", &transfer.transfer_url)
                .boolean("IsDownload", transfer.is_download)
                .text("FileType", &transfer.file_type)
                .number("FileSize", transfer.file_size)
                .text("TargetFileName", &transfer.target_file_name);
            transfer_outcome(xml, &transfer.outcome)
        }
        CpeRequest::DuStateChangeComplete { command_key, results } => {
            xml.each("Results", results, du_result).text("CommandKey", command_key)
        }
        CpeRequest::AutonomousDuStateChangeComplete { results } => xml.each("Results", results, |xml, result| {
            du_result(xml, result).text("OperationPerformed", &result.operation_performed)
        }),
        CpeRequest::RequestDownload { file_type, arguments } => {
            xml.text("FileType", file_type);
            xml.list("FileTypeArg", "cwmp:ArgStruct", arguments, |xml, (name, value)| {
                xml.text("Name", name).text("Value", value)
            })
        }
        CpeRequest::Kicked { command, referer, argument, next } => {
            xml.text("Command", command).text("Referer", referer).text("Arg", argument).text("Next", next)
        }
        CpeRequest::GetRpcMethods | CpeRequest::Unknown(_) => xml,
    }
}

pub(super) fn response<'w>(xml: &'w mut Writer, response: &CpeResponse) -> &'w mut Writer {
    match response {
        CpeResponse::GetRpcMethods(methods) => xml.strings("MethodList", methods),
        CpeResponse::GetParameterNames(names) => {
            xml.list("ParameterList", "cwmp:ParameterInfoStruct", names, |xml, entry| {
                optional(xml.text("Name", &entry.name), "Writable", entry.writable)
            })
        }
        CpeResponse::GetParameterValues(values) => parameter_values(xml, values),
        CpeResponse::GetParameterAttributes(entries) => {
            xml.list("ParameterList", "cwmp:ParameterAttributeStruct", entries, |xml, entry| {
                xml.text("Name", &entry.name);
                optional(xml, "Notification", entry.notification).strings("AccessList", &entry.access_list)
            })
        }
        CpeResponse::SetParameterValues(done) | CpeResponse::DeleteObject(done) => status(xml, *done),
        CpeResponse::AddObject { instance, status: done } => status(optional(xml, "InstanceNumber", *instance), *done),
        CpeResponse::Download(transfer) | CpeResponse::Upload(transfer) => {
            times(status(xml, transfer.status), &transfer.start_time, &transfer.complete_time)
        }
        CpeResponse::GetQueuedTransfers(transfers) => {
            xml.list("TransferList", "cwmp:QueuedTransferStruct", transfers, queued)
        }
        CpeResponse::GetAllQueuedTransfers(transfers) => {
            xml.list("TransferList", "cwmp:AllQueuedTransferStruct", transfers, |xml, transfer| {
                queued(xml, transfer)
                    .boolean("IsDownload", transfer.is_download)
                    .text("FileType", &transfer.file_type)
                    .number("FileSize", transfer.file_size)
                    .text("TargetFileName", &transfer.target_file_name)
            })
        }
        CpeResponse::SetParameterAttributes
        | CpeResponse::Reboot
        | CpeResponse::FactoryReset
        | CpeResponse::ScheduleInform
        | CpeResponse::ScheduleDownload
        | CpeResponse::CancelTransfer
        | CpeResponse::ChangeDuState
        | CpeResponse::Unknown(_) => xml,
    }
}

fn inform<'w>(xml: &'w mut Writer, inform: &Inform) -> &'w mut Writer {
    xml.element("DeviceId", |xml| {
        xml.text("Manufacturer", &inform.device.manufacturer)
            .text("OUI", &inform.device.oui)
            .text("ProductClass", &inform.device.product_class)
            .text("SerialNumber", &inform.device.serial_number)
    });
    xml.list("Event", "cwmp:EventStruct", &inform.events, |xml, event| {
        xml.text("EventCode", &event.code).text("CommandKey", &event.command_key)
    });
    xml.number("MaxEnvelopes", 1).text("CurrentTime", &inform.current_time).number("RetryCount", inform.retry_count);
    parameter_values(xml, &inform.parameters)
}

fn optional<'w>(xml: &'w mut Writer, name: &str, number: Option<impl Into<u32>>) -> &'w mut Writer {
    match number {
        Some(number) => xml.number(name, number.into()),
        None => xml,
    }
}

fn status(xml: &mut Writer, status: Status) -> &mut Writer {
    match status {
        Status::Other(number) => xml.number("Status", number),
        _ => xml.boolean("Status", status == Status::Deferred),
    }
}

fn times<'w>(xml: &'w mut Writer, start: &str, complete: &str) -> &'w mut Writer {
    xml.text("StartTime", start).text("CompleteTime", complete)
}

fn fault<'w>(xml: &'w mut Writer, name: &str, outcome: &TransferOutcome) -> &'w mut Writer {
    xml.element(name, |xml| optional(xml, "FaultCode", outcome.fault_code).text("FaultString", &outcome.fault_text))
}

fn transfer_outcome<'w>(xml: &'w mut Writer, outcome: &TransferOutcome) -> &'w mut Writer {
    times(fault(xml, "FaultStruct", outcome), &outcome.start_time, &outcome.complete_time)
}

fn queued<'w>(xml: &'w mut Writer, transfer: &QueuedTransfer) -> &'w mut Writer {
    xml.text("CommandKey", &transfer.command_key).number("State", transfer.state)
}

fn du_result<'w>(xml: &'w mut Writer, result: &DuResult) -> &'w mut Writer {
    xml.text("UUID", &result.uuid)
        .text("DeploymentUnitRef", &result.deployment_unit_ref)
        .text("Version", &result.version)
        .text("CurrentState", &result.current_state)
        .boolean("Resolved", result.resolved)
        .text("ExecutionUnitRefList", &result.execution_unit_refs);
    fault(times(xml, &result.outcome.start_time, &result.outcome.complete_time), "Fault", &result.outcome)
}
