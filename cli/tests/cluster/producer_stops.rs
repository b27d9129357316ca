//! An ordered producer stores nothing behind a message that failed, until its caller has seen that.

use std::future::ready;

use futures::future::join_all;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use inorder_client::{ErrorKind, Message};
use inorder_testkit::until;

use crate::support::*;

/// Room for the small messages of these tests, and not for `large`.
const SPEC: &str = "
queues:
  - {name: keyed, order: PerKey, maxSize: 10Ki}
  - {name: by-account, orderBy: account, maxSize: 10Ki}
  - {name: strict, order: Strict, maxSize: 10Ki, filter: {to: strict}}
";

fn small(body: &str, key: &str) -> Message {
    Message::new(body.to_owned()).key(key)
}

fn large(key: &str) -> Message {
    Message::new(vec![b'x'; 20 << 10]).key(key)
}

async fn sorted(client: &inorder_client::Client, queue: &str) -> Vec<String> {
    let mut bodies = drain(client, queue).await;
    bodies.sort();
    bodies
}

#[tokio::test]
async fn a_refusal_stops_the_line_that_the_queue_puts_the_message_in() {
    let (_cluster, client) = dev(SPEC).await;
    for (queue, stored) in [
        ("keyed", &["open", "other key"][..]),
        ("by-account", &["open", "other account"]),
        ("strict", &["open"]),
    ] {
        let messages = [
            small("open", "a").property("account", "1"),
            large("a").property("account", "1"),
            small("withdraw", "a").property("account", "1"),
            small("other key", "b").property("account", "1"),
            small("other account", "a").property("account", "2"),
        ];
        let producer = client.producer(queue);
        let results = join_all(messages.map(|it| producer.send(it))).await;
        let behind = results[2].as_ref().unwrap_err();
        assert_eq!((behind.kind(), behind.reason()), (ErrorKind::Full, Some("QUEUE_FULL")));
        assert!(behind.to_string().starts_with("not sent, because an earlier"), "{behind}");
        assert_eq!(results.iter().flatten().count(), stored.len(), "{queue}");
        assert_eq!(sorted(&client, queue).await, stored, "{queue}");
    }
}

#[tokio::test]
async fn a_refusal_stops_later_batches_and_a_publisher_too() {
    let (_cluster, client) = dev(SPEC).await;
    let publisher = client.publisher();
    let messages = [small("open", "a"), large("a")].into_iter().chain(vec![small("", "b"); 1_500]);
    let results = join_all(messages.map(|it| publisher.send(it.property("to", "strict")))).await;
    assert_eq!(results.iter().flatten().count(), 1);
    assert_eq!(drain(&client, "strict").await, ["open"]);
}

#[tokio::test]
async fn a_caller_who_awaits_each_send_goes_on_after_an_error() {
    let (_cluster, client) = dev(SPEC).await;
    let producer = client.producer("keyed");
    assert!(producer.send(large("a")).await.is_err());
    producer.send(small("after a drop", "a")).await.unwrap();
    let kept = producer.send(large("a")).await.unwrap_err();
    assert_eq!(kept.kind(), ErrorKind::Full);
    producer.send(small("after a look", "a")).await.unwrap();
    assert_eq!(drain(&client, "keyed").await, ["after a drop", "after a look"]);
}

#[tokio::test]
async fn a_key_stays_stopped_for_a_caller_who_does_not_look_until_it_resumes() {
    let (_cluster, client) = dev(SPEC).await;
    let producer = client.producer("keyed");
    for message in [large("a"), small("withdraw", "a"), small("other key", "b")] {
        tokio::spawn(producer.send(message).map(|result| result.ok())).await.unwrap();
    }
    producer.resume();
    producer.send(small("resumed", "a")).await.unwrap();
    assert_eq!(sorted(&client, "keyed").await, ["other key", "resumed"]);
}

/// `buffered` keeps the error of the second send until the first has ended, and sends on meanwhile.
#[tokio::test]
async fn an_error_that_is_polled_and_not_yet_seen_lets_nothing_through() {
    let (_cluster, client) = dev(SPEC).await;
    let (producer, ended) = (client.producer("keyed"), Journal::new());
    let ended_reach = async |len| until("sends to end", || ready(ended.len() >= len)).await;
    let messages = [(0, small("open", "a")), (0, large("a")), (2, small("withdraw", "a"))];
    let messages = stream::iter(messages).then(async |(after, message)| {
        ended_reach(after).await;
        message
    });
    let sends = messages.enumerate().map(|(index, message)| {
        let (send, ended, ended_reach) = (producer.send(message), &ended, &ended_reach);
        async move {
            let result = send.await;
            ended.push(index);
            ended_reach(if index == 0 { 3 } else { 0 }).await;
            result
        }
    });
    assert_eq!(
        sends.buffered(3).try_collect::<Vec<_>>().await.unwrap_err().kind(),
        ErrorKind::Full
    );
    assert_eq!(drain(&client, "keyed").await, ["open"]);
}

#[tokio::test]
async fn an_unordered_producer_stops_nothing() {
    let (_cluster, client) = dev(SPEC).await;
    let producer = client.unordered_producer("keyed");
    join_all([large("a"), small("after", "a")].map(|it| producer.send(it))).await;
    assert_eq!(drain(&client, "keyed").await, ["after"]);
}
