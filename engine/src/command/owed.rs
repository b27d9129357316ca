//! A notification for very many subscriptions is accepted in one batch and stored over many, so that
//! it holds up no other queue.
//!
//! Nobody can tell. Whatever would use a subscription first gives it what it is owed, and a read
//! waits for that.

use std::sync::Arc;

use inorder_proto::internal::v1::call::Command;
use inorder_proto::internal::v1::{Debt, query};
use inorder_proto::v1::{CommitRequest, SettleRequest};
use prost::Message as _;

use super::answer::Taken;
use super::dedup::{Novelty, Sender};
use super::send::{self, Incoming};
use crate::Now;
use crate::legacy::Old;
use crate::limits::{COPIES_AT_ONCE_MAX, PAYMENTS_MAX, RECORD_OVERHEAD_BYTES};
use crate::state::{Change, Queue, View, debts, matches, queueset};
use crate::validate::batches_of;

/// The queues that a call names. Through a lock it reaches only messages that are ahead of all owed ones.
fn named_by(command: &Command) -> Vec<&String> {
    match command {
        Command::Send(it) => vec![&it.queue],
        Command::Receive(it) => vec![&it.queue],
        Command::Settle(SettleRequest { then_receive, .. }) => {
            then_receive.iter().map(|it| &it.queue).collect()
        }
        Command::Commit(commit @ CommitRequest { then_receive, .. }) => {
            let sends = batches_of(commit).map(|it| &it.queue);
            sends.chain(then_receive.iter().map(|it| &it.queue)).collect()
        }
        Command::Cancel(it) => vec![&it.queue],
        Command::Unsubscribe(it) => vec![&it.handle],
        Command::Repair(it) => vec![&it.queue],
        Command::SetPaused(it) => vec![&it.queue],
        Command::DeleteKeyStates(it) => vec![&it.queue],
        Command::ChangeQueue(it) => vec![&it.queue],
        Command::Publish(_)
        | Command::Subscribe(_)
        | Command::Apply(_)
        | Command::RunSchedule(_)
        | Command::ScheduleDue(_)
        | Command::Withdraw(_) => Vec::new(),
    }
}

impl<'a> View<'a> {
    /// Whether a notification that so many queues take is owed to those that are subscriptions.
    pub(super) fn is_wide(self, takers: usize) -> bool {
        takers > COPIES_AT_ONCE_MAX && !self.keeps(Old::CopiesAtOnce)
    }

    /// Those of the queues that a call names that are owed a copy.
    pub(super) fn creditors(self, command: &Command) -> Vec<Arc<Queue>> {
        if self.memory.debts.is_empty() {
            return Vec::new();
        }
        let queues = named_by(command).into_iter().filter_map(|name| self.queue(name).ok());
        queues.filter(|it| self.memory.owed_to(it.number).next().is_some()).cloned().collect()
    }

    /// See [`crate::Engine::owed_id`].
    pub fn owed_id(self, query: &query::Kind) -> Option<u64> {
        use query::Kind::*;
        let last_id = self.memory.last_owed_id()?;
        let name = match query {
            ListQueues(_) | ListSubscriptions(_) => return Some(last_id),
            GetDefinitions(_) | ListSchedules(_) => return None,
            Count(it) => &it.queue,
            Get(it) => &it.queue,
            ListKeys(it) => &it.queue,
            ListEntries(it) => &it.queue,
            Explain(it) => &it.queue,
            Repair(it) => &it.queue,
            ListKeyStates(it) => &it.queue,
            Describe(it) => &it.queue,
            Find(it) => &it.queue,
            ListChildren(it) => &it.queue,
        };
        self.memory.owed_to(self.queue(name).ok()?.number).last().map(|(debt, at)| debt.ids[at])
    }
}

