//! What the loss of a leader, or of every replica, must not change.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use futures::future::{join_all, try_join_all};
use inorder_client::{Client, Delivery, ErrorKind, Message, v1};
use inorder_proto::reason_of;
use inorder_testkit::{Cluster, Node, until};
use tonic::Status;

use crate::support::*;

const LEDGER: &str =
    "queues: [{name: in, order: PerKey, lockDuration: 1h}, {name: out, order: PerKey}]";
const LANES: usize = 4;

/// A stock gRPC client: no request ids and no retries, so all the care is the sidecar's.
type Stock = v1::queue_service_client::QueueServiceClient<tonic::transport::Channel>;

/// Sends a number, receives a message, and moves it to `out` in a commit, until told to stop.
async fn move_messages(
    mut stock: Stock,
    key: usize,
    moved: &Journal<()>,
    stop: &AtomicBool,
) -> Result<usize, Status> {
    let mut sent = 0;
    while !stop.load(SeqCst) {
        sent += 1;
        let messages = vec![Message::new(format!("{key} {sent}")).key(key.to_string()).into()];
        stock.send(v1::SendRequest { queue: "in".into(), messages, ..Default::default() }).await?;
        let wait = Some(inorder_client::wire_duration(LONG_WAIT));
        let receive = v1::ReceiveRequest { queue: "in".into(), wait, ..Default::default() };
        let delivery =
            Delivery::from(stock.receive(receive).await?.into_inner().deliveries.remove(0));
        assert_eq!(delivery.attempt, 1);
        let messages = vec![delivery.message.clone().unwrap()];
        let commit = v1::CommitRequest {
            settlements: vec![delivery.complete()],
            sends: vec![v1::SendBatch { queue: "out".into(), messages }],
            ..Default::default()
        };
        stock.commit(commit).await?;
        moved.push(());
    }
    Ok(sent)
}

/// Keeps calls in flight through `client` while `fault` runs `rounds` times, and unless one of
/// them fails, checks that each took effect once.
async fn trial(client: &Client, rounds: usize, fault: impl AsyncFn()) -> Result<(), Status> {
    let (moved, stop) = (Journal::new(), AtomicBool::new(false));
    let lanes =
        (0..LANES).map(|key| move_messages(Stock::new(client.channel()), key, &moved, &stop));
    let (sent, ()) = tokio::try_join!(try_join_all(lanes), async {
        for _ in 0..rounds {
            moved.reach(moved.len() + 20).await;
            fault().await;
        }
        moved.reach(moved.len() + 20).await;
        stop.store(true, SeqCst);
        Ok(())
    })?;
    assert_eq!(count(client, "in").await, v1::CountResponse::default());
    let out = drain(client, "out").await;
    for (key, sent) in sent.into_iter().enumerate() {
        let prefix = format!("{key} ");
        let arrived: Vec<_> = out.iter().filter_map(|body| body.strip_prefix(&prefix)).collect();
        assert_eq!(arrived, numbers(1..=sent), "key {key}");
    }
    Ok(())
}

enum Through {
    Follower,
    Proxy,
}

/// Passes only with a trial in which no call failed. A starved machine can keep a cluster without
/// a quorum for the 10 s that a call waits, so that one error, and no other, earns a new trial.
async fn assert_exactly_once(
    through: Through,
    rounds: usize,
    fault: impl AsyncFn(&Cluster, &Client),
) -> Cluster {
    for _ in 0..3 {
        let cluster = builder(LEDGER).start().await;
        let sidecar = match through {
            Through::Follower => cluster.follower().await,
            Through::Proxy => cluster.add_proxy().await,
        };
        let client = sidecar.client();
        let Err(status) = trial(&client, rounds, async || fault(&cluster, &client).await).await
        else {
            return cluster;
        };
        assert_eq!(reason_of(&status).as_deref(), Some("NO_QUORUM"), "{status:?}");
        eprintln!("a trial had no quorum for 10 s");
    }
    panic!("every trial lost its quorum");
}

async fn revive(node: &Node) {
    node.start().await;
    node.wait_ready().await;
}

#[tokio::test]
async fn calls_through_a_proxy_take_effect_once_across_leader_kills() {
    assert_exactly_once(Through::Proxy, 3, async |cluster, _| {
        let old = cluster.kill_leader().await;
        cluster.leader().await;
        revive(&old).await;
    })
    .await;
}

#[tokio::test]
async fn calls_through_a_follower_take_effect_once_across_a_leader_kill() {
    assert_exactly_once(Through::Follower, 1, async |cluster, client| {
        kill_leader_behind(cluster, client).await
    })
    .await;
}

