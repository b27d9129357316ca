//! The workloads, W1 to W5. They know nothing of the system that they run on.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryFutureExt};
use rustix::process::Signal;
use tokio::time::{sleep, timeout};

use crate::load::{CLIENTS, PATIENCE, empties, flood, flood_from_all};
use crate::metronome::Metronome;
use crate::process;
use crate::report::Figures;
use crate::systems::{Name, Shape, System};
use crate::tally::Tally;

/// A system that cannot store the backlog in this time is measured with what it has.
const FILL_TIME_MAX: Duration = Duration::from_secs(120);

pub struct Plan {
    pub warm_up: Duration,
    pub measure: Duration,
    pub ordered: Duration,
    pub before_fault: Duration,
    pub settle_idle: Duration,
    pub settle_backlog: Duration,
    pub backlog: u64,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Workload {
    /// W1.
    Throughput,
    /// W1 with 16 KiB payloads.
    #[value(name = "throughput-16k")]
    Throughput16k,
    /// W1 with one message in each call.
    ThroughputUnary,
    /// W2.
    Latency,
    /// W3.
    Ordered,
    /// W3 with runs; inorder only.
    OrderedRuns,
    /// W4 with SIGKILL.
    Kill,
    /// W4 with SIGSTOP.
    Freeze,
    /// W5.
    Backlog,
}

impl Workload {
    pub fn applies_to(self, name: Name) -> bool {
        match self {
            Self::OrderedRuns => name.is_inorder(),
            Self::Kill | Self::Freeze | Self::Backlog => name != Name::Bare,
            _ => true,
        }
    }

    pub fn allows_batches(self) -> bool {
        !matches!(self, Self::ThroughputUnary)
    }

    pub fn shape(self) -> Shape {
        match self {
            Self::Throughput | Self::Throughput16k | Self::ThroughputUnary => {
                Shape::Concurrent { consumers: CLIENTS }
            }
            Self::Ordered => Shape::OneInFlight,
            Self::OrderedRuns => Shape::Runs,
            _ => Shape::Concurrent { consumers: 1 },
        }
    }

