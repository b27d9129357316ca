//! The leader's view of its members.

use std::sync::atomic::Ordering;

use inorder_proto::v1::{GetClusterResponse, Member};

use super::{Failure, Leader};

impl Leader {
    pub(super) async fn get_cluster(&self) -> Result<GetClusterResponse, Failure> {
        self.confirm_lead().await?;
        let host = &self.replica.host;
        let identity = host.identity();
        let view = self.replica.view();
        let (engine_version, paused) =
            host.state.read(|engine, _| (engine.version(), engine.is_paused()));
        Ok(GetClusterResponse {
            cluster_id: identity.cluster_id,
            incarnation: identity.incarnation,
            leader_id: host.id,
            term: view.term,
            applied_index: host.state.applied_end().saturating_sub(1),
            members: self.members(),
            membership_index: view.membership_index,
            changing: view.next_voters.is_some() || !view.is_membership_committed,
            engine_version,
            paused,
        })
    }

    pub fn members(&self) -> Vec<Member> {
        let host = &self.replica.host;
        let view = self.replica.view();
        let committed_end = view.committed_end;
        let mut members = self.replica.members();
        let mut audits = Vec::new();
        for member in &mut members {
            let matched_end = match view.matched_ends.get(&member.id) {
                _ if member.id == host.id => committed_end,
                known => known.copied().unwrap_or(0),
            };
            let contact = host.contact(member.id);
            let report = contact.map(|contact| contact.report).unwrap_or_default();
            member.lag = committed_end.saturating_sub(matched_end);
            member.reachable = contact.is_some_and(|contact| contact.is_recent());
            member.caught_up = member.reachable
                && !report.replaying
                && matched_end >= self.recent_end.load(Ordering::Relaxed);
            member.last_contact = contact.and_then(|contact| contact.at.elapsed().try_into().ok());
            member.disk_full = report.disk_full;
            member.audited_index = report.audited_index;
            audits.push(Audit {
                voter: member.voter,
                index: report.audited_index,
                digest: report.audit_digest,
            });
        }
        for (member, audit) in members.iter_mut().zip(&audits) {
            member.diverged = has_diverged(audit, &audits);
        }
        members
    }

    pub(super) fn note_recent_end(&self, end: u64) {
        self.recent_end.store(end, Ordering::Relaxed);
    }
}

struct Audit {
    voter: bool,
    index: u64,
    digest: u64,
}

/// A majority has another digest, or all have answered and no digest has a majority.
fn has_diverged(own: &Audit, all: &[Audit]) -> bool {
    let voters = all.iter().filter(|audit| audit.voter).count();
    let answers: Vec<u64> = all
        .iter()
        .filter(|audit| audit.voter && audit.index == own.index)
        .map(|audit| audit.digest)
        .collect();
    let agreed = answers
        .iter()
        .find(|digest| answers.iter().filter(|other| other == digest).count() * 2 > voters);
    own.index > 0 && agreed.map_or(answers.len() == voters, |digest| *digest != own.digest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diverged(audits: [(u64, u64); 3]) -> [bool; 3] {
        let all = audits.map(|(index, digest)| Audit { voter: true, index, digest });
        [0, 1, 2].map(|member| has_diverged(&all[member], &all))
    }

    #[test]
    fn only_a_member_that_is_known_to_differ_has_diverged() {
        assert_eq!(diverged([(9, 1), (9, 1), (9, 1)]), [false; 3]);
        assert_eq!(diverged([(9, 1), (9, 2), (9, 1)]), [false, true, false]);
        assert_eq!(diverged([(9, 1), (9, 2), (5, 7)]), [false; 3]);
        assert_eq!(diverged([(9, 1), (9, 2), (9, 3)]), [true; 3]);
        assert_eq!(diverged([(0, 0); 3]), [false; 3]);
    }
}
