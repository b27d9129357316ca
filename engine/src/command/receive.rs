//! Locking messages. Nothing here waits: the sidecar logs a waiting Receive again when it may succeed.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use inorder_proto::internal::v1::{Effects, Grant, LineRecord, LockRecord, answer};
use inorder_proto::v1::{Delivery, ReceiveRequest, State};

use super::answer::room_for_deliveries;
use super::{Outcome, owed, subscribe};
use crate::EventKind;
use crate::legacy::Old;
use crate::limits::{BODY_BYTES_PER_WRITE, ID_BYTES_MAX, RECEIVE_SKIPS_MAX, RUN_MESSAGES_MAX};
use crate::message::ready::Next;
use crate::message::{allowance, labels, lifecycle, locks, token};
use crate::refusal::{Cause, Result, cut, quoted, refuse};
use crate::state::{Change, Queue, Stored, View, groups, holder_named, lines, messages, queueset};
use crate::time::{NEVER, micros};

/// A Receive that has passed its checks, and what it has taken so far.
pub struct Receiver<'r> {
    queue: Arc<Queue>,
    request: &'r ReceiveRequest,
    consumer: &'r str,
    holder: u64,
    grant: Grant,
    deliveries: Vec<Delivery>,
    /// What it may still take: messages, keys, bytes of reply, and undeliverable messages to set aside.
    messages: usize,
    keys: usize,
    bytes: usize,
    skips: usize,
}

impl Receiver<'_> {
    fn wants_more(&self) -> bool {
        self.messages > 0 && self.skips > 0
    }

    fn per_key(&self) -> usize {
        self.request.max_per_key.max(1) as usize
    }

    fn lock_micros(&self, message: &Stored) -> u64 {
        self.request
            .lock_duration
            .map_or(self.queue.retries_of(&message.record).lock_micros, micros)
    }
}

impl View<'_> {
    pub(super) fn receiver<'r>(
        self,
        request: &'r ReceiveRequest,
        default_consumer: &'r str,
    ) -> Result<Receiver<'r>> {
        let queue = self.queue(&request.queue)?;
        let name = || quoted(&queue.name);
        if queue.is_workflow() && (request.max_per_key > 1 || !request.held_locks.is_empty()) {
            return Err(refuse(Cause::RunInWorkflow, [&name()]));
        }
        // One known step is enough, since a worker may be ahead of the definition or behind it.
        let mut steps = queue.revisions.values().flat_map(|revision| &revision.steps);
        if let Some(first) = request.steps.first()
            && !steps.any(|step| request.steps.iter().any(|wanted| **wanted == *step.name))
        {
            return Err(refuse(Cause::NoStep, [&name(), &quoted(first)]));
        }
        let consumer =
            if request.consumer.is_empty() { default_consumer } else { &request.consumer };
        let is_blamed_alone = request.lenient || self.keeps(Old::AnonymousLocks);
        Ok(Receiver {
            queue: queue.clone(),
            request,
            consumer: cut(consumer, ID_BYTES_MAX),
            holder: if is_blamed_alone { 0 } else { holder_named(consumer) },
            grant: Grant { queue: queue.number, ..Default::default() },
            deliveries: Vec::new(),
            messages: request.max_messages.max(1) as usize,
            keys: if request.max_keys == 0 { usize::MAX } else { request.max_keys as usize },
            bytes: 0,
            skips: RECEIVE_SKIPS_MAX,
        })
    }

    /// See [`crate::Engine::available`].
    pub(super) fn receivable(self, request: &ReceiveRequest, consumer: &str) -> Option<u64> {
        let receiver = self.receiver(request, consumer).ok()?;
        let queue = &receiver.queue;
        if self.would_idle_out(queue, request.wait.map_or(0, micros)) {
            return None;
        }
        if self.is_paused(queue) {
            return Some(0);
        }
        let counters = self.counters(queue);
        let ready = self.count_ready(queue, &request.steps, receiver.holder);
        let behind = counters.count(State::Waiting).min(ready * (receiver.per_key() as u64 - 1));
        let held = self.held_heads(queue, request).into_iter();
        let held = held.filter_map(|head| self.open_run(queue, &self.linked(queue, head)));
        let may_grow = |(_, next): &(LineRecord, u64)| {
            !queue.has_limits() || self.limit_on(queue, &self.linked(queue, *next)).is_none()
        };
        Some((ready + behind + held.filter(may_grow).count() as u64).min(self.spare(queue, "")))
    }

    /// The heads of the runs that the caller holds here. Lost locks and other queues' count for nothing.
    fn held_heads(self, queue: &Queue, request: &ReceiveRequest) -> BTreeSet<u64> {
        let held = request.held_locks.iter().filter(|_| queue.is_ordered());
        let held = held
            .filter_map(|lock| self.holder_of(lock).ok())
            .filter(|(its, _)| its.number == queue.number);
        held.map(|(_, message)| self.line_of(queue, &message).head).collect()
    }

    /// The line of a locked head and the first message behind its run, if the run may grow.
    fn open_run(self, queue: &Queue, head: &Stored) -> Option<(LineRecord, u64)> {
        if head.record.next == 0 || head.attempt() > 1 {
            return None;
        }
        let line = self.line_of(queue, head);
        let next = || match line.locked_behind {
            0 => head.record.next,
            _ => self.linked(queue, line.last_locked).record.next,
        };
        (line.locked_behind + 1 < line.length.min(RUN_MESSAGES_MAX as u64)).then(|| (line, next()))
    }

    /// Takes a delivery's size out of `room`, if it fits, and returns the key state that goes with it.
    pub(super) fn fit(self, queue: &Queue, message: &Stored, room: &mut usize) -> Option<Bytes> {
        let key_state = message.is_head().then(|| self.key_state(queue, &message.record.key));
        let key_state = key_state.flatten().unwrap_or_default();
        *room = room.checked_sub(self.delivery_bytes(queue, message) + key_state.len())?;
        Some(key_state)
    }
}

