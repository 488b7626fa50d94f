//! Changes to groups.

use super::{Applied, Apply, require};
use crate::records::{self, Table};
use crate::{Outcome, Refusal};
use acsd_model::{DeviceSet, Group, Membership};

impl Apply<'_> {
    pub(super) fn put_group(&mut self, group: &Group, replaces: bool) -> Applied {
        require(replaces || self.view().group(&group.name)?.is_none(), Refusal::GroupExists)?;
        records::put(self.records, Table::Groups.key(&group.name), group);
        // A device that the new filter leaves out has left the group, and must not have its turn.
        for id in self.view().tasks_on_group(&group.name).map(|task| task.id).collect::<Vec<_>>() {
            self.state.queue.edit(id, |task| {
                task.course.revision += 1;
                if let (Some(campaign), Membership::Dynamic(filter)) = (&mut task.course.campaign, &group.membership) {
                    campaign.filter = Some(filter.clone());
                }
            });
        }
        Ok(Outcome::Done)
    }

    pub(super) fn edit_group(&mut self, name: &str, add: &DeviceSet, remove: &DeviceSet) -> Applied {
        let mut group = self.view().group(name)?.ok_or(Refusal::NoGroup)?;
        let Membership::Fixed(members) = &mut group.membership else { return Err(Refusal::DynamicGroup.into()) };
        *members -= remove;
        *members |= add;
        self.put_group(&group, true)
    }

    pub(super) fn delete_group(&mut self, name: &str) -> Applied {
        self.view().group(name)?.ok_or(Refusal::NoGroup)?;
        if let Some(task) = self.view().task_that_needs_group(name) {
            return Err(Refusal::GroupInUse(task).into());
        }
        self.records.delete(Table::Groups.key(name));
        Ok(Outcome::Done)
    }
}
