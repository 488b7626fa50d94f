//! Every device's row, in memory.
//!
//! Rows are stored in pages, and only when the state settles: a thousand Informs cost a few writes, not a thousand.

use crate::records::{self, Table};
use acsd_machine::{Records, RecordsMut, StorageError};
use acsd_model::{Activity, Device, DeviceId, DeviceNumber, Mac, MacSource, Model, Time};
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

const DEVICES_IN_PAGE: usize = 64;
const ACTIVITIES_IN_PAGE: usize = 128;

#[derive(Default)]
pub(crate) struct Fleet {
    /// By device number. A deleted device leaves a hole.
    devices: Vec<Option<Device>>,
    activities: Vec<Option<Activity>>,
    /// By the hash of the id. Nothing iterates over it, so its order may differ between nodes.
    numbers: HashTable<DeviceNumber>,
    /// Keyed at random, as devices choose their own ids.
    hasher: RandomState,
    models: BTreeSet<Arc<Model>>,
    unsettled_devices: BTreeSet<usize>,
    unsettled_activities: BTreeSet<usize>,
}

#[derive(Default, Serialize, Deserialize)]
struct DevicePage<'a> {
    models: Vec<Cow<'a, Model>>,
    devices: Vec<Option<StoredDevice<'a>>>,
}

#[derive(Serialize, Deserialize)]
struct StoredDevice<'a> {
    id: Cow<'a, DeviceId>,
    serial_number: Cow<'a, str>,
    /// A position in the page's models.
    model: usize,
    mac: Option<(Mac, MacSource)>,
    tags: Cow<'a, [String]>,
    first_contact: Time,
}

impl Fleet {
    pub(crate) fn load(records: &dyn Records) -> Result<Self, StorageError> {
        let mut fleet = Self::default();
        records::for_each(records, &Table::Devices.key([]), |_, page| fleet.load_page(page))?;
        fleet.activities.reserve(fleet.devices.len());
        records::for_each(records, &Table::Activity.key([]), |_, page: Vec<Option<Activity>>| {
            fleet.activities.extend(page)
        })?;
        fleet.numbers = HashTable::with_capacity(fleet.devices.len());
        (0..fleet.end()).for_each(|number| fleet.index(DeviceNumber(number)));
        let agree = fleet.devices.iter().map(Option::is_some).eq(fleet.activities.iter().map(Option::is_some));
        if agree { Ok(fleet) } else { Err(StorageError("the device and activity tables disagree".into())) }
    }

    fn load_page(&mut self, page: DevicePage<'_>) {
        let models: Vec<_> = page.models.into_iter().map(|model| self.share(model.into_owned())).collect();
        self.devices.extend(page.devices.into_iter().map(|stored| {
            let stored = stored?;
            Some(Device {
                id: stored.id.into_owned(),
                serial_number: stored.serial_number.into(),
                model: models.get(stored.model)?.clone(),
                mac: stored.mac,
                tags: stored.tags.into_owned(),
                first_contact: stored.first_contact,
            })
        }));
    }

