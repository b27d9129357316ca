//! OLD RULE: the sentences that 0.1.0 stores for its refusals. Never reword them.

use inorder_proto::internal::v1::{Cause, Refusal};

use crate::errors;

#[rustfmt::skip]
pub fn of(refusal: &Refusal) -> String {
    use Cause::*;
    let fact = |index: usize| refusal.facts.get(index).map_or("", String::as_str);
    let (a, b, c) = (fact(0), fact(1), fact(2));
    let wrong_state = |needs| format!("The state of message {a} is {b}. {needs}.");
    match refusal.cause() {
        NoQueue => format!("There is no queue, workflow or subscription {a}. Check the name, or add it to the QueueSet."),
        NoSubscription => format!("There is no queue, workflow or subscription {a}. It may have been idle for too long; subscribe again."),
        NoMessage => format!("{a} holds no message {b}. Check the id; it may have finished."),
        NoMatch => format!("Notification {a} matches no filter and no waiting instance. Check its properties."),
        NoStep => format!("{a} has no step {b}. Name one of its steps, or none."),
        QueueClosed => format!("{a} is closed, since the QueueSet no longer names it. Add it again to reopen it."),
        KeyTooLong | NoKey | NoKeyProperty | NoCorrelation => errors::dead_on_arrival(refusal),
        MaxMessages => format!("{a} is full at its maxMessages of {b}. Try again once some are done, or raise it."),
        MaxSize => format!("{a} is full at its maxSize of {b} bytes, dead letters included. Try again once some are gone, or raise it."),
        Quota => format!("The QueueSet is full at its quota of {a} bytes. Consume or discard messages, or grow storage.size."),
        DiskFull => "A replica's volume is nearly full. Consume or discard messages, or grow storage.size.".to_owned(),
        Fanout => format!("The notifications would make over {a} copies or {b} bytes. Publish fewer at once, or narrow the filters that they match."),
        NoRoomInInstance => format!("Instance {b} of {a} would hold over {c} bytes of outputs and notifications. Publish a smaller one, or cancel the instance."),
        RunInWorkflow => format!("The workflow {a} refuses runs. Leave out max_per_key and held_locks."),
        Settlement => format!("Nothing was committed, because of settlement {a}. {}", of_verdict(b)),
        AlreadyFinished => format!("Instance {a} has already finished, so there is nothing to cancel."),
        BlockedInOnFailure => format!("Instance {a} is blocked in its onFailure steps. Retry or discard it."),
        DeadBeforeOnFailure => format!("Instance {a} is dead, so it cannot run its onFailure steps. Redrive or discard it."),
        OrderByChanged => format!("{a} cannot change orderBy while it holds messages, which later ones could overtake. Use a new name, or let it empty first."),
        OrderChanged => format!("{a} cannot change its order. Use a new name, or remove it and let it empty first."),
        KindChanged => format!("{a} cannot change between queue and workflow. Use a new name, or remove it and let it empty first."),
        FilterDiffers => format!("{a} exists with another filter. Choose another name, or unsubscribe first."),
        TooManySubscriptions => format!("There are already {a} subscriptions. Remove those that are not in use."),
        NotSubscription => format!("{a} is not a subscription. Remove it from the QueueSet instead."),
        SubscriptionNotEmpty => format!("{a} still holds messages: {b}. Drain it, or set force to delete them."),
        CannotRetry => wrong_state("Only one that is blocked or backing off can be retried"),
        CannotDeadLetter => wrong_state("Only an unfinished one that is not locked can be dead-lettered"),
        CannotDiscard => wrong_state("Cancel it, or wait for its lock to end"),
        CannotRedrive => wrong_state("Only a dead one can be redriven"),
        OtherState => wrong_state("The request asks for another state"),
        RequestIdReused => format!("The request id {a} was used for a different request. Give each request its own."),
        cause => unreachable!("version 1 stores no refusal for {cause:?}"),
    }
}

#[rustfmt::skip]
fn of_verdict(name: &str) -> &'static str {
    match name {
        "VERDICT_LOCK_LOST" => "The lock expired or was already settled. Stop this work; what is unfinished will be delivered again.",
        "VERDICT_NOT_A_LOCK" => "That is not a lock that this QueueSet granted. Pass a delivery's lock unchanged.",
        "VERDICT_OUT_OF_ORDER" => "An earlier message of the same key is still unsettled. Settle that one first.",
        "VERDICT_KEY_STATE_UNORDERED" => "A BestEffort queue has no keys to keep state for. Leave out key_state.",
        "VERDICT_OUTPUT_TOO_LARGE" => "The instance's outputs and notifications would be over 2 MiB. Give a smaller output.",
        _ => unreachable!("version 1 refuses no Commit for {name}"),
    }
}
