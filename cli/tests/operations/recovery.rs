//! Backups of a live cluster, and recovery from one survivor. Both start a new incarnation.

use std::sync::Arc;
use std::time::Duration;

use inorder_proto::v1::settle_result::Status::LockLost;
use inorder_proto::v1::{Delivery, MemberState};
use inorder_testkit::{Cluster, Node, Role, until};

use crate::support::*;

const MESSAGES: u64 = 50;

/// Leaves the head of the backlog locked.
async fn fill_and_lock(node: &Node) -> Vec<Delivery> {
    fill(node, "backlog", 0..MESSAGES, 1000).await;
    receive(&mut queues(node), "backlog", 1, Duration::ZERO).await.unwrap()
}

async fn assert_new_incarnation(
    cluster: &Cluster,
    node: &Node,
    old_locks: &[Delivery],
    old_id: u64,
) {
    until("a new incarnation", || async {
        node.member().await.is_some_and(|member| member.incarnation == 2)
    })
    .await;
    node.wait_ready().await;
    let mut api = queues(node);
    assert!(cluster_view(node).await.paused);
    assert_eq!(receive(&mut api, "backlog", 1, Duration::ZERO).await.unwrap(), []);
    assert_eq!(complete(&mut api, old_locks).await, [LockLost]);
    assert!(node.client().send("jobs", "new").await.unwrap().id > old_id);

    let joiner = cluster.add_replica().await;
    inorder(cluster, node, &["cluster", "add", &joiner.peer_address.to_string()]).await;
    inorder(cluster, node, &["resume", "--all"]).await;
    make_leader(&joiner).await;
    assert_drains(&joiner, "backlog", 0..MESSAGES).await;
}

#[tokio::test]
async fn a_backup_taken_from_a_follower_under_load_holds_all_that_was_acknowledged() {
    let cluster = builder("1Gi").start().await;
    let (leader, follower) = (cluster.leader().await, cluster.follower().await);
    let traffic = Traffic::through(&leader);
    let locks = fill_and_lock(&leader).await;
    let file = cluster.dir().join("backup").display().to_string();
    inorder(&cluster, &follower, &["backup", &file]).await;
    traffic.stop().await;
    // Ids given out after the backup are not given out again.
    let later_id = leader.client().send("jobs", "after the backup").await.unwrap().id;

    let restored = cluster.prepare_node(Role::Replica);
    inorder(
        &cluster,
        &leader,
        &["restore", &file, "--data-dir", restored.data_dir.to_str().unwrap()],
    )
    .await;
    restored.start().await;
    assert_new_incarnation(&cluster, &restored, &locks, later_id).await;
}

#[tokio::test]
async fn a_restored_replica_takes_no_member_until_it_has_an_address() {
    let cluster = builder("1Gi").replicas(1).secured().start().await;
    let file = cluster.dir().join("backup").display().to_string();
    inorder(&cluster, &cluster.node(0), &["backup", &file]).await;
    let restored = cluster.prepare_node(Role::Replica);
    let restore = ["restore", &file, "--data-dir", restored.data_dir.to_str().unwrap()];
    inorder(&cluster, &cluster.node(0), &restore).await;
    restored.listen_for_peers_on(([0; 4], 0).into());
    restored.start().await;
    restored.wait_ready().await;

    let joiner = cluster.add_replica().await;
    let add = ["cluster", "add", &joiner.peer_address.to_string()];
    let refusal = try_inorder(&cluster, &restored, &add).await.unwrap_err();
    assert!(refusal.contains("restart it with --advertise"), "{refusal}");

    restored.listen_for_peers_on(restored.peer_address);
    restored.restart().await;
    restored.wait_ready().await;
    until("the address to be recorded", || async {
        !cluster_view(&restored).await.members[0].address.is_empty()
    })
    .await;
    inorder(&cluster, &restored, &add).await;
    joiner.client().send("jobs", "through the new member").await.unwrap();
}

