//! The Raft log: a store behind an in-memory tail.
//!
//! An entry is readable from the tail as soon as it is appended, and leaves the tail only after
//! it has been fsynced.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use inorder_proto::internal::v1 as pb;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;
use prometheus::{Histogram, exponential_buckets, histogram_opts};
use tokio::sync::{mpsc, oneshot};

use super::log_writer::{Request, Write, Writer};
use super::marks::{Fellows, Marks};
use crate::raft_types::{Entry, LogId, Types, Vote, Wire, entry_bytes};
use crate::seam::disk::{Damaged, LogStore, LogWrite, Usage};
use crate::seam::{ambient, blocking};

const TAIL_BYTES_MAX: usize = 8 << 20;
/// The others can commit without this member's disk. If that falls this far behind, Raft waits for
/// it here, which bounds memory and makes a leader fall silent and be replaced.
const UNSYNCED_BYTES_MAX: usize = 32 << 20;
/// One read returns about this much, so that replication fits in a gRPC message.
const READ_BYTES_MAX: usize = 1 << 20;
/// With more, the serving thread has calls enough to make up for waking the writer's.
const BRIEF_BYTES_MAX: usize = 4 << 10;
/// How long word of a commit waits for another write, to spare the writer a wake-up of its own.
const MARK_DELAY: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Log {
    store: Arc<dyn LogStore>,
    tail: Arc<Mutex<Tail>>,
    requests: mpsc::UnboundedSender<Request>,
    writer: Shared<BoxFuture<'static, ()>>,
    synced: Arc<AtomicU64>,
    is_disk_quick: Arc<AtomicBool>,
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
    /// `committed`, until the writer has been told.
    unmarked: Option<LogId>,
    has_mark_timer: bool,
    fellows: Fellows,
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

    fn has_little_unsynced(&self) -> bool {
        let mut unsynced = self.entries.iter().rev().take(self.unsynced);
        unsynced.try_fold(BRIEF_BYTES_MAX, |left, it| left.checked_sub(entry_bytes(it))).is_some()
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

impl Log {
    pub(super) fn open(store: Arc<dyn LogStore>) -> anyhow::Result<Self> {
        let Marks { committed, fellows } = Marks::check(&*store)?;
        let ends = store.ends()?;
        let [purged, newest]: [Option<LogId>; 2] = [ends.purged, ends.newest].map(Wire::from_proto);
        let tail = Arc::new(Mutex::new(Tail {
            vote: Wire::from_proto(ends.vote),
            purged,
            start: purged.next_index(),
            last: if newest.next_index() > purged.next_index() { newest } else { purged },
            committed: Wire::from_proto(committed),
            fellows,
            ..Tail::default()
        }));
        let fsync_seconds = Histogram::with_opts(histogram_opts!(
            "inorder_raft_fsync_seconds",
            "Time to write and fsync one group of log entries.",
            exponential_buckets(0.000_125, 2.0, 14)?
        ))?;
        let (requests, queue) = mpsc::unbounded_channel();
        let synced = Arc::new(AtomicU64::new(store.writes()));
        let is_disk_quick = Arc::<AtomicBool>::default();
        let writer = Writer {
            store: store.clone(),
            synced: synced.clone(),
            is_disk_quick: is_disk_quick.clone(),
            fsync_seconds: fsync_seconds.clone(),
        };
        let writer = ambient::spawn_blocking("log-writer", writer.run(queue));
        let writer = writer.map(drop).boxed().shared();
        Ok(Self { store, tail, requests, writer, synced, is_disk_quick, fsync_seconds })
    }

    /// Ends once every copy of this log has been dropped, and the store can be opened again.
    pub(super) fn closed(&self) -> impl Future<Output = ()> + use<> {
        self.writer.clone()
    }

    /// How many records it has ever had fsynced. Only an old copy of it has fewer than it once had.
    pub fn writes(&self) -> u64 {
        self.synced.load(Ordering::Relaxed)
    }

    pub fn fellows(&self) -> Fellows {
        self.tail.lock().fellows.clone()
    }

    pub async fn set_fellows(&self, fellows: Fellows) -> io::Result<()> {
        if std::mem::replace(&mut self.tail.lock().fellows, fellows.clone()) == fellows {
            return Ok(());
        }
        self.write(Write::Fellows(fellows)).await
    }

    /// Drops every entry, and keeps the vote. Raft must not be running.
    pub(super) async fn clear(&self) -> io::Result<()> {
        let end = self.last().next_index();
        self.write(Write::Log(LogWrite::TruncateFrom(0))).await?;
        self.write(Write::Log(LogWrite::Purge(None))).await?;
        self.store.discard_before(end);
        let tail = &mut *self.tail.lock();
        (tail.purged, tail.start, tail.last) = (None, 0, None);
        Ok(())
    }

    pub fn purged(&self) -> Option<LogId> {
        self.tail.lock().purged
    }

    pub fn last(&self) -> Option<LogId> {
        self.tail.lock().last
    }

    pub fn committed(&self) -> Option<LogId> {
        self.tail.lock().committed
    }

    pub fn last_term_and_index(&self) -> (u64, u64) {
        self.last().map_or((0, 0), |id| (id.leader_id.term, id.index))
    }

    /// Since the process started.
    pub fn appended_bytes(&self) -> u64 {
        self.tail.lock().appended_bytes
    }

    pub fn usage(&self) -> Usage {
        self.store.usage()
    }

    /// Reads every entry, so that damage done while the replica was down is found early.
    pub fn scrub(&self) {
        self.entries(0..self.last().next_index()).for_each(drop);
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
        let stored = self.store.entries(on_disk.clone()).map(Entry::from_proto);
        let entries = stored.chain(cached).take_while(|entry| {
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
            self.store.stop(Damaged(format!("log entry {} is missing", on_disk.start)).into());
        }
        entries
    }

    fn submit(
        &self,
        write: Write,
        is_brief: bool,
        done: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let request = Request {
            write,
            committed: self.tail.lock().unmarked.take().to_proto(),
            done: Box::new(done),
        };
        blocking::hand_over(is_brief, || self.requests.send(request))
            .map_err(|_| io::Error::other("the log writer has stopped"))
    }

    async fn write(&self, write: Write) -> io::Result<()> {
        let (done, written) = oneshot::channel();
        self.submit(write, false, move || _ = done.send(()))?;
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
        self.write(Write::Log(LogWrite::Vote(vote.to_proto()))).await?;
        self.tail.lock().vote = Some(*vote);
        Ok(())
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        let tail = &mut *self.tail.lock();
        // After a restart Raft begins again from what was applied.
        if committed > tail.committed {
            (tail.committed, tail.unmarked) = (committed, committed);
            if !std::mem::replace(&mut tail.has_mark_timer, true) {
                let log = self.clone();
                ambient::spawn(async move {
                    tokio::time::sleep(MARK_DELAY).await;
                    log.tail.lock().has_mark_timer = false;
                    if log.tail.lock().unmarked.is_some() {
                        _ = log.submit(Write::Nothing, false, || ());
                    }
                });
            }
        }
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let (stored, is_small) = {
            let mut tail = self.tail.lock();
            (tail.extend(entries), tail.has_little_unsynced())
        };
        let is_brief = is_small && self.is_disk_quick.load(Ordering::Relaxed);
        let (tail, count) = (self.tail.clone(), stored.len());
        self.submit(Write::Log(LogWrite::Append(stored)), is_brief, move || {
            let mut tail = tail.lock();
            tail.unsynced -= count;
            tail.shed();
            drop(tail);
            flushed.io_completed(Ok(()));
        })?;
        if self.tail.lock().bytes > UNSYNCED_BYTES_MAX {
            self.write(Write::Nothing).await?;
        }
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let from = last.next_index();
        {
            let mut tail = self.tail.lock();
            tail.truncations += 1;
            if from < tail.last.next_index() {
                tracing::debug!(from, "replacing entries that were never committed");
                tail.last = last.max(tail.purged);
            }
        }
        self.write(Write::Log(LogWrite::TruncateFrom(from))).await?;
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
        self.submit(Write::Log(LogWrite::Purge(Some(upto.to_proto()))), false, || ())
    }
}