    pub(crate) fn settle(&mut self, records: &mut dyn RecordsMut) {
        let key = |table: Table, page: usize| table.key((page as u32).to_be_bytes());
        for page in std::mem::take(&mut self.unsettled_devices) {
            let devices = self.devices.chunks(DEVICES_IN_PAGE).nth(page).unwrap_or_default();
            records::put(records, key(Table::Devices, page), &DevicePage::of(devices));
        }
        for page in std::mem::take(&mut self.unsettled_activities) {
            let activities = self.activities.chunks(ACTIVITIES_IN_PAGE).nth(page).unwrap_or_default();
            records::put(records, key(Table::Activity, page), &activities);
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.numbers.len()
    }

    pub(crate) fn end(&self) -> u32 {
        self.devices.len() as u32
    }

    pub(crate) fn number_of(&self, id: &str) -> Option<DeviceNumber> {
        self.numbers.find(self.hasher.hash_one(id), |number| id_of(&self.devices, *number) == Some(id)).copied()
    }

    /// Lets [`Self::number_of`] find the device of this number, if there is one.
    fn index(&mut self, number: DeviceNumber) {
        let hash = |number: &DeviceNumber| id_of(&self.devices, *number).map(|id| self.hasher.hash_one(id));
        if let Some(own) = hash(&number) {
            self.numbers.insert_unique(own, number, |other| hash(other).expect("only devices that exist are indexed"));
        }
    }

    pub(crate) fn get(&self, number: DeviceNumber) -> Option<(&Device, &Activity)> {
        let index = number.0 as usize;
        self.devices.get(index)?.as_ref().zip(self.activities[index].as_ref())
    }

    pub(crate) fn device_mut(&mut self, number: DeviceNumber) -> Option<&mut Device> {
        let device = self.devices.get_mut(number.0 as usize)?.as_mut()?;
        self.unsettled_devices.insert(number.0 as usize / DEVICES_IN_PAGE);
        Some(device)
    }

    pub(crate) fn activity_mut(&mut self, number: DeviceNumber) -> Option<&mut Activity> {
        let activity = self.activities.get_mut(number.0 as usize)?.as_mut()?;
        self.unsettled_activities.insert(number.0 as usize / ACTIVITIES_IN_PAGE);
        Some(activity)
    }

    pub(crate) fn add(&mut self, device: Device, activity: Activity) -> DeviceNumber {
        let number = DeviceNumber(self.end());
        self.devices.push(Some(device));
        self.activities.push(Some(activity));
        self.index(number);
        self.unsettle(number);
        number
    }

    pub(crate) fn remove(&mut self, number: DeviceNumber) -> Option<(Device, Activity)> {
        let device = self.devices.get_mut(number.0 as usize)?.take()?;
        self.numbers.find_entry(self.hasher.hash_one(device.id.as_str()), |other| *other == number).ok()?.remove();
        self.release(&device.model);
        self.unsettle(number);
        Some((device, self.activities[number.0 as usize].take()?))
    }

    pub(crate) fn set_model(&mut self, number: DeviceNumber, model: Model) {
        let model = self.share(model);
        if let Some(former) = self.device_mut(number).map(|device| std::mem::replace(&mut device.model, model)) {
            self.release(&former);
        }
    }

    /// The one copy of `model` that its devices share.
    pub(crate) fn share(&mut self, model: Model) -> Arc<Model> {
        self.models.get(&model).cloned().unwrap_or_else(|| {
            let model = Arc::new(model);
            self.models.insert(model.clone());
            model
        })
    }

    /// Forgets a model that only the caller and the set still hold.
    fn release(&mut self, model: &Arc<Model>) {
        if Arc::strong_count(model) == 2 {
            self.models.remove(model);
        }
    }

    fn unsettle(&mut self, number: DeviceNumber) {
        self.unsettled_devices.insert(number.0 as usize / DEVICES_IN_PAGE);
        self.unsettled_activities.insert(number.0 as usize / ACTIVITIES_IN_PAGE);
    }
}

fn id_of(devices: &[Option<Device>], number: DeviceNumber) -> Option<&str> {
    Some(devices.get(number.0 as usize)?.as_ref()?.id.as_str())
}

impl<'a> DevicePage<'a> {
    fn of(devices: &'a [Option<Device>]) -> Self {
        let mut page = Self::default();
        for device in devices {
            let stored = device.as_ref().map(|device| StoredDevice {
                id: Cow::Borrowed(&device.id),
                serial_number: Cow::Borrowed(&device.serial_number),
                model: page.place(&device.model),
                mac: device.mac,
                tags: Cow::Borrowed(&device.tags),
                first_contact: device.first_contact,
            });
            page.devices.push(stored);
        }
        page
    }

    fn place(&mut self, model: &'a Model) -> usize {
        self.models.iter().position(|listed| **listed == *model).unwrap_or_else(|| {
            self.models.push(Cow::Borrowed(model));
            self.models.len() - 1
        })
    }
}
