//! inorder as it ships: three replicas, default settings, the Rust client.

use anyhow::{Context, Result};
use futures::future::join_all;
use inorder_client::Client;
use inorder_testkit::{Builder, Cluster, queueset};
use tonic::async_trait;

use super::clients::{Clients, Style};
use super::{Consumer, Publisher, QUEUE, Shape, System};
use crate::tally::Tally;

pub struct Inorder {
    pub cluster: Cluster,
    clients: Clients,
}

impl Inorder {
    /// Beside [`QUEUE`] there is a BestEffort queue named `other`.
    pub fn new(builder: Builder, shape: Shape, style: Style) -> Self {
        let order = match (shape, style) {
            (_, Style::Keyed(_)) => "PerKey, orderBy: tenant",
            (_, Style::Grouped(_)) => "PerKey, orderBy: tenant, groups: {by: tenant}",
            (Shape::Concurrent { .. }, _) => "BestEffort",
            _ => "Strict",
        };
        let spec = format!("queues: [{{name: {QUEUE}, order: {order}}}, {{name: other}}]");
        let cluster = builder.queueset(queueset(&spec)).prepare();
        Self { cluster, clients: Clients::new(shape, style) }
    }

    pub fn client(&self, node: usize) -> Client {
        self.cluster.node(node).client()
    }
}

#[async_trait]
impl System for Inorder {
    async fn create(&self) -> Result<()> {
        self.cluster.start().await;
        Ok(())
    }

    async fn kill_all(&self) -> Result<()> {
        self.cluster.replicas().iter().for_each(|node| node.kill());
        Ok(())
    }

    async fn start(&self) -> Result<()> {
        join_all(self.cluster.replicas().iter().map(|node| node.start())).await;
        Ok(())
    }

    fn pids(&self) -> Result<Vec<u32>> {
        self.cluster.nodes().iter().map(|node| node.pid().context("a node has exited")).collect()
    }

    async fn leader(&self) -> Result<usize> {
        let leader = self.cluster.leader().await;
        self.cluster
            .replicas()
            .iter()
            .position(|node| node.name == leader.name)
            .context("an unknown leader")
    }

    async fn publisher(&self, node: usize) -> Result<Box<dyn Publisher>> {
        Ok(self.clients.publisher(self.client(node)))
    }

    async fn consume(&self, node: usize, tally: Tally) -> Result<Consumer> {
        Ok(self.clients.consume(self.client(node), tally))
    }

    async fn depth(&self, node: usize) -> Result<u64> {
        Ok(self.client(node).count(QUEUE).await?.total)
    }
}
