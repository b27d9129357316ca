//! Each key's line: every step of every message is committed once, in order, on the state that the
//! commit before it left, and nobody gets the next before then.

use std::collections::{BTreeMap, HashMap};

use super::Violation::*;
use super::locks::{Lock, Locks};
use super::sends::Ids;
use super::{Findings, Violation};
use crate::history::{Call, History, Outcome, Queue, STUCK_KEY, Tag};

/// A message's id and one of its steps. Their order is the order of a line.
type Place = (u64, u8);

/// A completion that took effect.
struct Effect<'a> {
    commit: &'a Call,
    record: Tag,
    /// The record's id, if it turned up.
    position: Option<u64>,
}

type Effects<'a> = HashMap<Place, Effect<'a>>;
type Line<'a> = BTreeMap<Place, Vec<&'a Lock<'a>>>;

pub fn check(history: &History, ids: &Ids, locks: &Locks, findings: &mut Findings) {
    let effects = effects(history, ids, locks, findings);
    let mut lines = BTreeMap::<(Queue, u16), Line>::new();
    for lock in locks.values() {
        let (message, key) = (lock.delivery.message, lock.delivery.key);
        for step in 0..message.queue.steps() {
            let line = lines.entry((message.queue, key)).or_default();
            let holders = line.entry((message.id, step)).or_default();
            holders.extend((step == lock.delivery.step).then_some(lock));
        }
    }
    for ((queue, key), line) in &lines {
        let mut report = |violation, (id, step): Place, what: String| {
            findings.add(
                violation,
                format!("key {key} of {queue:?}, message {id}, step {step}: {what}"),
            );
        };
        let mut before = None;
        for (&place, holders) in line {
            let previous = before.replace(place).map(|before| effects.get(&before));
            for lock in holders.iter().filter(|lock| lock.head) {
                if let Some((violation, what)) = judge_head(history, lock, previous) {
                    report(violation, place, what);
                }
            }
            let Some(effect) = effects.get(&place) else {
                if history.drained {
                    report(NeverFinished, place, "gone, though no commit completed it".into());
                }
                continue;
            };
            if effect.position.is_some()
                && effect.position < previous.flatten().and_then(|it| it.position)
            {
                report(OutOfOrder, place, "finished before its predecessor".into());
            }
            let is_late = history.unstuck.is_some_and(|at| at < effect.commit.start);
            if is_late
                && *key != STUCK_KEY
                && holders.iter().any(|it| was_acknowledged(history, it))
            {
                report(HeldUp, place, "finished only after the stuck key was freed".into());
            }
        }
    }
}

/// A send with an unknown outcome may arrive at any later time.
fn was_acknowledged(history: &History, lock: &Lock) -> bool {
    let send = lock.delivery.message.tag.and_then(|tag| history.calls.get(tag.call as usize));
    send.is_some_and(|send| send.outcome == Outcome::Acknowledged)
}

fn effects<'a>(
    history: &'a History,
    ids: &Ids,
    locks: &Locks,
    findings: &mut Findings,
) -> Effects<'a> {
    let mut effects = Effects::new();
    let calls = history.calls.iter().zip(0..);
    for (commit, call) in calls.filter(|(it, _)| it.sent.count > 0) {
        for (settled, index) in commit.settled.iter().zip(0..) {
            let record = Tag { call, index };
            let position = ids.get(&record).copied();
            if position.is_none() && commit.outcome != Outcome::Acknowledged {
                continue;
            }
            let delivery = locks[&settled.lock].delivery;
            let (id, step) = (delivery.message.id, delivery.step);
            if let Some(first) = effects.insert((id, step), Effect { commit, record, position }) {
                let first = first.record.call;
                let example =
                    format!("calls {first} and {call} both committed message {id}, step {step}");
                findings.add(AppliedTwice, example);
            }
        }
    }
    effects
}

/// `previous` is `None` at the front of a line, and `Some(None)` if no commit is known to have
/// finished the place before this one.
fn judge_head(
    history: &History,
    lock: &Lock,
    previous: Option<Option<&Effect>>,
) -> Option<(Violation, String)> {
    let (delivery, at) = (lock.delivery, lock.receive.end);
    let expected = match previous {
        None => None,
        Some(Some(effect)) if effect.commit.start <= at => Some(effect.record),
        Some(None) if !history.drained => return None,
        Some(_) => {
            let what =
                format!("call {} got it at {at:.3?}, before its predecessor finished", lock.number);
            return Some((DeliveredTooSoon, what));
        }
    };
    let carried = (delivery.key_state, delivery.output);
    (carried != (expected, expected.filter(|_| delivery.step > 0))).then(|| {
        (WrongState, format!("its key state and output are {carried:?}, after {expected:?}"))
    })
}
