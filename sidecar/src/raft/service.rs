//! Raft's calls from other members.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, future};
use inorder_proto::internal::v1 as pb;
use inorder_proto::internal::v1::append_response::Result as Appended;
use inorder_proto::internal::v1::raft_service_server::RaftService;
use openraft::raft::{AppendEntriesRequest, AppendError, TransferLeaderRequest, VoteRequest};
use openraft::storage::Snapshot;
use tokio::sync::{Semaphore, mpsc};
use tonic::{Request, Response, Status, Streaming};

use super::Replica;
use crate::net::recipient::Recipient;
use crate::raft_types::{Entry, Types, Vote, Wire, entry_bytes};
use crate::reporting::refusals;
use crate::seam::ambient;
use crate::storage::archive::joined;
use crate::storage::{SnapshotData, Staged};

pub struct RaftApi {
    replica: Replica,
    /// One snapshot is staged or installed at a time, which bounds memory and disk.
    staging: Arc<Semaphore>,
}

impl RaftApi {
    pub fn new(replica: Replica) -> Self {
        Self { replica, staging: Arc::new(Semaphore::new(1)) }
    }

    /// Refuses what is meant for another member. An empty replica joins the first cluster that
    /// calls it by its id, which only Init or AddLearner can have learnt.
    fn admit<T>(&self, request: Request<T>, is_from_leader: bool) -> Result<T, Status> {
        let host = &self.replica.host;
        let recipient = Recipient::of(request.metadata())
            .ok_or_else(|| refusals::invalid("the call names no member"))?;
        let checked = host.place.dir.update(|identity| {
            if identity.cluster_id.is_empty() && identity.member_id == recipient.member_id {
                tracing::info!(cluster = recipient.cluster_id, "joined a cluster");
                identity.cluster_id.clone_from(&recipient.cluster_id);
                identity.incarnation = recipient.incarnation;
                identity.superseded_cluster_ids.clone_from(&recipient.superseded_cluster_ids);
            }
            recipient.check(identity)
        });
        checked.map_err(refusals::internal)??;
        host.check_memory(request.metadata(), is_from_leader)?;
        self.check_in_service()?;
        Ok(request.into_inner())
    }

    fn check_in_service(&self) -> Result<(), Status> {
        let is_out = self.replica.host.withdrawn.is_cancelled();
        if is_out { Err(stopped("this replica is stopping")) } else { Ok(()) }
    }
}

fn required_vote(vote: Option<pb::Vote>) -> Result<Vote, Status> {
    Ok(Vote::from_proto(vote.ok_or_else(|| refusals::invalid("the call holds no vote"))?))
}

fn stopped(error: impl std::fmt::Display) -> Status {
    Status::unavailable(error.to_string())
}

#[tonic::async_trait]
impl RaftService for RaftApi {
    type AppendStream = BoxStream<'static, Result<pb::AppendResponse, Status>>;

    async fn append(
        &self,
        request: Request<Streaming<pb::AppendRequest>>,
    ) -> Result<Response<Self::AppendStream>, Status> {
        let replica = self.replica.clone();
        let requests = self.admit(request, true)?.scan((), move |(), request| {
            future::ready(request.ok().and_then(|request| {
                if !replica.raft.is_leader() {
                    replica.host.clock.follow(request.time_micros);
                    replica.host.follow_pace(Duration::from_micros(request.delay_micros));
                    // The last candidacy's may have stalled, so the next dials afresh.
                    replica.host.channels.lock().clear();
                }
                replica.host.hearing.hear_leader();
                replica.host.memory.learn(request.writes);
                let request = AppendEntriesRequest::<Types> {
                    vote: Vote::from_proto(request.vote?),
                    prev_log_id: Wire::from_proto(request.previous),
                    entries: request.entries.into_iter().map(Wire::from_proto).collect(),
                    leader_commit: Wire::from_proto(request.committed),
                };
                let ids = request
                    .entries
                    .iter()
                    .map(|entry: &Entry| entry.log_id)
                    .chain(request.prev_log_id);
                replica.host.agrees_with(request.vote, ids).then_some(request)
            }))
        });
        let host = self.replica.host.clone();
        let requests = requests.then(move |request| {
            let host = host.clone();
            async move {
                host.allowance.take(request.entries.iter().map(entry_bytes).sum()).await;
                request
            }
        });
        let host = self.replica.host.clone();
        let responses = self.replica.raft.stream_append(requests).map(move |result| {
            let result = match result.map_err(stopped)? {
                Ok(matched) => matched.to_proto().map(Appended::Matched),
                Err(AppendError::Conflict { log_id, .. }) => {
                    Some(Appended::Conflict(log_id.to_proto()))
                }
                Err(AppendError::HigherVote(vote)) => Some(Appended::HigherVote(vote.to_proto())),
            };
            Ok(pb::AppendResponse { result, report: Some(host.report()) })
        });
        Ok(Response::new(responses.boxed()))
    }

