//! The engine as the sidecar sees it.

use inorder_proto::internal::v1::{Batch, Call, EngineRecord, Query, Refusal, Reply};
use inorder_proto::v1::{QueueDefinition, Schedule, State};

use crate::command::{Weight, once, owed, timers};
use crate::legacy::{self, Old};
use crate::limits::{FORGETS_MAX, LEADER_GRACE};
use crate::message::{lifecycle, room};
use crate::state::keys::{self, Timeline};
use crate::state::{Change, Memory, View, memos, queueset};
use crate::time::{LATEST, due_at, limit_micros};
use crate::{Applied, Now, Replies, Store};

/// More ids than the lost part of a cluster's history can have used, for when the clock is wrong.
const REINCARNATION_ID_SKIP: u64 = 1 << 40;
/// How far the wall clock may stray from the skew on record, in microseconds.
const SKEW_TOLERANCE: std::ops::RangeInclusive<i64> = -1_000..=50_000;

/// Between batches everything is in the store, so stored bytes never depend on when this was loaded.
pub struct Engine {
    memory: Memory,
}

impl Engine {
    pub fn load(store: &impl Store) -> Engine {
        Engine { memory: Memory::load(store) }
    }

    /// Does a bounded amount of the work that is due, then runs each call on its own, in order.
    pub fn apply(&mut self, store: &mut impl Store, mut batch: Batch, replies: Replies) -> Applied {
        advance_clocks(&mut self.memory.record, &batch);
        let mut change = Change::new(&mut self.memory, store, replies);
        queueset::note_disk(&mut change, batch.disk_full);
        if change.view().keeps(Old::NoHints) {
            batch.calls.iter_mut().for_each(legacy::as_received);
        }
        memos::forget_expired(&mut change, FORGETS_MAX);
        room::keep_under_ceiling(&mut change);
        owed::pay_some(&mut change);
        timers::fire_due(&mut change);
        for call in &batch.calls {
            let reply = once::call(&mut change, call);
            change.applied.replies.extend(reply);
        }
        if change.has_follow_up {
            change.list_deadlines();
            timers::fire_due(&mut change);
        }
        let forgets = 2 * change.memos_added;
        memos::forget_expired(&mut change, forgets);
        change.finish()
    }

    /// The last copy that a query would show and that is still owed. It must wait until
    /// [`Self::paid_id`] has come that far.
    pub fn owed_id(&self, store: &impl Store, query: &Query) -> Option<u64> {
        self.view(store, self.now()).owed_id(query.kind.as_ref()?)
    }

    pub fn paid_id(&self) -> u64 {
        self.memory.record.paid_id
    }

    /// Copies of notifications that were accepted, and that the next batches will store.
    pub fn owed_copies(&self) -> usize {
        self.memory.owed_copies()
    }

    /// A Get ignores a valid `wait`, and a Repair is always a dry run.
    pub fn query(&self, store: &impl Store, now: Now, query: &Query) -> Reply {
        self.view(store, now).query(query)
    }

    /// Refuses a call that its caller may not make, so that it need not be logged. Applying checks again.
    pub fn admit(&self, store: &impl Store, call: &Call) -> Result<(), Refusal> {
        self.view(store, self.now()).admit(call)
    }

    /// Tells the store what applying `calls` will look for.
    pub fn expect(&self, store: &impl Store, calls: &[Call]) {
        self.view(store, self.now()).expect_requests(calls);
    }

    /// About how much work applying a call would be.
    pub fn weight(&self, store: &impl Store, call: &Call) -> Weight {
        self.view(store, self.now()).weight(call)
    }

    /// For a Receive: about how many messages receives like it could lock now, and exactly 0 if none.
    /// `None` if it must be logged anyway: to be refused, to be answered again, to keep its
    /// subscription alive, or to get what that is owed.
    pub fn available(&self, store: &impl Store, now: Now, call: &Call) -> Option<u64> {
        self.view(store, now).available(call)
    }

    /// Whether what a queue has ready depends on which consumer asks.
    pub fn has_suspects(&self, queue: &str) -> bool {
        let number = self.memory.named.get(queue).or(self.memory.subscriptions.get(queue));
        number.is_some_and(|it| !self.memory.slot(*it).counters.tally.suspects_by_step.is_empty())
    }

    /// The engine time, maybe past, at which a batch would fire a timer or go on with other work.
    pub fn next_due(&self) -> Option<u64> {
        let timers = self.memory.due.first().map(|(time, _)| *time);
        let leaderless = self.memory.record.leaderless_micros;
        let idle = self.memory.idle.first().map(|(time, _)| time.saturating_add(leaderless));
        let time_of_day = self.next_time_of_day().map(|time| self.now().when(due_at(time)));
        let is_busy = self.memory.has_history_to_give() || !self.memory.debts.is_empty();
        [timers, idle, time_of_day, is_busy.then_some(0)].into_iter().flatten().min()
    }

