//! Members come and go under load; empty, copied and retired disks never vote.

use std::sync::Arc;

use inorder_proto::reason_of;
use inorder_proto::v1::*;
use inorder_testkit::{Cluster, Node, until};

use crate::support::*;

async fn voters(node: &Node) -> usize {
    cluster_view(node).await.members.iter().filter(|member| member.voter).count()
}

#[tokio::test]
async fn growing_and_shrinking_under_load_fails_no_call() {
    let cluster = builder("1Gi").replicas(1).start().await;
    let proxy = cluster.add_proxy().await;
    let mut members = vec![cluster.node(0)];
    fill(&proxy, "backlog", 0..100, 1000).await;
    let traffic = Traffic::through(&proxy);
    for size in [3, 7, 5, 3, 1, 3] {
        while members.len() < size {
            let node = cluster.add_replica().await;
            inorder(&cluster, &members[0], &["cluster", "add", &node.peer_address.to_string()])
                .await;
            members.push(node);
        }
        // The oldest goes first: often the leader, and the only address that the proxy was given.
        while members.len() > size {
            let node = members.remove(0);
            let address = node.peer_address.to_string();
            until("a removal", || async {
                try_inorder(&cluster, &members[0], &["cluster", "remove", &address]).await.is_ok()
            })
            .await;
            node.kill();
        }
        traffic.flows().await;
        assert_eq!(voters(&members[0]).await, size);
    }
    traffic.stop().await;
    assert_eq!(diverged(&members[0]).await, [0; 0]);
    assert_drains(&proxy, "backlog", 0..100).await;
}

#[tokio::test]
async fn every_disk_in_turn_is_lost_and_replaced_under_load() {
    let cluster = builder("1Gi").start().await;
    let proxy = cluster.add_proxy().await;
    fill(&proxy, "backlog", 0..100, 1000).await;
    let traffic = Traffic::through(&proxy);
    for index in 0..3 {
        let (node, other) = (cluster.node(index), cluster.node((index + 1) % 3));
        let old_id = id_of(&node).await;
        node.wipe();
        node.start().await;
        traffic.flows().await;
        assert_ne!(state_becomes(&node, MemberState::Empty).await.id, old_id);
        replace(&cluster, &other, old_id, &node).await;
    }
    traffic.stop().await;
    assert_drains(&proxy, "backlog", 0..100).await;
}

/// Waits until `node` has tried for long enough to be elected, and checks that it was not.
async fn assert_no_quorum(node: &Node) {
    let refusal = try_send(&mut queues(node), "jobs", vec![numbered(0, 8)]).await.unwrap_err();
    assert_eq!(reason_of(&refusal).as_deref(), Some("NO_QUORUM"));
}

/// A cluster with its three members: the leader first.
async fn trio() -> (Cluster, [Arc<Node>; 3]) {
    let cluster = builder("1Gi").start().await;
    let leader = cluster.leader().await;
    let mut nodes = cluster.replicas();
    nodes.sort_by_key(|node| node.name != leader.name);
    (cluster, nodes.try_into().unwrap())
}

/// Acknowledges writes that `behind` lacks, lets `forget` take them from the only follower that
/// has them, and loses the leader. The two that remain must not form a quorum.
async fn a_forgetful_disk_does_not_vote(
    forget: impl FnOnce(&Node, &std::path::Path),
    becomes: MemberState,
) {
    let (cluster, [leader, forgetful, behind]) = trio().await;
    let old_copy = cluster.dir().join("old-copy");
    assert!(forgetful.terminate().await.success());
    copy_dir(&forgetful.data_dir, &old_copy);
    forgetful.start().await;
    forgetful.wait_ready().await;
    behind.kill();
    fill(&leader, "backlog", 0..10, 100).await;
    leader.kill();
    forget(&forgetful, &old_copy);
    forgetful.start().await;
    behind.start().await;

    state_becomes(&forgetful, becomes).await;
    assert_no_quorum(&behind).await;
    leader.start().await;
    assert_drains(&behind, "backlog", 0..10).await;
    let recover = try_inorder(&cluster, &forgetful, &["cluster", "recover", "--yes"]).await;
    assert!(recover.is_err(), "it forked a live cluster");
}

