//! The disk levels off, and a nearly full one refuses sends while consuming goes on.

use std::io::Read;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use inorder_proto::v1::settle_result::Status::Ok as Settled;
use inorder_proto::v1::{Complete, settlement};
use inorder_testkit::{Cluster, Node, eventually, queueset, until};
use tokio::process::{Child, Command};
use tonic::Code;

use crate::support::*;

const MIB: u64 = 1 << 20;

#[tokio::test]
async fn the_disk_levels_off_with_a_message_pinned_and_a_follower_frozen() {
    let cluster = builder("64Mi").start().await;
    let (leader, follower) = (cluster.leader().await, cluster.follower().await);
    let mut api = queues(&leader);
    fill(&leader, "backlog", 0..1, 1000).await;
    assert_eq!(receive(&mut api, "backlog", 1, Duration::ZERO).await.unwrap().len(), 1);
    follower.freeze();

    for round in 0..60 {
        fill(&leader, "traffic", round * 8..(round + 1) * 8, 500_000).await;
        assert_drains(&leader, "traffic", round * 8..(round + 1) * 8).await;
    }
    // 240 MB have passed. What stays is a few segments and a table or two.
    until("the disk to level off", || async {
        try_send(&mut queues(&leader), "jobs", vec![numbered(0, 8)]).await.unwrap();
        bytes_under(&leader.data_dir) < 100 * MIB
    })
    .await;

    follower.thaw();
    caught_up(&leader, &follower).await;
    assert!(follower.log().contains("installed a snapshot"));
    assert_eq!(diverged(&leader).await, [0; 0]);
}

#[tokio::test]
async fn the_disk_levels_off_on_a_replica_that_keeps_restarting() {
    let cluster = builder("64Mi").dev().await;
    let node = cluster.node(0);
    // Each life writes less than the 2 MiB of log that is kept.
    for life in 0..20 {
        fill(&node, "traffic", life * 3..(life + 1) * 3, 500_000).await;
        assert_drains(&node, "traffic", life * 3..(life + 1) * 3).await;
        assert!(node.terminate().await.success());
        node.start().await;
        node.wait_ready().await;
    }
    until("30 MB of log to be cut", || async {
        try_send(&mut queues(&node), "jobs", vec![numbered(0, 8)]).await.unwrap();
        bytes_under(&node.data_dir.join("log")) < 15 * MIB
    })
    .await;
}

/// It lasts as long as the process that holds its mount namespace.
struct SmallVolume {
    _holder: Child,
    dir: PathBuf,
}

