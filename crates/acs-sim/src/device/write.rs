//! The methods that change a device (TR-069 §A.3.2, §A.4.1). Each does all that it is asked, or nothing.

use std::collections::BTreeSet;
use std::slice;
use std::time::Duration;

use acsd_cwmp::{AttributeChange, CpeResponse, Fault, ParameterFault, ParameterValue, Status, fault_code};

use super::diagnostics::{REQUESTED, STATE};
use super::{ACTIVE, Device, Restart, fault, is_management};
use crate::Quirk;
use crate::model::{Role, split_instance};
use crate::quirk::argument;

impl Device {
    /// Runs `write`, and keeps its ParameterKey if it succeeds.
    pub(super) fn keyed_write(
        &mut self,
        key: &str,
        now: Duration,
        write: impl FnOnce(&mut Self) -> Result<CpeResponse, Fault>,
    ) -> Result<CpeResponse, Fault> {
        if argument!(self.config, RefusesAfterBoot).is_some_and(|&seconds| self.up_time(now) < seconds.into()) {
            return Err(fault(fault_code::INTERNAL_ERROR));
        }
        let response = write(self)?;
        if !self.config.has(Quirk::NoParameterKey) {
            self.store_setting("ManagementServer.ParameterKey", key);
        }
        Ok(response)
    }

    pub(super) fn set_values(&mut self, values: &[ParameterValue], now: Duration) -> Result<CpeResponse, Fault> {
        let names: BTreeSet<_> = values.iter().map(|value| &value.name).collect();
        if names.len() < values.len() && !self.config.has(Quirk::AcceptsDuplicates) {
            return Err(fault(fault_code::INVALID_ARGUMENTS));
        }
        let (mut accepted, mut refused) = (Vec::new(), Vec::new());
        for value in values {
            match self.checked(value) {
                Ok(text) => accepted.push((value.name.clone(), text)),
                Err(code) => refused.push(ParameterFault { name: value.name.clone(), code, text: fault(code).text }),
            }
        }
        if !refused.is_empty() {
            return Err(Fault { parameters: refused, ..fault(fault_code::INVALID_ARGUMENTS) });
        }
        self.record().sets.extend_from_slice(&accepted);
        // A test may be asked for anywhere among its inputs.
        accepted.sort_by_key(|(path, _)| path.ends_with(STATE));
        if self.config.has(Quirk::DeferredSet)
            && let Some(session) = &mut self.session
        {
            session.deferred.extend(accepted);
            return Ok(CpeResponse::SetParameterValues(Status::Deferred));
        }
        for (path, text) in accepted {
            self.store(&path, text, now);
        }
        Ok(CpeResponse::SetParameterValues(Status::Applied))
    }

    /// The text to store, or the code of the fault.
    fn checked(&self, sent: &ParameterValue) -> Result<String, u32> {
        let entry = self.tree.parameter(&sent.name).ok_or(fault_code::INVALID_PARAMETER_NAME)?;
        if !entry.writable {
            return Err(fault_code::NOT_WRITABLE);
        }
        if sent.value_type.as_ref().is_some_and(|claimed| *claimed != entry.value_type) {
            return Err(fault_code::INVALID_PARAMETER_TYPE);
        }
        let text = sent.value.as_deref().ok_or(fault_code::INVALID_PARAMETER_VALUE)?;
        if sent.name.ends_with(STATE) {
            return (text == REQUESTED).then(|| text.to_owned()).ok_or(fault_code::INVALID_PARAMETER_VALUE);
        }
        let is_strict = self.config.has(Quirk::StrictValues);
        let is_valid = match entry.value_type.as_str() {
            "boolean" => matches!(text, "0" | "1") || (!is_strict && matches!(text, "false" | "true")),
            "int" => text.parse::<i32>().is_ok(),
            "long" => text.parse::<i64>().is_ok(),
            "unsignedInt" => {
                text.parse::<u32>().is_ok_and(|number| number > 0 || !sent.name.ends_with(".PeriodicInformInterval"))
            }
            "unsignedLong" => text.parse::<u64>().is_ok(),
            "dateTime" => {
                let is_time = text.contains('T') && text.trim_end_matches('Z').parse::<jiff::civil::DateTime>().is_ok();
                is_time && !(is_strict && text.contains('.'))
            }
            "hexBinary" => hex::decode(text).is_ok(),
            _ => text.len() <= 32 || !sent.name.ends_with(".SSID"),
        };
        if !is_valid {
            return Err(fault_code::INVALID_PARAMETER_VALUE);
        }
        let is_alterable = entry.value_type == "string" && entry.role != Role::Secret && !is_management(&sent.name);
        Ok(if is_alterable && self.config.has(Quirk::AltersValues) { text.to_lowercase() } else { text.to_owned() })
    }

    pub(super) fn add_object(&mut self, table: &str) -> Result<CpeResponse, Fault> {
        let instance = self.tree.add(table).ok_or_else(|| fault(fault_code::INVALID_PARAMETER_NAME))?;
        self.record().objects_added.push(format!("{table}{instance}."));
        Ok(CpeResponse::AddObject { instance: Some(instance), status: Status::Applied })
    }

    pub(super) fn delete_object(&mut self, instance: &str) -> Result<CpeResponse, Fault> {
        if split_instance(instance).is_none() || !self.tree.entry(instance).is_some_and(|entry| entry.writable) {
            return Err(fault(fault_code::INVALID_PARAMETER_NAME));
        }
        self.tree.delete(instance);
        self.attributes.retain(|path, _| !path.starts_with(instance));
        self.record().objects_deleted.push(instance.to_owned());
        Ok(CpeResponse::DeleteObject(Status::Applied))
    }

    pub(super) fn set_attributes(&mut self, changes: &[AttributeChange]) -> Result<CpeResponse, Fault> {
        let mut staged = self.attributes.clone();
        for change in changes {
            if change.notification.is_some_and(|level| level > ACTIVE) {
                return Err(fault(fault_code::NOTIFICATION_REJECTED));
            }
            for (path, _) in self.parameters(slice::from_ref(&change.name))? {
                let attributes = staged.entry(path.to_owned()).or_insert_with(|| self.attributes_of(path));
                attributes.notification = change.notification.unwrap_or(attributes.notification);
                if let Some(access_list) = &change.access_list {
                    attributes.access_list.clone_from(access_list);
                }
            }
        }
        self.attributes = staged;
        Ok(CpeResponse::SetParameterAttributes)
    }

    /// Requests that come before the reboot merge into one, and a factory reset outranks them.
    pub(super) fn reboot(&mut self, command_key: &str) -> CpeResponse {
        if let Restart::Reboot(keys) = self.restart.get_or_insert(Restart::Reboot(Vec::new())) {
            keys.push(command_key.to_owned());
        }
        CpeResponse::Reboot
    }

    pub(super) fn factory_reset(&mut self) -> CpeResponse {
        self.restart = Some(Restart::FactoryReset);
        CpeResponse::FactoryReset
    }

    pub(super) fn schedule_inform(
        &mut self,
        delay_seconds: u32,
        command_key: &str,
        now: Duration,
    ) -> Result<CpeResponse, Fault> {
        if delay_seconds == 0 {
            return Err(fault(fault_code::INVALID_ARGUMENTS));
        }
        self.timers.scheduled.retain(|(_, key)| key.is_empty() || key != command_key);
        self.timers.scheduled.push((now + Duration::from_secs(delay_seconds.into()), command_key.to_owned()));
        Ok(CpeResponse::ScheduleInform)
    }
}
