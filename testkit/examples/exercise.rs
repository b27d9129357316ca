//! Puts an `inorder` through everyday work, so that the compiler learns which of its code is hot.
//!
//! What is left out here is compiled for size, so a new feature that messages pass through belongs here.

use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use inorder_client::{Client, Delivery, Done, Failure, Job, Message, Worker};
use inorder_testkit::{Cluster, Node, queueset, until};
use serde_json::json;

const QUEUESET: &str = "
storage: {size: 10Gi}
queues:
- {name: emails, order: BestEffort}
- {name: accounts, order: PerKey}
- {name: tenants, order: BestEffort, groups: {by: tenant}, indexBy: [order]}
- {name: ledger, order: Strict}
workflows:
- {name: orders, order: PerKey, filter: {type: order}, steps: [{name: reserve}, {name: charge}]}
";

#[tokio::main]
async fn main() {
    let (binary, works) = match &Vec::from_iter(std::env::args())[1..] {
        [binary, stage] if stage == "rest" || stage == "work" => (binary.clone(), stage == "work"),
        _ => panic!("usage: exercise BINARY rest|work"),
    };
    for builder in [Cluster::builder(&binary), Cluster::builder(&binary).secured()] {
        let cluster = builder.queueset(queueset(QUEUESET)).start().await;
        for node in [cluster.leader().await, cluster.follower().await, cluster.add_proxy().await] {
            node.wait_ready().await;
            if works {
                in_batches(&node.client()).await;
                call_by_call(&node.client()).await;
                through_doors(&cluster, &node).await;
                to_subscriptions(&node.client()).await;
            }
            node.metrics().await;
        }
        // A process saves its counts as it exits.
        for node in cluster.nodes().iter().rev() {
            assert!(node.terminate().await.success());
        }
    }
}

fn message(number: u32) -> Message {
    let bytes = if number.is_multiple_of(200) { 30_000 } else { number * 37 % 1500 };
    let message = Message::new(vec![b'x'; bytes as usize]);
    match number % 20 {
        0 => message.dedup_id(format!("id-{number}")),
        1 => message.delay(Duration::from_millis(50)),
        2 => message.ttl(Duration::from_secs(600)),
        3 | 4 => message.property("order", number.to_string()),
        _ => message,
    }
}

fn keyed(number: u32) -> Message {
    message(number).key(format!("customer-{}", number % 3000))
}

async fn handle(job: Job) -> Result<Done, Failure> {
    match job.id % 50 {
        0 if job.attempt == 1 => Err(Failure::retry_after("not yet", Duration::ZERO)),
        1 if !job.key().is_empty() => Ok(Done::new().key_state("seen")),
        2 if job.queue == "accounts" => Ok(Done::new().send("emails", "a receipt")),
        _ if job.step() == "reserve" => Ok(Done::new().output("reserved")),
        _ => Ok(Done::new()),
    }
}

/// Works while `filling` goes on, and then until the queue is empty.
async fn drain(client: &Client, queue: &str, worker: Worker, filling: impl Future) {
    let emptied = async {
        filling.await;
        until(queue, || async { client.count(queue).await.unwrap().total == 0 }).await;
    };
    worker.handler(handle).run_until(emptied).await.unwrap();
}

async fn fill(client: &Client, queue: &str, count: u32, message: fn(u32) -> Message) {
    let producer = client.producer(queue);
    let sends = stream::iter(0..count).map(|number| producer.send(message(number)));
    sends.buffered(500).try_for_each(async |_| Ok(())).await.unwrap();
}

async fn in_batches(client: &Client) {
    let busy = |queue| client.worker(queue).concurrency(400);
    drain(client, "accounts", busy("accounts"), fill(client, "accounts", 8000, keyed)).await;
    drain(client, "emails", busy("emails"), fill(client, "emails", 40_000, message)).await;
    let of_tenant = |number| message(number).property("tenant", (number % 100).to_string());
    drain(client, "tenants", busy("tenants"), fill(client, "tenants", 5000, of_tenant)).await;

    // A backlog, which goes to disk and comes back.
    fill(client, "ledger", 15_000, message).await;
    drain(client, "ledger", client.worker("ledger").max_per_key(100), async {}).await;

    let publisher = client.publisher();
    let orders = (0..3000).map(|number| publisher.send(keyed(number).property("type", "order")));
    drain(client, "orders", busy("orders"), join_all(orders)).await;
}

async fn call_by_call(client: &Client) {
    drain(client, "ledger", client.worker("ledger"), fill(client, "ledger", 1500, message)).await;
    let round = async |number: usize| {
        client.send("emails", vec![b'x'; number % 1500]).await.unwrap();
        let taken = client.receive("emails", 1, Duration::from_secs(1)).await.unwrap();
        client.settle_all(taken.iter().map(Delivery::complete)).await.unwrap();
    };
    stream::iter(0..300).for_each(round).await;
    // Far more at once than the client keeps streams for, so that most are unary calls.
    stream::iter(0..6000).for_each_concurrent(300, round).await;
}

async fn through_doors(cluster: &Cluster, node: &Node) {
    let (doors, body) = (node.doors(), "x".repeat(700));
    let round = async |_| {
        doors.post("/v1/queues/emails/messages", &[], Bytes::from(body.clone())).await.unwrap();
        let sent = json!({"QueueUrl": "emails", "MessageBody": body});
        doors.sqs("SendMessage", sent.to_string()).await.unwrap();
        let taken = doors.sqs("ReceiveMessage", r#"{"QueueUrl": "emails"}"#).await.unwrap();
        let handle = &taken["Messages"][0]["ReceiptHandle"];
        let deleted = json!({"QueueUrl": "emails", "ReceiptHandle": handle});
        doors.sqs("DeleteMessage", deleted.to_string()).await.unwrap();
    };
    stream::iter(0..1500).for_each_concurrent(30, round).await;
    let (client, mut pusher) =
        (node.client(), cluster.push(node, "emails", 30, |_, _| ()).await.unwrap());
    until("the pushes", || async { client.count("emails").await.unwrap().total == 0 }).await;
    assert!(pusher.terminate().await.success());
}

async fn to_subscriptions(client: &Client) {
    let subscribe = async |number| {
        client.subscribe(&format!("reader-{number}"), [("type", "news")]).await.unwrap()
    };
    for readers in [0..200, 200..1000] {
        join_all(readers.map(subscribe)).await;
        for _ in 0..10 {
            client.publish(Message::new("today").property("type", "news")).await.unwrap();
        }
    }
}
