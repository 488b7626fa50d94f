//! Takes an Inform. A routine one is recognised from memory; any other is committed before it is acknowledged.

use crate::learning::{self, MAX_TRIES, Stored, clip};
use crate::link::Link;
use crate::{Admission, Ending, Host};
use acsd_cwmp::{DeviceIdentity, Inform, InformEvent, event_code};
use acsd_machine::{StorageError, Time};
use acsd_model::tree::{Findings, MAX_NODES, Node, Packed, Tree, inform_digest};
use acsd_model::{DataModel, DeviceId, DeviceNumber, InformCode, Mac, MacSource, Model, TaskId};
use acsd_state::{Command, Learnt, Outcome, Reader, RecordInform, Row, Start};
use std::net::IpAddr;

const ROUTINE_EVENTS: [&str; 3] = [event_code::PERIODIC, event_code::CONNECTION_REQUEST, event_code::HEARTBEAT];
/// How many changed parameters an event names.
const MAX_CHANGES_NAMED: usize = 64;

/// What the rest of the session needs of its Inform.
pub(crate) struct Informed {
    pub(crate) device: DeviceNumber,
    /// Orders this session among the device's others.
    pub(crate) epoch: u64,
    /// The newest task when the session began.
    pub(crate) last_task: TaskId,
    pub(crate) was_woken: bool,
    /// The key of the last write that the device remembers.
    pub(crate) parameter_key: Option<String>,
}

/// An Inform, with its parameters cleaned and its secrets sealed.
struct News<'a> {
    id: &'a DeviceId,
    identity: DeviceIdentity,
    address: IpAddr,
    events: Vec<InformEvent>,
    parameters: Tree,
    data_model: Option<DataModel>,
    digest: u64,
}

pub(crate) async fn take<R: Reader>(
    host: &Host<R>,
    link: &Link,
    address: IpAddr,
    id: &DeviceId,
    inform: Inform,
) -> Result<Informed, Ending> {
    if inform.parameters.len() > MAX_NODES {
        return Err(Ending::TooLarge);
    }
    let mut parameters = Tree::default();
    for parameter in inform.parameters.into_iter().filter(|parameter| parameter.value.is_some()) {
        let (path, node) = learning::node_of(&host.vault, id, parameter, link.now());
        parameters.update(path, Node { informed: true, ..node });
    }
    let values = parameters.under("").filter_map(|(path, node)| Some((path, node.value()?)));
    let digest = inform_digest(values);
    let data_model = parameters.under("").find_map(|(path, _)| DataModel::of(path));
    let news = News { id, identity: inform.device, address, events: inform.events, parameters, data_model, digest };

    let (last_task, routine) = host.state.view(|view| {
        let routine = view.find(id.as_str()).filter(|row| news.is_nothing_new_of(row));
        (view.last_task(), routine.map(|row| (row.number, view.epoch())))
    });
    let (device, epoch) = match routine {
        Some(known) => known,
        None => Box::pin(news.commit(host, link)).await?,
    };
    link.admit(Admission { device, is_routine: routine.is_some() });
    let was_woken = news.has_event(event_code::CONNECTION_REQUEST);
    let parameter_key = news.text("ManagementServer.ParameterKey").map(|key| key.trim().to_owned());
    Ok(Informed { device, epoch, last_task, was_woken, parameter_key })
}

