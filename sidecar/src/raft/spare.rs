//! A member is spare while entries are committed before it answers. It is then sent them in bulk, which
//! saves it most of its fsyncs, and the leader a send and an answer for most entries.
//!
//! Those whose answers made the last commit are never spare, so a quorum always has each entry at once.

use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use inorder_proto::internal::v1::AppendRequest;
use prost::Message;
use tokio::sync::watch;
use tokio::time::sleep;

/// How often a pause is reconsidered. A commit loses up to two when one of the others stalls.
const TICK: Duration = Duration::from_millis(1);
/// A pause ends once this much has gathered.
const BULK_ENTRIES: u64 = 64;
/// No pause follows a request this large either, so that a member that lags catches up at full speed.
const BULK_BYTES: u64 = 256 << 10;

/// How far the leader's log has come.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub end: u64,
    pub committed_end: u64,
    pub bytes: u64,
}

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
    pub fn pace<Requests: Stream<Item = AppendRequest> + Unpin, Log: Fn() -> Progress>(
        &self,
        requests: Requests,
        log: Log,
    ) -> impl Stream<Item = AppendRequest> + use<Requests, Log> {
        let start = (requests, log, self.0.subscribe(), None);
        stream::unfold(start, async |(mut requests, log, mut is_spare, sent_end)| {
            if let Some(sent_end) = sent_end {
                tokio::select! {
                    biased;
                    _ = is_spare.wait_for(|is_spare| !is_spare) => {}
                    () = gathering(&log, sent_end) => {}
                }
            }
            let request = requests.next().await?;
            let last = request.entries.last().and_then(|entry| entry.id);
            let sent_end =
                last.filter(|_| (request.encoded_len() as u64) < BULK_BYTES).map(|id| id.index + 1);
            Some((request, (requests, log, is_spare, sent_end)))
        })
    }
}

/// Lasts while entries keep coming, and the others commit each within a tick.
async fn gathering(log: impl Fn() -> Progress, sent_end: u64) {
    let mut before = log();
    let (bulk_end, bulk_bytes) = (sent_end + BULK_ENTRIES, before.bytes + BULK_BYTES);
    loop {
        sleep(TICK).await;
        let now = log();
        let is_flowing = now.end > before.end && now.committed_end >= before.end;
        if !is_flowing || now.end >= bulk_end || now.bytes >= bulk_bytes {
            return;
        }
        before = now;
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use inorder_proto::internal::v1::log_entry::Payload;
    use inorder_proto::internal::v1::{LogEntry, LogId};
    use tokio::time::Instant;

    use super::*;

    fn spare() -> Spare {
        let spare = Spare::new();
        spare.note_answer(true);
        spare
    }

    /// Eight entries in each millisecond, committed at once.
    fn busy(millis: u64) -> Progress {
        Progress { end: 1 + 8 * millis, committed_end: 1 + 8 * millis, bytes: 0 }
    }

    fn request(end: u64, bytes: u64) -> AppendRequest {
        let payload = Some(Payload::Batch(vec![0; bytes as usize].into()));
        let id = Some(LogId { index: end - 1, ..Default::default() });
        AppendRequest { entries: vec![LogEntry { id, payload }], ..Default::default() }
    }

    /// When each of three requests leaves, in milliseconds.
    async fn departures(spare: &Spare, bytes: u64, log_at: fn(u64) -> Progress) -> Vec<u64> {
        let began = Instant::now();
        let millis = || began.elapsed().as_millis() as u64;
        let requests = stream::repeat_with(|| request(log_at(millis()).end, bytes)).take(3);
        spare.pace(requests, || log_at(millis())).map(|_| millis()).collect().await
    }

    #[tokio::test(start_paused = true)]
    async fn only_small_requests_to_a_spare_member_are_spaced() {
        assert_eq!(departures(&Spare::new(), 1, busy).await, [0, 0, 0]);
        assert_eq!(departures(&spare(), 1, busy).await, [0, 8, 16]);
        assert_eq!(departures(&spare(), BULK_BYTES, busy).await, [0, 0, 0]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_ends_once_many_bytes_have_gathered() {
        let heavy = |millis| Progress { bytes: millis * BULK_BYTES / 2, ..busy(millis) };
        assert_eq!(departures(&spare(), 1, heavy).await, [0, 2, 4]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_ends_a_tick_after_the_last_entry() {
        assert_eq!(departures(&spare(), 1, |millis| busy(millis.min(3))).await, [0, 4, 5]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_ends_once_an_entry_has_waited_a_tick_for_the_others() {
        let stalls =
            |millis: u64| Progress { committed_end: busy(millis.min(3)).end, ..busy(millis) };
        assert_eq!(departures(&spare(), 1, stalls).await, [0, 5, 6]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_ends_as_soon_as_a_commit_needs_the_member() {
        let spare = spare();
        let needed = async {
            sleep(Duration::from_millis(2)).await;
            spare.note_answer(false);
        };
        assert_eq!(tokio::join!(departures(&spare, 1, busy), needed).0, [0, 2, 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_entry_after_a_quiet_spell_leaves_at_once() {
        let (spare, began) = (spare(), Instant::now());
        let logged = stream::iter([0, 10]).then(async |millis| {
            tokio::time::sleep_until(began + Duration::from_millis(millis)).await;
            request(1, 1)
        });
        let logged = pin!(logged);
        let paced = spare.pace(logged, Progress::default);
        assert_eq!(paced.map(|_| began.elapsed().as_millis()).collect::<Vec<_>>().await, [0, 10]);
    }
}
