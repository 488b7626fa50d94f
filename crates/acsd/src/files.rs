//! The small files that an operator gives us, and those that we keep beside the store.

use anyhow::{Context, Result, bail, ensure};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use tempfile::NamedTempFile;

const MAX_BYTES: u64 = 1 << 20;

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    let size = read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(size as u64 <= MAX_BYTES, "{} is larger than 1 MiB; check that it is the right file", path.display());
    Ok(bytes)
}

/// UTF-8, unless a byte order mark says otherwise.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = read(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if let Some(index) = text.lines().position(|line| line.contains([char::REPLACEMENT_CHARACTER, '\0'])) {
        bail!("line {} of {} is not UTF-8; save the file as UTF-8", index + 1, path.display());
    }
    Ok(text.into())
}

/// Writes a file for its owner alone, whole or not at all, so that it survives a power cut.
pub(crate) fn write_private(directory: &Path, name: &str, text: &str) -> Result<()> {
    let path = directory.join(name);
    let write = || -> io::Result<()> {
        let mut file = NamedTempFile::new_in(directory)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        File::open(directory)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
