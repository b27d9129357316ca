//! One live lock for each message, and locks, attempts and timers that survive every fault.

use std::collections::HashMap;
use std::time::Duration;

use super::Findings;
use super::Violation::*;
use crate::history::{Action, Call, Delivered, History, LOCK_DURATION, Outcome, STUCK_KEY, Time};

/// Members pass the time on in messages, so a new leader's may differ by a message's delay.
pub const CLOCK_SLACK: Duration = Duration::from_millis(250);

pub struct Lock<'a> {
    pub delivery: &'a Delivered,
    /// The call that delivered it, and that call's number.
    pub receive: &'a Call,
    pub number: u32,
    /// Whether it led its run.
    pub head: bool,
    /// The calls that may have ended it. To abandon or release a head ends its whole run.
    threats: Vec<&'a Call>,
    /// The acknowledged settlement that ended it.
    ending: Option<(Action, &'a Call)>,
    /// The start of the first recovery that may have released it.
    recovery: Option<Time>,
}

impl Lock<'_> {
    fn earliest_expiry(&self) -> Time {
        (self.receive.start + LOCK_DURATION - CLOCK_SLACK).min(self.recovery.unwrap_or(Time::MAX))
    }

    /// It cannot have ended before this.
    fn held_until(&self) -> Time {
        let untouched = self.threats.iter().map(|call| call.start);
        let untouched = untouched.fold(self.earliest_expiry(), Time::min);
        self.ending.map_or(untouched, |(_, call)| call.start.max(untouched))
    }

    /// It cannot have come and gone before `other` was granted.
    fn outlasts_grant_of(&self, other: &Lock) -> bool {
        self.held_until() > other.receive.end
    }

    fn describe(&self) -> String {
        let Delivered { message, step, attempt, .. } = self.delivery;
        let (queue, id, end) = (message.queue, message.id, self.receive.end);
        format!("message {id} of {queue:?} (step {step}, attempt {attempt}, got at {end:.3?})")
    }
}

/// By token.
pub type Locks<'a> = HashMap<u64, Lock<'a>>;

pub fn check<'a>(history: &'a History, findings: &mut Findings) -> Locks<'a> {
    let mut locks = granted(history, findings);
    for call in &history.calls {
        note_settlements(call, &mut locks, findings);
    }
    for call in &history.calls {
        check_loss(call, &locks, findings);
    }
    let mut sorted: Vec<_> = locks.values().collect();
    sorted.sort_unstable_by_key(|lock| (lock.delivery.message.id, lock.receive.end));
    for same in sorted.chunk_by(|a, b| a.delivery.message.id == b.delivery.message.id) {
        for (index, a) in same.iter().enumerate() {
            for b in &same[index + 1..] {
                match (a.outlasts_grant_of(b), b.outlasts_grant_of(a)) {
                    (true, true) => {
                        findings.add(TwoLiveLocks, format!("{} and {}", a.describe(), b.describe()))
                    }
                    (false, true) => check_succession(history, a, b, findings),
                    (true, false) => check_succession(history, b, a, findings),
                    (false, false) => {}
                }
            }
        }
    }
    locks
}

fn same_run(a: &Delivered, b: &Delivered) -> bool {
    a.message.queue.steps() > 0 && a.key == b.key
}

fn granted<'a>(history: &'a History, findings: &mut Findings) -> Locks<'a> {
    let mut locks = Locks::new();
    for (receive, number) in history.calls.iter().zip(0..) {
        for (index, delivery) in receive.delivered.iter().enumerate() {
            let head = !receive.delivered[..index].iter().any(|it| same_run(it, delivery));
            let recovery = history.recoveries.iter().find(|it| it.end > receive.start);
            let (recovery, threats) = (recovery.map(|it| it.start), Vec::new());
            let lock = Lock { delivery, receive, number, head, threats, ending: None, recovery };
            if let Some(twin) = locks.insert(delivery.lock, lock) {
                findings.add(TwoLiveLocks, format!("two callers share {}", twin.describe()));
            }
        }
    }
    locks
}

fn note_settlements<'a>(call: &'a Call, locks: &mut Locks<'a>, findings: &mut Findings) {
    for settled in call.settled.iter().filter(|it| !it.lost && call.outcome != Outcome::Refused) {
        let lock = locks.get_mut(&settled.lock).expect("clients settle only what they received");
        lock.threats.push(call);
        if call.outcome == Outcome::Acknowledged
            && lock.ending.replace((settled.action, call)).is_some()
        {
            findings.add(StaleLockAccepted, format!("{} was settled twice", lock.describe()));
        }
        if settled.action != Action::Complete {
            let (receive, delivery) = (lock.receive, lock.delivery);
            for other in &receive.delivered {
                if same_run(other, delivery) && other.lock != delivery.lock {
                    locks.entry(other.lock).and_modify(|other| other.threats.push(call));
                }
            }
        }
    }
}

fn check_loss(call: &Call, locks: &Locks, findings: &mut Findings) {
    let mut lost = call.settled.iter().filter(|it| it.lost).map(|it| &locks[&it.lock]);
    let was_live = |lock: &Lock| {
        call.end < lock.earliest_expiry() && lock.threats.iter().all(|it| call.end < it.start)
    };
    if lost.clone().all(was_live)
        && let Some(lock) = lost.next()
    {
        findings.add(LockLostEarly, format!("{} was lost by {:.3?}", lock.describe(), call.end));
    }
}

/// `later` was granted after `earlier` had ended.
fn check_succession(history: &History, earlier: &Lock, later: &Lock, findings: &mut Findings) {
    if earlier.delivery.step != later.delivery.step {
        return;
    }
    let mut report = |violation, how: &str| {
        findings.add(
            violation,
            format!("{} {how}, then came {}", earlier.describe(), later.describe()),
        );
    };
    let charged = match earlier.ending {
        Some((Action::Complete, _)) => return report(RanAgain, "was completed"),
        Some((Action::Reject, _)) if history.unstuck.is_none_or(|at| later.receive.end < at) => {
            return report(DeliveredTooSoon, "was blocked");
        }
        Some((Action::Abandon { delay_millis }, call)) => {
            let due = call.start + Duration::from_millis(delay_millis.into());
            if later.receive.end + CLOCK_SLACK < due
                && !history.may_have_skipped_time(call.start..later.receive.end)
            {
                report(TimerEarly, &format!("was put off until {due:.3?}"));
            }
            true
        }
        Some((Action::Release | Action::Reject, _)) => false,
        None => {
            let was_released = earlier.recovery.is_some_and(|at| at < later.receive.end);
            earlier.head && earlier.threats.is_empty() && !was_released
        }
    };
    let was_reset =
        later.delivery.key == STUCK_KEY && history.unstuck.is_some_and(|at| later.receive.end > at);
    if later.delivery.attempt < earlier.delivery.attempt + u32::from(charged) && !was_reset {
        report(AttemptForgotten, if charged { "used an attempt" } else { "ended" });
    }
}
