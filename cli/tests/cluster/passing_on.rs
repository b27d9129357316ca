//! Sending a delivery on, and what receipts and cancellations say.

use std::time::Duration;

use inorder_client::v1::cancel_response::Outcome;
use inorder_client::{Done, Message, v1};

use crate::support::*;

const SOON: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_secs(3_600);

#[tokio::test]
async fn a_message_that_a_handler_sends_back_to_its_queue_returns_each_time() {
    let (_cluster, client) = dev("queues: [{name: q, filter: {to: q}}]").await;
    let original = Message::new("1").dedup_id("d").property("to", "q");
    client.send("q", original.clone()).await.unwrap();
    let journal = Journal::new();
    let worker = Running::start(client.worker("q").handler(handler!([journal, client] job {
        journal.push((text(&job), job.dedup_id().to_owned()));
        let next = job.message().body((journal.len() + 1).to_string()).delay(SOON);
        Ok(match journal.len() {
            1 | 2 => Done::new().send("q", next),
            3 => Done::new().publish(next),
            4 => client.send("q", next).await.map(|_| Done::new())?,
            5 => Done::new().send("q", Message::new("rebuilt").dedup_id("d")),
            _ => Done::new(),
        })
    })));
    emptied(&client, "q").await;
    worker.stop().await;
    let mut expected: Vec<_> = numbers(1..=5).into_iter().map(|n| (n, "d".to_owned())).collect();
    expected.push(("rebuilt".into(), String::new()));
    assert_eq!(journal.entries(), expected);
    assert!(client.send("q", original).await.unwrap().duplicate);
}

#[tokio::test]
async fn a_transaction_passes_a_message_on_without_its_timers() {
    let (_cluster, client) = dev("queues: [{name: q}]").await;
    client.send("q", Message::new("1").dedup_id("d").delay(SOON).ttl(HOUR)).await.unwrap();
    counts_reach(&client, "q", |counts| counts.ready == 1).await;
    let mut transaction = client.transaction();
    let message = transaction.try_dequeue("q").await.unwrap().unwrap().message();
    assert_eq!((message.schedule, message.ttl), (None, None));
    transaction.enqueue("q", message);
    assert!(!transaction.commit().await.unwrap()[0].duplicate);
    assert_eq!(drain(&client, "q").await, ["1"]);
}

#[tokio::test]
async fn a_cancelled_message_is_sent_anew_only_once_it_is_forgotten() {
    let (_cluster, client) = dev("queues: [{name: q}]").await;
    let reminder = Message::new("reminder").dedup_id("d");
    let id = client.send("q", reminder.clone()).await.unwrap().id;
    assert_eq!(client.cancel_with_outcome("q", id).await.unwrap().outcome(), Outcome::Withdrawn);
    let repeat = client.send("q", reminder.clone()).await.unwrap();
    assert!(repeat.duplicate && repeat.cancelled);
    assert!(client.cancel_and_forget("q", repeat.id).await.unwrap().forgotten);
    client.send("q", reminder).await.unwrap();
    let id = take(&client, "q").await.id;
    assert_eq!(client.cancel_with_outcome("q", id).await.unwrap().outcome(), Outcome::WhenLockEnds);
}

#[tokio::test]
async fn a_receipt_says_that_a_copy_is_dead_or_that_its_key_was_overridden() {
    let (_cluster, client) = dev("queues: [{name: q, orderBy: account, filter: {to: q}}]").await;
    let publisher = client.publisher();
    let flags = |receipts: Vec<v1::Receipt>| (receipts[0].dead, receipts[0].key_overridden);
    let keyless = Message::new("").property("to", "q");
    let overridden = keyless.clone().key("a").property("account", "b");
    assert_eq!(flags(publisher.send(keyless).await.unwrap()), (true, false));
    assert_eq!(flags(publisher.send(overridden).await.unwrap()), (false, true));
}
