//! Answers the device's own requests. What it reports is committed first, since it never reports it again.

use crate::Ending;
use crate::conversation::{Conversation, refusal};
use crate::learning::clip;
use acsd_cwmp::{AcsMessage, AcsResponse, CpeRequest, DuResult, TransferOutcome, fault_code};
use acsd_model::{EventKind, SoftwareChange};
use acsd_state::{Command, Outcome, Reader};

const METHODS: [&str; 7] = [
    "GetRPCMethods",
    "Inform",
    "TransferComplete",
    "AutonomousTransferComplete",
    "DUStateChangeComplete",
    "AutonomousDUStateChangeComplete",
    "RequestDownload",
];
/// The standard's bound on the operations of one ChangeDUState.
const MAX_SOFTWARE_CHANGES: usize = 16;

impl<R: Reader> Conversation<R> {
    pub(crate) async fn answer(&self, request: CpeRequest) -> Result<AcsMessage, Ending> {
        let (event, response) = match request {
            CpeRequest::GetRpcMethods => {
                return Ok(AcsMessage::Response(AcsResponse::GetRpcMethods(METHODS.map(String::from).into())));
            }
            CpeRequest::Kicked { .. } | CpeRequest::Unknown(_) => {
                return Ok(refusal(fault_code::ACS_METHOD_NOT_SUPPORTED));
            }
            CpeRequest::Inform(_) => return Err(Ending::Breach("it sent a second Inform".into())),
            CpeRequest::TransferComplete { command_key, outcome } => {
                (transfer(Some(&command_key), None, &outcome), AcsResponse::TransferComplete)
            }
            CpeRequest::AutonomousTransferComplete(done) => {
                (transfer(None, Some(&done.file_type), &done.outcome), AcsResponse::AutonomousTransferComplete)
            }
            CpeRequest::DuStateChangeComplete { command_key, results } => {
                (software(Some(&command_key), &results), AcsResponse::DuStateChangeComplete)
            }
            CpeRequest::AutonomousDuStateChangeComplete { results } => {
                (software(None, &results), AcsResponse::AutonomousDuStateChangeComplete)
            }
            CpeRequest::RequestDownload { file_type, .. } => {
                (EventKind::DownloadRequested { file_type: clip(&file_type) }, AcsResponse::RequestDownload)
            }
        };
        match self.link.commit(Command::RecordEvent(self.informed.device, event)).await? {
            Outcome::Refused(_) => Err(Ending::Contended),
            _ => Ok(AcsMessage::Response(response)),
        }
    }
}

fn transfer(command_key: Option<&str>, file_type: Option<&str>, outcome: &TransferOutcome) -> EventKind {
    EventKind::TransferCompleted {
        command_key: command_key.map(clip),
        file_type: file_type.map(clip),
        fault_code: outcome.fault_code,
        fault_text: clip(&outcome.fault_text),
    }
}

fn software(command_key: Option<&str>, results: &[DuResult]) -> EventKind {
    let change = |result: &DuResult| SoftwareChange {
        uuid: clip(&result.uuid),
        version: clip(&result.version),
        state: clip(&result.current_state),
        fault_code: result.outcome.fault_code,
    };
    let changes = results.iter().take(MAX_SOFTWARE_CHANGES).map(change).collect();
    EventKind::SoftwareChanged { command_key: command_key.map(clip), changes }
}
