//! Three processes of [`crate::bare`], with inorder's clients.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use inorder_client::Client;
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::OnceCell;
use tonic::async_trait;

use super::clients::{Clients, Style};
use super::{Consumer, Publisher, QUEUE, Shape, System};
use crate::process;
use crate::tally::Tally;

pub struct Bare {
    clients: Clients,
    /// With their addresses. The first leads.
    nodes: OnceCell<[(Child, String); 3]>,
    dir: TempDir,
}

impl Bare {
    pub fn new(dir: &Path, shape: Shape, style: Style) -> Result<Self> {
        let clients = Clients::new(shape, style);
        Ok(Self { clients, nodes: OnceCell::new(), dir: tempfile::tempdir_in(dir)? })
    }

    async fn start_node(&self, name: &str, followers: &[&str]) -> Result<(Child, String)> {
        let mut node = Command::new(std::env::current_exe()?);
        node.arg("bare-node").arg(self.dir.path().join(name)).args(followers);
        node.args((self.clients.shape == Shape::OneInFlight).then_some("--ordered"));
        let mut node = node.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let mut said = BufReader::new(node.stdout.take().context("it is piped")?).lines();
        Ok((node, said.next_line().await?.context("a node has exited")?))
    }

    fn nodes(&self) -> Result<&[(Child, String); 3]> {
        self.nodes.get().context("the nodes have not been started")
    }

    fn client(&self, node: usize) -> Result<Client> {
        Ok(Client::new(&self.nodes()?[node].1)?)
    }
}

#[async_trait]
impl System for Bare {
    async fn create(&self) -> Result<()> {
        let (second, third) = (self.start_node("2", &[]).await?, self.start_node("3", &[]).await?);
        let leader = self.start_node("1", &[&second.1, &third.1]).await?;
        Ok(self.nodes.set([leader, second, third])?)
    }

    async fn kill_all(&self) -> Result<()> {
        self.pids()?.into_iter().try_for_each(|pid| process::signal(pid, Signal::KILL))
    }

    async fn start(&self) -> Result<()> {
        bail!("the bare program recovers nothing")
    }

    fn pids(&self) -> Result<Vec<u32>> {
        self.nodes()?.iter().map(|(node, _)| node.id().context("a node has exited")).collect()
    }

    async fn leader(&self) -> Result<usize> {
        Ok(0)
    }

    async fn publisher(&self, node: usize) -> Result<Box<dyn Publisher>> {
        Ok(self.clients.publisher(self.client(node)?))
    }

    async fn consume(&self, node: usize, tally: Tally) -> Result<Consumer> {
        Ok(self.clients.consume(self.client(node)?, tally))
    }

    async fn depth(&self, node: usize) -> Result<u64> {
        Ok(self.client(node)?.count(QUEUE).await?.total)
    }
}
