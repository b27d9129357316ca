//! A member is spare while entries are committed before it answers. It is then sent them in bulk, which
//! saves it most of its fsyncs, and the leader a send and an answer for most entries.
//!
//! Those whose answers made the last commit are never spare, so a quorum always has each entry at once.

use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use inorder_proto::internal::v1::AppendRequest;
use prost::Message;
use tokio::sync::watch;
use tokio::time::timeout;

/// Between two requests to a spare member. It is what a commit loses when one of the others stalls.
const PAUSE: Duration = Duration::from_millis(3);
/// No pause follows a request this large, so that a member that lags catches up at full speed.
const BULK_BYTES: usize = 256 << 10;

pub struct Spare(watch::Sender<bool>);

impl Spare {
    pub fn new() -> Self {
        Self(watch::Sender::new(false))
    }

    pub fn note_answer(&self, was_committed_before: bool) {
        let is_spare = was_committed_before;
        self.0.send_if_modified(|was_spare| std::mem::replace(was_spare, is_spare) != is_spare);
    }

    /// Each of `requests` must hold whatever has been logged since the one before.
    pub fn pace<Requests: Stream<Item = AppendRequest> + Unpin>(
        &self,
        requests: Requests,
    ) -> impl Stream<Item = AppendRequest> + use<Requests> {
        let start = (requests, self.0.subscribe(), false);
        stream::unfold(start, async |(mut requests, mut is_spare, may_pause)| {
            if may_pause {
                _ = timeout(PAUSE, is_spare.wait_for(|is_spare| !is_spare)).await;
            }
            let request = requests.next().await?;
            let may_pause = request.encoded_len() < BULK_BYTES;
            Some((request, (requests, is_spare, may_pause)))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use inorder_proto::internal::v1::LogEntry;
    use inorder_proto::internal::v1::log_entry::Payload;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// When each of three requests leaves, in milliseconds.
    async fn departures(spare: &Spare, bytes: usize) -> Vec<u128> {
        let payload = Some(Payload::Batch(vec![0; bytes].into()));
        let entries = vec![LogEntry { payload, ..Default::default() }];
        let requests = stream::repeat(AppendRequest { entries, ..Default::default() }).take(3);
        let began = Instant::now();
        spare.pace(requests).map(|_| began.elapsed().as_millis()).collect().await
    }

    #[tokio::test(start_paused = true)]
    async fn only_small_requests_to_a_spare_member_are_spaced() {
        let spare = Spare::new();
        assert_eq!(departures(&spare, 1).await, [0, 0, 0]);
        spare.note_answer(true);
        assert_eq!(departures(&spare, 1).await, [0, 3, 6]);
        assert_eq!(departures(&spare, BULK_BYTES).await, [0, 0, 0]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_ends_as_soon_as_a_commit_needs_the_member() {
        let spare = Spare::new();
        spare.note_answer(true);
        let needed = async {
            sleep(Duration::from_millis(1)).await;
            spare.note_answer(false);
        };
        assert_eq!(tokio::join!(departures(&spare, 1), needed).0, [0, 1, 1]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_entry_after_a_quiet_spell_leaves_at_once() {
        let (spare, began) = (Spare::new(), Instant::now());
        spare.note_answer(true);
        let logged = stream::iter([0, 10]).then(async |millis| {
            tokio::time::sleep_until(began + Duration::from_millis(millis)).await;
            AppendRequest::default()
        });
        let departures =
            spare.pace(pin!(logged)).map(|_| began.elapsed().as_millis()).collect::<Vec<_>>().await;
        assert_eq!(departures, [0, 10]);
    }
}
