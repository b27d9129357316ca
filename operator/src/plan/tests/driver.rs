//! Runs the planner against the model, and carries out what it asks for.

use std::time::Duration;

use inorder_crds::{QueueSetStatus, parse_bytes};
use inorder_engine::check_redefinition;
use inorder_proto::features;
use serde_json::{Value, json};

use super::world::{World, queueset};
use crate::manifests::ClaimTemplate;
use crate::names::Credential;
use crate::observe::{Applied, Kind, Owned, SetFacts, hash};
use crate::options::Settings;
use crate::plan::{Action, Plan, Step, declaration_statuses, plan, status};

/// Long enough for a pod to be replaced.
const QUIET_PASSES: usize = 6;
const PASSES_MAX: usize = 300;
/// The planner's greatest patience.
const LONG_WAIT: Duration = Duration::from_secs(60);

impl World {
    /// A QueueSet that has come to rest, with an empty log.
    pub fn settled(spec: Value) -> Self {
        let mut world = Self::new(spec);
        world.settle();
        world
    }

    pub fn change(&mut self, change: Value) {
        let mut spec = json!(self.api.queueset.spec);
        spec.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        self.api.queueset.spec = queueset(spec).spec;
        *self.api.queueset.metadata.generation.as_mut().unwrap() += 1;
    }

    pub fn plan(&self) -> Plan {
        plan(&self.observe(), &Settings::example())
    }

    pub fn status(&self) -> QueueSetStatus {
        self.api.queueset.status.clone().unwrap_or_default()
    }

    /// The reasons of Ready, Progressing and Degraded. Reconciling and Stalled must follow from those.
    pub fn reasons(&self) -> String {
        let status = self.status();
        let [ready, progress, health] =
            ["Ready", "Progressing", "Degraded"].map(|it| status.condition(it).unwrap());
        let waiting: Vec<_> =
            ["Reconciling", "Stalled"].iter().filter_map(|it| status.condition(it)).collect();
        let reasons = [ready, progress, health].map(|it| it.reason.as_str()).join(" ");
        match waiting.as_slice() {
            [] => assert!(ready.status == "True", "{reasons}, and nothing waits"),
            [one] => assert!(
                reasons != super::WELL && [&progress.reason, &health.reason].contains(&&one.reason),
                "{reasons}, and {one:?}"
            ),
            both => panic!("{both:?}"),
        }
        reasons
    }

    pub fn message(&self, condition: &str) -> String {
        self.status().condition(condition).unwrap().message.clone()
    }

    /// Runs until a long wait brings no more action. Returns the steps taken.
    pub fn settle(&mut self) -> String {
        let mut quiet = 0;
        let rests = (0..PASSES_MAX).any(|_| {
            let elapsed = if quiet == QUIET_PASSES { LONG_WAIT } else { Duration::from_secs(1) };
            quiet = if self.pass_taking(elapsed) { 0 } else { quiet + 1 };
            quiet > QUIET_PASSES + 1
        });
        assert!(rests, "it never rests: {:?}", self.log);
        std::mem::take(&mut self.log).join(", ")
    }

    pub fn pass(&mut self) {
        self.pass_taking(Duration::from_secs(1));
    }

    /// Returns whether the plan asked for anything.
    fn pass_taking(&mut self, duration: Duration) -> bool {
        let plan = self.plan();
        self.api.queueset.status = Some(status(&self.observe(), &plan, &[]));
        for (changed, status) in declaration_statuses(&self.observe(), &plan) {
            self.api.declarations.iter_mut().find(|it| it.id() == changed.id()).unwrap().status =
                status;
        }
        let time = |elapsed: &mut Duration, holds| {
            *elapsed = if holds { *elapsed + duration } else { Duration::ZERO };
        };
        time(&mut self.api.leaderless_for, plan.serving.is_none());
        time(&mut self.api.stranded_for, plan.stranded.is_some());
        for (ordinal, node) in self.nodes.iter_mut().enumerate() {
            time(&mut node.unwell_for, plan.unwell.contains(&ordinal));
        }
        let has_acted = !plan.actions.is_empty();
        plan.actions.into_iter().for_each(|action| self.perform(action));
        self.tick();
        has_acted
    }

    fn perform(&mut self, action: Action) {
        let owner = self.api.queueset.metadata.uid.clone();
        match action {
            Action::WriteSecret { credential, renewal } => {
                let authority =
                    self.api.secrets.get(&Credential::Authority).cloned().unwrap_or_default();
                let secret = self.api.secrets.entry(credential).or_default();
                secret.owner = owner;
                if let Some(renewal) = renewal {
                    let lifetimes = &Settings::example().lifetimes;
                    secret.files = renewal
                        .carry_out(&authority.files, &secret.files, self.api.now, lifetimes)
                        .unwrap();
                }
            }
            Action::Apply { kind, manifest } => {
                let owned = Owned { fingerprint: hash(&manifest), owner, ..Owned::default() };
                let applied =
                    Applied { manifest_hash: hash(&manifest), fingerprint: owned.fingerprint };
                self.api.applied.insert(kind, applied);
                self.api.owned.insert(kind, owned.clone());
                if kind == Kind::StatefulSet {
                    self.apply_set(owned, &manifest["spec"]);
                }
            }
            Action::WriteAccount { account, renewal } => {
                let authority = &self.api.secrets[&Credential::Authority].files;
                let secret = self.api.accounts.get_mut(&account).unwrap().get_or_insert_default();
                let lifetimes = &Settings::example().lifetimes;
                secret.files =
                    renewal.carry_out(authority, &secret.files, self.api.now, lifetimes).unwrap();
                self.log.push(format!("certify {}", account.name));
            }
            Action::Delete { kind, .. } => {
                self.api.owned.remove(&kind);
                self.log.push(format!("delete {kind:?}"));
            }
            Action::OrphanSet { .. } => {
                self.api.set = None;
                self.api.owned.remove(&Kind::StatefulSet);
                self.log.push("orphan".into());
            }
            Action::MarkClaim { ordinal, marks, is_owned, .. } => {
                let claim = self.nodes[ordinal].claim.as_mut().unwrap();
                (claim.marks, claim.owner) = (marks, owner.filter(|_| is_owned));
            }
            Action::ResizeClaim { ordinal, quantity, .. } => {
                self.nodes[ordinal].claim.as_mut().unwrap().requested_bytes =
                    parse_bytes(&quantity).unwrap();
                self.log.push(format!("resize {ordinal}"));
            }
            Action::RestartPod { ordinal, .. } => {
                self.nodes[ordinal].pod.as_mut().unwrap().is_terminating = true;
                self.log.push(format!("restart {ordinal}"));
            }
            Action::Call { ordinal, step } => self.call(ordinal, step),
        }
    }

