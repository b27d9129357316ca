//! What a small tenant waits behind a large one, and what groups cost.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::TryFutureExt;
use inorder_client::{Job, Message};
use inorder_testkit::queueset;
use tokio::sync::mpsc;

use super::{Lab, W1, fill, rests, start};
use crate::load::{CLIENTS, PATIENCE, empties, flood_from_all};
use crate::report::Figures;
use crate::systems::clients::Style;
use crate::systems::{QUEUE, System, consumer};
use crate::tally::Tally;

const SMALL_MESSAGES: usize = 100;
const HANDLERS: usize = 8;

pub async fn sharing(lab: &Lab<'_>) -> Result<Figures> {
    let (waits, count) = (small_tenant_waits(lab).await?, lab.plan.backlog as usize);
    Ok(vec![
        ("small_tenant_wait_median_ms".into(), waits[waits.len() / 2]),
        ("small_tenant_wait_longest_ms".into(), waits[waits.len() - 1]),
        ("million_keys".into(), fill_and_drain(lab, Style::Keyed(count)).await?),
        ("million_groups".into(), fill_and_drain(lab, Style::Grouped(count)).await?),
    ])
}

/// From each send to its handler, in milliseconds and in order, while handlers of 5 ms work off a backlog.
async fn small_tenant_waits(lab: &Lab<'_>) -> Result<Vec<f64>> {
    let spec = format!("queues: [{{name: {QUEUE}, groups: {{by: tenant}}}}]");
    let cluster = lab.builder().queueset(queueset(&spec)).start().await;
    let (client, of) =
        (cluster.leader().await.client(), |it| Message::new(it).property("tenant", it));
    fill(&client, 0..lab.plan.backlog, |_| of("large")).await?;
    rests(&cluster).await?;
    let (arrived, mut arrivals) = mpsc::unbounded_channel();
    let worker = client.worker(QUEUE).concurrency(HANDLERS).handler(move |job: Job| {
        if job.body().as_ref() == b"small" {
            _ = arrived.send(Instant::now());
        }
        async {
            tokio::time::sleep(Duration::from_millis(5)).await;
            Ok(())
        }
    });
    let _worker = consumer(worker.run_until(std::future::pending::<()>()).err_into());
    let mut waits = Vec::new();
    for _ in 0..SMALL_MESSAGES {
        let sent = Instant::now();
        client.send(QUEUE, of("small")).await?;
        let arrival = arrivals.recv().await.context("the worker has ended")?;
        waits.push((arrival - sent).as_secs_f64() * 1e3);
    }
    waits.sort_by(f64::total_cmp);
    Ok(waits)
}

/// Messages a second, each of a key of its own. All are stored before the first is received.
async fn fill_and_drain(lab: &Lab<'_>, style: Style) -> Result<f64> {
    let ((system, leader), tally) = (start(lab.builder(), W1, style).await?, Tally::new());
    let began = Instant::now();
    flood_from_all(&system, leader, &tally, || tally.sent() < lab.plan.backlog).await?;
    let mut consumers = Vec::new();
    for _ in 0..CLIENTS {
        consumers.push(system.consume(leader, tally.clone()).await?);
    }
    tally.all_arrive(5 * PATIENCE).await?;
    empties(&system, leader, &tally).await?;
    Ok(tally.sent() as f64 / began.elapsed().as_secs_f64())
}
