//! The calls that wait for a log entry, and the order in which they get one.
//!
//! Workers go ahead of senders. In the order of arrival, a busy replica would take in more than it hands
//! out, however many workers stood by, and would slow down further by writing the difference to its tables.

use std::collections::VecDeque;

use inorder_engine::Weight;
use inorder_engine::limits::COPIES_AT_ONCE_MAX;

/// An entry takes calls until it weighs this much, or has so many. Small enough that, under load, one
/// is applied while the next is fsynced.
const ENTRY_BYTES: usize = 256 << 10;
const ENTRY_CALLS: usize = 256;
/// While both lanes wait, workers get this many bytes for each of the others'. To receive and settle
/// a message weighs more than to send it.
const WORKERS_SHARE: isize = 3;
/// Past this, only settling is let in.
const BACKLOG_BYTES_MAX: usize = 64 << 20;
/// Past this, a call that would owe more waits, and others go ahead of it.
const OWED_COPIES_MAX: usize = 4 * COPIES_AT_ONCE_MAX;

/// Calls of one lane keep their order, unless they would owe copies.
#[derive(Clone, Copy)]
pub enum Lane {
    /// Calls that take, renew or end locks.
    Workers,
    Others,
}

pub struct Backlog<Job> {
    workers: VecDeque<(Job, Weight)>,
    others: VecDeque<(Job, Weight)>,
    owing: VecDeque<(Job, Weight)>,
    /// Of the two lanes.
    plain_bytes: usize,
    owing_bytes: usize,
    /// How far workers are ahead of their share, since one lane was last empty.
    workers_lead_bytes: isize,
}

impl<Job> Backlog<Job> {
    pub fn new() -> Self {
        let (workers, others, owing) = Default::default();
        Self { workers, others, owing, plain_bytes: 0, owing_bytes: 0, workers_lead_bytes: 0 }
    }

    pub fn has_room_for(&self, weight: Weight) -> bool {
        let bytes = if weight.owed_copies > 0 { self.owing_bytes } else { self.plain_bytes };
        bytes <= BACKLOG_BYTES_MAX
    }

    pub fn push(&mut self, lane: Lane, job: Job, weight: Weight) {
        let (jobs, bytes) = match (lane, weight.owed_copies) {
            (Lane::Workers, 0) => (&mut self.workers, &mut self.plain_bytes),
            (Lane::Others, 0) => (&mut self.others, &mut self.plain_bytes),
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
        !self.workers.is_empty()
            || !self.others.is_empty()
            || !self.owing.is_empty() && owed_copies <= OWED_COPIES_MAX
    }

    pub fn next_entry(&mut self, owed_copies: usize) -> (Vec<Job>, Weight) {
        let (mut jobs, mut all) = (Vec::new(), Weight::default());
        while all.bytes < ENTRY_BYTES
            && jobs.len() < ENTRY_CALLS
            && let Some((job, weight)) = self.next_plain()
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

    fn next_plain(&mut self) -> Option<(Job, Weight)> {
        if self.workers.is_empty() || self.others.is_empty() {
            self.workers_lead_bytes = 0;
            return self.workers.pop_front().or_else(|| self.others.pop_front());
        }
        let (lane, factor) = match self.workers_lead_bytes {
            ..=0 => (&mut self.workers, 1),
            1.. => (&mut self.others, -WORKERS_SHARE),
        };
        let (job, weight) = lane.pop_front()?;
        self.workers_lead_bytes += factor * weight.bytes as isize;
        Some((job, weight))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDE: Weight = Weight { bytes: 40 << 20, owed_copies: 10_000 };
    const HEAVY: Weight = Weight { bytes: ENTRY_BYTES, owed_copies: 0 };
    const LIGHT: Weight = Weight { bytes: 512, owed_copies: 0 };

    /// So many sends, and then so many settlements.
    fn waiting(sends: (usize, Weight), settlements: (usize, Weight)) -> Backlog<char> {
        let mut backlog = Backlog::new();
        (0..sends.0).for_each(|_| backlog.push(Lane::Others, 's', sends.1));
        (0..settlements.0).for_each(|_| backlog.push(Lane::Workers, 'W', settlements.1));
        backlog
    }

    fn entries(backlog: &mut Backlog<char>) -> Vec<String> {
        let next = || backlog.has_entry(0).then(|| String::from_iter(backlog.next_entry(0).0));
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn workers_go_ahead_of_earlier_senders_but_leave_them_a_quarter() {
        assert_eq!(entries(&mut waiting((5, LIGHT), (8, LIGHT))), ["WsWWWsWWWsWss"]);
    }

    #[test]
    fn large_calls_do_not_keep_the_other_lanes_small_ones_waiting() {
        let order = entries(&mut waiting((100, LIGHT), (3, HEAVY))).concat();
        assert_eq!(order, format!("W{}WW", "s".repeat(100)));
        let order = entries(&mut waiting((3, HEAVY), (100, LIGHT))).concat();
        assert_eq!(order, format!("Ws{}ss", "W".repeat(99)));
    }

    #[test]
    fn a_lane_saves_up_no_share_while_it_is_empty() {
        let mut backlog = waiting((3, HEAVY), (2, LIGHT));
        assert_eq!(entries(&mut backlog), ["Ws", "Ws", "s"]);
        backlog.push(Lane::Others, 's', LIGHT);
        (0..3).for_each(|_| backlog.push(Lane::Workers, 'W', LIGHT));
        assert_eq!(entries(&mut backlog), ["WsWW"]);
    }

    #[test]
    fn an_entry_holds_a_bounded_number_of_small_calls() {
        let entries = entries(&mut waiting((300, LIGHT), (0, LIGHT)));
        assert_eq!(Vec::from_iter(entries.iter().map(String::len)), [256, 44]);
    }

    #[test]
    fn calls_that_would_owe_copies_wait_for_earlier_ones_and_hold_up_no_others() {
        let mut backlog = Backlog::new();
        for (job, weight) in [("wide", WIDE), ("wider", WIDE), ("a", HEAVY), ("b", HEAVY)] {
            backlog.push(Lane::Others, job, weight);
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
