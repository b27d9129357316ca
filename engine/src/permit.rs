//! The right that each call needs. A published copy's is checked as it is made.

use inorder_proto::internal::v1::call::Command;
use inorder_proto::internal::v1::{Account, query};
use inorder_proto::v1::change_queue_request::{Change, Update};
use inorder_proto::v1::{
    ChangeQueueRequest, CountRequest, DescribeRequest, ReceiveRequest, Settlement,
};

use crate::refusal::{Cause, Result, quoted};
use crate::state::{Right, Rights, SUBSCRIPTION_PREFIX, Stored, View};
use crate::validate::batches_of;

/// With no `access`, run-time queues belong to every application.
fn permit_change(rights: &Rights, request: &ChangeQueueRequest) -> Result<()> {
    if !rights.are_granted() {
        return Ok(());
    }
    rights.require(Right::Admin, &request.queue)?;
    match &request.change {
        Some(Change::Create(it) | Change::Update(Update { definition: Some(it), .. }))
            if !it.dead_letter_queue.is_empty() =>
        {
            rights.require(Right::Send, &it.dead_letter_queue)
        }
        _ => Ok(()),
    }
}

impl View<'_> {
    pub fn rights_of(self, caller: Option<&Account>) -> Rights {
        Rights::of(caller, self.memory.grants.as_ref())
    }

    pub fn permit(self, rights: &Rights, command: &Command) -> Result<()> {
        if rights.allow_everything() {
            return Ok(());
        }
        rights.require_a_grant()?;
        match command {
            Command::Send(send) => rights.require(Right::Send, &send.queue),
            Command::Receive(receive) => self.permit_settling(rights, &[], Some(receive)),
            Command::Settle(settle) => {
                self.permit_settling(rights, &settle.settlements, settle.then_receive.as_ref())
            }
            Command::Commit(commit) => {
                self.permit_settling(rights, &commit.settlements, commit.then_receive.as_ref())?;
                batches_of(commit).try_for_each(|it| rights.require(Right::Send, &it.queue))
            }
            Command::Cancel(cancel) if cancel.force => rights.require(Right::Admin, &cancel.queue),
            // Once a message is gone, nothing says whose dedup id this would free.
            Command::Cancel(cancel)
                if cancel.forget
                    && rights.are_granted()
                    && self.stored(&cancel.queue, cancel.id).is_none() =>
            {
                rights.require(Right::Admin, &cancel.queue)
            }
            Command::Cancel(cancel) => {
                self.permit_message(rights, Right::Admin, &cancel.queue, cancel.id)
            }
            // With no name it could get any handle, so only a grant of all of them fits.
            Command::Subscribe(request) => {
                rights.require(Right::Receive, &format!("{SUBSCRIPTION_PREFIX}{}", request.name))
            }
            Command::Unsubscribe(request) => rights.require(Right::Receive, &request.handle),
            Command::Repair(request) => rights.require(Right::Admin, &request.queue),
            Command::DeleteKeyStates(request) => rights.require(Right::Admin, &request.queue),
            Command::ChangeQueue(request) => permit_change(rights, request),
            Command::SetPaused(request) if !request.queue.is_empty() => {
                rights.require(Right::Admin, &request.queue)
            }
            Command::RunSchedule(request) => match self.memory.schedules.get(&request.name) {
                Some(schedule) => rights.require(Right::Admin, &schedule.queue),
                None => Ok(()),
            },
            Command::SetPaused(_) | Command::Apply(_) | Command::ScheduleDue(_) => {
                rights.require_everything()
            }
            Command::Publish(_) | Command::Withdraw(_) => Ok(()),
        }
    }

    /// The lists of queues, subscriptions and schedules leave out what is closed to the caller.
    pub fn permit_query(self, rights: &Rights, query: &query::Kind) -> Result<()> {
        use query::Kind::*;
        rights.require_a_grant()?;
        let administered = match query {
            Describe(request) if request.queue.is_empty() => return Ok(()),
            Count(CountRequest { queue }) | Describe(DescribeRequest { queue, .. }) => {
                let may_send = rights.allow(Right::Send, queue);
                return if may_send { Ok(()) } else { rights.require(Right::Receive, queue) };
            }
            Get(get) => return self.permit_message(rights, Right::Receive, &get.queue, get.id),
            ListChildren(it) => {
                return self.permit_message(rights, Right::Receive, &it.queue, it.id);
            }
            GetDefinitions(_) => return rights.require_everything(),
            Find(request) => return rights.require(Right::Receive, &request.queue),
            ListQueues(_) | ListSubscriptions(_) | ListSchedules(_) => return Ok(()),
            ListKeys(request) => &request.queue,
            ListEntries(request) => &request.queue,
            Explain(request) => &request.queue,
            Repair(request) => &request.queue,
            ListKeyStates(request) => &request.queue,
        };
        rights.require(Right::Admin, administered)
    }

    /// A lock that is lost is nobody's. Its settlement changes nothing, unless it was lenient.
    fn permit_settling(
        self,
        rights: &Rights,
        settlements: &[Settlement],
        receive: Option<&ReceiveRequest>,
    ) -> Result<()> {
        if !rights.are_granted() {
            return Ok(());
        }
        receive.map_or(Ok(()), |receive| rights.require(Right::Receive, &receive.queue))?;
        let held = receive.into_iter().flat_map(|receive| &receive.held_locks);
        for lock in settlements.iter().map(|settlement| &settlement.lock).chain(held) {
            let Ok((queue, message)) = self.last_granted(lock) else { continue };
            rights.require(Right::Receive, &queue.name)?;
            if message.record.lock.as_ref().is_some_and(|lock| lock.account != rights.mark) {
                return Err(rights.refusal(Cause::OthersLock, [&quoted(&queue.name)]));
            }
        }
        Ok(())
    }

    fn stored(self, queue: &str, id: u64) -> Option<Stored> {
        self.find(self.queue(queue).ok()?, id)
    }

    /// `to_any` is the right to every message of the queue. A sender has its own.
    fn permit_message(self, rights: &Rights, to_any: Right, name: &str, id: u64) -> Result<()> {
        if !rights.are_granted() || rights.allow(to_any, name) {
            return Ok(());
        }
        rights.require(if rights.allow(Right::Send, name) { Right::Send } else { to_any }, name)?;
        match self.stored(name, id) {
            Some(message) if message.record.sender != rights.mark => {
                Err(rights.refusal(Cause::OthersMessage, [&quoted(name), &id.to_string()]))
            }
            _ => Ok(()),
        }
    }
}
