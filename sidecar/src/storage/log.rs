//! The Raft log: RocksDB behind an in-memory tail.
//!
//! An entry is readable from the tail as soon as it is appended, and leaves the tail only after
//! it has been fsynced.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use inorder_proto::internal::v1 as pb;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;
use prometheus::{Histogram, exponential_buckets, histogram_opts};
use prost::Message;
use rocksdb::{DB, ReadOptions};
use tokio::sync::oneshot;

use super::fault::{Damaged, OrStop, classify, stop};
use super::files::sync_dir;
use super::log_writer::{self, Change, META_FAMILY, PURGED_KEY, VOTE_KEY, Write, entry_key, meta};
use super::marks::Marks;
use super::rocks;
use super::watchdog::Watchdog;
use crate::types::{Entry, LogId, Types, Vote, Wire, entry_bytes};

pub(super) const LOG_DIR: &str = "log";

const TAIL_BYTES_MAX: usize = 8 << 20;
/// The others can commit without this member's disk. If that falls this far behind, Raft waits for
/// it here, which bounds memory and makes a leader fall silent and be replaced.
const UNSYNCED_BYTES_MAX: usize = 32 << 20;
/// One read returns about this much, so that replication fits in a gRPC message.
const READ_BYTES_MAX: usize = 1 << 20;

#[derive(Clone)]
pub struct Log {
    db: Arc<DB>,
    tail: Arc<Mutex<Tail>>,
    writer: Arc<Writer>,
    fsync_seconds: Histogram,
}

#[derive(Default)]
struct Tail {
    /// The newest entries, with no gaps.
    entries: VecDeque<Entry>,
    bytes: usize,
    /// Appended and not yet fsynced; always the last of `entries`.
    unsynced: usize,
    vote: Option<Vote>,
    purged: Option<LogId>,
    /// The lowest index that the log holds, if it holds any.
    start: u64,
    last: Option<LogId>,
    committed: Option<LogId>,
    appended_bytes: u64,
    /// Lets a reader tell that the log was cut while it read.
    truncations: u64,
}

impl Tail {
    /// Returns the entries as they are to be stored.
    fn extend(&mut self, entries: impl IntoIterator<Item = Entry>) -> Vec<pb::LogEntry> {
        let mut stored = Vec::new();
        for entry in entries {
            stored.push(entry.to_proto());
            self.bytes += entry_bytes(&entry);
            self.appended_bytes += entry_bytes(&entry) as u64;
            if self.last.replace(entry.log_id).is_none() {
                self.start = entry.log_id.index;
            }
            self.entries.push_back(entry);
        }
        self.unsynced += stored.len();
        stored
    }

    fn shed(&mut self) {
        while self.entries.len() > self.unsynced && self.bytes > TAIL_BYTES_MAX {
            self.bytes -= self.entries.pop_front().as_ref().map_or(0, entry_bytes);
        }
    }

    fn retain(&mut self, keep: impl Fn(u64) -> bool) {
        self.entries.retain(|entry| keep(entry.log_id.index));
        self.bytes = self.entries.iter().map(entry_bytes).sum();
    }
}

struct Writer {
    writes: Option<mpsc::Sender<Write>>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Writer {
    /// Waits for the thread, so that the store can be opened again at once.
    fn drop(&mut self) {
        self.writes = None;
        self.thread.take().map(JoinHandle::join);
    }
}

impl Log {
    pub(super) fn open(data_dir: &Path, create: bool) -> anyhow::Result<Self> {
        let options = rocks::log_options(create);
        let families = ["default", META_FAMILY].map(|name| (name, options.clone()));
        let db =
            DB::open_cf_with_opts(&options, data_dir.join(LOG_DIR), families).map_err(classify)?;
        sync_dir(data_dir)?;
        let db = Arc::new(db);
        let (marks, committed) = Marks::check(&db)?;
        let tail = Arc::new(Mutex::new(Tail {
            committed: Wire::from_proto(committed),
            ..load_ends(&db)?
        }));
        let fsync_seconds = Histogram::with_opts(histogram_opts!(
            "inorder_raft_fsync_seconds",
            "Time to write and fsync one group of log entries.",
            exponential_buckets(0.000_125, 2.0, 14)?
        ))?;
        let (writes, queue) = mpsc::channel();
        let thread = thread::Builder::new().name("log-writer".into()).spawn({
            let (db, fsync_seconds) = (db.clone(), fsync_seconds.clone());
            let watchdog = Watchdog::start()?;
            move || log_writer::run(db, marks, watchdog, queue, fsync_seconds)
        })?;
        let writer = Arc::new(Writer { writes: Some(writes), thread: Some(thread) });
        Ok(Self { db, tail, writer, fsync_seconds })
    }

