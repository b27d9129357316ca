//! From a plan to the status. The same facts give the same status, timestamps included.

use std::time::Duration;

use inorder_crds::{MemberStatus, QueueSetStatus, Role};
use inorder_proto::v1::MemberState;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{Note, Plan, Reason};
use crate::observe::Observation;

/// Calls wait this long for a new leader and then succeed, so an election is not an outage.
const ELECTION_GRACE: Duration = Duration::from_secs(5);
/// A worker that still handles a retired step takes its instances sooner than this.
const STRANDED_PATIENCE: Duration = Duration::from_secs(10);
/// A cloud takes less than this to bring a disk or a new node.
const SUPPLY_PATIENCE_SECONDS: i64 = 600;

/// `failures` are those of the plan's actions that keep being refused.
pub fn status(observation: &Observation, plan: &Plan, failures: &[Note]) -> QueueSetStatus {
    let before = observation.queueset.status.clone().unwrap_or_default();
    if is_electing(observation, plan, &before) {
        return before;
    }
    let mut troubles: Vec<&Note> = failures.iter().chain(&plan.troubles).collect();
    let unready = unready(observation, plan, &troubles);
    let is_refused = failures.iter().any(|note| note.reason != Reason::StepRefused);
    let progress = plan.progress.iter().find(|n| !(is_refused && n.reason == Reason::Reconciling));

    let is_paused = plan.serving.as_ref().is_some_and(|serving| serving.is_paused);
    let serving = match is_paused {
        true => "sends work; nothing is delivered until `inorder resume --all`",
        false => "sends work",
    };
    let ready = unready.clone().map_or((true, Note::new(Reason::Serving, serving)), |n| (false, n));
    let progressing = match progress.or(unready.as_ref().filter(|_| troubles.is_empty())) {
        Some(note) => (true, note.clone()),
        None if unready.is_some() || is_refused => {
            (false, Note::new(Reason::Stalled, "the operator can do no more; see Degraded"))
        }
        None => (false, Note::new(Reason::Settled, "nothing is left to change")),
    };
    let was_stranded = before.condition("Degraded").is_some_and(|it| Reason::StepRetired.is(it));
    let has_lasted = was_stranded || observation.stranded_for >= STRANDED_PATIENCE;
    troubles.extend(plan.stranded.as_ref().filter(|_| has_lasted));
    let degraded = match troubles.first() {
        Some(first) => {
            let all: Vec<_> = troubles.iter().map(|note| note.message.as_str()).collect();
            (true, Note::new(first.reason, all.join(". ")))
        }
        None => (false, Note::new(Reason::Healthy, "nothing is wrong")),
    };

    let mut status = with_members(&before, plan);
    let generation = observation.queueset.metadata.generation.unwrap_or_default();
    let spread = super::spread::judge(observation);
    let backed_up = super::backups::judge(observation, &mut status);
    let restore_skipped = super::restore::judge(observation, status.cluster_id.as_ref());
    set_conditions(
        &mut status,
        generation,
        observation.now,
        [ready, progressing, degraded],
        [spread, backed_up, restore_skipped],
    );
    status
}

/// The status of a QueueSet whose spec this operator cannot read. Its replicas are left as they are.
pub fn invalid_status(
    before: &QueueSetStatus,
    generation: i64,
    now: i64,
    why: &str,
) -> QueueSetStatus {
    let invalid = Note::new(Reason::InvalidSpec, why);
    let stalled = Note::new(Reason::Stalled, "the spec cannot be read");
    let mut status = before.clone();
    set_conditions(
        &mut status,
        generation,
        now,
        [(false, invalid.clone()), (false, stalled), (true, invalid)],
        [None, None, None],
    );
    status
}

fn is_ready(status: &QueueSetStatus) -> bool {
    status.condition("Ready").is_some_and(|ready| ready.status == "True")
}

fn is_electing(observation: &Observation, plan: &Plan, before: &QueueSetStatus) -> bool {
    let cannot_vote = [
        MemberState::Empty,
        MemberState::Damaged,
        MemberState::Copied,
        MemberState::Superseded,
        MemberState::Contradicted,
    ];
    let slots = observation.slots.iter().filter(|slot| {
        slot.report.as_ref().is_none_or(|report| !cannot_vote.contains(&report.state()))
    });
    let pods = slots.flat_map(|slot| &slot.pod);
    let running = pods.filter(|pod| pod.address.is_some() && !pod.is_terminating).count();
    let voters = before.members.iter().filter(|member| member.role != Role::Learner).count();
    plan.serving.is_none()
        && is_ready(before)
        && running > voters / 2
        && observation.leaderless_for < ELECTION_GRACE
}

