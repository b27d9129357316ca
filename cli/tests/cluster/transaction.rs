//! Each way that a transaction can end.

use std::time::Duration;

use inorder_client::{Client, ErrorKind, Message};
use inorder_testkit::Cluster;

use crate::support::*;

/// A backoff or an expiry would outlast the test, so a message that returns was put back at once.
const SPEC: &str = "
queues:
  - {name: q, order: Strict, lockDuration: 1h, backoff: {initial: 1h, max: 1h}}
  - {name: out, maxMessages: 2}
  - {name: audit, filter: {kind: audit}}
";

async fn filled() -> (Cluster, Client) {
    let (cluster, client) = dev(SPEC).await;
    client.send_all("q", ["1", "2", "3"]).await.unwrap();
    (cluster, client)
}

/// The first message is back on `attempt`, and those behind it have not been charged.
async fn assert_back(client: &Client, attempt: u32) -> String {
    let head = take(client, "q").await;
    assert_eq!((head.text(), head.attempt), (Ok("1"), attempt));
    client.settle(head.complete()).await.unwrap();
    let next = take(client, "q").await;
    assert_eq!((next.text(), next.attempt), (Ok("2"), 1));
    assert_eq!(count(client, "out").await.total, 0);
    head.last_error.clone()
}

async fn dequeue_two(client: &Client) -> inorder_client::Transaction {
    let mut transaction = client.transaction();
    for expected in ["1", "2"] {
        assert_eq!(text(&transaction.try_dequeue("q").await.unwrap().unwrap()), expected);
    }
    transaction.enqueue("out", "result");
    transaction
}

#[tokio::test]
async fn a_commit_settles_sends_publishes_and_stores_key_state_together() {
    let (_cluster, client) = filled().await;
    let mut transaction = client.transaction();
    let first = transaction.try_dequeue("q").await.unwrap().unwrap();
    transaction.set_key_state(&first, "balance").unwrap();
    transaction.enqueue("out", "a");
    transaction.enqueue("q", "4");
    transaction.publish(Message::new("noted").property("kind", "audit"));
    let receipts = transaction.commit().await.unwrap();
    assert_eq!(receipts.iter().map(|it| &it.queue).collect::<Vec<_>>(), ["out", "q"]);
    assert_eq!(drain(&client, "out").await, ["a"]);
    assert_eq!(drain(&client, "audit").await, ["noted"]);
    let next = take(&client, "q").await;
    assert_eq!((next.text(), &next.key_state[..]), (Ok("2"), &b"balance"[..]));
}

#[tokio::test]
async fn each_dequeue_sees_the_key_state_that_the_one_before_left() {
    let (_cluster, client) =
        dev("queues: [{name: keyed, order: PerKey}, {name: strict, order: Strict}]").await;
    for (queue, expected) in [
        ("keyed", ["a:1", "a:13", "a:13", "b:2", "b:24"]),
        ("strict", ["a:1", "a:123", "a:1234", "b:12", "b:1234"]),
    ] {
        let bodies = [("a", "1"), ("b", "2"), ("a", "3"), ("b", "4"), ("a", "")];
        for (key, body) in bodies {
            client.send(queue, Message::new(body).key(key)).await.unwrap();
        }
        // The first transaction leaves a stored state for the second's head.
        let mut states = Vec::new();
        for count in [1, 4] {
            let mut transaction = client.transaction();
            for _ in 0..count {
                let delivery = transaction.try_dequeue(queue).await.unwrap().unwrap();
                let state = String::from_utf8([&delivery.key_state[..], delivery.body()].concat());
                let state = state.unwrap();
                states.push(format!("{}:{state}", delivery.key()));
                transaction.set_key_state(&delivery, state).unwrap();
            }
            transaction.commit().await.unwrap();
        }
        states.sort();
        assert_eq!(states, expected, "{queue}");
    }
}

#[tokio::test]
async fn an_abort_uses_no_attempt() {
    let (_cluster, client) = filled().await;
    dequeue_two(&client).await.abort().await.unwrap();
    assert_back(&client, 1).await;
}

#[tokio::test]
async fn a_drop_uses_no_attempt() {
    let (_cluster, client) = filled().await;
    drop(dequeue_two(&client).await);
    assert_back(&client, 1).await;
}

#[tokio::test]
async fn a_panic_uses_one_attempt() {
    let (_cluster, client) = filled().await;
    let inner = client.clone();
    let task = tokio::spawn(async move {
        let _transaction = dequeue_two(&inner).await;
        panic!("on purpose");
    });
    assert!(task.await.is_err());
    assert!(assert_back(&client, 2).await.contains("panicked"));
}

#[tokio::test]
async fn an_error_inside_transact_uses_one_attempt_and_success_commits() {
    let (_cluster, client) = filled().await;
    let failed = client.transact(async |transaction| {
        transaction.try_dequeue("q").await?;
        transaction.enqueue("out", "result");
        Err(anyhow::anyhow!("poison").context("forwarding"))
    });
    assert!(matches!(failed.await, anyhow::Result::<()>::Err(_)));
    assert_eq!(assert_back(&client, 2).await, "forwarding: poison");

    let sent = client.transact(async |transaction| {
        transaction.enqueue("out", "result");
        anyhow::Ok(7)
    });
    assert_eq!(sent.await.unwrap(), 7);
    assert_eq!(drain(&client, "out").await, ["result"]);
}

#[tokio::test]
async fn a_refused_commit_changes_nothing_and_uses_one_attempt() {
    let (_cluster, client) = filled().await;
    let mut transaction = dequeue_two(&client).await;
    transaction.enqueue("out", vec![0; 2 << 20]);
    assert_eq!(transaction.commit().await.unwrap_err().kind(), ErrorKind::Invalid);
    assert!(assert_back(&client, 2).await.contains("refused"));
}

#[tokio::test]
async fn a_commit_that_finds_no_room_changes_nothing_and_uses_no_attempt() {
    let (_cluster, client) = filled().await;
    let mut transaction = dequeue_two(&client).await;
    transaction.enqueue("out", "fits");
    transaction.enqueue("out", "does not fit");
    assert_eq!(transaction.commit().await.unwrap_err().kind(), ErrorKind::Full);
    assert_back(&client, 1).await;
}

#[tokio::test]
async fn a_transaction_that_outlasts_its_lock_commits_nothing() {
    let (_cluster, client) = filled().await;
    let mut transaction = client.transaction().lock_duration(Duration::from_secs(1));
    transaction.try_dequeue("q").await.unwrap().unwrap();
    transaction.enqueue("out", "result");
    counts_reach(&client, "q", |counts| counts.locked == 0).await;
    assert_eq!(transaction.commit().await.unwrap_err().kind(), ErrorKind::LockLost);
    assert_back(&client, 2).await;
}

#[tokio::test]
async fn a_transaction_dequeues_several_instances_of_a_workflow() {
    let (_cluster, client) = dev("workflows: [{name: w, order: PerKey}]").await;
    client.send_all("w", ["a", "a", "b"].map(|key| Message::new(key).key(key))).await.unwrap();
    let mut transaction = client.transaction();
    let mut keys = Vec::new();
    while let Some(delivery) = transaction.try_dequeue("w").await.unwrap() {
        keys.push(text(&delivery));
    }
    assert_eq!(keys, ["a", "b"]);
    transaction.commit().await.unwrap();
    assert_eq!(count(&client, "w").await.total, 1);
}
