//! Judges a [`History`]. It shares no code with the engine, and knows nothing of the faults.
//!
//! A call takes effect at some moment between its start and its end; one whose outcome is unknown
//! may do so later, or never. Every rule reports only what no choice of those moments can explain,
//! so a slow machine causes no violation.

mod locks;
mod order;
mod sends;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

pub use self::locks::CLOCK_SLACK;
use crate::history::History;

const EXAMPLES_MAX: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    Lost,
    PartlyStored,
    StoredThoughRefused,
    Invented,
    IdReused,
    TwoLiveLocks,
    StaleLockAccepted,
    OutOfOrder,
    DeliveredTooSoon,
    HeldUp,
    LockLostEarly,
    AttemptForgotten,
    TimerEarly,
    AppliedTwice,
    RanAgain,
    WrongState,
    NeverFinished,
    Dropped,
}

impl Violation {
    /// The promise that it breaks, as `docs/faults.md` numbers them.
    pub fn promise(self) -> u8 {
        use Violation::*;
        match self {
            Lost | PartlyStored | StoredThoughRefused | Invented | IdReused => 1,
            TwoLiveLocks | StaleLockAccepted => 2,
            OutOfOrder | DeliveredTooSoon | HeldUp => 3,
            LockLostEarly | AttemptForgotten | TimerEarly => 4,
            AppliedTwice | RanAgain | WrongState | NeverFinished => 5,
            Dropped => 6,
        }
    }
}

#[derive(Debug, Default)]
pub struct Cases {
    pub count: u64,
    pub examples: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Findings(pub BTreeMap<Violation, Cases>);

impl Findings {
    fn add(&mut self, violation: Violation, example: String) {
        let cases = self.0.entry(violation).or_default();
        cases.count += 1;
        if cases.examples.len() < EXAMPLES_MAX {
            cases.examples.push(example);
        }
    }

    pub fn count(&self, violation: Violation) -> u64 {
        self.0.get(&violation).map_or(0, |cases| cases.count)
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (violation, Cases { count, examples }) in &self.0 {
            writeln!(out, "BROKEN promise {}: {violation:?}, {count} times", violation.promise())?;
            examples.iter().try_for_each(|example| writeln!(out, "    {example}"))?;
        }
        Ok(())
    }
}

pub fn check(history: &History) -> Findings {
    let mut findings = Findings::default();
    let ids = sends::check(history, &mut findings);
    let locks = locks::check(history, &mut findings);
    order::check(history, &ids, &locks, &mut findings);
    findings
}
