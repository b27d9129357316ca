//! The state: what is stored, and what is held in memory, all of which [`Memory::load`] can rebuild.
//!
//! Anything may read it through a [`View`]. Each part of it has one owner, a public module here, and
//! nothing outside this folder can write a key, a counter or the memory except through that owner.

mod change;
pub mod children;
mod conditions;
pub mod contents;
pub mod debts;
mod filters;
pub mod groups;
pub mod holders;
pub mod key_states;
pub mod keys;
mod limit;
pub mod lines;
pub mod listeners;
pub mod memos;
pub mod messages;
mod queue;
pub mod queues;
pub mod queueset;
mod rights;
pub mod schedules;
mod steps;
mod stored;
mod summary;
mod tally;
mod view;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use inorder_proto::internal::v1::{Debt, EngineRecord, HolderRecord, QueueRecord};
use inorder_proto::v1::{Definitions, Schedule};

pub use change::Change;
use change::Way;
pub use conditions::are_met;
pub use filters::{Search, matches};
pub use holders::holder_named;
pub use limit::Limit;
pub use memos::MemoPlace;
pub use queue::{Labelling, Queue, Retries, SUBSCRIPTION_PREFIX, SUBSCRIPTIONS_LABEL, order_of};
pub use rights::{Right, Rights};
pub use steps::{Revision, Step, StepKind, Watch};
pub use stored::Stored;
pub use summary::Summary;
pub use tally::Counters;
pub use view::View;

use crate::time::NEVER;
use crate::{Key, Store};

pub fn encode(record: &impl prost::Message) -> Bytes {
    record.encode_to_vec().into()
}

pub fn decode<R: prost::Message + Default>(bytes: impl Buf) -> R {
    R::decode(bytes).expect("a stored record decodes")
}

/// The entries with `from <= key < end`, read `chunk` at a time as they are asked for.
pub fn all_between(
    store: &dyn Store,
    from: Key,
    end: Key,
    chunk: usize,
) -> impl Iterator<Item = (Key, Bytes)> {
    let mut from = Some(from);
    let pages = std::iter::from_fn(move || {
        let page = store.scan(&from.take()?, &end, chunk);
        from = page.get(chunk - 1).map(|(last, _)| keys::with(last.clone(), &[0]));
        Some(page)
    });
    pages.flatten()
}

fn all_under(store: &dyn Store, prefix: Key) -> impl Iterator<Item = (Key, Bytes)> {
    let end = keys::end_of(&prefix);
    all_between(store, prefix, end, 1024)
}

pub struct Slot {
    pub queue: Arc<Queue>,
    pub counters: Counters,
    /// Its entries in [`Memory::due`], [`Memory::idle`] and [`Memory::times_of_day`].
    listed: [u64; 3],
}

#[derive(Default)]
pub struct Memory {
    pub record: EngineRecord,
    pub queueset: String,
    pub grants: Option<rights::Grants>,
    pub allows_runtime_queues: bool,
    /// By queue: the namespace of the Queue or Workflow resource that declares it.
    pub namespaces: BTreeMap<String, String>,
    /// By number. A number is never reused, so nothing left of an old queue can reach a new one.
    pub slots: BTreeMap<u64, Box<Slot>>,
    /// Queues and workflows by name, without those that are being removed.
    pub named: BTreeMap<Arc<str>, u64>,
    /// By handle, without those that are being removed.
    pub subscriptions: BTreeMap<Arc<str>, u64>,
    /// The consumers that hold locks.
    holders: BTreeMap<u64, HolderRecord>,
    pub filters: filters::Index,
    /// When each queue next has work of its own, as of the end of the last batch.
    pub due: BTreeSet<(u64, u64)>,
    /// The same for subscriptions' idle deadlines.
    pub idle: BTreeSet<(u64, u64)>,
    /// The same for work that is due by the wall clock.
    pub times_of_day: BTreeSet<(u64, u64)>,
    pub schedules: BTreeMap<String, Schedule>,
    /// Oldest first.
    pub debts: VecDeque<Arc<Debt>>,
}

