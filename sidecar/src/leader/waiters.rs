//! Receives that wait. They stay out of the log until their queue has something for them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use inorder_proto::internal::v1::call::Command;
use inorder_proto::internal::v1::{Call, Reply, reply};
use inorder_proto::v1::{ReceiveRequest, ReceiveResponse};
use tokio::time::Instant;

use super::proposer::Job;
use crate::raft::Host;

const WAITERS_MAX: usize = 50_000;

pub fn no_deliveries() -> Reply {
    Reply { kind: Some(reply::Kind::Receive(ReceiveResponse::default())) }
}

/// The receivers of one queue.
#[derive(Default)]
struct Receivers {
    /// Sessions by ticket: first come, first served.
    sessions: BTreeMap<u64, u64>,
    /// How many of them hold locks, and so may get something when nothing is ready.
    holding_locks: usize,
    /// How many messages the receives now in the log may take.
    claimed: u64,
}

pub struct Waiters {
    host: Arc<Host>,
    by_session: BTreeMap<u64, Job>,
    by_queue: BTreeMap<String, Receivers>,
    deadlines: BTreeSet<(Instant, u64)>,
    /// Queues whose waiters need another look.
    changed: BTreeSet<String>,
    last_ticket: u64,
}

fn request(job: &Job) -> &ReceiveRequest {
    job.receive().expect("only a Receive waits")
}

fn appetite(job: &Job) -> u64 {
    request(job).max_messages.max(1).into()
}

impl Waiters {
    pub fn new(host: Arc<Host>) -> Self {
        let (by_session, by_queue, deadlines, changed) = Default::default();
        Self { host, by_session, by_queue, deadlines, changed, last_ticket: 0 }
    }

    /// Returns the job if it belongs in the log now.
    pub fn admit(&mut self, mut job: Job) -> Option<Job> {
        if job.receive().is_none() {
            return Some(job);
        }
        self.last_ticket += 1;
        job.ticket = self.last_ticket;
        let is_next = |count| match self.by_queue.get(&request(&job).queue) {
            Some(receivers) => receivers.sessions.is_empty() && count > receivers.claimed,
            None => count > 0,
        };
        if job.wait_until.is_none() || self.available(&job).is_none_or(is_next) {
            return Some(self.claim(job));
        }
        if self.by_session.len() >= WAITERS_MAX {
            job.refuse_as_overloaded("waiting receives");
            return None;
        }
        self.park(job);
        None
    }

    /// Drops the waiter that `call` supersedes.
    pub fn replace(&mut self, call: &Call) {
        if self.by_session.get(&call.session).is_some_and(|job| job.call.sequence <= call.sequence)
        {
            self.unpark(call.session);
        }
    }

    /// The waiters that will probably get what `call` sends. Logged right behind it, they share
    /// its entry and its fsync; one that gets nothing simply waits again.
    pub fn expect_sends(&mut self, call: &Call) -> Vec<Job> {
        let mut jobs = Vec::new();
        let mut expect = |queue: &str, count: usize| {
            let mut taken = 0;
            while taken < count as u64
                && let Some(&session) = self
                    .by_queue
                    .get(queue)
                    .and_then(|receivers| receivers.sessions.values().next())
            {
                if let Some(job) = self.unpark(session).filter(|job| !job.reply.is_closed()) {
                    taken += appetite(&job);
                    jobs.push(self.claim(job));
                }
            }
        };
        match &call.command {
            Some(Command::Send(send)) => expect(&send.queue, send.messages.len()),
            Some(Command::Commit(commit)) => {
                commit.sends.iter().for_each(|s| expect(&s.queue, s.messages.len()))
            }
            _ => {}
        }
        jobs
    }

    /// Answers a job that went through the log, or lets it wait on. Returns a job to log next.
    pub fn answer(&mut self, job: Job, reply: Reply) -> Option<Job> {
        let Some(receive) = job.receive() else {
            _ = job.reply.send(reply);
            return None;
        };
        self.with_receivers(&receive.queue, |receivers| receivers.claimed -= appetite(&job));
        self.note_change(&receive.queue);
        let empty =
            matches!(&reply.kind, Some(reply::Kind::Receive(got)) if got.deliveries.is_empty());
        let (session, sequence) = (job.call.session, job.call.sequence);
        let successor = self.by_session.get(&session).map(|waiting| waiting.call.sequence);
        let waits_on =
            job.wait_until.is_some_and(|until| until > Instant::now()) && !job.reply.is_closed();
        // A repeated request id has had its answer, even if none of its locks is left.
        if empty && waits_on && successor.is_none() && self.available(&job).is_some() {
            self.park(job);
            return None;
        }
        _ = job.reply.send(reply);
        // The same call came again while it was in the log, and must get the same locks.
        if successor == Some(sequence) && !empty {
            return self.unpark(session).map(|repeat| self.claim(repeat));
        }
        None
    }

