//! The messages of CWMP 1.0 to 1.4 (TR-069 Annex A), named as the standard names them.
//!
//! Times and parameter values stay the text that was sent: devices get them wrong, and that must not fail a message.

#![expect(missing_docs, reason = "variants and fields carry TR-069's own names and meanings")]

/// One SOAP envelope. `Body` is [`CpeMessage`] or [`AcsMessage`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope<Body> {
    pub header: Header,
    pub body: Body,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub namespace: Namespace,
    pub id: Option<String>,
    /// In seconds.
    pub session_timeout: Option<u32>,
    /// The entries of `SupportedCWMPVersions`, as sent.
    pub supported_versions: Option<Vec<String>>,
    pub use_version: Option<String>,
}

/// The `N` of `urn:dslforum-org:cwmp-1-N`. Only 0 to 2 are standard, but a device is answered in the one it used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Namespace(pub u8);

/// What a device sends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CpeMessage {
    Request(CpeRequest),
    Response(CpeResponse),
    Fault(Fault),
}

/// What an ACS sends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AcsMessage {
    Request(AcsRequest),
    Response(AcsResponse),
    Fault(Fault),
}

/// A method that a device calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CpeRequest {
    Inform(Inform),
    GetRpcMethods,
    TransferComplete {
        command_key: String,
        outcome: TransferOutcome,
    },
    AutonomousTransferComplete(AutonomousTransfer),
    DuStateChangeComplete {
        command_key: String,
        results: Vec<DuResult>,
    },
    AutonomousDuStateChangeComplete {
        results: Vec<DuResult>,
    },
    RequestDownload {
        file_type: String,
        arguments: Vec<(String, String)>,
    },
    Kicked {
        command: String,
        referer: String,
        argument: String,
        next: String,
    },
    /// A method that we do not know, by its name.
    Unknown(String),
}

/// The ACS's answer to a [`CpeRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AcsResponse {
    Inform,
    GetRpcMethods(Vec<String>),
    TransferComplete,
    AutonomousTransferComplete,
    DuStateChangeComplete,
    AutonomousDuStateChangeComplete,
    RequestDownload,
    Kicked { next_url: String },
}

/// A method that the ACS calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AcsRequest {
    GetRpcMethods,
    GetParameterNames {
        path: String,
        next_level: bool,
    },
    GetParameterValues {
        paths: Vec<String>,
    },
    SetParameterValues {
        values: Vec<ParameterValue>,
        parameter_key: String,
    },
    GetParameterAttributes {
        paths: Vec<String>,
    },
    SetParameterAttributes {
        changes: Vec<AttributeChange>,
    },
    AddObject {
        path: String,
        parameter_key: String,
    },
    DeleteObject {
        path: String,
        parameter_key: String,
    },
    Reboot {
        command_key: String,
    },
    FactoryReset,
    ScheduleInform {
        delay_seconds: u32,
        command_key: String,
    },
    Download(Download),
    Upload(Upload),
    ScheduleDownload(ScheduleDownload),
    CancelTransfer {
        command_key: String,
    },
    GetQueuedTransfers,
    GetAllQueuedTransfers,
    ChangeDuState {
        operations: Vec<DuOperation>,
        command_key: String,
    },
    /// A method that we do not know, by its name.
    Unknown(String),
}

