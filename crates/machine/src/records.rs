//! Ordered keys and values.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

/// Stored data could not be read or written. The node cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("storage failed: {0}")]
pub struct StorageError(pub String);

/// Called with each key and value of a scan, until it breaks.
pub type Visitor<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> ControlFlow<()>;

/// Reads records. The first byte of a key names its owner: below `0x20` the store and the cluster, else the product.
pub trait Records {
    /// The value at `key`.
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StorageError>;

    /// Visits the records from `start` up to, but not including, `end`, in key order.
    fn scan(&self, start: &[u8], end: &[u8], visit: Visitor<'_>) -> Result<(), StorageError>;
}

/// Changes records. A write is visible to the next read.
pub trait RecordsMut: Records {
    /// Sets the value at `key`.
    fn put(&mut self, key: Vec<u8>, value: Vec<u8>);

    /// Removes the record at `key`, if there is one.
    fn delete(&mut self, key: Vec<u8>);
}

/// The first key after all that start with `prefix`, which must hold a byte other than `0xFF`.
pub fn prefix_end(prefix: &[u8]) -> Vec<u8> {
    let mut end = prefix.to_vec();
    while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
    *end.last_mut().expect("a prefix starts with an owner's byte") += 1;
    end
}

/// Records in memory, for tests and simulations.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryRecords(pub BTreeMap<Vec<u8>, Vec<u8>>);

impl Records for MemoryRecords {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StorageError> {
        Ok(self.0.get(key).cloned())
    }

    fn scan(&self, start: &[u8], end: &[u8], visit: Visitor<'_>) -> Result<(), StorageError> {
        let mut records = self.0.range(start.to_vec()..).take_while(|(key, _)| key.as_slice() < end);
        let _ = records.try_for_each(|(key, value)| visit(key, value));
        Ok(())
    }
}

impl RecordsMut for MemoryRecords {
    fn put(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.0.insert(key, value);
    }

    fn delete(&mut self, key: Vec<u8>) {
        self.0.remove(&key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefix_end_carries_past_full_bytes() {
        assert_eq!(prefix_end(b"ab"), b"ac");
        assert_eq!(prefix_end(&[b'a', 0xFF, 0xFF]), b"b");
    }
}
