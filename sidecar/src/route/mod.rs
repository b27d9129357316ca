//! Carrying a task to the leader, wherever it is, and again to the next one if that one is lost.
//!
//! A call keeps its session and sequence through every attempt, and the engine answers a repeat
//! from its record, so a call takes effect once.

mod detour;
mod finder;
mod link;
mod search;
mod service;

use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Duration;

use inorder_engine::STEPS_CHANGING;
use inorder_proto::internal::v1::call::Command;
use inorder_proto::internal::v1::{
    Account, Call, Outcome, Query, Refusal, Reply, Task, Withdraw, outcome, query, reply, task,
};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::finder::{follow_raft, through_fellows};
use self::link::{Link, Way};
pub use self::search::search_from;
pub use self::service::ForwardApi;
use crate::leader::Leader;
use crate::reporting::refusals;
use crate::seam::ambient;

/// How long a call waits for a leader.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long calls in progress may take once the sidecar has been told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const STEPS_CHANGING_PAUSE: Duration = Duration::from_millis(50);
/// Each holds its task for up to [`PATIENCE`] while there is no leader.
const WITHDRAWALS_MAX: usize = 20_000;

#[derive(Clone)]
pub enum Route {
    Here(Arc<Leader>),
    There(Arc<Link>),
}

impl Route {
    fn closed(&self) -> &CancellationToken {
        match self {
            Route::Here(leader) => &leader.closed,
            Route::There(link) => &link.closed,
        }
    }

    async fn perform(&self, task: Task) -> Outcome {
        match self {
            Route::Here(leader) => leader.perform(task).await,
            Route::There(link) => link.perform(task).await,
        }
    }
}

/// Holds the way to the leader while there is one.
pub type Routes = watch::Receiver<Option<Route>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Session {
    id: u64,
    sequence: u64,
}

pub struct Router {
    routes: Routes,
    /// Sessions with no call in progress. They are taken in the order of their ids, so the answers of
    /// calls that come together are stored together.
    idle: Mutex<BinaryHeap<Session>>,
    consumer: String,
    /// Cancelled when the sidecar stops: calls then wait for no message.
    pub draining: CancellationToken,
    withdrawals: TaskTracker,
}

impl Router {
    pub fn new(routes: Routes, consumer: String) -> Arc<Self> {
        let (idle, draining, withdrawals) = Default::default();
        Arc::new(Self { routes, idle, consumer, draining, withdrawals })
    }

    /// Ends long polls, and waits until the other calls have been `served`.
    pub async fn drain(&self, served: impl Future) {
        self.draining.cancel();
        let finished = async {
            served.await;
            self.withdrawals.close();
            self.withdrawals.wait().await;
        };
        if tokio::time::timeout(DRAIN_TIMEOUT, finished).await.is_err() {
            tracing::warn!("stopping with calls unanswered");
        }
    }

    pub fn has_leader(&self) -> bool {
        self.routes.borrow().as_ref().is_some_and(|route| !route.closed().is_cancelled())
    }

    pub fn is_on_detour(&self) -> bool {
        matches!(&*self.routes.borrow(), Some(Route::There(link)) if link.way == Way::Detour)
    }

    /// Gives `call` its session. If the future is dropped, or `accept` refuses the reply, the locks that the
    /// call took are freed.
    pub async fn call(
        self: &Arc<Self>,
        mut call: Box<Call>,
        accept: impl FnOnce(&reply::Kind) -> Result<(), Refusal>,
    ) -> Result<reply::Kind, Refusal> {
        let wait = match &call.command {
            Some(Command::Receive(request)) => duration(request.wait),
            _ => Duration::ZERO,
        };
        let session = self
            .idle
            .lock()
            .pop()
            .unwrap_or_else(|| Session { id: ambient::random(), sequence: 0 });
        let locks = takes_locks(&call);
        let caller = if locks { call.caller.clone() } else { None };
        let mut turn = Turn { router: self, session, caller, may_hold_locks: false };
        turn.number(&mut call);
        let is_noted = matches!(
            call.command,
            Some(Command::Cancel(_) | Command::Repair(_) | Command::ChangeQueue(_))
        );
        if locks || is_noted {
            call.default_consumer.clone_from(&self.consumer);
        }
        inorder_engine::validate(&call)?;
        turn.may_hold_locks = locks;
        let mut task = task::Kind::Call(call);
        let give_up = Instant::now() + PATIENCE;
        let outcome = loop {
            let outcome = self.carry(&task, wait).await?;
            let task::Kind::Call(call) = &mut task else { unreachable!("it was made a call") };
            if !is_refused_as(&outcome, STEPS_CHANGING) || Instant::now() >= give_up {
                break outcome;
            }
            // The session would give the same sequence the same refusal.
            turn.number(call);
            sleep(STEPS_CHANGING_PAUSE).await;
        };
        let reply = reply_of(outcome).inspect_err(|_| turn.may_hold_locks = false)?;
        accept(&reply)?;
        turn.may_hold_locks = false;
        Ok(reply)
    }

