//! openraft's types as we use them, and their stored and wire forms.
//!
//! Disk and wire hold our own prost types, so a new openraft changes no format.

mod runtime;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bytes::Bytes;
use inorder_engine::Applied;
use inorder_proto::internal::v1 as pb;
use inorder_proto::internal::v1::log_entry::Payload;
use inorder_proto::v1::Member;
use openraft::impls::leader_id_adv::LeaderId;
use openraft::type_config::alias;
use openraft::{BasicNode, EntryPayload};

use self::runtime::PacedRuntime;

openraft::declare_raft_types!(pub Types: D = EncodedBatch, R = Applied, AsyncRuntime = PacedRuntime);

pub type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type Entry = alias::EntryOf<Types>;
pub type Membership = openraft::Membership<u64, BasicNode>;
pub type StoredMembership = alias::StoredMembershipOf<Types>;
/// The last entry that a state holds, and the membership at that entry.
pub type Position = alias::SnapshotMetaOf<Types>;

/// An encoded [`pb::Batch`]. It prints as its size, which keeps message bodies out of logs.
#[derive(Clone)]
pub struct EncodedBatch(pub Bytes);

impl fmt::Display for EncodedBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "batch of {} bytes", self.0.len())
    }
}

impl fmt::Debug for EncodedBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// About how much room an entry takes.
pub fn entry_bytes(entry: &Entry) -> usize {
    const OVERHEAD_BYTES: usize = 128;
    match &entry.payload {
        EntryPayload::Normal(batch) => OVERHEAD_BYTES + batch.0.len(),
        _ => OVERHEAD_BYTES,
    }
}

pub fn members_of(membership: &Membership) -> Vec<Member> {
    let member = |(id, node): (&u64, &BasicNode)| Member {
        id: *id,
        address: node.addr.clone(),
        voter: membership.voter_ids().any(|voter| voter == *id),
        ..Member::default()
    };
    membership.nodes().map(member).collect()
}

pub trait Wire {
    type Proto;
    fn to_proto(&self) -> Self::Proto;
    fn from_proto(proto: Self::Proto) -> Self;
}

impl<T: Wire> Wire for Option<T> {
    type Proto = Option<T::Proto>;

    fn to_proto(&self) -> Self::Proto {
        self.as_ref().map(T::to_proto)
    }

    fn from_proto(proto: Self::Proto) -> Self {
        proto.map(T::from_proto)
    }
}

impl Wire for LogId {
    type Proto = pb::LogId;

    fn to_proto(&self) -> pb::LogId {
        let LeaderId { term, node_id } = self.leader_id;
        pb::LogId { term, leader_id: node_id, index: self.index }
    }

    fn from_proto(id: pb::LogId) -> Self {
        LogId::new(LeaderId { term: id.term, node_id: id.leader_id }, id.index)
    }
}

impl Wire for Vote {
    type Proto = pb::Vote;

    fn to_proto(&self) -> pb::Vote {
        let LeaderId { term, node_id } = self.leader_id;
        pb::Vote { term, member_id: node_id, committed: self.committed }
    }

    fn from_proto(vote: pb::Vote) -> Self {
        let leader_id = LeaderId { term: vote.term, node_id: vote.member_id };
        Vote { leader_id, committed: vote.committed }
    }
}

impl Wire for Membership {
    type Proto = pb::Membership;

    fn to_proto(&self) -> pb::Membership {
        let voter_set = |ids: &BTreeSet<u64>| pb::VoterSet { ids: ids.iter().copied().collect() };
        pb::Membership {
            voters: self.get_joint_config().iter().map(voter_set).collect(),
            addresses: self.nodes().map(|(id, node)| (*id, node.addr.clone())).collect(),
        }
    }

    fn from_proto(membership: pb::Membership) -> Self {
        let voters: Vec<BTreeSet<u64>> =
            membership.voters.into_iter().map(|set| set.ids.into_iter().collect()).collect();
        let nodes: BTreeMap<u64, BasicNode> =
            membership.addresses.into_iter().map(|(id, addr)| (id, BasicNode { addr })).collect();
        // Only the membership of a replica that has no cluster yet is not a valid one.
        Membership::new(voters, nodes).unwrap_or_default()
    }
}

impl Wire for Entry {
    type Proto = pb::LogEntry;

    fn to_proto(&self) -> pb::LogEntry {
        let payload = match &self.payload {
            EntryPayload::Blank => None,
            EntryPayload::Normal(batch) => Some(Payload::Batch(batch.0.clone())),
            EntryPayload::Membership(members) => Some(Payload::Membership(members.to_proto())),
        };
        pb::LogEntry { id: Some(self.log_id.to_proto()), payload }
    }

    fn from_proto(entry: pb::LogEntry) -> Self {
        let payload = match entry.payload {
            None => EntryPayload::Blank,
            Some(Payload::Batch(bytes)) => EntryPayload::Normal(EncodedBatch(bytes)),
            Some(Payload::Membership(members)) => {
                EntryPayload::Membership(Wire::from_proto(members))
            }
        };
        Entry { log_id: LogId::from_proto(entry.id.unwrap_or_default()), payload }
    }
}

impl Wire for Position {
    type Proto = pb::Position;

    fn to_proto(&self) -> pb::Position {
        pb::Position {
            applied: self.last_log_id.to_proto(),
            membership_id: self.last_membership.log_id().to_proto(),
            membership: Some(self.last_membership.membership().to_proto()),
        }
    }

    fn from_proto(position: pb::Position) -> Self {
        let membership = Membership::from_proto(position.membership.unwrap_or_default());
        Position {
            last_log_id: Wire::from_proto(position.applied),
            last_membership: StoredMembership::new(
                Wire::from_proto(position.membership_id),
                membership,
            ),
        }
    }
}
