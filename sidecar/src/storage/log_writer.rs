//! The one task that writes the Raft log: whatever has queued up shares a write and an fsync.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use inorder_proto::internal::v1::LogId;
use prometheus::Histogram;
use prost::Message;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Instant;

use super::marks::{self, Fellows};
use crate::seam::disk::{LogStore, LogWrite};
use crate::seam::pace::{self, Samples, Source};

const GROUP_BYTES_MAX: usize = 8 << 20;
/// Beside a longer fsync, waking a thread costs little.
const QUICK: Duration = Duration::from_micros(500);

pub enum Write {
    Log(LogWrite),
    /// Only marked, so it needs no fsync.
    Fellows(Fellows),
    /// Only waits for those before it.
    Nothing,
}

pub struct Request {
    pub write: Write,
    /// To be marked afterwards, if it is news.
    pub committed: Option<LogId>,
    /// Called once the write, and all before it, are on disk.
    pub done: Box<dyn FnOnce() + Send>,
}

pub struct Writer {
    pub store: Arc<dyn LogStore>,
    /// How many records the log has ever had fsynced.
    pub synced: Arc<AtomicU64>,
    /// By its last fsync.
    pub is_disk_quick: Arc<AtomicBool>,
    pub fsync_seconds: Histogram,
}

impl Writer {
    /// Runs until every sender is gone.
    pub async fn run(self, mut requests: UnboundedReceiver<Request>) {
        let (store, mut delays) = (&*self.store, Samples::default());
        while let Some(first) = requests.recv().await {
            let (mut writes, mut callbacks, mut bytes) = (Vec::new(), Vec::new(), 0);
            let (mut purged, mut committed, mut fellows) = (None, None, None);
            let mut next = Some(first);
            while let Some(Request { write, committed: news, done }) = next {
                committed = news.or(committed);
                match &write {
                    Write::Log(LogWrite::Append(entries)) => {
                        bytes += entries.iter().map(Message::encoded_len).sum::<usize>();
                    }
                    Write::Log(LogWrite::Purge(id)) => purged = *id,
                    _ => {}
                }
                match write {
                    Write::Log(write) => writes.push(write),
                    Write::Fellows(known) => fellows = Some(known),
                    Write::Nothing => {}
                }
                callbacks.push(done);
                next = if bytes < GROUP_BYTES_MAX { requests.try_recv().ok() } else { None };
            }
            if !writes.is_empty() {
                let started = Instant::now();
                store.write(writes);
                store.sync().await;
                let took = started.elapsed();
                self.fsync_seconds.observe(took.as_secs_f64());
                self.is_disk_quick.store(took < QUICK, Ordering::Relaxed);
                pace::note(Source::Disk, delays.add(took));
                self.synced.store(store.writes(), Ordering::Relaxed);
                marks::note_synced(store, store.writes());
            }
            fellows.inspect(|fellows| marks::note_fellows(store, fellows));
            callbacks.into_iter().for_each(|done| done());
            committed.inspect(|id| marks::note_committed(store, *id));
            purged.inspect(|id| store.discard_before(id.index));
        }
    }
}
