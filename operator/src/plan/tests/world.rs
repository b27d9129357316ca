//! A small model of Kubernetes and of a cluster, for the planner to run against. It panics when a
//! plan does something unsafe, where real replicas would refuse.

use std::collections::BTreeMap;
use std::time::Duration;

use inorder_crds::QueueSet;
use inorder_proto::v1::{
    Definitions, GetClusterResponse, GetMemberResponse, Member, MemberState, QueueInfo,
};
use inorder_proto::volume_hash;
use serde_json::{Value, json};

use crate::names::{Names, REPLICAS_MAX};
use crate::observe::{
    Claim, ClaimPhase, Identity, Observation, PodFacts, PodTrouble, Quorum, Slot, hash,
};

#[derive(Clone, Debug)]
pub struct Disk {
    pub id: u64,
    pub identity: Option<Identity>,
    /// `Damaged`, `Copied` or `Contradicted`.
    pub flaw: Option<MemberState>,
    /// `None` stands for the name of the claim that it is under.
    pub volume_hash: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub pod: Option<PodFacts>,
    pub claim: Option<Claim>,
    pub disk: Option<Disk>,
    /// Nobody can reach it, until it gets a new pod.
    pub is_cut_off: bool,
    /// It never catches up.
    pub is_slow: bool,
    pub is_worker_broken: bool,
    pub supported_engine_version: u32,
    pub unwell_for: Duration,
}

#[derive(Clone, Debug)]
pub struct Cluster {
    pub identity: Identity,
    /// By id, with the ordinal.
    pub members: BTreeMap<u64, (usize, Member)>,
    pub leader: Option<u64>,
    pub index: u64,
    pub definitions: Option<Definitions>,
    pub engine_version: u32,
    pub is_paused: bool,
    pub queues: BTreeMap<String, QueueInfo>,
}

pub struct World {
    /// What Kubernetes holds, apart from pods and claims.
    pub api: Observation,
    pub template: Value,
    pub nodes: [Node; REPLICAS_MAX],
    /// The last is the newest.
    pub clusters: Vec<Cluster>,
    pub can_expand: bool,
    /// The steps taken, in words.
    pub log: Vec<String>,
    serial: u64,
}

pub fn queueset(spec: Value) -> QueueSet {
    let metadata = json!({"name": "shop", "namespace": "retail", "uid": "first", "generation": 1});
    QueueSet::from_json(json!({"metadata": metadata, "spec": spec})).unwrap()
}

impl World {
    pub fn new(spec: Value) -> Self {
        let names = Names { namespace: "retail".into(), queueset: "shop".into() };
        let mut api = crate::observe::Caches::new().observe(&names, queueset(spec));
        api.now = 1_800_000_000;
        let (nodes, clusters, log) = Default::default();
        Self { api, template: Value::Null, nodes, clusters, can_expand: true, log, serial: 0 }
    }

