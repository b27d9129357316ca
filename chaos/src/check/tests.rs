//! Histories written by hand, each a small step from a sound one. Every call takes 10 ms, after
//! the one before.

use std::time::Duration;

use super::Violation::{self, *};
use super::check;
use crate::history::*;

#[derive(Default)]
struct Story {
    history: History,
    now: Time,
    last_id: u64,
    last_lock: u64,
}

impl Story {
    fn call(&mut self, call: Call) -> u32 {
        let (start, end) =
            (self.now + Duration::from_millis(1), self.now + Duration::from_millis(10));
        self.now = end;
        self.history.calls.push(Call { start, end, outcome: Outcome::Acknowledged, ..call });
        self.history.calls.len() as u32 - 1
    }

    fn last(&mut self) -> &mut Call {
        self.history.calls.last_mut().unwrap()
    }

    fn end_last_as(&mut self, outcome: Outcome) {
        let call = self.last();
        call.outcome = outcome;
        call.sent.ids.clear();
        call.settled.iter_mut().for_each(|it| it.lost = outcome == Outcome::Refused);
    }

    /// Returns first deliveries, of key 1.
    fn send<const COUNT: usize>(&mut self, queue: Queue) -> [Delivered; COUNT] {
        let first = self.last_id + 1;
        self.last_id += COUNT as u64;
        let sent = Sent { queue, count: COUNT as u32, ids: (first..=self.last_id).collect() };
        let call = self.call(Call { sent, ..Call::default() });
        std::array::from_fn(|index| {
            let tag = Some(Tag { call, index: index as u32 });
            let message = Stored { queue, id: first + index as u64, tag };
            Delivered { message, key: 1, attempt: 1, ..Delivered::default() }
        })
    }

    fn receive(&mut self, delivery: Delivered) -> u64 {
        self.last_lock += 1;
        let delivered = vec![Delivered { lock: self.last_lock, ..delivery }];
        self.call(Call { delivered, ..Call::default() });
        self.last_lock
    }

    fn settle(&mut self, lock: u64, action: Action) {
        self.call(Call { settled: vec![Settled { lock, action, lost: false }], ..Call::default() });
    }

    /// Returns the ledger record.
    fn commit(&mut self, lock: u64) -> Delivered {
        let [record] = self.send(Queue::Ledger);
        self.last().settled.push(Settled { lock, action: Action::Complete, lost: false });
        record
    }

    /// Commits and reads the ledger. Returns the key's new state.
    fn finish(&mut self, lock: u64) -> Option<Tag> {
        let record = self.commit(lock);
        self.receive(record);
        record.message.tag
    }

    fn process(&mut self, delivery: Delivered) -> Option<Tag> {
        let lock = self.receive(delivery);
        self.finish(lock)
    }

    /// One message of `Orders`, locked.
    fn locked() -> (Self, Delivered, u64) {
        let mut story = Self::default();
        let [order] = story.send(Queue::Orders);
        let lock = story.receive(order);
        (story, order, lock)
    }

    #[track_caller]
    fn breaks(mut self, expected: &[Violation]) {
        self.history.drained = true;
        let findings = check(&self.history);
        assert_eq!(findings.0.keys().copied().collect::<Vec<_>>(), expected, "{findings:#?}");
    }
}

const PUT_OFF: Action = Action::Abandon { delay_millis: 1000 };

#[test]
fn retries_expiry_and_refused_stale_locks_break_nothing() {
    let (mut story, order, lock) = Story::locked();
    let [next] = story.send(Queue::Orders);
    story.settle(lock, Action::Release);
    let lock = story.receive(order);
    story.settle(lock, PUT_OFF);
    story.now += Duration::from_secs(1);
    let expired = story.receive(Delivered { attempt: 2, ..order });
    story.now += LOCK_DURATION;
    let lock = story.receive(Delivered { attempt: 3, ..order });
    story.commit(expired);
    story.end_last_as(Outcome::Refused);
    let key_state = story.finish(lock);
    story.process(Delivered { key_state, ..next });
    story.breaks(&[]);
}

#[test]
fn a_call_with_no_answer_may_have_happened_or_not() {
    let (mut story, _, lock) = Story::locked();
    story.send::<2>(Queue::Orders);
    story.end_last_as(Outcome::Unknown);
    let record = story.commit(lock);
    story.end_last_as(Outcome::Unknown);
    story.commit(lock);
    story.end_last_as(Outcome::Refused);
    story.receive(record);
    story.breaks(&[]);
}

#[test]
fn catches_an_acknowledged_message_that_never_comes() {
    for (queue, violation) in [(Queue::Orders, Lost), (Queue::Neglected, Dropped)] {
        let mut story = Story::default();
        story.send::<1>(queue);
        story.breaks(&[violation]);
    }
}

#[test]
fn catches_a_commit_that_settled_and_did_not_send() {
    let (mut story, _, lock) = Story::locked();
    story.commit(lock);
    story.breaks(&[Lost]);

    let (mut story, _, lock) = Story::locked();
    story.commit(lock);
    story.end_last_as(Outcome::Unknown);
    story.breaks(&[NeverFinished]);
}

#[test]
fn catches_half_of_a_send_and_a_refused_one_that_was_stored() {
    for (outcome, violation) in
        [(Outcome::Unknown, PartlyStored), (Outcome::Refused, StoredThoughRefused)]
    {
        let mut story = Story::default();
        let [first, _] = story.send(Queue::Orders);
        story.end_last_as(outcome);
        story.process(first);
        story.breaks(&[violation]);
    }
}

