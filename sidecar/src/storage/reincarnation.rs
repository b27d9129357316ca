//! Starting a new incarnation of a cluster, from a backup or from one survivor.

use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::Context;
use inorder_engine::Replies;
use inorder_proto::internal::v1 as pb;
use openraft::storage::RaftStateMachine;
use openraft::{LogIdOptionExt, RaftSnapshotBuilder};

use super::data_dir::DataDir;
use super::log::{LOG_DIR, Log};
use super::machine::Machine;
use super::state_db::{Staged, StateDb};
use crate::types::{Position, Wire};

/// How many recoveries back the old members are still told to stop.
const SUPERSEDED_MAX: usize = 16;

fn is_occupied(dir: &DataDir) -> anyhow::Result<bool> {
    let identity = dir.identity();
    Ok(!identity.cluster_id.is_empty() || identity.reincarnate || dir.damage()?.is_some())
}

/// Whether a directory belongs to a cluster or holds a restored backup. It creates nothing.
pub fn holds_replica(data_dir: &Path) -> anyhow::Result<bool> {
    Ok(DataDir::exists(data_dir) && is_occupied(&DataDir::open(data_dir)?)?)
}

/// Writes a backup into a data directory that holds no replica. A bad backup leaves it so.
pub fn restore(backup: impl Read, data_dir: &Path) -> anyhow::Result<()> {
    let dir = DataDir::open(data_dir)?;
    anyhow::ensure!(!is_occupied(&dir)?, "{} already holds a replica's data", data_dir.display());
    let empty = StateDb::open(dir.path(), true)?;
    let staged = Staged::import(dir.path(), backup).context("cannot restore this backup")?;
    let incarnation = staged.incarnation;
    empty.replace_with(staged)?;
    dir.update(|identity| {
        identity.incarnation = incarnation;
        identity.reincarnate = true;
    })?;
    Ok(())
}

/// Makes this replica the only member of a new cluster that holds all it has stored.
///
/// The whole log is applied, committed or not: any of it may have been acknowledged. Each step is
/// safe to repeat after a crash, and the identity changes last.
pub async fn reincarnate(dir: &DataDir, address: &str) -> anyhow::Result<()> {
    let identity = dir.identity();
    let incarnation = identity.incarnation + 1;
    let log = Log::open(dir.path(), true)?;
    let mut machine = Machine::open(dir.path(), false)?;
    let shared = machine.shared();
    for entry in log.entries(shared.position().last_log_id.next_index()..u64::MAX) {
        machine.apply_entry(entry, Replies::Skipped).await;
    }
    {
        let state = &mut *shared.state.lock();
        state.engine.reincarnate(&mut state.cache, incarnation, crate::clock::unix_micros());
        // Past the old log, and of term 0, so that any leader of the new cluster is later.
        let index = state.position.last_log_id.next_index().max(1);
        let start = Some(pb::LogId { index, ..Default::default() });
        let membership = pb::Membership {
            voters: vec![pb::VoterSet { ids: vec![identity.member_id] }],
            addresses: [(identity.member_id, address.to_owned())].into(),
        };
        state.position = Position::from_proto(pb::Position {
            applied: start,
            membership_id: start,
            membership: Some(membership),
        });
    }
    machine.get_snapshot_builder().await.build_snapshot().await?;
    drop(log);
    // Renamed first, so that a crash cannot leave half a log.
    let old_log = tempfile::tempdir_in(dir.path())?;
    fs::rename(dir.path().join(LOG_DIR), old_log.path().join(LOG_DIR))?;
    Log::open(dir.path(), true)?;
    dir.update(|identity| {
        let mut superseded_cluster_ids = identity.superseded_cluster_ids.clone();
        superseded_cluster_ids
            .extend(Some(identity.cluster_id.clone()).filter(|id| !id.is_empty()));
        superseded_cluster_ids.drain(..superseded_cluster_ids.len().saturating_sub(SUPERSEDED_MAX));
        *identity = pb::Identity {
            member_id: identity.member_id,
            cluster_id: format!("{:016x}", rand::random::<u64>()),
            incarnation,
            copy_id: dir.copy_id(),
            superseded_cluster_ids,
            ..Default::default()
        }
    })?;
    tracing::warn!(
        incarnation,
        "started a new incarnation; it is paused until `inorder resume --all`"
    );
    Ok(())
}
