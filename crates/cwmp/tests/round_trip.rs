//! Every message reads back as it was written, and no damage to one causes a panic.
#![allow(clippy::unwrap_used, reason = "tests")]

use acsd_cwmp::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// Fills each field of a message differently, so that a swap of two shows.
struct Fill {
    /// Any text that XML can carry.
    text: String,
    count: u32,
    entries: usize,
}

impl Fill {
    fn number(&mut self) -> u32 {
        self.count += 1;
        self.count
    }

    fn flag(&mut self) -> bool {
        self.number().is_multiple_of(2)
    }

    /// Text that trimming leaves alone.
    fn word(&mut self) -> String {
        format!("{}{}.", self.number(), self.text)
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (!self.number().is_multiple_of(3)).then(|| make(self))
    }

    fn list<T>(&mut self, make: impl Fn(&mut Self) -> T) -> Vec<T> {
        (0..self.entries).map(|_| make(self)).collect()
    }

    fn header(&mut self) -> Header {
        Header {
            namespace: Namespace((self.number() % 5) as u8),
            id: self.maybe(Self::word),
            session_timeout: self.maybe(Self::number),
            supported_versions: self.maybe(|f| (0..=f.entries).map(|_| format!("1.{}", f.number())).collect()),
            use_version: self.maybe(Self::word),
        }
    }

    fn value(&mut self) -> ParameterValue {
        let value_type = ["string", "unsignedInt", "base64"][self.number() as usize % 3];
        let value = self.maybe(|f| f.text.clone());
        ParameterValue { name: self.word(), value_type: value.as_ref().map(|_| value_type.into()), value }
    }

    fn status(&mut self) -> Status {
        if self.flag() { Status::Applied } else { Status::Deferred }
    }

    fn location(&mut self) -> FileLocation {
        FileLocation { url: self.word(), username: self.word(), password: self.text.clone() }
    }

    fn outcome(&mut self) -> TransferOutcome {
        let fault_code = self.maybe(Self::number);
        TransferOutcome { fault_code, fault_text: self.word(), start_time: self.word(), complete_time: self.word() }
    }

    fn transfer_status(&mut self) -> TransferStatus {
        TransferStatus { status: self.status(), start_time: self.word(), complete_time: self.word() }
    }

    fn queued(&mut self) -> QueuedTransfer {
        QueuedTransfer { command_key: self.word(), state: self.number() as u8, ..QueuedTransfer::default() }
    }

    fn du_result(&mut self) -> DuResult {
        DuResult {
            uuid: self.word(),
            deployment_unit_ref: self.word(),
            version: self.word(),
            current_state: self.word(),
            resolved: self.flag(),
            execution_unit_refs: self.word(),
            outcome: self.outcome(),
            operation_performed: String::new(),
        }
    }

    fn fault(&mut self) -> Fault {
        let parameters = self.list(|f| ParameterFault { name: f.word(), code: f.number(), text: f.word() });
        Fault { code: self.number(), text: self.word(), parameters }
    }
}

