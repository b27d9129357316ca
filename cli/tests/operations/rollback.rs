//! A member whose volume goes back in time.

use std::path::Path;

use inorder_proto::v1::MemberState;
use inorder_testkit::Node;

use crate::support::*;

/// As a volume snapshot does, this keeps the file that tells a copy from its original.
fn roll_back(node: &Node, copy: &Path) {
    node.kill();
    for store in ["log", "state-1"] {
        std::fs::remove_dir_all(node.data_dir.join(store)).unwrap();
        copy_dir(&copy.join(store), &node.data_dir.join(store));
    }
}

#[tokio::test]
async fn a_follower_whose_volume_goes_back_in_time_under_its_leader_stops() {
    let cluster = builder("1Gi").start().await;
    let (leader, follower) = (cluster.leader().await, cluster.follower().await);
    let copy = cluster.dir().join("snapshot");
    follower.terminate().await;
    copy_dir(&follower.data_dir, &copy);
    follower.start().await;
    fill(&leader, "backlog", 0..20, 100).await;
    caught_up(&leader, &follower).await;
    assert_eq!(diverged(&leader).await, [0; 0]);
    roll_back(&follower, &copy);
    follower.spawn();
    assert_eq!(follower.wait_exit().await.code(), Some(3));
    assert!(follower.log().contains("it is an old copy"));
    assert_drains(&leader, "backlog", 0..20).await;
}

#[tokio::test]
async fn a_member_that_is_told_to_drop_committed_entries_stops_and_keeps_them() {
    let cluster = builder("1Gi").start().await;
    let [a, b, c] = [0, 1, 2].map(|index| cluster.node(index));
    make_leader(&a).await;
    assert_eq!(diverged(&a).await, [0; 0]);
    let copy = cluster.dir().join("snapshot");
    b.terminate().await;
    copy_dir(&b.data_dir, &copy);
    b.start().await;
    b.wait_ready().await;
    c.kill();
    for number in 0..20 {
        fill(&a, "backlog", number..number + 1, 100).await;
    }
    a.kill();
    roll_back(&b, &copy);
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
