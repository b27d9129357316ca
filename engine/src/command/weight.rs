//! About how much work a call is, so that the leader can bound what one batch holds.

use inorder_proto::internal::v1::Call;
use inorder_proto::internal::v1::call::Command;
use inorder_proto::v1::{Message, ReceiveRequest};
use prost::Message as _;

use crate::limits::{PUBLISH_COMPARISONS_MAX, REPLY_BYTES_MAX, SCHEDULE_BYTES_MAX};
use crate::state::{Search, View};
use crate::validate::batches_of;

/// What a call, a lock or a copy costs however small it is.
const OPERATION_BYTES: usize = 256;

#[derive(Clone, Copy, Default)]
pub struct Weight {
    /// About how many applying the call would store or return.
    pub bytes: usize,
    /// How many copies it may leave to the batches that follow.
    pub owed_copies: usize,
}

impl View<'_> {
    /// See [`crate::Engine::weight`].
    pub fn weight(self, call: &Call) -> Weight {
        let published = match &call.command {
            Some(Command::Publish(publish)) => self.publish_weight(&publish.notifications),
            Some(Command::Commit(commit)) => self.publish_weight(&commit.notifications),
            _ => Weight::default(),
        };
        let effects = match &call.command {
            Some(Command::Send(send)) => self.send_weight(&send.queue, &send.messages),
            Some(Command::Commit(commit)) => {
                let sends = batches_of(commit).map(|it| self.send_weight(&it.queue, &it.messages));
                let deliveries =
                    commit.then_receive.as_ref().map_or(0, |it| self.delivery_weight(it));
                sends.sum::<usize>() + deliveries
            }
            Some(Command::Settle(settle)) => {
                settle.then_receive.as_ref().map_or(0, |it| self.delivery_weight(it))
            }
            Some(Command::Receive(receive)) => self.delivery_weight(receive),
            Some(Command::ScheduleDue(due)) => due.unix_micros.len() * SCHEDULE_BYTES_MAX,
            _ => 0,
        };
        let bytes = OPERATION_BYTES + call.encoded_len() + effects + published.bytes;
        Weight { bytes, ..published }
    }

    fn send_weight(self, queue: &str, messages: &[Message]) -> usize {
        self.queue(queue).map_or(0, |queue| messages.len() * queue.waits_max() * OPERATION_BYTES)
    }

    fn publish_weight(self, notifications: &[Message]) -> Weight {
        let (mut search, mut weight) = (Search::default(), Weight::default());
        for notification in notifications {
            // Past the limit it will be refused.
            if search.comparisons <= PUBLISH_COMPARISONS_MAX {
                let count = search.takers(self.memory, &notification.properties).len();
                weight.bytes += count * (OPERATION_BYTES + notification.encoded_len());
                weight.owed_copies += if self.is_wide(count) { count } else { 0 };
            }
        }
        Weight { bytes: weight.bytes + search.comparisons, ..weight }
    }

    fn delivery_weight(self, request: &ReceiveRequest) -> usize {
        let Ok(queue) = self.queue(&request.queue) else { return 0 };
        let counters = self.counters(queue);
        let average = counters.average_bytes();
        let locks = u64::from(request.max_messages.max(1)).min(counters.total());
        (locks * (OPERATION_BYTES as u64 + average)).min(REPLY_BYTES_MAX as u64) as usize
    }
}