    fn apply_set(&mut self, owned: Owned, spec: &Value) {
        let pods = spec["replicas"].as_u64().unwrap() as usize;
        let request = &spec["volumeClaimTemplates"][0]["spec"];
        let claim = ClaimTemplate {
            bytes: parse_bytes(request["resources"]["requests"]["storage"].as_str().unwrap())
                .unwrap(),
            storage_class: request["storageClassName"].as_str().map(str::to_owned),
        };
        if let Some(before) = &self.api.set {
            assert_eq!(before.claim, claim, "a claim template cannot be edited");
            let members = self.clusters.last().into_iter().flat_map(|c| c.members.values());
            let dropped = members.filter(|(ordinal, _)| (pods..before.pods).contains(ordinal));
            assert_eq!(dropped.count(), 0, "a pod went before its member");
        }
        self.template = spec["template"].clone();
        let revision = Some(hash(&self.template).to_string());
        self.api.set = Some(SetFacts { owned, pods, revision, claim });
    }

    fn call(&mut self, at: usize, step: Step) {
        let identity = self.answering(at).expect("a silent replica was called").identity.clone();
        let found = self.clusters.iter().position(|c| Some(&c.identity) == identity.as_ref());
        match step {
            Step::Init(request) => {
                assert!(self.clusters.is_empty(), "a second cluster");
                self.found(0..request.addresses.len(), 1);
                self.log.push("init".into());
            }
            Step::NameVolume { request, .. } => {
                assert_eq!(request.id, self.id_at(at));
                let hash = inorder_proto::volume_hash(&request.volume_id);
                self.nodes[at].disk.as_mut().unwrap().volume_hash = Some(hash);
                self.log.push(format!("name {at}"));
            }
            Step::Reset { request, .. } => {
                assert_eq!(request.id, self.id_at(at));
                let cluster = &self.clusters[found.unwrap()];
                let works =
                    cluster.members.get(&request.id).is_some_and(|(ordinal, _)| *ordinal == at)
                        && self.is_live(cluster, request.id);
                assert!(!(works && cluster.leader.is_some()), "a working member was reset");
                assert!(self.clusters.iter().any(|c| c.leader.is_some()), "a reset with no quorum");
                self.nodes[at].disk = self.empty_disk();
                self.log.push(format!("reset {at}"));
            }
            step => self.ask_leader(found.unwrap(), step),
        }
    }

    fn ask_leader(&mut self, index: usize, step: Step) {
        let mut cluster = self.clusters[index].clone();
        let (fence, words) = match step {
            Step::ApplyQueues(definitions) => {
                let needed =
                    features::of_definitions(&definitions).map_or(0, |it| it.engine_version);
                assert!(needed <= cluster.engine_version, "a replica dropped a setting");
                for queue in &definitions.queues {
                    check_redefinition(cluster.queues.get(&queue.name), queue).unwrap();
                    cluster.queues.entry(queue.name.clone()).or_default().definition =
                        Some(queue.clone());
                }
                cluster.definitions = Some(definitions);
                (Some(cluster.index), "apply".to_owned())
            }
            Step::AddLearner { pod, request } => {
                let ordinal = pod["shop-".len()..].parse().unwrap();
                assert!(
                    self.answering(ordinal).unwrap().identity.is_none(),
                    "an old volume joined"
                );
                cluster.members.extend([self.member_at(ordinal, false)]);
                (request.membership_index, format!("add {ordinal}"))
            }
            Step::Promote { request, .. } => {
                let (ordinal, member) = cluster.members.get_mut(&request.id).unwrap();
                assert!(member.caught_up, "a learner was promoted early");
                member.voter = true;
                let ordinal = *ordinal;
                let verb =
                    cluster.members.remove(&request.replaces_id).map_or("promote", |_| "replace");
                (request.membership_index, format!("{verb} {ordinal}"))
            }
            Step::Remove { request, .. } => {
                assert_ne!(cluster.leader, Some(request.id), "the leader was removed");
                let (ordinal, _) = cluster.members.remove(&request.id).unwrap();
                (request.membership_index, format!("remove {ordinal}"))
            }
            Step::Transfer { request, .. } => {
                cluster.leader = Some(request.to_id);
                (Some(cluster.index), format!("transfer {}", cluster.members[&request.to_id].0))
            }
            Step::Init(_) | Step::NameVolume { .. } | Step::Reset { .. } => {
                unreachable!("these are not the leader's")
            }
        };
        assert_eq!(fence, Some(cluster.index), "two changes of members in one pass");
        assert!(self.has_majority(&cluster), "{words} lost the quorum");
        cluster.index += u64::from(words != "apply");
        self.clusters[index] = cluster;
        self.log.push(words);
    }
}
