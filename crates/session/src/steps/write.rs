//! SetParameterValues.

use super::select::{MAX_ROWS, parse};
use super::{MAX_PATH_FAULTS, accepted, fail_on, failure_at};
use crate::learning::{clip, node_of};
use crate::run::{Attempt, Halt};
use acsd_cwmp::{AcsRequest, CpeResponse, Fault, ParameterValue, Status, fault_code};
use acsd_machine::StorageError;
use acsd_model::tree::{Node, Tree};
use acsd_model::{Assignment, Failure, Memo, StepError, Value, ValueType, WakeLogin, holds_secret, one_write};
use acsd_state::Reader;
use std::collections::BTreeSet;

/// A text that shares so long a piece with a secret is taken to quote it.
const TELLING_BYTES: usize = 4;

impl<R: Reader> Attempt<'_, R> {
    pub(super) async fn set(&mut self, assignments: &[Assignment]) -> Result<(), Halt> {
        let mut values = Vec::new();
        for one in assignments {
            // What a selector matched before the lost write, which may have changed its key, is not known.
            if self.key_confirms_lost_change() && !parse(&one.path)?.is_plain() {
                continue;
            }
            let one = self.open(one)?;
            let paths = self.resolve_some(&one.path).await?;
            values.extend(paths.into_iter().map(|path| Assignment { path, ..one.clone() }));
            if values.len() > MAX_ROWS {
                return Err(Halt::Failed(Failure::finding(StepError::TooLarge.to_string())));
            }
        }
        if self.key_confirms_lost_change() {
            return self.note_written(self.spell(&values)?);
        }
        self.refuse_to_repeat(&values)?;
        self.write(values, None).await.map_err(|halt| match halt {
            // The lost write would have met a lasting refusal too, but not a passing one.
            Halt::Failed(failure) if self.change_was_lost() && !failure.code.is_some_and(is_lasting) => {
                Halt::Failed(Failure { uncertain: true, ..failure })
            }
            other => other,
        })
    }

    /// The assignment with its value as text, and its references filled in. It stays in this session's memory.
    pub(super) fn open(&mut self, one: &Assignment) -> Result<Assignment, Halt> {
        let text = self.session.host.vault.reveal(&self.session.id, &one.path, &one.value);
        let text = text.ok_or_else(|| failure_at(&one.path, "its secret cannot be opened"))?;
        let text = self.names.fill(&text)?;
        self.secrets.extend(one.value.text().is_none().then(|| text.clone()));
        Ok(Assignment { value: Value::Text(text), ..one.clone() })
    }

    pub(super) fn refuse_to_repeat(&self, values: &[Assignment]) -> Result<(), Halt> {
        if self.change_was_lost() && values.iter().any(Assignment::is_trigger) {
            let text = "the device's answer was lost, and writing this again would start its action again";
            return Err(Halt::Failed(Failure::uncertain(text)));
        }
        Ok(())
    }

    /// Sends one SetParameterValues, of open values at the device's own paths.
    pub(super) async fn write(&mut self, values: Vec<Assignment>, memo: Option<Memo>) -> Result<(), Halt> {
        let assignments = &one_write(values).map_err(|cause| Halt::Failed(Failure::finding(cause.to_string())))?;
        let unconfirmed = self.find_types(assignments).await?;
        let values = self.spell(assignments)?;
        let request = AcsRequest::SetParameterValues { values: values.clone(), parameter_key: self.key.clone() };
        let answer = self.change(request, memo).await?.map_err(|fault| without_secrets(fault, &values, &self.secrets));
        let response = accepted(answer, assignments.iter().map(|one| one.path.as_str()))?;
        self.output.deferred |= response == CpeResponse::SetParameterValues(Status::Deferred);
        // A device that passes over a name in a read may well do so in a write, and call that success.
        let missing = self.read(&unconfirmed).await?;
        self.note_written(values.into_iter().filter(|value| missing.iter().all(|fault| fault.path != value.name)))?;
        fail_on(missing)
    }

    fn kind_of(&self, one: &Assignment) -> Result<Option<ValueType>, StorageError> {
        let just_read = self.findings.tree.get(&one.path).and_then(|node| node.kind);
        let stored = self.stored.layers.parameter(&one.path)?.and_then(|parameter| parameter.kind);
        Ok(one.kind.or(just_read).or(stored).or_else(|| self.stored.shape.describe(&one.path)?.kind))
    }

    /// Reads the parameters whose type is not known. Yields those that the device neither gave nor refused.
    async fn find_types(&mut self, assignments: &[Assignment]) -> Result<Vec<String>, Halt> {
        let mut untyped = Vec::new();
        for one in assignments {
            if self.kind_of(one)?.is_none() {
                untyped.push(one.path.clone());
            }
        }
        let faults = self.read(&untyped).await?;
        let wrong_name = |code| code == Some(fault_code::INVALID_PARAMETER_NAME);
        fail_on(faults.iter().filter(|fault| wrong_name(fault.code)).cloned().collect())?;
        let passed_over = faults.into_iter().filter(|fault| fault.code.is_none()).map(|fault| fault.path);
        Ok(passed_over.filter(|path| self.findings.tree.get(path).is_none()).collect())
    }

    pub(super) fn spell(&self, assignments: &[Assignment]) -> Result<Vec<ParameterValue>, Halt> {
        let spell = |one: &Assignment| {
            let kind = self.kind_of(one)?;
            let value = one.value.text().map(|text| kind.unwrap_or(ValueType::STRING).spell(text));
            Ok(ParameterValue { name: one.path.clone(), value, value_type: kind.map(|kind| kind.name().into()) })
        };
        assignments.iter().map(spell).collect()
    }

    pub(super) fn note_written(&mut self, values: impl IntoIterator<Item = ParameterValue>) -> Result<(), Halt> {
        let mut written = Tree::default();
        let (vault, device) = (&self.session.host.vault, &self.session.id);
        for value in values {
            let (path, mut node) = node_of(vault, device, value, self.now());
            if let Some((value, _)) = &mut node.reading
                && let Some(secret) = self.secrets.iter().find(|secret| value.text() == Some(secret))
            {
                *value = vault.seal(device, &path, secret.clone());
            }
            written.update(path, node);
        }
        self.written_login = self.stored.wake_login_in(vault, device, &written, WakeLogin::new);
        self.output_values(&written);
        self.findings.tree.merge(written);
        self.note_parameter_key()
    }

    /// The device now has our key as its ParameterKey, so that is no news when its next Inform says so.
    pub(super) fn note_parameter_key(&mut self) -> Result<(), Halt> {
        let path = [self.root(), "ManagementServer.ParameterKey"].concat();
        if self.stored.layers.parameter(&path).map_err(StorageError::from)?.is_some() {
            self.findings.tree.update(path, Node::read(None, Value::Text(self.key.clone()), self.now()));
        }
        Ok(())
    }
}

