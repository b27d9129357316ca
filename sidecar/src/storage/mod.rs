//! A replica's data directory: its identity, the Raft log, and the engine's state.
//!
//! The log is fsynced before anything is acknowledged. The state has no WAL: it is flushed now
//! and then, the log is cut only below the last flush, and a restart replays the rest.

pub mod archive;
mod cache;
mod data_dir;
mod fault;
mod files;
mod format;
mod holdings;
mod log;
mod log_writer;
mod machine;
mod marks;
mod reincarnation;
mod rocks;
mod sort_key;
mod state_db;
mod watchdog;
mod windows;

#[cfg(test)]
mod format_tests;
#[cfg(test)]
mod tests;

pub use data_dir::{DataDir, Volume, new_member_id};
pub use fault::{Damaged, EXIT_DAMAGED, exit};
pub use holdings::Holdings;
pub use log::Log;
pub use machine::{Machine, SharedState, SnapshotData};
pub use reincarnation::{holds_replica, reincarnate, restore};
pub use rocks::Usage;
pub use state_db::Staged;

/// Opens both stores, and checks that they fit together.
pub fn open(dir: &DataDir) -> anyhow::Result<(Log, Machine)> {
    // A member that has lost a store has forgotten what it promised.
    let may_create = dir.identity().cluster_id.is_empty();
    let log = Log::open(dir.path(), may_create)?;
    let machine = Machine::open(dir.path(), may_create)?;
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
