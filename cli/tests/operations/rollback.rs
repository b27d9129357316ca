//! A member whose volume goes back in time.

use std::sync::Arc;

use inorder_proto::v1::{MemberState, NameVolumeRequest};
use inorder_proto::{Code, volume_hash};
use inorder_testkit::{Cluster, Node};

use crate::support::*;

async fn take_snapshot(node: &Node) {
    assert!(node.terminate().await.success());
    node.take_snapshot();
    node.start().await;
    node.wait_ready().await;
}

async fn rebuild(cluster: &Cluster, via: &Node, old_id: u64, node: &Node) {
    inorder(cluster, node, &["cluster", "reset", "--yes"]).await;
    state_becomes(node, MemberState::Empty).await;
    replace(cluster, via, old_id, node).await;
}

/// A leads. B's snapshot lacks 20 messages that C, which is down, lacks too.
async fn with_writes_that_only_a_and_b_hold(c_remembers: bool) -> (Cluster, [Arc<Node>; 3]) {
    let cluster = builder("1Gi").start().await;
    let [a, b, c] = [0, 1, 2].map(|index| cluster.node(index));
    make_leader(&a).await;
    assert_eq!(diverged(&a).await, [0; 0]);
    take_snapshot(&b).await;
    if c_remembers {
        // The leader hears of B's writes before an audit ends, and each read sends heartbeats that say so.
        for _ in 0..3 {
            assert_eq!(diverged(&a).await, [0; 0]);
        }
        assert!(c.terminate().await.success());
    } else {
        c.kill();
        std::fs::remove_file(c.data_dir.join("log/FELLOWS")).unwrap();
    }
    for number in 0..20 {
        fill(&a, "backlog", number..number + 1, 100).await;
    }
    a.kill();
    (cluster, [a, b, c])
}

async fn assert_stays_out_and_is_rebuilt(cluster: &Cluster, [a, b, c]: [Arc<Node>; 3]) {
    b.start().await;
    c.start().await;
    let old_id = state_becomes(&b, MemberState::Copied).await.id;
    assert_eq!(c.await_member().await.leader_id, 0);
    a.start().await;
    assert_eq!(total(&c, "backlog").await, 20);
    rebuild(cluster, &a, old_id, &b).await;
    make_leader(&b).await;
    assert_drains(&b, "backlog", 0..20).await;
}

#[tokio::test]
async fn an_old_copy_that_a_lagging_member_remembers_more_of_does_not_vote() {
    let (cluster, nodes) = with_writes_that_only_a_and_b_hold(true).await;
    nodes[1].roll_back();
    assert_stays_out_and_is_rebuilt(&cluster, nodes).await;
}

#[tokio::test]
async fn an_old_copy_of_the_stores_alone_does_not_vote() {
    let (cluster, nodes) = with_writes_that_only_a_and_b_hold(false).await;
    let b = &nodes[1];
    b.kill();
    for store in ["log", "state-1"] {
        std::fs::remove_dir_all(b.data_dir.join(store)).unwrap();
        copy_dir(&b.snapshot_dir().join(store), &b.data_dir.join(store));
    }
    assert_stays_out_and_is_rebuilt(&cluster, nodes).await;
}

#[tokio::test]
async fn a_volume_under_a_new_name_does_not_vote() {
    let cluster = builder("1Gi").env("INORDER_VOLUME_ID", "first").start().await;
    let follower = cluster.follower().await;
    for (name, state) in [("", MemberState::Follower), ("second", MemberState::Copied)] {
        follower.set_env("INORDER_VOLUME_ID", name);
        follower.restart().await;
        state_becomes(&follower, state).await;
    }
}

#[tokio::test]
async fn a_volume_that_was_named_while_it_ran_does_not_vote_under_a_new_name() {
    let cluster = builder("1Gi").start().await;
    let follower = cluster.follower().await;
    let name = async |volume_id: &str| {
        let id = follower.member().await.unwrap().id;
        let request = NameVolumeRequest { id, volume_id: volume_id.into() };
        follower.membership().name_volume(request).await.map(drop).map_err(|status| status.code())
    };
    assert_eq!(name("").await, Err(Code::InvalidArgument));
    assert_eq!(name("first").await, Ok(()));
    for (name, state) in [("first", MemberState::Follower), ("second", MemberState::Copied)] {
        follower.set_env("INORDER_VOLUME_ID", name);
        follower.restart().await;
        let member = state_becomes(&follower, state).await;
        assert_eq!(member.volume_hash, Some(volume_hash("first")));
    }
    assert_eq!(name("second").await, Err(Code::FailedPrecondition));
}

#[tokio::test]
async fn a_follower_whose_volume_goes_back_in_time_under_its_leader_stops() {
    let cluster = builder("1Gi").start().await;
    let (leader, follower) = (cluster.leader().await, cluster.follower().await);
    take_snapshot(&follower).await;
    fill(&leader, "backlog", 0..20, 100).await;
    assert_eq!(diverged(&leader).await, [0; 0]);
    follower.roll_back();
    follower.start().await;
    assert!(state_becomes(&follower, MemberState::Copied).await.detail.contains("an old copy"));
    assert_drains(&leader, "backlog", 0..20).await;
}

#[tokio::test]
async fn a_copy_from_when_there_was_one_voter_stops_once_another_member_calls_it() {
    let cluster = builder("1Gi").replicas(1).start().await;
    let first = cluster.leader().await;
    take_snapshot(&first).await;
    for _ in 0..2 {
        let address = cluster.add_replica().await.peer_address.to_string();
        inorder(&cluster, &first, &["cluster", "add", &address]).await;
    }
    let other = cluster.node(1);
    make_leader(&other).await;
    fill(&other, "backlog", 0..20, 100).await;
    assert_eq!(diverged(&other).await, [0; 0]);
    first.roll_back();
    first.start().await;
    let old_id = state_becomes(&first, MemberState::Copied).await.id;
    rebuild(&cluster, &other, old_id, &first).await;
    assert_drains(&first, "backlog", 0..20).await;
}

#[tokio::test]
async fn a_member_that_is_told_to_drop_committed_entries_stops_and_keeps_them() {
    let (cluster, [a, b, c]) = with_writes_that_only_a_and_b_hold(false).await;
    b.roll_back();
    b.start().await;
    c.start().await;
    assert_eq!(total(&c, "backlog").await, 0);

    a.start().await;
    state_becomes(&a, MemberState::Contradicted).await;
    assert_eq!(a.metrics().await.sum("inorder_raft_contradicted", &[]), Some(1.0));
    b.kill();
    c.kill();
    inorder(&cluster, &a, &["cluster", "recover", "--yes"]).await;
    inorder(&cluster, &a, &["resume", "--all"]).await;
    assert_drains(&a, "backlog", 0..20).await;
}
