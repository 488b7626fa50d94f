//! One Raft group: proposals, membership, partitions and gossip
