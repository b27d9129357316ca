//! The writes that the cache gathers before they go to RocksDB together.

use std::ops::Range;

use bytes::Bytes;

use super::sort_key::SortKey;
use super::sorted_map::SortedMap;

/// What a slot costs beyond its key and value.
const SLOT_OVERHEAD_BYTES: usize = 128;

/// A key and its value, or `None` for a tombstone.
pub type Record<'a> = (&'a SortKey, Option<&'a Bytes>);

struct Slot {
    value: Bytes,
    /// The layers below do not show the key, so deleting it needs no tombstone.
    fresh: bool,
}

/// No key is in both maps. They are apart so that listing keys steps over no tombstone.
#[derive(Default)]
struct Table {
    slots: SortedMap<Slot>,
    tombstones: SortedMap<()>,
}

#[derive(Default)]
pub struct Generation {
    /// Apart, since each kind of record is used in an order of its own.
    by_tag: Vec<Table>,
    bytes: usize,
}

fn slot_bytes(key: &SortKey) -> usize {
    SLOT_OVERHEAD_BYTES + key.len()
}

fn present((key, slot): &(SortKey, Slot)) -> Record<'_> {
    (key, Some(&slot.value))
}

fn deleted((key, ()): &(SortKey, ())) -> Record<'_> {
    (key, None)
}

impl Generation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// `Some(None)` for a tombstone.
    pub fn get(&self, key: &SortKey) -> Option<Option<&Bytes>> {
        let Table { slots, tombstones } = self.by_tag.get(key.tag())?;
        slots.get(key).map(|slot| Some(&slot.value)).or_else(|| tombstones.get(key).map(|()| None))
    }

    pub fn set(&mut self, key: SortKey, value: Bytes, is_known_absent: bool) {
        self.bytes += value.len();
        let Table { slots, tombstones } = table_of(&mut self.by_tag, &key);
        match slots.find(&key) {
            Ok(place) => {
                self.bytes -= std::mem::replace(&mut slots.at_mut(place).value, value).len();
            }
            Err(place) => {
                let was_deleted = tombstones.remove(&key).is_some();
                self.bytes += if was_deleted { 0 } else { slot_bytes(&key) };
                slots.insert_at(place, key, Slot { value, fresh: is_known_absent && !was_deleted });
            }
        }
    }

    /// Returns whether the layers below may show the key.
    pub fn delete(&mut self, key: &SortKey) -> bool {
        let Table { slots, tombstones } = table_of(&mut self.by_tag, key);
        if let Some(slot) = slots.remove(key) {
            self.bytes -= slot_bytes(key) + slot.value.len();
            if slot.fresh {
                return false;
            }
        }
        if let Err(place) = tombstones.find(key) {
            tombstones.insert_at(place, key.clone(), ());
            self.bytes += slot_bytes(key);
        }
        true
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let tables = self.by_tag.iter();
        tables
            .flat_map(|it| merged(it.slots.iter().map(present), it.tombstones.iter().map(deleted)))
    }

    pub fn values<'a>(&'a self, range: Range<&'a SortKey>) -> impl Iterator<Item = Record<'a>> {
        let slots = self.tables(&range).flat_map(|table| table.slots.iter_from(range.start));
        slots.map(present).take_while(|(key, _)| *key < range.end)
    }

    pub fn tombstones<'a>(&'a self, range: Range<&'a SortKey>) -> impl Iterator<Item = Record<'a>> {
        let keys = self.tables(&range).flat_map(|table| table.tombstones.iter_from(range.start));
        keys.map(deleted).take_while(|(key, _)| *key < range.end)
    }

    pub fn range<'a>(&'a self, range: Range<&'a SortKey>) -> impl Iterator<Item = Record<'a>> {
        merged(self.values(range.clone()), self.tombstones(range))
    }

    fn tables(&self, range: &Range<&SortKey>) -> impl Iterator<Item = &Table> + use<'_> {
        self.by_tag.iter().take(range.end.tag() + 1).skip(range.start.tag())
    }
}

fn table_of<'a>(by_tag: &'a mut Vec<Table>, key: &SortKey) -> &'a mut Table {
    if by_tag.len() <= key.tag() {
        by_tag.resize_with(key.tag() + 1, Table::default);
    }
    &mut by_tag[key.tag()]
}

/// In key order. Where both have a key, `upper` wins.
pub fn merged<'a>(
    upper: impl Iterator<Item = Record<'a>>,
    lower: impl Iterator<Item = Record<'a>>,
) -> impl Iterator<Item = Record<'a>> {
    let (mut upper, mut lower) = (upper.peekable(), lower.peekable());
    std::iter::from_fn(move || {
        let Some((key, _)) = upper.peek() else { return lower.next() };
        if let Some(earlier) = lower.next_if(|(lower_key, _)| lower_key < key) {
            return Some(earlier);
        }
        lower.next_if(|(lower_key, _)| lower_key == key);
        upper.next()
    })
}
