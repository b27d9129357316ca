//! Reads. Each first confirms with a quorum that this replica still leads; none is logged.

use std::collections::BTreeMap;
use std::time::Duration;

use inorder_proto::internal::v1::{Call, Query, Reply, query, reply};
use inorder_proto::v1::State;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::{Failure, Leader, schedules};

/// The reads that wait.
#[derive(Default)]
pub struct Watchers {
    /// Gets, by the id that they wait for.
    by_id: Mutex<BTreeMap<u64, watch::Sender<()>>>,
    /// For reads of a subscription that is owed a copy.
    paid_id: watch::Sender<u64>,
}

struct Watch<'a> {
    watchers: &'a Watchers,
    id: u64,
    ended: watch::Receiver<()>,
}

impl Watchers {
    fn watch(&self, id: u64) -> Watch<'_> {
        Watch { watchers: self, id, ended: self.by_id.lock().entry(id).or_default().subscribe() }
    }

    pub fn note_paid(&self, id: u64) {
        self.paid_id.send_if_modified(|paid_id| std::mem::replace(paid_id, id) != id);
    }

    pub fn notify(&self, ended: &[u64]) {
        let watchers = self.by_id.lock();
        if !watchers.is_empty() {
            ended
                .iter()
                .filter_map(|id| watchers.get(id))
                .for_each(|sender| sender.send_replace(()));
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut watchers = self.watchers.by_id.lock();
        // Let go under the lock, so that the last of two watches sees that it is the last.
        self.ended = watch::channel(()).1;
        if watchers.get(&self.id).is_some_and(|sender| sender.receiver_count() == 0) {
            watchers.remove(&self.id);
        }
    }
}

impl Leader {
    pub(super) async fn confirm_lead(&self) -> Result<(), Failure> {
        self.replica.confirm_lead().await.ok_or(Failure::Dropped)
    }

    pub(super) async fn query(&self, query: Query, wait: Duration) -> Result<Reply, Failure> {
        let deadline = Instant::now() + wait;
        let mut watch = match &query.kind {
            Some(query::Kind::Get(get)) if !wait.is_zero() => Some(self.watchers.watch(get.id)),
            _ => None,
        };
        loop {
            self.confirm_lead().await?;
            let state = &self.replica.host.state;
            if let Some(owed_id) = state.read(|engine, store| engine.owed_id(store, &query)) {
                _ = self.watchers.paid_id.subscribe().wait_for(|id| *id >= owed_id).await;
            }
            let reply = self.read(&query);
            let Some(ended) =
                watch.as_mut().filter(|_| is_unfinished(&reply)).map(|watch| &mut watch.ended)
            else {
                return Ok(reply);
            };
            if timeout_at(deadline, ended.changed()).await.is_err() {
                watch = None;
            }
        }
    }

    /// From this replica's state as it is, with no word from the others.
    pub fn read(&self, query: &Query) -> Reply {
        let now = self.replica.host.clock.now();
        let mut reply =
            self.replica.host.state.read(|engine, store| engine.query(store, now, query));
        if let Some(reply::Kind::ListSchedules(list)) = &mut reply.kind {
            schedules::add_next_times(list);
        }
        reply
    }

    pub(super) fn has_nothing_for(&self, receive: &Call) -> bool {
        let now = self.replica.host.clock.now();
        self.replica.host.state.read(|engine, store| {
            // A timer that is due may be about to bring something.
            let timers_fired = engine.next_due().is_none_or(|due| due > now.time_micros);
            timers_fired && engine.available(store, now, receive) == Some(0)
        })
    }

    pub(super) async fn still_has_nothing_for(&self, receive: &Call) -> Result<bool, Failure> {
        self.confirm_lead().await?;
        Ok(self.has_nothing_for(receive))
    }
}

fn is_unfinished(reply: &Reply) -> bool {
    let Some(reply::Kind::Get(got)) = &reply.kind else { return false };
    let state = got.entry.as_ref().map(|entry| entry.state());
    matches!(state, Some(State::Ready | State::Waiting | State::Locked | State::Delayed))
}
