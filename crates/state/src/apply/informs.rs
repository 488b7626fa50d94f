//! Devices calling in.

use super::{Applied, Apply};
use crate::{Contact, Outcome, RecordInform, Refusal, Start};
use acsd_model::{Activity, Device, DeviceId, DeviceNumber, EventKind, Model};
use std::net::IpAddr;

impl Apply<'_> {
    pub(super) fn record_inform(&mut self, inform: RecordInform) -> Applied {
        let RecordInform { id, serial_number, model, address, codes, start, changed, is_routine, learnt } = inform;
        let (known, called_at) =
            self.view().find(id.as_str()).map(|row| (row.number, row.activity.last_contact)).unzip();
        self.check_learnt(known, model.as_ref(), &learnt)?;
        let device = match (known, model) {
            (Some(device), None) => device,
            (Some(device), Some(model)) => {
                self.state.fleet.set_model(device, model);
                device
            }
            (None, Some(model)) => self.register(id, serial_number, model, address),
            (None, None) => return Err(Refusal::Stale.into()),
        };
        let epoch = self.state.counters.epoch;
        let activity = self.state.fleet.activity_mut(device).ok_or(Refusal::NoDevice)?;
        activity.last_contact = self.now;
        activity.last_boot = start.map(|_| self.now).or(activity.last_boot);
        activity.address = address;
        activity.fence = epoch;
        if is_routine {
            activity.note_routine_contact(self.now);
        }
        self.store_learnt(device, learnt)?;
        let mut restarts = self.restarts_shown(device, start, &codes)?;
        if let (Some(Start::Bootstrap), Some(called_at)) = (start, called_at) {
            restarts.extend(self.reset_shown_late(device, called_at)?.map(|job| (job, None)));
        }
        if !is_routine {
            self.raise(device, EventKind::Informed { codes, first: known.is_none(), changed })?;
        }
        for (job, failure) in restarts {
            self.end_step(job, Default::default(), failure)?;
        }
        Ok(Outcome::Informed { device, epoch })
    }

    fn register(&mut self, id: DeviceId, serial_number: String, model: Model, address: IpAddr) -> DeviceNumber {
        let activity = Activity {
            last_contact: self.now,
            last_boot: None,
            address,
            last_event: self.state.events.last_of_departed(id.as_str()),
            fence: 0,
            tree_revision: 1,
            inform_digest: 0,
            routine_contacts: Default::default(),
        };
        let device = Device {
            id,
            serial_number: serial_number.into(),
            model: self.state.fleet.share(model),
            mac: None,
            tags: Vec::new(),
            first_contact: self.now,
        };
        self.state.fleet.add(device, activity)
    }

    pub(super) fn record_contacts(&mut self, contacts: &[Contact]) -> Applied {
        for contact in contacts {
            // A node whose clock is ahead must not hide the contacts that follow.
            let at = contact.at.min(self.now);
            if let Some(activity) = self.state.fleet.activity_mut(contact.device)
                && at > activity.last_contact
            {
                activity.last_contact = at;
                activity.address = contact.address;
                activity.note_routine_contact(at);
            }
        }
        Ok(Outcome::Done)
    }
}