fn unready(observation: &Observation, plan: &Plan, troubles: &[&Note]) -> Option<Note> {
    let is_starting = super::start::is_starting(observation);
    if let Some(note) = &plan.unready {
        let cause = match note.reason {
            Reason::Starting | Reason::Restoring => troubles.first(),
            Reason::ApplyingQueues => troubles
                .iter()
                .find(|note| matches!(note.reason, Reason::QueuesRefused | Reason::UpgradePending)),
            _ => None,
        };
        let mut note = cause.map_or(note, |cause| cause).clone();
        if is_starting && note.reason == Reason::ApplyingQueues {
            note.reason = Reason::Starting;
        }
        return Some(note);
    }
    let mut pods = observation.slots.iter().flat_map(|slot| &slot.pod);
    if pods.any(|pod| pod.restores) {
        return Some(Note::new(Reason::Restoring, "restarting without the backup's volume"));
    }
    // Whoever waits for the first Ready may then send through any replica, so all must have joined,
    // unless one cannot.
    let members = plan.serving.iter().flat_map(|serving| &serving.members);
    let joined = members.filter(|member| member.ready && member.role != Role::Learner).count();
    (is_starting && joined < observation.wanted() && troubles.is_empty())
        .then(|| Note::new(Reason::Starting, "waiting for every replica to join"))
}

fn with_members(before: &QueueSetStatus, plan: &Plan) -> QueueSetStatus {
    let mut status = before.clone();
    match &plan.serving {
        Some(serving) => {
            status.cluster_id = Some(serving.identity.cluster_id.clone());
            status.incarnation = Some(serving.identity.incarnation);
            status.paused = Some(serving.is_paused);
            status.members = serving.members.clone();
        }
        None => status.members.iter_mut().for_each(|member| {
            member.ready = false;
            if member.role == Role::Leader {
                member.role = Role::Follower;
            }
        }),
    }
    let members = || status.members.iter();
    let is_up = |member: &&MemberStatus| member.ready && member.role != Role::Learner;
    let leader = members().find(|member| member.role == Role::Leader).map(|m| m.name.clone());
    let ready_replicas = Some(members().filter(is_up).count() as i32);
    QueueSetStatus { leader, ready_replicas, ..status }
}

/// What Flux and Helm wait on. They take a resource that has neither condition for ready.
fn waiting_condition(
    before: &QueueSetStatus,
    now: i64,
    [(is_ready, _), (is_progressing, progress), (is_degraded, trouble)]: &[(bool, Note); 3],
) -> Option<(&'static str, Note)> {
    use Reason::*;
    let shown = before.condition("Degraded").filter(|it| it.status == "True");
    let lasted = shown.map_or(0, |it| now - it.last_transition_time.0.as_second());
    let may_pass = matches!(
        trouble.reason,
        ClaimUnbound | Unschedulable | MemberDown | NoQuorum | StepRetired
    ) && lasted < SUPPLY_PATIENCE_SECONDS;
    let has_failed_pod = matches!(trouble.reason, ContainerFailing | ImagePullFailed | PodRefused);
    match progress.reason {
        Settled | RolloutPaused if *is_ready && !has_failed_pod => None,
        _ if *is_degraded && !may_pass => Some(("Stalled", trouble.clone())),
        _ => Some(("Reconciling", if *is_progressing { progress } else { trouble }.clone())),
    }
}

/// `others` are `Spread`, `BackedUp` and `RestoreSkipped`. One that is not judged stays as it was.
fn set_conditions(
    status: &mut QueueSetStatus,
    generation: i64,
    now: i64,
    new: [(bool, Note); 3],
    others: [Option<(bool, Note)>; 3],
) {
    let waiting = waiting_condition(status, now, &new).map(|(name, note)| (name, (true, note)));
    let condition = |(name, (holds, note)): (&str, (bool, Note))| {
        note.condition((name, holds), &status.conditions, generation, now)
    };
    let others = ["Spread", "BackedUp", "RestoreSkipped"].into_iter().zip(others).filter_map(
        |(name, judged)| {
            let kept = || {
                Some(Condition {
                    observed_generation: Some(generation),
                    ..status.condition(name)?.clone()
                })
            };
            judged.map(|it| condition((name, it))).or_else(kept)
        },
    );
    let named = ["Ready", "Progressing", "Degraded"].into_iter().zip(new).chain(waiting);
    status.conditions = named.map(condition).chain(others).collect();
    status.observed_generation = Some(generation);
}
