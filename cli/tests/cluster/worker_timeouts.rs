//! A `timeout` bounds a handler's work, and nothing else.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use inorder_client::v1;
use tokio::time::sleep;

use crate::support::*;

#[tokio::test]
async fn a_handler_that_outlasts_the_timeout_is_dropped_and_uses_an_attempt() {
    let spec = "queues: [{name: q, timeout: 1s, maxAttempts: 2, backoff: {initial: 1ms}}]";
    let (_cluster, client) = dev(spec).await;
    let id = client.send("q", "").await.unwrap().id;
    let journal = Journal::new();
    let worker = Running::start(client.worker("q").handler(handler!([journal] job {
        let alive = Arc::new(());
        journal.push((job.timeout(), Arc::downgrade(&alive)));
        pending::<()>().await;
        Ok(())
    })));
    let entry = client.wait_for("q", id, LONG_WAIT).await.unwrap();
    assert_eq!(entry.state(), v1::State::Dead);
    assert!(entry.last_error.to_lowercase().contains("timed out"), "{}", entry.last_error);
    worker.stop().await;
    let seen = journal.entries().into_iter().map(|(timeout, alive)| (timeout, alive.upgrade()));
    assert_eq!(seen.collect::<Vec<_>>(), vec![(Some(Duration::from_secs(1)), None); 2]);
}

/// Together the handlers take longer than the timeout, and each takes less than half of it.
#[tokio::test]
async fn time_spent_behind_other_messages_does_not_count() {
    let (_cluster, client) = dev("
queues:
  - {name: prefetched, timeout: 4s, maxAttempts: 1}
  - {name: run, order: Strict, timeout: 4s, maxAttempts: 1, onExhausted: DeadLetter}
")
    .await;
    let work = async |queue, worker: inorder_client::Worker| {
        client.send_all(queue, numbers(1..=3)).await.unwrap();
        let worker = Running::start(worker.handler(handler!([] _job {
            sleep(Duration::from_millis(1_700)).await;
            Ok(())
        })));
        assert_eq!(emptied(&client, queue).await.dead, 0, "{queue}");
        worker.stop().await;
    };
    tokio::join!(
        work("prefetched", client.worker("prefetched").prefetch(2)),
        work("run", client.worker("run").max_per_key(3)),
    );
}