#[tokio::test]
async fn an_empty_disk_does_not_vote() {
    a_forgetful_disk_does_not_vote(|node, _| node.wipe(), MemberState::Empty).await;
}

#[tokio::test]
async fn an_old_copy_of_a_disk_does_not_vote() {
    let put_back = |node: &Node, copy: &std::path::Path| {
        node.wipe();
        copy_dir(copy, &node.data_dir);
    };
    a_forgetful_disk_does_not_vote(put_back, MemberState::Copied).await;
}

#[tokio::test]
async fn a_cluster_whose_disks_were_all_copied_carries_on() {
    let (cluster, nodes) = trio().await;
    fill(&nodes[0], "backlog", 0..10, 100).await;
    nodes.iter().for_each(|node| node.kill());
    for node in &nodes {
        let copy = cluster.dir().join("copy");
        copy_dir(&node.data_dir, &copy);
        node.wipe();
        std::fs::rename(copy, &node.data_dir).unwrap();
        node.start().await;
    }
    for node in &nodes {
        node.wait_ready().await;
    }
    assert_drains(&nodes[1], "backlog", 0..10).await;
}

#[tokio::test]
async fn a_retired_disk_does_not_vote_and_rejoins_only_after_a_reset() {
    let (cluster, [leader, kept, retired]) = trio().await;
    let address = retired.peer_address.to_string();
    retired.kill();
    inorder(&cluster, &leader, &["cluster", "remove", &address]).await;
    fill(&leader, "backlog", 0..10, 100).await;
    leader.kill();
    retired.start().await;
    assert_no_quorum(&kept).await;

    leader.start().await;
    state_becomes(&retired, MemberState::Removed).await;
    assert_eq!(retired.status_of("/readyz").await, 503);
    let refusal = try_inorder(&cluster, &kept, &["cluster", "add", &address]).await.unwrap_err();
    assert!(refusal.contains("only an empty one can join"), "{refusal}");
    inorder(&cluster, &retired, &["cluster", "reset", "--yes"]).await;
    state_becomes(&retired, MemberState::Empty).await;
    inorder(&cluster, &kept, &["cluster", "add", &address]).await;
    assert_drains(&retired, "backlog", 0..10).await;
}

#[tokio::test]
async fn a_step_that_would_risk_the_quorum_is_refused() {
    let (_cluster, [leader, alive, dead]) = trio().await;
    let alive_id = id_of(&alive).await;
    dead.kill();
    let request = RemoveMemberRequest { id: alive_id, membership_index: None };
    let refusal = leader.membership().remove_member(request).await.unwrap_err();
    assert_eq!(reason_of(&refusal).as_deref(), Some("QUORUM_AT_RISK"));
    assert_eq!(voters(&leader).await, 3);
}

#[tokio::test]
async fn a_stranger_on_a_members_old_address_is_not_taken_for_it() {
    let (_ours, [leader, _, moved]) = trio().await;
    let theirs = builder("1Gi").replicas(1).start().await;
    let stranger = theirs.node(0);
    let stranger_cluster = cluster_view(&stranger).await.cluster_id;
    fill(&stranger, "backlog", 100..103, 100).await;
    assert!(stranger.terminate().await.success());
    let moved_id = id_of(&moved).await;
    moved.wipe();
    std::fs::rename(&stranger.data_dir, &moved.data_dir).unwrap();
    moved.start().await;

    fill(&leader, "backlog", 0..10, 100).await;
    until("the leader to miss its member", || async {
        cluster_view(&leader)
            .await
            .members
            .iter()
            .any(|member| member.id == moved_id && !member.reachable)
    })
    .await;
    assert_eq!(cluster_view(&moved).await.cluster_id, stranger_cluster);
    assert_drains(&moved, "backlog", 100..103).await;
    assert_drains(&leader, "backlog", 0..10).await;
}
