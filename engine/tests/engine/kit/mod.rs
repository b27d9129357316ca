//! A leader and a follower on a fake clock.
//!
//! Every batch goes to both. The follower builds no replies and is loaded afresh for each batch,
//! and when a test ends the two must hold the same bytes. So each script also tests determinism.

mod build;
mod calls;
mod counting;

use std::panic::{AssertUnwindSafe, catch_unwind};

use inorder_engine::{Applied, ENGINE_VERSION, Engine, Event, MemoryStore, Now, Replies, Store};
use inorder_proto::internal::v1::call::Command;
use inorder_proto::internal::v1::{Account, Batch, Call, Query, Refusal, query, reply};

pub use build::*;
pub use calls::*;
pub use counting::Counting;
pub use inorder_proto::Code;
pub use inorder_proto::v1::settle_result::Status;
pub use inorder_proto::v1::*;

pub const SECOND: u64 = 1_000_000;
/// The wall clock at engine time 0.
pub const EPOCH: u64 = 1_800_000_000 * SECOND;

pub struct World {
    pub engine: Engine,
    pub store: Counting,
    follower: Option<MemoryStore>,
    pub now: Now,
    pub disk_full: bool,
    /// Who makes the calls.
    pub caller: Option<Account>,
    pub events: Vec<Event>,
    /// What the last batch reported.
    pub last: Applied,
    /// What the follower has applied.
    pub logged: Vec<Batch>,
}

impl World {
    pub fn new(queues: impl IntoIterator<Item = QueueDefinition>) -> Self {
        Self::at_version(ENGINE_VERSION, queues)
    }

    pub fn at_version(
        engine_version: u32,
        queues: impl IntoIterator<Item = QueueDefinition>,
    ) -> Self {
        Self::start(engine_version, Some(MemoryStore::default()), queues)
    }

    /// With no follower, for tests with much in them.
    pub fn alone(queues: impl IntoIterator<Item = QueueDefinition>) -> Self {
        Self::start(ENGINE_VERSION, None, queues)
    }

    fn start(
        engine_version: u32,
        follower: Option<MemoryStore>,
        queues: impl IntoIterator<Item = QueueDefinition>,
    ) -> Self {
        let store = Counting::default();
        let mut world = Self {
            engine: Engine::load(&store),
            store,
            follower,
            now: Now { time_micros: 0, unix_micros: EPOCH },
            disk_full: false,
            caller: None,
            events: Vec::new(),
            last: Applied::default(),
            logged: Vec::new(),
        };
        world.apply(Batch { new_leader: true, engine_version, ..Default::default() });
        world.define(queues).unwrap();
        world
    }

    pub fn apply(&mut self, batch: Batch) -> Vec<Result<reply::Kind, Refusal>> {
        let Now { time_micros, unix_micros } = self.now;
        let batch = Batch { time_micros, unix_micros, disk_full: self.disk_full, ..batch };
        if let Some(store) = &mut self.follower {
            self.logged.push(batch.clone());
            let applied = Engine::load(store).apply(store, batch.clone(), Replies::Skipped);
            assert!(
                applied.replies.is_empty() && applied.events.is_empty() && applied.ended.is_empty()
            );
        }
        let calls = batch.calls.len();
        self.last = self.engine.apply(&mut self.store, batch, Replies::Wanted);
        assert_eq!(self.last.replies.len(), calls);
        self.events.extend_from_slice(&self.last.events);
        self.last.replies.drain(..).map(|reply| split(reply.kind)).collect()
    }

    pub fn log(&mut self, call: Call) -> Result<reply::Kind, Refusal> {
        let call = Call { caller: self.caller.clone(), ..call };
        self.apply(Batch { calls: vec![call], ..Default::default() }).remove(0)
    }

    /// Logs a call that has no session.
    pub fn call<R: Request>(&mut self, request: R) -> Result<R::Response, Refusal> {
        self.log(numbered(0, 0, request.command())).map(R::response)
    }

    pub fn call_in<R: Request>(
        &mut self,
        session: u64,
        sequence: u64,
        request: R,
    ) -> Result<R::Response, Refusal> {
        self.log(numbered(session, sequence, request.command())).map(R::response)
    }

    pub fn ask<Q: Question>(&self, question: Q) -> Result<Q::Response, Refusal> {
        self.query(question.kind()).map(Q::response)
    }

    pub fn query(&self, kind: query::Kind) -> Result<reply::Kind, Refusal> {
        let query = Query { kind: Some(kind), caller: self.caller.clone() };
        assert_eq!(self.engine.owed_id(&self.store, &query), None, "a leader would wait");
        split(self.engine.query(&self.store, self.now, &query).kind)
    }

