//! Writes a snapshot file, one block at a time.

use super::{HEADER_OFFSET, MAGIC, SnapshotFile, Table, VERSION};
use crate::error::{At, StoreError};
use crate::layers::Layers;
use crate::types::Applied;
use crate::{data_dir, frame};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64;

/// Looking up one record reads one block.
const BLOCK_BYTES: usize = 8 << 10;
/// Syncing as we go keeps the log's syncs from queueing behind gigabytes of ours.
const SYNC_BYTES: u64 = 32 << 20;

/// Durably replaces whatever is at `path` with a snapshot of `records`.
pub(crate) fn write(path: &Path, applied: &Applied, records: &Layers) -> Result<Table, StoreError> {
    let file = data_dir::temporary_beside(path)?;
    let mut writer = Writer::start(file.as_file(), applied).at(path)?;
    records.for_each(|key, value| writer.push(key, value).at(path))?;
    writer.finish().at(path)?;
    // Reading it back proves the new file before it replaces the old one.
    let mut table = Table::open(SnapshotFile::open_temporary(file.into_temp_path())?)?;
    table.publish(path)?;
    Ok(table)
}

struct Writer<'a> {
    out: BufWriter<&'a File>,
    block: Vec<u8>,
    offset: u64,
    synced: u64,
    salt: u64,
}

impl<'a> Writer<'a> {
    fn start(file: &'a File, applied: &Applied) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(256 << 10, file);
        out.write_all(MAGIC)?;
        out.write_all(&VERSION.to_le_bytes())?;
        let header = postcard::to_vec(applied).map_err(io::Error::other)?;
        let salt = xxh3_64(&header);
        let mut writer = Self { out, block: header, offset: HEADER_OFFSET, synced: 0, salt: 0 };
        writer.end_frame()?;
        Ok(Self { salt, ..writer })
    }

    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        if !self.block.is_empty() && self.block.len() + key.len() + value.len() > BLOCK_BYTES {
            self.end_frame()?;
        }
        for field in [key, value] {
            self.block.extend_from_slice(&frame::length(field)?);
            self.block.extend_from_slice(field);
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<()> {
        if !self.block.is_empty() {
            self.end_frame()?;
        }
        // An empty frame marks the end.
        self.end_frame()?;
        self.out.flush()
    }

    fn end_frame(&mut self) -> io::Result<()> {
        frame::write(&mut self.out, &self.block, self.salt ^ self.offset)?;
        self.offset += (frame::HEAD + self.block.len()) as u64;
        self.block.clear();
        if self.offset - self.synced >= SYNC_BYTES {
            self.out.get_ref().sync_data()?;
            self.synced = self.offset;
        }
        Ok(())
    }
}