fn acs_messages(f: &mut Fill) -> Vec<AcsMessage> {
    let requests = [
        AcsRequest::GetRpcMethods,
        AcsRequest::GetParameterNames { path: f.word(), next_level: f.flag() },
        AcsRequest::GetParameterValues { paths: f.list(Fill::word) },
        AcsRequest::SetParameterValues { values: f.list(Fill::value), parameter_key: f.word() },
        AcsRequest::GetParameterAttributes { paths: f.list(Fill::word) },
        AcsRequest::SetParameterAttributes {
            changes: f.list(|f| AttributeChange {
                name: f.word(),
                notification: f.maybe(|f| f.number() as u8),
                access_list: f.maybe(|f| f.list(Fill::word)),
            }),
        },
        AcsRequest::AddObject { path: f.word(), parameter_key: f.word() },
        AcsRequest::DeleteObject { path: f.word(), parameter_key: f.word() },
        AcsRequest::Reboot { command_key: f.word() },
        AcsRequest::FactoryReset,
        AcsRequest::ScheduleInform { delay_seconds: f.number(), command_key: f.word() },
        AcsRequest::Download(Download {
            command_key: f.word(),
            file_type: f.word(),
            location: f.location(),
            file_size: f.number(),
            target_file_name: f.word(),
            delay_seconds: f.number(),
            success_url: f.word(),
            failure_url: f.word(),
        }),
        AcsRequest::Upload(Upload {
            command_key: f.word(),
            file_type: f.word(),
            location: f.location(),
            delay_seconds: f.number(),
        }),
        AcsRequest::ScheduleDownload(ScheduleDownload {
            command_key: f.word(),
            file_type: f.word(),
            location: f.location(),
            file_size: f.number(),
            target_file_name: f.word(),
            windows: f.list(|f| TimeWindow {
                start: f.number(),
                end: f.number(),
                mode: f.word(),
                user_message: f.word(),
                max_retries: -1,
            }),
        }),
        AcsRequest::CancelTransfer { command_key: f.word() },
        AcsRequest::GetQueuedTransfers,
        AcsRequest::GetAllQueuedTransfers,
        AcsRequest::ChangeDuState {
            operations: vec![
                DuOperation::Install { location: f.location(), uuid: f.word(), execution_env_ref: f.word() },
                DuOperation::Update {
                    location: f.location(),
                    uuid: f.maybe(Fill::word).unwrap_or_default(),
                    version: f.word(),
                },
                DuOperation::Uninstall { uuid: f.word(), version: f.word(), execution_env_ref: f.word() },
            ],
            command_key: f.word(),
        },
        AcsRequest::Unknown("X_00AABB_Blink".into()),
    ];
    let responses = [
        AcsResponse::Inform,
        AcsResponse::GetRpcMethods(f.list(Fill::word)),
        AcsResponse::TransferComplete,
        AcsResponse::AutonomousTransferComplete,
        AcsResponse::DuStateChangeComplete,
        AcsResponse::AutonomousDuStateChangeComplete,
        AcsResponse::RequestDownload,
        AcsResponse::Kicked { next_url: f.word() },
    ];
    let messages = requests.map(AcsMessage::Request).into_iter().chain(responses.map(AcsMessage::Response));
    messages.chain([AcsMessage::Fault(f.fault())]).collect()
}

fn cpe_messages(f: &mut Fill) -> Vec<CpeMessage> {
    let requests = [
        CpeRequest::Inform(Inform {
            device: DeviceIdentity {
                manufacturer: f.word(),
                oui: "00AABB".into(),
                product_class: f.word(),
                serial_number: f.word(),
            },
            events: f.list(|f| InformEvent {
                code: event_code::ALL[f.number() as usize % 21].into(),
                command_key: f.word(),
            }),
            current_time: f.word(),
            retry_count: f.number(),
            parameters: f.list(Fill::value),
        }),
        CpeRequest::GetRpcMethods,
        CpeRequest::TransferComplete { command_key: f.word(), outcome: f.outcome() },
        CpeRequest::AutonomousTransferComplete(AutonomousTransfer {
            announce_url: f.word(),
            transfer_url: f.word(),
            is_download: f.flag(),
            file_type: f.word(),
            file_size: f.number(),
            target_file_name: f.word(),
            outcome: f.outcome(),
        }),
        CpeRequest::DuStateChangeComplete { command_key: f.word(), results: f.list(Fill::du_result) },
        CpeRequest::AutonomousDuStateChangeComplete {
            results: f.list(|f| DuResult { operation_performed: f.word(), ..f.du_result() }),
        },
        CpeRequest::RequestDownload { file_type: f.word(), arguments: f.list(|f| (f.word(), f.word())) },
        CpeRequest::Kicked { command: f.word(), referer: f.word(), argument: f.word(), next: f.word() },
        CpeRequest::Unknown("X_00AABB_Hello".into()),
    ];
    let responses = [
        CpeResponse::GetRpcMethods(f.list(Fill::word)),
        CpeResponse::GetParameterNames(f.list(|f| ParameterInfo { name: f.word(), writable: f.maybe(Fill::flag) })),
        CpeResponse::GetParameterValues(f.list(Fill::value)),
        CpeResponse::SetParameterValues(f.status()),
        CpeResponse::GetParameterAttributes(f.list(|f| ParameterAttributes {
            name: f.word(),
            notification: f.maybe(|f| f.number() as u8),
            access_list: f.list(Fill::word),
        })),
        CpeResponse::SetParameterAttributes,
        CpeResponse::AddObject { instance: f.maybe(Fill::number), status: f.status() },
        CpeResponse::DeleteObject(f.status()),
        CpeResponse::Reboot,
        CpeResponse::FactoryReset,
        CpeResponse::ScheduleInform,
        CpeResponse::Download(f.transfer_status()),
        CpeResponse::Upload(f.transfer_status()),
        CpeResponse::ScheduleDownload,
        CpeResponse::CancelTransfer,
        CpeResponse::GetQueuedTransfers(f.list(Fill::queued)),
        CpeResponse::GetAllQueuedTransfers(f.list(|f| QueuedTransfer {
            is_download: f.flag(),
            file_type: f.word(),
            file_size: f.number(),
            target_file_name: f.word(),
            ..f.queued()
        })),
        CpeResponse::ChangeDuState,
        CpeResponse::Unknown("X_00AABB_BlinkResponse".into()),
    ];
    let messages = requests.map(CpeMessage::Request).into_iter().chain(responses.map(CpeMessage::Response));
    messages.chain([CpeMessage::Fault(f.fault())]).collect()
}

