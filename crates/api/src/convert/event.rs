//! Events as messages.

use super::{task, timestamp};
use acsd_model::{Event, EventKind, SoftwareChange};
use acsd_proto::v1::{self, event, event::Kind};

pub(crate) fn event(id: String, event: Event) -> v1::Event {
    let mut event_codes = Vec::new();
    let kind = match event.kind {
        EventKind::Informed { codes, first, changed } => {
            let command_keys;
            (event_codes, command_keys) = codes.into_iter().map(|code| (code.code, code.command_key)).unzip();
            Kind::Informed(event::Informed { first, changed_parameters: changed, command_keys })
        }
        EventKind::TransferCompleted { command_key, file_type, fault_code, fault_text } => {
            let file_type = file_type.unwrap_or_default();
            Kind::TransferCompleted(event::TransferCompleted { command_key, file_type, fault_code, fault_text })
        }
        EventKind::SoftwareChanged { command_key, changes } => Kind::SoftwareChanged(event::SoftwareChanged {
            command_key,
            units: changes.into_iter().map(unit).collect(),
        }),
        EventKind::DownloadRequested { file_type } => Kind::DownloadRequested(event::DownloadRequested { file_type }),
        EventKind::TaskFinished { task, state } => {
            Kind::TaskFinished(event::TaskFinished { task: task.to_string(), state: task::state(state).into() })
        }
        EventKind::DeviceDeleted => Kind::DeviceDeleted(event::DeviceDeleted {}),
    };
    v1::Event {
        id,
        device: event.device.to_string(),
        event_codes,
        create_time: Some(timestamp(event.at)),
        kind: Some(kind),
    }
}

fn unit(SoftwareChange { uuid, version, state, fault_code }: SoftwareChange) -> event::software_changed::Unit {
    event::software_changed::Unit { uuid, version, state, fault_code }
}
