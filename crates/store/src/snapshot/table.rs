//! Reads records from a snapshot file in place. Memory holds only the first key of each block.

use super::SnapshotFile;
use crate::StoreError;
use crate::layers::{KeyRange, Stop, Visit};
use std::ops::RangeBounds;
use std::path::Path;
use std::time::{Duration, Instant};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// A verified snapshot file, and where its keys are.
pub(crate) struct Table {
    file: SnapshotFile,
    index: Index,
}

impl Table {
    pub(crate) fn open(file: SnapshotFile) -> Result<Self, StoreError> {
        Ok(Self { index: Index::build(&file)?, file })
    }

    pub(crate) fn file(&self) -> &SnapshotFile {
        &self.file
    }

    pub(crate) fn publish(&mut self, path: &Path) -> Result<(), StoreError> {
        self.file.publish(path)
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        let Some(number) = self.index.block_of(key) else { return Ok(None) };
        let mut buffer = Vec::new();
        let found = self.block(number, &mut buffer)?.find(|(candidate, _)| *candidate == key);
        Ok(found.map(|(_, value)| value.to_vec()))
    }

    pub(crate) fn scan(&self, range: KeyRange<'_>, visit: Visit<'_>) -> Result<(), Stop> {
        let mut buffer = Vec::new();
        let blocks = self.index.blocks.iter().enumerate().skip(self.index.block_of(range.start).unwrap_or(0));
        for (number, _) in blocks.take_while(|(_, block)| range.end.is_none_or(|end| *block.first_key < *end)) {
            for (key, value) in self.block(number, &mut buffer)?.filter(|(key, _)| range.contains(*key)) {
                visit(key, value)?;
            }
        }
        Ok(())
    }

    fn block<'a>(&self, number: usize, buffer: &'a mut Vec<u8>) -> Result<BlockRecords<'a>, StoreError> {
        let end = self.index.blocks.get(number + 1).map_or(self.index.end, |next| next.offset);
        self.file.frame(self.index.blocks[number].offset, end, buffer).map(BlockRecords)
    }
}

pub(super) struct Index {
    blocks: Vec<Block>,
    /// Where the last block ends.
    end: u64,
    pub(super) records: u64,
}

struct Block {
    first_key: Box<[u8]>,
    offset: u64,
}

impl Index {
    /// Reads the whole file and checks its checksums, its order and its end.
    pub(super) fn build(file: &SnapshotFile) -> Result<Self, StoreError> {
        let mut index = Self { blocks: Vec::new(), end: file.first_block, records: 0 };
        let (mut buffer, mut last_key) = (Vec::new(), Vec::new());
        let mut reported = Instant::now();
        loop {
            let (offset, end) = (index.end, file.frame_end(index.end)?);
            let mut records = BlockRecords(file.frame(offset, end, &mut buffer)?);
            if records.0.is_empty() {
                return if end == file.size { Ok(index) } else { Err(file.damaged("it goes on after its end")) };
            }
            for (number, (key, _)) in records.by_ref().enumerate() {
                if index.records > 0 && *key <= *last_key {
                    return Err(file.damaged(format!("the keys at byte {offset} are out of order")));
                }
                if number == 0 {
                    index.blocks.push(Block { first_key: key.into(), offset });
                }
                key.clone_into(&mut last_key);
                index.records += 1;
            }
            if !records.0.is_empty() {
                return Err(file.damaged(format!("the block at byte {offset} is malformed")));
            }
            index.end = end;
            if reported.elapsed() >= PROGRESS_INTERVAL {
                tracing::info!(percent = end * 100 / file.size, "checking the snapshot");
                reported = Instant::now();
            }
        }
    }

    /// The only block that could hold `key`.
    fn block_of(&self, key: &[u8]) -> Option<usize> {
        self.blocks.partition_point(|block| *block.first_key <= *key).checked_sub(1)
    }
}

/// The records of a block. Stops before one that is malformed.
struct BlockRecords<'a>(&'a [u8]);

impl<'a> Iterator for BlockRecords<'a> {
    type Item = (&'a [u8], &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let (key, rest) = split_field(self.0)?;
        let (value, rest) = split_field(rest)?;
        self.0 = rest;
        Some((key, value))
    }
}

fn split_field(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
}
