//! Declaring, closing and pausing queues.

use inorder_proto::internal::v1::QueueRecord;
use inorder_proto::v1::{
    ApplyRequest, ApplyResponse, Parallel, QueueDefinition, QueueInfo, SetPausedRequest,
    SetPausedResponse, Step, Workflow, step,
};

use super::timers;
use crate::legacy::Old;
use crate::message::labels;
use crate::refusal::{Cause, Result, quoted, refuse, worded};
use crate::state::{Change, order_of, queues, queueset};
use crate::validate;

/// What an instance keeps of a workflow: the steps, without their retry settings.
fn step_list(workflow: &Workflow) -> Workflow {
    fn bare(steps: &[Step]) -> Vec<Step> {
        let one = |step: &Step| {
            let Step { name, kind, when, compensate, pivot, .. } = step.clone();
            let kind = match kind {
                Some(step::Kind::Parallel(it)) => {
                    Some(step::Kind::Parallel(Parallel { steps: bare(&it.steps) }))
                }
                kind => kind,
            };
            Step { name, kind, when, compensate, pivot, ..Default::default() }
        };
        steps.iter().map(one).collect()
    }
    Workflow { steps: bare(&workflow.steps), on_failure: bare(&workflow.on_failure), history: None }
}

/// `held` counts the queue's unfinished messages.
pub(super) fn check_change(old: &QueueDefinition, held: u64, new: &QueueDefinition) -> Result<()> {
    let cause = if old.workflow.is_some() != new.workflow.is_some() {
        Cause::KindChanged
    } else if order_of(old) != order_of(new) {
        Cause::OrderChanged
    } else if held > 0 && old.order_by != new.order_by {
        Cause::OrderByChanged
    } else {
        return Ok(());
    };
    Err(refuse(cause, [&quoted(&old.name)]))
}

/// What an Apply would say of one definition, given the queue that has its name.
pub fn check_redefinition(existing: Option<&QueueInfo>, new: &QueueDefinition) -> Result<()> {
    validate::definition(new)?;
    let Some(QueueInfo { definition: Some(old), counts, .. }) = existing else { return Ok(()) };
    check_change(old, counts.as_ref().map_or(0, |counts| counts.total), new).map_err(worded)
}

pub(super) fn define(change: &mut Change, request: &ApplyRequest) -> Result<ApplyResponse> {
    let definitions = request.definitions.as_ref().expect("validated");
    for definition in &definitions.queues {
        if let Ok(queue) = change.view().queue(&definition.name) {
            check_change(queue.definition(), change.view().counters(queue).total(), definition)?;
        }
    }
    let mut response = ApplyResponse::default();
    let sweep_stop = change.work + change.view().timer_writes_max();
    for definition in &definitions.queues {
        let (number, record, names) = match change.view().queue(&definition.name) {
            Ok(queue) if queue.definition() == definition && queue.is_declared() => continue,
            Ok(queue) => (queue.number, queue.record.clone(), &mut response.changed),
            Err(_) => {
                (queueset::next_queue_number(change), QueueRecord::default(), &mut response.created)
            }
        };
        names.push(definition.name.clone());
        redefine(change, number, QueueRecord { runtime: false, ..record }, definition);
        timers::sweep(
            change,
            &change.memory().slot(number).queue.clone(),
            sweep_stop.saturating_sub(change.work),
        );
    }
    for number in change.memory().named.values().copied().collect::<Vec<_>>() {
        let queue = change.memory().slot(number).queue.clone();
        if queue.is_declared() && definitions.queues.iter().all(|named| named.name != *queue.name) {
            response.closed.push(queue.name.to_string());
            queues::set(change, number, QueueRecord { closed: true, ..queue.record.clone() });
        }
    }
    queueset::define(change, definitions);
    Ok(response)
}

pub(super) fn redefine(
    change: &mut Change,
    number: u64,
    mut record: QueueRecord,
    definition: &QueueDefinition,
) {
    if !change.view().keeps(Old::Undated) {
        record.updated_unix_micros = change.now.unix_micros;
        if record.definition.is_none() {
            record.created_unix_micros = change.now.unix_micros;
        }
    }
    let last = record.revisions.last_key_value();
    let revised = definition
        .workflow
        .as_ref()
        .map(step_list)
        .filter(|new| last.map(|(_, old)| old) != Some(new));
    let is_revised = revised.is_some();
    if let Some(steps) = revised {
        record.revisions.insert(last.map_or(1, |(revision, _)| revision + 1), steps);
    }
    let old = change.memory().slots.get(&number).map(|slot| slot.queue.clone());
    let record = QueueRecord { definition: Some(definition.clone()), closed: false, ..record };
    let queue = queues::set(change, number, record);
    if let Some(old) = old {
        labels::begin_relabelling(change, &old, &queue);
    }
    if is_revised && !queue.watches.is_empty() {
        queues::sweep_from(change, &queue, 1);
    }
}

pub(super) fn set_paused(
    change: &mut Change,
    request: &SetPausedRequest,
) -> Result<SetPausedResponse> {
    if !request.queue.is_empty() {
        let queue = change.view().queue(&request.queue)?.clone();
        queues::set(
            change,
            queue.number,
            QueueRecord { paused: request.paused, ..queue.record.clone() },
        );
    } else {
        queueset::set_paused(change, request.paused);
    }
    Ok(SetPausedResponse {})
}
