//! The verbs that change something. Each has been validated by the time that it runs.

mod answer;
mod cancel;
mod commit;
mod correct;
mod dedup;
mod define;
mod key_state;
pub mod once;
pub mod owed;
mod publish;
mod receive;
mod repair;
mod runtime;
mod schedule;
mod send;
mod settle;
mod subscribe;
pub mod timers;
mod weight;

use inorder_proto::internal::v1::call::Command;
use inorder_proto::internal::v1::{Call, Reply, SessionMemo, Withdraw, answer as stored, reply};
use inorder_proto::v1::{Delivery, Event};

pub use self::define::check_redefinition;
pub use self::weight::Weight;
use crate::limits::ID_BYTES_MAX;
use crate::refusal::{Result, cut, invalid};
use crate::state::Change;

/// What a command did: the part to remember, and the deliveries, if replies are wanted.
struct Outcome {
    answer: stored::Kind,
    deliveries: Vec<Delivery>,
}

impl From<reply::Kind> for Outcome {
    fn from(kind: reply::Kind) -> Self {
        Self { answer: stored::Kind::Whole(Reply { kind: Some(kind) }), deliveries: Vec::new() }
    }
}

fn came_through(call: &Call) -> String {
    match call.caller.as_ref().filter(|account| account.is_named()) {
        Some(account) if account.namespace.is_empty() => {
            format!("service account {}", account.name)
        }
        Some(account) => format!("service account {}/{}", account.namespace, account.name),
        None => cut(&call.default_consumer, ID_BYTES_MAX).to_owned(),
    }
}

/// `before` is the last answer in the call's session.
fn run(change: &mut Change, call: &Call, before: Option<&SessionMemo>) -> Result<Outcome> {
    let consumer = call.default_consumer.as_str();
    change.waits_moved = 0;
    if let Some(Command::Cancel(_) | Command::Repair(_) | Command::ChangeQueue(_)) = call.command {
        change.asker = Event { through: came_through(call), ..Default::default() };
    }
    let whole = match call.command.as_ref().ok_or_else(|| invalid("The call is empty."))? {
        Command::Send(request) => return commit::send(change, request),
        Command::Receive(request) => return receive::receive(change, request, consumer),
        Command::Settle(request) => return settle::settle(change, request, consumer),
        Command::Commit(request) => return commit::commit(change, request, consumer),
        Command::Publish(request) => return commit::publish(change, request),
        Command::Cancel(request) => reply::Kind::Cancel(cancel::cancel(change, request)?),
        Command::Subscribe(request) => {
            reply::Kind::Subscribe(subscribe::subscribe(change, request)?)
        }
        Command::Unsubscribe(request) => {
            reply::Kind::Unsubscribe(subscribe::unsubscribe(change, request)?)
        }
        Command::Apply(request) => reply::Kind::Apply(define::define(change, request)?),
        Command::Repair(request) => reply::Kind::Repair(repair::repair(change, request)?),
        Command::SetPaused(request) => reply::Kind::SetPaused(define::set_paused(change, request)?),
        Command::DeleteKeyStates(request) => {
            reply::Kind::DeleteKeyStates(key_state::delete_key_states(change, request)?)
        }
        Command::ChangeQueue(request) => {
            reply::Kind::ChangeQueue(runtime::change_queue(change, request)?)
        }
        Command::RunSchedule(request) => {
            reply::Kind::RunSchedule(schedule::run_schedule(change, request)?)
        }
        Command::ScheduleDue(due) => reply::Kind::RunSchedule(schedule::schedule_due(change, due)?),
        Command::Withdraw(_) => {
            once::withdraw_call(change, call, before);
            reply::Kind::Withdraw(Withdraw {})
        }
    };
    Ok(whole.into())
}
