//! Writes the arguments of what an ACS sends, in the schema's order.

use super::parameter_values;
use crate::xml::Writer;
use crate::{AcsRequest, AcsResponse, AttributeChange, DuOperation, FileLocation, TimeWindow};

pub(super) fn response<'w>(xml: &'w mut Writer, response: &AcsResponse) -> &'w mut Writer {
    match response {
        AcsResponse::Inform => xml.number("MaxEnvelopes", 1),
        AcsResponse::GetRpcMethods(methods) => xml.strings("MethodList", methods),
        AcsResponse::Kicked { next_url } => xml.text("NextURL", next_url),
        AcsResponse::TransferComplete
        | AcsResponse::AutonomousTransferComplete
        | AcsResponse::DuStateChangeComplete
        | AcsResponse::AutonomousDuStateChangeComplete
        | AcsResponse::RequestDownload => xml,
    }
}

pub(super) fn request<'w>(xml: &'w mut Writer, request: &AcsRequest) -> &'w mut Writer {
    match request {
        AcsRequest::GetParameterNames { path, next_level } => {
            xml.text("ParameterPath", path).boolean("NextLevel", *next_level)
        }
        AcsRequest::GetParameterValues { paths } | AcsRequest::GetParameterAttributes { paths } => {
            xml.strings("ParameterNames", paths)
        }
        AcsRequest::SetParameterValues { values, parameter_key } => {
            parameter_values(xml, values).text("ParameterKey", parameter_key)
        }
        AcsRequest::SetParameterAttributes { changes } => {
            xml.list("ParameterList", "cwmp:SetParameterAttributesStruct", changes, attribute_change)
        }
        AcsRequest::AddObject { path, parameter_key } | AcsRequest::DeleteObject { path, parameter_key } => {
            xml.text("ObjectName", path).text("ParameterKey", parameter_key)
        }
        AcsRequest::Reboot { command_key } | AcsRequest::CancelTransfer { command_key } => {
            xml.text("CommandKey", command_key)
        }
        AcsRequest::ScheduleInform { delay_seconds, command_key } => {
            xml.number("DelaySeconds", delay_seconds).text("CommandKey", command_key)
        }
        AcsRequest::Download(download) => transfer(xml, &download.command_key, &download.file_type, &download.location)
            .number("FileSize", download.file_size)
            .text("TargetFileName", &download.target_file_name)
            .number("DelaySeconds", download.delay_seconds)
            .text("SuccessURL", &download.success_url)
            .text("FailureURL", &download.failure_url),
        AcsRequest::Upload(upload) => transfer(xml, &upload.command_key, &upload.file_type, &upload.location)
            .number("DelaySeconds", upload.delay_seconds),
        AcsRequest::ScheduleDownload(download) => {
            transfer(xml, &download.command_key, &download.file_type, &download.location)
                .number("FileSize", download.file_size)
                .text("TargetFileName", &download.target_file_name)
                .list("TimeWindowList", "cwmp:TimeWindowStruct", &download.windows, time_window)
        }
        AcsRequest::ChangeDuState { operations, command_key } => {
            operations.iter().fold(xml, du_operation).text("CommandKey", command_key)
        }
        AcsRequest::GetRpcMethods
        | AcsRequest::FactoryReset
        | AcsRequest::GetQueuedTransfers
        | AcsRequest::GetAllQueuedTransfers
        | AcsRequest::Unknown(_) => xml,
    }
}

fn attribute_change<'w>(xml: &'w mut Writer, change: &AttributeChange) -> &'w mut Writer {
    xml.text("Name", &change.name)
        .boolean("NotificationChange", change.notification.is_some())
        .number("Notification", change.notification.unwrap_or(0))
        .boolean("AccessListChange", change.access_list.is_some())
        .strings("AccessList", change.access_list.as_deref().unwrap_or_default())
}

fn transfer<'w>(xml: &'w mut Writer, command_key: &str, file_type: &str, location: &FileLocation) -> &'w mut Writer {
    login(xml.text("CommandKey", command_key).text("FileType", file_type).text("URL", &location.url), location)
}

fn login<'w>(xml: &'w mut Writer, location: &FileLocation) -> &'w mut Writer {
    xml.text("Username", &location.username).text("Password", &location.password)
}

fn time_window<'w>(xml: &'w mut Writer, window: &TimeWindow) -> &'w mut Writer {
    xml.number("WindowStart", window.start)
        .number("WindowEnd", window.end)
        .text("WindowMode", &window.mode)
        .text("UserMessage", &window.user_message)
        .number("MaxRetries", window.max_retries)
}

fn du_operation<'w>(xml: &'w mut Writer, operation: &DuOperation) -> &'w mut Writer {
    match operation {
        DuOperation::Install { location, uuid, execution_env_ref } => {
            xml.raw("<Operations xsi:type=\"cwmp:InstallOpStruct\">").text("URL", &location.url);
            login(optional_uuid(xml, uuid), location).text("ExecutionEnvRef", execution_env_ref)
        }
        DuOperation::Update { location, uuid, version } => {
            optional_uuid(xml.raw("<Operations xsi:type=\"cwmp:UpdateOpStruct\">"), uuid).text("Version", version);
            login(xml.text("URL", &location.url), location)
        }
        DuOperation::Uninstall { uuid, version, execution_env_ref } => {
            xml.raw("<Operations xsi:type=\"cwmp:UninstallOpStruct\">").text("UUID", uuid).text("Version", version);
            xml.text("ExecutionEnvRef", execution_env_ref)
        }
    }
    .raw("</Operations>")
}

/// The schema lets this UUID be absent, but not empty.
fn optional_uuid<'w>(xml: &'w mut Writer, uuid: &str) -> &'w mut Writer {
    if uuid.is_empty() { xml } else { xml.text("UUID", uuid) }
}
