//! The client's batching producer.

use std::time::{Duration, SystemTime};

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use inorder_client::{ErrorKind, Message, v1};

use crate::support::*;

#[tokio::test]
async fn concurrent_sends_share_log_entries_and_keep_their_order() {
    let (cluster, client) = dev("queues: [{name: q, order: Strict}]").await;
    let applied = async || cluster.node(0).await_member().await.applied_index;
    let (producer, before) = (client.producer("q"), applied().await);
    let mut sends: Vec<_> = numbers(1..=2_500).into_iter().map(|n| producer.send(n)).collect();
    // The place in line comes from the call, and not from being awaited.
    sends.reverse();
    let receipts = try_join_all(sends).await.unwrap();
    assert!(receipts.is_sorted_by(|later, earlier| later.id > earlier.id));
    assert!(applied().await - before < 10);
    assert_eq!(drain(&client, "q").await, numbers(1..=2_500));
}

#[tokio::test]
async fn a_bad_message_that_is_in_no_line_fails_alone() {
    let (_cluster, client) = dev("queues: [{name: q}]").await;
    let producer = client.producer("q");
    let message = |n: usize| match n {
        3 => Message::new("key").key("k".repeat(257)),
        7 => Message::new(vec![0; (1 << 20) + 1]),
        8 => Message::new(vec![0; 5 << 20]),
        n => Message::new(n.to_string()),
    };
    let results = join_all((1..=10).map(|n| producer.send(message(n)))).await;
    for (n, result) in (1..).zip(results) {
        let expected = [3, 7, 8].contains(&n).then_some(ErrorKind::Invalid);
        assert_eq!(result.as_ref().err().map(|error| error.kind()), expected, "{n}: {result:?}");
    }
    assert_eq!(drain(&client, "q").await, ["1", "2", "4", "5", "6", "9", "10"]);
}

#[tokio::test]
async fn a_nearly_full_queue_takes_the_first_messages_that_fit() {
    let (_cluster, client) = dev("queues: [{name: q, order: Strict, maxMessages: 3}]").await;
    let producer = client.producer("q");
    let results = join_all(numbers(1..=8).into_iter().map(|n| producer.send(n))).await;
    assert!(results[3..].iter().all(|it| it.as_ref().unwrap_err().kind() == ErrorKind::Full));
    assert_eq!(drain(&client, "q").await, numbers(1..=3));
}

#[tokio::test]
async fn large_messages_are_split_over_requests() {
    let (_cluster, client) = dev("queues: [{name: q}]").await;
    let producer = client.unordered_producer("q");
    try_join_all((0..9).map(|_| producer.send(vec![b'x'; 1 << 20]))).await.unwrap();
    assert_eq!(drain(&client, "q").await.concat().len(), 9 << 20);
}

#[tokio::test]
async fn a_send_that_is_dropped_before_it_leaves_is_withdrawn() {
    let (_cluster, client) = dev("queues: [{name: q, order: Strict}]").await;
    let producer = client.producer("q");
    let (first, second, third) = (producer.send("1"), producer.send("2"), producer.send("3"));
    drop(second);
    try_join_all([first, third]).await.unwrap();
    assert_eq!(drain(&client, "q").await, ["1", "3"]);
}

#[tokio::test]
async fn order_holds_through_a_restart_of_the_sidecar() {
    let (cluster, client) = dev("queues: [{name: q, order: Strict}]").await;
    let producer = client.producer("q");
    let sending = stream::iter(numbers(1..=1_500)).map(|n| producer.send(n)).buffered(7);
    let (receipts, ()) = tokio::join!(sending.try_collect::<Vec<_>>(), async {
        counts_reach(&client, "q", |counts| counts.total > 50).await;
        cluster.node(0).restart().await;
    });
    receipts.unwrap();
    assert_eq!(drain(&client, "q").await, numbers(1..=1_500));
}

#[tokio::test]
async fn nothing_is_stored_behind_a_batch_that_timed_out() {
    let (cluster, client) = dev("queues: [{name: q, order: Strict}]").await;
    cluster.node(0).kill();
    let producer = client.clone().retry_window(Duration::from_millis(50)).producer("q");
    let mut sends: Vec<_> = numbers(1..=1_500).into_iter().map(|n| producer.send(n)).collect();
    assert_eq!(sends.remove(0).await.unwrap_err().kind(), ErrorKind::Unavailable);
    cluster.node(0).start().await;
    assert!(join_all(sends).await.iter().all(Result::is_err));
    producer.send("later").await.unwrap();
    assert_eq!(drain(&client, "q").await, ["later"]);
}

#[tokio::test]
async fn a_publisher_confirms_each_notification_with_its_own_copies() {
    let spec = "queues: [{name: a, filter: {a: x}}, {name: b, filter: {b: x}}]";
    let (_cluster, client) = dev(spec).await;
    let publisher = client.publisher();
    let only_a = Message::new("").property("a", "x");
    let notifications = [only_a.clone().property("b", "x"), Message::new(""), only_a];
    let results = try_join_all(notifications.map(|it| publisher.send(it))).await.unwrap();
    let queues = |receipts: &Vec<v1::Receipt>| receipts.iter().map(|it| &*it.queue).collect();
    assert_eq!(results.iter().map(queues).collect::<Vec<String>>(), ["ab", "", "a"]);
}

#[tokio::test]
async fn every_setting_of_a_message_takes_effect() {
    let (_cluster, client) = dev("queues: [{name: q}]").await;
    let hour = Duration::from_secs(3_600);
    let first = client.send("q", Message::new("once").dedup_id("d")).await.unwrap();
    let second = client.send("q", Message::new("twice").dedup_id("d")).await.unwrap();
    assert_eq!((second.duplicate, second.id), (true, first.id));
    let later = client.send("q", Message::new("").delay(hour)).await.unwrap();
    client.send("q", Message::new("").deliver_time(SystemTime::now() + hour)).await.unwrap();
    client.send("q", Message::new("").ttl(Duration::from_millis(1))).await.unwrap();
    let counts = counts_reach(&client, "q", |counts| counts.dead == 1).await;
    assert_eq!((counts.ready, counts.delayed), (1, 2));

    assert_eq!(client.get("q", later.id).await.unwrap().state(), v1::State::Delayed);
    client.cancel("q", later.id).await.unwrap();
    assert_eq!(client.get("q", later.id).await.unwrap_err().kind(), ErrorKind::NotFound);
}
