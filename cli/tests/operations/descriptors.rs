//! More idle connections than the process may open files.

use std::fs;

use inorder_testkit::{Cluster, queueset};
use tokio::net::TcpStream;

use crate::support::*;

/// A replica whose shell has run `ulimit` with these arguments.
async fn limited(arguments: &str, dir: &tempfile::TempDir) -> Cluster {
    let wrapper = dir.path().join("limited");
    write_script(&wrapper, &format!("#!/bin/sh\nulimit {arguments}\nexec {:?} \"$@\"\n", binary()));
    let spec = queueset("storage: {size: 64Mi}\nqueues: [{name: backlog, order: Strict}]");
    Cluster::builder(wrapper).replicas(1).queueset(spec).start().await
}

#[tokio::test]
async fn idle_connections_on_every_port_keep_out_no_caller_and_no_flush() {
    let dir = tempfile::tempdir().unwrap();
    let cluster = limited("-n 256", &dir).await;
    let node = cluster.node(0);
    let mut idle = Vec::new();
    for address in [node.address, node.peer_address, node.metrics_address, node.console_address] {
        for _ in 0..120 {
            idle.push(TcpStream::connect(address).await.unwrap());
        }
    }
    fill(&node, "backlog", 0..20, 500_000).await;
    assert_eq!(node.status_of("/livez").await, 200);
    assert_eq!(diverged(&node).await, [0; 0]);
    assert_drains(&node, "backlog", 0..20).await;
    assert!(node.terminate().await.success());
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_low_soft_limit_is_raised() {
    let dir = tempfile::tempdir().unwrap();
    let cluster = limited("-S -n 256", &dir).await;
    let limits =
        fs::read_to_string(format!("/proc/{}/limits", cluster.node(0).pid().unwrap())).unwrap();
    let line = limits.lines().find(|line| line.starts_with("Max open files")).unwrap();
    assert!(line.split_whitespace().nth(3).unwrap().parse::<u64>().unwrap() > 256, "{line}");
}
