//! Our types as the `raft-log` crate stores them.
//!
//! That crate checksums each record, and cuts off the last one if it ends early. The framing here lets it tell a torn
//! write, which was never acknowledged, from damage, which must not be cut off in silence.

use super::{Flush, Identity};
use crate::frame;
use crate::types::{LogId, Payload, Vote, command_bytes};
use raft_log::codeq::{Decode, Encode};
use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, BufReader, ErrorKind, Read, Write};

/// Ends each value, so that a whole one never ends in zero.
const END: u8 = 0xA5;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct LogTypes;

impl raft_log::Types for LogTypes {
    type LogId = Stored<LogId>;
    type LogPayload = Stored<Payload>;
    type Vote = Stored<Vote>;
    type Callback = Flush;
    type UserData = Stored<Identity>;

    fn log_index(log_id: &Self::LogId) -> u64 {
        log_id.0.index
    }

    fn payload_size(payload: &Self::LogPayload) -> u64 {
        command_bytes(&payload.0)
    }
}

/// A length, its complement, the value in postcard, and [`END`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stored<T>(pub(super) T);

impl<T: Serialize> Encode for Stored<T> {
    fn encode<W: Write>(&self, mut to: W) -> io::Result<usize> {
        let body = postcard::to_vec(&self.0).map_err(io::Error::other)?;
        let length = frame::length(&body)?;
        to.write_all([length, length.map(|byte| !byte)].as_flattened())?;
        to.write_all(&body)?;
        to.write_all(&[END])?;
        Ok(8 + body.len() + 1)
    }
}

impl<T: DeserializeOwned> Decode for Stored<T> {
    fn decode<R: Read>(mut from: R) -> io::Result<Self> {
        let mut head = [[0; 4]; 2];
        from.read_exact(head.as_flattened_mut())?;
        let [length, complement] = head.map(u32::from_le_bytes);
        if length != !complement {
            return Err(torn_or_damaged(from));
        }
        let mut body = vec![0; length as usize + 1];
        from.read_exact(&mut body)?;
        if body.pop() != Some(END) {
            return Err(torn_or_damaged(from));
        }
        postcard::from_bytes(&body).map(Self).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
    }
}

/// A power cut can leave a file at its full length with zeros where the last write should be.
fn torn_or_damaged(rest: impl Read) -> io::Error {
    match BufReader::new(rest).bytes().find(|byte| !matches!(byte, Ok(0))) {
        None => ErrorKind::UnexpectedEof.into(),
        Some(Ok(_)) => io::Error::new(ErrorKind::InvalidData, "a record is malformed"),
        Some(Err(error)) => error,
    }
}
