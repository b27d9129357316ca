//! Which ready messages a Receive may take, and in what order.

use inorder_proto::v1::State;

use crate::Key;
use crate::state::{Queue, View, keys};

/// A step that has ready messages. Outside workflows its name is empty.
struct ReadyStep<'a> {
    name: &'a str,
    ordinary: u64,
    suspects: u64,
}

impl<'a> View<'a> {
    fn ready_steps(self, queue: &Queue, wanted: &[String]) -> impl Iterator<Item = ReadyStep<'a>> {
        let counters = self.counters(queue);
        let plain = Some(("", counters.count(State::Ready))).filter(|_| !queue.is_workflow());
        let steps = counters.tally.ready_by_step.iter().filter(move |(step, _)| {
            (wanted.is_empty() || wanted.contains(step)) && !self.holds_back(queue, step)
        });
        steps.map(|(step, count)| (step.as_str(), *count)).chain(plain).map(|(name, count)| {
            let suspects = counters.tally.suspects_by_step.get(name).copied().unwrap_or(0);
            ReadyStep { name, ordinary: count - suspects, suspects }
        })
    }

    fn may_take_suspect(self, queue: &Queue, wanted: &[String], holder: u64) -> bool {
        !self.counters(queue).tally.suspects_by_step.is_empty()
            && self.ready_steps(queue, wanted).any(|step| step.suspects > 0)
            && self.holder(holder).suspects == 0
    }

    pub fn count_ready(self, queue: &Queue, wanted: &[String], holder: u64) -> u64 {
        let ordinary: u64 = self.ready_steps(queue, wanted).map(|step| step.ordinary).sum();
        ordinary + u64::from(self.may_take_suspect(queue, wanted, holder))
    }

    /// One suspect alone if the holder may take one, or else up to `limit` others, oldest first.
    pub fn next_ready(
        self,
        queue: &Queue,
        wanted: &[String],
        holder: u64,
        limit: usize,
    ) -> Vec<u64> {
        let (steps, number) = (self.ready_steps(queue, wanted), queue.number);
        if self.may_take_suspect(queue, wanted, holder) {
            self.oldest(steps.map(|step| (keys::suspects(number, step.name), step.suspects)), 1)
        } else {
            self.oldest(steps.map(|step| (keys::ready(number, step.name), step.ordinary)), limit)
        }
    }

    /// `indexes` come with the number of their entries.
    fn oldest(self, indexes: impl Iterator<Item = (Key, u64)>, limit: usize) -> Vec<u64> {
        let mut ready = Vec::new();
        for (index, count) in indexes.filter(|(_, count)| *count > 0) {
            let front = self.store.front(&index, limit.min(count as usize));
            ready.extend(front.iter().map(|key| (keys::rank_in(key), keys::id_in(key))));
        }
        ready.sort_unstable();
        ready.into_iter().take(limit).map(|(_, id)| id).collect()
    }
}
