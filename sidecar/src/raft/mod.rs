//! This replica as a member of a Raft group: openraft's settings, network and housekeeping.

pub mod admission;
mod allowance;
mod appends;
mod compacting;
mod hearing;
mod leading;
mod memory;
mod network;
mod removal;
mod replay;
mod room;
mod round_trips;
mod service;
mod spare;
mod succession;
mod trimming;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use inorder_proto::internal::v1::{Identity, Report};
use openraft::async_runtime::WatchReceiver;
use openraft::raft::TransferLeaderRequest;
use openraft::{BasicNode, Config, RaftMetrics, SnapshotPolicy};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::allowance::Allowance;
use self::hearing::Hearing;
pub use self::leading::{MembershipEdit, Term, Written};
use self::memory::Memory;
use self::removal::Removal;
use self::round_trips::RoundTrips;
pub use self::service::RaftApi;
use self::view::RoleWatch;
use crate::raft_types::{LogId, Types, Vote};
use crate::seam::ambient;
use crate::seam::dial::{Channel, Network};
use crate::seam::pace;
use crate::storage::archive::Export;
use crate::storage::{DataDir, Log, Machine, SharedState};
use crate::time::clock::Clock;

/// A follower waits out the leader's lease, which is the maximum, and then its own timeout. A
/// silent leader is so replaced in 0.9 to 1.2 s, and in under 2 s even if a first round fails.
/// These are on the clock of [`pace`].
const ELECTION_TIMEOUT_MIN_MILLIS: u64 = 300;
const ELECTION_TIMEOUT_MAX_MILLIS: u64 = 600;
pub const LEASE: Duration = Duration::from_millis(ELECTION_TIMEOUT_MAX_MILLIS);
/// openraft wakes five times in each, which is most of what an idle replica costs.
const HEARTBEAT_MILLIS: u64 = 160;

/// What a replica is given to run on.
#[derive(Clone)]
pub struct Place {
    pub dir: Arc<DataDir>,
    pub network: Arc<dyn Network>,
    /// Empty if the peer port is bound to every interface and no address was given.
    pub address: String,
    /// The highest that it supports.
    pub engine_version: u32,
}

/// What the parts of one replica share.
pub struct Host {
    pub id: u64,
    pub place: Place,
    pub clock: Clock,
    pub log: Log,
    pub state: SharedState,
    memory: Memory,
    round_trips: RoundTrips,
    /// By address. Kept while this replica stands or leads, because openraft asks for a new client for
    /// every vote, and allows it less time than a handshake can take.
    channels: Mutex<BTreeMap<String, Channel>>,
    /// Cancelled once this replica takes no more part, and must be started again.
    withdrawn: CancellationToken,
    pub hearing: Hearing,
    pub removal: Removal,
    disk_full: AtomicBool,
    allowance: Allowance,
    /// The last answer of each member that this one has led.
    contacts: Mutex<BTreeMap<u64, Contact>>,
    /// When this replica last sent part of a snapshot.
    sent_snapshot: Mutex<Option<Instant>>,
    /// The log below this index is to be purged, whoever still needs it.
    purge_end: AtomicU64,
}

#[derive(Clone, Copy)]
pub struct Contact {
    pub at: Instant,
    pub report: Report,
}

impl Host {
    fn report(&self) -> Report {
        let (audited_index, audit_digest) = self.state.audited();
        let disk_full = self.disk_full.load(Ordering::Relaxed);
        Report {
            supported_engine_version: self.place.engine_version,
            disk_full,
            audited_index,
            audit_digest,
            replaying: self.is_replaying(),
            writes: self.log.writes(),
            unix_micros: ambient::unix_micros(),
        }
    }

    pub fn identity(&self) -> Identity {
        self.place.dir.identity()
    }

    /// Takes no more part, and leaves the reason for the next start to find.
    fn withdraw(&self, reason: impl FnOnce(&mut Identity)) {
        if let Err(error) = self.place.dir.update(reason) {
            tracing::warn!(%error, "cannot record that, so it will be found again");
        }
        self.withdrawn.cancel();
    }

