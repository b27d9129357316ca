//! The engine's store: an ordered write-back cache over RocksDB.
//!
//! Most messages live for milliseconds. An insert and a delete of one key cancel out here, so such
//! a message costs one log write and leaves no tombstone. Reads look at the active generation,
//! then the frozen one that is being written, then RocksDB.

use std::cell::RefCell;
use std::iter::Peekable;
use std::ops::ControlFlow;
use std::sync::Arc;

use bytes::Bytes;
use inorder_engine::{Key, Store};

use super::generation::{Generation, Record};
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
    windows: RefCell<Windows>,
    /// From RocksDB, where only a frozen generation's keys change.
    read_ahead: RefCell<ReadAhead>,
    /// The same.
    expected: RefCell<SortedMap<Option<Bytes>>>,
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
        active.get(&key).or_else(|| frozen.get(&key)).cloned()
    }

    fn set(&mut self, key: Key, value: Bytes, is_known_absent: bool) {
        let sorted = SortKey::new(&key);
        if !self.layers.active.set(&sorted, Some(value), is_known_absent) {
            self.windows.get_mut().added(&key, sorted);
        }
    }
}

impl Store for Cache {
    fn get(&self, key: &[u8]) -> Option<Bytes> {
        let expected = || self.expected.borrow().get(&SortKey::new(key)).cloned();
        self.held(key).or_else(expected).unwrap_or_else(|| self.layers.db.get(key))
    }

    fn expect(&self, keys: &mut dyn Iterator<Item = Key>) {
        let mut keys: Vec<_> = keys.filter(|key| self.held(key).is_none()).collect();
        if keys.len() > 1 {
            keys.sort_unstable();
            keys.dedup();
            let sorted = keys.iter().map(|key| SortKey::new(key));
            self.expected.replace(sorted.zip(self.layers.db.get_all(&keys)).collect());
        }
    }

    fn get_by_id(&self, key: &[u8]) -> Option<Bytes> {
        self.held(key).unwrap_or_else(|| self.read_ahead.borrow_mut().get(&*self.layers.db, key))
    }

    fn insert(&mut self, key: Key, value: Bytes) {
        self.set(key, value, true);
    }

    fn put(&mut self, key: Key, value: Bytes) {
        self.set(key, value, false);
    }

    fn delete(&mut self, key: &[u8]) {
        let sorted = SortKey::new(key);
        self.layers.active.set(&sorted, None, false);
        let source = |prefix: &[u8], from: &[u8], limit| self.layers.keys(prefix, from, limit);
        self.windows.get_mut().removed(key, &sorted, source);
    }

    fn front(&self, prefix: &[u8], limit: usize) -> Vec<Key> {
        let mut windows = self.windows.borrow_mut();
        windows.front(prefix, limit, |prefix, from, limit| self.layers.keys(prefix, from, limit))
    }

    fn scan(&self, from: &[u8], to: &[u8], limit: usize) -> Vec<(Key, Bytes)> {
        self.layers
            .collect(from, to, limit, |key, value| (key.into(), Bytes::copy_from_slice(value)))
    }
}

impl Layers {
    fn keys(&self, prefix: &[u8], from: &[u8], limit: usize) -> Vec<Key> {
        self.collect(from, &prefix_end(prefix), limit, |key, _| key.into())
    }

    fn collect<T>(
        &self,
        from: &[u8],
        to: &[u8],
        limit: usize,
        item: impl Fn(&[u8], &[u8]) -> T,
    ) -> Vec<T> {
        let mut items = Vec::new();
        if from < to && limit > 0 {
            self.visit(from, to, |key, value| {
                items.push(item(key, value));
                if items.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
        }
        items
    }

    /// Merges the layers in key order; the upper one wins.
    fn visit(
        &self,
        from: &[u8],
        to: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> ControlFlow<()>,
    ) {
        let range = &SortKey::new(from)..&SortKey::new(to);
        let mut active = self.active.range(range.clone()).peekable();
        let mut frozen = self.frozen.range(range).peekable();
        let merged = std::iter::from_fn(|| next_merged(&mut active, &mut frozen));
        let mut cached = merged.map(|(key, value)| (key.key(), value)).peekable();
        let mut stored = self.db.scan(from, to);
        loop {
            let stored_key = stored.item().map(|(key, _)| key);
            let before_stored =
                |(key, _): &(Key, _)| stored_key.is_none_or(|stored| key[..] <= *stored);
            let flow = if let Some((key, value)) = cached.next_if(before_stored) {
                if stored_key == Some(&key) {
                    stored.advance();
                }
                value.map_or(ControlFlow::Continue(()), |value| visit(&key, value))
            } else if let Some((key, value)) = stored.item() {
                let flow = visit(key, value);
                stored.advance();
                flow
            } else {
                return;
            };
            if flow.is_break() {
                return;
            }
        }
    }
}

fn next_merged<'a>(
    upper: &mut Peekable<impl Iterator<Item = Record<'a>>>,
    lower: &mut Peekable<impl Iterator<Item = Record<'a>>>,
) -> Option<Record<'a>> {
    let Some((key, _)) = upper.peek() else { return lower.next() };
    if let Some(earlier) = lower.next_if(|(lower_key, _)| lower_key < key) {
        return Some(earlier);
    }
    lower.next_if(|(lower_key, _)| lower_key == key);
    upper.next()
}

/// The first key after all that start with `prefix`. No engine key starts with 0xFF.
fn prefix_end(prefix: &[u8]) -> Key {
    let last = prefix.iter().rposition(|byte| *byte < u8::MAX).expect("an engine key");
    let mut end = Key::from(&prefix[..=last]);
    end[last] += 1;
    end
}
