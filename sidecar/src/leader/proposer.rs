//! Gathers calls into log entries, and logs an entry when a timer is due.
//!
//! Only a few entries are in flight at once. Calls that arrive meanwhile share the next, so
//! batches grow with the load and a lone call waits for nothing.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};
use inorder_engine::{Applied, Weight};
use inorder_proto::internal::v1::call::Command;
use inorder_proto::internal::v1::{Batch, Call, Reply, reply};
use inorder_proto::v1::ReceiveRequest;
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::backlog::{Backlog, Lane};
use super::reads::Watchers;
use super::waiters::Waiters;
use crate::raft::{Replica, Term, Written};
use crate::reporting::metrics::Metrics;
use crate::reporting::refusals;
use crate::seam::ambient;

/// Past this many in flight, an entry leaves only once it is half full.
const LIGHT_ENTRIES_MAX: usize = 2;
const ENTRIES_IN_FLIGHT_MAX: usize = 8;
/// Enough to keep a leader busy. The rest wait in the backlog, where workers can still go first.
const CALLS_IN_FLIGHT_MAX: usize = 384;
/// Far below what the log lets go unsynced, so that large calls alone never make Raft wait for it.
const IN_FLIGHT_BYTES_MAX: usize = 8 << 20;

pub enum Input {
    Call(Job),
    Audit(oneshot::Sender<u64>),
    RaiseEngineVersion(u32),
    /// An entry even if there is no call, for what every entry says.
    Entry,
}

pub struct Job {
    pub call: Box<Call>,
    /// Set on a Receive that waits.
    pub wait_until: Option<Instant>,
    pub reply: oneshot::Sender<Reply>,
    /// Its place among the waiters of its queue, kept if it comes back empty.
    pub ticket: u64,
}

impl Job {
    pub fn new(
        call: Box<Call>,
        wait_until: Option<Instant>,
        reply: oneshot::Sender<Reply>,
    ) -> Self {
        Self { call, wait_until, reply, ticket: 0 }
    }

    pub fn receive(&self) -> Option<&ReceiveRequest> {
        match &self.call.command {
            Some(Command::Receive(request)) => Some(request),
            _ => None,
        }
    }

    fn lane(&self) -> Lane {
        match &self.call.command {
            Some(Command::Receive(_) | Command::Settle(_) | Command::Withdraw(_)) => Lane::Workers,
            Some(Command::Commit(commit)) if !commit.settlements.is_empty() => Lane::Workers,
            _ => Lane::Others,
        }
    }

    pub fn refuse_as_overloaded(self, what: &str) {
        _ = self.reply.send(Reply { kind: Some(reply::Kind::Refusal(refusals::overloaded(what))) });
    }
}

/// An entry on its way through the log.
struct Proposal {
    jobs: Vec<Job>,
    audits: Vec<oneshot::Sender<u64>>,
    weight: Weight,
}

pub struct Proposer {
    replica: Replica,
    term: Term,
    metrics: Arc<Metrics>,
    watchers: Arc<Watchers>,
    waiters: Waiters,
    backlog: Backlog<Job>,
    audits: Vec<oneshot::Sender<u64>>,
    raise_engine_version: u32,
    owes_entry: bool,
    /// Engine time at which the next timer is due.
    next_due: Option<u64>,
    in_flight: FuturesOrdered<BoxFuture<'static, (Proposal, Written)>>,
    in_flight_weight: Weight,
    in_flight_calls: usize,
    /// By the state, as of the last entry that was applied.
    owed_copies: usize,
}

impl Proposer {
    /// Returns once the state holds all that earlier leaders committed, and this leader's first batch.
    pub async fn start(
        replica: Replica,
        term: Term,
        metrics: Arc<Metrics>,
        watchers: Arc<Watchers>,
    ) -> Option<Self> {
        replica.take_over(term).await?;
        let raise_engine_version = replica.first_engine_version().await;
        replica.agree_on_time_of_day();
        replica.host.clock.lead(replica.host.state.read(|engine, _| engine.now()));
        let mut proposer = Self {
            waiters: Waiters::new(replica.host.clone()),
            replica,
            term,
            metrics,
            watchers,
            backlog: Backlog::new(),
            audits: Vec::new(),
            raise_engine_version,
            owes_entry: false,
            next_due: None,
            in_flight: FuturesOrdered::new(),
            in_flight_weight: Weight::default(),
            in_flight_calls: 0,
            owed_copies: 0,
        };
        proposer.propose(true).await?;
        let (proposal, written) = proposer.in_flight.next().await?;
        proposer.finish(proposal, written?);
        Some(proposer)
    }

