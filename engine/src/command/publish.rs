//! Copying notifications to the queues whose filters they match and the instances that wait for them.

use std::collections::BTreeSet;

use inorder_proto::internal::v1::{ReceiptList, memo, part_record};
use inorder_proto::v1::{Message, State};
use prost::Message as _;

use super::answer::{Taken, add_receipt};
use super::dedup::{Novelty, Sender};
use super::send::Incoming;
use super::{owed, send};
use crate::legacy::Old;
use crate::limits::{
    PROGRESS_BYTES_MAX, PUBLISH_BYTES_MAX, PUBLISH_COMPARISONS_MAX, PUBLISH_COPIES_MAX,
};
use crate::message::intake::key_for;
use crate::message::{lifecycle, room, workflow};
use crate::refusal::{Cause, Result, quoted, refuse};
use crate::state::{
    Change, Queue, Revision, Right, Search, View, Watch, debts, keys, listeners, matches, memos,
    messages,
};

/// What a request has published so far.
#[derive(Default)]
struct Fanout {
    copies: usize,
    bytes: usize,
}

impl Fanout {
    fn add(&mut self, copies: usize, incoming: &Incoming) -> Result<()> {
        self.copies += copies;
        self.bytes += copies * incoming.payload_bytes;
        if self.copies <= PUBLISH_COPIES_MAX && self.bytes <= PUBLISH_BYTES_MAX {
            return Ok(());
        }
        Err(refuse(Cause::Fanout, [&PUBLISH_COPIES_MAX, &PUBLISH_BYTES_MAX]))
    }
}

impl View<'_> {
    /// Refuses while instances in line have yet to be told of a step that a notification is for.
    fn check_all_listen(self, queue: &Queue, watch: &Watch) -> Result<()> {
        let has_it =
            |revision: &Revision| revision.watches_from(0).any(|it| it.identity == watch.identity);
        let is_spreading = self.counters(queue).tally.sweep_from != 0
            && queue.current().is_some_and(|(_, revision)| has_it(revision))
            && !queue.revisions.values().all(has_it);
        if is_spreading && !self.keeps(Old::LateListeners) {
            return Err(refuse(Cause::StepsChanging, [&quoted(&queue.name), &quoted(&watch.step)]));
        }
        Ok(())
    }
}

pub(super) fn publish_all(
    change: &mut Change,
    notifications: &[Message],
    require_match: bool,
    sender: &Sender,
) -> Result<Vec<ReceiptList>> {
    let (mut fanout, mut search) = (Fanout::default(), Search::default());
    let mut results = Vec::with_capacity(notifications.len());
    for (index, notification) in notifications.iter().enumerate() {
        let incoming = change.view().incoming(notification, sender);
        let mut receipts = ReceiptList::default();
        if search.comparisons > PUBLISH_COMPARISONS_MAX
            && !change.view().keeps(Old::UnboundedListening)
        {
            return Err(refuse(Cause::TooManyComparisons, [&PUBLISH_COMPARISONS_MAX]));
        }
        let takers = search.takers(change.memory(), &notification.properties);
        let mut debt = owed::begin(change, &incoming, takers.len());
        for queue in takers {
            change.rights.require(Right::Send, &queue.name)?;
            match debt.as_mut().and_then(|debt| owed::owe(change, debt, &queue, &incoming)) {
                Some(taken) => {
                    fanout.add(1, &incoming)?;
                    add_receipt(&mut receipts, &queue, taken);
                }
                None => publish_to(change, &queue, &incoming, &mut fanout, &mut receipts)?,
            }
        }
        if let Some(debt) = debt.filter(|debt| !debt.ids.is_empty()) {
            debts::add(change, debt);
        }
        if require_match && receipts.queues.is_empty() {
            return Err(refuse(Cause::NoMatch, [&index]));
        }
        results.push(receipts);
    }
    Ok(results)
}

