//! Accepting a message into a queue. It runs inside an atomic section, so it may store first and
//! check the limits after.

use std::cell::OnceCell;

use bytes::Bytes;
use inorder_proto::internal::v1::{InstanceRecord, MessageRecord, ReceiptList, memo};
use inorder_proto::v1::message::Schedule;
use inorder_proto::v1::{Message, Order, State};

use super::answer::{Taken, add_receipt};
use super::dedup::{Novelty, Sender};
use super::timers;
use crate::legacy::Old;
use crate::limits::{ID_BYTES_MAX, REQUEST_WAITS_MAX};
use crate::message::intake::{key_for, key_property};
use crate::message::{lifecycle, line, listen, room};
use crate::refusal::{Cause, Result, quoted, refuse};
use crate::state::keys::{self, Timeline};
use crate::state::queues::{self, Total};
use crate::state::{
    Change, MemoPlace, Queue, Stored, View, contents, encode, memos, messages, queueset,
};
use crate::time::{due_at, micros, unix_micros};
use crate::validate::payload_bytes;
use crate::{EventKind, errors};

/// Fewer gain nothing by being looked up together.
const EXPECTED_MESSAGES_MIN: usize = 8;

/// A message on its way in. All of its copies share one encoding, which pins no request's buffer.
pub struct Incoming<'m> {
    pub message: &'m Message,
    pub sender: &'m Sender<'m>,
    pub payload_bytes: usize,
    pub due_micros: u64,
    encoded: OnceCell<Bytes>,
}

impl View<'_> {
    /// Lets the store look up at once the lines and groups that the messages will join.
    fn expect_joining(self, queue: &Queue, messages: &[Message]) {
        if messages.len() < EXPECTED_MESSAGES_MIN {
            return;
        }
        let keyed = messages.iter().filter(|_| queue.order == Order::PerKey);
        let lines =
            keyed.map(|it| keys::line(queue.number, key_property(queue, it).unwrap_or(&it.key)));
        let names = messages.iter().filter_map(|it| it.properties.get(&queue.labelling.group_by));
        self.store.expect(&mut lines.chain(names.map(|name| keys::group(queue.number, name))));
    }

    pub(super) fn novelty_in(self, queue: &Queue, incoming: &Incoming) -> Novelty {
        let key_of = |dedup_id: &str| keys::dedup(queue.number, dedup_id);
        self.novelty(queue, incoming.message, incoming.sender, key_of)
    }

    pub(super) fn incoming<'m>(self, message: &'m Message, sender: &'m Sender) -> Incoming<'m> {
        let due_micros = match message.schedule {
            None => 0,
            Some(Schedule::Delay(delay)) => self.now.after(micros(delay)),
            Some(Schedule::DeliverTime(time)) if self.keeps(Old::MonotonicTimesOfDay) => {
                unix_micros(time).saturating_add_signed(-self.memory.record.skew_micros)
            }
            Some(Schedule::DeliverTime(time)) => due_at(unix_micros(time)),
        };
        Incoming {
            message,
            sender,
            payload_bytes: payload_bytes(message),
            due_micros: if self.now.has_reached(due_micros) {
                self.now.time_micros
            } else {
                due_micros
            },
            encoded: OnceCell::new(),
        }
    }
}

pub(super) fn send_batch(
    change: &mut Change,
    name: &str,
    messages: &[Message],
    sender: &Sender,
) -> Result<ReceiptList> {
    let queue = change.view().queue(name)?.clone();
    if queue.record.closed {
        return Err(refuse(Cause::QueueClosed, [&quoted(name)]));
    }
    let revision = queue.current().map(|(_, revision)| revision);
    change.view().expect_joining(&queue, messages);
    let mut receipts = ReceiptList::default();
    let mut count = 0;
    for message in messages {
        let key = key_for(&queue, revision, message)?;
        let taken = accept(change, &queue, &change.view().incoming(message, sender), Ok(key))?;
        add_receipt(&mut receipts, &queue, taken);
        count += u64::from(!taken.duplicate);
    }
    count_sent(change, &queue, count)?;
    Ok(receipts)
}

/// Stores a message unless it is a duplicate, and as a dead letter if it has no proper `key`.
pub(super) fn accept(
    change: &mut Change,
    queue: &Queue,
    incoming: &Incoming,
    key: Result<&str>,
) -> Result<Taken> {
    match change.view().novelty_in(queue, incoming) {
        Novelty::New(dedup) => {
            let id = queueset::next_id(change);
            store(change, queue, incoming, key, id, dedup)
        }
        Novelty::RepeatOf(id) => {
            let cancelled = change.view().is_withdrawn(queue, id);
            Ok(Taken { id, duplicate: true, cancelled, ..Default::default() })
        }
    }
}

