//! Whether time and memory stay flat as backlogs, bodies and waiters grow.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use inorder_client::{Client, Delivery};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{Lab, W1, rests, start};
use crate::load::{CLIENTS, flood_from_all};
use crate::process;
use crate::report::Figures;
use crate::systems::clients::Style;
use crate::systems::{QUEUE, System};
use crate::tally::Tally;
use crate::workloads::flow;

/// How many messages are timed at each depth.
const SAMPLE: u64 = 100_000;

pub async fn backlogs(lab: &Lab<'_>) -> Result<Figures> {
    let (system, leader) = start(lab.builder(), W1, Style::Plain).await?;
    let (tally, mut figures) = (Tally::of_size(64), Figures::new());
    let micros_each = |began: Instant| began.elapsed().as_secs_f64() * 1e6 / SAMPLE as f64;
    for depth in [lab.plan.backlog / 10, lab.plan.backlog, lab.plan.backlog * 10] {
        let fill = async |to| flood_from_all(&system, leader, &tally, || tally.sent() < to).await;
        fill(tally.arrived() + depth).await?;
        rests(&system.cluster).await?;
        let began = Instant::now();
        fill(tally.sent() + SAMPLE).await?;
        figures.push((format!("backlog_{depth}_send_us"), micros_each(began)));
        rests(&system.cluster).await?;
        let began = Instant::now();
        let share = SAMPLE / CLIENTS as u64;
        try_join_all((0..CLIENTS).map(|_| complete(system.client(leader), &tally, share))).await?;
        figures.push((format!("backlog_{depth}_consume_us"), micros_each(began)));
        figures.push((format!("backlog_{depth}_rss_mib"), process::rss_mib(&system.pids()?)?));
        ensure!(system.depth(leader).await? == depth, "the backlog is not {depth} deep");
    }
    Ok(figures)
}

async fn complete(client: Client, tally: &Tally, mut left: u64) -> Result<()> {
    while left > 0 {
        let deliveries = client.receive(QUEUE, left.min(250) as u32, Duration::ZERO).await?;
        ensure!(!deliveries.is_empty(), "the backlog gave nothing");
        deliveries.iter().for_each(|delivery| tally.arrive(delivery.body()));
        client.settle_all(deliveries.iter().map(Delivery::complete)).await?;
        left -= deliveries.len() as u64;
    }
    Ok(())
}

pub async fn bodies(lab: &Lab<'_>) -> Result<Figures> {
    let mut figures = Figures::new();
    for bytes in [64, 1 << 10, 16 << 10, 256 << 10, 1 << 20] {
        let flow = lab.flow(W1, Style::Plain, Tally::of_size(bytes)).await?;
        figures.push((format!("body_{bytes}_throughput"), flow.rate));
        figures.push((format!("body_{bytes}_rss_mib"), flow.rss_mib));
    }
    Ok(figures)
}

pub async fn idle_polls(lab: &Lab<'_>) -> Result<Figures> {
    let (system, leader) = start(lab.builder(), W1, Style::Plain).await?;
    let mut polls = JoinSet::new();
    for client in (0..100).map(|_| system.client(leader)) {
        for client in std::iter::repeat_n(client, 10) {
            polls.spawn(async move { client.receive("other", 1, Duration::from_secs(3600)).await });
        }
    }
    sleep(lab.plan.warm_up).await;
    let pids = system.pids()?;
    let busiest = process::cpu_percent(&pids[leader..=leader], lab.plan.measure).await?;
    let rss = process::rss_mib(&pids)?;
    let beside = flow(&system, leader, &lab.plan, W1, Tally::new()).await?;
    ensure!(polls.try_join_next().is_none(), "a poll of an empty queue ended");
    Ok(vec![
        ("idle_polls_leader_cpu_percent".into(), busiest),
        ("idle_polls_rss_mib".into(), rss),
        ("idle_polls_throughput".into(), beside.rate),
    ])
}