#[test]
fn catches_a_body_that_nobody_sent() {
    for tag in [None, Some(Tag { call: 9, index: 0 })] {
        let mut story = Story::default();
        story.history.listed.push(Stored { queue: Queue::Neglected, id: 1, tag });
        story.breaks(&[Invented]);
    }
}

#[test]
fn catches_an_id_given_twice_and_ids_that_fall() {
    for (second_id, violation) in [(5, IdReused), (4, OutOfOrder)] {
        let mut story = Story::default();
        for id in [5, second_id] {
            story.last_id = id - 1;
            let [stored] = story.send(Queue::Neglected);
            story.history.listed.push(stored.message);
        }
        story.breaks(&[violation]);
    }
}

#[test]
fn catches_a_send_stored_twice() {
    let mut story = Story::default();
    let [Delivered { message, .. }] = story.send(Queue::Neglected);
    story.history.listed.extend([message, Stored { id: 2, ..message }]);
    story.breaks(&[AppliedTwice]);
}

#[test]
fn catches_a_second_lock_while_the_first_lives() {
    let (mut story, order, _) = Story::locked();
    story.process(Delivered { attempt: 2, ..order });
    story.breaks(&[TwoLiveLocks]);
}

#[test]
fn catches_a_commit_with_an_expired_lock() {
    let (mut story, order, expired) = Story::locked();
    story.now += LOCK_DURATION;
    story.receive(Delivered { attempt: 2, ..order });
    story.finish(expired);
    story.breaks(&[TwoLiveLocks]);
}

#[test]
fn catches_a_commit_with_a_released_lock() {
    let (mut story, _, lock) = Story::locked();
    story.settle(lock, Action::Release);
    story.finish(lock);
    story.breaks(&[StaleLockAccepted]);
}

#[test]
fn catches_a_key_that_finishes_out_of_order() {
    let mut story = Story::default();
    let [first, second] = story.send(Queue::Orders);
    story.process(second);
    story.process(first);
    story.breaks(&[OutOfOrder, DeliveredTooSoon]);
}

#[test]
fn catches_the_next_message_given_out_before_its_turn() {
    let (mut story, _, lock) = Story::locked();
    let [next] = story.send(Queue::Orders);
    let next = story.receive(next);
    story.finish(lock);
    story.finish(next);
    story.breaks(&[DeliveredTooSoon]);
}

#[test]
fn catches_a_blocked_message_that_nobody_freed() {
    let (mut story, order, lock) = Story::locked();
    story.settle(lock, Action::Reject);
    story.process(order);
    story.breaks(&[DeliveredTooSoon]);
}

#[test]
fn catches_a_key_held_up_by_the_stuck_one() {
    let mut story = Story::default();
    let [order] = story.send(Queue::Orders);
    story.history.unstuck = Some(story.now);
    story.process(order);
    story.breaks(&[HeldUp]);
}

#[test]
fn allows_a_send_with_no_answer_to_arrive_after_the_stuck_key_is_freed() {
    let mut story = Story::default();
    let [order] = story.send(Queue::Orders);
    story.end_last_as(Outcome::Unknown);
    story.history.unstuck = Some(story.now);
    story.process(order);
    story.breaks(&[]);
}

#[test]
fn catches_a_lock_lost_before_its_time() {
    let (mut story, order, lock) = Story::locked();
    story.commit(lock);
    story.end_last_as(Outcome::Refused);
    story.now += LOCK_DURATION;
    story.process(Delivered { attempt: 2, ..order });
    story.breaks(&[LockLostEarly]);
}

#[test]
fn a_recovery_may_end_the_locks_from_before_it_and_no_others() {
    for (is_before, expected) in [(true, &[][..]), (false, &[LockLostEarly])] {
        let (mut story, order, lock) = Story::locked();
        let at = if is_before { story.now } else { Time::ZERO };
        story.history.recoveries.push(at..at);
        story.commit(lock);
        story.end_last_as(Outcome::Refused);
        story.now += LOCK_DURATION;
        story.process(Delivered { attempt: 2, ..order });
        story.breaks(expected);
    }
}

#[test]
fn catches_a_forgotten_attempt() {
    for abandons in [true, false] {
        let (mut story, order, lock) = Story::locked();
        if abandons {
            story.settle(lock, PUT_OFF);
        }
        story.now += LOCK_DURATION;
        story.process(order);
        story.breaks(&[AttemptForgotten]);
    }
}

#[test]
fn catches_a_backoff_that_ends_early() {
    let (mut story, order, lock) = Story::locked();
    story.settle(lock, PUT_OFF);
    story.process(Delivered { attempt: 2, ..order });
    story.breaks(&[TimerEarly]);
}

#[test]
fn catches_a_message_committed_twice() {
    let (mut story, order, lock) = Story::locked();
    story.finish(lock);
    story.process(order);
    story.breaks(&[AppliedTwice, RanAgain]);
}

#[test]
fn catches_key_state_that_was_not_kept() {
    let (mut story, _, lock) = Story::locked();
    let [next] = story.send(Queue::Orders);
    story.finish(lock);
    story.process(next);
    story.breaks(&[WrongState]);
}

#[test]
fn catches_a_skipped_step_and_a_lost_output() {
    let run = |steps: &[u8], keeps_outputs: bool| {
        let mut story = Story::default();
        let [instance] = story.send(Queue::Flow);
        steps.iter().fold(None, |key_state, &step| {
            let output = key_state.filter(|_| keeps_outputs);
            story.process(Delivered { step, key_state, output, ..instance })
        });
        story
    };
    run(&[0, 1, 2], true).breaks(&[]);
    run(&[0, 1, 2], false).breaks(&[WrongState]);
    run(&[0, 2], true).breaks(&[DeliveredTooSoon, NeverFinished]);
}
