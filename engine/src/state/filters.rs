//! Finds the queues that a notification may match, without trying every filter.
//!
//! Filters form a trie over their properties in name order, with each path known by its hash. A
//! search follows only paths that the notification has, so a property that thousands of filters
//! share costs one step. Hashes only narrow the choice; [`matches`] decides.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use inorder_proto::v1::condition::Operator;
use inorder_proto::v1::{Condition, Filter};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Memory, Queue, are_met};

fn has_properties(filter: &Filter, properties: &BTreeMap<String, String>) -> bool {
    filter.properties.iter().all(|(name, value)| properties.get(name) == Some(value))
}

/// Or the property that is there and should be a number.
pub fn matches<'f>(
    filter: &'f Filter,
    properties: &BTreeMap<String, String>,
) -> Result<bool, &'f str> {
    let lacks_number = |it: &Condition| {
        matches!(it.operator(), Operator::Gt | Operator::Lt) && !properties.contains_key(&it.key)
    };
    if !has_properties(filter, properties) || filter.when.iter().any(lacks_number) {
        return Ok(false);
    }
    are_met(&filter.when, properties)
}

/// Pairs of a hash and a queue's number.
type Entries = BTreeSet<(u64, u64)>;

/// Filters that name the very same properties, so that a look at one does for all. Each is known by its
/// queue's number and its place among that queue's filters. It is never empty.
#[derive(Default)]
struct Alike(BTreeMap<(u64, usize), Arc<Queue>>);

impl Alike {
    fn sample(&self) -> &Filter {
        let ((_, place), queue) = self.0.first_key_value().expect("it is never empty");
        filters_of(queue).nth(*place).expect("a queue's filters never change")
    }
}

#[derive(Default)]
pub struct Index {
    /// Each property that a filter names, with the queue. It spares a search those that none does.
    properties: Entries,
    /// Each path that a queue's filter passes through.
    paths: Entries,
    /// By the path at which they end.
    ends: BTreeMap<u64, Vec<Alike>>,
    filter_count: usize,
}

fn hashes(properties: &BTreeMap<String, String>) -> impl Iterator<Item = u64> {
    properties
        .iter()
        .map(|(name, value)| xxh3_64_with_seed(value.as_bytes(), xxh3_64(name.as_bytes())))
}

fn has_hash(set: &Entries, hash: u64) -> bool {
    set.range((hash, 0)..=(hash, u64::MAX)).next().is_some()
}

impl Index {
    pub fn add(&mut self, queue: &Arc<Queue>) {
        for (place, filter) in filters_of(queue).enumerate() {
            let path = self.along(queue, filter, |set, entry| set.insert(entry));
            let all = self.ends.entry(path).or_default();
            let known = all.iter().position(|it| it.sample().properties == filter.properties);
            let alike = match known {
                Some(at) => &mut all[at],
                None => all.push_mut(Alike::default()),
            };
            alike.0.insert((queue.number, place), queue.clone());
            self.filter_count += 1;
        }
    }

    pub fn remove(&mut self, queue: &Queue) {
        for (place, filter) in filters_of(queue).enumerate() {
            let path = self.along(queue, filter, |set, entry| set.remove(&entry));
            let mut all = self.ends.remove(&path).expect("it was added");
            all.iter_mut().for_each(|alike| _ = alike.0.remove(&(queue.number, place)));
            all.retain(|alike| !alike.0.is_empty());
            self.ends.extend((!all.is_empty()).then_some((path, all)));
            self.filter_count -= 1;
        }
    }

    /// Acts on each entry on a filter's way, and returns the path at which it ends.
    fn along(
        &mut self,
        queue: &Queue,
        filter: &Filter,
        act: fn(&mut Entries, (u64, u64)) -> bool,
    ) -> u64 {
        let mut path = 0u64;
        for property in hashes(&filter.properties) {
            path = path.wrapping_add(property);
            act(&mut self.properties, (property, queue.number));
            act(&mut self.paths, (path, queue.number));
        }
        path
    }
}

