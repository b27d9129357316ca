//! Subscriptions: Strict queues that callers make and remove.

use inorder_proto::internal::v1::QueueRecord;
use inorder_proto::v1::{
    Backoff, Filter, OnExhausted, Order, QueueDefinition, SubscribeRequest, SubscribeResponse,
    UnsubscribeRequest, UnsubscribeResponse,
};
use prost::Message as _;

use super::{owed, timers};
use crate::limits::{RECORD_OVERHEAD_BYTES, SUBSCRIPTIONS_MAX};
use crate::message::room;
use crate::message::token::mix;
use crate::refusal::{Cause, Result, quoted, refuse};
use crate::state::keys::Clock;
use crate::state::{Change, Queue, SUBSCRIPTION_PREFIX, View, key_states, lines, queues, queueset};
use crate::time::{SECOND, duration, micros};

fn definition(handle: String, filter: Option<Filter>) -> QueueDefinition {
    let seconds = |seconds| Some(duration(seconds * SECOND));
    QueueDefinition {
        name: handle,
        order: Order::Strict.into(),
        filter,
        lock_duration: seconds(60),
        max_attempts: 10,
        backoff: Some(Backoff { initial: seconds(1), multiplier: 2.0, max: seconds(60) }),
        on_exhausted: OnExhausted::DeadLetter.into(),
        dedup_window: seconds(600),
        ..Default::default()
    }
}

fn quota_bytes(definition: &QueueDefinition) -> u64 {
    (definition.encoded_len() + RECORD_OVERHEAD_BYTES) as u64
}

impl View<'_> {
    /// The earliest that a subscription may go if a Receive begins now.
    fn idle_after(self, queue: &Queue, wait_micros: u64) -> u64 {
        (self.time_on(Clock::Led) + wait_micros).saturating_add(queue.record.idle_timeout_micros)
    }

    pub(super) fn would_idle_out(self, queue: &Queue, wait_micros: u64) -> bool {
        self.counters(queue).idle_deadline(queue) < self.idle_after(queue, wait_micros)
    }
}

pub(super) fn subscribe(
    change: &mut Change,
    request: &SubscribeRequest,
) -> Result<SubscribeResponse> {
    let handle = match request.name.as_str() {
        "" => unused_handle(change),
        name => format!("{SUBSCRIPTION_PREFIX}{name}"),
    };
    let definition = definition(handle.clone(), request.filter.clone());
    let (number, record) = match change.view().queue(&handle) {
        Ok(queue) if queue.definition().filter == request.filter => {
            (queue.number, queue.record.clone())
        }
        Ok(_) => return Err(refuse(Cause::FilterDiffers, [&quoted(&handle)])),
        Err(_) if change.memory().subscriptions.len() >= SUBSCRIPTIONS_MAX => {
            return Err(refuse(Cause::TooManySubscriptions, [&SUBSCRIPTIONS_MAX]));
        }
        Err(_) => {
            room::within_quota(change, |change| {
                queueset::recharge(change, 0, quota_bytes(&definition));
                room::check_quota_by_old_rule(change)
            })?;
            (
                queueset::next_queue_number(change),
                QueueRecord { definition: Some(definition), ..Default::default() },
            )
        }
    };
    let idle_timeout_micros = request.idle_timeout.map_or(0, micros);
    let is_retimed = idle_timeout_micros != record.idle_timeout_micros;
    let queue = queues::set(change, number, QueueRecord { idle_timeout_micros, ..record });
    if is_retimed {
        // `keep_alive` only ever moves the deadline later.
        queues::set_idle_deadline(change, &queue, 0);
    }
    keep_alive(change, &queue, 0);
    Ok(SubscribeResponse { handle })
}

fn unused_handle(change: &Change) -> String {
    let record = &change.memory().record;
    let names =
        (0..).map(|salt| mix([record.incarnation, record.last_queue, record.unix_micros, salt]));
    let mut handles = names.map(|name| format!("{SUBSCRIPTION_PREFIX}{name:016x}"));
    handles
        .find(|handle| !change.memory().subscriptions.contains_key(handle.as_str()))
        .expect("the salts never end")
}

/// Pushes an idle deadline past the end of a wait, and some way beyond, so that an empty
/// subscription's polls need logging only once in a while.
pub(super) fn keep_alive(change: &mut Change, queue: &Queue, wait_micros: u64) {
    if change.view().would_idle_out(queue, wait_micros) {
        let slack_micros = (queue.record.idle_timeout_micros / 8).max(SECOND / 4);
        let deadline = change.view().idle_after(queue, wait_micros).saturating_add(slack_micros);
        queues::set_idle_deadline(change, queue, deadline);
    }
}

pub(super) fn unsubscribe(
    change: &mut Change,
    request: &UnsubscribeRequest,
) -> Result<UnsubscribeResponse> {
    let queue = change.view().queue(&request.handle)?.clone();
    let (handle, held) = (quoted(&request.handle), change.view().counters(&queue).messages());
    if !queue.is_subscription() {
        return Err(refuse(Cause::NotSubscription, [&handle]));
    }
    if held > 0 && !request.force {
        return Err(refuse(Cause::SubscriptionNotEmpty, [&handle, &held]));
    }
    remove_subscription(change, &queue);
    Ok(UnsubscribeResponse {})
}

pub(super) fn remove_subscription(change: &mut Change, queue: &Queue) {
    owed::pay_queue(change, queue);
    queueset::recharge(change, quota_bytes(queue.definition()), 0);
    key_states::set(change, queue, "", &[]);
    if change.view().line(queue, "").is_some() {
        lines::delete(change, queue, "");
    }
    timers::remove_queue(change, queue);
}
