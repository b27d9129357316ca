//! The engine's store: an ordered write-back cache over RocksDB.
//!
//! Most messages live for milliseconds. An insert and a delete of one key cancel out here, so such
//! a message costs one log write and leaves no tombstone. Reads look at the active generation,
//! then the frozen one that is being written, then RocksDB.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use inorder_engine::{Key, Store};

use super::generation::{Generation, Record, merged};
use super::read_ahead::ReadAhead;
use super::sort_key::SortKey;
use super::sorted_map::SortedMap;
use super::windows::Windows;
use crate::seam::disk::StateStore;

struct Layers {
    active: Generation,
    frozen: Arc<Generation>,
    db: Arc<dyn StateStore>,
}

pub struct Cache {
    layers: Layers,
    /// Of the layers below the active generation, less what that has deleted.
    windows: RefCell<Windows>,
    /// From RocksDB, where only a frozen generation's keys change.
    read_ahead: RefCell<ReadAhead>,
    /// The same. For each tag, the keys that were last expected.
    expected: RefCell<BTreeMap<u8, SortedMap<Option<Bytes>>>>,
}

impl Cache {
    pub fn new(db: Arc<dyn StateStore>) -> Self {
        let layers = Layers { active: Generation::default(), frozen: Arc::default(), db };
        let (windows, read_ahead, expected) = Default::default();
        Self { layers, windows, read_ahead, expected }
    }

    pub fn db(&self) -> &Arc<dyn StateStore> {
        &self.layers.db
    }

    pub fn active_bytes(&self) -> usize {
        self.layers.active.bytes()
    }

    pub fn has_frozen(&self) -> bool {
        !self.layers.frozen.is_empty()
    }

    /// The caller writes the generation to RocksDB, then calls [`Self::thaw`].
    pub fn freeze(&mut self) -> Arc<Generation> {
        assert!(!self.has_frozen(), "one generation is written at a time");
        self.layers.frozen = Arc::new(std::mem::take(&mut self.layers.active));
        let added = self.layers.frozen.records().filter(|(_, value)| value.is_some());
        added.for_each(|(key, _)| self.windows.get_mut().added(key));
        self.layers.frozen.clone()
    }

    pub fn thaw(&mut self) {
        self.layers.frozen = Arc::default();
        self.read_ahead.take();
        self.expected.take();
    }

    /// `None` unless a generation has the key.
    fn held(&self, key: &[u8]) -> Option<Option<Bytes>> {
        let (Layers { active, frozen, .. }, key) = (&self.layers, SortKey::new(key));
        active.get(&key).or_else(|| frozen.get(&key)).map(Option::<&_>::cloned)
    }
}

impl Store for Cache {
    fn get(&self, key: &[u8]) -> Option<Bytes> {
        let expected =
            || self.expected.borrow().get(key.first()?)?.get(&SortKey::new(key)).cloned();
        self.held(key).or_else(expected).unwrap_or_else(|| self.layers.db.get(key))
    }

    fn expect(&self, keys: &mut dyn Iterator<Item = Key>) {
        let mut keys: Vec<_> = keys.filter(|key| self.held(key).is_none()).collect();
        keys.sort_unstable();
        keys.dedup();
        for keys in keys.chunk_by(|one, other| one[0] == other[0]) {
            let found = keys.iter().map(|key| SortKey::new(key)).zip(self.layers.db.get_all(keys));
            self.expected.borrow_mut().insert(keys[0][0], found.collect());
        }
    }

    fn get_by_id(&self, key: &[u8]) -> Option<Bytes> {
        self.held(key).unwrap_or_else(|| self.read_ahead.borrow_mut().get(&*self.layers.db, key))
    }

    fn insert(&mut self, key: Key, value: Bytes) {
        self.layers.active.set(SortKey::new(&key), value, true);
    }

    fn put(&mut self, key: Key, value: Bytes) {
        self.layers.active.set(SortKey::new(&key), value, false);
    }

    fn delete(&mut self, key: &[u8]) {
        let key = SortKey::new(key);
        if self.layers.active.delete(&key) {
            self.windows
                .get_mut()
                .removed(&key, |range, limit| self.layers.older_keys(range, limit));
        }
    }

    fn front(&self, prefix: &[u8], limit: usize) -> Vec<Key> {
        let range = &SortKey::new(prefix)..&SortKey::new(&prefix_end(prefix));
        let mut windows = self.windows.borrow_mut();
        let source = |range: Range<&_>, limit| self.layers.older_keys(range, limit);
        let older = windows.front(range.clone(), limit, source).map(|key| (key, None));
        let all = merged(self.layers.active.values(range), older);
        all.take(limit).map(|(key, _)| key.key()).collect()
    }

    fn scan(&self, from: &[u8], to: &[u8], limit: usize) -> Vec<(Key, Bytes)> {
        let range = &SortKey::new(from)..&SortKey::new(to);
        let entry = |key: &[u8], value: &[u8]| (key.into(), Bytes::copy_from_slice(value));
        self.layers.collect(self.layers.active.range(range.clone()), range, limit, entry)
    }
}

impl Layers {
    fn older_keys(&self, range: Range<&SortKey>, limit: usize) -> Vec<SortKey> {
        self.collect(self.active.tombstones(range.clone()), range, limit, |key, _| {
            SortKey::new(key)
        })
    }

    /// Merges `top` and the lower layers in key order; the upper one wins.
    fn collect<'a, T>(
        &'a self,
        top: impl Iterator<Item = Record<'a>>,
        range: Range<&'a SortKey>,
        limit: usize,
        item: impl Fn(&[u8], &[u8]) -> T,
    ) -> Vec<T> {
        let mut items = Vec::new();
        if range.is_empty() || limit == 0 {
            return items;
        }
        let (from, to) = (range.start.key(), range.end.key());
        let cached = merged(top, self.frozen.range(range));
        let mut cached = cached.map(|(key, value)| (key.key(), value)).peekable();
        let mut stored = self.db.scan(&from, &to);
        while items.len() < limit {
            let stored_key = stored.item().map(|(key, _)| key);
            let before_stored =
                |(key, _): &(Key, _)| stored_key.is_none_or(|stored| key[..] <= *stored);
            if let Some((key, value)) = cached.next_if(before_stored) {
                if stored_key == Some(&key) {
                    stored.advance();
                }
                items.extend(value.map(|value| item(&key, value)));
            } else if let Some((key, value)) = stored.item() {
                items.push(item(key, value));
                stored.advance();
            } else {
                break;
            }
        }
        items
    }
}

/// The first key after all that start with `prefix`. No engine key starts with 0xFF.
fn prefix_end(prefix: &[u8]) -> Key {
    let last = prefix.iter().rposition(|byte| *byte < u8::MAX).expect("an engine key");
    let mut end = Key::from(&prefix[..=last]);
    end[last] += 1;
    end
}
