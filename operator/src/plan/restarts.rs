//! Restarts pods that have an old template or a deleted claim: one at a time, followers first,
//! and only while every other voter works.

use kube::ResourceExt;

use super::group::Group;
use super::lineage::QUORUM_PATIENCE;
use super::{Action, Note, Plan, Reason};
use crate::names::PAUSE_ANNOTATION;
use crate::observe::{Observation, PodFacts};
use crate::options::Settings;

struct Rollout<'a> {
    observation: &'a Observation,
    /// `None` while no pod is to be restarted for its template.
    revision: Option<&'a str>,
    pods: usize,
}

pub fn plan(
    observation: &Observation,
    settings: &Settings,
    group: Option<&Group>,
    revision: Option<&str>,
    pods: usize,
    plan: &mut Plan,
) {
    // Until the StatefulSet has the new template, a pod would come back with the old one. A repair goes on.
    let mut rollout = Rollout { observation, revision, pods };
    let hold = rollout.hold(settings);
    rollout.revision = revision.filter(|_| hold.is_none());
    restart_next(&rollout, group, plan);
    let is_rolling = plan.progress.iter().any(|note| note.reason == Reason::RollingOut);
    let is_up = (0..observation.wanted()).all(|o| rollout.pod(o).is_some_and(|pod| pod.is_ready));
    plan.rolls_default_image = revision
        .filter(|_| is_rolling || is_up)
        .map(|_| is_rolling && observation.queueset.spec.image.is_none());
    plan.progress.extend(hold);
}

fn restart_next(rollout: &Rollout, group: Option<&Group>, plan: &mut Plan) {
    let &Rollout { observation, pods, .. } = rollout;
    let wanted = 0..observation.wanted().min(pods);
    let due: Vec<usize> = wanted.clone().rev().filter(|&o| rollout.is_due(o)).collect();
    let Some(&first) = due.first() else {
        let starting = wanted.clone().find(|&o| rollout.pod(o).is_none_or(|pod| !pod.is_ready));
        if let Some(ordinal) = starting.filter(|_| group.is_some() && is_rolling(observation)) {
            let words = format!("waiting for {} to be ready", observation.names.pod(ordinal));
            plan.progress.push(Note::new(Reason::RollingOut, words));
        }
        return;
    };

    let mut note = match rollout.is_outdated(first) {
        true => Note::new(Reason::RollingOut, format!("pods left to restart: {}", due.len())),
        false => Note::new(Reason::ReplacingMember, "replacing a volume whose claim was deleted"),
    };
    if !plan.disturbs_members() {
        if let Some(&idle) = due.iter().find(|&&ordinal| rollout.is_free_to_go(group, ordinal)) {
            plan.actions.extend(rollout.restart(idle));
        } else if let Some(group) = group {
            match rollout.next(group, &due) {
                Ok(action) => plan.actions.extend(action),
                Err(obstacle) => note.message += &format!("; {obstacle}"),
            }
        }
    }
    plan.progress.push(note);
}

/// The last restart of a rollout leaves no trace but the status.
fn is_rolling(observation: &Observation) -> bool {
    let status = observation.queueset.status.as_ref();
    let progressing = status.and_then(|status| status.condition("Progressing"));
    progressing.is_some_and(|condition| Reason::RollingOut.is(condition))
}

