//! An ordered map for keys that are mostly used one after another.
//!
//! A queue adds at the back and takes from the front, and a hash table or a tree would miss the processor's
//! cache for each key. Here neighbours lie together in leaves, and a search begins where the last one ended.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::sort_key::SortKey;

const LEAF_KEYS_MAX: usize = 64;

/// Where the last search ended. It is only a hint, and may point anywhere.
type Finger = AtomicUsize;

struct Leaf<V> {
    /// The lowest key that belongs here, unless this is the first leaf.
    from: SortKey,
    entries: VecDeque<(SortKey, V)>,
    finger: Finger,
}

impl<V> Leaf<V> {
    fn find(&self, key: &SortKey) -> Result<usize, usize> {
        let last = self.finger.load(Relaxed);
        let order_at = |at| self.entries.get(at).map(|(own, _)| own.cmp(key));
        let near = match order_at(last) {
            Some(Equal) => return Ok(last),
            Some(Less) => match order_at(last + 1) {
                Some(Equal) => Some(Ok(last + 1)),
                Some(Greater) | None => Some(Err(last + 1)),
                Some(Less) => None,
            },
            _ if last == 0 || order_at(last - 1) == Some(Less) => return Err(last),
            _ => None,
        };
        let found = near.unwrap_or_else(|| self.entries.binary_search_by(|(own, _)| own.cmp(key)));
        self.finger.store(found.unwrap_or_else(|at| at), Relaxed);
        found
    }
}

/// Holds until the map next gains or loses a key.
#[derive(Clone, Copy, Default)]
pub struct Place {
    leaf: usize,
    at: usize,
}

/// Only a sole leaf may be empty, and leaves are joined before most of their room is unused.
pub struct SortedMap<V> {
    leaves: VecDeque<Leaf<V>>,
    /// The latest first. A message mostly moves from one index to another, so two are used in turn.
    fingers: [Finger; 2],
    len: usize,
}

impl<V> Default for SortedMap<V> {
    fn default() -> Self {
        Self { leaves: VecDeque::new(), fingers: Default::default(), len: 0 }
    }
}

impl<V> SortedMap<V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Where the key is, or else where it belongs.
    pub fn find(&self, key: &SortKey) -> Result<Place, Place> {
        let has_begun = |at| self.leaves.get(at).is_some_and(|it| at == 0 || it.from <= *key);
        let is_in = |leaf| has_begun(leaf) && !has_begun(leaf + 1);
        let [latest, earlier] = &self.fingers;
        let mut leaf = latest.load(Relaxed);
        if !is_in(leaf) {
            let before = std::mem::replace(&mut leaf, earlier.load(Relaxed));
            if !is_in(leaf) {
                leaf = self.leaves.partition_point(|it| it.from <= *key).saturating_sub(1);
            }
            latest.store(leaf, Relaxed);
            earlier.store(before, Relaxed);
        }
        let found = self.leaves.get(leaf).ok_or(Place::default())?.find(key);
        found.map(|at| Place { leaf, at }).map_err(|at| Place { leaf, at })
    }

    pub fn get(&self, key: &SortKey) -> Option<&V> {
        self.find(key).ok().map(|Place { leaf, at }| &self.leaves[leaf].entries[at].1)
    }

    pub fn at_mut(&mut self, Place { leaf, at }: Place) -> &mut V {
        &mut self.leaves[leaf].entries[at].1
    }

    /// The value of this key, or else of the one before it.
    pub fn floor_mut(&mut self, key: &SortKey) -> Option<&mut V> {
        let entry = match self.find(key) {
            Ok(place) => return Some(self.at_mut(place)),
            Err(Place { leaf, at: 0 }) => self.leaves[leaf.checked_sub(1)?].entries.back_mut(),
            Err(Place { leaf, at }) => self.leaves[leaf].entries.get_mut(at - 1),
        };
        entry.map(|(_, value)| value)
    }

    /// At the place that [`Self::find`] gave for a key that is absent.
    pub fn insert_at(&mut self, Place { leaf, at }: Place, key: SortKey, value: V) {
        if self.leaves.is_empty() {
            self.leaves.reserve_exact(1);
            let (from, entries, finger) = (SortKey::new(&[]), VecDeque::new(), 0.into());
            self.leaves.push_back(Leaf { from, entries, finger });
        }
        self.len += 1;
        let upper = &mut self.leaves[leaf];
        upper.entries.insert(at, (key, value));
        if upper.entries.len() == LEAF_KEYS_MAX {
            // The upper half keeps the memory, since the next keys will most likely go there.
            let entries = upper.entries.drain(..LEAF_KEYS_MAX / 2).collect();
            let from = std::mem::replace(&mut upper.from, upper.entries[0].0.clone());
            upper.finger.store(at.saturating_sub(LEAF_KEYS_MAX / 2), Relaxed);
            self.leaves.insert(leaf, Leaf { from, entries, finger: 0.into() });
        }
    }

    pub fn insert(&mut self, key: SortKey, value: V) {
        match self.find(&key) {
            Ok(place) => *self.at_mut(place) = value,
            Err(place) => self.insert_at(place, key, value),
        }
    }

    pub fn remove_at(&mut self, Place { leaf, at }: Place) -> (SortKey, V) {
        self.len -= 1;
        let entry = self.leaves[leaf].entries.remove(at).expect("a key was found there");
        if self.leaves[leaf].entries.is_empty() && self.leaves.len() > 1 {
            self.leaves.remove(leaf);
        } else {
            self.join_if_sparse(leaf + 1);
        }
        self.join_if_sparse(leaf);
        shrink_if_sparse(&mut self.leaves);
        if self.leaves.len() == 1 {
            shrink_if_sparse(&mut self.leaves[0].entries);
        }
        entry
    }

    /// Adds a leaf to the one before it.
    fn join_if_sparse(&mut self, leaf: usize) {
        let keys_in = |leaf: usize| self.leaves[leaf].entries.len();
        if (1..self.leaves.len()).contains(&leaf)
            && keys_in(leaf - 1) + keys_in(leaf) <= LEAF_KEYS_MAX / 2
            && let Some(mut upper) = self.leaves.remove(leaf)
        {
            self.leaves[leaf - 1].entries.append(&mut upper.entries);
        }
    }

    pub fn remove(&mut self, key: &SortKey) -> Option<V> {
        self.find(key).ok().map(|place| self.remove_at(place).1)
    }

    pub fn pop_last(&mut self) -> Option<(SortKey, V)> {
        let at = self.leaves.back()?.entries.len().checked_sub(1)?;
        Some(self.remove_at(Place { leaf: self.leaves.len() - 1, at }))
    }

    pub fn iter(&self) -> impl Iterator<Item = &(SortKey, V)> {
        self.leaves.iter().flat_map(|leaf| &leaf.entries)
    }

    pub fn iter_from(&self, key: &SortKey) -> impl Iterator<Item = &(SortKey, V)> + use<'_, V> {
        let Place { leaf, at } = self.find(key).unwrap_or_else(|place| place);
        self.leaves.range(leaf..).flat_map(|leaf| &leaf.entries).skip(at)
    }

    pub fn into_entries(self) -> impl Iterator<Item = (SortKey, V)> {
        self.leaves.into_iter().flat_map(|leaf| leaf.entries)
    }
}