    pub fn fresh_id(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn empty_disk(&mut self) -> Option<Disk> {
        Some(Disk { id: self.fresh_id(), identity: None, flaw: None, volume_hash: None })
    }

    pub fn id_at(&self, ordinal: usize) -> u64 {
        self.nodes[ordinal].disk.as_ref().unwrap().id
    }

    pub fn member_at(&self, ordinal: usize, voter: bool) -> (u64, (usize, Member)) {
        let (id, names) = (self.id_at(ordinal), &self.api.names);
        let address = names.member_address(&names.pod(ordinal));
        (id, (ordinal, Member { id, address, voter, ..Member::default() }))
    }

    pub fn found(&mut self, ordinals: impl Iterator<Item = usize>, incarnation: u64) {
        let identity =
            Identity { incarnation, cluster_id: format!("c{}", self.clusters.len() + 1) };
        let members: BTreeMap<_, _> =
            ordinals.map(|ordinal| self.member_at(ordinal, true)).collect();
        for (ordinal, _) in members.values() {
            self.nodes[*ordinal].disk.as_mut().unwrap().identity = Some(identity.clone());
        }
        self.clusters.push(Cluster {
            identity,
            members,
            leader: None,
            index: 1,
            definitions: None,
            engine_version: 0,
            is_paused: incarnation > 1,
            queues: BTreeMap::new(),
        });
    }

    pub fn answering(&self, ordinal: usize) -> Option<&Disk> {
        let node = &self.nodes[ordinal];
        let is_running = node.pod.as_ref().is_some_and(|pod| pod.address.is_some());
        node.disk.as_ref().filter(|_| is_running && !node.is_cut_off)
    }

    pub fn is_live(&self, cluster: &Cluster, id: u64) -> bool {
        self.answering(cluster.members[&id].0).is_some_and(|disk| {
            disk.id == id
                && disk.flaw.is_none()
                && disk.identity.as_ref().is_none_or(|i| *i == cluster.identity)
        })
    }

    pub fn has_majority(&self, cluster: &Cluster) -> bool {
        let voters = || cluster.members.values().filter(|(_, member)| member.voter);
        voters().filter(|(_, member)| self.is_live(cluster, member.id)).count()
            > voters().count() / 2
    }

    /// One second of Kubernetes and Raft. A pod takes two to stop and three to become ready.
    pub fn tick(&mut self) {
        self.api.now += 1;
        (0..REPLICAS_MAX).for_each(|ordinal| self.tick_node(ordinal));
        for index in 0..self.clusters.len() {
            let mut cluster = self.clusters[index].clone();
            let live: Vec<u64> =
                cluster.members.keys().copied().filter(|&id| self.is_live(&cluster, id)).collect();
            let candidate = live.iter().copied().find(|id| cluster.members[id].1.voter);
            let leader = cluster.leader.filter(|id| live.contains(id)).or(candidate);
            cluster.leader = leader.filter(|_| self.has_majority(&cluster));
            for (ordinal, member) in cluster.members.values_mut() {
                let node = &mut self.nodes[*ordinal];
                let is_heard = cluster.leader.is_some() && live.contains(&member.id);
                member.caught_up = is_heard && member.reachable && !node.is_slow;
                member.reachable = is_heard;
                if is_heard {
                    node.disk.as_mut().unwrap().identity = Some(cluster.identity.clone());
                    node.pod.as_mut().unwrap().is_ready =
                        member.caught_up && !node.is_worker_broken;
                }
            }
            let supported = |(ordinal, member): &(usize, Member)| match member.reachable {
                true => self.nodes[*ordinal].supported_engine_version,
                false => 0,
            };
            let shared = cluster.members.values().map(supported).min().unwrap_or_default();
            cluster.engine_version = cluster.engine_version.max(shared);
            self.clusters[index] = cluster;
        }
    }

    fn tick_node(&mut self, ordinal: usize) {
        let Some(set) = self.api.set.clone() else { return };
        let (uid, blank, template) =
            (self.fresh_id().to_string(), self.empty_disk(), self.template.to_string());
        let node = &mut self.nodes[ordinal];
        if let Some(claim) = node.claim.as_mut().filter(|_| self.can_expand) {
            claim.capacity_bytes = Some(claim.requested_bytes);
        }
        match &mut node.pod {
            Some(pod) if pod.is_terminating && pod.address.is_some() => pod.address = None,
            Some(pod) if pod.is_terminating => node.pod = None,
            Some(pod) if ordinal >= set.pods => pod.is_terminating = true,
            Some(pod) if pod.trouble.is_none() => {
                (pod.address, pod.has_run, pod.is_ready) =
                    (Some([10, 0, 0, 1].into()), true, false);
                if pod.restores && node.disk.as_ref().unwrap().identity.is_none() {
                    self.found(ordinal..=ordinal, 2);
                }
            }
            None if ordinal < set.pods => {
                if node.claim.as_ref().is_none_or(|claim| claim.is_deleting) {
                    let (phase, requested_bytes) = (ClaimPhase::Bound, set.claim.bytes);
                    let capacity_bytes = Some(requested_bytes);
                    node.claim = Some(Claim {
                        uid: uid.clone(),
                        phase,
                        requested_bytes,
                        capacity_bytes,
                        ..Claim::default()
                    });
                    node.disk = blank;
                }
                node.is_cut_off = false;
                node.is_worker_broken = template.contains("bad-worker");
                node.supported_engine_version = if template.contains("old-image") { 1 } else { 2 };
                node.pod = Some(PodFacts {
                    uid,
                    revision: hash(&self.template).to_string(),
                    restores: template.contains("--if-empty"),
                    trouble: template
                        .contains("bad-image")
                        .then(|| PodTrouble::ImagePull("cannot pull".into())),
                    ..PodFacts::default()
                });
            }
            _ => {}
        }
    }

    pub fn observe(&self) -> Observation {
        Observation { slots: std::array::from_fn(|ordinal| self.slot(ordinal)), ..self.api.clone() }
    }

    fn slot(&self, ordinal: usize) -> Slot {
        let Node { pod, claim, unwell_for, .. } = self.nodes[ordinal].clone();
        let mut slot = Slot { pod, claim, unwell_for, ..Slot::default() };
        let Some(disk) = self.answering(ordinal) else { return slot };
        let mut report = GetMemberResponse { id: disk.id, ..GetMemberResponse::default() };
        report.supported_engine_version = self.nodes[ordinal].supported_engine_version;
        report.volume_hash =
            disk.volume_hash.or(slot.claim.as_ref().map(|claim| volume_hash(&claim.uid)));
        let mut state = MemberState::Empty;
        if let Some(cluster) =
            self.clusters.iter().find(|c| Some(&c.identity) == disk.identity.as_ref())
        {
            let Identity { incarnation, cluster_id } = cluster.identity.clone();
            let members: Vec<_> =
                cluster.members.values().map(|(_, member)| member.clone()).collect();
            state = MemberState::Follower;
            if cluster.leader == Some(disk.id) && self.has_majority(cluster) && disk.flaw.is_none()
            {
                state = MemberState::Leader;
                let view = GetClusterResponse {
                    cluster_id: cluster_id.clone(),
                    incarnation,
                    leader_id: disk.id,
                    members: members.clone(),
                    membership_index: cluster.index,
                    paused: cluster.is_paused,
                    engine_version: cluster.engine_version,
                    ..GetClusterResponse::default()
                };
                slot.quorum = Some(Quorum {
                    cluster: view,
                    definitions: cluster.definitions.clone(),
                    queues: cluster.queues.clone(),
                });
            }
            report = GetMemberResponse { cluster_id, incarnation, members, ..report };
        }
        report.set_state(disk.flaw.unwrap_or(state));
        slot.report = Some(report);
        slot
    }
}
