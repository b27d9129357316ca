//! What a replica needs of its disk. `directory` gives it with files and RocksDB.
//!
//! A method that returns no error stops the replica on a fault. One that returns a future may wait
//! without yielding, so it is called from a blocking task.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use inorder_proto::internal::v1::{ArchiveRecord, Identity, LogEntry, LogId, Vote};

pub trait Disk: Send + Sync {
    /// `None` on a new disk.
    fn load_identity(&self) -> anyhow::Result<Option<Identity>>;
    /// Durably, and wholly or not at all.
    fn store_identity(&self, identity: &Identity) -> io::Result<()>;
    /// Whole once the log has been opened.
    fn origin(&self) -> Origin;
    /// While there is any, the replica takes no part in its cluster.
    fn damage(&self) -> io::Result<Option<Damaged>>;
    /// Best effort: damage that cannot be recorded is found again.
    fn record_damage(&self, damage: &Damaged);
    /// The next start sets the data aside and begins empty.
    fn reset_at_next_start(&self) -> io::Result<()>;
    fn delete_set_aside(&self) -> io::Result<()>;
    fn volume(&self) -> io::Result<Volume>;
    /// Holds back some of the volume, if it can spare it, for a start that finds it full.
    fn keep_room_to_start(&self);
    /// No older release will run here again, so the next start may change the files' format.
    fn allow_migration(&self) -> io::Result<()> {
        Ok(())
    }
    fn open_log(&self, create: bool) -> anyhow::Result<Arc<dyn LogStore>>;
    /// Wholly or not at all. It must be closed.
    fn delete_log(&self) -> io::Result<()>;
    fn open_state(&self, create: bool) -> anyhow::Result<Arc<dyn StateStore>>;
}

/// Where the data lies, as told by things that a copy of it does not take along. 0: not known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub directory: u64,
    pub log: u64,
    pub volume: u64,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "this replica's data is damaged: {0}. Rebuild it from the other members (`inorder cluster \
     replace`; on Kubernetes the operator does so), or restore a backup"
)]
pub struct Damaged(pub String);

#[derive(Clone, Copy)]
pub struct Volume {
    pub total_bytes: u64,
    /// With what is held back.
    pub free_bytes: u64,
}

const RESERVE_BYTES_MAX: u64 = 1 << 30;
/// What one compaction is taken to write at most.
const COMPACTION_BYTES_MAX: u64 = RESERVE_BYTES_MAX / 2;
const BALLAST_BYTES_MAX: u64 = 256 << 20;
const PLENTY_BYTES: u64 = 4 << 30;

impl Volume {
    /// It is in no danger of filling yet.
    pub fn has_plenty(&self) -> bool {
        self.free_bytes >= PLENTY_BYTES
    }

    /// What sends must leave free.
    pub fn reserve_bytes(&self) -> u64 {
        (self.total_bytes / 4).min(RESERVE_BYTES_MAX)
    }

    /// What is held back for a start that finds it full.
    pub fn ballast_bytes(&self) -> u64 {
        (self.reserve_bytes() / 3).min(BALLAST_BYTES_MAX)
    }

    /// Leaves room for the log and for compaction, which consuming needs. A compaction copies
    /// what it reads, and in a small state that is everything.
    pub fn is_nearly_full(&self, state_bytes: impl FnOnce() -> u64) -> bool {
        self.free_bytes < RESERVE_BYTES_MAX
            && self.free_bytes < self.reserve_bytes() + state_bytes().min(COMPACTION_BYTES_MAX)
    }

    /// What is free beside the room that is held back.
    pub fn spare_bytes(&self) -> u64 {
        self.free_bytes.saturating_sub(self.ballast_bytes())
    }

    /// A compaction that runs out of room stops the replica. A small one may use the room that was held
    /// back, since the start after that has it.
    pub fn has_room_to_compact(&self, kept_bytes: u64) -> bool {
        self.spare_bytes().max(self.free_bytes / 4) >= kept_bytes.min(COMPACTION_BYTES_MAX)
    }
}

