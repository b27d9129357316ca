//! Says what is wrong with each replica, in the words that `kubectl describe` shows.

use std::time::Duration;

use inorder_proto::v1::MemberState;

use super::group::Group;
use super::{Note, Plan, Reason};
use crate::names::QUEUESET_LABEL;
use crate::observe::{ClaimPhase, Observation, PodTrouble};

/// A restart, or the binding of a volume, takes less than this.
const PATIENCE: Duration = Duration::from_secs(10);
/// Pulling an image or attaching a volume takes less than this.
pub const START_PATIENCE: Duration = Duration::from_secs(60);

/// A trouble that status already shows is not timed afresh by an operator that has just started.
pub fn has_lasted(observation: &Observation, elapsed: Duration, patience: Duration) -> bool {
    let status = observation.queueset.status.as_ref();
    let degraded = status.and_then(|status| status.condition("Degraded"));
    let timed = [Reason::NoQuorum, Reason::MemberDown, Reason::ClaimUnbound, Reason::Unschedulable];
    let is_shown = degraded.is_some_and(|c| timed.iter().any(|r| r.is(c)));
    elapsed >= patience || is_shown
}

pub fn find(observation: &Observation, group: Option<&Group>, pods: usize, plan: &mut Plan) {
    let mut causes = vec![];
    for ordinal in 0..pods {
        let slot = &observation.slots[ordinal];
        let is_well = match group {
            // A learner that answers is working, however far behind it is.
            Some(group) => group.occupant(ordinal).is_some_and(|seat| seat.member.reachable),
            None => slot.report.is_some() && slot.claim.is_some(),
        };
        if !is_well {
            plan.unwell.push(ordinal);
        }
        let note = definite(observation, ordinal);
        causes.extend(note.or_else(|| lasting(observation, ordinal).filter(|_| !is_well)));
    }
    if let Some(group) = group {
        of_members(group, plan);
    }
    // Specific causes go first, but a mere silence explains less than a lost quorum does.
    let (vague, specific): (Vec<_>, _) =
        causes.into_iter().partition(|n| n.reason == Reason::MemberDown);
    plan.troubles.splice(0..0, specific);
    plan.troubles.extend(vague);
}

/// What will not pass by itself.
fn definite(observation: &Observation, ordinal: usize) -> Option<Note> {
    let slot = &observation.slots[ordinal];
    let (pod, claim) = (observation.names.pod(ordinal), observation.names.claim(ordinal));
    let trouble =
        slot.pod.as_ref().filter(|pod| !pod.is_terminating).and_then(|p| p.trouble.as_ref());
    let broken = slot.report.as_ref().filter(|report| {
        matches!(report.state(), MemberState::Damaged)
            || (report.state() == MemberState::Copied && observation.leaderless_for >= PATIENCE)
    });
    let contradicted = slot.report.as_ref().filter(|it| it.state() == MemberState::Contradicted);
    let (reason, words) = if let Some(report) = contradicted {
        (
            Reason::MemberContradicted,
            format!("{pod} has stopped, and keeps its data: {}", report.detail),
        )
    } else if slot.claim.as_ref().is_some_and(|c| c.phase == ClaimPhase::Lost) {
        let words =
            format!("the claim {claim} has lost its volume; delete the claim to rebuild {pod}");
        (Reason::ClaimLost, words)
    } else if slot.is_losing_claim() && slot.pod.is_some() {
        let words = format!("the claim {claim} was deleted, and its data goes when {pod} stops");
        (Reason::ClaimDeleted, words)
    } else if let Some(PodTrouble::ImagePull(words)) = trouble {
        (Reason::ImagePullFailed, format!("{pod} {words}"))
    } else if let Some(PodTrouble::Container(words)) = trouble {
        (Reason::ContainerFailing, format!("{pod} {words}"))
    } else if let Some(report) = broken {
        (Reason::MemberDamaged, format!("{pod} cannot use its data: {}", report.detail))
    } else {
        let refusal = observation.pod_refusal.as_ref().filter(|_| slot.pod.is_none())?;
        (Reason::PodRefused, format!("{pod} cannot be made: {refusal}"))
    };
    Some(Note::new(reason, words))
}

/// What every start goes through, and is a trouble only if it stays.
fn lasting(observation: &Observation, ordinal: usize) -> Option<Note> {
    let slot = &observation.slots[ordinal];
    let (pod, claim) = (observation.names.pod(ordinal), observation.names.claim(ordinal));
    let is_unbound = slot.claim.as_ref().is_some_and(|claim| claim.phase == ClaimPhase::Pending);
    let down = |patience, what: &str| (patience, Reason::MemberDown, format!("{pod} {what}"));
    let (patience, reason, words) = match (&slot.pod, &slot.silence) {
        (None, _) => down(PATIENCE, "does not exist"),
        (Some(facts), _) if facts.is_terminating => down(START_PATIENCE, "is still stopping"),
        (Some(facts), _) if !facts.has_run => match &facts.trouble {
            // A claim may also be waiting for its pod to find a node, which is then the cause.
            Some(PodTrouble::Unschedulable(why))
                if !is_unbound || !why.to_lowercase().contains("volume") =>
            {
                (PATIENCE, Reason::Unschedulable, format!("{pod} fits on no node: {why}"))
            }
            _ if is_unbound => {
                let class = observation.queueset.spec.storage.storage_class_name.as_deref();
                let class = class.map_or("the default storage class".into(), |c| {
                    format!("the storage class {c:?}")
                });
                let words = format!("the claim {claim} is not bound to a volume; check {class}");
                (PATIENCE, Reason::ClaimUnbound, words)
            }
            _ => down(START_PATIENCE, "has not started; its events say why"),
        },
        (Some(_), _) if slot.claim.is_none() => {
            let label = format!("{QUEUESET_LABEL}={}", observation.names.queueset);
            let words =
                format!("the claim {claim} is not this QueueSet's; to use it, label it {label}");
            (PATIENCE, Reason::NameTaken, words)
        }
        (Some(_), Some(silence)) => {
            down(PATIENCE, &format!("does not answer the operator: {silence}"))
        }
        (Some(_), None) if slot.report.is_none() => down(PATIENCE, "is not running"),
        (Some(_), None) => down(PATIENCE, "runs, but the leader does not hear from it"),
    };
    has_lasted(observation, slot.unwell_for, patience).then(|| Note::new(reason, words))
}

fn of_members(group: &Group, plan: &mut Plan) {
    for seat in &group.seats {
        let pod = group.name_of(seat);
        if seat.member.diverged {
            let claim = seat.ordinal.map(|o| group.observation.names.claim(o)).unwrap_or_default();
            let words = format!(
                "the state of {pod} differs from the majority's; delete the claim {claim} to rebuild it"
            );
            plan.troubles.push(Note::new(Reason::MemberDiverged, words));
        }
        if seat.member.disk_full {
            let words = format!(
                "the volume of {pod} is nearly full, so sends are refused; consume, or raise storage.size"
            );
            plan.stall(Note::new(Reason::DiskFull, words));
        }
    }
}