    pub fn purged(&self) -> Option<LogId> {
        self.tail.lock().purged
    }

    pub fn last(&self) -> Option<LogId> {
        self.tail.lock().last
    }

    /// Since the process started.
    pub fn appended_bytes(&self) -> u64 {
        self.tail.lock().appended_bytes
    }

    pub fn usage(&self) -> rocks::Usage {
        rocks::usage(&self.db)
    }

    /// Reads every entry, so that damage done while the replica was down is found early.
    pub fn scrub(&self) {
        self.entries(0..self.last().next_index()).for_each(drop);
    }

    /// Stops a replica that lacks an entry which it has acknowledged to `leader`, unless a later leader
    /// may have replaced it. Its volume has gone back in time, and its vote could undo a commit.
    pub fn stop_if_forgotten(&self, index: u64, leader: Vote, applied_end: u64) {
        let tail = self.tail.lock();
        let end = tail.last.next_index().max(applied_end);
        if index >= end && tail.vote.is_none_or(|own| own.leader_id <= leader.leader_id) {
            let reason = format!(
                "it has acknowledged entry {index} and holds only those before {end}, so it is an old copy"
            );
            stop(Damaged(reason).into(), self.db.path());
        }
    }

    /// The committed entry that a log with these `ids` cannot hold, if `leader` ought to. Leaders follow
    /// one another in a log, so none that is later than an entry's can stand at or before it.
    pub fn contradicted_by(
        &self,
        leader: Vote,
        mut ids: impl Iterator<Item = LogId>,
    ) -> Option<LogId> {
        let tail = self.tail.lock();
        let is_current = tail.vote.is_none_or(|own| own.leader_id <= leader.leader_id);
        tail.committed.filter(|it| {
            is_current && ids.any(|id| id.index <= it.index && id.leader_id > it.leader_id)
        })
    }

    pub fn fsync_seconds(&self) -> Histogram {
        self.fsync_seconds.clone()
    }

    /// Reads the entries of `range` that the log holds, stopping once it has `bytes_max`.
    pub fn read(&self, range: Range<u64>, bytes_max: usize) -> Vec<Entry> {
        let (on_disk, cached, truncations) = {
            let tail = self.tail.lock();
            let start = range.start.max(tail.start);
            let end = range.end.min(tail.last.next_index());
            let first_cached = tail.entries.front().map_or(end, |entry| entry.log_id.index);
            let skipped = start.saturating_sub(first_cached).min(tail.entries.len() as u64);
            let cached =
                tail.entries.range(skipped as usize..).take_while(|e| e.log_id.index < end);
            (start..end.min(first_cached), take_bytes(cached.cloned(), bytes_max), tail.truncations)
        };
        if on_disk.is_empty() {
            return cached;
        }
        let mut next = on_disk.start;
        let entries = self.read_stored(on_disk.clone()).chain(cached).take_while(|entry| {
            next += 1;
            entry.log_id.index == next - 1
        });
        let entries = take_bytes(entries, bytes_max);
        // A purge or a truncation may race with a read; nothing else may leave a gap.
        let tail = self.tail.lock();
        if entries.is_empty()
            && tail.truncations == truncations
            && (tail.start..tail.last.next_index()).contains(&on_disk.start)
        {
            stop(Damaged(format!("log entry {} is missing", on_disk.start)).into(), self.db.path());
        }
        entries
    }

    fn read_stored(&self, range: Range<u64>) -> impl Iterator<Item = Entry> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(entry_key(range.start)..entry_key(range.end));
        options.fill_cache(false);
        self.db.iterator_opt(rocksdb::IteratorMode::Start, options).map(|record| {
            let (_, value) = record.or_stop(self.db.path());
            Entry::from_proto(
                pb::LogEntry::decode(bytes::Bytes::from(value)).or_stop(self.db.path()),
            )
        })
    }

    fn submit(&self, change: Change, done: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let writes = self.writer.writes.as_ref().expect("present until dropped");
        writes
            .send(Write { change, done: Box::new(done) })
            .map_err(|_| io::Error::other("the log writer has stopped"))
    }

