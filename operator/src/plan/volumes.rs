//! The claims: what they say they hold, who owns them, and how large they are.

use inorder_crds::WhenDeleted;
use inorder_proto::v1::NameVolumeRequest;
use inorder_proto::volume_hash;

use super::group::Group;
use super::lineage::Lineage;
use super::{Action, Note, Plan, Reason, Step};
use crate::manifests::ClaimTemplate;
use crate::observe::{Claim, ClaimPhase, Marks, Observation};

fn claims(observation: &Observation, pods: usize) -> impl Iterator<Item = (usize, &Claim)> {
    let slots = observation.slots[..pods].iter().enumerate();
    slots.filter_map(|(ordinal, slot)| Some((ordinal, slot.claim.as_ref()?)))
}

fn usable_bytes(claim: &Claim) -> u64 {
    claim.capacity_bytes.unwrap_or(u64::MAX).min(claim.requested_bytes)
}

/// Every member holds everything, so the quota follows the smallest volume that there really is.
pub fn smallest_bytes(observation: &Observation, pods: usize) -> u64 {
    let smallest = claims(observation, pods).map(|(_, claim)| usable_bytes(claim)).min();
    smallest.unwrap_or(observation.queueset.spec.storage.size.bytes())
}

/// A new volume must hold what the others may, even if the spec asks for less. A claim that never
/// bound holds nothing, and its size may be the mistake that the spec has corrected.
pub fn claim_template(observation: &Observation, pods: usize) -> ClaimTemplate {
    let storage = &observation.queueset.spec.storage;
    let bound = claims(observation, pods).filter(|(_, claim)| claim.phase != ClaimPhase::Pending);
    let largest = bound.map(|(_, claim)| usable_bytes(claim)).max();
    ClaimTemplate {
        bytes: storage.size.bytes().max(largest.unwrap_or(0)),
        storage_class: storage.storage_class_name.clone(),
    }
}

/// Claims outlive the QueueSet and its status. Their marks are what stops a second cluster, and
/// what says how many pods to start when it is applied again.
pub fn mark(observation: &Observation, lineage: &Lineage, group: Option<&Group>, plan: &mut Plan) {
    let is_owned = observation.queueset.spec.storage.when_deleted == WhenDeleted::Delete;
    for (ordinal, claim) in claims(observation, observation.slots.len()) {
        let slot = &observation.slots[ordinal];
        let mut marks = claim.marks.clone();
        if let (Some(identity), Some(report)) = (slot.reported_identity(), &slot.report)
            && *lineage == Lineage::One(identity.clone())
            && (group.is_some() || marks.is_none())
        {
            marks = Some(Marks { identity, member_id: Some(report.id) });
        }
        if let (Some(marks), Some(group)) = (&mut marks, group) {
            marks.member_id.take_if(|id| !group.at(ordinal).any(|seat| seat.member.id == *id));
        }
        let changes_owner = !claim.is_deleting && is_owned != claim.owner.is_some();
        if changes_owner {
            let name = observation.names.claim(ordinal);
            let words = format!("applying storage.whenDeleted to the claim {name}");
            plan.progress.push(Note::new(Reason::MarkingClaims, words));
        }
        if changes_owner || !claim.is_deleting && marks != claim.marks {
            plan.actions.push(Action::MarkClaim {
                ordinal,
                uid: claim.uid.clone(),
                marks,
                is_owned,
            });
        }
    }
}

/// A pod that the webhook missed does not know its claim, and so would not know a snapshot of it.
/// Even a copy may take the name once it is sound, since it then has all that its leader has.
pub fn name(group: &Group, plan: &mut Plan) {
    let observation = group.observation;
    for (ordinal, claim) in claims(observation, observation.slots.len()) {
        let Some(report) = &observation.slots[ordinal].report else { continue };
        let is_misnamed = report.volume_hash.is_some_and(|it| it != volume_hash(&claim.uid));
        if is_misnamed && !claim.is_deleting && group.is_sound(ordinal) {
            let request = NameVolumeRequest { id: report.id, volume_id: claim.uid.clone() };
            plan.call(ordinal, Step::NameVolume { pod: observation.names.pod(ordinal), request });
        }
    }
}

pub fn resize(observation: &Observation, pods: usize, plan: &mut Plan) {
    let size = &observation.queueset.spec.storage.size;
    let quantity = |bytes| ClaimTemplate { bytes, storage_class: None }.quantity();
    let largest = claim_template(observation, pods).bytes;
    if largest > size.bytes() {
        let words = format!(
            "storage.size is {}, but volumes cannot shrink; set it back to {}",
            size.as_str(),
            quantity(largest)
        );
        plan.troubles.push(Note::new(Reason::VolumeShrinkRefused, words));
    }
    for (ordinal, claim) in claims(observation, pods) {
        if claim.phase != ClaimPhase::Bound || claim.is_deleting {
            continue;
        }
        let name = observation.names.claim(ordinal);
        let is_short = usable_bytes(claim) < size.bytes();
        // Lowering a request that was never met is how Kubernetes takes back a failed growth.
        if is_short && claim.requested_bytes != size.bytes() {
            let (uid, quantity) = (claim.uid.clone(), quantity(size.bytes()));
            plan.actions.push(Action::ResizeClaim { ordinal, uid, quantity });
        } else if let Some(error) = claim.resize_error.as_ref().filter(|_| is_short) {
            let words = format!("the claim {name} cannot grow: {error}");
            plan.troubles.push(Note::new(Reason::VolumeGrowthRefused, words));
        } else if is_short {
            let words = format!("waiting for the claim {name} to reach {}", size.as_str());
            plan.progress.push(Note::new(Reason::GrowingVolumes, words));
        }
    }
}
