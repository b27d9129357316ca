//! Ends a replica whose disk has stopped answering, which would otherwise look alive to its callers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{io, thread};

const STALL_SECONDS: u32 = 20;

/// Counts the starts and ends of writes, so it is odd during one.
pub struct Watchdog(Arc<AtomicU64>);

impl Watchdog {
    pub fn start() -> io::Result<Self> {
        let edges = Arc::new(AtomicU64::new(0));
        let watched = Arc::downgrade(&edges);
        thread::Builder::new().name("log-watchdog".into()).spawn(move || {
            // Ticks are counted, not time, so that a process that was frozen is not blamed.
            let (mut last, mut ticks) = (0, 0);
            while let Some(now) = watched.upgrade().map(|edges| edges.load(Ordering::Relaxed)) {
                ticks = if now == last && now % 2 == 1 { ticks + 1 } else { 0 };
                last = now;
                if ticks == STALL_SECONDS {
                    tracing::error!(
                        "stopping: the disk has taken {STALL_SECONDS} s over one fsync"
                    );
                    // An orderly exit would wait for RocksDB's threads, which may be stuck too.
                    std::process::abort();
                }
                thread::sleep(Duration::from_secs(1));
            }
        })?;
        Ok(Self(edges))
    }

    pub fn watch<T>(&self, write: impl FnOnce() -> T) -> T {
        self.0.fetch_add(1, Ordering::Relaxed);
        let written = write();
        self.0.fetch_add(1, Ordering::Relaxed);
        written
    }
}
