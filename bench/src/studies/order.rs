//! What order costs.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use inorder_client::{Job, Message, Worker};
use inorder_testkit::queueset;
use tokio::task::spawn_blocking;

use super::{Lab, rests, start};
use crate::load::{PATIENCE, WINDOW, flood};
use crate::report::Figures;
use crate::systems::clients::Style;
use crate::systems::{Consumer, QUEUE, Shape, System, consumer};
use crate::tally::Tally;

const KEYS: usize = 10_000;

fn run(worker: Worker) -> Consumer {
    consumer(worker.run_until(std::future::pending::<()>()).err_into())
}

pub async fn keys(lab: &Lab<'_>) -> Result<Figures> {
    let (shape, keyed) = (Shape::Concurrent { consumers: 32 }, Tally::new());
    let best_effort = lab.flow(shape, Style::Plain, Tally::new()).await?;
    let per_key = lab.flow(shape, Style::Keyed(KEYS), keyed.clone()).await?;
    keyed.check_order_of_keys()?;
    Ok(vec![
        ("throughput_best_effort".into(), best_effort.rate),
        ("throughput_per_key".into(), per_key.rate),
    ])
}

pub async fn consumers(lab: &Lab<'_>) -> Result<Figures> {
    let mut figures = Figures::new();
    let shapes =
        [("best_effort", Shape::Concurrent { consumers: 1 }), ("strict", Shape::OneInFlight)];
    for (order, shape) in shapes {
        for count in [1, 4, 16, 64] {
            let rate = drain_rate(lab, shape, count).await?;
            figures.push((format!("consumers_{order}_{count}"), rate));
        }
    }
    Ok(figures)
}

/// Each consumer has a connection, takes one message at a time, and spends 1 ms on it.
async fn drain_rate(lab: &Lab<'_>, shape: Shape, consumers: u64) -> Result<f64> {
    let (system, leader) = start(lab.builder(), shape, Style::Plain).await?;
    let (tally, time) = (Tally::new(), lab.plan.ordered / 2);
    let at_once = if shape == Shape::OneInFlight { 1 } else { consumers.min(20) };
    let enough = at_once * time.as_millis() as u64;
    flood(system.publisher(leader).await?, &tally, || tally.sent() < enough).await?;
    rests(&system.cluster).await?;
    let work = |_| {
        let tally = tally.clone();
        run(system.client(leader).worker(QUEUE).handler(move |job: Job| {
            tally.arrive(job.body());
            // tokio's own sleep would round this up to 2 ms.
            spawn_blocking(|| std::thread::sleep(Duration::from_millis(1))).err_into()
        }))
    };
    let _workers: Vec<_> = (0..consumers).map(work).collect();
    tokio::time::sleep(time).await;
    ensure!(tally.arrived() < enough, "the consumers ran out of messages");
    if shape == Shape::OneInFlight {
        tally.check_order()?;
    }
    Ok(tally.arrived() as f64 / time.as_secs_f64())
}

pub async fn workflows(lab: &Lab<'_>) -> Result<Figures> {
    const INSTANCES: usize = 100_000;
    let (seconds, tally) = activate(lab, "order: Strict, steps: [{name: last}]", 1000).await?;
    tally.check_order()?;
    let steps = "order: PerKey, steps: [{name: first}, {name: second}, {name: last}]";
    let (keyed_seconds, tally) = activate(lab, steps, INSTANCES).await?;
    tally.check_order_of_keys()?;
    Ok(vec![
        ("activations_1000_s".into(), seconds),
        ("three_step_workflows".into(), INSTANCES as f64 / keyed_seconds),
    ])
}

/// Seconds from the first notification to the last instance's last step.
async fn activate(lab: &Lab<'_>, workflow: &str, count: usize) -> Result<(f64, Tally)> {
    let spec = format!("workflows: [{{name: flow, filter: {{type: go}}, {workflow}}}]");
    let cluster = lab.builder().queueset(queueset(&spec)).start().await;
    let (leader, tally) = (cluster.leader().await, Tally::new());
    let seen = tally.clone();
    let worker = leader.client().worker("flow").concurrency(4 * WINDOW).handler(move |job: Job| {
        if job.step() == "last" {
            seen.arrive_with_key(job.key(), job.body());
        }
        async { Ok(()) }
    });
    let (_worker, publisher, began) = (run(worker), leader.client().publisher(), Instant::now());
    let publish = |number| {
        let notification = Message::new(tally.payload(None)).property("type", "go");
        publisher.send(notification.key(format!("key-{}", number % KEYS))).map_ok(drop)
    };
    stream::iter(0..count).map(publish).buffered(4 * WINDOW).try_collect::<()>().await?;
    tally.all_arrive(PATIENCE).await?;
    Ok((began.elapsed().as_secs_f64(), tally))
}
