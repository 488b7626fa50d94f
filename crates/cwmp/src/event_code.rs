//! The standard event codes (TR-069 §3.7.1.5).

#![expect(missing_docs, reason = "each constant is its own description")]

pub const BOOTSTRAP: &str = "0 BOOTSTRAP";
pub const BOOT: &str = "1 BOOT";
pub const PERIODIC: &str = "2 PERIODIC";
pub const SCHEDULED: &str = "3 SCHEDULED";
pub const VALUE_CHANGE: &str = "4 VALUE CHANGE";
pub const KICKED: &str = "5 KICKED";
pub const CONNECTION_REQUEST: &str = "6 CONNECTION REQUEST";
pub const TRANSFER_COMPLETE: &str = "7 TRANSFER COMPLETE";
pub const DIAGNOSTICS_COMPLETE: &str = "8 DIAGNOSTICS COMPLETE";
pub const REQUEST_DOWNLOAD: &str = "9 REQUEST DOWNLOAD";
pub const AUTONOMOUS_TRANSFER_COMPLETE: &str = "10 AUTONOMOUS TRANSFER COMPLETE";
pub const DU_STATE_CHANGE_COMPLETE: &str = "11 DU STATE CHANGE COMPLETE";
pub const AUTONOMOUS_DU_STATE_CHANGE_COMPLETE: &str = "12 AUTONOMOUS DU STATE CHANGE COMPLETE";
pub const WAKEUP: &str = "13 WAKEUP";
pub const HEARTBEAT: &str = "14 HEARTBEAT";
pub const M_REBOOT: &str = "M Reboot";
pub const M_SCHEDULE_INFORM: &str = "M ScheduleInform";
pub const M_DOWNLOAD: &str = "M Download";
pub const M_SCHEDULE_DOWNLOAD: &str = "M ScheduleDownload";
pub const M_UPLOAD: &str = "M Upload";
pub const M_CHANGE_DU_STATE: &str = "M ChangeDUState";

/// Every standard code.
pub const ALL: [&str; 21] = [
    BOOTSTRAP,
    BOOT,
    PERIODIC,
    SCHEDULED,
    VALUE_CHANGE,
    KICKED,
    CONNECTION_REQUEST,
    TRANSFER_COMPLETE,
    DIAGNOSTICS_COMPLETE,
    REQUEST_DOWNLOAD,
    AUTONOMOUS_TRANSFER_COMPLETE,
    DU_STATE_CHANGE_COMPLETE,
    AUTONOMOUS_DU_STATE_CHANGE_COMPLETE,
    WAKEUP,
    HEARTBEAT,
    M_REBOOT,
    M_SCHEDULE_INFORM,
    M_DOWNLOAD,
    M_SCHEDULE_DOWNLOAD,
    M_UPLOAD,
    M_CHANGE_DU_STATE,
];

/// The standard code that `sent` spells, ignoring case and spacing.
pub fn standard(sent: &str) -> Option<&'static str> {
    fn letters(code: &str) -> impl Iterator<Item = char> {
        code.chars().filter(|c| !c.is_whitespace()).map(|c| c.to_ascii_uppercase())
    }
    ALL.into_iter().find(|code| letters(code).eq(letters(sent)))
}