impl Rollout<'_> {
    fn pod(&self, ordinal: usize) -> Option<&PodFacts> {
        self.observation.slots[ordinal].pod.as_ref()
    }

    fn is_outdated(&self, ordinal: usize) -> bool {
        self.pod(ordinal).zip(self.revision).is_some_and(|(pod, revision)| pod.revision != revision)
    }

    /// Why outdated pods are to be left as they are.
    fn hold(&self, settings: &Settings) -> Option<Note> {
        let queueset = &self.observation.queueset;
        (0..self.pods).find(|&ordinal| self.is_outdated(ordinal))?;
        if queueset.annotations().get(PAUSE_ANNOTATION).is_some_and(|it| it == "true") {
            let words =
                format!("no pod is restarted until the annotation {PAUSE_ANNOTATION} is removed");
            return Some(Note::new(Reason::RolloutPaused, words));
        }
        let mut pods = (0..self.pods).filter_map(|ordinal| self.pod(ordinal));
        let begins_upgrade =
            queueset.spec.image.is_none() && pods.all(|pod| pod.image != settings.image);
        let words = "other QueueSets are taking the new image first, or one of them has failed to";
        (begins_upgrade && self.observation.must_await_upgrade)
            .then(|| Note::new(Reason::WaitingToRollOut, words))
    }

    fn is_due(&self, ordinal: usize) -> bool {
        let slot = &self.observation.slots[ordinal];
        let Some(pod) = &slot.pod else { return false };
        // A pod that was not yet scheduled outlives its claim. Its next start would take the volume for a copy.
        let claims = pod.claim_uid.as_ref().zip(slot.claim.as_ref());
        let is_misinformed = claims.is_some_and(|(told, claim)| *told != claim.uid);
        self.is_outdated(ordinal) || slot.is_losing_claim() || is_misinformed
    }

    fn restart(&self, ordinal: usize) -> Option<Action> {
        let pod = self.pod(ordinal).filter(|pod| !pod.is_terminating)?;
        let why = if self.is_outdated(ordinal) {
            "its template changed"
        } else {
            "its claim was deleted"
        };
        Some(Action::RestartPod { ordinal, uid: pod.uid.clone(), why })
    }

    /// A pod that adds nothing to the quorum need not wait for the others. This is how a bad image
    /// is rolled back.
    fn is_free_to_go(&self, group: Option<&Group>, ordinal: usize) -> bool {
        let slots = &self.observation.slots;
        let slot = &slots[ordinal];
        let Some(pod) = self.pod(ordinal).filter(|pod| !pod.is_terminating) else { return false };
        let is_idle = match group {
            Some(group) => {
                group.occupant(ordinal).is_none() && !group.at(ordinal).any(|s| s.member.reachable)
            }
            None if slot.is_losing_claim() => slot.is_empty(),
            None => {
                let is_calm =
                    slots.iter().flat_map(|slot| &slot.pod).all(|pod| !pod.is_terminating);
                !pod.has_run || (is_calm && self.observation.leaderless_for >= QUORUM_PATIENCE)
            }
        };
        // It might recover as it is, so it does not follow another pod onto a template that fails.
        let mut updated = (0..self.pods).filter(|&other| {
            other != ordinal
                && self.pod(other).is_none_or(|p| p.is_terminating || !self.is_outdated(other))
        });
        let is_proven = updated.clone().any(|o| slots[o].report.is_some() && !self.is_outdated(o));
        is_idle && (!pod.has_run || is_proven || updated.next().is_none())
    }

    /// The next step among working members, or what it waits for.
    fn next(&self, group: &Group, due: &[usize]) -> Result<Option<Action>, String> {
        let observation = self.observation;
        let leads = |ordinal| group.at(ordinal).any(|seat| group.leads(seat));
        let rank = |&ordinal: &usize| {
            let pod = self.pod(ordinal);
            let is_stopping = pod.is_some_and(|pod| pod.is_terminating);
            (!is_stopping, group.is_sound(ordinal), pod.is_some_and(|p| p.is_ready), leads(ordinal))
        };
        let Some(target) = due.iter().copied().min_by_key(rank) else { return Ok(None) };
        let name = |ordinal| observation.names.pod(ordinal);

        // A restored replica drops the backup's volume before others join it.
        let is_alone = group.seats.len() == 1
            && (observation.wanted() == 1 || self.pod(target).is_some_and(|pod| pod.restores));
        if is_alone {
            return match observation.slots[target].is_losing_claim() {
                true => {
                    Err(format!("{} holds the only copy; raise replicas to keep it", name(target)))
                }
                false => Ok(self.restart(target)),
            };
        }
        let is_weak = |&other: &usize| {
            let is_needed = other < observation.wanted() || group.at(other).next().is_some();
            let is_unproven = self.is_outdated(target)
                && !self.is_outdated(other)
                && self.pod(other).is_none_or(|pod| !pod.is_ready);
            other != target && is_needed && (!group.is_sound(other) || is_unproven)
        };
        if let Some(weak) = (0..self.pods).find(is_weak) {
            return Err(format!("waiting for {} to be ready and caught up", name(weak)));
        }
        if group.voters().count() < 3 || group.quorum.cluster.changing {
            return Err("waiting for the change of members".to_owned());
        }
        Ok(if leads(target) { group.hand_over() } else { self.restart(target) })
    }
}