impl SmallVolume {
    /// Puts so many MiB where the prepared `node` has its data directory.
    async fn under(node: &Node, mib: u32) -> Self {
        std::fs::create_dir_all(&node.data_dir).unwrap();
        let mount = &format!(
            r#"mount -t tmpfs -o size={mib}m none "$0" && touch "$0/mounted" && exec cat"#
        );
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", mount]).arg(&node.data_dir);
        let holder = unshare.stdin(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let pid = holder.id().unwrap();
        let dir = PathBuf::from(format!("/proc/{pid}/root{}", node.data_dir.display()));
        until("the mount", || async { dir.join("mounted").exists() }).await;
        let wrapper = node.log_path.with_extension("sh");
        let enter = format!("nsenter --target {pid} --user --mount --preserve-credentials");
        write_script(&wrapper, &format!("#!/bin/sh\nexec {enter} '{}' \"$@\"", binary().display()));
        node.use_binary(wrapper);
        Self { _holder: holder, dir }
    }

    /// As another tenant of the volume might.
    fn take_up(&self, bytes: u64) {
        let mut file = std::fs::File::create(self.dir.join("other")).unwrap();
        _ = std::io::copy(&mut std::io::repeat(1).take(bytes), &mut file);
    }
}

async fn on_a_volume(mib: u32, spec: &str) -> (Cluster, SmallVolume) {
    let cluster = Cluster::builder(binary()).replicas(1).queueset(queueset(spec)).prepare();
    let volume = SmallVolume::under(&cluster.node(0), mib).await;
    cluster.start().await;
    (cluster, volume)
}

async fn restart_on_a_full_volume(node: &Node, volume: &SmallVolume) {
    node.kill();
    volume.take_up(u64::MAX);
    node.start().await;
    node.wait_ready().await;
}

#[tokio::test]
#[ignore = "mounts a small volume, which needs root or user namespaces: make test-volume"]
async fn a_replica_that_a_full_volume_has_stopped_starts_again_and_drains() {
    let (cluster, volume) = on_a_volume(256, "queues: [{name: backlog, order: Strict}]").await;
    let node = cluster.node(0);
    fill(&node, "backlog", 0..400, 100_000).await;
    restart_on_a_full_volume(&node, &volume).await;
    assert_drains(&node, "backlog", 0..400).await;
}

#[tokio::test]
#[ignore = "mounts a small volume, which needs root or user namespaces: make test-volume"]
async fn room_to_start_is_held_back_before_the_first_message_is_stored() {
    let (cluster, volume) = on_a_volume(256, "queues: [{name: backlog, order: Strict}]").await;
    let node = cluster.node(0);
    fill(&node, "backlog", 0..1, 8).await;
    restart_on_a_full_volume(&node, &volume).await;
    assert_drains(&node, "backlog", 0..1).await;
}

#[tokio::test]
#[ignore = "mounts a small volume, which needs root or user namespaces: make test-volume"]
async fn room_to_start_that_a_crash_has_cut_short_is_made_whole() {
    let (cluster, volume) = on_a_volume(256, "queues: [{name: backlog, order: Strict}]").await;
    let node = cluster.node(0);
    node.kill();
    std::fs::write(volume.dir.join("BALLAST"), [0; 4096]).unwrap();
    node.start().await;
    fill(&node, "backlog", 0..400, 100_000).await;
    restart_on_a_full_volume(&node, &volume).await;
    assert_drains(&node, "backlog", 0..400).await;
}

#[tokio::test]
#[ignore = "mounts a small volume, which needs root or user namespaces: make test-volume"]
async fn a_snapshot_that_does_not_fit_beside_the_old_state_takes_its_place() {
    let cluster = builder("256Mi").prepare();
    let (leader, behind) = (cluster.node(0), cluster.node(2));
    let volume = SmallVolume::under(&behind, 512).await;
    cluster.start().await;
    make_leader(&leader).await;
    fill(&leader, "backlog", 0..1100, 100_000).await;
    caught_up(&leader, &behind).await;
    assert!(behind.terminate().await.success());
    let last_held = leader.member().await.unwrap().last_log_index;
    // Less than the state is left, even once the log has been cut.
    volume.take_up(464 * MIB - bytes_under(&volume.dir));
    for round in 0..20 {
        fill(&leader, "traffic", round * 8..(round + 1) * 8, 500_000).await;
        assert_drains(&leader, "traffic", round * 8..(round + 1) * 8).await;
    }
    until("the log to be cut past it", || async {
        let now = leader.metrics().await.sum("inorder_raft_log_entries", &[]).unwrap();
        leader.member().await.unwrap().last_log_index > last_held + now as u64 + 1
    })
    .await;
    behind.start().await;
    caught_up(&leader, &behind).await;
    assert!(behind.log().contains("to make room for a snapshot"));
    make_leader(&behind).await;
    assert_drains(&behind, "backlog", 0..1100).await;
}

#[tokio::test]
#[ignore = "mounts a small volume, which needs root or user namespaces: make test-volume"]
async fn a_member_catches_up_through_more_log_than_its_volume_has_room_for() {
    let cluster = builder("10Gi").prepare();
    let (leader, behind) = (cluster.node(0), cluster.node(2));
    let volume = SmallVolume::under(&behind, 256).await;
    cluster.start().await;
    make_leader(&leader).await;
    caught_up(&leader, &behind).await;
    assert!(behind.terminate().await.success());
    for round in 0..100 {
        fill(&leader, "traffic", round * 4..(round + 1) * 4, 500_000).await;
        assert_drains(&leader, "traffic", round * 4..(round + 1) * 4).await;
    }
    volume.take_up(200 * MIB - bytes_under(&volume.dir));
    behind.start().await;
    caught_up(&leader, &behind).await;
    assert!(behind.is_running() && !behind.log().contains("snapshot"));
}

#[tokio::test]
#[ignore = "mounts a small volume, which needs root or user namespaces: make test-volume"]
async fn outputs_as_large_as_the_volume_do_not_fill_it() {
    const INSTANCES: u64 = 5400;
    let (cluster, _volume) =
        on_a_volume(1024, "workflows: [{name: jobs, order: BestEffort, steps: [{name: only}]}]")
            .await;
    let (node, client) = (cluster.node(0), cluster.client());
    fill(&node, "jobs", 0..INSTANCES, 8).await;
    for _ in 0..INSTANCES {
        let delivery = client.receive("jobs", 1, Duration::from_secs(60)).await.unwrap().remove(0);
        let done = Complete { output: numbered(0, 200_000).body, ..Default::default() };
        client.settle(delivery.settlement(settlement::Action::Complete(done))).await.unwrap();
    }
    assert!(total(&node, "jobs").await == 0 && node.is_running());
}

#[tokio::test]
#[ignore = "mounts a small volume, which needs root or user namespaces: make test-volume"]
async fn a_nearly_full_volume_refuses_sends_and_still_drains() {
    let (cluster, _volume) = on_a_volume(256, "queues: [{name: backlog, order: Strict}]").await;
    let node = cluster.node(0);
    let mut api = queues(&node);

    // The quota is far away, so only the volume can stop these.
    let mut sent = 0;
    let refusal = loop {
        assert!(sent < 2560, "the volume never filled");
        match try_send(&mut api, "backlog", vec![numbered(sent, 100_000)]).await {
            Ok(()) => sent += 1,
            Err(refusal) => break refusal,
        }
    };
    assert_eq!(refusal.code(), Code::ResourceExhausted, "{refusal}");
    assert!(refusal.message().contains("volume"), "{refusal}");

    let first = receive(&mut api, "backlog", 1, Duration::ZERO).await.unwrap();
    assert_eq!(complete(&mut api, &first).await, [Settled]);
    assert_drains(&node, "backlog", 1..sent).await;
    eventually("room for a send", || async {
        try_send(&mut queues(&node), "backlog", vec![numbered(0, 8)]).await.ok()
    })
    .await;
    until("the backlog's space to come back", || async {
        node.metrics().await.sum("inorder_volume_free_bytes", &[]) > Some((160 * MIB) as f64)
    })
    .await;
}
