//! Raft's calls to other members.

use std::sync::Arc;
use std::time::Duration;

use inorder_proto::internal::v1 as pb;
use inorder_proto::internal::v1::raft_service_client::RaftServiceClient;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{Backoff, NetBackoff, NetSnapshot, NetTransferLeader, NetVote, RPCOption};
use openraft::raft::{
    SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{BasicNode, RaftNetworkFactory};
use tokio::time::Instant;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Status};

use super::Host;
use crate::net::recipient::Recipient;
use crate::raft_types::{Types, Vote, Wire};
use crate::seam::dial::Channel;
use crate::storage::SnapshotData;

/// A member that answers pings and takes no more of a snapshot for this long is given up.
const SNAPSHOT_STALL: Duration = Duration::from_secs(60);

pub(super) type RpcResult<T> = Result<T, RPCError<Types>>;

pub struct Peers {
    pub host: Arc<Host>,
}

/// Heartbeats have a connection of their own, so that they never queue behind entries or a snapshot.
impl RaftNetworkFactory<Types> for Peers {
    type Network = Peer;

    async fn new_client(&mut self, id: u64, node: &BasicNode) -> Peer {
        let dial = || self.host.place.network.channel(&node.addr);
        let channel =
            self.host.channels.lock().entry(node.addr.clone()).or_insert_with(dial).clone();
        Peer::new(self.host.clone(), id, channel)
    }

    async fn new_heartbeat_client(&mut self, id: u64, node: &BasicNode) -> Peer {
        Peer {
            is_for_heartbeats: true,
            ..Peer::new(self.host.clone(), id, self.host.place.network.channel(&node.addr))
        }
    }
}

pub struct Peer {
    pub(super) client: RaftServiceClient<Channel>,
    pub(super) recipient: Recipient,
    pub(super) host: Arc<Host>,
    pub(super) is_for_heartbeats: bool,
}

fn required_vote(vote: Option<pb::Vote>) -> Vote {
    Vote::from_proto(vote.unwrap_or_default())
}

impl Peer {
    pub(super) fn new(host: Arc<Host>, id: u64, channel: Channel) -> Self {
        let recipient = Recipient::fellow_of(host.identity(), id);
        Self { client: RaftServiceClient::new(channel), recipient, host, is_for_heartbeats: false }
    }

    pub(super) fn address<T>(&self, message: T) -> Request<T> {
        let mut request = self.recipient.address(message);
        self.host.add_memory(self.recipient.member_id, request.metadata_mut());
        request
    }

    pub(super) fn failure(&self, status: Status) -> Unreachable<Types> {
        self.host.heed(&status);
        Unreachable::from_string(status.message())
    }

    async fn request_vote(
        &mut self,
        request: VoteRequest<Types>,
        pre_vote: bool,
    ) -> RpcResult<VoteResponse<Types>> {
        let request = pb::RequestVoteRequest {
            vote: Some(request.vote.to_proto()),
            last: request.last_log_id.to_proto(),
            pre_vote,
            handover: request.leadership_transfer_from.is_some(),
        };
        let (mut client, request) = (self.client.clone(), self.address(request));
        let call = async move { client.request_vote(request).await };
        let response = self.host.timed(self.recipient.member_id, call).await;
        let response = response.map_err(|it| self.failure(it))?.into_inner();
        if self.host.clock.time_micros() == 0 {
            self.host.clock.follow(response.time_micros);
        }
        Ok(VoteResponse::new(
            required_vote(response.vote),
            Wire::from_proto(response.last),
            response.granted,
        ))
    }
}

impl NetVote<Types> for Peer {
    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<VoteResponse<Types>> {
        self.request_vote(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<VoteResponse<Types>> {
        self.request_vote(request, true).await
    }
}

impl NetSnapshot<Types> for Peer {
    type SnapshotData = SnapshotData;

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, SnapshotData>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let SnapshotData::Outgoing(mut export) = snapshot.snapshot else {
            unreachable!("only the current snapshot is sent")
        };
        let (sender, requests) = tokio::sync::mpsc::channel(1);
        let host = self.host.clone();
        let feed = async move {
            let (mut vote, mut last) =
                (Some(vote.to_proto()), snapshot.meta.last_log_id.to_proto());
            let mut pieces_sent = 0;
            while let Some(data) = export.pieces.recv().await {
                let sent = sender.send(pb::InstallSnapshotRequest {
                    vote: vote.take(),
                    last: last.take(),
                    data,
                });
                if tokio::time::timeout(SNAPSHOT_STALL, sent).await.is_err() {
                    return Status::deadline_exceeded("the snapshot transfer stalled");
                }
                pieces_sent += 1;
                // The first few go into buffers even when the member is dead.
                if sender.is_closed() {
                    break;
                } else if pieces_sent > 8 {
                    *host.sent_snapshot.lock() = Some(Instant::now());
                }
            }
            drop(sender);
            tokio::time::sleep(SNAPSHOT_STALL).await;
            Status::deadline_exceeded("the member did not install the snapshot")
        };
        let request = self.address(ReceiverStream::new(requests));
        let response = tokio::select! {
            response = self.client.install_snapshot(request) => response,
            status = feed => Err(status),
            closed = cancel => return Err(closed.into()),
        };
        let vote = response.map_err(|it| self.failure(it))?.into_inner().vote;
        Ok(SnapshotResponse::new(required_vote(vote)))
    }
}

impl NetTransferLeader<Types> for Peer {
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<TransferLeaderResponse<Types>> {
        let request = pb::HandOverRequest {
            vote: Some(request.from_leader().to_proto()),
            to_id: *request.to_node_id(),
            last: request.last_log_id().map(Wire::to_proto),
        };
        let request = self.address(request);
        self.client.hand_over(request).await.map_err(|it| self.failure(it))?;
        Ok(Ok(()))
    }
}

impl NetBackoff<Types> for Peer {
    fn backoff(&self) -> Option<Backoff> {
        None
    }
}