/// When a store compacts by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compaction {
    /// As when it was just opened.
    Never,
    Soon,
    /// It then rewrites less, but what was deleted takes room for longer.
    Late,
}

/// What a store reports to `/metrics`.
#[derive(Default)]
pub struct Usage {
    pub table_bytes: u64,
    pub memtable_bytes: u64,
    pub pending_compaction_bytes: u64,
    /// Shared by all stores.
    pub block_cache_bytes: u64,
}

pub trait Stored: Send + Sync {
    fn usage(&self) -> Usage;
    /// Ends the process before a fault can spread, and records it if it is [`Damaged`].
    fn stop(&self, error: anyhow::Error) -> !;
}

#[derive(Clone)]
pub enum LogWrite {
    Append(Vec<LogEntry>),
    Vote(Vote),
    TruncateFrom(u64),
    /// Records where the log begins.
    Purge(Option<LogId>),
}

#[derive(Clone, Copy, Default)]
pub struct LogEnds {
    pub vote: Option<Vote>,
    pub purged: Option<LogId>,
    /// Of the last entry that is stored. It may be left out if that is a purged one.
    pub newest: Option<LogId>,
}

/// A few bytes beside the log. They are not synced, so a power cut may leave older ones, or torn ones.
#[derive(Clone, Copy)]
pub enum Mark {
    Synced,
    Committed,
    Fellows,
}

pub trait LogStore: Stored {
    fn ends(&self) -> anyhow::Result<LogEnds>;
    fn entries(&self, indexes: Range<u64>) -> Box<dyn Iterator<Item = LogEntry> + '_>;
    /// A power cut keeps some first part of them.
    fn write(&self, changes: Vec<LogWrite>);
    /// Makes all that was written durable.
    fn sync(&self) -> BoxFuture<'_, ()>;
    /// How many records this log has ever been given.
    fn writes(&self) -> u64;
    /// Gives back what space it can of the entries before `index`.
    fn discard_before(&self, index: u64);
    fn mark(&self, mark: Mark) -> io::Result<Vec<u8>>;
    fn set_mark(&self, mark: Mark, bytes: &[u8]);
}

/// A key and its value, or `None` to delete it.
pub type StateWrite<'a> = (inorder_engine::Key, Option<&'a [u8]>);

pub trait StateStore: Stored {
    fn get(&self, key: &[u8]) -> Option<Bytes>;
    fn get_all(&self, keys: &[inorder_engine::Key]) -> Vec<Option<Bytes>> {
        keys.iter().map(|key| self.get(key)).collect()
    }
    /// At `from`, and ending before `to`.
    fn scan(&self, from: &[u8], to: &[u8]) -> Box<dyn Cursor + '_>;
    /// Over everything as it stands now, for reading it once. It has no place until it is given one.
    fn read_all(&self) -> Box<dyn Cursor + '_>;
    /// A crash leaves the state as it was after some write, and no earlier than the last flush.
    fn write(&self, changes: &mut dyn Iterator<Item = StateWrite<'_>>);
    fn flush(&self) -> BoxFuture<'_, ()>;
    /// Gives back the space of what has been deleted, without waiting for more writes to do so.
    fn compact(&self) {}
    fn compaction(&self) -> Compaction {
        Compaction::Soon
    }
    /// It waits for the disk.
    fn set_compaction(&self, _when: Compaction) {}
    /// Begins an empty state that may replace this one.
    fn stage(&self) -> anyhow::Result<Box<dyn Staging>>;
}

pub trait Cursor: Send {
    fn seek(&mut self, key: &[u8]);
    fn item(&self) -> Option<(&[u8], &[u8])>;
    fn advance(&mut self);
}

/// Dropping it deletes it.
pub trait Staging: Send + Sync {
    fn put(&mut self, records: &[ArchiveRecord]) -> anyhow::Result<()>;
    fn flush(&mut self) -> BoxFuture<'_, anyhow::Result<()>>;
    /// Makes what was flushed the current state. The old one is deleted when its last reader lets go.
    fn commit(self: Box<Self>) -> anyhow::Result<Arc<dyn StateStore>>;
}
