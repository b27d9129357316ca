//! The RocksDB instance under the engine's state, and how a snapshot replaces it.
//!
//! It has no WAL. Each write is one generation together with its position, so whatever a crash
//! leaves is the state as it stood after some entry.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures::future::BoxFuture;
use inorder_engine::Key;
use inorder_proto::internal::v1::ArchiveRecord;
use parking_lot::Mutex;
use rocksdb::{DB, DBRawIterator, ReadOptions, WriteBatch};
use tempfile::TempDir;

use super::fault::{OrStop, classify, stop};
use super::files::sync_dir;
use super::rocks;
use crate::seam::disk::{
    Compaction, Cursor, Damaged, Staging, StateStore, StateWrite, Stored, Usage,
};

pub(super) const STATE_PREFIX: &str = "state-";
const STAGED_PREFIX: &str = "state-incoming-";

pub struct StateDb {
    db: DB,
    /// Declared after `db`, so that it is dropped once RocksDB has closed.
    dir: Arc<StateDir>,
    compaction: Mutex<Compaction>,
}

struct StateDir {
    number: u64,
    path: PathBuf,
    replaced: AtomicBool,
}

impl StateDir {
    fn data_dir(&self) -> &Path {
        self.path.parent().expect("inside a data directory")
    }
}

impl Drop for StateDir {
    fn drop(&mut self) {
        if *self.replaced.get_mut() {
            // What is left goes at the next start.
            _ = fs::remove_dir_all(&self.path);
        }
    }
}

fn state_path(data_dir: &Path, number: u64) -> PathBuf {
    data_dir.join(format!("{STATE_PREFIX}{number}"))
}

/// Deletes all but the newest state, and returns that one's number.
fn newest_state(data_dir: &Path) -> anyhow::Result<Option<u64>> {
    let mut states = Vec::new();
    for entry in fs::read_dir(data_dir)? {
        let entry = entry?;
        if let Some(suffix) = entry.file_name().to_string_lossy().strip_prefix(STATE_PREFIX) {
            states.push((suffix.parse::<u64>().ok(), entry.path()));
        }
    }
    let newest = states.iter().filter_map(|(number, _)| *number).max();
    for (_, path) in states.iter().filter(|(number, _)| number.is_none() || *number != newest) {
        fs::remove_dir_all(path)?;
    }
    Ok(newest)
}

impl StateDb {
    pub fn open(data_dir: &Path, create: bool) -> anyhow::Result<Self> {
        let number = newest_state(data_dir)?.or(create.then_some(1));
        let number = number.ok_or(Damaged("its state directory is missing".into()))?;
        Self::open_number(data_dir, number, create)
    }

    fn open_number(data_dir: &Path, number: u64, create: bool) -> anyhow::Result<Self> {
        let path = state_path(data_dir, number);
        let mut options = rocks::state_options(create);
        options.set_disable_auto_compactions(true);
        let db = DB::open(&options, &path).map_err(classify)?;
        sync_dir(data_dir)?;
        let dir = Arc::new(StateDir { number, path, replaced: AtomicBool::new(false) });
        Ok(Self { db, dir, compaction: Mutex::new(Compaction::Never) })
    }
}

impl Stored for StateDb {
    fn usage(&self) -> Usage {
        rocks::usage(&self.db)
    }

    fn stop(&self, error: anyhow::Error) -> ! {
        stop(error, &self.dir.path)
    }
}

impl StateStore for StateDb {
    fn get(&self, key: &[u8]) -> Option<Bytes> {
        self.db.get(key).or_stop(&self.dir.path).map(Bytes::from)
    }

    fn get_all(&self, keys: &[Key]) -> Vec<Option<Bytes>> {
        let values = self.db.multi_get(keys).into_iter();
        values.map(|value| value.or_stop(&self.dir.path).map(Bytes::from)).collect()
    }

