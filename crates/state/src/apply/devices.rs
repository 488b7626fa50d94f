//! Changes to a device's record, from its sessions and from operators.

use super::{Applied, Apply, require};
use crate::records::{self, Table};
use crate::shapes::{model_key, shape_key};
use crate::{Learnt, Notice, Outcome, Refusal, TreeUpdate};
use acsd_model::tree::ShapeId;
use acsd_model::{DeviceNumber, EventKind, Mac, MacSource, Model, RunState, WakeLogin};

/// The most tags that a device may have.
pub const MAX_TAGS: usize = 100;
pub(super) const DELETED: &str = "cancelled, as its device was deleted";

impl Apply<'_> {
    /// Refuses what was worked out from another tree, or would replace a shape that it has not seen.
    pub(super) fn check_learnt(
        &self,
        device: Option<DeviceNumber>,
        new_model: Option<&Model>,
        learnt: &Learnt,
    ) -> Applied<()> {
        let view = self.view();
        let row = device.and_then(|device| view.row(device));
        require(learnt.tree_revision == row.map_or(0, |row| row.activity.tree_revision), Refusal::Stale)?;
        let Some(tree) = &learnt.tree else { return Ok(()) };
        require(tree.shape.0 <= self.state.counters.last_shape, Refusal::Stale)?;
        if tree.new_shape.is_some() {
            let model = new_model.or(row.map(|row| &*row.device.model)).ok_or(Refusal::Stale)?;
            require(view.has_room_for_shapes() && view.knowledge(model)?.shape == tree.shape, Refusal::Stale)?;
        }
        Ok(())
    }

    pub(super) fn store_learnt(&mut self, device: DeviceNumber, learnt: Learnt) -> Applied<()> {
        let Learnt { mut tree, mac, wake_login, lessons, model, .. } = learnt;
        let new_shape = tree.as_mut().and_then(|tree| Some((tree.new_shape.take()?, &mut tree.shape)));
        if new_shape.is_some() || lessons.is_some() {
            let model = self.view().row(device).ok_or(Refusal::NoDevice)?.device.model.clone();
            let mut knowledge = self.view().knowledge(&model)?;
            if let Some((bytes, packed_against)) = new_shape {
                knowledge.shape = self.add_shape(bytes.into());
                *packed_against = knowledge.shape;
            }
            knowledge.habits.learn(lessons.unwrap_or_default(), self.now);
            records::put(self.records, model_key(&model), &knowledge);
        }
        if let Some(model) = model {
            self.state.fleet.set_model(device, *model);
        }
        if let Some(tree) = tree {
            self.store_tree(device, tree)?;
        }
        if let Some((mac, source)) = mac {
            self.choose_mac(device, mac, source)?;
        }
        wake_login.map_or(Ok(()), |login| self.store_wake_login(device, login))
    }

    fn add_shape(&mut self, bytes: Vec<u8>) -> ShapeId {
        self.state.counters.last_shape += 1;
        self.state.counters.shape_bytes += bytes.len() as u64;
        let id = ShapeId(self.state.counters.last_shape);
        self.records.put(shape_key(id), bytes);
        id
    }

    fn store_tree(&mut self, device: DeviceNumber, tree: TreeUpdate) -> Applied<()> {
        let activity = self.state.fleet.activity_mut(device).ok_or(Refusal::NoDevice)?;
        activity.tree_revision = activity.tree_revision.checked_add(1).unwrap_or(1);
        activity.inform_digest = tree.inform_digest;
        for (table, bytes) in [(Table::Base, tree.base), (Table::Recent, Some(tree.recent))] {
            match bytes {
                Some(bytes) if bytes.is_empty() => self.records.delete(table.of_device(device)),
                Some(bytes) => {
                    self.records.put(table.of_device(device), [&records::encode(&tree.shape), &*bytes].concat())
                }
                None => {}
            }
        }
        Ok(())
    }

    /// A MAC is pinned, since it decides the device's partition: only a better source, or an operator, replaces it.
    fn choose_mac(&mut self, device: DeviceNumber, mac: Mac, source: MacSource) -> Applied<()> {
        let chosen = self.view().row(device).ok_or(Refusal::NoDevice)?.device.mac;
        if source == MacSource::Operator || chosen.is_none_or(|(_, chosen_from)| source > chosen_from) {
            self.state.fleet.device_mut(device).ok_or(Refusal::NoDevice)?.mac = Some((mac, source));
            self.nudge(device);
        }
        Ok(())
    }

    fn store_wake_login(&mut self, device: DeviceNumber, login: WakeLogin) -> Applied<()> {
        let known = self.view().wake_login(device)?;
        let login = login.over(known.clone());
        if login != known {
            records::put(self.records, Table::Logins.of_device(device), &login);
            self.nudge(device);
        }
        Ok(())
    }

    pub(super) fn nudge(&mut self, device: DeviceNumber) {
        if self.view().wake_need(device).is_some() {
            self.notices.push(Notice::Work(device));
        }
    }

    pub(super) fn update_device(
        &mut self,
        device: DeviceNumber,
        add_tags: Vec<String>,
        remove_tags: &[String],
        mac: Option<Mac>,
        wake_login: Option<WakeLogin>,
    ) -> Applied {
        let row = self.state.fleet.device_mut(device).ok_or(Refusal::NoDevice)?;
        let kept = row.tags.iter().filter(|tag| !remove_tags.contains(tag));
        let mut tags: Vec<_> = kept.cloned().chain(add_tags).collect();
        tags.sort();
        tags.dedup();
        require(tags.len() <= MAX_TAGS, Refusal::TooManyTags)?;
        row.tags = tags;
        let mac = mac.map(|mac| (mac, MacSource::Operator));
        self.store_learnt(device, Learnt { mac, wake_login, ..Learnt::default() })?;
        Ok(Outcome::Done)
    }

    pub(super) fn delete_device(&mut self, device: DeviceNumber) -> Applied {
        for task in self.view().open_tasks_of(device).map(|task| (task.id, task.order.is_for_one())).collect::<Vec<_>>()
        {
            match task {
                (id, true) => self.end_task(id, RunState::Cancelled, DELETED)?,
                (id, false) => self.abandon(self.job(id, device)?, RunState::Cancelled, DELETED)?,
            }
        }
        self.raise(device, EventKind::DeviceDeleted)?;
        let (row, activity) = self.state.fleet.remove(device).ok_or(Refusal::NoDevice)?;
        self.state.events.note_departure(self.records, row.id, activity.last_event.unwrap_or_default());
        for table in [Table::Base, Table::Recent, Table::Logins] {
            self.records.delete(table.of_device(device));
        }
        Ok(Outcome::Done)
    }
}
