//! Checksummed runs of bytes: a little-endian `u32` length, the seeded XXH3-64 of the body, and the body.

use std::io::{self, Write};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The bytes before a frame's body.
pub(crate) const HEAD: usize = 12;

pub(crate) fn write(to: &mut impl Write, body: &[u8], seed: u64) -> io::Result<()> {
    to.write_all(&length(body)?)?;
    to.write_all(&xxh3_64_with_seed(body, seed).to_le_bytes())?;
    to.write_all(body)
}

/// The body of a whole frame, if it is intact.
pub(crate) fn body(frame: &[u8], seed: u64) -> Option<&[u8]> {
    let (stated_length, rest) = frame.split_first_chunk::<4>()?;
    let (checksum, body) = rest.split_first_chunk::<8>()?;
    let intact = length(body).ok()? == *stated_length && xxh3_64_with_seed(body, seed).to_le_bytes() == *checksum;
    intact.then_some(body)
}

/// A length as every stored format has it.
pub(crate) fn length(bytes: &[u8]) -> io::Result<[u8; 4]> {
    u32::try_from(bytes.len()).map(u32::to_le_bytes).map_err(io::Error::other)
}
