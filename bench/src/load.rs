//! Ways to put load on a system, and to wait for its end.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesOrdered;
use tokio::time::sleep;

use crate::systems::{Publisher, System};
use crate::tally::Tally;

pub const CLIENTS: usize = 4;
pub const WINDOW: usize = 256;
pub const PATIENCE: Duration = Duration::from_secs(120);

/// How many messages a client keeps open: [`WINDOW`], or fewer large ones.
pub fn window(tally: &Tally) -> usize {
    WINDOW.min((4 << 20) / tally.payload_bytes)
}

/// Keeps a window of messages unconfirmed for as long as `go_on`.
pub async fn flood(
    mut publisher: Box<dyn Publisher>,
    tally: &Tally,
    go_on: impl Fn() -> bool,
) -> Result<()> {
    let mut unconfirmed = FuturesOrdered::new();
    while go_on() {
        unconfirmed.push_back(publisher.publish(tally.payload(None)).await?);
        if unconfirmed.len() == window(tally) {
            unconfirmed.try_next().await?;
        }
    }
    unconfirmed.try_collect().await
}

pub async fn flood_from_all(
    system: &dyn System,
    node: usize,
    tally: &Tally,
    go_on: impl Fn() -> bool,
) -> Result<()> {
    let publishers = try_join_all((0..CLIENTS).map(|_| system.publisher(node))).await?;
    try_join_all(publishers.into_iter().map(|publisher| flood(publisher, tally, &go_on)))
        .await
        .map(drop)
}

pub async fn empties(system: &dyn System, node: usize, tally: &Tally) -> Result<()> {
    tally.all_arrive(PATIENCE).await?;
    let began = Instant::now();
    while system.depth(node).await? > 0 {
        ensure!(began.elapsed() < PATIENCE, "the queue never emptied");
        sleep(Duration::from_millis(2)).await;
    }
    Ok(())
}