/// The searches of one request. Notifications that differ only where no filter looks share one.
#[derive(Default)]
pub struct Search {
    found: BTreeMap<Vec<u64>, Vec<Arc<Queue>>>,
    /// The paths tried and the queues found so far.
    pub comparisons: usize,
}

impl Search {
    /// The queues, by number, with a filter or a `waitFor` step that matches.
    pub fn takers(
        &mut self,
        memory: &Memory,
        properties: &BTreeMap<String, String>,
    ) -> Vec<Arc<Queue>> {
        let index = &memory.filters;
        let named = hashes(properties).filter(|it| has_hash(&index.properties, *it)).collect();
        let found = self.found.entry(named).or_insert_with_key(|named| {
            let (mut candidates, tried) = follow_paths(index, named);
            self.comparisons += tried + candidates.iter().map(|it| it.0.len()).sum::<usize>();
            candidates.retain(|alike| has_properties(alike.sample(), properties));
            let mut queues = Vec::from_iter(candidates.into_iter().flat_map(|alike| &alike.0));
            queues.sort_by_key(|((number, _), _)| number);
            queues.dedup_by_key(|((number, _), _)| *number);
            queues.into_iter().map(|(_, queue)| queue.clone()).collect()
        });
        self.comparisons += found.len();
        let takes = |queue: &&Arc<Queue>| {
            self.comparisons += queue.filter_conditions;
            queue.filter_conditions == 0
                || filters_of(queue).any(|it| matches(it, properties) != Ok(false))
        };
        found.iter().filter(takes).cloned().collect()
    }
}

fn filters_of(queue: &Queue) -> impl Iterator<Item = &Filter> {
    queue.watches.iter().map(|watch| &watch.filter).chain(queue.filter())
}

/// A search that has cost as much as trying every filter would gives every filter.
fn follow_paths<'i>(index: &'i Index, properties: &[u64]) -> (Vec<&'i Alike>, usize) {
    const ALWAYS_WORTH_TRYING: usize = 1024;
    let (mut paths, mut tried) = (vec![0u64], 0);
    for property in properties {
        tried += paths.len();
        if tried > index.filter_count.max(ALWAYS_WORTH_TRYING) {
            return (index.ends.values().flatten().collect(), tried - paths.len());
        }
        for at in 0..paths.len() {
            let longer = paths[at].wrapping_add(*property);
            if has_hash(&index.paths, longer) {
                paths.push(longer);
            }
        }
    }
    (paths.iter().filter_map(|path| index.ends.get(path)).flatten().collect(), tried)
}

#[cfg(test)]
mod tests {
    use inorder_proto::internal::v1::QueueRecord;
    use inorder_proto::v1::QueueDefinition;

    use super::*;

    fn order(number: u64) -> BTreeMap<String, String> {
        [("kind".into(), "order".into()), ("number".into(), number.to_string())].into()
    }

    fn taking(number: u64) -> Arc<Queue> {
        let filter = Some(Filter { properties: order(number), when: Vec::new() });
        let definition = Some(QueueDefinition { filter, ..Default::default() });
        Queue::new(number, QueueRecord { definition, ..Default::default() }).into()
    }

    #[test]
    fn of_ten_thousand_filters_that_share_a_property_a_notification_tries_only_its_own() {
        let mut index = Index::default();
        (1..=10_000).for_each(|number| index.add(&taking(number)));
        let candidates = |index: &Index, number| {
            let (found, _) = follow_paths(index, &Vec::from_iter(hashes(&order(number))));
            Vec::from_iter(found.iter().flat_map(|alike| alike.0.values()).map(|it| it.number))
        };
        assert_eq!(candidates(&index, 7), [7]);
        index.remove(&taking(7));
        assert_eq!((candidates(&index, 7), candidates(&index, 8)), (vec![], vec![8]));
    }
}
