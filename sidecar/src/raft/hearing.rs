//! When a leader last wrote to this replica, and so when an outage between the two has ended.
//!
//! TCP retries ever more seldom, so each connection that went through an outage may stall for seconds after
//! it. A leader's word shows that the way here is open. If the way back is too, a new connection gets through at once.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::LEASE;
use crate::seam::pace;

#[derive(Default)]
pub struct Hearing {
    last: Mutex<Option<Instant>>,
    outage_ended: Notify,
}

impl Hearing {
    pub(super) fn hear_leader(&self) {
        let before = self.last.lock().replace(Instant::now());
        if before.is_some_and(|at| at.elapsed() > pace::stretched(LEASE)) {
            self.outage_ended.notify_waiters();
        }
    }

    pub(super) fn is_within(&self, span: Duration) -> bool {
        self.last.lock().is_some_and(|at| at.elapsed() < span)
    }

    /// Whoever holds a connection to the leader should then dial afresh.
    pub async fn end_of_outage(&self) {
        self.outage_ended.notified().await;
    }
}
