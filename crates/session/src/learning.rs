//! Turns what a device said into a change that is ready to apply.

use crate::Ending;
use acsd_cwmp::ParameterValue;
use acsd_machine::{StorageError, Time};
use acsd_model::tree::{Findings, Layers, MAX_NODES, Node, Rewrite, Shape, Tree};
use acsd_model::{DataModel, DeviceId, Mac, MacSource, Model, ValueType, Vault, WakeLogin};
use acsd_state::{Learnt, ModelKnowledge, Row, TreeUpdate, View};
use std::sync::Arc;

/// The most that one device's parameters may take to store. Real trees take a few kilobytes.
pub(crate) const MAX_TREE_BYTES: usize = 4 << 20;
/// How often to work a change out again when the state has moved under it.
pub(crate) const MAX_TRIES: usize = 6;
/// After this many, stop competing to give the model a new shape.
const TRIES_WITH_NEW_SHAPE: usize = 3;
/// Of a device's free text, such as a fault string, this many characters are kept.
const MAX_TEXT: usize = 256;

pub(crate) fn clip(text: &str) -> String {
    text.char_indices().nth(MAX_TEXT).map_or(text, |(end, _)| &text[..end]).to_owned()
}

/// A parameter as it is stored.
pub(crate) fn node_of(vault: &Vault, device: &DeviceId, parameter: ParameterValue, now: Time) -> (String, Node) {
    let kind = parameter.value_type.as_deref().and_then(ValueType::from_name);
    let reading = parameter.value.map(|text| (vault.protect(device, &parameter.name, text), now));
    (parameter.name, Node { kind, reading, ..Node::default() })
}

/// What is stored of a device and its model.
pub(crate) struct Stored {
    pub(crate) layers: Layers,
    pub(crate) knowledge: ModelKnowledge,
    pub(crate) shape: Arc<Shape>,
    pub(crate) data_model: Option<DataModel>,
    pub(crate) tree_revision: u32,
    has_own_mac: bool,
    has_room_for_shapes: bool,
}

impl Stored {
    pub(crate) fn read(view: View<'_>, row: Option<Row<'_>>, model: &Model) -> Result<Self, StorageError> {
        let knowledge = view.knowledge(model)?;
        Ok(Self {
            layers: row.map(|row| view.layers(row.number)).transpose()?.unwrap_or_default(),
            shape: view.shape(knowledge.shape)?,
            knowledge,
            data_model: model.data_model,
            tree_revision: row.map_or(0, |row| row.activity.tree_revision),
            has_own_mac: row.and_then(|row| row.device.mac).is_some_and(|(_, source)| source >= MacSource::Device),
            has_room_for_shapes: view.has_room_for_shapes(),
        })
    }

    /// The change that adds `findings` to the base layer and the unpacked `recent` one.
    pub(crate) fn learn(
        &self,
        vault: &Vault,
        device: &DeviceId,
        recent: Tree,
        findings: Findings,
        tries: usize,
    ) -> Result<Learnt, Ending> {
        let mac = if self.has_own_mac { None } else { Mac::from_tree(&findings.tree) };
        let wake_login = self.wake_login_in(vault, device, &findings.tree, WakeLogin::reported);
        let may_grow = self.has_room_for_shapes && tries < TRIES_WITH_NEW_SHAPE;
        let Rewrite { new_shape, base, recent, inform_digest, node_count } =
            Rewrite::plan(&self.layers.base, recent, findings, &self.shape, may_grow).map_err(StorageError::from)?;
        let new_shape = new_shape.map(|shape| shape.to_bytes());
        let sizes = [new_shape.as_ref(), base.as_ref(), Some(&recent)];
        if node_count > MAX_NODES || sizes.into_iter().flatten().any(|bytes| bytes.len() > MAX_TREE_BYTES) {
            return Err(Ending::TooLarge);
        }
        let tree = TreeUpdate {
            shape: self.knowledge.shape,
            new_shape: new_shape.map(Into::into),
            base: base.map(Into::into),
            recent: recent.into(),
            inform_digest,
        };
        let mac = mac.map(|mac| (mac, MacSource::Device));
        Ok(Learnt { tree_revision: self.tree_revision, tree: Some(tree), mac, wake_login, ..Learnt::default() })
    }

    /// The halves of the connection request login that are in `tree`, put together by `make`.
    pub(crate) fn wake_login_in(
        &self,
        vault: &Vault,
        device: &DeviceId,
        tree: &Tree,
        make: fn(&Vault, &DeviceId, Option<String>, Option<String>) -> WakeLogin,
    ) -> Option<WakeLogin> {
        let half = |name: &str| {
            let path = [self.data_model?.root(), "ManagementServer.ConnectionRequest", name].concat();
            vault.reveal(device, &path, tree.get(&path)?.value()?).filter(|text| text.len() <= MAX_TEXT)
        };
        Some(make(vault, device, half("Username"), half("Password"))).filter(|login| *login != WakeLogin::default())
    }
}

/// `known` with the versions that a step has `read` and the latest Inform, in `recent`, left out, if any is news.
pub(crate) fn model_after(known: &Model, read: &Tree, recent: &Tree) -> Option<Model> {
    let data_model = known.data_model.or_else(|| read.under("").find_map(|(path, _)| DataModel::of(path)))?;
    let mut model = Model { data_model: Some(data_model), ..known.clone() };
    for (name, version) in [("Hardware", &mut model.hardware_version), ("Software", &mut model.software_version)] {
        let path = [data_model.root(), "DeviceInfo.", name, "Version"].concat();
        let is_informed = !version.is_empty() && recent.get(&path).is_some_and(|node| node.informed);
        if let Some(text) = read.text(&path).filter(|text| !text.is_empty() && !is_informed) {
            *version = clip(text);
        }
    }
    (model != *known).then_some(model)
}
