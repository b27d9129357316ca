//! The stream that carries entries, or heartbeats, to one member.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures::future::{self, BoxFuture};
use futures::stream::{self, AbortHandle, BoxStream};
use futures::{FutureExt, Stream, StreamExt};
use inorder_proto::internal::v1 as pb;
use inorder_proto::internal::v1::append_response::Result as Appended;
use openraft::LogIdOptionExt;
use openraft::errors::Unreachable;
use openraft::network::{NetStreamAppend, RPCOption};
use openraft::raft::{AppendEntriesRequest, AppendError, AppendResult};
use parking_lot::Mutex;
use tokio::time::Instant;
use tonic::Status;

use super::network::{Peer, RpcResult};
use super::spare::{Progress, Spare};
use super::{Contact, Host};
use crate::raft_types::{Types, Wire};
use crate::seam::pace;
use crate::storage::Log;

impl NetStreamAppend<Types> for Peer {
    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, RpcResult<BoxStream<'s, RpcResult<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let (host, is_heartbeat) = (self.host.clone(), self.is_for_heartbeats);
        let mut requests = requests.map(move |request| pb::AppendRequest {
            vote: Some(request.vote.to_proto()),
            previous: request.prev_log_id.to_proto(),
            entries: request.entries.iter().map(Wire::to_proto).collect(),
            committed: request.leader_commit.to_proto(),
            time_micros: host.clock.time_micros(),
            delay_micros: pace::delay().as_micros() as u64,
            writes: if is_heartbeat { host.known_writes() } else { Default::default() },
        });
        async move {
            // openraft backs off inside this stream, so a dead member is not dialled in a loop.
            let Some(first) = requests.next().await else { return Ok(stream::empty().boxed()) };
            if is_heartbeat {
                return Ok(stream::iter([Ok(self.heartbeat(first).await?)]).boxed());
            }
            let matched_end = Arc::new(AtomicU64::new(first.previous.map_or(0, |id| id.index + 1)));
            let outrun = outrun(self.host.clone(), matched_end.clone());
            // Word of a commit can wait for the next entry or heartbeat, which halves the messages.
            let rest = requests.filter(|request| future::ready(!request.entries.is_empty()));
            let spare = Spare::new();
            let host = self.host.clone();
            let rest = spare
                .pace(rest, move || progress_of(&host.log))
                .map(commits_in_bulk(first.committed));
            let (requests, loan) = lend(stream::iter([first]).chain(rest).boxed());
            let request = self.address(requests);
            let responses = self.client.append(request).await.map_err(|it| self.failure(it))?;
            let results = responses.into_inner().map(move |response| {
                let _ends_requests = &loan;
                let result = self.read_response(response.map_err(|it| self.failure(it))?);
                if let Ok(Some(matched)) = result {
                    matched_end.store(matched.index + 1, Ordering::Relaxed);
                    spare.note_answer(self.host.log.committed() >= Some(matched));
                }
                Ok(result)
            });
            // `None` marks the end of the results, which must end the whole.
            let results = results.map(Some).chain(stream::iter([None]));
            let merged = stream::select(results, outrun.map(Some).into_stream());
            Ok(merged.scan((), |(), result| future::ready(result)).boxed())
        }
        .boxed()
    }
}

fn progress_of(log: &Log) -> Progress {
    let (end, committed_end) = (log.last().next_index(), log.committed().next_index());
    Progress { end, committed_end, bytes: log.appended_bytes() }
}

/// Tells of commits only now and then, so that a follower applies small entries together, and not each
/// while it should be storing the next.
fn commits_in_bulk(
    mut told: Option<pb::LogId>,
) -> impl FnMut(pb::AppendRequest) -> pb::AppendRequest {
    const INTERVAL: Duration = Duration::from_millis(20);
    let mut told_at = Instant::now();
    move |request| {
        if told_at.elapsed() >= INTERVAL {
            (told, told_at) = (request.committed, Instant::now());
        }
        pb::AppendRequest { committed: told, ..request }
    }
}

/// openraft purges nothing while a stream needs it, so one member with a slow disk would fill the
/// leader's. This fails that member's stream, and it gets a snapshot instead.
async fn outrun<T>(host: Arc<Host>, matched_end: Arc<AtomicU64>) -> RpcResult<T> {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if matched_end.load(Ordering::Relaxed) < host.purge_end.load(Ordering::Relaxed) {
            return Err(
                Unreachable::from_string("it is further behind than the log is kept").into()
            );
        }
    }
}

/// Takes a stream back from the connection, which polls it from a task of its own, and only while
/// the member reads. A stream left there would keep openraft's lock, or take the next one's entries.
struct Loan {
    stream: Arc<Mutex<Option<BoxStream<'static, pb::AppendRequest>>>>,
    wake_borrower: AbortHandle,
}

fn lend(
    stream: BoxStream<'static, pb::AppendRequest>,
) -> (impl Stream<Item = pb::AppendRequest>, Loan) {
    let stream = Arc::new(Mutex::new(Some(stream)));
    let lent = stream.clone();
    let (lent, wake_borrower) = stream::abortable(stream::poll_fn(move |context| {
        lent.lock().as_mut().map_or(Poll::Ready(None), |stream| stream.poll_next_unpin(context))
    }));
    (lent, Loan { stream, wake_borrower })
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.stream.lock().take();
        self.wake_borrower.abort();
    }
}

impl Peer {
    async fn heartbeat(&self, request: pb::AppendRequest) -> RpcResult<AppendResult<Types>> {
        let (mut client, request) = (self.client.clone(), self.address(stream::iter([request])));
        let call = async move {
            let mut responses = client.append(request).await?.into_inner();
            let response = responses.message().await?;
            // Read to its end, since a stream that is dropped is reset.
            responses.trailers().await?;
            response.ok_or_else(|| Status::unavailable("the member did not answer"))
        };
        let response = self.host.timed(self.recipient.member_id, call).await;
        Ok(self.read_response(response.map_err(|it| self.failure(it))?))
    }

    fn read_response(&self, response: pb::AppendResponse) -> AppendResult<Types> {
        let (id, report) = (self.recipient.member_id, response.report.unwrap_or_default());
        self.host.contacts.lock().insert(id, Contact { at: Instant::now(), report });
        self.host.memory.learn([(id, report.writes)]);
        match response.result {
            None => Ok(None),
            Some(Appended::Matched(id)) => Ok(Some(Wire::from_proto(id))),
            Some(Appended::Conflict(id)) => {
                Err(AppendError::Conflict { log_id: Wire::from_proto(id), hint: None })
            }
            Some(Appended::HigherVote(vote)) => {
                Err(AppendError::HigherVote(Wire::from_proto(vote)))
            }
        }
    }
}
