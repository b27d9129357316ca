//! The only writer of message records. A message's index entries and its share of the counters are
//! a function of its record, so saving it applies the difference and they cannot drift apart.

use inorder_proto::v1::{Order, State};

use super::groups::Seat;
use super::keys::{self, Timeline};
use super::{Change, Queue, Stored, Way, children, contents, encode, groups};
use crate::legacy::Old;
use crate::limits::{RECORD_OVERHEAD_BYTES, SHORT_LOCK};
use crate::time::{NEVER, limit_micros, time_of_day};

/// What the quota charges for a term: its entry in the index, and in the record.
const TERM_BYTES: usize = 40;

/// The default is that of a message that is not stored.
#[derive(Default, PartialEq)]
pub struct Filing {
    state: State,
    follows: bool,
    is_suspect: bool,
    /// Rank and step.
    ready: Option<(u64, u32)>,
    seat: Option<Seat>,
    terms: Vec<u64>,
    /// The step at which it is counted.
    step: Option<u32>,
    /// Its parent's id, while that waits to learn how it ends.
    open_child_of: Option<u64>,
    /// 0: none.
    holder: u64,
    held_since: Option<u64>,
    by_state: Option<(State, u64)>,
    by_key: Option<(State, u64)>,
    /// Its state's own timer, its ttl and its age.
    times: [Option<(Timeline, u64)>; 3],
    /// 0 outside workflows.
    revision: u32,
    message_bytes: u64,
    output_bytes: u64,
    stored_bytes: u64,
    is_history: bool,
}

impl Filing {
    pub fn of(queue: &Queue, message: &Stored) -> Self {
        let (record, state) = (&message.record, message.state());
        let (follows, has_joined) = (message.follows(), message.has_joined());
        let (timeline, is_cold) = match state {
            State::Ready | State::Waiting => (None, false),
            State::Locked => ((!follows).then_some(Timeline::Lock), follows),
            State::Delayed if record.scheduled => (Some(Timeline::Schedule), true),
            State::Delayed => ((record.due_micros != NEVER).then_some(Timeline::Wake), true),
            _ => (message.is_finished().then_some(Timeline::History), true),
        };
        let can_expire = record.expires_micros != 0
            && has_joined
            && !matches!(state, State::Locked | State::Blocked)
            && !message.is_started();
        let is_keyed = !has_joined && queue.order == Order::PerKey && !record.key.is_empty();
        let (instance, lock) = (record.instance.as_ref(), record.lock.as_ref());
        let is_suspect = message.is_suspect();
        let timer = timeline.map(|timeline| match time_of_day(record.due_micros) {
            Some(unix_micros) => (Timeline::TimeOfDay, unix_micros),
            None => (timeline, record.due_micros),
        });
        let terms = record.labels.as_ref().map(|labels| labels.terms.clone()).unwrap_or_default();
        let may_last = lock.is_some_and(|lock| {
            lock.renewed || lock.holder != 0 && lock.duration_micros > limit_micros(SHORT_LOCK)
        });
        let (revision, step) = instance.map_or((0, 0), |i| (i.revision, i.step));
        let payload_bytes = record.payload_bytes + instance.map_or(0, |i| i.part_bytes);
        let extra_bytes = record.key.len()
            + record.last_error.len()
            + record.dead_letter_of.len()
            + record.events.len()
            + record.original_bytes.unwrap_or(0) as usize
            + message.group().map_or(0, str::len)
            + terms.len() * TERM_BYTES
            + lock.map_or(0, |lock| lock.waiting.len())
            + instance.map_or(0, |i| {
                let steps: usize = i.skipped.iter().chain(&i.undo).map(String::len).sum();
                i.failure.len() + steps + i.listening.len() * RECORD_OVERHEAD_BYTES
            });
        Self {
            state,
            follows,
            is_suspect,
            ready: (state == State::Ready).then(|| (message.rank(), step)),
            seat: Seat::of(queue, message),
            terms,
            step: instance.filter(|i| i.counted && !message.is_finished()).map(|i| i.step),
            open_child_of: message
                .parent()
                .filter(|it| it.is_open && !it.is_branch)
                .map(|it| it.id),
            holder: lock.map_or(0, |lock| lock.holder),
            held_since: (may_last && !follows).then_some(record.since_micros),
            by_state: is_cold.then_some((state, record.position)),
            by_key: is_keyed.then_some((state, record.position)),
            times: [
                timer,
                can_expire.then_some((Timeline::Ttl, record.expires_micros)),
                has_joined.then_some((Timeline::Age, record.joined_micros)),
            ],
            revision,
            message_bytes: if message.is_finished() { 0 } else { payload_bytes.into() },
            output_bytes: instance
                .filter(|_| message.is_head())
                .map_or(0, |i| i.output_bytes.into()),
            stored_bytes: u64::from(record.encoded_bytes)
                + (extra_bytes + RECORD_OVERHEAD_BYTES) as u64,
            is_history: message.is_finished() && !record.events.is_empty(),
        }
    }

