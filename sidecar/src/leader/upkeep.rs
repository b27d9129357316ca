//! What the leader does by itself, a few times a second.

use std::time::{Duration, Instant};

use openraft::{BasicNode, ChangeMembers};

use super::Leader;
use super::proposer::Order;

const TICK: Duration = Duration::from_millis(200);
/// For each GiB of state, since an audit reads it all.
const AUDIT_INTERVAL: Duration = Duration::from_secs(600);

impl Leader {
    pub(super) async fn upkeep(&self) {
        let mut audited = (Instant::now(), self.replica.committed_end());
        loop {
            let committed_end = self.replica.committed_end();
            self.raise_engine_version();
            self.tell_of_disk_space();
            self.mend_membership().await;
            if audited.0.elapsed() > AUDIT_INTERVAL
                && audited.0.elapsed()
                    > AUDIT_INTERVAL * (self.replica.host.state.usage().table_bytes >> 30) as u32
                && committed_end > audited.1
                && let Ok(index) = self.audit().await
            {
                audited = (Instant::now(), index + 1);
            }
            crate::beat::next(TICK).await;
            self.note_recent_end(committed_end);
        }
    }

    fn tell_of_disk_space(&self) {
        let host = &self.replica.host;
        if !host.any_disk_full() && host.state.read(|engine, _| engine.awaits_disk_space()) {
            _ = self.orders.send(Order::Entry);
        }
    }

    /// Finishes a change of voters that a crash cut short, and records this member's new address.
    async fn mend_membership(&self) {
        let Ok(_one_at_a_time) = self.changing_members.try_lock() else { return };
        let host = &self.replica.host;
        let membership = self.replica.metrics().membership_config;
        let moved = membership.get_node(&host.id).is_some_and(|node| node.addr != host.address);
        let change = match membership.get_joint_config().as_slice() {
            [_, wanted] => ChangeMembers::ReplaceAllVoters(wanted.clone()),
            _ if moved && !host.address.is_empty() => {
                ChangeMembers::SetNodes([(host.id, BasicNode::new(&host.address))].into())
            }
            _ => return,
        };
        _ = self.change(change, None).await;
    }
}
