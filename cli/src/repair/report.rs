//! What a repair did, or would do, in words and in JSON.

use anyhow::Result;
use inorder_proto::v1::{RepairAction, RepairRequest, RepairResponse};
use serde_json::json;

use crate::client::Options;
use crate::output::{names, units};

pub fn past_tense(action: RepairAction) -> &'static str {
    match action {
        RepairAction::Retry => "Retried",
        RepairAction::DeadLetter => "Dead-lettered",
        RepairAction::Discard => "Discarded",
        RepairAction::Redrive => "Redrove",
        RepairAction::Purge => "Purged",
        RepairAction::Migrate => "Migrated",
        RepairAction::Unspecified => "Changed",
    }
}

/// Such as `2 messages of q: 7, 8`.
pub fn describe(request: &RepairRequest, ids: &[u64]) -> String {
    let noun = if request.action() == RepairAction::Migrate { "instance" } else { "message" };
    let count = units::count(ids.len() as u64, noun);
    format!("{count} of {}: {}", request.queue, units::some_of(ids))
}

/// A sentence for each group of messages that fares otherwise than the repair's name suggests.
pub fn exceptions(request: &RepairRequest, answer: &RepairResponse) -> Vec<String> {
    let kept = match request.action() {
        RepairAction::Migrate => "Left on the old list, so as not to repeat or pass over a step",
        RepairAction::Purge => "Left alone, with onFailure steps still to run",
        _ => "Left alone, having changed since the question",
    };
    [
        ("The onFailure steps do not run for", &answer.skipped_on_failure_ids),
        (
            "Only cancelled, and gone once the lock or the onFailure steps end",
            &answer.cancelled_ids,
        ),
        (kept, &answer.kept_ids),
    ]
    .into_iter()
    .filter(|(_, ids)| !ids.is_empty())
    .map(|(lead, ids)| format!("{lead}: {}.", units::some_of(ids)))
    .collect()
}

pub fn print(request: &RepairRequest, answer: &RepairResponse, options: &Options) -> Result<()> {
    let (queue, action, ids) = (&request.queue, names::action(request.action()), &answer.ids);
    let mut lines = vec![if ids.is_empty() {
        format!("Nothing to {action} in {queue}.")
    } else if request.dry_run {
        format!("Would {action} {}.", describe(request, ids))
    } else {
        format!("{} {}.", past_tense(request.action()), describe(request, ids))
    }];
    lines.extend(exceptions(request, answer));
    let json = json!({
        "queue": queue,
        "action": action,
        "dry_run": request.dry_run,
        "count": ids.len(),
        "ids": ids,
        "skipped_on_failure_ids": answer.skipped_on_failure_ids,
        "cancelled_ids": answer.cancelled_ids,
        "kept_ids": answer.kept_ids,
    });
    options.format.print(&lines, &json)
}
