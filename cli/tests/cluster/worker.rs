//! The client's worker loop.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use inorder_client::{Done, ErrorKind, Failure, Interrupt, Message, v1};
use inorder_testkit::{queueset, within};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::support::*;

const QUICK_RETRY: &str = "queues: [{name: q, backoff: {initial: 1ms, max: 1ms}}, {name: out}]";

/// Handlers wait at it until the test lets them through.
fn gate() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(0))
}

#[tokio::test]
async fn handlers_fill_the_concurrency_limit_and_never_pass_it() {
    let (_cluster, client) = dev("queues: [{name: q}]").await;
    client.send_all("q", numbers(1..=300)).await.unwrap();
    let (journal, gate, running) = (Journal::new(), gate(), Arc::new(AtomicUsize::new(0)));
    let worker = client.worker("q").concurrency(5).prefetch(3).consumer("me");
    let worker = Running::start(worker.handler(handler!([journal, gate, running] job {
        journal.push((running.fetch_add(1, SeqCst) + 1, job.id));
        gate.acquire().await?.forget();
        tokio::task::yield_now().await;
        running.fetch_sub(1, SeqCst);
        Ok(())
    })));
    let first = journal.reach(5).await[0].1;
    assert_eq!(count(&client, "q").await.locked, 8);
    assert_eq!(client.get("q", first).await.unwrap().consumer, "me");
    gate.add_permits(300);
    emptied(&client, "q").await;
    worker.stop().await;
    assert_eq!(journal.len(), 300);
    assert_eq!(journal.entries().iter().map(|entry| entry.0).max(), Some(5));
}

#[tokio::test]
async fn a_large_worker_settles_a_lone_message_and_fills_its_room_through_several_polls() {
    let (_cluster, client) = dev("queues: [{name: q}]").await;
    let (journal, gate) = (Journal::new(), gate());
    let worker = client.worker("q").concurrency(70).handler(handler!([journal, gate] job {
        journal.push(job.id);
        gate.acquire().await?.forget();
        Ok(())
    }));
    let worker = Running::start(worker);
    gate.add_permits(1);
    client.send("q", "lone").await.unwrap();
    emptied(&client, "q").await;
    client.send_all("q", numbers(1..=200)).await.unwrap();
    journal.reach(71).await;
    assert_eq!(count(&client, "q").await.locked, 70);
    gate.add_permits(200);
    emptied(&client, "q").await;
    worker.stop().await;
    assert_eq!(journal.len(), 201);
}

#[tokio::test]
async fn an_error_or_a_panic_uses_an_attempt_and_a_release_does_not() {
    let (_cluster, client) = dev(QUICK_RETRY).await;
    client.send("q", "not a number").await.unwrap();
    let journal = Journal::new();
    let worker = Running::start(client.worker("q").handler(handler!([journal] job {
        journal.push(format!("{} {}", job.attempt, job.last_error));
        match journal.len() {
            1 => Err(Failure::release()),
            2 => Ok(job.text()?.parse::<u32>().map(drop)?),
            3 => panic!("on purpose"),
            4 => Err(Failure::retry_after("later", Duration::from_millis(5))),
            _ => Err(Failure::reject("hopeless")),
        }
    })));
    counts_reach(&client, "q", |counts| counts.dead == 1).await;
    worker.stop().await;
    let seen = [
        "1 ",
        "1 ",
        "2 invalid digit found in string",
        "3 the handler panicked: on purpose",
        "4 later",
    ];
    assert_eq!(journal.entries(), seen);
}

#[tokio::test]
async fn locks_are_renewed_for_a_slow_handler_and_for_what_waits_behind_it() {
    let (_cluster, client) = dev("queues: [{name: q, maxAttempts: 1}]").await;
    client.send_all("q", ["slow", "prefetched"]).await.unwrap();
    let (journal, lock) = (Journal::new(), Duration::from_secs(4));
    let worker = client.worker("q").prefetch(1).lock_duration(lock);
    let worker = Running::start(worker.handler(handler!([journal] job {
        if job.text()? == "slow" {
            sleep(lock + Duration::from_secs(1)).await;
        }
        journal.push((text(&job), job.interrupt()));
        Ok(())
    })));
    assert_eq!(emptied(&client, "q").await.dead, 0);
    worker.stop().await;
    assert_eq!(journal.entries(), [("slow".into(), None), ("prefetched".into(), None)]);
}