    /// Logs batches for as long as a leader would keep the question waiting, and returns how many.
    pub fn wait_to_ask(&mut self, question: impl Question) -> usize {
        let query = Query { kind: Some(question.kind()), caller: None };
        let owed_id = self.engine.owed_id(&self.store, &query).unwrap_or(0);
        let waits = |_: &usize| (self.engine.paid_id() < owed_id).then(|| self.tick()).is_some();
        (0..).take_while(waits).count()
    }

    pub fn available(&self, request: ReceiveRequest) -> Option<u64> {
        let call = Call { caller: self.caller.clone(), ..numbered(0, 0, request.command()) };
        self.engine.available(&self.store, self.now, &call)
    }

    pub fn weight(&self, request: impl Request) -> usize {
        self.engine.weight(&self.store, &numbered(0, 0, request.command())).bytes
    }

    pub fn next_due(&self) -> Option<u64> {
        self.engine.next_due()
    }

    pub fn tick(&mut self) {
        self.apply(Batch::default());
    }

    /// Moves the clocks and logs nothing, so timers lag.
    pub fn skip(&mut self, seconds: f64) {
        let micros = (seconds * SECOND as f64).round() as u64;
        self.now.time_micros += micros;
        self.now.unix_micros += micros;
    }

    /// Lets time pass as a leader does, logging a batch whenever one is due.
    pub fn pass(&mut self, seconds: f64) {
        let end = self.now.time_micros + (seconds * SECOND as f64).round() as u64;
        let skew = self.now.unix_micros - self.now.time_micros;
        for _ in 0..100_000 {
            let due = self.next_due().filter(|due| *due <= end);
            let time_micros = due.unwrap_or(end).max(self.now.time_micros);
            self.now = Now { time_micros, unix_micros: time_micros + skew };
            if due.is_none() {
                return;
            }
            self.tick();
        }
        panic!("batches that were due made no progress");
    }

    /// A replica that has just been loaded becomes the leader.
    pub fn elect(&mut self) {
        self.engine = Engine::load(&self.store);
        self.apply(Batch { new_leader: true, ..Default::default() });
    }

    /// The last member has been upgraded.
    pub fn upgrade(&mut self) {
        self.apply(Batch { engine_version: ENGINE_VERSION, ..Default::default() });
    }

    /// The leader's state is replaced by a copy of the follower's, made entry by entry.
    pub fn install_snapshot(&mut self) {
        let source = self.follower.as_ref().expect("there is a follower");
        self.store = Counting::default();
        for (key, value) in source.scan(&[], &[0xFF], usize::MAX) {
            self.store.insert(key, value);
        }
        self.engine = Engine::load(&self.store);
    }

    pub fn reincarnate(&mut self, incarnation: u64) {
        self.engine.reincarnate(&mut self.store, incarnation, self.now.unix_micros);
        if let Some(store) = &mut self.follower {
            Engine::load(store).reincarnate(store, incarnation, self.now.unix_micros);
        }
    }

    /// Expects a refusal, and that the store is left exactly as an empty batch leaves it.
    #[track_caller]
    pub fn refuses<R: Request>(&mut self, request: R, code: Code, reason: &str) -> String {
        self.tick();
        let before = self.store.inner.clone();
        let Err(refusal) = self.call(request) else { panic!("not refused") };
        assert_eq!(
            (Code::from(refusal.code), refusal.reason.as_str()),
            (code, reason),
            "{}",
            refusal.message
        );
        assert!(self.store.inner == before, "a refused call changed the store");
        assert!(self.last.events.is_empty() && self.last.ended.is_empty());
        refusal.message
    }

    pub fn assert_replicas_agree(&self) {
        assert!(
            self.follower.as_ref().is_none_or(|store| *store == self.store.inner),
            "the replicas differ"
        );
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.assert_replicas_agree();
        }
    }
}

/// Runs a trial for each seed, and names the one that fails. `INORDER_SEEDS=N` asks for a longer search.
pub fn for_seeds(count: u64, trial: impl Fn(u64)) {
    #[allow(clippy::disallowed_methods)]
    let count =
        std::env::var("INORDER_SEEDS").map_or(count, |count| count.parse().expect("a number"));
    for seed in 0..count {
        assert!(catch_unwind(AssertUnwindSafe(|| trial(seed))).is_ok(), "seed {seed} failed");
    }
}

pub fn numbered(session: u64, sequence: u64, command: Command) -> Call {
    Call {
        session,
        sequence,
        command: Some(command),
        default_consumer: "pod".into(),
        ..Call::default()
    }
}

fn split(kind: Option<reply::Kind>) -> Result<reply::Kind, Refusal> {
    match kind.expect("a reply has a kind") {
        reply::Kind::Refusal(refusal) => Err(refusal),
        kind => Ok(kind),
    }
}
