//! The cluster service: what one replica says and does about itself, and the way to the leader for the rest.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::BoxStream;
use inorder_proto::internal::v1::{Refusal, Transfer, outcome, task};
use inorder_proto::v1::cluster_service_server::ClusterService;
use inorder_proto::v1::*;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};
use xxhash_rust::xxh3::Xxh3;

use super::backup::unless_stalled;
use crate::raft::admission::Standing;
use crate::raft::{Place, Replica};
use crate::reporting::refusals::{self, precondition};
use crate::route::Router;
use crate::storage::Holdings;

type Answer<T> = Result<Response<T>, Status>;

/// Long enough to tell a working leader from none.
const LEADER_CHECK: Duration = Duration::from_secs(2);

const REMOVED: &str =
    "its cluster no longer lists it; stop it, or empty it with `inorder cluster reset`";
const COPIED: &str = "its data directory is a copy, which may be out of date";
const NO_QUORUM: &str = "it was elected, but no majority answers it";

#[derive(Clone)]
pub struct ClusterApi {
    pub place: Place,
    pub standing: Standing,
    pub router: Arc<Router>,
    /// Cancelled to restart the process in place.
    pub restart: CancellationToken,
}

impl ClusterApi {
    fn describe(&self) -> GetMemberResponse {
        let identity = self.place.dir.identity();
        let mut member = GetMemberResponse {
            id: identity.member_id,
            address: self.place.address.clone(),
            cluster_id: identity.cluster_id,
            incarnation: identity.incarnation,
            version: env!("CARGO_PKG_VERSION").into(),
            supported_engine_version: self.place.engine_version,
            copy_id: self.place.dir.copy_id(),
            volume_hash: Some(identity.volume_id),
            accepted_copy_ids: identity.accepted_copy_ids,
            superseded_cluster_ids: identity.superseded_cluster_ids,
            ..Default::default()
        };
        match &self.standing {
            Standing::Damaged(reason) => {
                member.set_state(MemberState::Damaged);
                member.detail.clone_from(reason);
            }
            Standing::Copied(holdings) | Standing::Stopped { holdings, .. } => {
                let (state, detail) = match &self.standing {
                    Standing::Stopped { state, why, .. } => (*state, why.as_str()),
                    _ => (MemberState::Copied, COPIED),
                };
                member.set_state(state);
                member.detail = detail.into();
                member.members.clone_from(&holdings.members);
                member.last_log_term = holdings.last_log_term;
                member.last_log_index = holdings.last_log_index;
            }
            Standing::Running(replica) => {
                let view = replica.view();
                let (state, detail) = match view.state {
                    _ if member.cluster_id.is_empty() => (MemberState::Empty, ""),
                    _ if replica.host.removal.is_known() => (MemberState::Removed, REMOVED),
                    MemberState::Leader if !replica.has_quorum() => {
                        (MemberState::Candidate, NO_QUORUM)
                    }
                    state => (state, ""),
                };
                member.set_state(state);
                member.detail = detail.into();
                member.term = view.term;
                member.leader_id = view.leader_id.filter(|_| self.router.has_leader()).unwrap_or(0);
                (member.last_log_term, member.last_log_index) =
                    replica.host.log.last_term_and_index();
                member.applied_index = replica.host.state.applied_end().saturating_sub(1);
                member.members = replica.members();
            }
        }
        member
    }

    fn running(&self) -> Result<&Replica, Refusal> {
        match &self.standing {
            Standing::Running(replica) => Ok(replica),
            _ => Err(precondition(
                "OUT_OF_SERVICE",
                format!("this replica is out of service: {}", self.describe().detail),
            )),
        }
    }

    async fn cluster(&self) -> Result<GetClusterResponse, Refusal> {
        match self.router.cluster_task(task::Kind::GetCluster(GetClusterRequest {})).await? {
            outcome::Kind::Cluster(cluster) => Ok(*cluster),
            _ => Err(refusals::unexpected_outcome()),
        }
    }

    async fn cluster_if_led(&self) -> Option<GetClusterResponse> {
        self.running().ok()?;
        tokio::time::timeout(LEADER_CHECK, self.cluster()).await.ok()?.ok()
    }

    /// Asks the others, since a replica that takes no part hears of no leader itself.
    async fn any_has_leader(&self, members: &[Member]) -> bool {
        let cluster_id = self.place.dir.identity().cluster_id;
        let answers =
            join_all(members.iter().map(|member| self.place.network.describe(&member.address)))
                .await;
        answers
            .iter()
            .flatten()
            .any(|member| member.cluster_id == cluster_id && member.leader_id != 0)
    }

