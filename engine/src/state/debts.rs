//! The copies that subscriptions are owed. Each has its id and counts against the quota, and a
//! subscription gets its own in the order of their ids.

use std::sync::Arc;

use inorder_proto::internal::v1::Debt;

use super::{Change, Memory, Queue, encode, keys, queueset};

fn last_id(debt: &Debt) -> u64 {
    *debt.ids.last().expect("a debt has a copy")
}

impl Memory {
    /// Its place in the debt, if the queue has yet to get that copy.
    fn unpaid(&self, debt: &Debt, queue: u64) -> Option<usize> {
        let at = debt.queues.binary_search(&queue).ok()?;
        self.is_unpaid(debt, at).then_some(at)
    }

    /// A subscription is paid before it is removed.
    pub fn is_unpaid(&self, debt: &Debt, at: usize) -> bool {
        let slot = self.slots.get(&debt.queues[at]);
        slot.is_some_and(|slot| slot.counters.tally.paid_id < debt.ids[at])
    }

    /// Oldest first, each with its place in its debt.
    pub fn owed_to(&self, queue: u64) -> impl Iterator<Item = (&Arc<Debt>, usize)> {
        self.debts.iter().filter_map(move |debt| Some((debt, self.unpaid(debt, queue)?)))
    }

    /// The place of a debt's first copy that has not had its turn.
    pub fn next_in(&self, debt: &Debt) -> usize {
        debt.ids.partition_point(|id| *id <= self.record.paid_id)
    }

    /// Those that were paid out of turn count until it comes.
    pub fn owed_copies(&self) -> usize {
        self.debts.iter().map(|debt| debt.ids.len() - self.next_in(debt)).sum()
    }

    pub fn last_owed_id(&self) -> Option<u64> {
        self.debts.back().map(|debt| last_id(debt))
    }
}

pub fn add(change: &mut Change, debt: Debt) {
    queueset::recharge(change, 0, debt.bytes_each * debt.ids.len() as u64);
    change.insert(keys::debt(last_id(&debt)), encode(&debt));
    change.memory.debts.push_back(Arc::new(debt));
}

/// The caller goes on to store the copy.
pub fn note_paid(change: &mut Change, queue: &Queue, debt: &Debt, at: usize) {
    queueset::recharge(change, debt.bytes_each, 0);
    change.counters(queue.number).tally.paid_id = debt.ids[at];
}

/// The oldest debt owes nothing up to this place.
pub fn end_turn(change: &mut Change, debt: &Debt, at: usize) {
    change.memory.record.paid_id = debt.ids[at];
    if debt.ids[at] == last_id(debt) {
        change.delete(&keys::debt(last_id(debt)));
        change.memory.debts.pop_front();
    }
}
