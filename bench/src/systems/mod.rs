//! What a workload needs of a three-node cluster with one queue.

mod bare;
pub mod clients;
pub mod inorder;
#[cfg(feature = "peers")]
mod nats;
#[cfg(feature = "peers")]
mod nats_batches;
#[cfg(feature = "peers")]
mod peers;
#[cfg(feature = "peers")]
mod rabbitmq;
mod stock;

use std::fmt;
use std::path::Path;

use anyhow::Result;
use bytes::Bytes;
use clap::ValueEnum;
use futures::future::BoxFuture;
use inorder_testkit::Cluster;
use tokio_util::task::AbortOnDropHandle;
use tonic::async_trait;

use self::bare::Bare;
use self::clients::Style;
use self::inorder::Inorder;
use crate::tally::Tally;
use crate::workloads::Workload;

pub const QUEUE: &str = "bench";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Name {
    Inorder,
    #[value(name = "inorder-0.1")]
    FirstRelease,
    /// Only the gRPC calls, hops and fsyncs that inorder needs.
    Bare,
    Rabbitmq,
    Nats,
    /// NATS with `sync_interval: always`.
    NatsSync,
}

impl Name {
    pub fn is_inorder(self) -> bool {
        matches!(self, Self::Inorder | Self::FirstRelease)
    }

    pub fn is_built(self) -> bool {
        self.is_inorder() || self == Self::Bare || cfg!(feature = "peers")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Each consumer may hold a window of unacknowledged messages.
    Concurrent { consumers: usize },
    /// The next message is delivered when the one before has been acknowledged.
    OneInFlight,
    /// Handled one by one in order, from a locked run.
    Runs,
}

pub type Confirmation = BoxFuture<'static, Result<()>>;
/// Consumes until it is dropped.
pub type Consumer = AbortOnDropHandle<()>;

#[async_trait]
pub trait Publisher: Send {
    /// Returns once the message is on its way.
    async fn publish(&mut self, payload: Bytes) -> Result<Confirmation>;
}

/// Nodes are numbered 0 to 2. Dropping it stops them and deletes their data.
#[async_trait]
pub trait System: Send + Sync {
    /// Starts a new cluster and makes the queue.
    async fn create(&self) -> Result<()>;
    async fn kill_all(&self) -> Result<()>;
    /// Starts the nodes again.
    async fn start(&self) -> Result<()>;
    fn pids(&self) -> Result<Vec<u32>>;
    /// The node that leads the queue.
    async fn leader(&self) -> Result<usize>;
    /// On a connection of its own.
    async fn publisher(&self, node: usize) -> Result<Box<dyn Publisher>>;
    /// On a connection of its own. It acknowledges each message after showing it to `tally`.
    async fn consume(&self, node: usize, tally: Tally) -> Result<Consumer>;
    async fn depth(&self, node: usize) -> Result<u64>;
}

/// A consumer that fails shows as messages that never arrive; this says why.
pub fn consumer(work: impl Future<Output = Result<()>> + Send + 'static) -> Consumer {
    AbortOnDropHandle::new(tokio::spawn(async {
        if let Err(error) = work.await {
            eprintln!("a consumer stopped: {error:#}");
        }
    }))
}

pub fn prepare(
    name: Name,
    workload: Workload,
    binary: &Path,
    dir: &Path,
) -> Result<Box<dyn System>> {
    let (shape, batches) = (workload.shape(), workload.allows_batches());
    let style = if batches { Style::Plain } else { Style::Stock };
    Ok(match name {
        Name::Bare => Box::new(Bare::new(dir, shape, style)?),
        Name::Inorder | Name::FirstRelease => {
            Box::new(Inorder::new(Cluster::builder(binary).under(dir), shape, style))
        }
        #[cfg(feature = "peers")]
        Name::Rabbitmq => {
            Box::new(rabbitmq::Rabbitmq { nodes: peers::Nodes::new(name, dir)?, shape, batches })
        }
        #[cfg(feature = "peers")]
        Name::Nats | Name::NatsSync => {
            Box::new(nats::Nats { nodes: peers::Nodes::new(name, dir)?, shape, batches })
        }
        #[cfg(not(feature = "peers"))]
        _ => anyhow::bail!("measuring {name} needs a build with `--features peers`"),
    })
}