pub(super) fn receive(
    change: &mut Change,
    request: &ReceiveRequest,
    consumer: &str,
) -> Result<Outcome> {
    let receiver = change.view().receiver(request, consumer)?;
    let mut effects = Effects::default();
    let deliveries = take(change, receiver, &mut effects, request.wait.map_or(0, micros));
    Ok(Outcome { answer: answer::Kind::Receive(effects), deliveries })
}

/// Locks what it can and adds the grant to `effects`. If that is nothing, the caller may wait on.
pub(super) fn take(
    change: &mut Change,
    mut receiver: Receiver,
    effects: &mut Effects,
    wait_micros: u64,
) -> Vec<Delivery> {
    let queue = receiver.queue.clone();
    // A Commit may just have published to it.
    owed::pay_queue(change, &queue);
    if !change.view().is_paused(&queue) {
        let record = &change.memory().record;
        receiver.grant.grant =
            token::mix([record.last_grant, record.time_micros, record.unix_micros, 0]);
        receiver.bytes = room_for_deliveries(effects);
        let (view, request) = (change.view(), receiver.request);
        receiver.messages = view.spare(&queue, "").min(receiver.messages as u64) as usize;
        let mut held = view.held_heads(&queue, request);
        // A run has had its turn, and grows only while no other message waits for one.
        if queue.labelling.is_grouped
            && view.count_ready(&queue, &request.steps, receiver.holder) > 0
        {
            held.clear();
        }
        for head in held {
            let limit = receiver.per_key();
            extend_run(change, &queue, &mut receiver, head, limit);
        }
        take_ready(change, &queue, &mut receiver);
    }
    let took_any = !receiver.grant.ids.is_empty();
    subscribe::keep_alive(change, &queue, if took_any { 0 } else { wait_micros });
    if took_any {
        queueset::count_grant(change);
        effects.grant = Some(receiver.grant);
    }
    receiver.deliveries
}

fn take_ready(change: &mut Change, queue: &Queue, receiver: &mut Receiver) {
    while receiver.wants_more() && receiver.keys > 0 {
        let heads =
            receiver.messages.div_ceil(if queue.is_ordered() { receiver.per_key() } else { 1 });
        let (steps, limit) = (&receiver.request.steps, heads.min(receiver.keys));
        match change.view().next_ready(queue, steps, receiver.holder, limit) {
            Next::Heads(ids) if ids.is_empty() => return,
            Next::Heads(ids) => {
                receiver.deliveries.reserve(if change.wants_replies { ids.len() } else { 0 });
                for id in ids {
                    if receiver.wants_more() {
                        take_head(change, queue, receiver, change.view().linked(queue, id));
                    }
                }
            }
            Next::Turn(head, other_steps) => {
                if let Some(group) = head.group().filter(|_| !other_steps.is_empty()) {
                    groups::end_turns(change, queue, group, &other_steps);
                }
                take_head(change, queue, receiver, head);
            }
            Next::Lone(head, record) => {
                groups::recall(change, queue, head.group().expect("it has a turn"), &record);
                take_head(change, queue, receiver, head);
            }
            Next::Outdated(group) => {
                receiver.skips -= 1;
                groups::review(change, queue, &group);
            }
        }
    }
}

