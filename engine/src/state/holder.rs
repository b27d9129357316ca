//! How many locks each consumer holds, which tells whether one that expires was alone.

use inorder_proto::internal::v1::HolderRecord;
use xxhash_rust::xxh3::xxh3_64;

use super::View;

/// Never 0.
pub fn holder_named(consumer: &str) -> u64 {
    xxh3_64(consumer.as_bytes()).max(1)
}

impl View<'_> {
    pub fn holder(self, holder: u64) -> HolderRecord {
        self.memory.holders.get(&holder).copied().unwrap_or_default()
    }
}
