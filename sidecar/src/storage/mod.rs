//! What a replica keeps on its disk: its identity, the Raft log, and the engine's state.
//!
//! The log is fsynced before anything is acknowledged. The state has no WAL: it is flushed now
//! and then, the log is cut only below the last flush, and a restart replays the rest.

mod applying;
pub mod archive;
mod cache;
mod data_dir;
mod generation;
mod holdings;
mod log;
mod log_writer;
mod machine;
mod marks;
mod read_ahead;
mod reincarnation;
mod sort_key;
mod sorted_map;
mod staged;
mod windows;

#[cfg(test)]
mod tests;

pub use data_dir::{DataDir, new_member_id};
pub use holdings::Holdings;
pub use log::Log;
pub use machine::{Machine, SharedState, SnapshotData};
pub use marks::Fellows;
pub use staged::Staged;

use crate::raft_types::{LogId, Wire};
use crate::seam::disk::Damaged;

/// Opens both stores, and checks that they fit together. A new incarnation is reached at `address`.
pub async fn open(
    dir: &DataDir,
    address: &str,
    engine_version: u32,
) -> anyhow::Result<(Log, Machine)> {
    let state = match dir.identity().reincarnate {
        true => Some(reincarnation::reincarnate(dir, address, engine_version).await?),
        false => None,
    };
    // A member that has lost a store has forgotten what it promised.
    let may_create = dir.identity().cluster_id.is_empty();
    let log = Log::open(dir.disk.open_log(may_create)?)?;
    let state = state.map_or_else(|| dir.disk.open_state(may_create), Ok)?;
    let mut machine = Machine::open(state, engine_version);
    if let Some(snapshot) = dir.identity().makes_room_for {
        make_room(dir, &log, &mut machine, LogId::from_proto(snapshot)).await?;
    }
    let applied = machine.shared().position().last_log_id;
    anyhow::ensure!(
        !may_create || applied.is_none(),
        "a restore into this directory was interrupted; run it again"
    );
    if applied < log.purged() {
        anyhow::bail!(Damaged("the state is older than the start of the log".into()));
    }
    Ok((log, machine))
}

/// Whether a majority that lacks this member holds all that it holds, as one must if they have
/// committed `snapshot` without it.
pub fn is_outdated_by(snapshot: LogId, log: &Log, state: &SharedState) -> bool {
    let last = log.last().max(state.position().last_log_id);
    last.is_none_or(|last| last < snapshot && last.index < snapshot.index)
}

/// Empties both stores but for the vote. Safe to repeat after a crash.
async fn make_room(
    dir: &DataDir,
    log: &Log,
    machine: &mut Machine,
    snapshot: LogId,
) -> anyhow::Result<()> {
    if is_outdated_by(snapshot, log, &machine.shared()) {
        tracing::warn!("discarding outdated data, to make room for a snapshot");
        let last = log.last().max(machine.shared().position().last_log_id);
        dir.update(|identity| {
            identity.discarded = last.max(Wire::from_proto(identity.discarded)).to_proto();
        })?;
        machine.install(Staged::empty(&*machine.shared().store()).await?).await?;
        log.clear().await?;
    }
    Ok(dir.update(|identity| identity.makes_room_for = None)?)
}
