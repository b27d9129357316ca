//! Changing the state during one batch.
//!
//! Records go straight to the store; counters gather in memory and are written once, at the end.
//! Inside [`Change::atomically`] each write also notes how to undo it, so a command can check its
//! limits as it goes, against exactly the state that its own earlier parts left.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use inorder_proto::internal::v1::{HolderRecord, MessageRecord, QueueRecord};

use inorder_proto::v1;

use super::keys::{self, Timeline};
use super::{Counters, Memory, Queue, Rights, View, encode, queues};
use crate::refusal::Result;
use crate::time::NEVER;
use crate::{Applied, Event, EventKind, Key, Now, Replies, Store};

/// Whether something is being added to the indexes and counters, or taken from them.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Out,
    In,
}

impl Way {
    pub fn apply(self, count: &mut u64, amount: u64) {
        *count = if self == Way::In { *count + amount } else { *count - amount };
    }

    pub fn count<K: Ord + Clone>(self, counts: &mut BTreeMap<K, u64>, key: K) {
        let count = counts.entry(key.clone()).or_default();
        self.apply(count, 1);
        if *count == 0 {
            counts.remove(&key);
        }
    }
}

#[derive(Default)]
struct Undo {
    values: Vec<(Key, Option<Bytes>)>,
    counters: BTreeMap<u64, Counters>,
    holders: BTreeMap<u64, HolderRecord>,
    /// What to write or delete once the section has succeeded.
    deferred: Vec<(Key, Option<Bytes>)>,
}

pub struct Change<'a> {
    pub(super) memory: &'a mut Memory,
    store: &'a mut dyn Store,
    pub now: Now,
    pub disk_full: bool,
    pub wants_replies: bool,
    pub applied: Applied,
    /// Of the current call's caller.
    pub rights: Rights,
    /// Who asked for the current cancel or repair, and why.
    pub asker: v1::Event,
    /// Message records written or swept so far: the measure that bounds background work.
    pub work: usize,
    pub memos_added: usize,
    /// What beginning steps has cost this batch.
    pub step_effort: usize,
    /// An instance was left to a timer that is due at once.
    pub has_follow_up: bool,
    /// How often the current call has made an instance begin or stop listening.
    pub waits_moved: usize,
    /// The current call has completed a message or notified an instance.
    pub finishes_work: bool,
    /// What it may store even past the ceiling.
    pub allowance_bytes: u64,
    /// Memos may have been deleted while a call held their places.
    pub has_reclaimed: bool,
    began_past_ceiling: bool,
    touched: BTreeSet<u64>,
    /// Each holder that has changed, as it is stored.
    touched_holders: BTreeMap<u64, HolderRecord>,
    /// The queue that is known to be in `touched` and in `undo`.
    last_touched: u64,
    undo: Option<Undo>,
}

impl<'a> Change<'a> {
    pub fn new(memory: &'a mut Memory, store: &'a mut dyn Store, replies: Replies) -> Self {
        let record = &memory.record;
        Self {
            now: Now { time_micros: record.time_micros, unix_micros: record.unix_micros },
            began_past_ceiling: memory.is_past_ceiling(),
            memory,
            store,
            disk_full: false,
            wants_replies: replies == Replies::Wanted,
            applied: Applied::default(),
            rights: Rights::default(),
            asker: v1::Event::default(),
            work: 0,
            memos_added: 0,
            step_effort: 0,
            has_follow_up: false,
            waits_moved: 0,
            finishes_work: false,
            allowance_bytes: 0,
            has_reclaimed: false,
            touched: BTreeSet::new(),
            touched_holders: BTreeMap::new(),
            last_touched: 0,
            undo: None,
        }
    }

