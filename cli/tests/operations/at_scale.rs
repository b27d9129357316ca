//! Gigabytes and millions, for a release build: `make test-at-scale`. Each prints its figures.

use std::time::{Duration, Instant};

use inorder_proto::v1::Message;
use inorder_testkit::{Cluster, Node, queueset};

use crate::support::*;

const RSS_MIB_MAX: u64 = 256;

fn report_memory(what: &str, cluster: &Cluster) {
    let peaks: Vec<_> = cluster.replicas().iter().map(|node| peak_rss_mib(node)).collect();
    println!("{what}: peak RSS of each replica {peaks:?} MiB");
    assert!(peaks.iter().all(|peak| *peak <= RSS_MIB_MAX));
}

async fn replace_a_follower(cluster: &Cluster, what: &str) {
    let (leader, lost) = (cluster.leader().await, cluster.follower().await);
    let old_id = id_of(&lost).await;
    let traffic = Traffic::through(&leader);
    let began = Instant::now();
    lost.wipe();
    lost.start().await;
    replace(cluster, &leader, old_id, &lost).await;
    let took = began.elapsed();
    let longest = traffic.stop().await;
    println!(
        "{what}: replaced a member in {took:.1?}; the slowest send, receive and complete meanwhile took {longest:.0?}"
    );
    report_memory(what, cluster);
    assert_eq!(diverged(&leader).await, [0; 0]);
    make_leader(&lost).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "make test-at-scale"]
async fn a_member_holding_a_gibibyte_on_one_key_is_replaced_under_load() {
    const MESSAGES: u64 = 1 << 20;
    let cluster = builder("10Gi").start().await;
    fill(&*cluster.leader().await, "backlog", 0..MESSAGES, 1024).await;
    replace_a_follower(&cluster, "1 GiB on one key").await;
    assert_drains(&*cluster.leader().await, "backlog", 0..MESSAGES).await;
    report_memory("1 GiB on one key, drained", &cluster);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "make test-at-scale"]
async fn ten_times_the_memory_on_a_million_keys_survives_a_restart_and_drains() {
    const KEYS: u64 = 1_000_000;
    let spec = "queues: [{name: keyed, order: PerKey}, {name: traffic, order: Strict}]";
    let cluster = Cluster::builder(binary()).queueset(queueset(spec)).start().await;
    let mut api = queues(&*cluster.leader().await);
    for first in (0..KEYS).step_by(500) {
        let keyed =
            |number: u64| Message { key: format!("key-{number}"), ..numbered(number, 2700) };
        try_send(&mut api, "keyed", (first..first + 500).map(keyed).collect()).await.unwrap();
    }
    report_memory("2.5 GiB on a million keys, filled", &cluster);
    cluster.replicas().iter().for_each(|node| node.kill());
    for node in cluster.replicas() {
        node.start().await;
    }
    replace_a_follower(&cluster, "2.5 GiB on a million keys").await;
    assert_drains(&*cluster.leader().await, "keyed", 0..KEYS).await;
    report_memory("2.5 GiB on a million keys, drained", &cluster);
}

async fn replica_with_a_locked_message() -> Cluster {
    let spec = "queues: [{name: jobs, lockDuration: 1h}]";
    let cluster = Cluster::builder(binary()).queueset(queueset(spec)).dev().await;
    let node = cluster.node(0);
    fill(&node, "jobs", 0..1, 64).await;
    assert_eq!(receive(&mut queues(&node), "jobs", 1, Duration::ZERO).await.unwrap().len(), 1);
    cluster
}

/// For each node, the 99th percentile of a receive that gets a message, and of one that gets none.
/// The nodes take turns, so that a slow spell of the disk falls on both.
async fn time_receives(nodes: [&Node; 2]) -> [[Duration; 2]; 2] {
    let mut timed = nodes.map(|node| (queues(node), [Vec::new(), Vec::new()]));
    for _ in 0..5000 {
        for (api, times) in &mut timed {
            try_send(api, "jobs", vec![numbered(0, 64)]).await.unwrap();
            for (times, expected) in times.iter_mut().zip([1, 0]) {
                let began = Instant::now();
                let got = receive(api, "jobs", 1, Duration::ZERO).await.unwrap();
                times.push(began.elapsed());
                assert_eq!(got.len(), expected);
                if expected > 0 {
                    complete(api, &got).await;
                }
            }
        }
    }
    timed.map(|(_, times)| times.map(|mut times| *times.select_nth_unstable(4950).1))
}

async fn assert_as_quick_as_a_new_replica(what: &str, node: &Node) {
    let control = replica_with_a_locked_message().await;
    let [aged, new] = time_receives([node, &control.node(0)]).await;
    println!("p99 of a receive, and of an empty one: {what} {aged:.1?}, a new replica {new:.1?}");
    // A millisecond's grace, since these are short enough for the scheduler to double.
    assert!((0..2).all(|kind| aged[kind] <= new[kind] * 2 + Duration::from_millis(1)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "make test-at-scale"]
async fn five_million_messages_past_a_locked_one_slow_no_receive() {
    let cluster = replica_with_a_locked_message().await;
    let node = cluster.node(0);
    // In waves that outgrow the cache, so that they reach RocksDB and leave tombstones.
    for _ in 0..20 {
        fill(&node, "jobs", 0..250_000, 64).await;
        let mut api = queues(&node);
        for _ in 0..250 {
            let got = receive(&mut api, "jobs", 1000, Duration::ZERO).await.unwrap();
            assert_eq!(complete(&mut api, &got).await.len(), 1000);
        }
    }
    assert_as_quick_as_a_new_replica("after 5,000,000", &node).await;
    node.restart().await;
    node.wait_ready().await;
    assert_as_quick_as_a_new_replica("restarted", &node).await;
}