    async fn request_vote(
        &self,
        request: Request<pb::RequestVoteRequest>,
    ) -> Result<Response<pb::RequestVoteResponse>, Status> {
        let (Replica { raft, host, .. }, request) = (&self.replica, self.admit(request, false)?);
        host.memory.cleared.cancelled().await;
        self.check_in_service()?;
        let ballot = VoteRequest {
            vote: required_vote(request.vote)?,
            last_log_id: Wire::from_proto(request.last),
            // No read relies on a lease, so it does not matter which leader has handed over.
            leadership_transfer_from: request.handover.then(|| self.replica.metrics().vote),
        };
        if host.lacks_discarded(ballot.last_log_id) {
            return Err(stopped("the candidate lacks entries that this replica once held"));
        }
        let answer =
            if request.pre_vote { raft.pre_vote(ballot).await } else { raft.vote(ballot).await };
        let answer = answer.map_err(stopped)?;
        Ok(Response::new(pb::RequestVoteResponse {
            vote: Some(answer.vote.to_proto()),
            last: answer.last_log_id.to_proto(),
            granted: answer.vote_granted,
            time_micros: self.replica.host.clock.time_micros(),
        }))
    }

    async fn install_snapshot(
        &self,
        request: Request<Streaming<pb::InstallSnapshotRequest>>,
    ) -> Result<Response<pb::InstallSnapshotResponse>, Status> {
        let mut requests = self.admit(request, true)?;
        let mut next = requests.message().await?;
        let vote = required_vote(next.as_ref().and_then(|first| first.vote))?;
        let last = Wire::from_proto(next.as_ref().and_then(|first| first.last));
        let permit = Arc::new(self.staging.clone().acquire_owned().await.map_err(stopped)?);
        let _until_installed = permit.clone();
        tracing::info!("receiving a snapshot");
        let (sender, pieces) = mpsc::channel(2);
        let (host, members) = (self.replica.host.clone(), self.replica.last_known_members());
        // If the transfer is cut, the import finds the archive truncated and deletes what it wrote.
        let import = ambient::spawn_blocking("import", async move {
            let _permit = permit;
            let check_room = || host.check_room_for(last, &members);
            Staged::import(&*host.state.store(), joined(pieces), check_room).await
        });
        while let Some(request) = next
            && sender.send(request.data).await.is_ok()
        {
            next = requests.message().await?;
        }
        drop(sender);
        let staged = import.await.map_err(stopped)?.map_err(|error| {
            tracing::warn!("cannot take the snapshot: {error:#}");
            refusals::internal(format!("cannot take the snapshot: {error:#}"))
        })?;
        if !self.replica.host.agrees_with(vote, staged.position.last_log_id.into_iter()) {
            return Err(stopped("this replica holds a committed entry that the snapshot lacks"));
        }
        let snapshot =
            Snapshot { meta: staged.position.clone(), snapshot: SnapshotData::Incoming(staged) };
        let answer =
            self.replica.raft.install_full_snapshot(vote, snapshot).await.map_err(stopped)?;
        tracing::info!("installed a snapshot");
        Ok(Response::new(pb::InstallSnapshotResponse { vote: Some(answer.vote.to_proto()) }))
    }

    async fn hand_over(
        &self,
        request: Request<pb::HandOverRequest>,
    ) -> Result<Response<pb::HandOverResponse>, Status> {
        let request = self.admit(request, true)?;
        let request = TransferLeaderRequest::new(
            required_vote(request.vote)?,
            request.to_id,
            Wire::from_proto(request.last),
        );
        self.replica
            .raft
            .handle_transfer_leader(request)
            .await
            .map_err(stopped)?
            .map_err(stopped)?;
        Ok(Response::new(pb::HandOverResponse {}))
    }

    async fn greet(
        &self,
        request: Request<pb::GreetRequest>,
    ) -> Result<Response<pb::GreetResponse>, Status> {
        self.admit(request, false).map(|_| Response::new(pb::GreetResponse {}))
    }
}
