//! The one thread that writes the Raft log: whatever has queued up shares a write and an fsync.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use inorder_proto::internal::v1 as pb;
use prometheus::Histogram;
use prost::Message;
use rocksdb::{ColumnFamily, DB, WriteBatch, WriteOptions};
use xxhash_rust::xxh3::xxh3_64;

use super::fault::{Damaged, OrStop, stop};
use super::files::read_if_present;
use super::watchdog::Watchdog;
use crate::pace::{self, Samples, Source};

/// Apart from the entries, so that the entries' tables never overlap.
pub const META_FAMILY: &str = "meta";
pub const VOTE_KEY: &[u8] = b"vote";
pub const PURGED_KEY: &[u8] = b"purged";

const GROUP_BYTES_MAX: usize = 8 << 20;

pub enum Change {
    Append(Vec<pb::LogEntry>),
    Vote(pb::Vote),
    TruncateFrom(u64),
    Purge(pb::LogId),
}

pub struct Write {
    pub change: Change,
    /// Called once the change is on disk.
    pub done: Box<dyn FnOnce() + Send>,
}

pub fn entry_key(index: u64) -> [u8; 8] {
    index.to_be_bytes()
}

pub fn meta(db: &DB) -> &ColumnFamily {
    db.cf_handle(META_FAMILY).expect("the log is opened with this family")
}

/// Remembers how far the log was fsynced, in a file of its own.
///
/// RocksDB cannot tell a WAL that lost fsynced records from one that a crash cut short, and a
/// member that forgets what it acknowledged can help elect a leader that lacks it. The mark is
/// written after each fsync and is not fsynced itself, so it can be behind but never ahead.
pub struct SyncMark(File);

impl SyncMark {
    pub fn check(db: &DB) -> anyhow::Result<Self> {
        let path = db.path().join("SYNCED");
        let bytes = read_if_present(&path)?.unwrap_or_default();
        let marked = bytes.first_chunk().map(|sequence| u64::from_le_bytes(*sequence));
        if let Some(marked) = marked.filter(|marked| Self::encode(*marked) == bytes)
            && marked > db.latest_sequence_number()
        {
            let lost = marked - db.latest_sequence_number();
            anyhow::bail!(Damaged(format!(
                "the Raft log has lost {lost} records that were fsynced"
            )));
        }
        Ok(Self(File::options().create(true).write(true).truncate(false).open(path)?))
    }

    fn encode(sequence: u64) -> Vec<u8> {
        let sequence = sequence.to_le_bytes();
        [sequence, xxh3_64(&sequence).to_le_bytes()].concat()
    }

    fn advance(&self, db: &DB) {
        if let Err(error) = self.0.write_all_at(&Self::encode(db.latest_sequence_number()), 0) {
            stop(error.into(), db.path());
        }
    }
}

/// Runs until every sender is gone.
pub fn run(
    db: Arc<DB>,
    mark: SyncMark,
    watchdog: Watchdog,
    writes: Receiver<Write>,
    fsync_seconds: Histogram,
) {
    let mut synced = WriteOptions::default();
    synced.set_sync(true);
    let (mut scratch, mut delays) = (Vec::new(), Samples::default());
    while let Ok(first) = writes.recv() {
        let mut batch = WriteBatch::default();
        let mut callbacks = Vec::new();
        let mut purged = None;
        for Write { change, done } in std::iter::once(first).chain(writes.try_iter()) {
            if let Change::Purge(id) = &change {
                purged = Some(id.index);
            }
            stage(&db, &mut batch, &mut scratch, change);
            callbacks.push(done);
            if batch.size_in_bytes() >= GROUP_BYTES_MAX {
                break;
            }
        }
        let started = Instant::now();
        watchdog.watch(|| db.write_opt(batch, &synced)).or_stop(db.path());
        fsync_seconds.observe(started.elapsed().as_secs_f64());
        pace::note(Source::Disk, delays.add(started.elapsed()));
        mark.advance(&db);
        callbacks.into_iter().for_each(|done| done());
        if let Some(index) = purged {
            // Purged entries in a table that also holds live ones stay, unread, until a later purge.
            db.delete_file_in_range(entry_key(0), entry_key(index)).or_stop(db.path());
        }
    }
}

fn stage(db: &DB, batch: &mut WriteBatch, scratch: &mut Vec<u8>, change: Change) {
    match change {
        Change::Append(entries) => {
            for entry in entries {
                scratch.clear();
                entry.encode(scratch).expect("a Vec has room");
                batch.put(entry_key(entry.id.unwrap_or_default().index), &scratch);
            }
        }
        Change::Vote(vote) => batch.put_cf(meta(db), VOTE_KEY, vote.encode_to_vec()),
        Change::TruncateFrom(index) => batch.delete_range(entry_key(index), entry_key(u64::MAX)),
        Change::Purge(id) => batch.put_cf(meta(db), PURGED_KEY, id.encode_to_vec()),
    }
}
