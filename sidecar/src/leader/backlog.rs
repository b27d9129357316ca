//! The calls that wait for a log entry.

use std::collections::VecDeque;

use inorder_engine::Weight;
use inorder_engine::limits::COPIES_AT_ONCE_MAX;

/// An entry takes calls until it weighs this much. Small enough that, under load, one is applied
/// while the next is fsynced.
const ENTRY_BYTES: usize = 128 << 10;
/// Past this, only settling is let in.
const BACKLOG_BYTES_MAX: usize = 64 << 20;
/// Past this, a call that would owe more waits, and others go ahead of it.
const OWED_COPIES_MAX: usize = 4 * COPIES_AT_ONCE_MAX;

pub struct Backlog<Job> {
    plain: VecDeque<(Job, Weight)>,
    owing: VecDeque<(Job, Weight)>,
    plain_bytes: usize,
    owing_bytes: usize,
}

impl<Job> Backlog<Job> {
    pub fn new() -> Self {
        Self { plain: VecDeque::new(), owing: VecDeque::new(), plain_bytes: 0, owing_bytes: 0 }
    }

    pub fn has_room_for(&self, weight: Weight) -> bool {
        let bytes = if weight.owed_copies > 0 { self.owing_bytes } else { self.plain_bytes };
        bytes <= BACKLOG_BYTES_MAX
    }

    pub fn push(&mut self, job: Job, weight: Weight) {
        let (jobs, bytes) = match weight.owed_copies {
            0 => (&mut self.plain, &mut self.plain_bytes),
            _ => (&mut self.owing, &mut self.owing_bytes),
        };
        jobs.push_back((job, weight));
        *bytes += weight.bytes;
    }

    pub fn fills_half_an_entry(&self) -> bool {
        self.plain_bytes >= ENTRY_BYTES / 2
    }

    /// `owed_copies` includes those of the entries in flight.
    pub fn has_entry(&self, owed_copies: usize) -> bool {
        !self.plain.is_empty() || !self.owing.is_empty() && owed_copies <= OWED_COPIES_MAX
    }

    pub fn next_entry(&mut self, owed_copies: usize) -> (Vec<Job>, Weight) {
        let (mut jobs, mut all) = (Vec::new(), Weight::default());
        while all.bytes < ENTRY_BYTES
            && let Some((job, weight)) = self.plain.pop_front()
        {
            all.bytes += weight.bytes;
            jobs.push(job);
        }
        self.plain_bytes -= all.bytes;
        if let Some((job, weight)) = self.owing.pop_front_if(|_| owed_copies <= OWED_COPIES_MAX) {
            self.owing_bytes -= weight.bytes;
            all = Weight { bytes: all.bytes + weight.bytes, ..weight };
            jobs.push(job);
        }
        (jobs, all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDE: Weight = Weight { bytes: 40 << 20, owed_copies: 10_000 };
    const HEAVY: Weight = Weight { bytes: ENTRY_BYTES, owed_copies: 0 };

    #[test]
    fn calls_that_would_owe_copies_wait_for_earlier_ones_and_hold_up_no_others() {
        let mut backlog = Backlog::new();
        for (job, weight) in [("wide", WIDE), ("wider", WIDE), ("a", HEAVY), ("b", HEAVY)] {
            backlog.push(job, weight);
        }
        assert!(!backlog.has_room_for(WIDE) && backlog.has_room_for(HEAVY));
        let (jobs, weight) = backlog.next_entry(0);
        assert_eq!((jobs, weight.owed_copies), (vec!["a", "wide"], 10_000));
        assert_eq!(backlog.next_entry(10_000).0, ["b"]);
        assert!(!backlog.has_entry(10_000) && backlog.has_entry(OWED_COPIES_MAX));
        assert_eq!(backlog.next_entry(OWED_COPIES_MAX).0, ["wider"]);
        assert!(!backlog.has_entry(0) && backlog.has_room_for(WIDE));
    }
}