    pub async fn query(
        &self,
        kind: query::Kind,
        caller: Option<Account>,
    ) -> Result<reply::Kind, Refusal> {
        let wait = if let query::Kind::Get(request) = &kind {
            duration(request.wait)
        } else {
            Duration::ZERO
        };
        let query = Query { kind: Some(kind), caller };
        reply_of(self.carry(&task::Kind::Query(query.into()), wait).await?)
    }

    pub async fn cluster_task(&self, kind: task::Kind) -> Result<outcome::Kind, Refusal> {
        match self.carry(&kind, Duration::ZERO).await? {
            reply @ outcome::Kind::Reply(_) => {
                reply_of(reply).and(Err(refusals::unexpected_outcome()))
            }
            outcome => Ok(outcome),
        }
    }

    async fn carry(&self, kind: &task::Kind, wait: Duration) -> Result<outcome::Kind, Refusal> {
        let now = Instant::now();
        let (mut wait_until, mut give_up) = (now + wait, now + PATIENCE);
        let mut repeat = false;
        loop {
            let route = timeout_at(give_up, open_route(&self.routes))
                .await
                .map_err(|_| refusals::no_quorum())?;
            let began = Instant::now();
            let wait = wait_until.saturating_duration_since(began);
            let task =
                Task { kind: Some(kind.clone()), wait_micros: wait.as_micros() as u64, repeat };
            let attempt = timeout_at(give_up + wait, route.perform(task));
            let outcome = tokio::select! {
                biased;
                outcome = attempt => outcome.map_err(|_| refusals::no_quorum())?,
                () = self.draining.cancelled(), if !wait.is_zero() => {
                    wait_until = Instant::now();
                    Outcome::default()
                }
            };
            // "Nothing was changed" would not be true of an earlier attempt.
            match outcome.kind {
                Some(outcome) if !(repeat && is_refused_as(&outcome, refusals::OVERLOADED)) => {
                    return Ok(outcome);
                }
                _ => repeat = true,
            }
            // Time spent waiting for a message was not spent without a leader.
            give_up += began.elapsed().min(wait);
            if !route.closed().is_cancelled() {
                sleep(Duration::from_millis(5)).await;
            }
            if Instant::now() >= give_up {
                return Err(refusals::no_quorum());
            }
        }
    }
}

pub fn takes_locks(call: &Call) -> bool {
    match &call.command {
        Some(Command::Receive(_)) => true,
        Some(Command::Settle(request)) => request.then_receive.is_some(),
        Some(Command::Commit(request)) => request.then_receive.is_some(),
        _ => false,
    }
}

async fn open_route(routes: &Routes) -> Route {
    let mut routes = routes.clone();
    let open =
        routes.wait_for(|route| route.as_ref().is_some_and(|route| !route.closed().is_cancelled()));
    match open.await.ok().and_then(|route| route.clone()) {
        Some(route) => route,
        None => std::future::pending().await,
    }
}

/// One call's use of a session.
struct Turn<'a> {
    router: &'a Arc<Router>,
    session: Session,
    /// For a Withdraw.
    caller: Option<Account>,
    /// Locks may have been granted that the caller will never see.
    may_hold_locks: bool,
}

impl Turn<'_> {
    fn number(&mut self, call: &mut Call) {
        self.session.sequence += 1;
        (call.session, call.sequence) = (self.session.id, self.session.sequence);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if !self.may_hold_locks || self.router.withdrawals.len() >= WITHDRAWALS_MAX {
            return self.router.idle.lock().push(self.session);
        }
        let (command, caller) = (Some(Command::Withdraw(Withdraw {})), self.caller.take());
        let mut call = Box::new(Call { command, caller, ..Call::default() });
        self.number(&mut call);
        let (router, session) = (self.router.clone(), self.session);
        ambient::spawn(self.router.withdrawals.track_future(async move {
            // If this fails too, the locks expire.
            _ = router.carry(&task::Kind::Call(call), Duration::ZERO).await;
            router.idle.lock().push(session);
        }));
    }
}

/// The engine refuses a bad one.
fn duration(wait: Option<prost_types::Duration>) -> Duration {
    // Converting the most negative duration overflows.
    let wait = wait.filter(|wait| wait.seconds >= 0).and_then(|wait| Duration::try_from(wait).ok());
    wait.unwrap_or_default().min(inorder_engine::limits::WAIT_MAX)
}

fn reply_of(outcome: outcome::Kind) -> Result<reply::Kind, Refusal> {
    match outcome {
        outcome::Kind::Reply(Reply { kind: Some(reply::Kind::Refusal(refusal)) }) => Err(refusal),
        outcome::Kind::Reply(Reply { kind: Some(kind) }) => Ok(kind),
        _ => Err(refusals::unexpected_outcome()),
    }
}

fn is_refused_as(outcome: &outcome::Kind, reason: &str) -> bool {
    let outcome::Kind::Reply(Reply { kind: Some(reply::Kind::Refusal(refusal)) }) = outcome else {
        return false;
    };
    refusal.reason == reason
}