    pub fn note_changes(&mut self, queues: &[Arc<str>]) {
        queues.iter().for_each(|queue| self.note_change(queue));
    }

    fn note_change(&mut self, queue: &str) {
        if self.by_queue.contains_key(queue) && !self.changed.contains(queue) {
            self.changed.insert(queue.to_owned());
        }
    }

    /// Takes the waiters that the changed queues have something for.
    pub fn wake(&mut self) -> Vec<Job> {
        let mut jobs = Vec::new();
        for queue in std::mem::take(&mut self.changed) {
            for session in self.choose(&queue) {
                if let Some(job) = self.unpark(session).filter(|job| !job.reply.is_closed()) {
                    jobs.push(self.claim(job));
                }
            }
        }
        jobs
    }

    /// The sessions to take out of a queue's receivers: those to log, and those whose caller has gone.
    fn choose(&self, queue: &str) -> Vec<u64> {
        let Some(receivers) = self.by_queue.get(queue) else { return Vec::new() };
        let mut claimed = receivers.claimed;
        let mut chosen = Vec::new();
        // Otherwise a later waiter may get what an earlier one cannot.
        let are_alike = receivers.holding_locks == 0
            && !self.host.state.read(|engine, _| engine.has_suspects(queue));
        for &session in receivers.sessions.values() {
            let job = &self.by_session[&session];
            if job.reply.is_closed() {
                chosen.push(session);
                continue;
            }
            match self.available(job) {
                None => chosen.push(session),
                Some(count) if count > claimed => {
                    claimed += appetite(job);
                    chosen.push(session);
                }
                Some(_) if request(job).steps.is_empty() && are_alike => break,
                Some(_) => {}
            }
        }
        chosen
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    pub fn expire(&mut self) {
        while let Some(&(deadline, session)) = self.deadlines.first()
            && deadline <= Instant::now()
        {
            if let Some(job) = self.unpark(session) {
                _ = job.reply.send(no_deliveries());
            }
        }
    }

    fn available(&self, job: &Job) -> Option<u64> {
        let now = self.host.clock.now();
        self.host.state.read(|engine, store| engine.available(store, now, &job.call))
    }

    fn claim(&mut self, job: Job) -> Job {
        self.with_receivers(&request(&job).queue, |receivers| receivers.claimed += appetite(&job));
        job
    }

    fn park(&mut self, job: Job) {
        let session = job.call.session;
        // Only a stale repeat meets a waiter of its own session here.
        if self.by_session.contains_key(&session) {
            return;
        }
        self.with_receivers(&request(&job).queue, |receivers| {
            receivers.sessions.insert(job.ticket, session);
            receivers.holding_locks += usize::from(!request(&job).held_locks.is_empty());
        });
        self.note_change(&request(&job).queue);
        self.deadlines.extend(job.wait_until.map(|deadline| (deadline, session)));
        self.by_session.insert(session, job);
    }

    fn unpark(&mut self, session: u64) -> Option<Job> {
        let job = self.by_session.remove(&session)?;
        self.deadlines.remove(&(job.wait_until?, session));
        self.with_receivers(&request(&job).queue, |receivers| {
            receivers.sessions.remove(&job.ticket);
            receivers.holding_locks -= usize::from(!request(&job).held_locks.is_empty());
        });
        Some(job)
    }

    /// They are kept only while there are waiters or claims.
    fn with_receivers(&mut self, queue: &str, change: impl FnOnce(&mut Receivers)) {
        let receivers = match self.by_queue.get_mut(queue) {
            Some(receivers) => receivers,
            None => self.by_queue.entry(queue.to_owned()).or_default(),
        };
        change(receivers);
        if receivers.sessions.is_empty() && receivers.claimed == 0 {
            self.by_queue.remove(queue);
        }
    }
}
