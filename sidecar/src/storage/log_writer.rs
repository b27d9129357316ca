//! The one thread that writes the Raft log: whatever has queued up shares a write and an fsync.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use inorder_proto::internal::v1 as pb;
use prometheus::Histogram;
use prost::Message;
use rocksdb::{ColumnFamily, DB, WriteBatch, WriteOptions};

use super::fault::OrStop;
use super::marks::Marks;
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
    /// Only marked, so it needs no fsync.
    Committed(pb::LogId),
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

/// Runs until every sender is gone.
pub fn run(
    db: Arc<DB>,
    marks: Marks,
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
        let (mut purged, mut committed) = (None, None);
        for Write { change, done } in std::iter::once(first).chain(writes.try_iter()) {
            match &change {
                Change::Purge(id) => purged = Some(id.index),
                Change::Committed(id) => committed = Some(*id),
                _ => {}
            }
            stage(&db, &mut batch, &mut scratch, change);
            callbacks.push(done);
            if batch.size_in_bytes() >= GROUP_BYTES_MAX {
                break;
            }
        }
        if !batch.is_empty() {
            let started = Instant::now();
            watchdog.watch(|| db.write_opt(batch, &synced)).or_stop(db.path());
            fsync_seconds.observe(started.elapsed().as_secs_f64());
            pace::note(Source::Disk, delays.add(started.elapsed()));
            marks.note_synced(&db);
        }
        callbacks.into_iter().for_each(|done| done());
        committed.into_iter().for_each(|id| marks.note_committed(&db, id));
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
        Change::Committed(_) => {}
    }
}