/// There may be thousands of maps that were once large.
fn shrink_if_sparse<T>(items: &mut VecDeque<T>) {
    if items.capacity() > 4 * (items.len() + 1) {
        items.shrink_to(2 * items.len());
    }
}

impl<V> FromIterator<(SortKey, V)> for SortedMap<V> {
    fn from_iter<I: IntoIterator<Item = (SortKey, V)>>(entries: I) -> Self {
        let mut map = Self::default();
        entries.into_iter().for_each(|(key, value)| map.insert(key, value));
        map
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_acts_like_a_tree_and_stays_dense_as_it_fills_and_drains() {
        let mut random = StdRng::seed_from_u64(1);
        let (mut map, mut model) = (SortedMap::default(), BTreeMap::new());
        for round in 0..400u32 {
            let inserts_in_ten = if round % 200 < 60 { 9 } else { 0 };
            let (first, stride) = (random.random_range(0..1500), random.random_range(-3..4));
            for step in 0..200i32 {
                let key = SortKey::new(&(first + stride * step).rem_euclid(1500).to_be_bytes());
                if random.random_ratio(inserts_in_ten, 10) {
                    map.insert(key.clone(), step);
                    model.insert(key.clone(), step);
                } else {
                    assert_eq!(map.remove(&key), model.remove(&key));
                }
                assert_eq!((map.get(&key), map.len()), (model.get(&key), model.len()));
                let floor = model.range(..=&key).next_back().map(|(_, value)| *value);
                assert_eq!(map.floor_mut(&key).copied(), floor);
                let next = map.iter_from(&key).map(|(key, value)| (key, value));
                assert!(next.take(3).eq(model.range(&key..).take(3)));
            }
            assert!(map.pop_last() == model.pop_last());
            assert!(map.iter().map(|(key, value)| (key, value)).eq(&model));
            assert!(map.leaves.len() <= 1 + map.len() / (LEAF_KEYS_MAX / 4), "round {round}");
        }
        while map.pop_last().is_some() {}
        assert!(map.leaves.capacity() <= 8 && map.leaves[0].entries.capacity() <= 4);
    }
}
