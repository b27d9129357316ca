//! How a replica learns that it has been removed.
//!
//! Raft does not tell it: the leader stops sending before the entry that drops it, and it may be
//! down at the time. So one that no leader writes to asks the members it knows.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use inorder_proto::v1::{GetMemberResponse, MemberState};

use super::Replica;

/// Several heartbeats.
const SILENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Removal {
    known: AtomicBool,
}

impl Removal {
    pub fn is_known(&self) -> bool {
        self.known.load(Ordering::Relaxed)
    }
}

impl Replica {
    pub(super) async fn watch_for_removal(self) {
        let removal = &self.host.removal;
        loop {
            crate::time::beat::next(SILENCE).await;
            // A leader's word may be undone, if it loses the lead before the change is committed.
            if self.host.hearing.is_within(SILENCE) || self.raft.is_leader() {
                removal.known.store(false, Ordering::Relaxed);
            } else if !removal.is_known()
                && let Some(leader) = self.find_leader().await
                && leader.members.iter().all(|member| member.id != self.host.id)
            {
                tracing::warn!("this replica has been removed from its cluster");
                removal.known.store(true, Ordering::Relaxed);
            }
        }
    }

    /// Only a leader's membership counts: a follower may not have heard yet that this one joined.
    async fn find_leader(&self) -> Option<GetMemberResponse> {
        let members = self.last_known_members();
        let others = members.iter().filter(|member| member.id != self.host.id);
        let mut answers: FuturesUnordered<_> =
            others.map(|member| self.leader_known_to(&member.address)).collect();
        loop {
            if let Some(leader) = answers.next().await? {
                return Some(leader);
            }
        }
    }

    /// The leader may have joined after this replica left.
    async fn leader_known_to(&self, address: &str) -> Option<GetMemberResponse> {
        let fellow = self.host.place.network.describe(address).await.ok()?;
        let named = fellow.members.iter().find(|member| member.id == fellow.leader_id)?;
        let leader = self.host.place.network.describe(&named.address).await.ok()?;
        let is_ours = leader.cluster_id == self.host.identity().cluster_id;
        (is_ours && leader.state() == MemberState::Leader).then_some(leader)
    }
}
