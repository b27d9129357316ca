//! Raft's calls from other members.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, future};
use inorder_proto::internal::v1 as pb;
use inorder_proto::internal::v1::append_response::Result as Appended;
use inorder_proto::internal::v1::raft_service_server::RaftService;
use openraft::raft::{AppendEntriesRequest, StreamAppendError, TransferLeaderRequest, VoteRequest};
use openraft::storage::Snapshot;
use tokio::sync::{Semaphore, mpsc};
use tonic::{Request, Response, Status, Streaming};

use super::Replica;
use crate::pace::{self, Source};
use crate::recipient::Recipient;
use crate::refusals;
use crate::storage::archive::PieceReader;
use crate::storage::{SnapshotData, Staged};
use crate::types::{Entry, Types, Vote, Wire};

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
    fn admit<T>(&self, request: Request<T>) -> Result<T, Status> {
        let recipient = Recipient::of(request.metadata())
            .ok_or_else(|| refusals::invalid("the call names no member"))?;
        let checked = self.replica.host.dir.update(|identity| {
            if identity.cluster_id.is_empty() && identity.member_id == recipient.member_id {
                tracing::info!(cluster = recipient.cluster_id, "joined a cluster");
                identity.cluster_id.clone_from(&recipient.cluster_id);
                identity.incarnation = recipient.incarnation;
                identity.superseded_cluster_ids.clone_from(&recipient.superseded_cluster_ids);
            }
            recipient.check(identity)
        });
        checked.map_err(refusals::internal)??;
        Ok(request.into_inner())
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
        let (replica, staging) = (self.replica.clone(), self.staging.clone());
        let requests = self.admit(request)?.scan((), move |(), request| {
            future::ready(request.ok().and_then(|request| {
                replica.host.removal.hear_leader();
                if !replica.raft.is_leader() {
                    replica.host.clock.follow(request.time_micros);
                    pace::note(Source::Group, Duration::from_micros(request.delay_micros));
                }
                // Installing a snapshot may cut the log before it replaces the state.
                if request.previous_was_acknowledged
                    && staging.available_permits() > 0
                    && let Some(previous) = request.previous
                {
                    let applied_end = replica.host.state.applied_end();
                    replica.host.log.stop_if_forgotten(
                        previous.index,
                        Vote::from_proto(request.vote?),
                        applied_end,
                    );
                }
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
        let responses = self.replica.raft.stream_append(requests).map(move |result| {
            let result = match result.map_err(stopped)? {
                Ok(matched) => matched.to_proto().map(Appended::Matched),
                Err(StreamAppendError::Conflict(id)) => Some(Appended::Conflict(id.to_proto())),
                Err(StreamAppendError::HigherVote(vote)) => {
                    Some(Appended::HigherVote(vote.to_proto()))
                }
            };
            Ok(pb::AppendResponse { result, report: Some(host.report()) })
        });
        Ok(Response::new(responses.boxed()))
    }

    async fn request_vote(
        &self,
        request: Request<pb::RequestVoteRequest>,
    ) -> Result<Response<pb::RequestVoteResponse>, Status> {
        let request = self.admit(request)?;
        let ballot = VoteRequest {
            vote: required_vote(request.vote)?,
            last_log_id: Wire::from_proto(request.last),
            leadership_transfer: request.handover,
        };
        let raft = &self.replica.raft;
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
        let mut requests = self.admit(request)?;
        let mut next = requests.message().await?;
        let vote = required_vote(next.as_ref().and_then(|first| first.vote))?;
        let permit = Arc::new(self.staging.clone().acquire_owned().await.map_err(stopped)?);
        let _until_installed = permit.clone();
        tracing::info!("receiving a snapshot");
        let (sender, pieces) = mpsc::channel(2);
        let dir = self.replica.host.dir.clone();
        // If the transfer is cut, the import finds the archive truncated and deletes what it wrote.
        let import = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            Staged::import(dir.path(), PieceReader::new(pieces))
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
        let request = self.admit(request)?;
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
}