    /// Ends when an entry is refused, as it is once this replica no longer leads.
    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Input>) -> Option<()> {
        let mut alarm = Box::pin(tokio::time::sleep(Duration::ZERO));
        loop {
            tokio::select! {
                biased;
                Some((proposal, written)) = self.in_flight.next() => self.finish(proposal, written?),
                input = inbox.recv() => self.take(input?),
                () = &mut alarm => {}
            }
            while let Ok(input) = inbox.try_recv() {
                self.take(input);
            }
            self.waiters.expire();
            while self.has_room() {
                let woken = self.waiters.wake();
                self.enqueue(Lane::Workers, woken);
                if !self.has_work() {
                    break;
                }
                self.propose(false).await?;
            }
            let wake_at = self.next_alarm();
            if wake_at < alarm.deadline() || alarm.is_elapsed() {
                alarm.as_mut().reset(wake_at);
            }
        }
    }

    fn take(&mut self, input: Input) {
        let job = match input {
            Input::Call(job) => job,
            Input::Audit(done) => return self.audits.push(done),
            Input::RaiseEngineVersion(version) => return self.raise_engine_version = version,
            Input::Entry => return self.owes_entry = true,
        };
        // A session has one call at a time, so this one replaces any that still waits.
        self.waiters.replace(&job.call);
        let frees_work =
            matches!(job.call.command, Some(Command::Settle(_) | Command::Withdraw(_)));
        let (lane, weight) = (job.lane(), self.weigh(&job));
        if !self.backlog.has_room_for(weight) && !frees_work {
            return job.refuse_as_overloaded("writes");
        }
        let expected = self.waiters.expect_sends(&job.call);
        if let Some(job) = self.waiters.admit(job) {
            self.backlog.push(lane, job, weight);
        }
        // In the sender's lane, or they would pass the messages that they are to get.
        self.enqueue(lane, expected);
    }

    fn weigh(&self, job: &Job) -> Weight {
        self.replica.host.state.read(|engine, store| engine.weight(store, &job.call))
    }

    fn enqueue(&mut self, lane: Lane, jobs: impl IntoIterator<Item = Job>) {
        for job in jobs {
            let weight = self.weigh(&job);
            self.backlog.push(lane, job, weight);
        }
    }

    fn has_room(&self) -> bool {
        let is_heavy = self.backlog.fills_half_an_entry();
        let entries_max = if is_heavy { ENTRIES_IN_FLIGHT_MAX } else { LIGHT_ENTRIES_MAX };
        self.in_flight.len() < entries_max
            && self.in_flight_calls < CALLS_IN_FLIGHT_MAX
            && self.in_flight_weight.bytes < IN_FLIGHT_BYTES_MAX
    }

    fn all_owed_copies(&self) -> usize {
        self.owed_copies + self.in_flight_weight.owed_copies
    }

    fn has_work(&self) -> bool {
        // Any entry fires timers, so one in flight may already have fired this one.
        let timer_due = self.in_flight.is_empty()
            && self.next_due.is_some_and(|due| due <= self.replica.host.clock.time_micros());
        self.backlog.has_entry(self.all_owed_copies())
            || !self.audits.is_empty()
            || self.raise_engine_version > 0
            || self.owes_entry
            || timer_due
    }

    fn next_alarm(&self) -> Instant {
        const LONGEST: Duration = Duration::from_secs(3600);
        let due = self.next_due.filter(|_| self.in_flight.is_empty());
        let until_due = due.map(|due| {
            Duration::from_micros(due.saturating_sub(self.replica.host.clock.time_micros()))
        });
        let timer = Instant::now() + until_due.unwrap_or(LONGEST).min(LONGEST);
        self.waiters.next_deadline().map_or(timer, |deadline| deadline.min(timer))
    }

    async fn propose(&mut self, new_leader: bool) -> Option<()> {
        self.owes_entry = false;
        let (mut jobs, weight) = self.backlog.next_entry(self.all_owed_copies());
        self.in_flight_calls += jobs.len();
        self.in_flight_weight.bytes += weight.bytes;
        self.in_flight_weight.owed_copies += weight.owed_copies;
        let now = self.replica.host.clock.now();
        let batch = Batch {
            time_micros: now.time_micros,
            unix_micros: now.unix_micros,
            new_leader,
            disk_full: self.replica.host.any_disk_full(),
            // A Receive is kept, since it may have to wait again.
            calls: jobs
                .iter_mut()
                .map(|job| {
                    if job.receive().is_some() {
                        Call::clone(&job.call)
                    } else {
                        std::mem::take(&mut *job.call)
                    }
                })
                .collect(),
            engine_version: std::mem::take(&mut self.raise_engine_version),
            audit: !self.audits.is_empty(),
        };
        self.metrics.entry_calls.observe(jobs.len() as f64);
        let written = self.replica.propose(self.term, batch.encode_to_vec().into()).await?;
        let proposal = Proposal { jobs, audits: std::mem::take(&mut self.audits), weight };
        self.in_flight.push_back(written.map(|written| (proposal, written)).boxed());
        if self.in_flight.len() == 1 {
            // Once the entry has left there is nothing to do but wait, so the disk is read meanwhile.
            tokio::task::yield_now().await;
            self.replica.host.state.read(|engine, store| engine.expect(store, &batch.calls));
        }
        Some(())
    }

    fn finish(&mut self, proposal: Proposal, (index, applied): (u64, Applied)) {
        self.in_flight_calls -= proposal.jobs.len();
        self.in_flight_weight.bytes -= proposal.weight.bytes;
        self.in_flight_weight.owed_copies -= proposal.weight.owed_copies;
        // Counted first, so that a caller who scrapes after its answer sees its own call.
        self.metrics.count(&applied.events);
        for (job, reply) in proposal.jobs.into_iter().zip(applied.replies) {
            let again = self.waiters.answer(job, reply);
            self.enqueue(Lane::Workers, again);
        }
        proposal.audits.into_iter().for_each(|done| _ = done.send(index));
        self.waiters.note_changes(&applied.woken);
        self.watchers.notify(&applied.ended);
        self.replica.host.state.read(|engine, _| {
            (self.next_due, self.owed_copies) = (engine.next_due(), engine.owed_copies());
            self.watchers.note_paid(engine.paid_id());
        });
    }
}

impl Drop for Proposer {
    /// An entry still in the log may yet be applied here, and no other replica would count it.
    fn drop(&mut self) {
        let (mut in_flight, metrics) = (std::mem::take(&mut self.in_flight), self.metrics.clone());
        ambient::spawn(async move {
            while let Some((_, Some((_, applied)))) = in_flight.next().await {
                metrics.count(&applied.events);
            }
        });
    }
}