    /// Whether Raft may be given what `leader` has sent, of which `ids` are the entries that it names.
    fn agrees_with(&self, leader: Vote, ids: impl Iterator<Item = LogId>) -> bool {
        if let Some(committed) = self.log.contradicted_by(leader, ids) {
            tracing::error!(
                index = committed.index,
                "the leader lacks a committed entry; stopping, to keep it"
            );
            self.withdraw(|identity| identity.contradicted_index = committed.index);
        }
        !self.withdrawn.is_cancelled()
    }

    pub fn contact(&self, id: u64) -> Option<Contact> {
        if id == self.id {
            return Some(Contact { at: Instant::now(), report: self.report() });
        }
        self.contacts.lock().get(&id).copied()
    }

    /// Here, or on a member that still answers.
    pub fn any_disk_full(&self) -> bool {
        let full = |contact: &Contact| contact.report.disk_full && contact.is_recent();
        self.disk_full.load(Ordering::Relaxed) || self.contacts.lock().values().any(full)
    }
}

impl Contact {
    pub fn is_recent(&self) -> bool {
        self.at.elapsed() < Duration::from_secs(2)
    }
}

#[derive(Clone)]
pub struct Replica {
    raft: openraft::Raft<Types, Machine>,
    roles: RoleWatch,
    pub host: Arc<Host>,
}

fn config() -> Config {
    Config {
        heartbeat_interval: HEARTBEAT_MILLIS,
        election_timeout_min: ELECTION_TIMEOUT_MIN_MILLIS,
        election_timeout_max: ELECTION_TIMEOUT_MAX_MILLIS,
        enable_pre_vote: Some(true),
        // A restarted leader could otherwise reuse the id of an entry that it sent and never synced.
        enable_leader_restore: Some(false),
        // A leader that can send but not hear must fall silent, or nobody would replace it.
        quorum_loss_probe_interval: Some(3 * ELECTION_TIMEOUT_MAX_MILLIS),
        // `trimming` decides both, by bytes.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX / 2,
        broadcast_submitted_on_append: Some(true),
        // Each commit during a replay queues here, and a full channel would stop votes and appends.
        state_machine_channel_size: Some(1 << 20),
        // A member that has just restarted may be needed for the quorum at once, and calls wait this out.
        backoff: Some("20ms 40ms ...100ms".into()),
        // A member that makes `room` has less than it had. `memory` stops one that has forgotten.
        allow_log_reversion: Some(true),
        // Until `hold_back_candidacy` allows it.
        enable_elect: false,
        ..Config::default()
    }
}

impl Replica {
    pub async fn start(place: Place, log: Log, machine: Machine) -> anyhow::Result<Self> {
        let host = Arc::new(Host {
            id: place.dir.identity().member_id,
            disk_full: place.dir.disk.volume()?.is_nearly_full(|| machine.shared().bytes()).into(),
            place,
            clock: Clock::default(),
            log: log.clone(),
            state: machine.shared(),
            memory: Memory::of(&log),
            round_trips: RoundTrips::default(),
            channels: Mutex::default(),
            withdrawn: CancellationToken::new(),
            hearing: Hearing::default(),
            removal: Removal::default(),
            allowance: Allowance::default(),
            contacts: Mutex::default(),
            sent_snapshot: Mutex::default(),
            purge_end: AtomicU64::new(0),
        });
        let network = network::Peers { host: host.clone() };
        let raft = openraft::Raft::new(host.id, config().validate()?.into(), network, log, machine)
            .await?;
        // Its first answer comes after it has published the membership, which is empty until then.
        raft.is_initialized().await?;
        let replica = Self { roles: RoleWatch::of(raft.server_metrics()), raft, host };
        ambient::spawn(replica.clone().keep_memory());
        replica.finish_founding().await?;
        ambient::spawn(replica.clone().keep_pace());
        ambient::spawn(trimming::run(replica.clone()));
        ambient::spawn(compacting::run(replica.clone()));
        ambient::spawn(replica.clone().hold_back_candidacy());
        ambient::spawn(replica.clone().watch_for_removal());
        Ok(replica)
    }

