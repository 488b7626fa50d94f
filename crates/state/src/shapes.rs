//! What is known of each model, and a cache of the shapes that are in use.

use crate::records::{self, Table};
use acsd_machine::{Records, StorageError};
use acsd_model::tree::{Shape, ShapeId};
use acsd_model::{Habits, Model};
use quick_cache::{OptionsBuilder, Weighter, sync::Cache};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const CACHE_BYTES: u64 = 128 << 20;

/// Past this, no shape is added and new models' names are stored with each device. A real model takes 50 to 200 KB.
pub(crate) const MAX_SHAPE_BYTES: u64 = 512 << 20;

/// What is known of one make and firmware.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelKnowledge {
    /// Its latest shape.
    pub shape: ShapeId,
    /// How to read from it.
    pub habits: Habits,
}

pub(crate) fn model_key(model: &Model) -> Vec<u8> {
    Table::Models.key(records::encode(&(&model.oui, &model.product_class, &model.software_version)))
}

pub(crate) fn shape_key(shape: ShapeId) -> Vec<u8> {
    Table::Shapes.key(shape.0.to_be_bytes())
}

pub(crate) struct ShapeCache(Cache<ShapeId, Arc<Shape>, ByWeight>);

#[derive(Clone)]
struct ByWeight;

impl Weighter<ShapeId, Arc<Shape>> for ByWeight {
    fn weight(&self, _: &ShapeId, shape: &Arc<Shape>) -> u64 {
        shape.weight() as u64 + 1
    }
}

impl Default for ShapeCache {
    fn default() -> Self {
        // One shard, or the largest shapes would not fit any.
        let options =
            OptionsBuilder::new().shards(1).estimated_items_capacity(1000).weight_capacity(CACHE_BYTES).build();
        let options = options.expect("both capacities are given");
        Self(Cache::with_options(options, ByWeight, Default::default(), Default::default()))
    }
}

impl ShapeCache {
    pub(crate) fn get(&self, records: &dyn Records, id: ShapeId) -> Result<Arc<Shape>, StorageError> {
        self.0.get_or_insert_with(&id, || match records.get(&shape_key(id))? {
            Some(bytes) => Ok(Arc::new(Shape::from_bytes(&bytes)?)),
            None if id == ShapeId::default() => Ok(Arc::default()),
            None => Err(StorageError(format!("shape {} is missing", id.0))),
        })
    }
}
