//! The RocksDB instance under the Raft log, and the marks beside it.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::future::BoxFuture;
use inorder_proto::internal::v1::{LogEntry, LogId, Vote};
use parking_lot::Mutex;
use prost::Message;
use rocksdb::{ColumnFamily, DB, IteratorMode, ReadOptions, WriteBatch};

use super::fault::{OrStop, classify, stop};
use super::files::sync_dir;
use super::rocks;
use super::watchdog::Watchdog;
use crate::disk::{LogChange, LogEnds, LogStore, Mark, Stored, Usage};

pub(super) const LOG_DIR: &str = "log";

/// Apart from the entries, so that the entries' tables never overlap.
const META_FAMILY: &str = "meta";
const VOTE_KEY: &[u8] = b"vote";
const PURGED_KEY: &[u8] = b"purged";

pub struct LogDb {
    db: DB,
    /// By [`Mark`], each with its length.
    marks: Mutex<Vec<(File, u64)>>,
    watchdog: Watchdog,
}

pub(super) fn mark_path(log_dir: &Path, mark: Mark) -> PathBuf {
    log_dir.join(["SYNCED", "COMMITTED", "FELLOWS"][mark as usize])
}

fn entry_key(index: u64) -> [u8; 8] {
    index.to_be_bytes()
}

impl LogDb {
    pub fn open(data_dir: &Path, create: bool) -> anyhow::Result<Self> {
        let options = rocks::log_options(create);
        let families = ["default", META_FAMILY].map(|name| (name, options.clone()));
        let db =
            DB::open_cf_with_opts(&options, data_dir.join(LOG_DIR), families).map_err(classify)?;
        let mut marks = Vec::new();
        for mark in [Mark::Synced, Mark::Committed, Mark::Fellows] {
            let path = mark_path(db.path(), mark);
            let file = File::options().create(true).write(true).truncate(false).open(path)?;
            let length = file.metadata()?.len();
            // The file itself must outlast a power cut, since a new one is the sign of a copy.
            if length == 0 && matches!(mark, Mark::Synced) {
                file.sync_all()?;
                sync_dir(db.path())?;
            }
            marks.push((file, length));
        }
        sync_dir(data_dir)?;
        Ok(Self { db, marks: Mutex::new(marks), watchdog: Watchdog::start()? })
    }

    fn meta(&self) -> &ColumnFamily {
        self.db.cf_handle(META_FAMILY).expect("the log is opened with this family")
    }
}

impl Stored for LogDb {
    fn usage(&self) -> Usage {
        rocks::usage(&self.db)
    }

    fn stop(&self, error: anyhow::Error) -> ! {
        stop(error, self.db.path())
    }
}

impl LogStore for LogDb {
    fn ends(&self) -> anyhow::Result<LogEnds> {
        let read = |key| self.db.get_cf(self.meta(), key).map_err(classify);
        let newest = self.db.iterator(IteratorMode::End).next().transpose().map_err(classify)?;
        let newest = newest.map(|(_, value)| LogEntry::decode(&*value)).transpose()?;
        Ok(LogEnds {
            vote: read(VOTE_KEY)?.map(|bytes| Vote::decode(&*bytes)).transpose()?,
            purged: read(PURGED_KEY)?.map(|bytes| LogId::decode(&*bytes)).transpose()?,
            newest: newest.and_then(|entry| entry.id),
        })
    }

    fn entries(&self, indexes: Range<u64>) -> Box<dyn Iterator<Item = LogEntry> + '_> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(entry_key(indexes.start)..entry_key(indexes.end));
        options.fill_cache(false);
        Box::new(self.db.iterator_opt(IteratorMode::Start, options).map(|record| {
            let (_, value) = record.or_stop(self.db.path());
            LogEntry::decode(Bytes::from(value)).or_stop(self.db.path())
        }))
    }

    fn write(&self, changes: Vec<LogChange>) {
        let (mut batch, mut scratch) = (WriteBatch::default(), Vec::new());
        for change in changes {
            match change {
                LogChange::Append(entries) => {
                    for entry in entries {
                        scratch.clear();
                        entry.encode(&mut scratch).expect("a Vec has room");
                        batch.put(entry_key(entry.id.unwrap_or_default().index), &scratch);
                    }
                }
                LogChange::Vote(vote) => batch.put_cf(self.meta(), VOTE_KEY, vote.encode_to_vec()),
                LogChange::TruncateFrom(index) => {
                    batch.delete_range(entry_key(index), entry_key(u64::MAX));
                }
                LogChange::Purge(Some(id)) => {
                    batch.put_cf(self.meta(), PURGED_KEY, id.encode_to_vec());
                }
                LogChange::Purge(None) => batch.delete_cf(self.meta(), PURGED_KEY),
            }
        }
        self.watchdog.watch(|| self.db.write(batch)).or_stop(self.db.path());
    }

    fn sync(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { self.watchdog.watch(|| self.db.flush_wal(true)).or_stop(self.db.path()) })
    }

    fn writes(&self) -> u64 {
        self.db.latest_sequence_number()
    }

    /// Entries in a table that also holds later ones stay, unread, until a later call.
    fn discard_before(&self, index: u64) {
        self.db.delete_file_in_range(entry_key(0), entry_key(index)).or_stop(self.db.path());
    }

    fn mark(&self, mark: Mark) -> io::Result<Vec<u8>> {
        fs::read(mark_path(self.db.path(), mark))
    }

    fn set_mark(&self, mark: Mark, bytes: &[u8]) {
        let (file, length) = &mut self.marks.lock()[mark as usize];
        let shrinks = std::mem::replace(length, bytes.len() as u64) > *length;
        let written = file.write_all_at(bytes, 0);
        if let Err(error) =
            written.and_then(|()| if shrinks { file.set_len(*length) } else { Ok(()) })
        {
            self.stop(error.into());
        }
    }
}