    /// Writes the first membership, if this replica was asked to found a cluster and has not yet.
    pub async fn finish_founding(&self) -> anyhow::Result<()> {
        let founders = self.host.identity().founders;
        if !founders.is_empty() && !self.raft.is_initialized().await? {
            let nodes =
                founders.into_iter().map(|member| (member.id, BasicNode::new(member.address)));
            self.raft.initialize(nodes.collect::<BTreeMap<_, _>>()).await?;
        }
        Ok(())
    }

    /// A copy: holding openraft's own would block it.
    fn metrics(&self) -> RaftMetrics<Types> {
        self.raft.metrics().borrow_watched().clone()
    }

    /// Ends when this replica must be started again, or with the reason that Raft has stopped by itself.
    pub async fn ending(&self, has_leader: impl Fn() -> bool) -> anyhow::Result<()> {
        let mut roles = self.roles();
        tokio::select! {
            () = self.host.withdrawn.cancelled() => Ok(()),
            () = self.watch_for_successor(has_leader) => unreachable!("it watches for ever"),
            () = async { while roles.next().await.is_some() {} } => {
                anyhow::bail!("Raft stopped: {:?}", self.metrics().running_state)
            }
        }
    }

    /// The state, once it holds the entry at `index`. `None` if that takes longer than `patience`.
    pub async fn export(&self, index: u64, incarnation: u64, patience: Duration) -> Option<Export> {
        self.raft
            .wait(Some(patience))
            .applied_index_at_least(Some(index), "an export")
            .await
            .ok()?;
        self.raft
            .with_state_machine(move |machine| Box::pin(machine.export(incarnation)))
            .await
            .ok()
    }

    /// Whether it has heard from a leader since it started, or is one.
    pub fn has_known_leader(&self) -> bool {
        !self.host.memory.is_alone() || self.raft.is_leader()
    }

    /// Whether it may vote, and has heard from no leader since it started.
    pub fn awaits_first_leader(&self) -> bool {
        self.host.memory.is_alone() && self.host.memory.cleared.is_cancelled()
    }

    /// Call it when the leader is known to be gone: its lease need not be waited out.
    ///
    /// A wrong guess is safe, since no read relies on a lease. For the rest of the term this member
    /// is quicker to stand, but the others still refuse its pre-vote while they hear the leader.
    pub async fn suspect_leader(&self, leader_id: u64) {
        const TURN: Duration = Duration::from_millis(40);
        let metrics = self.metrics();
        if metrics.current_leader != Some(leader_id) {
            return;
        }
        // Handing over to the dead leader itself ends its lease and starts no election.
        _ = self
            .raft
            .handle_transfer_leader(TransferLeaderRequest::new(metrics.vote, leader_id, None))
            .await;
        let mut others = metrics.membership_config.voter_ids().filter(|id| *id != leader_id);
        if let Some(rank) = others.position(|id| id == self.host.id).filter(|_| self.may_stand()) {
            // A round of voting takes an fsync at each end, and a second round would undo it.
            let turn = TURN.max(3 * pace::delay());
            tokio::time::sleep(TURN / 4 + turn * rank as u32).await;
            _ = self.raft.trigger().elect(true).await;
            tokio::time::sleep(turn).await;
        }
    }

    /// Stops taking part, and spares the next start a replay.
    pub async fn stop(&self) {
        let applied = self.metrics().last_applied;
        _ = self.raft.trigger().snapshot().await;
        let wait = self.raft.wait(Some(Duration::from_secs(2)));
        _ = wait.metrics(|metrics| metrics.snapshot >= applied, "the last flush").await;
        _ = self.raft.shutdown().await;
        self.save_memory().await;
    }
}
