//! Whether a message repeats an earlier one. A delivery that a handler passes on never repeats what
//! its sender sent; see also `message::origin`.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use inorder_proto::internal::v1::memo;
use inorder_proto::v1::{Message, Settlement};

use crate::Key;
use crate::legacy::Old;
use crate::message::{origin, token};
use crate::state::keys::{self, Clock};
use crate::state::{MemoPlace, Queue, View, decode};

/// The call that a message comes in.
#[derive(Default)]
pub struct Sender<'r> {
    settlements: &'r [Settlement],
    settled_dedup_ids: OnceCell<BTreeSet<String>>,
}

#[expect(clippy::large_enum_variant, reason = "it lives for one match")]
pub enum Novelty {
    /// With the place at which to remember it, if it may be repeated.
    New(Option<MemoPlace>),
    RepeatOf(u64),
}

impl<'r> Sender<'r> {
    /// For a Commit whose settlements were OK. Their bodies are deleted only once it has succeeded.
    pub fn settling(settlements: &'r [Settlement]) -> Self {
        Self { settlements, ..Default::default() }
    }

    /// A client may know nothing of origins, and pass on the bare message.
    fn settles_one_with(&self, view: View, dedup_id: &str) -> bool {
        let dedup_ids = self.settled_dedup_ids.get_or_init(|| {
            let named: BTreeSet<_> =
                self.settlements.iter().filter_map(|it| token::named_by(&it.lock)).collect();
            let bodies =
                named.into_iter().filter_map(|(queue, id)| view.store.get(&keys::body(queue, id)));
            bodies.map(|body| decode::<Message>(body).dedup_id).collect()
        });
        dedup_ids.contains(dedup_id)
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
        // A lock is settled once, so what is passed on with a settlement needs no memo.
        let happens_once = !sender.settlements.is_empty() && origin::is_passed_on(message);
        if message.dedup_id.is_empty() || queue.dedup_micros == 0 || happens_once {
            return Novelty::New(None);
        }
        let place = self.memo(origin::scoped(key_of(&message.dedup_id), message), Clock::Engine);
        let Some(memo::Kind::FirstId(first)) = place.live else { return Novelty::New(Some(place)) };
        if !self.keeps(Old::CommitRepeatsItself) && sender.settles_one_with(self, &message.dedup_id)
        {
            return Novelty::New(None);
        }
        Novelty::RepeatOf(first)
    }
}
