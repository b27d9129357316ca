//! Whether a message repeats an earlier one. A delivery that a handler passes on never repeats what
//! its sender sent; see also `message::origin`.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;

use inorder_proto::internal::v1::memo;
use inorder_proto::v1::settlement::Action;
use inorder_proto::v1::{Message, Settlement};
use xxhash_rust::xxh3::xxh3_128;

use crate::Key;
use crate::legacy::Old;
use crate::message::{origin, token};
use crate::state::keys::{self, Clock};
use crate::state::{MemoPlace, Queue, View, decode};

/// The call that a message comes in.
#[derive(Default)]
pub struct Sender<'r> {
    /// The `waitFor` steps of the instances that it has started.
    pub waits: Cell<usize>,
    /// How long it wants its dedup ids remembered, at most.
    dedup_micros: Option<u64>,
    /// The locks of the messages that it has completed.
    completed: Vec<&'r str>,
    /// By dedup id: each of those messages' queue and the hash of its body.
    completed_by_id: OnceCell<BTreeMap<String, Vec<(u64, u128)>>>,
}

pub enum Novelty {
    /// With the place at which to remember it, if it may be repeated.
    New(Option<MemoPlace>),
    RepeatOf(u64),
}

impl<'r> Sender<'r> {
    pub fn remembered_for(dedup_micros: Option<u64>) -> Self {
        Self { dedup_micros, ..Default::default() }
    }

    pub fn dedup_micros(&self, queue: &Queue) -> u64 {
        self.dedup_micros.map_or(queue.dedup_micros, |own| own.min(queue.dedup_micros))
    }

    /// A message is completed once, so what is passed on with that needs no memo.
    pub fn may_repeat(&self, message: &Message) -> bool {
        !message.dedup_id.is_empty()
            && (self.completed.is_empty() || !origin::is_passed_on(message))
    }

    /// For a Commit whose settlements were OK. Their bodies are deleted only once it has succeeded.
    pub fn settling(settlements: &'r [Settlement]) -> Self {
        let completes =
            settlements.iter().filter(|it| matches!(it.action, Some(Action::Complete(_))));
        Self { completed: completes.map(|it| it.lock.as_str()).collect(), ..Default::default() }
    }

    /// A client may know nothing of origins. It passes a message on if it sends its dedup id to the same
    /// queue, or its dedup id and body to another. A new message may well share the id alone.
    fn passes_on(&self, view: View, queue: &Queue, message: &Message) -> bool {
        let by_id = self.completed_by_id.get_or_init(|| {
            let mut by_id = BTreeMap::<_, Vec<_>>::new();
            for (from, id) in self.completed.iter().filter_map(|lock| token::named_by(lock)) {
                let sent: Message =
                    view.store.get(&keys::body(from, id)).map(decode).unwrap_or_default();
                by_id.entry(sent.dedup_id).or_default().push((from, xxh3_128(&sent.body)));
            }
            by_id
        });
        by_id.get(&message.dedup_id).is_some_and(|completed| {
            let body = xxh3_128(&message.body);
            completed.iter().any(|(from, its_body)| *from == queue.number || *its_body == body)
        })
    }
}

impl View<'_> {
    /// `key_of` gives the key of a dedup id's memo.
    pub(super) fn novelty(
        self,
        queue: &Queue,
        message: &Message,
        sender: &Sender,
        key_of: impl FnOnce(&str) -> Key,
    ) -> Novelty {
        if queue.dedup_micros == 0 || !sender.may_repeat(message) {
            return Novelty::New(None);
        }
        let place = self.memo(origin::scoped(key_of(&message.dedup_id), message), Clock::Engine);
        let Some(memo::Kind::FirstId(first)) = place.live else { return Novelty::New(Some(place)) };
        if !self.keeps(Old::CommitRepeatsItself) && sender.passes_on(self, queue, message) {
            return Novelty::New(None);
        }
        Novelty::RepeatOf(first)
    }
}