#[tokio::test]
async fn calls_take_effect_once_when_a_frozen_leader_comes_back() {
    assert_exactly_once(Through::Proxy, 1, async |cluster, _| {
        let old = cluster.leader().await;
        old.freeze();
        cluster.leader().await;
        old.thaw();
    })
    .await;
}

#[tokio::test]
async fn sigterm_hands_over_exits_with_zero_and_fails_no_call() {
    let cluster = assert_exactly_once(Through::Proxy, 2, async |cluster, _| {
        let old = cluster.leader().await;
        assert_eq!(old.terminate().await.code(), Some(0));
        revive(&old).await;
    })
    .await;
    // The last of them has no quorum left, and nobody to hand over to.
    for node in cluster.nodes() {
        assert_eq!(node.terminate().await.code(), Some(0), "{}", node.name);
    }
}

#[tokio::test]
async fn sigterm_does_not_wait_for_a_long_poll() {
    let (cluster, client) = dev("queues: [{name: q}]").await;
    let began = std::time::Instant::now();
    let (delivery, ()) = tokio::join!(take(&client, "q"), async {
        count(&client, "q").await;
        assert_eq!(cluster.node(0).terminate().await.code(), Some(0));
        assert!(began.elapsed() < LONG_WAIT / 2);
        cluster.node(0).start().await;
        client.send("q", "1").await.unwrap();
    });
    assert_eq!(delivery.attempt, 1);
}

#[tokio::test]
async fn locks_attempts_and_messages_survive_the_death_of_every_replica() {
    let spec = "queues: [{name: q, order: Strict, backoff: {initial: 1ms, max: 1ms}}]";
    let (cluster, client) = trio(spec).await;
    client.send_all("q", numbers(1..=50)).await.unwrap();
    let stale = take(&client, "q").await;
    client.settle(stale.abandon("first try")).await.unwrap();
    let held = take(&client, "q").await;

    let replicas = cluster.replicas();
    replicas.iter().for_each(|node| node.kill());
    join_all(replicas.iter().map(|node| node.start())).await;
    let entry = client.get("q", held.id).await.unwrap();
    assert_eq!((entry.state(), entry.attempts_used), (v1::State::Locked, 1));
    assert_nothing_ready(&client, "q").await;
    assert_eq!(client.settle(stale.complete()).await.unwrap_err().kind(), ErrorKind::LockLost);
    client.settle(held.complete()).await.unwrap();
    assert_eq!(drain(&client, "q").await, numbers(2..=50));
}

#[tokio::test]
async fn a_minority_acknowledges_nothing_and_says_so() {
    let cluster = builder("queues: [{name: q}]").start().await;
    let survivor = cluster.leader().await;
    let others: Vec<_> =
        cluster.replicas().into_iter().filter(|node| node.name != survivor.name).collect();
    others.iter().for_each(|node| node.kill());
    let client = survivor.client().retry_window(NO_WAIT);
    let (send, read) = tokio::join!(client.send("q", "1"), client.count("q"));
    for error in [send.unwrap_err(), read.unwrap_err()] {
        assert_eq!((error.kind(), error.reason()), (ErrorKind::Unavailable, Some("NO_QUORUM")));
    }
    until("readiness to end", || async { survivor.status_of("/readyz").await == 503 }).await;
    assert_eq!(survivor.status_of("/livez").await, 200);
    assert_eq!(survivor.metrics().await.sum("inorder_messages", &[]), None);

    others[0].start().await;
    assert!(count(&survivor.client(), "q").await.total <= 1);
}

#[tokio::test]
async fn a_notification_for_thousands_is_there_for_each_once_it_is_confirmed() {
    let (cluster, client) = trio(LEDGER).await;
    let names = Vec::from_iter((0..4000).map(|number| number.to_string()));
    for some in names.chunks(500) {
        let subscribe = async |name: &String| client.subscribe(name, [("type", "news")]).await;
        try_join_all(some.iter().map(subscribe)).await.unwrap();
    }
    let publish = async |text: &'static str| {
        let mut receipts =
            client.publish(Message::new(text).property("type", "news")).await.unwrap();
        assert_eq!(receipts.len(), names.len());
        receipts.pop().unwrap().queue
    };
    let last = publish("first").await;
    assert_eq!(client.count(&last).await.unwrap().total, 1);
    join_all(["other"; 3].map(publish)).await;
    assert_eq!(drain(&client, &last).await, ["first", "other", "other", "other"]);

    let leader = leader_behind(&cluster, &client).await;
    let publish_and_kill = async {
        publish("last").await;
        leader.kill();
    };
    let (waited, ()) = tokio::join!(take(&client, &last), publish_and_kill);
    assert_eq!(text(&waited), "last");
    for name in names.iter().step_by(97).filter(|name| format!("sub/{name}") != last) {
        assert_eq!(client.count(&format!("sub/{name}")).await.unwrap().total, 5);
    }
}
