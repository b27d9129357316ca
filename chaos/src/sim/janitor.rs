//! Does what the operator does: empties broken members, and brings the voters round to the plan.

use std::sync::Arc;
use std::time::Duration;

use inorder_proto::v1::*;
use tokio::time::sleep;

use super::journal;
use super::network::address;
use super::weather::Condition::Down;
use super::world::World;

pub async fn run(world: Arc<World>) {
    loop {
        let is_whole = world.plan.lock().is_whole;
        sleep(Duration::from_millis(if is_whole { 1000 } else { 200 })).await;
        let _turn = world.janitor_turn.lock().await;
        let upsets = world.plan.lock().upsets;
        if let Some(cluster) = world.cluster().await {
            mend(&world, &cluster, upsets).await;
        }
    }
}

async fn mend(world: &World, cluster: &GetClusterResponse, upsets: u64) {
    if world.plan.lock().is_whole {
        return;
    }
    let id_of = |host: usize| world.hosts[host].identity().member_id;
    let listed = |id: u64| cluster.members.iter().find(|member| member.id == id);
    let (mut is_tidy, membership_index) = (true, Some(cluster.membership_index));
    for host in world.in_use().into_iter().filter(|host| *host != world.proxy()) {
        is_tidy &= tidy(world, host, listed(id_of(host)).is_some()).await;
    }
    let wanted = world.wanted();
    let is_wanted = |member: &&Member| wanted.iter().any(|host| id_of(*host) == member.id);
    let stray = cluster.members.iter().find(|member| !is_wanted(member));
    let learner = cluster.members.iter().filter(is_wanted).find(|member| !member.voter);
    let missing = wanted.iter().find(|host| listed(id_of(**host)).is_none());
    let failure = match (stray, learner, missing) {
        (_, Some(learner), _) => {
            let replaces_id = stray.filter(|it| it.voter).map_or(0, |it| it.id);
            world
                .ask_cluster(PromoteRequest { id: learner.id, replaces_id, membership_index })
                .await
                .err()
        }
        (_, None, Some(&host)) => world
            .ask_cluster(AddLearnerRequest { address: address(host), membership_index })
            .await
            .err(),
        (Some(stray), None, None) => {
            world.ask_cluster(RemoveMemberRequest { id: stray.id, membership_index }).await.err()
        }
        (None, None, None) => {
            let mut plan = world.plan.lock();
            let has_old_copy = plan.old_copy.and_then(listed).is_some();
            if is_tidy && !cluster.changing && !has_old_copy && plan.upsets == upsets {
                tracing::debug!("the group is whole");
                (plan.is_whole, plan.old_copy) = (true, None);
            }
            None
        }
    };
    failure.inspect(|status| tracing::debug!(why = status.message(), "the janitor failed"));
}

/// Returns whether the host needs nothing.
async fn tidy(world: &World, host: usize, is_listed: bool) -> bool {
    use MemberState::*;
    let (identity, is_wanted) = (world.hosts[host].identity(), world.wanted().contains(&host));
    match world.state_of(host).await {
        Some(Contradicted) => journal::trouble(format_args!("host{host} was contradicted")),
        Some(Copied) if is_listed && world.plan.lock().old_copy != Some(identity.member_id) => {
            journal::trouble(format_args!("host{host} was wrongly taken for a copy"))
        }
        Some(Copied | Superseded) => {
            _ = world.ask(host, ResetRequest { id: identity.member_id }).await
        }
        Some(Removed) if !is_listed => {
            _ = world.ask(host, ResetRequest { id: identity.member_id }).await
        }
        Some(Empty) if !is_wanted => {
            world.plan.lock().spares.insert(host, world.weather.impose([Down(host)]));
            world.hosts[host].kill();
        }
        _ => return is_wanted,
    }
    false
}