    fn group(&self) -> Option<&str> {
        self.seat.as_ref().map(|seat| &*seat.group)
    }

    fn open_child(&self) -> Option<(u64, u64)> {
        self.open_child_of.map(|parent| (parent, u64::from(self.state != State::Blocked)))
    }

    fn has_ended(&self) -> bool {
        self.state == State::Unspecified || self.state as i32 >= State::Blocked as i32
    }
}

impl Stored {
    /// What the quota charges for it as it is stored.
    pub fn stored_bytes(&self) -> u64 {
        self.filed.stored_bytes
    }
}

pub fn save(change: &mut Change, queue: &Queue, mut message: Stored) {
    if let Some(instance) = &mut message.record.instance {
        instance.counted = !change.view().keeps(Old::UncountedSteps);
    }
    refile(change, queue, &message, Filing::of(queue, &message));
    let key = keys::message(queue.number, message.id);
    change.replace(key, message.stored.take(), encode(&message.record));
}

/// Gives another key to a message that is in no line, and returns it as it is then stored.
pub fn rekey(change: &mut Change, queue: &Queue, mut message: Stored, key: String) -> Stored {
    let id = message.id;
    // Its entries are found by the key that it has.
    refile(change, queue, &message, Filing::default());
    (message.filed, message.record.key) = (Filing::default(), key);
    save(change, queue, message);
    change.view().linked(queue, id)
}

/// Deletes a message that is in no line and listens to nothing.
pub fn erase(change: &mut Change, queue: &Queue, mut message: Stored) {
    refile(change, queue, &message, Filing::default());
    if message.family().is_some() {
        children::forget(change, queue, message.id);
    }
    contents::delete(change, queue, &message);
    change.remove(
        keys::message(queue.number, message.id),
        message.stored.take().expect("it is stored"),
    );
}

fn refile(change: &mut Change, queue: &Queue, message: &Stored, new: Filing) {
    change.work += 1;
    let old = &message.filed;
    if *old == new {
        return;
    }
    file(change, queue, message, Way::Out, old, &new);
    file(change, queue, message, Way::In, &new, old);
    if old.seat != new.seat {
        let is_delivered = old.state != State::Locked && new.state == State::Locked;
        groups::reseat(
            change,
            queue,
            message.id,
            old.seat.as_ref(),
            new.seat.as_ref(),
            is_delivered,
        );
    }
    if (old.holder, old.is_suspect) != (new.holder, new.is_suspect) {
        count_lock(change, Way::In, &new);
        count_lock(change, Way::Out, old);
    }
    if old.stored_bytes != new.stored_bytes {
        change.recharge(queue, old.stored_bytes, new.stored_bytes);
    }
    if change.wants_replies && old.state != new.state && new.has_ended() {
        change.applied.ended.push(message.id);
    }
}