/// A debt with no copies yet, if the notification calls for one.
pub(super) fn begin(change: &Change, incoming: &Incoming, takers: usize) -> Option<Debt> {
    let (sent, remembers) = (incoming.message, incoming.sender.may_repeat(incoming.message));
    // Only the memos of copies that are stored can say whether this one repeats them.
    let shares_id = |debt: &Arc<Debt>| {
        remembers && debt.notification.as_ref().is_some_and(|it| it.dedup_id == sent.dedup_id)
    };
    let is_owed = change.view().is_wide(takers) && !change.memory().debts.iter().any(shares_id);
    is_owed.then(|| Debt {
        notification: Some(sent.clone()),
        time_micros: change.now.time_micros,
        unix_micros: change.now.unix_micros,
        sender: change.rights.mark,
        remembers,
        ..Default::default()
    })
}

/// Adds a copy to the debt, if nothing can refuse it or make it a repeat or a dead letter.
pub(super) fn owe(
    change: &mut Change,
    debt: &mut Debt,
    queue: &Queue,
    incoming: &Incoming,
) -> Option<Taken> {
    let sent = incoming.message;
    let meets_conditions =
        || queue.filter().is_some_and(|it| matches(it, &sent.properties).is_ok());
    if !queue.is_subscription() || queue.filter_conditions > 0 && !meets_conditions() {
        return None;
    }
    let memo_bytes = match change.view().novelty_in(queue, incoming) {
        Novelty::New(Some(place)) => place.fixed_bytes(),
        Novelty::New(None) if !debt.remembers => 0,
        _ => return None,
    };
    if debt.ids.is_empty() {
        let message_bytes = sent.encoded_len() + sent.key.len() + RECORD_OVERHEAD_BYTES;
        debt.bytes_each = message_bytes as u64 + memo_bytes;
    }
    let id = queueset::next_id(change);
    debt.queues.push(queue.number);
    debt.ids.push(id);
    Some(Taken { id, ..Default::default() })
}

/// Gives a queue all that it is owed.
pub(super) fn pay_queue(change: &mut Change, queue: &Queue) {
    let owed = change.memory().owed_to(queue.number).map(|(debt, at)| (debt.clone(), at));
    for (debt, at) in owed.collect::<Vec<_>>() {
        pay(change, &debt, [at]);
    }
}

/// A batch's share, from the oldest debt.
pub fn pay_some(change: &mut Change) {
    let Some(debt) = change.memory().debts.front().cloned() else { return };
    let turns = change.memory().next_in(&debt)..debt.ids.len();
    let unpaid = turns.filter(|at| change.memory().is_unpaid(&debt, *at));
    let mut places: Vec<_> = unpaid.take(PAYMENTS_MAX + 1).collect();
    let end = places.get(PAYMENTS_MAX).copied().unwrap_or(debt.ids.len());
    places.truncate(PAYMENTS_MAX);
    pay(change, &debt, places);
    debts::end_turn(change, &debt, end - 1);
}

/// Stores these copies just as the call that published them would have.
fn pay(change: &mut Change, debt: &Debt, places: impl IntoIterator<Item = usize>) {
    let (now, mark) = (change.now, change.rights.mark);
    change.now = Now { time_micros: debt.time_micros, unix_micros: debt.unix_micros };
    change.rights.mark = debt.sender;
    let (sent, sender) = (debt.notification.as_ref().expect("it is stored"), Sender::default());
    let incoming = change.view().incoming(sent, &sender);
    for at in places {
        let queue = change.memory().slot(debt.queues[at]).queue.clone();
        debts::note_paid(change, &queue, debt, at);
        let dedup = match debt.remembers.then(|| change.view().novelty_in(&queue, &incoming)) {
            Some(Novelty::New(place)) => place,
            _ => None,
        };
        send::store(change, &queue, &incoming, Ok(&sent.key), debt.ids[at], dedup)
            .and_then(|_| send::count_sent(change, &queue, 1))
            .expect("a subscription has no limits of its own");
    }
    (change.now, change.rights.mark) = (now, mark);
}