impl News<'_> {
    fn has_event(&self, code: &str) -> bool {
        self.events.iter().any(|event| event.code == code)
    }

    fn has_routine_events(&self) -> bool {
        self.events.iter().all(|event| ROUTINE_EVENTS.contains(&event.code.as_str()))
    }

    fn text(&self, below_root: &str) -> Option<&str> {
        self.parameters.text(&[self.data_model?.root(), below_root].concat())
    }

    fn is_nothing_new_of(&self, row: &Row<'_>) -> bool {
        self.has_routine_events()
            && self.digest == row.activity.inform_digest
            && self.model(Some(&row.device.model)) == *row.device.model
    }

    /// What an Inform leaves out stays as it was.
    fn model(&self, known: Option<&Model>) -> Model {
        let version = |name, known: Option<&String>| self.text(name).or(known.map(String::as_str)).map(clip);
        Model {
            manufacturer: self.identity.manufacturer.clone(),
            oui: self.identity.oui.clone(),
            product_class: self.identity.product_class.clone(),
            hardware_version: version("DeviceInfo.HardwareVersion", known.map(|model| &model.hardware_version))
                .unwrap_or_default(),
            software_version: version("DeviceInfo.SoftwareVersion", known.map(|model| &model.software_version))
                .unwrap_or_default(),
            data_model: self.data_model.or(known.and_then(|model| model.data_model)),
        }
    }

    async fn commit<R: Reader>(&self, host: &Host<R>, link: &Link) -> Result<(DeviceNumber, u64), Ending> {
        for tries in 0..MAX_TRIES {
            let command = Command::RecordInform(Box::new(self.plan(host, tries)?));
            if let Outcome::Informed { device, epoch } = link.commit(command).await? {
                return Ok((device, epoch));
            }
        }
        Err(Ending::Contended)
    }

    fn plan<R: Reader>(&self, host: &Host<R>, tries: usize) -> Result<RecordInform, Ending> {
        let starts = [(event_code::BOOTSTRAP, Start::Bootstrap), (event_code::BOOT, Start::Boot)];
        let start = starts.into_iter().find(|(code, _)| self.has_event(code)).map(|(_, start)| start);
        let (model, known, stored) = host.state.view(|view| {
            let row = view.find(self.id.as_str());
            let model = self.model(row.map(|row| &*row.device.model));
            let is_stored = row.is_some_and(|row| row.activity.inform_digest == self.digest);
            let needs_tree = !is_stored || start == Some(Start::Bootstrap);
            let stored = needs_tree.then(|| Stored::read(view, row, &model)).transpose()?;
            let known = row.map(|row| (*row.activity, *row.device.model == model));
            Ok::<_, StorageError>((model, known, stored))
        })?;

        let mut learnt = Learnt { tree_revision: known.map_or(0, |(was, _)| was.tree_revision), ..Learnt::default() };
        let mut changed = Vec::new();
        if let Some(mut stored) = stored {
            if known.is_some() {
                changed = self.changes(&stored)?;
            }
            // After a reset, or under another ACS, nothing that we knew of the tree need still hold.
            let forgets = start == Some(Start::Bootstrap) && known.is_some();
            if forgets {
                (stored.layers.base, stored.layers.recent) = (Packed::default(), Packed::default());
            }
            let recent = uninformed(&stored, known.map_or(Time(0), |(was, _)| was.last_contact))?;
            let findings = Findings { tree: self.parameters.clone(), ..Findings::default() };
            learnt = stored.learn(&host.vault, self.id, recent, findings, tries)?;
            if let Some(tree) = learnt.tree.as_mut().filter(|_| forgets) {
                tree.base.get_or_insert_default();
            }
        }
        let DeviceIdentity { oui, serial_number, .. } = &self.identity;
        let serial_mac = || Mac::from_serial_number(oui, serial_number).map(|mac| (mac, MacSource::SerialNumber));
        learnt.mac = learnt.mac.or_else(serial_mac);

        let is_same_model = known.is_some_and(|(_, is_same_model)| is_same_model);
        let code =
            |event: &InformEvent| InformCode { code: event.code.clone(), command_key: event.command_key.clone() };
        Ok(RecordInform {
            id: self.id.clone(),
            serial_number: serial_number.clone(),
            model: (!is_same_model).then_some(model),
            address: self.address,
            codes: self.events.iter().map(code).collect(),
            start,
            is_routine: is_same_model && changed.is_empty() && self.has_routine_events(),
            changed,
            learnt,
        })
    }

    fn changes(&self, stored: &Stored) -> Result<Vec<String>, StorageError> {
        let recent = stored.layers.recent.unpack()?;
        let is_all_recent = self.parameters.under("").all(|(path, _)| recent.get(path).is_some());
        let before = if is_all_recent { recent } else { stored.layers.tree()? };
        let differing =
            self.parameters.under("").filter(|(path, node)| before.get(path).and_then(Node::value) != node.value());
        Ok(differing.take(MAX_CHANGES_NAMED).map(|(path, _)| path.to_owned()).collect())
    }
}

/// The recent layer, with the previous Inform's parameters dated and no longer marked as the latest.
fn uninformed(stored: &Stored, last_contact: Time) -> Result<Tree, StorageError> {
    let mut recent = stored.layers.recent.unpack()?;
    recent.retain(|_, node| {
        if let (Some(read_at), Some((_, at))) = (node.read_at(last_contact), &mut node.reading) {
            *at = read_at;
        }
        node.informed = false;
        true
    });
    Ok(recent)
}
