//! From an observation to the next actions, with no I/O and no clock.
//!
//! A pass takes at most one step that bears on the voters, and the next pass looks again. Repairs
//! come before membership, and membership before restarts.

mod action;
mod backups;
mod declarations;
mod group;
mod lineage;
mod membership;
mod merge;
mod note;
mod objects;
mod queues;
mod restarts;
mod restore;
mod spread;
mod start;
mod status;
#[cfg(test)]
mod tests;
mod troubles;
mod volumes;

use std::collections::BTreeMap;

use inorder_crds::MemberStatus;
use inorder_proto::features::Feature;

pub use action::{Action, Step};
pub use backups::deadline as backup_deadline;
pub use declarations::{statuses as declaration_statuses, without_queueset};
pub use note::{Note, Reason};
pub use status::{invalid_status, status};

use crate::manifests::{self, Shape};
use crate::names::REPLICAS_MAX;
use crate::observe::{Identity, Observation};
use crate::options::Settings;
use group::Group;
use lineage::Lineage;

#[derive(Debug, Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    /// What is under way, the most telling first.
    pub progress: Vec<Note>,
    /// What is wrong, the most telling first.
    pub troubles: Vec<Note>,
    /// What the spec's queues use and the group's engine version lacks.
    pub awaited: Option<Feature>,
    /// Instances wait at a retired step. This holds up nothing that the operator does.
    pub stranded: Option<Note>,
    /// By the id of a Queue or Workflow resource: how it stands.
    pub verdicts: BTreeMap<String, Note>,
    /// Why sends would not work.
    pub unready: Option<Note>,
    /// The cluster, if it has a quorum.
    pub serving: Option<Serving>,
    /// The ordinals that should hold a working member and do not.
    pub unwell: Vec<usize>,
    /// Whether it has the default image and a rollout under way. `None` while that cannot be told:
    /// its template is being written, or a pod has yet to come back.
    pub rolls_default_image: Option<bool>,
}

#[derive(Debug)]
pub struct Serving {
    pub identity: Identity,
    pub members: Vec<MemberStatus>,
    pub is_paused: bool,
}

impl Plan {
    fn call(&mut self, ordinal: usize, step: Step) {
        self.actions.push(Action::Call { ordinal, step });
    }

    fn disturbs_members(&self) -> bool {
        self.actions.iter().any(|action| match action {
            Action::Call { step, .. } => {
                !matches!(step, Step::ApplyQueues(_) | Step::NameVolume { .. })
            }
            other => matches!(other, Action::RestartPod { .. }),
        })
    }

    /// Sends do not work, and only a person can change that.
    fn stall(&mut self, note: Note) {
        self.troubles.push(note.clone());
        self.unready = Some(note);
    }
}

pub fn plan(observation: &Observation, settings: &Settings) -> Plan {
    let mut plan = Plan::default();
    if objects::has_predecessor(observation) {
        let waiting = "waiting for the objects of a deleted QueueSet of this name to go";
        plan.progress.push(Note::new(Reason::Starting, waiting));
        plan.unready = plan.progress.first().cloned();
        return plan;
    }
    let lineage = lineage::identify(observation);
    let group = Group::of(observation, &lineage);
    let restore_from =
        observation.queueset.spec.restore_from.as_ref().filter(|_| lineage == Lineage::None);
    let pods = match restore_from {
        Some(_) => 1,
        None => pod_count(observation, &lineage, group.as_ref()),
    };

    objects::certificates(observation, settings, &mut plan);
    objects::account_certificates(observation, settings, &mut plan);
    let claim = volumes::claim_template(observation, pods);
    let shape = Shape { pods, claim, restore_from };
    let revision = objects::apply(observation, settings, shape, &mut plan);
    volumes::mark(observation, &lineage, group.as_ref(), &mut plan);

    match &group {
        Some(group) => {
            queues::serve(group, pods, &mut plan);
            volumes::name(group, &mut plan);
            membership::plan(group, &mut plan);
        }
        None => start::without_quorum(observation, &lineage, pods, &mut plan),
    }
    restarts::plan(observation, settings, group.as_ref(), revision, pods, &mut plan);
    troubles::find(observation, group.as_ref(), pods, &mut plan);
    if let Err(error) = manifests::pushers(&observation.queueset, settings) {
        plan.troubles.push(Note::new(Reason::WriteRefused, format!("spec.podTemplate: {error:#}")));
    }
    volumes::resize(observation, pods, &mut plan);
    if let Some(group) = &group {
        queues::find_outdated_members(group, &mut plan);
    }
    if group.is_some() && plan.troubles.is_empty() {
        start::await_pods(observation, &mut plan);
    }
    if revision.is_none() {
        plan.progress.push(Note::new(Reason::Reconciling, "updating the StatefulSet"));
    }
    plan
}

/// Replicas keep running under a spec that cannot be read, so their certificates must not lapse.
pub fn without_spec(observation: &Observation, settings: &Settings) -> Plan {
    let mut plan = Plan::default();
    if observation.set.is_some() && !objects::has_predecessor(observation) {
        objects::certificates(observation, settings, &mut plan);
        objects::account_certificates(observation, settings, &mut plan);
    }
    plan
}

/// A pod goes only after its member has. Without a quorum to say who the members are, none goes.
fn pod_count(observation: &Observation, lineage: &Lineage, group: Option<&Group>) -> usize {
    let ordinals: Vec<usize> = match group {
        Some(group) => group.seats.iter().filter_map(|seat| seat.ordinal).collect(),
        None if *lineage == Lineage::None => vec![],
        None => {
            let slots = observation.slots.iter();
            let heard = slots.clone().flat_map(|slot| &slot.report).flat_map(|r| &r.members);
            let heard = heard.filter_map(|member| group::ordinal_of(observation, member));
            let marked = slots.enumerate().filter_map(|(ordinal, slot)| {
                slot.marks().and_then(|marks| marks.member_id).map(|_| ordinal)
            });
            let last = observation.set.as_ref().and_then(|set| set.pods.checked_sub(1));
            heard.chain(marked).chain(last).collect()
        }
    };
    let needed = ordinals.into_iter().map(|ordinal| ordinal + 1).max().unwrap_or(0);
    needed.clamp(observation.wanted(), REPLICAS_MAX)
}