/// A device's answer to an [`AcsRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CpeResponse {
    GetRpcMethods(Vec<String>),
    GetParameterNames(Vec<ParameterInfo>),
    GetParameterValues(Vec<ParameterValue>),
    SetParameterValues(Status),
    GetParameterAttributes(Vec<ParameterAttributes>),
    SetParameterAttributes,
    /// `instance` is `None` if the device gave no usable number.
    AddObject {
        instance: Option<u32>,
        status: Status,
    },
    DeleteObject(Status),
    Reboot,
    FactoryReset,
    ScheduleInform,
    Download(TransferStatus),
    Upload(TransferStatus),
    ScheduleDownload,
    CancelTransfer,
    GetQueuedTransfers(Vec<QueuedTransfer>),
    GetAllQueuedTransfers(Vec<QueuedTransfer>),
    ChangeDuState,
    /// A response to a method that we do not know, by its element's name.
    Unknown(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inform {
    pub device: DeviceIdentity,
    pub events: Vec<InformEvent>,
    pub current_time: String,
    pub retry_count: u32,
    pub parameters: Vec<ParameterValue>,
}

/// Each field is trimmed and the OUI is in upper case. The OUI and serial number are never empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceIdentity {
    pub manufacturer: String,
    pub oui: String,
    pub product_class: String,
    pub serial_number: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InformEvent {
    /// A standard code in the standard's spelling (see [`crate::event_code`]), or any other as sent.
    pub code: String,
    pub command_key: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParameterValue {
    /// Trimmed, and otherwise as sent: it may be no valid path.
    pub name: String,
    /// `None` if the entry had no `Value` element.
    pub value: Option<String>,
    /// The `xsi:type` without its prefix, such as `unsignedInt`; `None` if missing or empty.
    pub value_type: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParameterInfo {
    /// Trimmed, and otherwise as sent: it may be no valid path.
    pub name: String,
    /// `None` if missing or no boolean.
    pub writable: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParameterAttributes {
    pub name: String,
    pub notification: Option<u8>,
    pub access_list: Vec<String>,
}

/// `None` leaves that attribute as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttributeChange {
    pub name: String,
    pub notification: Option<u8>,
    pub access_list: Option<Vec<String>>,
}

/// The `Status` of a change: 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Applied,
    /// Accepted, and applied or completed after the session.
    Deferred,
    /// A number that the standard does not define, such as a fault code in the wrong place.
    Other(i64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fault {
    /// 0 if the fault carried no usable code.
    pub code: u32,
    pub text: String,
    pub parameters: Vec<ParameterFault>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParameterFault {
    pub name: String,
    pub code: u32,
    pub text: String,
}

/// Where a file is, and the login for it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileLocation {
    pub url: String,
    pub username: String,
    pub password: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Download {
    pub command_key: String,
    pub file_type: String,
    pub location: FileLocation,
    pub file_size: u32,
    pub target_file_name: String,
    pub delay_seconds: u32,
    pub success_url: String,
    pub failure_url: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Upload {
    pub command_key: String,
    pub file_type: String,
    pub location: FileLocation,
    pub delay_seconds: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScheduleDownload {
    pub command_key: String,
    pub file_type: String,
    pub location: FileLocation,
    pub file_size: u32,
    pub target_file_name: String,
    pub windows: Vec<TimeWindow>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TimeWindow {
    pub start: u32,
    pub end: u32,
    pub mode: String,
    pub user_message: String,
    pub max_retries: i32,
}

/// The answer to Download or Upload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransferStatus {
    pub status: Status,
    pub start_time: String,
    pub complete_time: String,
}

/// How a transfer ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TransferOutcome {
    /// 0 means transferred and applied; `None` that the device gave no usable code.
    pub fault_code: Option<u32>,
    pub fault_text: String,
    pub start_time: String,
    pub complete_time: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AutonomousTransfer {
    pub announce_url: String,
    pub transfer_url: String,
    pub is_download: bool,
    pub file_type: String,
    pub file_size: u32,
    pub target_file_name: String,
    pub outcome: TransferOutcome,
}

/// GetQueuedTransfers fills in the key and the state alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueuedTransfer {
    pub command_key: String,
    pub state: u8,
    pub is_download: bool,
    pub file_type: String,
    pub file_size: u32,
    pub target_file_name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DuOperation {
    Install { location: FileLocation, uuid: String, execution_env_ref: String },
    Update { location: FileLocation, uuid: String, version: String },
    Uninstall { uuid: String, version: String, execution_env_ref: String },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DuResult {
    pub uuid: String,
    pub deployment_unit_ref: String,
    pub version: String,
    pub current_state: String,
    pub resolved: bool,
    pub execution_unit_refs: String,
    pub outcome: TransferOutcome,
    /// Sent with an autonomous change only.
    pub operation_performed: String,
}