impl Memory {
    pub fn load(store: &dyn Store) -> Self {
        let fresh = EngineRecord { incarnation: 1, ..Default::default() };
        let definitions: Option<Definitions> = store.get(&keys::definitions()).map(decode);
        let mut memory =
            Self { record: store.get(&keys::engine()).map_or(fresh, decode), ..Default::default() };
        memory.note_definitions(&definitions.unwrap_or_default());
        for (key, record) in all_under(store, keys::queues()) {
            let number = keys::queue_in(&key);
            memory.install(number, decode(record));
            let tally = store.get(&keys::tally(number)).expect("a queue has a tally");
            memory.slot_mut(number).counters.tally = decode(tally);
            memory.list_deadlines(number);
        }
        let debts = all_under(store, keys::debts());
        memory.debts = debts.map(|(_, debt)| Arc::new(decode(debt))).collect();
        let holders = all_under(store, keys::holders());
        memory.holders = holders.map(|(key, record)| (keys::id_in(&key), decode(record))).collect();
        memory
    }

    pub fn note_definitions(&mut self, definitions: &Definitions) {
        self.queueset.clone_from(&definitions.queueset);
        self.grants = definitions.access.as_ref().map(Into::into);
        self.allows_runtime_queues = definitions.runtime_queues;
        let schedules = definitions.schedules.iter();
        self.schedules = schedules.map(|it| (it.name.clone(), it.clone())).collect();
        let namespace = |owner: &str| owner.split('/').nth(1).unwrap_or_default().to_owned();
        let owners = definitions.declared_by.iter();
        self.namespaces = owners.map(|(queue, owner)| (queue.clone(), namespace(owner))).collect();
    }

    /// Work that finishes what was accepted may pass the quota, by a quarter. On a volume that is nearly
    /// full it may not pass what was stored then.
    pub fn ceiling_bytes(&self) -> u64 {
        let by_quota = match self.record.quota_bytes {
            0 => u64::MAX,
            quota => quota.saturating_add(quota / 4),
        };
        by_quota.min(self.record.disk_full_at_bytes.unwrap_or(u64::MAX))
    }

    pub fn is_past_ceiling(&self) -> bool {
        self.record.stored_bytes > self.ceiling_bytes()
    }

    pub fn slot(&self, number: u64) -> &Slot {
        &self.slots[&number]
    }

    fn slot_mut(&mut self, number: u64) -> &mut Slot {
        self.slots.get_mut(&number).expect("a queue outlives the batch that empties it")
    }

    fn set_holder(&mut self, holder: u64, record: HolderRecord) {
        match record.locks {
            0 => self.holders.remove(&holder),
            _ => self.holders.insert(holder, record),
        };
    }

    /// Adds a queue or replaces its settings.
    fn install(&mut self, number: u64, record: QueueRecord) {
        let queue = Arc::new(Queue::new(number, record));
        let counters = self.uninstall(number).unwrap_or_default();
        if !queue.record.removed {
            self.names_of(&queue).insert(queue.name.clone(), number);
            self.filters.add(&queue);
        }
        self.slots.insert(number, Box::new(Slot { queue, counters, listed: [NEVER; 3] }));
        self.list_deadlines(number);
    }

    fn uninstall(&mut self, number: u64) -> Option<Counters> {
        let Slot { queue, counters, listed } = *self.slots.remove(&number)?;
        if !queue.record.removed {
            self.names_of(&queue).remove(&queue.name);
            self.filters.remove(&queue);
        }
        self.relist(number, listed, [NEVER; 3]);
        Some(counters)
    }

    fn names_of(&mut self, queue: &Queue) -> &mut BTreeMap<Arc<str>, u64> {
        if queue.is_subscription() { &mut self.subscriptions } else { &mut self.named }
    }

    fn list_deadlines(&mut self, number: u64) {
        let slot = self.slot_mut(number);
        let (queue, counters) = (&slot.queue, &slot.counters);
        let time_of_day = counters.earliest(keys::Timeline::TimeOfDay);
        let new = [counters.next_due(queue), counters.idle_deadline(queue), time_of_day];
        let old = std::mem::replace(&mut slot.listed, new);
        self.relist(number, old, new);
    }

    fn relist(&mut self, number: u64, old: [u64; 3], new: [u64; 3]) {
        let lists = [&mut self.due, &mut self.idle, &mut self.times_of_day];
        for ((list, old), new) in lists.into_iter().zip(old).zip(new) {
            if old != new {
                list.remove(&(old, number));
                if new != NEVER {
                    list.insert((new, number));
                }
            }
        }
    }
}
