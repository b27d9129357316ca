//! The stream that carries entries, or heartbeats, to one member.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::future::{self, BoxFuture};
use futures::stream::{self, AbortHandle, BoxStream};
use futures::{FutureExt, Stream, StreamExt};
use inorder_proto::internal::v1 as pb;
use inorder_proto::internal::v1::append_response::Result as Appended;
use openraft::errors::Unreachable;
use openraft::network::{NetStreamAppend, RPCOption};
use openraft::raft::{AppendEntriesRequest, StreamAppendError, StreamAppendResult};
use parking_lot::Mutex;
use tonic::Status;

use super::network::{Peer, RpcResult, unreachable};
use super::{Contact, Host};
use crate::pace;
use crate::types::{Types, Wire};

impl NetStreamAppend<Types> for Peer {
    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, RpcResult<BoxStream<'s, RpcResult<StreamAppendResult<Types>>>>>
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
            previous_was_acknowledged: is_heartbeat,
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
            // Answers come in the order of the requests, one for each.
            let (sending, send_times) = mpsc::channel();
            let requests = stream::iter([first]).chain(rest);
            let requests = requests.inspect(move |_| _ = sending.send(Instant::now()));
            let (requests, loan) = lend(requests.boxed());
            let responses =
                self.client.append(self.recipient.address(requests)).await.map_err(unreachable)?;
            let results = responses.into_inner().map(move |response| {
                let _ends_requests = &loan;
                let result =
                    self.read_response(response.map_err(unreachable)?, send_times.try_recv().ok());
                if let Ok(Some(matched)) = result {
                    matched_end.store(matched.index + 1, Ordering::Relaxed);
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
    async fn heartbeat(&self, request: pb::AppendRequest) -> RpcResult<StreamAppendResult<Types>> {
        let (mut client, asked_at) = (self.client.clone(), Instant::now());
        let request = self.recipient.address(stream::iter([request]));
        let call = async move {
            let mut responses = client.append(request).await?.into_inner();
            let response = responses.message().await?;
            // Read to its end, since a stream that is dropped is reset.
            responses.trailers().await?;
            response.ok_or_else(|| Status::unavailable("the member did not answer"))
        };
        let response = self.host.timed(self.recipient.member_id, call).await;
        Ok(self.read_response(response.map_err(unreachable)?, Some(asked_at)))
    }

    fn read_response(
        &self,
        response: pb::AppendResponse,
        asked_at: Option<Instant>,
    ) -> StreamAppendResult<Types> {
        let contact = Contact { at: Instant::now(), report: response.report.unwrap_or_default() };
        self.host.contacts.lock().insert(self.recipient.member_id, contact);
        if let Some(asked_at) =
            asked_at.filter(|_| !matches!(response.result, Some(Appended::HigherVote(_))))
        {
            self.host.confirmations.record(self.recipient.member_id, asked_at);
        }
        match response.result {
            None => Ok(None),
            Some(Appended::Matched(id)) => Ok(Some(Wire::from_proto(id))),
            Some(Appended::Conflict(id)) => Err(StreamAppendError::Conflict(Wire::from_proto(id))),
            Some(Appended::HigherVote(vote)) => {
                Err(StreamAppendError::HigherVote(Wire::from_proto(vote)))
            }
        }
    }
}
