//! What only the leader does: log calls, hold waiting receivers, fire timers and schedules, answer
//! reads and change the membership.
//!
//! A [`Leader`] lasts while this replica leads and hears from a quorum. When it closes it drops
//! every task unanswered, and the sidecars that took them ask the next one.

mod backlog;
mod membership;
mod proposer;
mod reads;
mod schedules;
mod status;
mod tasks;
mod time_of_day;
mod upkeep;
mod versions;
mod waiters;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use inorder_proto::features;
use inorder_proto::internal::v1::{Call, Outcome, Refusal, Reply, Task, call, outcome, task};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::proposer::{Input, Job, Proposer};
use self::reads::Watchers;
pub use self::tasks::{is_application_task, is_known};
use crate::raft::{LEASE, Replica, Term};
use crate::reporting::metrics::Metrics;
use crate::reporting::refusals;
use crate::seam::ambient;

/// Holds the [`Leader`] while there is one on this replica.
pub type Office = watch::Receiver<Option<Arc<Leader>>>;

pub struct Leader {
    replica: Replica,
    inputs: mpsc::UnboundedSender<Input>,
    watchers: Arc<Watchers>,
    /// What was committed a moment ago. A member that has this much has caught up.
    recent_end: AtomicU64,
    changing_members: tokio::sync::Mutex<()>,
    /// Set while applications must wait for the first Apply.
    awaits_apply: AtomicBool,
    pub closed: CancellationToken,
}

/// Why a task has no result.
enum Failure {
    Refused(Refusal),
    /// It may or may not have taken effect; the next leader will know.
    Dropped,
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

fn dropped<E>(_: E) -> Failure {
    Failure::Dropped
}

impl Leader {
    pub async fn perform(&self, task: Task) -> Outcome {
        // Pinned here, or the future would hold two copies of it.
        let performing = pin!(self.try_perform(task));
        match self.closed.run_until_cancelled(performing).await {
            Some(Ok(kind)) => Outcome { kind: Some(kind) },
            Some(Err(Failure::Refused(refusal))) => refusals::outcome(refusal),
            Some(Err(Failure::Dropped)) | None => Outcome::default(),
        }
    }

    async fn try_perform(&self, task: Task) -> Result<outcome::Kind, Failure> {
        use outcome::Kind::{Cluster, Number, Reply};
        let wait = Duration::from_micros(task.wait_micros).min(inorder_engine::limits::WAIT_MAX);
        let kind = task.kind.filter(is_known).ok_or_else(refusals::unknown_call)?;
        if is_application_task(&kind) && self.awaits_apply() {
            return Err(refusals::not_applied().into());
        }
        if let Some(feature) = features::of_task(&kind) {
            Box::pin(self.require(feature)).await?;
        }
        // The rare tasks are boxed, to keep the future of every call small.
        Ok(match kind {
            task::Kind::Call(call) => Reply(self.call(call, wait, task.repeat).await?),
            task::Kind::Query(query) => Reply(Box::pin(self.query(*query, wait)).await?),
            task::Kind::GetCluster(_) => Cluster(Box::pin(self.get_cluster()).await?.into()),
            task::Kind::AddLearner(request) => Number(Box::pin(self.add_learner(request)).await?),
            task::Kind::Promote(request) => Number(Box::pin(self.promote(request)).await?),
            task::Kind::RemoveMember(request) => {
                Number(Box::pin(self.remove_member(request, task.repeat)).await?)
            }
            task::Kind::Transfer(request) => Number(Box::pin(self.transfer(request)).await?),
            task::Kind::Audit(_) => Number(self.audit().await?),
        })
    }

    fn awaits_apply(&self) -> bool {
        if self.awaits_apply.load(Ordering::Relaxed)
            && self.replica.host.state.read(|engine, store| engine.has_definitions(store))
        {
            self.awaits_apply.store(false, Ordering::Relaxed);
        }
        self.awaits_apply.load(Ordering::Relaxed)
    }

    async fn call(
        &self,
        mut call: Box<Call>,
        wait: Duration,
        repeat: bool,
    ) -> Result<Reply, Failure> {
        inorder_engine::validate(&call)?;
        call.fingerprint =
            call.command.as_ref().map(inorder_engine::fingerprint).unwrap_or_default();
        if call.caller.is_some() {
            self.replica.host.state.read(|engine, store| engine.admit(store, &call))?;
        }
        if let Some(call::Command::Apply(apply)) = &call.command {
            apply.definitions.as_ref().map_or(Ok(()), schedules::check)?;
        }
        let polls =
            wait.is_zero() && !repeat && matches!(call.command, Some(call::Command::Receive(_)));
        if polls
            && self.has_nothing_for(&call)
            && Box::pin(self.still_has_nothing_for(&call)).await?
        {
            return Ok(waiters::no_deliveries());
        }
        let (reply, replied) = oneshot::channel();
        let wait_until = (!wait.is_zero()).then(|| Instant::now() + wait);
        self.inputs.send(Input::Call(Job::new(call, wait_until, reply))).map_err(dropped)?;
        replied.await.map_err(dropped)
    }

    /// Returns the audit's index.
    async fn audit(&self) -> Result<u64, Failure> {
        let (done, index) = oneshot::channel();
        self.inputs.send(Input::Audit(done)).map_err(dropped)?;
        index.await.map_err(dropped)
    }
}

/// Opens and closes a [`Leader`] as this replica gains and loses the lead.
pub fn open_office(replica: Replica, metrics: Arc<Metrics>, await_apply: bool) -> Office {
    let (holder, office) = watch::channel(None);
    ambient::spawn(async move {
        let mut roles = replica.roles();
        while let Some(term) = roles.elected().await {
            tokio::select! {
                () = lead(&replica, term, &metrics, &holder, await_apply) => {}
                () = roles.deposed(term) => {}
            }
            if let Some(leader) = holder.send_replace(None) {
                leader.closed.cancel();
                tracing::info!(term = term.number(), "no longer leading");
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    });
    office
}

async fn lead(
    replica: &Replica,
    term: Term,
    metrics: &Arc<Metrics>,
    holder: &watch::Sender<Option<Arc<Leader>>>,
    await_apply: bool,
) {
    let watchers = Arc::new(Watchers::default());
    let Some(proposer) =
        Proposer::start(replica.clone(), term, metrics.clone(), watchers.clone()).await
    else {
        return;
    };
    let (inputs, inbox) = mpsc::unbounded_channel();
    let leader = Arc::new(Leader {
        replica: replica.clone(),
        inputs,
        watchers,
        recent_end: AtomicU64::new(0),
        changing_members: Default::default(),
        awaits_apply: await_apply.into(),
        closed: CancellationToken::new(),
    });
    leader.note_recent_end(replica.view().committed_end);
    holder.send_replace(Some(leader.clone()));
    tracing::info!(term = term.number(), "leading");
    // A task of its own, so that a call wakes nothing else. Closing the leader ends it.
    let proposing =
        ambient::spawn(leader.closed.clone().run_until_cancelled_owned(proposer.run(inbox)));
    tokio::select! {
        _ = proposing => {}
        () = leader.upkeep() => {}
        () = leader.keep_schedules() => {}
        () = quorum_lost(replica) => {}
    }
}

async fn quorum_lost(replica: &Replica) {
    // A new leader has not been answered yet.
    tokio::time::sleep(crate::seam::pace::stretched(LEASE / 4) + 2 * crate::seam::pace::delay())
        .await;
    loop {
        crate::time::beat::next(LEASE / 3).await;
        if !replica.has_quorum() {
            return;
        }
    }
}