#[tokio::test]
async fn a_cut_or_corrupt_backup_is_refused_before_anything_is_written() {
    let cluster = builder("1Gi").dev().await;
    let node = cluster.node(0);
    fill(&node, "backlog", 0..MESSAGES, 1000).await;
    let (file, target) = (cluster.dir().join("backup"), cluster.dir().join("target"));
    inorder(&cluster, &node, &["backup", file.to_str().unwrap()]).await;
    let whole = std::fs::read(&file).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;

    let restore = ["restore", file.to_str().unwrap(), "--data-dir", target.to_str().unwrap()];
    for (bytes, cause) in [
        (&whole[..whole.len() - 1], "truncated"),
        (&flipped, "corrupt"),
        (&[b'x'; 99], "not an inorder backup"),
    ] {
        std::fs::write(&file, bytes).unwrap();
        let refusal = try_inorder(&cluster, &node, &restore).await.unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
        assert!(!target.exists());
    }
    std::fs::write(&file, whole).unwrap();
    inorder(&cluster, &node, &restore).await;
    assert!(try_inorder(&cluster, &node, &restore).await.unwrap_err().contains("already holds"));
    inorder(&cluster, &node, &[&restore[..], &["--if-empty"]].concat()).await;
}

#[tokio::test]
async fn one_survivor_recovers_all_that_it_had_logged() {
    let cluster = builder("1Gi").start().await;
    let (leader, survivor) = (cluster.leader().await, cluster.follower().await);
    let recover = ["cluster", "recover", "--yes"];
    assert!(
        try_inorder(&cluster, &survivor, &recover)
            .await
            .unwrap_err()
            .contains("still has a leader")
    );

    // With the third gone, the survivor must have logged whatever is acknowledged.
    let third = cluster
        .replicas()
        .into_iter()
        .find(|node| ![&leader.name, &survivor.name].contains(&&node.name))
        .unwrap();
    third.kill();
    let locks = fill_and_lock(&leader).await;
    let last_id = leader.client().send("jobs", "the last write").await.unwrap().id;
    leader.kill();
    // A restart forgets what was applied and what was known to be committed.
    survivor.restart().await;
    state_becomes(&survivor, MemberState::Follower).await;

    inorder(&cluster, &survivor, &recover).await;
    assert_eq!(total(&survivor, "jobs").await, 1);
    assert_new_incarnation(&cluster, &survivor, &locks, last_id).await;
}

/// The survivor, recovered, and the two that were given up for lost.
async fn recovered(cluster: &Cluster) -> [Arc<Node>; 3] {
    let [survivor, lost @ ..] = [0, 1, 2].map(|index| cluster.node(index));
    make_leader(&survivor).await;
    fill(&survivor, "backlog", 0..MESSAGES, 100).await;
    lost.iter().for_each(|node| node.kill());
    until("a recovery", || async {
        try_inorder(cluster, &survivor, &["cluster", "recover", "--yes"]).await.is_ok()
    })
    .await;
    let [first, second] = lost;
    [survivor, first, second]
}

#[tokio::test]
async fn an_old_majority_that_returns_after_a_recovery_stops_for_good() {
    let cluster = builder("1Gi").start().await;
    let [survivor, old @ ..] = recovered(&cluster).await;
    for node in &old {
        node.start().await;
    }
    for node in &old {
        state_becomes(node, MemberState::Superseded).await;
    }
    survivor.kill();
    old[0].restart().await;
    assert!(old[0].await_member().await.detail.contains("a recovery has replaced"));
    assert_eq!(old[0].status_of("/readyz").await, 503);

    survivor.start().await;
    inorder(&cluster, &old[0], &["cluster", "reset", "--yes"]).await;
    inorder(&cluster, &survivor, &["cluster", "add", &old[0].peer_address.to_string()]).await;
    assert_eq!(
        old[0].await_member().await.superseded_cluster_ids,
        [old[1].await_member().await.cluster_id]
    );
}

#[tokio::test]
async fn a_proxy_never_goes_back_to_an_old_majority_that_has_not_heard() {
    let cluster = builder("1Gi").start().await;
    let proxy = cluster.add_proxy().await;
    let [survivor, old @ ..] = recovered(&cluster).await;
    proxy.client().send("jobs", "to the new cluster").await.unwrap();
    survivor.kill();
    for node in &old {
        node.start().await;
    }
    old[0].wait_ready().await;
    until("the proxy to meet them", || async { proxy.log().contains("a recovery has replaced") })
        .await;
    assert_eq!(proxy.status_of("/readyz").await, 503);

    survivor.start().await;
    for node in &old {
        state_becomes(node, MemberState::Superseded).await;
    }
    assert_eq!(total(&proxy, "jobs").await, 1);
}
