//! A queue's counters, and what follows from them without reading a message.

use inorder_proto::internal::v1::Tally;
use inorder_proto::v1::{CountResponse, State};

use super::Queue;
use super::keys::Timeline;
use crate::time::NEVER;

#[derive(Clone)]
pub struct Counters {
    pub tally: Tally,
    /// Timelines whose first entry this batch deleted, so that their earliest time is too low.
    pub stale: [bool; Timeline::ALL.len()],
    /// This batch gave a waiting Receive a reason to look again.
    pub woken: bool,
}

impl Default for Counters {
    fn default() -> Self {
        let tally = Tally {
            counts: vec![0; State::Cancelled as usize + 1],
            earliest_micros: vec![NEVER; Timeline::ALL.len()],
            ..Default::default()
        };
        Self { tally, stale: Default::default(), woken: false }
    }
}

impl Counters {
    pub fn count(&self, state: State) -> u64 {
        self.tally.counts[state as usize]
    }

    /// Those that are neither finished nor dead.
    pub fn total(&self) -> u64 {
        self.tally.counts[State::Ready as usize..=State::Blocked as usize].iter().sum()
    }

    pub fn finished(&self) -> u64 {
        self.tally.counts[State::Succeeded as usize..].iter().sum()
    }

    /// In every state.
    pub fn messages(&self) -> u64 {
        self.tally.counts.iter().sum()
    }

    pub fn counts(&self) -> CountResponse {
        CountResponse {
            total: self.total(),
            ready: self.count(State::Ready),
            waiting: self.count(State::Waiting),
            locked: self.count(State::Locked),
            delayed: self.count(State::Delayed),
            blocked: self.count(State::Blocked),
            dead: self.count(State::Dead),
            ..Default::default()
        }
    }

    pub fn earliest(&self, timeline: Timeline) -> u64 {
        self.tally.earliest_micros[timeline as usize]
    }

    /// When the timeline's first timer fires. History follows the current settings.
    pub fn due(&self, queue: &Queue, timeline: Timeline) -> u64 {
        match timeline {
            Timeline::History if self.finished() > queue.history_instances => 0,
            Timeline::History => self.earliest(timeline).saturating_add(queue.history_micros),
            _ => self.earliest(timeline),
        }
    }

    pub fn next_due(&self, queue: &Queue) -> u64 {
        if self.tally.sweep_from != 0 {
            return 0;
        }
        Timeline::TIMERS.iter().fold(NEVER, |next, timeline| next.min(self.due(queue, *timeline)))
    }

    pub fn idle_deadline(&self, queue: &Queue) -> u64 {
        let goes = queue.record.idle_timeout_micros != 0 && !queue.record.removed;
        if goes { self.tally.idle_micros } else { NEVER }
    }
}
