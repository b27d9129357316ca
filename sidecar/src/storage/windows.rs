//! The first keys of each index, kept in memory.
//!
//! A queue deletes from the front of its indexes, and RocksDB would step over every one of those
//! tombstones on each seek. A window holds all of an index's keys below its horizon, so reading
//! resumes at the horizon, and an index that fits in its window is never read from disk at all.

use std::ops::Range;

use super::sort_key::SortKey;
use super::sorted_map::{Place, SortedMap};

const WINDOW_KEYS_MAX: usize = 4096;
const REFILL_KEYS: usize = 256;
/// Past this many keys in all windows, each keeps only [`CROWDED_WINDOW_KEYS`].
const ALL_KEYS_MAX: usize = 200_000;
const CROWDED_WINDOW_KEYS: usize = 8;
const WINDOWS_MAX: usize = 50_000;
/// How many windows stay when there are too many: those that the most keys have passed through.
const WINDOWS_KEPT: usize = WINDOWS_MAX / 10;

/// Lists the first so many keys in a range.
pub trait Source: Fn(Range<&SortKey>, usize) -> Vec<SortKey> {}
impl<F: Fn(Range<&SortKey>, usize) -> Vec<SortKey>> Source for F {}

struct Window {
    /// The first key after the index.
    end: SortKey,
    keys: SortedMap<()>,
    /// `None`: the window holds the whole index.
    horizon: Option<SortKey>,
    /// The tombstones that making it anew might have to step over.
    removals: u64,
}

impl Window {
    /// Returns how many keys it added.
    fn refill(&mut self, wanted: usize, source: &impl Source) -> usize {
        let Some(horizon) = self.horizon.take() else { return 0 };
        let mut found = source(&horizon..&self.end, wanted + 1);
        if found.len() > wanted {
            self.horizon = found.pop();
        }
        let added = found.len();
        found.into_iter().for_each(|key| self.keys.insert(key, ()));
        added
    }
}

pub struct Windows {
    /// No prefix here is a prefix of another.
    by_prefix: SortedMap<Window>,
    /// Which first bytes the prefixes have, so that most writes need no lookup.
    tags: [bool; 256],
    key_count: usize,
}

impl Default for Windows {
    fn default() -> Self {
        Self { by_prefix: SortedMap::default(), tags: [false; 256], key_count: 0 }
    }
}

impl Windows {
    /// At least `limit` of an index's first keys, if it has as many.
    pub fn front<S: Source>(
        &mut self,
        index: Range<&SortKey>,
        limit: usize,
        source: S,
    ) -> impl Iterator<Item = &SortKey> + use<'_, S> {
        let place = self.by_prefix.find(index.start).unwrap_or_else(|_| self.open(index));
        let refill = self.unless_crowded(REFILL_KEYS);
        let window = self.by_prefix.at_mut(place);
        if window.keys.len() < limit {
            self.key_count += window.refill(refill.max(limit - window.keys.len()), &source);
        }
        window.keys.iter().map(|(key, ())| key)
    }

    pub fn added(&mut self, key: &SortKey) {
        let keys_max = self.unless_crowded(WINDOW_KEYS_MAX);
        let Some(window) = self.window_of(key) else { return };
        if window.horizon.as_ref().is_some_and(|horizon| key >= horizon) {
            return;
        }
        let before = window.keys.len();
        window.keys.insert(key.clone(), ());
        while window.keys.len() > keys_max {
            window.horizon = window.keys.pop_last().map(|(key, ())| key);
        }
        let after = window.keys.len();
        self.key_count = self.key_count + after - before;
    }

    /// Call it after the key is gone from `source`.
    pub fn removed(&mut self, key: &SortKey, source: impl Source) {
        let refill = self.unless_crowded(REFILL_KEYS);
        let Some(window) = self.window_of(key) else { return };
        if window.keys.remove(key).is_none() {
            return;
        }
        window.removals += 1;
        // Moving on now keeps the horizon ahead of the tombstones, however rarely the index is read.
        let added = if window.keys.is_empty() { window.refill(refill, &source) } else { 0 };
        self.key_count = self.key_count + added - 1;
    }

    fn open(&mut self, Range { start, end }: Range<&SortKey>) -> Place {
        if self.by_prefix.len() >= WINDOWS_MAX {
            self.thin_out();
        }
        self.tags[start.tag()] = true;
        let (keys, horizon) = (SortedMap::default(), Some(start.clone()));
        let window = Window { end: end.clone(), keys, horizon, removals: 0 };
        self.by_prefix.insert(start.clone(), window);
        self.by_prefix.find(start).ok().expect("it was just added")
    }

    fn thin_out(&mut self) {
        let mut all: Vec<_> = std::mem::take(&mut self.by_prefix).into_entries().collect();
        all.select_nth_unstable_by_key(WINDOWS_KEPT, |(_, it)| std::cmp::Reverse(it.removals));
        self.by_prefix = all.into_iter().take(WINDOWS_KEPT).collect();
        self.key_count = self.by_prefix.iter().map(|(_, window)| window.keys.len()).sum();
    }

    fn unless_crowded(&self, keys: usize) -> usize {
        if self.key_count > ALL_KEYS_MAX { CROWDED_WINDOW_KEYS } else { keys }
    }

    fn window_of(&mut self, key: &SortKey) -> Option<&mut Window> {
        if !self.tags[key.tag()] {
            return None;
        }
        let below = self.by_prefix.floor_mut(key)?;
        (*key < below.end).then_some(below)
    }
}