    /// The same by the wall clock, which may jump to it sooner than [`Self::next_due`] expects.
    pub fn next_time_of_day(&self) -> Option<u64> {
        self.memory.times_of_day.first().map(|(time, _)| *time)
    }

    /// Each with the time, since 1970, up to which its due times have been dealt with.
    pub fn schedules(&self, store: &impl Store) -> impl Iterator<Item = (&Schedule, u64)> {
        self.memory.schedules.values().map(move |schedule| {
            let record = self.view(store, self.now()).schedule_record(&schedule.name);
            (schedule, record.done_unix_micros)
        })
    }

    /// The time of the last batch.
    pub fn now(&self) -> Now {
        let EngineRecord { time_micros, unix_micros, .. } = self.memory.record;
        Now { time_micros, unix_micros }
    }

    /// The engine version in force.
    pub fn version(&self) -> u32 {
        self.memory.record.version
    }

    /// Whether the whole QueueSet is.
    pub fn is_paused(&self) -> bool {
        self.memory.record.paused
    }

    /// Whether the last batch said that a volume is nearly full, so that one must say when none is.
    pub fn awaits_disk_space(&self) -> bool {
        self.memory.record.disk_full_at_bytes.is_some()
    }

    /// What the quota charges for all that is stored.
    pub fn stored_bytes(&self) -> u64 {
        self.memory.record.stored_bytes
    }

    /// About how much of that is in messages that are locked. It looks at every queue.
    pub fn locked_bytes(&self) -> u64 {
        let all = self.memory.slots.values().map(|slot| &slot.counters);
        all.map(|counters| counters.count(State::Locked) * counters.average_bytes()).sum()
    }

    /// 0: unlimited.
    pub fn quota_bytes(&self) -> u64 {
        self.memory.record.quota_bytes
    }

    pub fn queueset(&self) -> &str {
        &self.memory.queueset
    }

    /// Whether a QueueSet has ever been applied, even one with no queues.
    pub fn has_definitions(&self, store: &impl Store) -> bool {
        store.get(&keys::definitions()).is_some()
    }

    /// Queues and workflows by name, closed ones too, but no subscriptions.
    pub fn definitions(&self) -> impl Iterator<Item = &QueueDefinition> {
        self.memory.named.values().map(|number| self.memory.slot(*number).queue.definition())
    }

    /// For a restore or a forced recovery, outside the log. Pauses the QueueSet, skips ids forward
    /// and releases every lock, uncharged.
    ///
    /// Ids go on from the wall clock, which outruns them, so one backup restored twice repeats none.
    pub fn reincarnate(&mut self, store: &mut impl Store, incarnation: u64, unix_micros: u64) {
        let record = &mut self.memory.record;
        record.incarnation = incarnation;
        let is_clock_ahead = unix_micros > record.last_id.max(REINCARNATION_ID_SKIP);
        record.last_id =
            if is_clock_ahead { unix_micros } else { record.last_id + REINCARNATION_ID_SKIP };
        record.paused = true;
        let mut queues: Vec<_> =
            self.memory.slots.values().map(|slot| slot.queue.clone()).collect();
        queues.retain(|queue| !queue.record.removed);
        let mut change = Change::new(&mut self.memory, store, Replies::Skipped);
        for queue in queues {
            while let Some(id) = change.first_on(queue.number, Timeline::Lock) {
                let mut message = change.view().linked(&queue, id);
                message.note_outcome(&queue, false);
                lifecycle::release(&mut change, &queue, message);
            }
        }
        change.finish();
    }

    fn view<'a>(&'a self, store: &'a dyn Store, now: Now) -> View<'a> {
        let time_micros = now.time_micros.clamp(self.memory.record.time_micros, LATEST);
        View { memory: &self.memory, store, now: Now { time_micros, ..now } }
    }
}

fn advance_clocks(record: &mut EngineRecord, batch: &Batch) {
    let time_micros = batch.time_micros.clamp(record.time_micros, LATEST);
    if batch.new_leader {
        record.leaders += 1;
        record.leaderless_micros += time_micros - record.time_micros;
        record.grace_micros = time_micros + limit_micros(LEADER_GRACE);
    }
    record.time_micros = time_micros;
    record.unix_micros = batch.unix_micros.min(LATEST);
    record.version = record.version.max(batch.engine_version);
    let skew_micros = record.unix_micros as i64 - time_micros as i64;
    if Old::MonotonicTimesOfDay.is_kept_by(record.version)
        && !SKEW_TOLERANCE.contains(&(skew_micros - record.skew_micros))
    {
        record.skew_micros = skew_micros;
    }
    if record.seed == 0 && !Old::Undated.is_kept_by(record.version) {
        record.seed = record.unix_micros;
    }
}
