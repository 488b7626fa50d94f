//! Reading groups, and whom a target means.

use crate::View;
use crate::records::{self, Table};
use acsd_machine::{StorageError, prefix_end};
use acsd_model::{DeviceNumber, Group, Membership, Target, Task, TaskId};
use std::ops::ControlFlow;

impl<'a> View<'a> {
    /// The group of this name.
    pub fn group(&self, name: &str) -> Result<Option<Group>, StorageError> {
        records::get(self.records, &Table::Groups.key(name))
    }

    /// The names of the groups, in order, from `from` on and at most `limit`.
    pub fn group_names(&self, from: &str, limit: usize) -> Result<Vec<String>, StorageError> {
        let mut names = Vec::new();
        self.records.scan(&Table::Groups.key(from), &prefix_end(&Table::Groups.key([])), &mut |key, _| {
            names.push(String::from_utf8_lossy(&key[1..]).into_owned());
            if names.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(names)
    }

    /// Whom `target` means now, without deleted devices; `None` if its device or group does not exist.
    pub fn membership(&self, target: &Target) -> Result<Option<Membership>, StorageError> {
        let membership = match target {
            Target::Device(id) => self.find(id.as_str()).map(|row| Membership::Fixed([row.number.0].into())),
            Target::Filter(filter) => Some(Membership::Dynamic(filter.clone())),
            Target::Group(name) => self.group(name)?.map(|group| group.membership),
        };
        let Some(Membership::Fixed(members)) = membership else { return Ok(membership) };
        Ok(Some(Membership::Fixed(members.iter().filter(|device| self.row(DeviceNumber(*device)).is_some()).collect())))
    }

    /// A task that has yet to choose its devices from this group.
    pub fn task_that_needs_group(&self, name: &str) -> Option<TaskId> {
        self.tasks_on_group(name).find(|task| task.course.campaign.is_none()).map(|task| task.id)
    }

    pub(crate) fn tasks_on_group(&self, name: &str) -> impl Iterator<Item = &'a Task> {
        self.state.queue.standing().filter(move |task| matches!(&task.order.target, Target::Group(of) if of == name))
    }
}