fn count_lock(change: &mut Change, way: Way, filing: &Filing) {
    if filing.holder != 0 {
        change.edit_holder(filing.holder, |holder| {
            way.apply(&mut holder.locks, 1);
            way.apply(&mut holder.suspects, filing.is_suspect.into());
        });
    }
}

/// Adds or takes away what `filing` has and `other` has not.
fn file(
    change: &mut Change,
    queue: &Queue,
    message: &Stored,
    way: Way,
    filing: &Filing,
    other: &Filing,
) {
    if filing.state == State::Unspecified {
        return;
    }
    let (number, id) = (queue.number, message.id);
    let same_revision = filing.revision == other.revision;
    let same_index =
        same_revision && filing.is_suspect == other.is_suspect && filing.group() == other.group();
    let ready = filing.ready.filter(|_| filing.ready != other.ready || !same_index);
    let ready = ready.map(|(rank, step)| {
        let revision = queue.revisions.get(&filing.revision);
        (rank, revision.map_or("", |revision| &*revision.steps[step as usize].name))
    });
    let times = [0, 1, 2].map(|at| filing.times[at].filter(|time| Some(*time) != other.times[at]));

    let counters = change.counters(number);
    let tally = &mut counters.tally;
    way.apply(&mut tally.counts[filing.state as usize], 1);
    way.apply(&mut tally.locked_behind, filing.follows.into());
    way.apply(&mut tally.message_bytes, filing.message_bytes);
    way.apply(&mut tally.output_bytes, filing.output_bytes);
    way.apply(&mut tally.history_bytes, if filing.is_history { filing.stored_bytes } else { 0 });
    if let Some((_, step)) = ready.filter(|_| filing.revision != 0) {
        way.count(&mut tally.ready_by_step, step.to_owned());
    }
    if let Some((_, step)) = ready.filter(|_| filing.is_suspect) {
        way.count(&mut tally.suspects_by_step, step.to_owned());
    }
    if let Some(step) = filing.step {
        counters.count_at_step(way, filing.revision, step, filing.state);
    }
    if filing.revision != 0 && !same_revision {
        let tally = &mut counters.tally;
        way.count(&mut tally.instances_by_revision, filing.revision);
        if !tally.instances_by_revision.contains_key(&filing.revision) {
            tally.at_steps.remove(&filing.revision);
        }
    }
    for (timeline, time) in times.into_iter().flatten() {
        counters.note_time(way, timeline, time);
    }
    counters.woken |= match way {
        Way::In => ready.is_some(),
        Way::Out => {
            let unlocks = filing.state == State::Locked && other.state != State::Locked;
            filing.output_bytes > other.output_bytes || unlocks && queue.has_limits()
        }
    };

    // One that has a seat is indexed by its lane.
    if let Some((rank, step)) = ready.filter(|_| filing.seat.is_none()) {
        let index = match filing.is_suspect {
            true => keys::suspects(number, step),
            false => keys::ready(number, step),
        };
        change.index(way, keys::entry(index, rank, id));
    }
    for term in filing.terms.iter().filter(|term| !other.terms.contains(term)) {
        change.index(way, keys::with(keys::term(number, *term), &id.to_be_bytes()));
    }
    if let Some((parent, rank)) = filing.open_child().filter(|it| Some(*it) != other.open_child()) {
        change.index(way, keys::entry(keys::open_children(parent), rank, id));
    }
    if let Some(since) = filing.held_since.filter(|_| filing.held_since != other.held_since) {
        change.index(way, keys::entry(keys::held(number), since, id));
    }
    for (timeline, time) in times.into_iter().flatten() {
        change.index(way, keys::entry(keys::timeline(number, timeline), time, id));
    }
    if let Some((state, position)) = filing.by_state.filter(|_| filing.by_state != other.by_state) {
        change.index(way, keys::entry(keys::by_state(number, state), position, id));
    }
    if let Some((state, position)) = filing.by_key.filter(|_| filing.by_key != other.by_key) {
        let prefix = keys::by_key(number, &message.record.key, state);
        change.index(way, keys::entry(prefix, position, id));
    }
}