pub(super) fn store(
    change: &mut Change,
    queue: &Queue,
    incoming: &Incoming,
    key: Result<&str>,
    id: u64,
    dedup: Option<MemoPlace>,
) -> Result<Taken> {
    if let Some(place) = dedup {
        let for_micros = incoming.sender.dedup_micros(queue);
        memos::remember(change, place, for_micros, memo::Kind::FirstId(id));
    }
    let sent = incoming.message;
    let key_overridden = key.as_ref().is_ok_and(|key| !sent.key.is_empty() && *key != sent.key);
    let taken = Taken { id, dead: key.is_err(), key_overridden, ..Default::default() };
    let encoded = incoming.encoded.get_or_init(|| encode(sent)).clone();
    let record = MessageRecord {
        enqueue_unix_micros: change.now.unix_micros,
        payload_bytes: incoming.payload_bytes as u32,
        sender: change.rights.mark,
        ttl_micros: sent.ttl.map_or(0, micros),
        instance: queue
            .current()
            .map(|(revision, _)| InstanceRecord { revision, ..Default::default() }.into()),
        ..Default::default()
    };
    let mut message = Stored::new(id, record);
    contents::insert_body(change, queue, &mut message, encoded);
    match key {
        Ok(key) => {
            message.record.key = key.to_owned();
            message.label(queue, sent);
            if queue.is_workflow() {
                listen::listen(change, queue, &mut message, Some(&sent.properties));
                count_waits(change, incoming.sender, message.instance().listening.len())?;
            }
            enqueue(change, queue, message, incoming.due_micros);
        }
        Err(unfit) => {
            message.set_error(&errors::dead_on_arrival(&unfit));
            message.record.dead_on_arrival = true;
            // What key it has lets an operator find it.
            let property = key_property(queue, sent).filter(|key| key.len() <= ID_BYTES_MAX);
            message.record.key.clone_from(property.unwrap_or(&sent.key));
            message.label(queue, sent);
            message.record.position = queueset::next_position(change);
            lifecycle::dead_letter(change, queue, message);
        }
    }
    Ok(taken)
}

fn count_waits(change: &Change, sender: &Sender, more: usize) -> Result<()> {
    sender.waits.set(sender.waits.get() + more);
    if sender.waits.get() > REQUEST_WAITS_MAX && !change.view().keeps(Old::UnboundedListening) {
        return Err(refuse(Cause::TooManyWaits, [&REQUEST_WAITS_MAX]));
    }
    Ok(())
}

fn enqueue(change: &mut Change, queue: &Queue, mut message: Stored, due_micros: u64) {
    if due_micros <= change.now.time_micros && catch_up_on_schedule(change, queue) {
        return line::join(change, queue, message, due_micros);
    }
    message.enter(State::Delayed, due_micros);
    message.record.scheduled = true;
    message.record.position = queueset::next_position(change);
    messages::save(change, queue, message);
}

/// A new message may not pass scheduled ones that fell due before it and whose timers lag. It
/// lets in two of them, so that the lag shrinks, and if more remain it is scheduled behind them.
fn catch_up_on_schedule(change: &mut Change, queue: &Queue) -> bool {
    if !queue.is_ordered() {
        return true;
    }
    for _ in 0..2 {
        let Some(message) = timers::first_due(change, queue, Timeline::Schedule) else {
            return true;
        };
        timers::fire(change, queue, Timeline::Schedule, message);
    }
    timers::first_due(change, queue, Timeline::Schedule).is_none()
}

/// Counts messages that were just stored, or refuses if that took the queue past a limit.
pub(super) fn count_sent(change: &mut Change, queue: &Queue, count: u64) -> Result<()> {
    if count == 0 {
        return Ok(());
    }
    change.view().check_count(queue, 0)?;
    let max = queue.definition().max_bytes;
    if max != 0 && change.view().counters(queue).tally.message_bytes > max {
        return Err(refuse(Cause::MaxSize, [&quoted(&queue.name), &max]));
    }
    room::check_quota_by_old_rule(change)?;
    queues::count(change, queue, Total::Sent, count);
    change.emit(queue, None, EventKind::Sent { count });
    Ok(())
}
