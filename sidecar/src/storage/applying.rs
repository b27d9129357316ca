//! Where committed entries are applied.
//!
//! A follower hears of commits in bulk, and applying a few dozen small entries lasts several round trips.
//! A thread that wakes on the same core meanwhile may wait all that time, even beside an idle one. So a
//! small bulk is applied on a thread of its own, which gives way after each entry.

use std::io;
use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use inorder_engine::Replies;
use openraft::EntryPayload;
use openraft::storage::EntryResponder;
use tokio::time::Instant;

use super::Machine;
use crate::raft_types::Types;
use crate::seam::ambient::spawn_blocking;

/// A replica with more to apply is busy or behind, and gives way to nobody.
const SMALL_BULK_BYTES: usize = 64 << 10;
/// On a crowded core each turn that is given away may last milliseconds.
const GIVING_WAY_MAX: Duration = Duration::from_millis(5);

type Committed = EntryResponder<Types>;

pub async fn apply(
    machine: &mut Machine,
    mut entries: impl Stream<Item = io::Result<Committed>> + Unpin,
) -> io::Result<()> {
    let (mut bulk, mut bytes) = (Vec::new(), 0);
    while let Some(committed) = entries.try_next().await? {
        bytes += bytes_of(&committed);
        let is_awaited = committed.1.is_some();
        bulk.push(committed);
        if is_awaited || bytes > SMALL_BULK_BYTES {
            return apply_here(machine, stream::iter(bulk).map(Ok).chain(entries)).await;
        }
    }
    spawn_blocking("applier", apply_aside(machine.clone(), bulk)).await.map_err(io::Error::other)
}

fn bytes_of((entry, _): &Committed) -> usize {
    match &entry.payload {
        EntryPayload::Normal(encoded) => size_of::<Committed>() + encoded.0.len(),
        _ => size_of::<Committed>(),
    }
}

async fn apply_here(
    machine: &mut Machine,
    mut entries: impl Stream<Item = io::Result<Committed>> + Unpin,
) -> io::Result<()> {
    while let Some((entry, responder)) = entries.try_next().await? {
        let replies = if responder.is_some() { Replies::Wanted } else { Replies::Skipped };
        let applied = machine.apply_entry(entry, replies).await;
        if let Some(responder) = responder {
            responder.send(applied);
        }
        // Its replies, heartbeats and the next appends must not wait for all that is committed.
        tokio::task::yield_now().await;
    }
    Ok(())
}

async fn apply_aside(mut machine: Machine, unawaited: Vec<Committed>) {
    let began = Instant::now();
    for (entry, _) in unawaited {
        machine.apply_entry(entry, Replies::Skipped).await;
        if began.elapsed() < GIVING_WAY_MAX {
            std::thread::yield_now();
        }
    }
}
