//! What the clients asked and were told. The checker gets this and nothing else.

use std::ops::Range;
use std::time::Duration;

/// Since the run began, on the harness's monotonic clock.
pub type Time = Duration;

/// How long every lock is asked for.
pub const LOCK_DURATION: Duration = Duration::from_secs(2);
/// The first message of this key of [`Queue::Orders`] is rejected, and blocks it until the end.
pub const STUCK_KEY: u16 = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Queue {
    /// PerKey, for the transactional consumers.
    #[default]
    Orders,
    /// A PerKey workflow.
    Flow,
    /// BestEffort. A Commit sends one record here for each message or step that it completes, so
    /// the ledger shows which commits took effect, how often, and in what order.
    Ledger,
    /// Overflows, lets its messages expire, is never consumed, and is at last left out of the spec.
    Neglected,
}

impl Queue {
    /// How many commits finish one of its messages.
    pub fn steps(self) -> u8 {
        match self {
            Queue::Orders => 1,
            Queue::Flow => 3,
            Queue::Ledger | Queue::Neglected => 0,
        }
    }
}

/// Names a message by the call that sent it and its place in that call. It travels in the body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tag {
    /// An index into [`History::calls`].
    pub call: u32,
    pub index: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Outcome {
    Acknowledged,
    /// The caller was told that nothing changed.
    Refused,
    #[default]
    Unknown,
}

/// One request, with all of its tries.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// The node that was tried first.
    pub sidecar: usize,
    pub start: Time,
    pub end: Time,
    /// How long it asked to wait for a message.
    pub wait: Duration,
    /// Tries that ended with neither an answer nor a refusal.
    pub errors: u32,
    pub outcome: Outcome,
    pub sent: Sent,
    /// In a Commit, `sent` holds one ledger record for each of these.
    pub settled: Vec<Settled>,
    pub delivered: Vec<Delivered>,
}

#[derive(Clone, Debug, Default)]
pub struct Sent {
    pub queue: Queue,
    pub count: u32,
    /// From the receipts.
    pub ids: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Complete,
    Abandon { delay_millis: u32 },
    Release,
    Reject,
}

#[derive(Clone, Copy, Debug)]
pub struct Settled {
    pub lock: u64,
    pub action: Action,
    /// The answer said that this lock was lost or, in a Commit, that one of them was.
    pub lost: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stored {
    pub queue: Queue,
    pub id: u64,
    /// `None` if the body is none that a client made.
    pub tag: Option<Tag>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Delivered {
    pub message: Stored,
    pub key: u16,
    pub step: u8,
    pub attempt: u32,
    /// A hash of the token.
    pub lock: u64,
    /// A Commit stores its ledger record's tag as both the key's state and the step's output.
    pub key_state: Option<Tag>,
    /// Of the step before this one.
    pub output: Option<Tag>,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub calls: Vec<Call>,
    /// What [`Queue::Neglected`] held at the end.
    pub listed: Vec<Stored>,
    /// When the stuck key was about to be retried. Nothing else was left to deliver by then.
    pub unstuck: Option<Time>,
    /// The queues were emptied, so what no client saw does not exist.
    pub drained: bool,
    /// Each forced recovery, which releases every lock.
    pub recoveries: Vec<Range<Time>>,
    /// When a leader may have found no member that knew the time, and asked a wall clock that was wrong.
    pub wall_clock_readings: Vec<Range<Time>>,
}

impl History {
    pub fn may_have_skipped_time(&self, during: Range<Time>) -> bool {
        self.wall_clock_readings.iter().any(|it| it.start <= during.end && during.start <= it.end)
    }
}