/// Pieces that mean something to a parser.
fn piece() -> impl Strategy<Value = &'static str> {
    select(
        &[
            "<",
            ">",
            "</",
            "/>",
            "&",
            "&#",
            "&amp;",
            ";",
            ":",
            "=",
            "\"",
            "'",
            " ",
            "\r",
            "\n",
            "\t",
            "a",
            "é",
            "😀",
            "<![CDATA[",
            "]]>",
            "<!--",
            "-->",
            "<?",
            "?>",
            "<Value>",
            "</Value>",
        ][..],
    )
}

fn fill() -> impl Strategy<Value = (String, u32, usize)> {
    (vec(piece(), 0..8).prop_map(|pieces| pieces.concat()), 0..1_000_000u32, 0..4usize)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(69), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_message_reads_back_as_written((text, count, entries) in fill()) {
        let f = &mut Fill { text, count, entries };
        for body in acs_messages(f) {
            let sent = Envelope { header: f.header(), body };
            prop_assert_eq!(Envelope::<AcsMessage>::decode(&sent.encode(), None), Ok(Some(sent)));
        }
        for body in cpe_messages(f) {
            let sent = Envelope { header: f.header(), body };
            prop_assert_eq!(Envelope::<CpeMessage>::decode(&sent.encode(), None), Ok(Some(sent)));
        }
    }

    #[test]
    fn damage_causes_no_panic(
        (text, count, entries) in fill(),
        edits in vec((any::<Index>(), 0..3usize, piece(), proptest::option::weighted(0.2, any::<u8>())), 1..5),
    ) {
        let f = &mut Fill { text, count, entries };
        let from_acs = acs_messages(f).into_iter().map(|body| Envelope { header: Header::default(), body }.encode());
        let from_cpe = cpe_messages(f).into_iter().map(|body| Envelope { header: f.header(), body }.encode());
        for mut bytes in from_acs.chain(from_cpe) {
            for (place, removed, inserted, byte) in &edits {
                let at = place.index(bytes.len() - removed);
                bytes.splice(at..at + removed, inserted.bytes().chain(*byte));
            }
            // Whatever is still read can be written again.
            if let Ok(Some(read)) = Envelope::<CpeMessage>::decode(&bytes, None) {
                prop_assert!(read.encode().ends_with(b"Envelope>"));
            }
            if let Ok(Some(read)) = Envelope::<AcsMessage>::decode(&bytes, None) {
                prop_assert!(read.encode().ends_with(b"Envelope>"));
            }
        }
    }
}

#[test]
fn what_is_written_is_always_legal_xml() {
    let value = |text: &str, value_type: Option<&str>| ParameterValue {
        name: "A.B".into(),
        value: Some(text.into()),
        value_type: value_type.map(Into::into),
    };
    let values = vec![value("a\0\u{1b}\u{ffff}\r\n\t]]>", None), value("", Some("int\"><x"))];
    let body = AcsMessage::Request(AcsRequest::SetParameterValues { values, parameter_key: String::new() });
    let xml = String::from_utf8(Envelope { header: Header::default(), body }.encode()).unwrap();
    assert!(xml.starts_with("<?xml version=\"1.0\" encoding=\"UTF-8\"?>"));
    assert!(xml.contains("<Value xsi:type=\"xsd:string\">a\u{fffd}\u{fffd}\u{fffd}&#13;\n\t]]&gt;</Value>"), "{xml}");
    assert!(xml.contains("<Value xsi:type=\"xsd:intx\"></Value>"), "{xml}");
}