fn take_head(change: &mut Change, queue: &Queue, receiver: &mut Receiver, mut head: Stored) {
    // Its ttl's timer may lag, and its maxAttempts may have been lowered.
    if head.is_past_ttl(change.now) {
        receiver.skips -= 1;
        return lifecycle::expire(change, queue, head);
    }
    if queue.retries_of(&head.record).are_used_up(head.record.attempts_used) {
        receiver.skips -= 1;
        return lifecycle::exhaust(change, queue, head, false);
    }
    if queue.labelling.is_grouped && head.group().is_none() {
        // It was stored before the queue had groups, and labelling it reads its body.
        let reads = 1 + head.record.encoded_bytes as usize / BODY_BYTES_PER_WRITE;
        receiver.skips = receiver.skips.saturating_sub(reads);
        return labels::relabel(change, queue, head);
    }
    let timeout_micros = queue.retries_of(&head.record).timeout_micros;
    let deadline = change.now.after(receiver.lock_micros(&head).min(timeout_micros));
    if lock(change, queue, receiver, &mut head, deadline) {
        let (id, limit) = (head.id, if head.record.next == 0 { 0 } else { receiver.per_key() - 1 });
        receiver.keys -= 1;
        head.begin_attempt(queue, change.now.time_micros);
        messages::save(change, queue, head);
        extend_run(change, queue, receiver, id, limit);
    }
}

/// Locks up to `limit` more messages behind a locked head. The run keeps one deadline: the later,
/// unless that could take the head past its timeout.
fn extend_run(
    change: &mut Change,
    queue: &Queue,
    receiver: &mut Receiver,
    head_id: u64,
    limit: usize,
) {
    if limit == 0 || !receiver.wants_more() {
        return;
    }
    let head = change.view().linked(queue, head_id);
    let Some((LineRecord { mut locked_behind, mut last_locked, .. }, mut next)) =
        change.view().open_run(queue, &head)
    else {
        return;
    };
    let deadline = match queue.retries.timeout_micros {
        NEVER => head.record.due_micros.max(change.now.after(receiver.lock_micros(&head))),
        _ => head.record.due_micros,
    };
    let before = locked_behind;
    let most = (locked_behind + limit as u64).min(RUN_MESSAGES_MAX as u64 - 1);
    while next != 0 && locked_behind < most && receiver.wants_more() {
        let mut message = change.view().linked(queue, next);
        next = message.record.next;
        if message.is_past_ttl(change.now) {
            receiver.skips -= 1;
            lifecycle::expire(change, queue, message);
        } else if change.view().limit_on(queue, &message).is_some() {
            break;
        } else if lock(change, queue, receiver, &mut message, deadline) {
            (locked_behind, last_locked) = (locked_behind + 1, message.id);
            messages::save(change, queue, message);
        }
    }
    if locked_behind > before {
        let line = LineRecord { locked_behind, last_locked, ..change.view().line_of(queue, &head) };
        lines::save(change, queue, &head.record.key, line);
        if deadline != head.record.due_micros {
            locks::set_deadline(change, queue, change.view().linked(queue, head_id), deadline);
        }
    }
}

/// False if the reply has no room for the message, which ends the Receive.
fn lock(
    change: &mut Change,
    queue: &Queue,
    receiver: &mut Receiver,
    message: &mut Stored,
    deadline: u64,
) -> bool {
    let is_lenient = receiver.request.lenient;
    if is_lenient && message.record.received_unix_micros == 0 {
        message.record.received_unix_micros = change.now.unix_micros;
    }
    let Some(key_state) = change.view().fit(queue, message, &mut receiver.bytes) else {
        receiver.messages = 0;
        return false;
    };
    let waited_micros = change.now.since(message.record.since_micros);
    change.emit(queue, Some(&message.record), EventKind::Delivered { waited_micros });
    allowance::count_delivery(change, queue, message);
    message.note_delivery(queue);
    message.record.set_state(State::Locked);
    message.record.since_micros = change.now.time_micros;
    message.record.lock = Some(LockRecord {
        grant: receiver.grant.grant,
        duration_micros: receiver.lock_micros(message),
        consumer: receiver.consumer.to_owned(),
        leader: change.memory().record.leaders,
        holder: receiver.holder,
        account: change.rights.mark,
        ..Default::default()
    });
    let outlives_lock = is_lenient && !queue.is_workflow();
    message.record.lenient_grant = if outlives_lock { receiver.grant.grant } else { 0 };
    receiver.messages -= 1;
    receiver.grant.ids.push(message.id);
    if change.wants_replies {
        receiver.deliveries.push(change.view().delivery(queue, message, deadline, key_state));
    }
    true
}