    pub fn view(&self) -> View<'_> {
        View { memory: self.memory, store: self.store, now: self.now }
    }

    pub fn memory(&self) -> &Memory {
        self.memory
    }

    pub(super) fn insert(&mut self, key: Key, value: Bytes) {
        self.replace(key, None, value);
    }

    /// For a caller that knows what is there now, which spares an atomic section the read.
    pub(super) fn replace(&mut self, key: Key, old: Option<Bytes>, value: Bytes) {
        let exists = old.is_some();
        if let Some(undo) = &mut self.undo {
            undo.values.push((key.clone(), old));
        }
        if exists { self.store.put(key, value) } else { self.store.insert(key, value) }
    }

    /// The same for a delete.
    pub(super) fn remove(&mut self, key: Key, old: Bytes) {
        self.store.delete(&key);
        if let Some(undo) = &mut self.undo {
            undo.values.push((key, Some(old)));
        }
    }

    pub(super) fn put(&mut self, key: Key, value: Bytes) {
        self.note_value(&key);
        self.store.put(key, value);
    }

    pub(super) fn delete(&mut self, key: &[u8]) {
        self.note_value(key);
        self.store.delete(key);
    }

    /// Deletes a key that nothing will read or write again, without ever reading its value.
    pub(super) fn delete_for_good(&mut self, key: Key) {
        self.write_at_end(key, None);
    }

    /// The rest of an atomic section still reads the old value.
    pub(super) fn write_at_end(&mut self, key: Key, value: Option<Bytes>) {
        match (&mut self.undo, value) {
            (Some(undo), value) => undo.deferred.push((key, value)),
            (None, Some(value)) => self.store.put(key, value),
            (None, None) => self.store.delete(&key),
        }
    }

    pub(super) fn index(&mut self, way: Way, key: Key) {
        match way {
            Way::In => self.insert(key, Bytes::new()),
            Way::Out => self.remove(key, Bytes::new()),
        }
    }

    fn note_value(&mut self, key: &[u8]) {
        if let Some(undo) = &mut self.undo {
            undo.values.push((Key::from_slice(key), self.store.get(key)));
        }
    }

    pub(super) fn counters(&mut self, number: u64) -> &mut Counters {
        let counters = &mut self.memory.slot_mut(number).counters;
        if self.last_touched != number {
            self.last_touched = number;
            self.touched.insert(number);
            if let Some(undo) = &mut self.undo {
                undo.counters.entry(number).or_insert_with(|| counters.clone());
            }
        }
        counters
    }

    pub(super) fn edit_holder(&mut self, holder: u64, edit: impl FnOnce(&mut HolderRecord)) {
        let old = self.view().holder(holder);
        self.touched_holders.entry(holder).or_insert(old);
        if let Some(undo) = &mut self.undo {
            undo.holders.entry(holder).or_insert(old);
        }
        let mut new = old;
        edit(&mut new);
        self.memory.set_holder(holder, new);
        if old.suspects > 0 && new.suspects == 0 {
            self.wake_where(|counters| !counters.tally.suspects_by_step.is_empty());
        }
    }

    /// Runs `command`, and leaves no trace of it if it is refused. It may not change settings.
    pub fn atomically<T>(&mut self, command: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (record, debts) = (self.memory.record, self.memory.debts.len());
        let (events, ended) = (self.applied.events.len(), self.applied.ended.len());
        self.last_touched = 0;
        self.undo = Some(Undo::default());
        let result = command(self);
        let undo = self.undo.take().expect("atomic sections do not nest");
        if result.is_ok() {
            undo.deferred.into_iter().for_each(|(key, value)| self.write_at_end(key, value));
        } else {
            undo.values.into_iter().rev().for_each(|(key, value)| self.write_at_end(key, value));
            for (number, counters) in undo.counters {
                self.memory.slot_mut(number).counters = counters;
            }
            undo.holders.into_iter().for_each(|(holder, old)| self.memory.set_holder(holder, old));
            self.memory.record = record;
            self.memory.debts.truncate(debts);
            self.applied.events.truncate(events);
            self.applied.ended.truncate(ended);
        }
        result
    }

    pub(super) fn is_atomic(&self) -> bool {
        self.undo.is_some()
    }

    /// Moves something from `old` to `new` bytes, in its queue's share and against the quota.
    pub(super) fn recharge(&mut self, queue: &Queue, old: u64, new: u64) {
        let tally = &mut self.counters(queue.number).tally;
        tally.stored_bytes = tally.stored_bytes + new - old;
        self.memory.record.stored_bytes = self.memory.record.stored_bytes + new - old;
    }

    pub fn emit(&mut self, queue: &Queue, message: Option<&MessageRecord>, kind: EventKind) {
        if self.wants_replies {
            let step = message.and_then(|m| queue.step_of(m)).map(|step| step.name.clone());
            self.applied.events.push(Event { queue: queue.label.clone(), step, kind });
        }
    }

    /// The id in a timeline's first entry. It also makes the timeline's earliest time exact.
    pub fn first_on(&mut self, number: u64, timeline: Timeline) -> Option<u64> {
        self.first_entry_on(number, timeline).as_deref().map(keys::id_in)
    }

    pub fn first_entry_on(&mut self, number: u64, timeline: Timeline) -> Option<Key> {
        let prefix = keys::timeline(number, timeline);
        let first = self.store.front(&prefix, 1).pop();
        let counters = self.counters(number);
        counters.stale[timeline as usize] = false;
        let earliest = first.as_ref().map_or(NEVER, |key| keys::split_entry(&prefix, key).0);
        counters.set_earliest(timeline, earliest);
        first
    }

    /// Gives the waiting Receives of each such queue a reason to look again.
    pub(super) fn wake_where(&mut self, applies: impl Fn(&Counters) -> bool) {
        let slots = self.memory.slots.values().filter(|slot| applies(&slot.counters));
        self.applied.woken.extend(slots.map(|slot| slot.queue.name.clone()));
    }

    /// Lets timers that this batch has set fire before it ends.
    pub fn list_deadlines(&mut self) {
        self.touched.iter().for_each(|number| self.memory.list_deadlines(*number));
    }

    /// Writes what gathered in memory.
    pub fn finish(mut self) -> Applied {
        for number in self.touched.clone() {
            self.finish_queue(number);
        }
        for (holder, stored) in std::mem::take(&mut self.touched_holders) {
            let (key, record) = (keys::holder(holder), self.view().holder(holder));
            match (stored.locks, record.locks) {
                _ if stored == record => {}
                (_, 0) => self.store.delete(&key),
                (0, _) => self.store.insert(key, encode(&record)),
                _ => self.store.put(key, encode(&record)),
            }
        }
        if self.began_past_ceiling && !self.memory.is_past_ceiling() {
            self.wake_where(|counters| counters.tally.output_bytes > 0);
        }
        self.store.put(keys::engine(), encode(&self.memory.record));
        self.applied.woken.sort_unstable();
        self.applied.woken.dedup();
        self.applied
    }

    fn finish_queue(&mut self, number: u64) {
        for timeline in Timeline::ALL {
            if self.counters(number).stale[timeline as usize] {
                self.first_entry_on(number, timeline);
            }
        }
        self.drop_unused_revisions(number);
        let slot = self.memory.slot_mut(number);
        let QueueRecord { closed, removed, .. } = slot.queue.record;
        let tally = &slot.counters.tally;
        let is_empty = slot.counters.messages() + tally.key_states + tally.groups == 0
            && slot.counters.earliest(Timeline::Children) == NEVER;
        let goes = (closed || removed) && is_empty;
        if std::mem::take(&mut slot.counters.woken) || goes {
            self.applied.woken.push(slot.queue.name.clone());
        }
        if goes {
            self.store.delete(&keys::queue(number));
            self.store.delete(&keys::tally(number));
            self.memory.uninstall(number);
        } else {
            self.store.put(keys::tally(number), encode(&slot.counters.tally));
            self.memory.list_deadlines(number);
        }
    }

    fn drop_unused_revisions(&mut self, number: u64) {
        let slot = self.memory.slot(number);
        let Some((current, _)) = slot.queue.current() else { return };
        let followed = &slot.counters.tally.instances_by_revision;
        let is_used = |revision: &u32| *revision == current || followed.contains_key(revision);
        if !slot.queue.revisions.keys().all(is_used) {
            let mut record = slot.queue.record.clone();
            record.revisions.retain(|revision, _| is_used(revision));
            queues::set(self, number, record);
        }
    }
}
