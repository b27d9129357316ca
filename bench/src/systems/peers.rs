//! The processes of a RabbitMQ or NATS cluster, through the `peers` script.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::Name;
use crate::process;

pub struct Nodes {
    name: Name,
    state: PathBuf,
    /// Of the first node; the others follow it.
    port: u16,
}

impl Nodes {
    pub fn new(name: Name, dir: &Path) -> Result<Self> {
        let port = if name == Name::Rabbitmq { 5672 } else { 4222 };
        let nodes = Self { name, state: dir.canonicalize()?.join("peers"), port };
        nodes.wipe()?;
        Ok(nodes)
    }

    pub fn wipe(&self) -> Result<()> {
        self.script(&["down", "--wipe"]).map(drop)
    }

    fn script(&self, args: &[&str]) -> Result<String> {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/peers"));
        let output = script.args(args).env("PEERS_STATE", &self.state).output()?;
        ensure!(
            output.status.success(),
            "peers {args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?)
    }

    pub fn start(&self) -> Result<()> {
        self.script(&["up", &self.name.to_string()]).map(drop)
    }

    pub fn address(&self, node: usize) -> SocketAddr {
        ([127, 0, 0, 1], self.port + node as u16).into()
    }

    pub fn pids(&self) -> Result<Vec<u32>> {
        let pid = |line: &str| Ok(line.split(' ').nth(1).context("a pid")?.parse()?);
        self.script(&["pids"])?.lines().map(pid).collect()
    }

    pub async fn kill_all(&self) -> Result<()> {
        self.pids()?.into_iter().try_for_each(|pid| process::signal(pid, Signal::KILL))?;
        retry(|| async {
            ensure!(self.pids()?.is_empty(), "a node outlived SIGKILL");
            Ok(())
        })
        .await
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        // Killed first: a clean stop is slow, and the data goes anyway.
        self.pids().into_iter().flatten().for_each(|pid| _ = process::signal(pid, Signal::KILL));
        if let Err(error) = self.wipe() {
            eprintln!("{error:#}");
        }
    }
}

/// A new cluster refuses things for its first seconds.
pub async fn retry<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let began = Instant::now();
    loop {
        match attempt().await {
            Err(_) if began.elapsed() < Duration::from_secs(60) => {
                tokio::time::sleep(Duration::from_millis(100)).await
            }
            result => return result,
        }
    }
}
