//! How the members of a cluster learn that a recovery has replaced it.
//!
//! The survivor that was recovered is a member that no longer answers as one. So a replica asks its
//! fellows while it has no leader, which is before it can stand, and a leader asks those that it misses.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::Replica;

const INTERVAL: Duration = Duration::from_secs(1);

impl Replica {
    /// Returns once this replica has recorded that its cluster is superseded.
    pub async fn superseded(&self, has_leader: impl Fn() -> bool) -> std::io::Result<()> {
        let host = &self.host;
        let knows = async |address: String| {
            let fellow = host.dialer.describe(&address).await.ok()?;
            fellow
                .superseded_cluster_ids
                .contains(&host.dir.identity().cluster_id)
                .then_some(address)
        };
        // A fellow that is slow to answer delays no other, nor the next round.
        let mut asking = FuturesUnordered::new();
        let address = 'rounds: loop {
            if self.raft.is_leader() || !has_leader() {
                let mut missing = self.members();
                missing.retain(|member| host.contact(member.id).is_none_or(|it| !it.is_recent()));
                asking.extend(missing.into_iter().map(|member| knows(member.address)));
            }
            let mut pause = std::pin::pin!(crate::beat::next(INTERVAL));
            loop {
                tokio::select! {
                    Some(answer) = asking.next() => if let Some(address) = answer { break 'rounds address },
                    _ = &mut pause => break,
                }
            }
        };
        tracing::error!(
            address,
            "a fellow says that a recovery has replaced this replica's cluster"
        );
        host.dir
            .update(|identity| identity.superseded_cluster_ids.push(identity.cluster_id.clone()))
    }
}