#[tokio::test]
async fn a_handler_is_told_of_a_cancel_and_of_a_lost_lock() {
    let (_cluster, client) = dev("queues: [{name: q, backoff: {initial: 1h, max: 1h}}]").await;
    let receipts = client.send_all("q", ["cancelled", "lost"]).await.unwrap();
    let (started, told) = (Journal::new(), Journal::new());
    let worker =
        Running::start(client.worker("q").concurrency(2).handler(handler!([started, told] job {
            started.push(job.clone());
            let interrupt = job.interrupted().await;
            told.push((text(&job), interrupt));
            Err::<(), _>("stopped early".into())
        })));
    let jobs = started.reach(2).await;
    client.cancel("q", receipts[0].id).await.unwrap();
    client.settle(jobs[1].abandon("taken away")).await.unwrap();
    let told = told.reach(2).await;
    assert!(told.contains(&("cancelled".into(), Interrupt::Cancelled)), "{told:?}");
    assert!(told.contains(&("lost".into(), Interrupt::LockLost)), "{told:?}");
    worker.stop().await;
    assert_eq!(client.get("q", receipts[0].id).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(client.get("q", receipts[1].id).await.unwrap().last_error, "taken away");
}

#[tokio::test]
async fn a_handler_is_told_when_its_lock_runs_out_with_the_sidecar_out_of_reach() {
    let (cluster, client) = dev("queues: [{name: q, lockDuration: 1s, maxAttempts: 0}]").await;
    client.send("q", "1").await.unwrap();
    let (journal, gate) = (Journal::new(), gate());
    let worker = Running::start(client.worker("q").handler(handler!([journal, gate] job {
        journal.push(job.clone());
        let _ = gate.acquire().await;
        Ok(())
    })));
    let job = journal.reach(1).await.remove(0);
    cluster.node(0).freeze();
    assert_eq!(within("the interrupt", job.interrupted()).await, Interrupt::LockLost);
    cluster.node(0).thaw();
    gate.close();
    emptied(&client, "q").await;
    worker.stop().await;
}

#[tokio::test]
async fn stopping_releases_what_has_not_started_and_finishes_what_has() {
    let (_cluster, client) = dev("queues: [{name: q, lockDuration: 1h}]").await;
    client.send_all("q", numbers(1..=5)).await.unwrap();
    let (journal, gate) = (Journal::new(), gate());
    let worker =
        Running::start(client.worker("q").prefetch(4).handler(handler!([journal, gate] job {
            journal.push(text(&job));
            gate.acquire().await?.forget();
            Ok(())
        })));
    journal.reach(1).await;
    let stopping = worker.stop();
    assert_eq!(counts_reach(&client, "q", |counts| counts.ready == 4).await.locked, 1);
    gate.add_permits(5);
    stopping.await;
    assert_eq!(journal.entries(), ["1"]);
    let left = client.receive("q", 9, NO_WAIT).await.unwrap();
    assert_eq!(left.iter().map(|it| it.attempt).collect::<Vec<_>>(), [1; 4]);
}

#[tokio::test]
async fn a_worker_outlives_its_sidecar_and_runs_nothing_twice() {
    let (cluster, client) = dev("queues: [{name: q, order: Strict, lockDuration: 1h}]").await;
    client.send_all("q", numbers(1..=300)).await.unwrap();
    let journal = Journal::new();
    let worker =
        Running::start(client.worker("q").concurrency(3).handler(handler!([journal] job {
            journal.push(text(&job));
            Ok(())
        })));
    for done in [20, 100] {
        journal.reach(done).await;
        cluster.node(0).restart().await;
    }
    journal.reach(300).await;
    emptied(&client, "q").await;
    worker.stop().await;
    assert_eq!(journal.entries(), numbers(1..=300));
}

#[tokio::test]
async fn what_a_handler_sends_is_stored_with_its_completion_or_not_at_all() {
    let (_cluster, client) = dev(QUICK_RETRY).await;
    let receipts = client.send_all("q", ["out", "misspelt"]).await.unwrap();
    let worker = Running::start(client.worker("q").concurrency(4).handler(handler!([] job {
        Ok(Done::new().send("out", text(&job)).send(job.text()?, "second"))
    })));
    assert_eq!(emptied(&client, "q").await.dead, 1);
    worker.stop().await;
    assert_eq!(drain(&client, "out").await, ["out", "second"]);
    assert!(client.get("q", receipts[1].id).await.unwrap().last_error.contains("misspelt"));
}

#[tokio::test]
async fn a_wrapped_failure_settles_the_message_and_shows_its_cause() {
    let (_cluster, client) = dev("queues: [{name: q, backoff: {initial: 1h, max: 1h}}]").await;
    let id = client.send("q", "").await.unwrap().id;
    let worker = Running::start(client.worker("q").handler(handler!([] _job {
        let declined = Failure::reject("the card was declined").into_error();
        Err::<(), _>(anyhow::Error::new(declined).context("charging").into())
    })));
    let entry = client.wait_for("q", id, LONG_WAIT).await.unwrap();
    assert_eq!(
        (entry.state(), &*entry.last_error),
        (v1::State::Dead, "charging: the card was declined")
    );
    worker.stop().await;
}

#[tokio::test]
async fn a_result_that_is_refused_fails_its_own_attempt_and_no_other() {
    let (_cluster, client) = dev("workflows: [{name: w, order: PerKey, maxAttempts: 1}]").await;
    let sizes = [1, 3 << 20, 1, 5 << 20, 1];
    let messages =
        (0..).zip(sizes).map(|(n, size)| Message::new(size.to_string()).key(n.to_string()));
    let receipts = client.send_all("w", messages).await.unwrap();
    let worker = Running::start(client.worker("w").concurrency(5).handler(handler!([] job {
        Ok(vec![0; job.text()?.parse()?])
    })));
    for (receipt, size) in receipts.iter().zip(sizes) {
        let entry = client.wait_for("w", receipt.id, LONG_WAIT).await.unwrap();
        let refused = entry.last_error.contains("the handler's result was refused");
        let expected =
            if size == 1 { (v1::State::Succeeded, false) } else { (v1::State::Blocked, true) };
        assert_eq!((entry.state(), refused), expected, "{size}: {}", entry.last_error);
    }
    worker.stop().await;
}

#[tokio::test]
async fn a_worker_for_an_unknown_queue_fails_unless_it_is_to_wait() {
    let (cluster, client) = dev("queues: [{name: other}]").await;
    let worker = || client.worker("q").handler(handler!([] _job { Ok(()) }));
    let patient = Running::start(worker().wait_for_queue());
    let error = within("the refusal", worker().run_until(std::future::pending::<()>())).await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::NotFound);
    cluster.apply(&queueset("queues: [{name: q}]")).await;
    client.send("q", "1").await.unwrap();
    emptied(&client, "q").await;
    patient.stop().await;

    for unusable in [client.worker("q"), worker().concurrency(0)] {
        assert_eq!(unusable.run().await.unwrap_err().kind(), ErrorKind::Invalid);
    }
}