/// Some devices quote the value that they refuse, perhaps cut short, escaped or in another case, and a fault's words
/// are stored and shown in clear.
fn without_secrets(mut fault: Fault, sent: &[ParameterValue], sealed: &[String]) -> Fault {
    let secrets = sent.iter().filter_map(|one| one.value.as_deref().filter(|text| holds_secret(&one.name, text)));
    let secrets = secrets.chain(sealed.iter().map(String::as_str));
    let secrets: Vec<_> = secrets.map(|text| text.trim().to_lowercase()).filter(|text| !text.is_empty()).collect();
    let pieces: BTreeSet<_> =
        secrets.iter().flat_map(|secret| secret.as_bytes().windows(TELLING_BYTES.min(secret.len()))).collect();
    fault.parameters.truncate(MAX_PATH_FAULTS);
    for text in fault.parameters.iter_mut().map(|one| &mut one.text).chain([&mut fault.text]) {
        let kept = clip(text).to_lowercase();
        if (1..=TELLING_BYTES).flat_map(|size| kept.as_bytes().windows(size)).any(|piece| pieces.contains(piece)) {
            // The code's standard meaning takes its place.
            text.clear();
        }
    }
    fault
}

/// Whether a fault is about the request itself, and not the state that the device is in.
fn is_lasting(code: u32) -> bool {
    code == fault_code::INVALID_ARGUMENTS
        || (fault_code::INVALID_PARAMETER_NAME..=fault_code::NOT_WRITABLE).contains(&code)
}