    async fn ask_leader(&self, task: task::Kind) -> Result<u64, Refusal> {
        match self.router.cluster_task(task).await? {
            outcome::Kind::Number(number) => Ok(number),
            _ => Err(refusals::unexpected_outcome()),
        }
    }

    /// The caller must name this replica, since another may have taken over the address it dialled.
    fn describe_if_named(&self, id: u64) -> Result<GetMemberResponse, Refusal> {
        let member = self.describe();
        if member.id != id {
            return Err(precondition(
                "WRONG_MEMBER",
                format!("this is member {}, not member {id}", member.id),
            ));
        }
        Ok(member)
    }
}

/// Founds a cluster of `founders`, of which `replica` is one.
pub async fn found(replica: &Replica, mut founders: Vec<Member>) -> anyhow::Result<String> {
    founders.sort_by_key(|member| member.id);
    // Two calls with the same members agree on the id, and so found one cluster.
    let mut hasher = Xxh3::new();
    founders.iter().for_each(|member| hasher.update(&member.id.to_le_bytes()));
    let cluster_id = format!("{:016x}", hasher.digest());
    replica.host.place.dir.update(|identity| {
        if identity.cluster_id.is_empty() {
            identity.cluster_id.clone_from(&cluster_id);
            identity.incarnation = 1;
            identity.founders = founders;
        }
        anyhow::ensure!(
            identity.cluster_id == cluster_id,
            "this replica has joined another cluster"
        );
        Ok(())
    })??;
    replica.finish_founding().await?;
    Ok(cluster_id)
}

#[tonic::async_trait]
impl ClusterService for ClusterApi {
    async fn get_member(&self, _: Request<GetMemberRequest>) -> Answer<GetMemberResponse> {
        Ok(Response::new(self.describe()))
    }

    async fn get_cluster(&self, _: Request<GetClusterRequest>) -> Answer<GetClusterResponse> {
        self.running()?;
        Ok(Response::new(self.cluster().await?))
    }

    async fn init(&self, request: Request<InitRequest>) -> Answer<InitResponse> {
        let replica = self.running()?;
        let addresses = request.into_inner().addresses;
        if ![1, 3, 5, 7].contains(&addresses.len()) {
            let message = format!("a cluster has 1, 3, 5 or 7 members, not {}", addresses.len());
            return Err(refusals::invalid(message).into());
        }
        let mut founders: Vec<Member> = Vec::new();
        for address in &addresses {
            let member = replica.host.place.network.describe(address).await?;
            if member.state() != MemberState::Empty {
                let message = format!(
                    "the replica at {address} already belongs to cluster {:?}",
                    member.cluster_id
                );
                return Err(precondition("NOT_EMPTY", message).into());
            }
            if founders.iter().any(|other| other.id == member.id || other.address == member.address)
            {
                return Err(
                    refusals::invalid(format!("the replica at {address} is named twice")).into()
                );
            }
            founders.push(Member {
                id: member.id,
                address: member.address,
                voter: true,
                ..Member::default()
            });
        }
        if founders.iter().all(|member| member.id != replica.host.id) {
            return Err(
                refusals::invalid("the replica that is called must be one of the members").into()
            );
        }
        let cluster_id = found(replica, founders).await.map_err(refusals::internal)?;
        self.cluster().await?;
        Ok(Response::new(InitResponse { cluster_id }))
    }

    async fn add_learner(&self, request: Request<AddLearnerRequest>) -> Answer<AddLearnerResponse> {
        let id = self.ask_leader(task::Kind::AddLearner(request.into_inner())).await?;
        Ok(Response::new(AddLearnerResponse { id }))
    }

    async fn promote(&self, request: Request<PromoteRequest>) -> Answer<PromoteResponse> {
        self.ask_leader(task::Kind::Promote(request.into_inner())).await?;
        Ok(Response::new(PromoteResponse {}))
    }

    async fn remove_member(
        &self,
        request: Request<RemoveMemberRequest>,
    ) -> Answer<RemoveMemberResponse> {
        self.ask_leader(task::Kind::RemoveMember(request.into_inner())).await?;
        Ok(Response::new(RemoveMemberResponse {}))
    }

