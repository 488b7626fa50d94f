//! The standard fault codes (TR-069 §A.5). Those named `ACS_` come from an ACS, the rest from a device.

/// Declares each code once, as a documented constant and as an arm of [`meaning`].
macro_rules! fault_codes {
    ($($name:ident = $code:literal, $meaning:literal;)*) => {
        $(#[doc = $meaning] pub const $name: u32 = $code;)*

        /// What a standard code means; `None` for any other, such as a vendor's.
        pub fn meaning(code: u32) -> Option<&'static str> {
            match code {
                $($name => Some($meaning),)*
                _ => None,
            }
        }
    };
}

fault_codes! {
    ACS_METHOD_NOT_SUPPORTED = 8000, "method not supported";
    ACS_REQUEST_DENIED = 8001, "request denied";
    ACS_INTERNAL_ERROR = 8002, "internal error";
    ACS_INVALID_ARGUMENTS = 8003, "invalid arguments";
    ACS_RESOURCES_EXCEEDED = 8004, "resources exceeded";
    ACS_RETRY_REQUEST = 8005, "retry the request";
    ACS_VERSION_INCOMPATIBLE = 8006, "no CWMP version in common";
    METHOD_NOT_SUPPORTED = 9000, "method not supported";
    REQUEST_DENIED = 9001, "request denied";
    INTERNAL_ERROR = 9002, "internal error";
    INVALID_ARGUMENTS = 9003, "invalid arguments";
    RESOURCES_EXCEEDED = 9004, "resources exceeded";
    INVALID_PARAMETER_NAME = 9005, "invalid parameter name";
    INVALID_PARAMETER_TYPE = 9006, "invalid parameter type";
    INVALID_PARAMETER_VALUE = 9007, "invalid parameter value";
    NOT_WRITABLE = 9008, "the parameter is not writable";
    NOTIFICATION_REJECTED = 9009, "notification request rejected";
    TRANSFER_FAILED = 9010, "file transfer failed";
    UPLOAD_FAILED = 9011, "upload failed";
    FILE_SERVER_LOGIN_FAILED = 9012, "the file server refused the login";
    UNSUPPORTED_PROTOCOL = 9013, "unsupported protocol for file transfer";
    MULTICAST_JOIN_FAILED = 9014, "could not join the multicast group";
    FILE_SERVER_UNREACHABLE = 9015, "could not reach the file server";
    FILE_INACCESSIBLE = 9016, "could not access the file";
    DOWNLOAD_INCOMPLETE = 9017, "could not complete the download";
    FILE_CORRUPT = 9018, "the file is corrupt or unusable";
    FILE_AUTHENTICATION_FAILED = 9019, "the file failed authentication";
    TIME_WINDOWS_MISSED = 9020, "could not download within the time windows";
    CANNOT_CANCEL = 9021, "the transfer cannot be cancelled now";
    INVALID_UUID = 9022, "invalid UUID";
    UNKNOWN_EXECUTION_ENVIRONMENT = 9023, "unknown execution environment";
    EXECUTION_ENVIRONMENT_DISABLED = 9024, "the execution environment is disabled";
    DEPLOYMENT_UNIT_MISMATCH = 9025, "the deployment unit does not suit the execution environment";
    DUPLICATE_DEPLOYMENT_UNIT = 9026, "duplicate deployment unit";
    SYSTEM_RESOURCES_EXCEEDED = 9027, "system resources exceeded";
    UNKNOWN_DEPLOYMENT_UNIT = 9028, "unknown deployment unit";
    INVALID_DEPLOYMENT_UNIT_STATE = 9029, "invalid deployment unit state";
    DOWNGRADE_REFUSED = 9030, "downgrade not permitted";
    VERSION_NOT_SPECIFIED = 9031, "version not specified";
    VERSION_ALREADY_PRESENT = 9032, "that version is already present";
}

/// Whether SOAP blames the request for this fault (`Client`) rather than whoever answers it (`Server`).
pub(crate) fn blames_request(code: u32) -> bool {
    matches!(
        code,
        ACS_INVALID_ARGUMENTS | INVALID_ARGUMENTS | INVALID_PARAMETER_NAME
            ..=NOT_WRITABLE | TIME_WINDOWS_MISSED | CANNOT_CANCEL
    )
}
