//! Small files beside the log that say how far it had come. A mark is written after the fact and is not
//! fsynced itself, so it can be behind but never ahead.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use inorder_proto::internal::v1::LogId;
use rocksdb::DB;
use xxhash_rust::xxh3::xxh3_64;

use super::fault::{Damaged, stop};
use super::files::read_if_present;

/// Some numbers and their checksum.
struct Mark<const N: usize>(File);

impl<const N: usize> Mark<N> {
    /// Also what it holds, unless that is missing or torn.
    fn open(db: &DB, name: &str) -> io::Result<(Self, Option<[u64; N]>)> {
        let path = db.path().join(name);
        let bytes = read_if_present(&path)?.unwrap_or_default();
        let numbers =
            bytes.as_chunks().0.first_chunk().map(|it: &[_; N]| it.map(u64::from_le_bytes));
        let file = File::options().create(true).write(true).truncate(false).open(path)?;
        Ok((Self(file), numbers.filter(|numbers| Self::encode(*numbers) == bytes)))
    }

    fn encode(numbers: [u64; N]) -> Vec<u8> {
        let numbers = numbers.map(u64::to_le_bytes);
        [numbers.as_flattened(), &xxh3_64(numbers.as_flattened()).to_le_bytes()].concat()
    }

    fn set(&self, db: &DB, numbers: [u64; N]) {
        if let Err(error) = self.0.write_all_at(&Self::encode(numbers), 0) {
            stop(error.into(), db.path());
        }
    }
}

pub struct Marks {
    /// RocksDB cannot tell a WAL that lost fsynced records from one that a crash cut short, and a
    /// member that forgets what it acknowledged can help elect a leader that lacks it.
    synced: Mark<1>,
    /// Raft forgets what was committed when it restarts, and would let a leader replace it.
    committed: Mark<3>,
}

impl Marks {
    /// Also the last entry that is known to be committed.
    pub fn check(db: &DB) -> anyhow::Result<(Self, Option<LogId>)> {
        let (synced, sequence) = Mark::open(db, "SYNCED")?;
        let lost =
            sequence.map_or(0, |[marked]| marked.saturating_sub(db.latest_sequence_number()));
        if lost > 0 {
            anyhow::bail!(Damaged(format!(
                "the Raft log has lost {lost} records that were fsynced"
            )));
        }
        let (committed, id) = Mark::open(db, "COMMITTED")?;
        Ok((
            Self { synced, committed },
            id.map(|[term, leader_id, index]| LogId { term, leader_id, index }),
        ))
    }

    pub fn note_synced(&self, db: &DB) {
        self.synced.set(db, [db.latest_sequence_number()]);
    }

    pub fn note_committed(&self, db: &DB, id: LogId) {
        self.committed.set(db, [id.term, id.leader_id, id.index]);
    }
}
