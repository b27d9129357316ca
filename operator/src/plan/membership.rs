//! Brings the members of a cluster that has a quorum to one voter for each wanted ordinal.
//!
//! The quorum holds every acknowledged write, which is what makes it safe to reset a replica that
//! is outside it. Scaling up, a lost volume and a recovery all end the same way: an empty replica
//! joins as a learner, catches up, and is promoted.

use inorder_proto::v1::{
    AddLearnerRequest, MemberState, PromoteRequest, RemoveMemberRequest, ResetRequest,
};

use super::group::{Group, Seat};
use super::lineage::QUORUM_PATIENCE;
use super::{Action, Note, Plan, Reason, Step};

pub fn plan(group: &Group, plan: &mut Plan) {
    for ordinal in 0..group.observation.wanted() {
        clear_out(group, ordinal, plan);
    }
    if group.quorum.cluster.changing {
        let changing = "the leader is finishing a change of voters";
        return plan.progress.push(Note::new(Reason::Reconciling, changing));
    }
    let is_restoring = |slot: &crate::observe::Slot| slot.pod.as_ref().is_some_and(|p| p.restores);
    if group.seats.len() == 1 && is_restoring(&group.observation.slots[0]) {
        return;
    }
    let step = drop_learner(group).or_else(|| add_learner(group)).or_else(|| promote(group));
    let action = step.map(|step| Action::Call { ordinal: group.via, step });
    let action = action.or_else(|| shrink(group, plan));
    plan.actions.extend(action);
    describe(group, plan);
}

/// Resets a replica whose data cannot serve this cluster. The data is set aside, not deleted.
fn clear_out(group: &Group, ordinal: usize, plan: &mut Plan) {
    let observation = group.observation;
    let slot = &observation.slots[ordinal];
    let Some(report) = slot.report.as_ref().filter(|_| !slot.is_empty()) else { return };
    let (pod, ours) = (observation.names.pod(ordinal), group.quorum.identity());
    let stranger = slot.reported_identity().filter(|identity| *identity != ours);
    let is_broken = matches!(report.state(), MemberState::Damaged | MemberState::Copied);

    if let Some(theirs) = &stranger {
        let rival =
            observation.slots.iter().flat_map(|s| &s.quorum).find(|q| q.identity() == *theirs);
        if theirs.incarnation > ours.incarnation || (rival.is_some() && !is_broken) {
            let words = format!(
                "{pod} holds the cluster {} of incarnation {}, not the working cluster {}; \
                 to discard that data, delete the claim {}",
                theirs.cluster_id,
                theirs.incarnation,
                ours.cluster_id,
                observation.names.claim(ordinal),
            );
            plan.troubles.push(Note::new(Reason::ConflictingCluster, words));
            // Members that were given up for lost may return with a quorum of their own, and refuse
            // a reset while they have one. Stopping their leader breaks it.
            let is_superseded = theirs.incarnation < ours.incarnation;
            let leads_others = slot.quorum.as_ref().is_some_and(|q| q.cluster.members.len() > 1);
            let running = slot.pod.as_ref().filter(|pod| !pod.is_terminating);
            if let Some(running) = running.filter(|_| is_superseded && leads_others) {
                let why = "it leads a cluster that a recovery has superseded";
                plan.actions.push(Action::RestartPod { ordinal, uid: running.uid.clone(), why });
            }
            return;
        }
    }
    let why = match report.state() {
        MemberState::Damaged => format!("its data is damaged: {}", report.detail),
        // It may hold the only copy of acknowledged writes.
        MemberState::Contradicted if stranger.is_none() => return,
        MemberState::Copied => "its data is a copy".to_owned(),
        _ if stranger.is_some() => "its data belongs to another cluster".to_owned(),
        _ if group.occupant(ordinal).is_none() => "its member was removed".to_owned(),
        _ => return,
    };
    // Replicas that were all copied together find that out by themselves, one after another.
    let is_settling = report.state() == MemberState::Copied
        && slot.unwell_for < QUORUM_PATIENCE
        && group.occupant(ordinal).is_some();
    if !is_settling && ordinal != group.via {
        plan.call(ordinal, Step::Reset { pod, request: ResetRequest { id: report.id }, why });
    }
}

fn is_wanted(group: &Group, seat: &Seat) -> bool {
    seat.ordinal.is_some_and(|ordinal| ordinal < group.observation.wanted())
}

fn remove(group: &Group, seat: &Seat) -> Step {
    let request =
        RemoveMemberRequest { id: seat.member.id, membership_index: group.membership_index() };
    Step::Remove { pod: group.name_of(seat), request }
}

