//! A replica whose disk hangs still answers on the network.

use std::time::Duration;

use inorder_testkit::{Cluster, until};

use crate::support::*;

async fn cluster(size: &str) -> Cluster {
    let cluster = builder(size).prepare();
    cluster.slow_disks(Duration::ZERO);
    cluster.start().await;
    cluster
}

#[tokio::test]
async fn a_follower_with_a_hung_disk_does_not_keep_the_leaders_log() {
    let cluster = cluster("64Mi").await;
    let (leader, follower) = (cluster.leader().await, cluster.follower().await);
    follower.hang_disk();
    // The log is cut only where a tick saw it end, so no fixed amount is enough on a fast machine.
    until("a snapshot", || async {
        fill(&leader, "traffic", 0..8, 500_000).await;
        assert_drains(&leader, "traffic", 0..8).await;
        follower.log().contains("receiving a snapshot")
    })
    .await;
    follower.free_disk();
    caught_up(&leader, &follower).await;
    assert_eq!(diverged(&leader).await, [0; 0]);
}

#[tokio::test]
async fn a_leader_whose_disk_hangs_in_a_small_write_goes_on_serving() {
    let cluster = cluster("64Mi").await;
    let leader = cluster.leader().await;
    for number in 0..20 {
        if number == 10 {
            leader.hang_disk();
        }
        fill(&leader, "traffic", number..number + 1, 8).await;
    }
    assert_drains(&leader, "traffic", 0..20).await;
}

#[tokio::test]
async fn a_leader_with_a_hung_disk_loses_the_lead_and_stops() {
    let cluster = cluster("1Gi").await;
    let (leader, follower) = (cluster.leader().await, cluster.follower().await);
    let old_id = id_of(&leader).await;
    leader.hang_disk();
    fill(&follower, "backlog", 0..100, 500_000).await;
    assert_ne!(cluster_view(&follower).await.leader_id, old_id);
    assert!(!leader.wait_exit().await.success());
    assert!(leader.log().contains("the disk has taken 20 s"));
    assert_drains(&follower, "backlog", 0..100).await;
}