fn publish_to(
    change: &mut Change,
    queue: &Queue,
    incoming: &Incoming,
    fanout: &mut Fanout,
    receipts: &mut ReceiptList,
) -> Result<()> {
    owed::pay_queue(change, queue);
    let properties = &incoming.message.properties;
    // The instance that a notification starts does not hear it.
    let mut trigger_of = 0;
    let matched = queue.filter().map_or(Ok(false), |filter| matches(filter, properties));
    if matched != Ok(false) {
        fanout.add(1, incoming)?;
        let revision = queue.current().map(|(_, revision)| revision);
        let key = matched
            .map_err(|it| refuse(Cause::NotANumber, [&quoted(&queue.name), &quoted(it)]))
            .and_then(|_| key_for(queue, revision, incoming.message));
        let taken = send::accept(change, queue, incoming, key)?;
        add_receipt(receipts, queue, taken);
        if taken.duplicate {
            return Ok(());
        }
        if taken.dead {
            room::check_quota_by_old_rule(change)?;
        } else {
            send::count_sent(change, queue, 1)?;
        }
        trigger_of = taken.id;
    }
    let mut takers = BTreeSet::new();
    for watch in queue.watches.iter().filter(|watch| matches(&watch.filter, properties) == Ok(true))
    {
        takers.extend(tell_listeners(change, queue, watch, incoming, trigger_of, fanout)?);
    }
    takers.into_iter().for_each(|taken| add_receipt(receipts, queue, taken));
    Ok(())
}

/// The instances that took the notification, or the first that took an earlier one with its dedup id.
fn tell_listeners(
    change: &mut Change,
    queue: &Queue,
    watch: &Watch,
    incoming: &Incoming,
    trigger_of: u64,
    fanout: &mut Fanout,
) -> Result<Vec<Taken>> {
    let sent = incoming.message;
    let Some(topic) = watch.topic(&sent.properties) else { return Ok(Vec::new()) };
    let key_of = |dedup_id: &str| keys::topic_dedup(queue.number, &topic, dedup_id);
    let dedup = match change.view().novelty(queue, sent, incoming.sender, key_of) {
        Novelty::New(place) => place,
        Novelty::RepeatOf(id) => {
            fanout.add(1, incoming)?;
            return Ok(vec![Taken { id, duplicate: true, ..Default::default() }]);
        }
    };
    change.view().check_all_listen(queue, watch)?;
    let listeners = change.view().listeners(queue, &topic).filter(|id| *id != trigger_of);
    let listeners: Vec<u64> = listeners.take(PUBLISH_COPIES_MAX + 1).collect();
    fanout.add(listeners.len(), incoming)?;
    let mut takers = Vec::new();
    for id in listeners {
        if notify(change, queue, id, &watch.step, &topic, incoming)? {
            takers.push(Taken { id, ..Default::default() });
        }
    }
    if let Some(first) = takers.first() {
        if let Some(place) = dedup {
            memos::remember(change, place, queue.dedup_micros, memo::Kind::FirstId(first.id));
        }
        room::check_quota_by_old_rule(change)?;
    }
    Ok(takers)
}

/// False if an earlier listener's progress has moved this one to a step list that does not listen.
fn notify(
    change: &mut Change,
    queue: &Queue,
    id: u64,
    step: &str,
    topic: &[u8],
    incoming: &Incoming,
) -> Result<bool> {
    let mut message = change.view().linked(queue, id);
    if message.instance().listening.get(step).is_none_or(|listened| listened != topic) {
        return Ok(false);
    }
    if !message.has_room_for_part(incoming.message.encoded_len()) {
        return Err(refuse(
            Cause::NoRoomInInstance,
            [&quoted(&queue.name), &id, &PROGRESS_BYTES_MAX],
        ));
    }
    room::note_progress(change, &message, true);
    listeners::leave(change, queue, topic, id);
    message.instance().listening.remove(step);
    message.instance().notified_micros.insert(step.to_owned(), incoming.due_micros);
    workflow::add_part(
        change,
        queue,
        &mut message,
        step,
        part_record::Kind::Notification(incoming.message.clone()),
    );
    if let Some(branch) = message.visit().and_then(|visit| visit.branches.get(step).copied()) {
        messages::save(change, queue, message);
        message = change.view().linked(queue, branch);
        message.instance().notified_micros.insert(step.to_owned(), incoming.due_micros);
    }
    let is_at_step = queue.step_of(&message.record).is_some_and(|at| *at.name == *step);
    if !(is_at_step && message.is_head() && message.state() == State::Delayed)
        || message.awaits_family()
    {
        messages::save(change, queue, message);
    } else if incoming.due_micros <= change.now.time_micros {
        workflow::end_step(change, queue, message, false);
    } else {
        lifecycle::resume(change, queue, message);
    }
    Ok(true)
}