fn drop_learner(group: &Group) -> Option<Step> {
    let useless =
        group.learners().find(|seat| !is_wanted(group, seat) || group.is_displaced(seat))?;
    Some(remove(group, useless))
}

fn add_learner(group: &Group) -> Option<Step> {
    let observation = group.observation;
    let ordinal = (0..observation.wanted()).find(|&ordinal| {
        observation.slots[ordinal].is_empty() && group.occupant(ordinal).is_none()
    })?;
    let pod = observation.names.pod(ordinal);
    let address = observation.names.member_address(&pod);
    let request = AddLearnerRequest { address, membership_index: group.membership_index() };
    Some(Step::AddLearner { pod, request })
}

fn voter_at<'a>(group: &'a Group, ordinal: Option<usize>) -> Option<&'a Seat<'a>> {
    group.voters().find(|seat| seat.ordinal == ordinal)
}

fn promote(group: &Group) -> Option<Step> {
    let ready = group.learners().filter(|seat| seat.member.caught_up);
    let replacing = ready.clone().find_map(|seat| Some((seat, voter_at(group, seat.ordinal)?)));
    let (learner, replaces_id) = match replacing {
        Some((learner, replaced)) => (learner, replaced.member.id),
        None => {
            // An even number of voters fails sooner than one fewer, so it must not last: growth
            // waits until two can be promoted in a row.
            let wanted = 0..group.observation.wanted();
            let vacancies = wanted.filter(|&o| voter_at(group, Some(o)).is_none()).count();
            let is_odd = group.voters().count() % 2 == 1;
            if is_odd && vacancies >= 2 && ready.clone().count() < 2 {
                return None;
            }
            (ready.clone().next()?, 0)
        }
    };
    let membership_index = group.membership_index();
    let request = PromoteRequest { id: learner.member.id, replaces_id, membership_index };
    Some(Step::Promote { pod: group.name_of(learner), request })
}

/// Voters outside the wanted ordinals, and one that shares its ordinal with the voter that replaced it.
fn leavers<'a>(group: &'a Group) -> impl DoubleEndedIterator<Item = &'a Seat<'a>> + Clone {
    group.voters().filter(|seat| {
        let occupant = seat.ordinal.and_then(|ordinal| group.occupant(ordinal));
        let is_replaced = occupant.is_some_and(|o| o.member.voter && o.member.id != seat.member.id);
        !is_wanted(group, seat) || is_replaced
    })
}

fn shrink(group: &Group, plan: &mut Plan) -> Option<Action> {
    let call = |seat| Some(Action::Call { ordinal: group.via, step: remove(group, seat) });
    let mut followers = leavers(group).rev().filter(|seat| !group.leads(seat));
    // A voter that is down adds nothing to the quorum but its size.
    if let Some(down) = followers.clone().find(|seat| !seat.member.reachable) {
        return call(down);
    }
    let last = leavers(group).next_back()?;
    let observation = group.observation;
    let is_lasting = |&o: &usize| group.is_sound(o) && !observation.slots[o].is_losing_claim();
    if let Some(weak) = (0..observation.wanted()).find(|ordinal| !is_lasting(ordinal)) {
        let (leaver, weak) = (group.name_of(last), observation.names.pod(weak));
        let words = format!(
            "not removing {leaver} until {weak} is a working voter, since that would risk the quorum"
        );
        plan.progress.push(Note::new(Reason::WaitingForMembers, words));
        return None;
    }
    if leavers(group).any(|seat| group.leads(seat)) {
        return group.hand_over();
    }
    call(followers.next()?)
}

fn describe(group: &Group, plan: &mut Plan) {
    let observation = group.observation;
    let wanted = observation.wanted();
    for ordinal in 0..wanted {
        let pod = observation.names.pod(ordinal);
        let doing = match group.at(ordinal).find(|seat| !seat.member.voter) {
            Some(learner) if learner.member.caught_up => format!("{pod} has copied the data"),
            Some(_) => format!("{pod} is copying the data"),
            None => format!("waiting for {pod} to join"),
        };
        match voter_at(group, Some(ordinal)) {
            None => plan.progress.push(Note::new(Reason::ScalingUp, doing)),
            Some(voter) if group.is_displaced(voter) => {
                plan.progress.push(Note::new(Reason::ReplacingMember, doing));
            }
            Some(_) => {}
        }
    }
    let has_spare_pods = observation.slots[wanted..].iter().any(|slot| slot.pod.is_some());
    if has_spare_pods || leavers(group).next().is_some() {
        plan.progress
            .push(Note::new(Reason::ScalingDown, format!("shrinking to {wanted} members")));
    }
}