    async fn transfer_leadership(
        &self,
        request: Request<TransferLeadershipRequest>,
    ) -> Answer<TransferLeadershipResponse> {
        let transfer = Transfer {
            from_id: self.cluster().await?.leader_id,
            to_id: request.into_inner().to_id,
        };
        let leader_id = self.ask_leader(task::Kind::Transfer(transfer)).await?;
        Ok(Response::new(TransferLeadershipResponse { leader_id }))
    }

    async fn audit(&self, request: Request<AuditRequest>) -> Answer<AuditResponse> {
        let index = self.ask_leader(task::Kind::Audit(request.into_inner())).await?;
        Ok(Response::new(AuditResponse { index }))
    }

    async fn name_volume(&self, request: Request<NameVolumeRequest>) -> Answer<NameVolumeResponse> {
        let NameVolumeRequest { id, volume_id } = request.into_inner();
        self.describe_if_named(id)?;
        // A copy that is kept out must not become an original this way.
        self.running()?;
        if volume_id.is_empty() {
            return Err(refusals::invalid("volume_id is empty").into());
        }
        let hash = inorder_proto::volume_hash(&volume_id);
        self.place.dir.update(|identity| identity.volume_id = hash).map_err(refusals::internal)?;
        Ok(Response::new(NameVolumeResponse {}))
    }

    async fn reset(&self, request: Request<ResetRequest>) -> Answer<ResetResponse> {
        let own = self.describe_if_named(request.into_inner().id)?;
        let is_own = |member: &Member| member.id == own.id;
        let is_replaced = matches!(self.standing, Standing::Stopped { .. });
        let has_fellows = own.members.iter().any(|member| member.voter && !is_own(member));
        if !(own.members.is_empty() || has_fellows || is_replaced) {
            return Err(precondition(
                "ONLY_VOTER",
                "this replica is its cluster's only voter, and has its only data",
            )
            .into());
        }
        if self.cluster_if_led().await.is_some_and(|cluster| cluster.members.iter().any(is_own)) {
            let message =
                "this replica is a working member; remove it first (`inorder cluster remove`)";
            return Err(precondition("STILL_A_MEMBER", message).into());
        }
        self.place.dir.disk.reset_at_next_start().map_err(refusals::internal)?;
        self.restart.cancel();
        Ok(Response::new(ResetResponse {}))
    }

    async fn recover(&self, request: Request<RecoverRequest>) -> Answer<RecoverResponse> {
        let request = request.into_inner();
        self.describe_if_named(request.id)?;
        let holdings = match &self.standing {
            Standing::Copied(holdings) | Standing::Stopped { holdings, .. } => holdings.clone(),
            _ => self.running().map(|replica| {
                Holdings::of(&replica.host.log, &replica.host.state, replica.members())
            })?,
        };
        if holdings.members.is_empty() {
            return Err(precondition(
                "NO_DATA",
                "this replica holds no data to recover from; choose another",
            )
            .into());
        }
        if self.cluster_if_led().await.is_some() || self.any_has_leader(&holdings.members).await {
            let message =
                "the cluster still has a leader and a quorum; replace the lost members instead";
            return Err(precondition("HAS_QUORUM", message).into());
        }
        if !request.dry_run {
            self.place
                .dir
                .update(|identity| identity.reincarnate = true)
                .map_err(refusals::internal)?;
            self.restart.cancel();
        }
        let Holdings { last_log_index, last_write_unix_micros, .. } = holdings;
        let last_write_time = (last_write_unix_micros > 0)
            .then(|| (UNIX_EPOCH + Duration::from_micros(last_write_unix_micros)).into());
        Ok(Response::new(RecoverResponse { last_log_index, last_write_time }))
    }

    type BackupStream = BoxStream<'static, Result<BackupResponse, Status>>;

    async fn backup(&self, _: Request<BackupRequest>) -> Answer<Self::BackupStream> {
        let replica = self.running()?;
        let GetClusterResponse { applied_index, incarnation, .. } = self.cluster().await?;
        let export = replica.export(applied_index, incarnation, Duration::from_secs(10)).await;
        let export = export.ok_or_else(|| {
            precondition(
                "NOT_CAUGHT_UP",
                "this replica is behind the leader; take the backup from another",
            )
        })?;
        let estimated_bytes = export.estimated_bytes;
        let pieces = unless_stalled(export.pieces)
            .map(move |piece| piece.map(|data| BackupResponse { data, estimated_bytes }));
        Ok(Response::new(pieces.boxed()))
    }
}
