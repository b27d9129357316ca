//! Times the calls to other members, also those that Raft has stopped waiting for, since on a slow
//! link it would otherwise never learn to wait longer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tonic::Status;

use super::{Host, Replica};
use crate::seam::ambient;
use crate::seam::pace::{self, Samples, Source};

const ANSWER_WAIT: Duration = Duration::from_secs(4);
const TICK: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Trips {
    samples: Samples,
    /// When the call that is being timed began. There is one at once, so that a member's freeze is one
    /// sample and not many.
    timing_since: Option<Instant>,
    answered_at: Option<Instant>,
}

#[derive(Default)]
pub struct RoundTrips(Mutex<BTreeMap<u64, Trips>>);

impl RoundTrips {
    fn begin(&self, member_id: u64) -> Option<Instant> {
        let mut all = self.0.lock();
        let since = &mut all.entry(member_id).or_default().timing_since;
        since.is_none().then(|| *since.insert(Instant::now()))
    }

    fn end(&self, member_id: u64, began: Instant, is_answered: bool) {
        if let Some(trips) = self.0.lock().get_mut(&member_id)
            && trips.timing_since.take_if(|since| *since == began).is_some()
            && is_answered
        {
            trips.samples.add(began.elapsed());
            trips.answered_at = Some(Instant::now());
        }
    }
}

impl Host {
    /// A follower goes by the delay that its leader allows for. Its own calls are from a time when it heard
    /// no leader, so they tell of that outage and not of the links.
    pub(super) fn follow_pace(&self, leaders_delay: Duration) {
        self.round_trips.0.lock().clear();
        pace::note(Source::Group, leaders_delay);
    }

    pub(super) async fn timed<T: Send + 'static>(
        self: &Arc<Self>,
        member_id: u64,
        call: impl Future<Output = Result<T, Status>> + Send + 'static,
    ) -> Result<T, Status> {
        let Some(began) = self.round_trips.begin(member_id) else { return call.await };
        let host = self.clone();
        let timing = ambient::spawn(async move {
            let answer = tokio::time::timeout(ANSWER_WAIT, call).await;
            let answer = answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer")));
            host.round_trips.end(member_id, began, answer.is_ok());
            answer
        });
        timing.await.unwrap_or_else(|error| Err(Status::internal(error.to_string())))
    }
}

impl Replica {
    pub(super) async fn keep_pace(self) {
        let mut lateness = Samples::default();
        loop {
            pace::note(Source::Scheduler, lateness.add(crate::time::beat::next(TICK).await));
            if let Some(round_trip) = self.round_trip_to_majority() {
                pace::note(Source::Group, round_trip);
            }
        }
    }

    /// `None` unless this replica has just been calling a majority, as a leader or a candidate does.
    fn round_trip_to_majority(&self) -> Option<Duration> {
        let voters: Vec<_> = self.members().into_iter().filter(|member| member.voter).collect();
        let (all, fresh_for) = (self.host.round_trips.0.lock(), pace::stretched(2 * TICK));
        let others = voters.iter().filter_map(|voter| all.get(&voter.id));
        let fresh =
            others.filter(|trips| trips.answered_at.is_some_and(|at| at.elapsed() < fresh_for));
        let mut medians: Vec<_> =
            fresh.map(|trips| trips.samples.median()).chain([Duration::ZERO]).collect();
        medians.sort_unstable();
        medians.get(voters.len() / 2).copied()
    }
}