    pub async fn run(self, system: &dyn System, plan: &Plan) -> Result<Figures> {
        system.create().await?;
        let leader = system.leader().await?;
        let flow = |tally| flow(system, leader, plan, self.shape(), tally);
        let figures = match self {
            Self::Throughput => {
                let flow = flow(Tally::new()).await?;
                vec![
                    ("throughput", flow.rate),
                    ("cpu_us", flow.cpu_micros),
                    ("bytes_written", flow.disk_bytes),
                ]
            }
            Self::Throughput16k => {
                vec![("throughput_16k", flow(Tally::of_size(16 << 10)).await?.rate)]
            }
            Self::ThroughputUnary => vec![("throughput_unary", flow(Tally::new()).await?.rate)],
            Self::Latency => latency(system, leader, plan).await?,
            Self::Ordered => vec![("ordered", ordered(system, leader, plan, 12_000).await?)],
            Self::OrderedRuns => {
                vec![("ordered_runs", ordered(system, leader, plan, 100_000).await?)]
            }
            Self::Kill => vec![("kill_gap_s", gap(system, leader, plan, Signal::KILL).await?)],
            Self::Freeze => vec![("freeze_gap_s", gap(system, leader, plan, Signal::STOP).await?)],
            Self::Backlog => backlog(system, leader, plan).await?,
        };
        Ok(figures.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

type Taken = Vec<(&'static str, f64)>;

/// Messages a second, and what each cost all nodes together.
pub struct Flow {
    pub rate: f64,
    pub cpu_micros: f64,
    pub disk_bytes: f64,
    /// Of the largest node, at the end.
    pub rss_mib: f64,
}

/// W1.
pub async fn flow(
    system: &dyn System,
    node: usize,
    plan: &Plan,
    shape: Shape,
    tally: Tally,
) -> Result<Flow> {
    let (pids, leader) = (system.pids()?, system.leader().await?);
    let consumers = if let Shape::Concurrent { consumers } = shape { consumers } else { 1 };
    let _consumers =
        try_join_all((0..consumers).map(|_| system.consume(node, tally.clone()))).await?;
    let publish_for = async |time| {
        let began = Instant::now();
        flood_from_all(system, node, &tally, || began.elapsed() < time).await?;
        empties(system, node, &tally).await.map(|()| began.elapsed())
    };
    publish_for(plan.warm_up).await?;
    let warm_up = tally.sent();
    let (cpu, written) = (process::cpu_time(&pids)?, process::bytes_written(&pids)?);
    let elapsed = publish_for(plan.measure).await?;
    ensure!(system.leader().await? == leader, "the leader changed under load");
    let messages = (tally.sent() - warm_up) as f64;
    Ok(Flow {
        rate: messages / elapsed.as_secs_f64(),
        cpu_micros: (process::cpu_time(&pids)? - cpu).as_secs_f64() * 1e6 / messages,
        disk_bytes: (process::bytes_written(&pids)? - written) / messages,
        rss_mib: process::rss_mib(&pids)?,
    })
}

async fn latency(system: &dyn System, node: usize, plan: &Plan) -> Result<Taken> {
    let tally = Tally::new();
    let _consumer = system.consume(node, tally.clone()).await?;
    let mut publisher = system.publisher(node).await?;
    let mut confirmations = tokio::task::JoinSet::new();
    let counted_from = Instant::now() + plan.warm_up;
    let mut ticks = Metronome::start(Duration::from_millis(1))?;
    while let due = ticks.tick().await?
        && due < counted_from + plan.measure
    {
        confirmations
            .spawn(publisher.publish(tally.payload((due >= counted_from).then_some(due))).await?);
    }
    empties(system, node, &tally).await?;
    confirmations.join_all().await.into_iter().collect::<Result<()>>()?;
    Ok(vec![("p50_ms", tally.latency_ms(50)), ("p99_ms", tally.latency_ms(99))])
}

/// `rate_max` sizes the backlog; a consumer that empties it early is timed until then.
async fn ordered(system: &dyn System, node: usize, plan: &Plan, rate_max: u64) -> Result<f64> {
    let (tally, filling) = (Tally::new(), Instant::now());
    let wanted = rate_max * plan.ordered.as_secs();
    let go_on = || tally.sent() < wanted && filling.elapsed() < Duration::from_secs(30);
    flood(system.publisher(node).await?, &tally, go_on).await?;
    let _consumer = system.consume(node, tally.clone()).await?;
    let began = Instant::now();
    if let Ok(ended) = timeout(plan.ordered, tally.all_arrive(PATIENCE)).await {
        ended?;
    }
    tally.check_order()?;
    Ok(tally.arrived() as f64 / began.elapsed().as_secs_f64())
}

/// From the signal to the first confirmation of a message that was sent after it. Every message that
/// is confirmed must arrive.
async fn gap(system: &dyn System, leader: usize, plan: &Plan, signal: Signal) -> Result<f64> {
    let (tally, follower) = (Tally::new(), (leader + 1) % 3);
    let _consumer = system.consume(follower, tally.clone()).await?;
    let mut publisher = system.publisher(follower).await?;
    let mut publish = async || {
        let (payload, tally) = (tally.payload(None), tally.clone());
        let confirmation = publisher.publish(payload.clone()).await?;
        anyhow::Ok(tokio::spawn(confirmation.map_ok(move |()| tally.confirm(&payload))))
    };
    // Not in step with any heartbeat.
    let fault_at = Instant::now() + plan.before_fault.mul_f64(rand::random_range(1.0..1.25));
    let mut ticks = Metronome::start(Duration::from_millis(10))?;
    while ticks.tick().await? < fault_at {
        publish().await?;
    }
    ensure!(system.leader().await? == leader, "the leader changed before the fault");
    let pid = system.pids()?[leader];
    process::signal(pid, signal)?;
    let signalled = Instant::now();
    let mut confirmations = FuturesUnordered::new();
    let first_confirmation = async {
        loop {
            tokio::select! {
                Some(Ok(Ok(()))) = confirmations.next() => return signalled.elapsed(),
                Ok(_) = ticks.tick() => confirmations.extend(publish().await),
            }
        }
    };
    let gap = timeout(PATIENCE, first_confirmation).await;
    if signal == Signal::STOP {
        process::signal(pid, Signal::KILL)?;
    }
    let gap = gap.context("nothing was confirmed after the fault")?;
    tally.confirmed_arrive(PATIENCE).await?;
    Ok(gap.as_secs_f64())
}

async fn backlog(system: &dyn System, leader: usize, plan: &Plan) -> Result<Taken> {
    sleep(plan.settle_idle / 2).await;
    let pids = system.pids()?;
    let idle_cpu = process::cpu_percent(&pids, plan.settle_idle / 2).await?;
    let idle_rss = process::rss_mib(&pids)?;

    let (tally, filling) = (Tally::new(), Instant::now());
    flood_from_all(system, leader, &tally, || {
        tally.sent() < plan.backlog && filling.elapsed() < FILL_TIME_MAX
    })
    .await?;
    sleep(plan.settle_backlog).await;
    let backlog_rss = process::rss_mib(&pids)?;

    system.kill_all().await?;
    let began = Instant::now();
    system.start().await?;
    try_join_all((0..3).map(|node| confirms(system, node))).await?;
    let restart = began.elapsed();
    // Each node has just confirmed a message of its own.
    let kept = system.depth(leader).await?.saturating_sub(3);
    ensure!(
        kept >= tally.sent(),
        "only {kept} of {} messages were there after the restart",
        tally.sent()
    );
    Ok(vec![
        ("idle_rss_mib", idle_rss),
        ("idle_cpu_percent", idle_cpu),
        ("backlog_messages", tally.sent() as f64),
        ("backlog_rss_mib", backlog_rss),
        ("restart_s", restart.as_secs_f64()),
    ])
}

/// Returns once a message published through `node` is confirmed.
async fn confirms(system: &dyn System, node: usize) -> Result<()> {
    let (tally, began) = (Tally::new(), Instant::now());
    let attempt = async || system.publisher(node).await?.publish(tally.payload(None)).await?.await;
    while !matches!(timeout(Duration::from_secs(1), attempt()).await, Ok(Ok(()))) {
        ensure!(began.elapsed() < PATIENCE, "node {node} never confirmed a message");
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