    async fn write(&self, change: Change) -> io::Result<()> {
        let (done, written) = oneshot::channel();
        self.submit(change, move || _ = done.send(()))?;
        written.await.map_err(io::Error::other)
    }
}

/// At least one entry, if there is one.
fn take_bytes(entries: impl Iterator<Item = Entry>, bytes_max: usize) -> Vec<Entry> {
    let mut taken = Vec::new();
    let mut bytes = 0;
    for entry in entries {
        bytes += entry_bytes(&entry);
        taken.push(entry);
        if bytes >= bytes_max {
            break;
        }
    }
    taken
}

fn load_ends(db: &DB) -> anyhow::Result<Tail> {
    let read = |key| db.get_cf(meta(db), key).map_err(classify);
    let vote = read(VOTE_KEY)?.map(|bytes| pb::Vote::decode(&*bytes)).transpose()?;
    let purged = read(PURGED_KEY)?.map(|bytes| pb::LogId::decode(&*bytes)).transpose()?;
    let purged: Option<LogId> = Wire::from_proto(purged);
    let newest = db.iterator(rocksdb::IteratorMode::End).next().transpose().map_err(classify)?;
    let newest = newest.map(|(_, value)| pb::LogEntry::decode(&*value)).transpose()?;
    let newest: Option<LogId> = Wire::from_proto(newest.and_then(|entry| entry.id));
    let last = if newest.next_index() > purged.next_index() { newest } else { purged };
    Ok(Tail {
        vote: Wire::from_proto(vote),
        purged,
        start: purged.next_index(),
        last,
        ..Tail::default()
    })
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        Ok(self.read(half_open(range), usize::MAX))
    }

    /// In pieces: the default would hold a whole replay in memory.
    async fn entries_stream<R>(
        &mut self,
        range: R,
    ) -> impl futures::Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        futures::stream::iter(self.entries(half_open(range)).map(Ok))
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        Ok(self.read(start..end, READ_BYTES_MAX))
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.tail.lock().vote)
    }
}

impl Log {
    pub(super) fn entries(&self, mut range: Range<u64>) -> impl Iterator<Item = Entry> + Send {
        let next_piece = move || {
            let piece = self.read(range.clone(), READ_BYTES_MAX);
            range.start = piece.last()?.log_id.index + 1;
            Some(piece)
        };
        std::iter::from_fn(next_piece).flatten()
    }
}

fn half_open(range: impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(index) => *index,
        Bound::Excluded(index) => index.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(index) => index.saturating_add(1),
        Bound::Excluded(index) => *index,
        Bound::Unbounded => u64::MAX,
    };
    start..end
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let tail = self.tail.lock();
        Ok(LogState { last_purged_log_id: tail.purged, last_log_id: tail.last })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.write(Change::Vote(vote.to_proto())).await?;
        self.tail.lock().vote = Some(*vote);
        Ok(())
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        let Some(id) = committed else { return Ok(()) };
        {
            // After a restart Raft begins again from what was applied.
            let mut tail = self.tail.lock();
            if committed <= tail.committed {
                return Ok(());
            }
            tail.committed = committed;
        }
        self.submit(Change::Committed(id.to_proto()), || ())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let stored = self.tail.lock().extend(entries);
        let (tail, count) = (self.tail.clone(), stored.len());
        self.submit(Change::Append(stored), move || {
            let mut tail = tail.lock();
            tail.unsynced -= count;
            tail.shed();
            drop(tail);
            flushed.io_completed(Ok(()));
        })?;
        if self.tail.lock().bytes > UNSYNCED_BYTES_MAX {
            self.write(Change::Append(Vec::new())).await?;
        }
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let from = last.next_index();
        {
            let mut tail = self.tail.lock();
            tail.truncations += 1;
            if from < tail.last.next_index() {
                tail.last = last.max(tail.purged);
            }
        }
        self.write(Change::TruncateFrom(from)).await?;
        self.tail.lock().retain(|index| index < from);
        Ok(())
    }

    async fn purge(&mut self, upto: LogId) -> io::Result<()> {
        {
            let mut tail = self.tail.lock();
            tail.purged = Some(upto);
            tail.start = upto.index + 1;
            if tail.last.next_index() <= upto.index {
                tail.last = Some(upto);
            }
            tail.retain(|index| index > upto.index);
        }
        // Later appends are written after this, so nothing depends on waiting for it.
        self.submit(Change::Purge(upto.to_proto()), || ())
    }
}
