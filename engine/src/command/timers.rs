//! The work that time brings, a bounded amount for each batch.
//!
//! Queues with work due take turns and share the budget, and each kind of timer gets its queue's
//! whole share. So a storm delays only timers of its own kind in its own queue.

use inorder_proto::internal::v1::QueueRecord;
use inorder_proto::v1::State;

use super::{key_state, owed, subscribe};
use crate::Key;
use crate::legacy::{self, Old};
use crate::limits::{TIMER_WRITES_MAX, TIMER_WRITES_MIN};
use crate::message::{allowance, labels, lifecycle, line, listen, locks, workflow};
use crate::state::keys::{self, Clock, Timeline};
use crate::state::{
    Change, Queue, Stored, View, children, groups, lines, messages, queues, queueset,
};

impl View<'_> {
    pub(super) fn timer_writes_max(self) -> usize {
        if self.keeps(Old::LongTimerTurns) { legacy::TIMER_WRITES_MAX } else { TIMER_WRITES_MAX }
    }
}

pub fn fire_due(change: &mut Change) {
    let writes_max = change.view().timer_writes_max();
    let led_micros = change.view().time_on(Clock::Led);
    let idle =
        change.memory().idle.range(..=(led_micros, u64::MAX)).take(writes_max / TIMER_WRITES_MIN);
    for (_, number) in idle.copied().collect::<Vec<_>>() {
        subscribe::remove_subscription(change, &change.memory().slot(number).queue.clone());
    }

    let due = change.memory().due.range(..=(change.now.time_micros, u64::MAX));
    let due = due.chain(change.memory().times_of_day.range(..=(change.now.unix_micros, u64::MAX)));
    let mut numbers: Vec<u64> = due.map(|(_, number)| *number).collect();
    let turn = change.memory().record.timer_turn;
    numbers.sort_unstable_by_key(|number| (*number <= turn, *number));
    numbers.dedup();
    let share = (writes_max / numbers.len().max(1)).max(TIMER_WRITES_MIN);
    let stop = change.work + writes_max;
    for number in numbers {
        if change.work >= stop {
            return;
        }
        queueset::pass_timer_turn(change, number);
        let queue = change.memory().slot(number).queue.clone();
        owed::pay_queue(change, &queue);
        sweep(change, &queue, share);
        labels::go_on_relabelling(change, &queue, share);
        allowance::ease_rates(change, &queue);
        review_due_groups(change, &queue, share);
        children::go_on_forgetting(change, &queue, share);
        for timeline in Timeline::TIMERS.into_iter().filter(|_| !queue.record.removed) {
            let stop = change.work + share;
            while change.work < stop
                && let Some(message) = first_due(change, &queue, timeline)
            {
                fire(change, &queue, timeline, message);
            }
        }
    }
}

fn review_due_groups(change: &mut Change, queue: &Queue, writes: usize) {
    let (stop, timeline) = (change.work + writes, keys::timeline(queue.number, Timeline::Group));
    while change.work < stop
        && let Some(entry) = first_due_entry(change, queue, Timeline::Group)
    {
        groups::review(change, queue, keys::group_in(&timeline, &entry));
    }
}

/// Times of day count as part of the schedule, so that messages join in the order in which they fell due.
pub(super) fn first_due(change: &mut Change, queue: &Queue, timeline: Timeline) -> Option<Stored> {
    let by_wall_clock = (timeline == Timeline::Schedule).then_some(Timeline::TimeOfDay);
    let entries = [Some(timeline), by_wall_clock].map(|it| first_due_entry(change, queue, it?));
    let due = entries.iter().flatten().map(|key| change.view().linked(queue, keys::id_in(key)));
    due.min_by_key(|message| (change.now.when(message.record.due_micros), message.id))
}

fn first_due_entry(change: &mut Change, queue: &Queue, timeline: Timeline) -> Option<Key> {
    let is_due = |change: &Change| {
        change.now.has_reached(change.view().counters(queue).due(queue, timeline))
    };
    // The time on record may be too early, but never too late.
    if !is_due(change) {
        return None;
    }
    change.first_entry_on(queue.number, timeline).filter(|_| is_due(change))
}

pub(super) fn fire(change: &mut Change, queue: &Queue, timeline: Timeline, message: Stored) {
    match timeline {
        Timeline::Lock => locks::expire_lock(change, queue, message),
        Timeline::Schedule if message.record.scheduled => {
            let due_micros = change.now.when(message.record.due_micros);
            line::join(change, queue, message, due_micros);
        }
        Timeline::Wake | Timeline::Schedule => workflow::wake(change, queue, message),
        Timeline::Ttl => lifecycle::expire(change, queue, message),
        Timeline::History => messages::erase(change, queue, message),
        _ => unreachable!("it is not one of the timers"),
    }
}

/// Callers see it go at once. What it holds follows in bounded steps.
pub(super) fn remove_queue(change: &mut Change, queue: &Queue) {
    queues::sweep_from(change, queue, 1);
    let record = QueueRecord { removed: true, ..queue.record.clone() };
    let removed = queues::set(change, queue.number, record);
    sweep(change, &removed, TIMER_WRITES_MIN);
}

/// Goes on with a pass over all of a queue's messages, if one is under way: it deletes those of
/// a removed queue, or makes waiting instances listen as a new step list asks.
pub(super) fn sweep(change: &mut Change, queue: &Queue, limit: usize) {
    let counters = change.view().counters(queue);
    let from = counters.tally.sweep_from;
    if from == 0 || limit == 0 {
        return;
    }
    // Moving an instance writes a few records for each of its waits.
    let waits = if change.view().keeps(Old::UnboundedListening) { 0 } else { queue.waits_max() };
    let limit = limit.div_ceil(1 + waits / 4);
    let (start, end) =
        (keys::message(queue.number, from), keys::end_of(&keys::messages(queue.number)));
    let page = if counters.messages() == 0 {
        Vec::new()
    } else {
        change.view().store.scan(&start, &end, limit)
    };
    let resume = page.get(limit - 1).map_or(0, |(key, _)| keys::id_in(key) + 1);
    queues::sweep_from(change, queue, resume);
    if queue.record.removed
        && resume == 0
        && key_state::delete_some_key_states(change, queue, limit)
    {
        queues::sweep_from(change, queue, from);
    }
    for (key, record) in page {
        let mut message = Stored::loaded(queue, keys::id_in(&key), record);
        if queue.record.removed {
            let key = &message.record.key;
            if message.is_head() && change.view().line(queue, key).is_some() {
                lines::delete(change, queue, key);
            }
            messages::erase(change, queue, message);
            continue;
        }
        let keeps_its_steps = match message.state() {
            // A redrive would move one that has not started.
            State::Dead => {
                message.is_started()
                    || message.record.dead_on_arrival
                    || change.view().keeps(Old::LateListeners)
            }
            _ => message.instance().pinned || message.is_finished(),
        };
        if keeps_its_steps {
            change.work += 1;
        } else {
            message.instance().pinned = false;
            listen::follow_current(change, queue, &mut message);
            messages::save(change, queue, message);
        }
    }
}
