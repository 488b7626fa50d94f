//! What a step notes in its claim, so that another session can carry on where it broke off.

use crate::{Failure, Time};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// What was known just before a change was sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Memo {
    /// Before AddObject, or DeleteObject of a row that was there: the table's instance numbers, sorted.
    Rows(Vec<u32>),
    /// While a row with a key is being made.
    NewRow(Box<NewRow>),
    /// The device has been running a diagnostic since this time.
    Testing(Time),
}

/// How far the making of a row has got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewRow {
    /// Its table.
    pub table: String,
    /// The table's rows beforehand.
    pub before: Vec<RowMark>,
    /// Its number, once that is known.
    pub number: Option<u32>,
    /// Why it could not be filled in, and so is being deleted again.
    pub refusal: Option<Failure>,
}

/// Two ways to know a row again, since a restart may change its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowMark {
    /// Its instance number.
    pub number: u32,
    /// A hash of its key.
    pub key: u32,
}

impl RowMark {
    /// The mark of the row whose key has these values.
    pub fn new<'a>(number: u32, key: impl Iterator<Item = &'a str>) -> Self {
        Self { number, key: key.fold(0, |hash, value| xxh3_64_with_seed(value.as_bytes(), hash)) as u32 }
    }
}
