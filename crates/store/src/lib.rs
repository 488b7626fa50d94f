//! The Raft log, snapshot files and the sled cache
