//! A client that loses its sidecar repeats the call, and the call takes effect once.

use std::time::Duration;

use inorder_client::{Client, ErrorKind};
use inorder_testkit::{Cluster, Relay, free_address, until};

use crate::support::*;

/// A client whose answers a relay can lose, and one that watches.
async fn relayed(spec: &str) -> (Cluster, Relay, Client, Client) {
    let (cluster, direct) = dev(spec).await;
    let relay = Relay::start(cluster.node(0).address).await;
    let client = Client::new(&relay.address.to_string()).unwrap();
    count(&client, "q").await;
    (cluster, relay, client, direct)
}

#[tokio::test]
async fn a_send_whose_answer_is_lost_is_stored_once() {
    let (_cluster, relay, client, direct) = relayed("queues: [{name: q}]").await;
    relay.hold_answers();
    let (receipt, ()) = tokio::join!(client.send("q", "1"), async {
        counts_reach(&direct, "q", |counts| counts.total == 1).await;
        relay.cut();
    });
    assert_eq!(take(&direct, "q").await.id, receipt.unwrap().id);
    assert_eq!(count(&direct, "q").await.total, 1);
}

#[tokio::test]
async fn a_receive_whose_answer_is_lost_gets_the_same_message_uncharged() {
    let (_cluster, relay, client, direct) = relayed("queues: [{name: q}]").await;
    direct.send_all("q", ["1".repeat(2_000), "2".into()]).await.unwrap();
    relay.hold_answers();
    let (delivery, ()) = tokio::join!(take(&client, "q"), async {
        until("the answer", || async { relay.held_bytes() > 2_000 }).await;
        relay.cut();
    });
    assert_eq!((delivery.body().len(), delivery.attempt), (2_000, 1));
    assert_eq!(count(&direct, "q").await.locked, 1);
    client.settle(delivery.complete()).await.unwrap();
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_succeeds_and_happens_once() {
    let (_cluster, relay, client, direct) = relayed("queues: [{name: q}, {name: out}]").await;
    direct.send("q", "in").await.unwrap();
    let mut transaction = client.transaction();
    transaction.try_dequeue("q").await.unwrap().unwrap();
    transaction.enqueue("out", "result");
    relay.hold_answers();
    let (receipts, ()) = tokio::join!(transaction.commit(), async {
        emptied(&direct, "q").await;
        relay.cut();
    });
    assert_eq!(receipts.unwrap().len(), 1);
    assert_eq!(drain(&direct, "out").await, ["result"]);
}

#[tokio::test]
async fn a_worker_that_stops_as_its_poll_is_answered_releases_the_message() {
    let (_cluster, relay, client, direct) = relayed("queues: [{name: q, lockDuration: 1h}]").await;
    relay.hold_answers();
    direct.send("q", "1".repeat(2_000)).await.unwrap();
    let worker = Running::start(client.worker("q").handler(handler!([] _job { Ok(()) })));
    until("the answer", || async { relay.held_bytes() > 2_000 }).await;
    let stopping = worker.stop();
    tokio::task::yield_now().await;
    relay.resume();
    stopping.await;
    assert_eq!(count(&direct, "q").await.ready, 1);
    assert_eq!(take(&direct, "q").await.attempt, 1);
}

#[tokio::test]
async fn a_call_made_before_the_sidecar_is_up_waits_for_it() {
    let cluster = builder("queues: [{name: q}]").dev().await;
    let (node, client) = (cluster.node(0), cluster.client());
    node.kill();
    let (receipt, ()) = tokio::join!(client.send("q", "early"), node.start());
    receipt.unwrap();
    assert_eq!(drain(&client, "q").await, ["early"]);
}

#[tokio::test]
async fn with_no_sidecar_the_error_names_the_address_and_the_cause() {
    let address = free_address().to_string();
    let client = Client::new(&address).unwrap().retry_window(Duration::from_millis(50));
    for error in
        [client.count("q").await.unwrap_err(), Client::connect(&address).await.unwrap_err()]
    {
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        let text = error.to_string();
        assert!(text.contains(&address) && text.contains("refused"), "{text}");
    }
}
