//! What is measured of inorder alone.

mod doors;
mod finding;
mod growth;
mod neighbours;
mod order;
mod paths;
mod sharing;

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use inorder_client::{Client, Message};
use inorder_testkit::{Builder, Cluster};

use crate::load::{CLIENTS, PATIENCE};
use crate::process;
use crate::report::Figures;
use crate::systems::clients::Style;
use crate::systems::inorder::Inorder;
use crate::systems::{QUEUE, Shape, System};
use crate::tally::Tally;
use crate::workloads::{self, Flow, Plan};

const W1: Shape = Shape::Concurrent { consumers: CLIENTS };

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Study {
    /// W1 on the leader, through a follower, through a proxy, and from a stock client.
    Paths,
    /// Single sends over gRPC, HTTP and SQS, and push delivery.
    Doors,
    /// W1 to W3 with 2 ms added to each fsync.
    SlowDisk,
    /// PerKey against BestEffort.
    Keys,
    /// Strict against BestEffort, by the number of consumers.
    Consumers,
    /// A small tenant's wait behind a large one, and what a million groups cost.
    Sharing,
    /// Find among ten million messages.
    Finding,
    Workflows,
    Backlogs,
    Bodies,
    IdlePolls,
    /// What a million timers, a million keys or 10,000 subscriptions cost another queue.
    Neighbours,
}

pub struct Lab<'a> {
    pub binary: &'a Path,
    pub dir: &'a Path,
    pub plan: Plan,
}

impl Study {
    pub async fn run(self, lab: &Lab<'_>) -> Result<Figures> {
        match self {
            Self::Paths => paths::paths(lab).await,
            Self::Doors => doors::doors(lab).await,
            Self::SlowDisk => paths::slow_disk(lab).await,
            Self::Keys => order::keys(lab).await,
            Self::Consumers => order::consumers(lab).await,
            Self::Sharing => sharing::sharing(lab).await,
            Self::Finding => finding::finding(lab).await,
            Self::Workflows => order::workflows(lab).await,
            Self::Backlogs => growth::backlogs(lab).await,
            Self::Bodies => growth::bodies(lab).await,
            Self::IdlePolls => growth::idle_polls(lab).await,
            Self::Neighbours => neighbours::neighbours(lab).await,
        }
    }
}

impl Lab<'_> {
    fn builder(&self) -> Builder {
        Cluster::builder(self.binary).under(self.dir)
    }

    /// W1 on the leader of a new cluster.
    async fn flow(&self, shape: Shape, style: Style, tally: Tally) -> Result<Flow> {
        let (system, leader) = start(self.builder(), shape, style).await?;
        workloads::flow(&system, leader, &self.plan, shape, tally).await
    }
}

/// Sends the messages of these numbers, a few requests at a time.
async fn fill(
    client: &Client,
    numbers: Range<u64>,
    message: impl Fn(u64) -> Message,
) -> Result<()> {
    let send =
        |from: u64| client.send_all(QUEUE, (from..numbers.end.min(from + 1000)).map(&message));
    let sends = stream::iter(numbers.clone().step_by(1000)).map(send).buffered(CLIENTS);
    Ok(sends.try_for_each(|_| async { Ok(()) }).await?)
}

/// Returns once RocksDB has compacted what a fill wrote, which would otherwise take the cores.
async fn rests(cluster: &Cluster) -> Result<()> {
    let (began, pids) =
        (Instant::now(), Vec::from_iter(cluster.nodes().iter().flat_map(|it| it.pid())));
    while process::cpu_percent(&pids, Duration::from_millis(500)).await? > 5.0 {
        ensure!(began.elapsed() < PATIENCE, "the replicas never came to rest");
    }
    Ok(())
}

/// A new cluster, and its leader.
async fn start(builder: Builder, shape: Shape, style: Style) -> Result<(Inorder, usize)> {
    let system = Inorder::new(builder, shape, style);
    system.create().await?;
    let leader = system.leader().await?;
    Ok((system, leader))
}
