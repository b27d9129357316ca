//! Replies from compact answers. A first reply and a repeated one are made the same way.

use inorder_proto::internal::v1::answer::Kind;
use inorder_proto::internal::v1::{
    Effects, Grant, QueueReceipts, ReceiptList, Reply, Verdict, reply,
};
use inorder_proto::v1::{
    CommitResponse, Delivery, PublishResponse, PublishResult, Receipt, ReceiveResponse,
    SendResponse, SettleResponse, SettleResult,
};

use crate::limits::REPLY_BYTES_MAX;
use crate::refusal::{describe, worded};
use crate::state::{Queue, View};

/// A receipt but for its queue's name, a list of them, or the envelope of a reply, at most.
const FRAME_BYTES: usize = 32;
const RESULT_BYTES_MAX: usize = 192;

/// A [`Receipt`] but for its queue's name.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Taken {
    pub id: u64,
    pub duplicate: bool,
    pub cancelled: bool,
    pub dead: bool,
    pub key_overridden: bool,
}

pub fn add_receipt(list: &mut ReceiptList, queue: &Queue, taken: Taken) {
    if list.queues.last().is_none_or(|last| last.queue != *queue.name) {
        list.queues.push(QueueReceipts { queue: queue.name.to_string(), ..Default::default() });
    }
    let last = list.queues.last_mut().expect("one was just added");
    let index = last.ids.len() as u32;
    last.duplicates.extend(taken.duplicate.then_some(index));
    last.cancelled.extend(taken.cancelled.then_some(index));
    last.dead.extend(taken.dead.then_some(index));
    last.key_overridden.extend(taken.key_overridden.then_some(index));
    last.ids.push(taken.id);
}

fn receipts(list: &ReceiptList) -> Vec<Receipt> {
    let mut receipts = Vec::with_capacity(list.queues.iter().map(|group| group.ids.len()).sum());
    for group in &list.queues {
        receipts.extend(group.ids.iter().zip(0..).map(|(id, index)| Receipt {
            queue: group.queue.clone(),
            id: *id,
            duplicate: group.duplicates.binary_search(&index).is_ok(),
            cancelled: group.cancelled.binary_search(&index).is_ok(),
            dead: group.dead.binary_search(&index).is_ok(),
            key_overridden: group.key_overridden.binary_search(&index).is_ok(),
        }));
    }
    receipts
}

/// How many bytes of the reply the rest of these effects leave for deliveries.
pub fn room_for_deliveries(effects: &Effects) -> usize {
    let lists = effects.sends.iter().chain(&effects.notifications);
    let groups = lists.clone().flat_map(|list| &list.queues);
    let receipts: usize =
        groups.map(|group| group.ids.len() * (group.queue.len() + FRAME_BYTES)).sum();
    let frames = (lists.count() + 1) * FRAME_BYTES;
    REPLY_BYTES_MAX.saturating_sub(receipts + frames + effects.verdicts.len() * RESULT_BYTES_MAX)
}

pub fn effects_of(answer: &Kind) -> Option<&Effects> {
    match answer {
        Kind::Whole(_) => None,
        Kind::Send(effects)
        | Kind::Receive(effects)
        | Kind::Settle(effects)
        | Kind::Commit(effects)
        | Kind::Publish(effects) => Some(effects),
    }
}

pub fn grant_of(answer: &Kind) -> Option<&Grant> {
    effects_of(answer)?.grant.as_ref()
}

pub fn reply_to(answer: &Kind, deliveries: Vec<Delivery>) -> Reply {
    let sent = |list| SendResponse { receipts: receipts(list) };
    let published = |effects: &Effects| {
        effects
            .notifications
            .iter()
            .map(|list| PublishResult { receipts: receipts(list) })
            .collect()
    };
    let kind = match answer {
        Kind::Whole(Reply { kind: Some(reply::Kind::Refusal(refusal)) }) => {
            reply::Kind::Refusal(worded(refusal.clone()))
        }
        Kind::Whole(reply) => return reply.clone(),
        Kind::Send(effects) => {
            reply::Kind::Send(effects.sends.first().map(sent).unwrap_or_default())
        }
        Kind::Receive(_) => reply::Kind::Receive(ReceiveResponse { deliveries }),
        Kind::Settle(effects) => {
            let results = effects.verdicts().zip(0..).map(|(verdict, index)| {
                let (status, detail) = describe(verdict);
                let cancel_requested = effects.cancel_requested.binary_search(&index).is_ok();
                let full = matches!(verdict, Verdict::NoRoom | Verdict::TooManyWaits);
                SettleResult {
                    status: status.into(),
                    detail: detail.into(),
                    cancel_requested,
                    full,
                }
            });
            reply::Kind::Settle(SettleResponse { results: results.collect(), deliveries })
        }
        Kind::Commit(effects) => reply::Kind::Commit(CommitResponse {
            sends: effects.sends.iter().map(sent).collect(),
            notifications: published(effects),
            deliveries,
        }),
        Kind::Publish(effects) => {
            reply::Kind::Publish(PublishResponse { results: published(effects) })
        }
    };
    Reply { kind: Some(kind) }
}

impl View<'_> {
    /// Those of an answer's deliveries that are still locked.
    pub(super) fn deliveries_again(self, answer: &Kind) -> Vec<Delivery> {
        let mut deliveries = Vec::new();
        let (Some(effects), Some(grant)) = (effects_of(answer), grant_of(answer)) else {
            return deliveries;
        };
        let Some(queue) = self.numbered(grant.queue) else { return deliveries };
        let mut room = room_for_deliveries(effects);
        for message in grant.ids.iter().filter_map(|id| self.granted(queue, *id, grant.grant)) {
            let Some(key_state) = self.fit(queue, &message, &mut room) else { break };
            deliveries.push(self.delivery(
                queue,
                &message,
                self.deadline_of(queue, &message),
                key_state,
            ));
        }
        deliveries
    }
}