    fn scan(&self, from: &[u8], to: &[u8]) -> Box<dyn Cursor + '_> {
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(to);
        let mut records = Records(self.db.raw_iterator_opt(options), &self.dir.path);
        records.seek(from);
        Box::new(records)
    }

    fn read_all(&self) -> Box<dyn Cursor + '_> {
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        Box::new(Records(self.db.raw_iterator_opt(options), &self.dir.path))
    }

    fn write(&self, changes: &mut dyn Iterator<Item = StateWrite<'_>>) {
        // A batch that had to grow would leave as much again behind it in the heap.
        const FRAME_BYTES: usize = 12;
        let changes = Vec::from_iter(changes);
        let sizes = changes.iter().map(|(key, value)| key.len() + value.map_or(0, <[u8]>::len));
        let bytes = sizes.sum::<usize>() + (changes.len() + 1) * FRAME_BYTES;
        let mut batch = WriteBatch::with_capacity_bytes(bytes);
        for (key, value) in changes {
            match value {
                Some(value) => batch.put(key, value),
                None => batch.delete(key),
            }
        }
        self.db.write_without_wal(batch).or_stop(&self.dir.path);
    }

    fn flush(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { self.db.flush().or_stop(&self.dir.path) })
    }

    fn compact(&self) {
        self.db.compact_range(None::<&[u8]>, None::<&[u8]>);
    }

    fn compaction(&self) -> Compaction {
        *self.compaction.lock()
    }

    fn set_compaction(&self, when: Compaction) {
        *self.compaction.lock() = when;
        let settings = rocks::compaction_settings(when);
        // It takes effect even if there is no room to record it.
        _ = self.db.set_options(&settings.each_ref().map(|(name, value)| (*name, value.as_str())));
    }

    fn stage(&self) -> anyhow::Result<Box<dyn Staging>> {
        let dir = tempfile::Builder::new().prefix(STAGED_PREFIX).tempdir_in(self.dir.data_dir())?;
        let db = DB::open(&rocks::state_options(true), dir.path())?;
        Ok(Box::new(Staged { db, dir, replaces: self.dir.clone() }))
    }
}

/// Each block is checked against its checksum as it is read.
struct Records<'a>(DBRawIterator<'a>, &'a Path);

impl Records<'_> {
    fn check(&self) {
        if !self.0.valid() {
            self.0.status().or_stop(self.1);
        }
    }
}

impl Cursor for Records<'_> {
    fn seek(&mut self, key: &[u8]) {
        self.0.seek(key);
        self.check();
    }

    fn item(&self) -> Option<(&[u8], &[u8])> {
        self.0.item()
    }

    fn advance(&mut self) {
        self.0.next();
        self.check();
    }
}

struct Staged {
    db: DB,
    /// Declared after `db`, so that it is deleted once RocksDB has closed.
    dir: TempDir,
    replaces: Arc<StateDir>,
}

impl Staging for Staged {
    fn put(&mut self, records: &[ArchiveRecord]) -> anyhow::Result<()> {
        let mut batch = WriteBatch::default();
        records.iter().for_each(|record| batch.put(&record.key, &record.value));
        Ok(self.db.write_without_wal(batch)?)
    }

    fn flush(&mut self) -> BoxFuture<'_, anyhow::Result<()>> {
        Box::pin(async { Ok(self.db.flush()?) })
    }

    /// The rename is the moment at which the state changes.
    fn commit(self: Box<Self>) -> anyhow::Result<Arc<dyn StateStore>> {
        let Self { db, dir, replaces } = *self;
        drop(db);
        let (data_dir, number) = (replaces.data_dir(), replaces.number + 1);
        fs::rename(dir.keep(), state_path(data_dir, number))?;
        sync_dir(data_dir)?;
        replaces.replaced.store(true, Ordering::Relaxed);
        Ok(Arc::new(StateDb::open_number(data_dir, number, false)?))
    }
}
