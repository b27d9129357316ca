//! OLD RULES: all that engine version 1, of release 0.1.0, does otherwise than today's.
//!
//! A group keeps them until every member has version 2, and the log of a 0.1.0 data directory is
//! replayed by them. They must give the very bytes that 0.1.0 stored, which `tests/recorded` checks.
//! They can go once no release has to apply such a log.

mod sentences;

use inorder_proto::internal::v1::call::Command;
use inorder_proto::internal::v1::{Call, Refusal, answer, reply};

use crate::hints;

/// The code asks for each by name, at the one place where it applies.
#[derive(Clone, Copy)]
pub enum Old {
    /// See [`as_received`].
    NoHints,
    /// See [`as_stored`].
    PlainAnswers,
    /// A delivery is the message as it was sent, with its timers and no origin.
    DeliveriesAsSent,
    /// A Commit that passes on the message that it settles is taken for the sender's repeat.
    CommitRepeatsItself,
    /// Nothing remembers that a message was cancelled.
    CancelLeavesNoTrace,
    /// A head that has failed is dead-lettered by its ttl even under Block.
    TtlBeatsBlock,
    /// A lock is counted for no holder, so its expiry always uses an attempt. Renewals go unmarked.
    AnonymousLocks,
    /// A backoff is not spread.
    ExactBackoff,
    /// Each part of a call checks the quota as it stores, settling never does, and nothing gives way.
    QuotaBindsOnlySends,
    /// The quota does not count answers.
    FreeAnswers,
    /// A new `waitFor` step misses the dead instances, and those that the sweep has yet to reach.
    LateListeners,
    /// Only a discard by id looks at `state`, a step of a repair is not bounded in bytes, and no
    /// repair helps a message that is locked or at a retired step.
    LooseRepairs,
    /// Each new leader gives a lock its whole grace, however many did before.
    EndlessGrace,
    /// Nothing bounds the filters that a call is compared with, or the waits that a call or a sweep begins.
    UnboundedListening,
    /// Of the calls that share a request id, the one that was logged last may withdraw their locks.
    LastCallWithdraws,
    /// Neither a queue nor the QueueSet notes when it was made.
    Undated,
    /// A `deliver_time` becomes an engine time when it is sent, by the skew on record.
    MonotonicTimesOfDay,
    /// Only a message's last error is kept, and a Reject is not counted as an attempt.
    NoEvents,
    /// Instances are not counted by step, and a delivery does not name its instance.
    UncountedSteps,
    /// No page token stands among groups, whatever it holds.
    NoGroups,
    /// All copies of a notification are stored by the batch that accepts it.
    CopiesAtOnce,
    /// A batch's timers may write [`TIMER_WRITES_MAX`] records.
    LongTimerTurns,
}

pub const TIMER_WRITES_MAX: usize = 512;

impl Old {
    pub fn is_kept_by(self, engine_version: u32) -> bool {
        engine_version < 2
    }
}

/// Drops the fields that a member of 0.1.0 drops when it reads the log.
pub fn as_received(call: &mut Call) {
    call.fingerprint.clear();
    match &mut call.command {
        Some(Command::Unsubscribe(request)) => request.request_id.clear(),
        Some(command) => hints::clear(command),
        None => {}
    }
}

/// Drops what 0.1.0 does not say, and gives a refusal the sentence that it stores.
pub fn as_stored(answer: &mut answer::Kind) {
    use answer::Kind::{Commit, Publish, Receive, Send, Settle, Whole};
    match answer {
        Whole(reply) => match &mut reply.kind {
            Some(reply::Kind::Refusal(refusal)) if refusal.message.is_empty() => {
                let message = sentences::of(refusal);
                let reason = std::mem::take(&mut refusal.reason);
                *refusal = Refusal { code: refusal.code, reason, message, ..Default::default() };
            }
            Some(reply::Kind::Cancel(response)) => *response = Default::default(),
            Some(reply::Kind::Repair(response)) => response.skipped_on_failure_ids.clear(),
            _ => {}
        },
        Send(effects) | Receive(effects) | Settle(effects) | Commit(effects) | Publish(effects) => {
            let lists = effects.sends.iter_mut().chain(&mut effects.notifications);
            for group in lists.flat_map(|list| &mut list.queues) {
                (group.cancelled, group.dead, group.key_overridden) = Default::default();
            }
        }
    }
}
