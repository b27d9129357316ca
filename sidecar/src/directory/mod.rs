//! The real disk: a directory that one process holds.
//!
//! ```text
//! LOCK        held by the running replica
//! FORMAT      the format version, in decimal; only ever rewritten in place
//! FORMAT-ALLOWED  the format that the next start may migrate to
//! format-N/   present during a migration to that format
//! identity    an Identity and its checksum
//! log/        the Raft log and the vote
//! state-N/    RocksDB: the engine's state; the highest N is the current one
//! BALLAST     room for a start on a full volume
//! DAMAGED     present once damage has been found
//! RESET       present while the data is being set aside
//! set-aside/  what the last Reset moved out of the way
//! ```

mod ballast;
mod fault;
mod files;
mod format;
mod log;
mod rocks;
mod state;
mod watchdog;

#[cfg(test)]
mod format_tests;

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use inorder_proto::internal::v1::Identity;
use prost::Message;
use rustix::fs::Mode;
use xxhash_rust::xxh3::xxh3_64;

use self::ballast::{BALLAST_FILE, Ballast};
use self::fault::DAMAGED_FILE;
pub use self::fault::{EXIT_DAMAGED, exit};
use self::files::{read_if_present, remove_if_present, sync_dir, write_durably};
use self::format::{ALLOWED_FILE, FORMAT_FILE, MIGRATIONS, Migration, STAGING_PREFIX};
use self::log::{LOG_DIR, RocksLog, SegmentLog};
use self::state::{STATE_PREFIX, StateDb};
use crate::seam::disk::{Damaged, Disk, LogStore, Mark, Origin, StateStore, Volume};

const LOCK_FILE: &str = "LOCK";
const IDENTITY_FILE: &str = "identity";
const RESET_FILE: &str = "RESET";
const SET_ASIDE_DIR: &str = "set-aside";

pub struct Directory {
    path: PathBuf,
    /// What the volume is called, if anything says so.
    volume_id: Option<String>,
    format: usize,
    ballast: Ballast,
    _lock: Lock,
}

impl Directory {
    pub fn open(path: &Path, volume_id: Option<String>) -> anyhow::Result<Arc<Self>> {
        let opened = Self::open_with(path, MIGRATIONS)
            .with_context(|| format!("cannot use the data directory {}", path.display()))?;
        Ok(Arc::new(Self { volume_id: volume_id.filter(|id| !id.is_empty()), ..opened }))
    }

    /// Whether a replica has ever used `path`.
    pub fn exists(path: &Path) -> bool {
        [FORMAT_FILE, IDENTITY_FILE, LOG_DIR].iter().any(|name| path.join(name).exists())
    }

    fn open_with(path: &Path, migrations: &[Migration]) -> anyhow::Result<Self> {
        // RocksDB makes its files with whatever the process allows.
        rustix::process::umask(Mode::RWXG | Mode::RWXO);
        fs::create_dir_all(path)?;
        let path = path.canonicalize()?;
        let lock = File::options().create(true).append(true).open(path.join(LOCK_FILE))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "it is in use, locked by another process; stop that one, or choose another --data-dir"
                )
            }
            locked => locked?,
        }
        let lock = Lock(lock);
        let ballast = Ballast::give_up_if_needed(&path)?;
        if path.join(RESET_FILE).exists() {
            set_aside(&path)?;
        }
        let format = format::bring_up_to_date(&path, migrations).or_else(|error| {
            fault::record(&error.downcast()?, &path);
            anyhow::Ok(1)
        })?;
        if let Err(error) = make_private(&path) {
            tracing::warn!(%error, "cannot keep other users from reading the data directory");
        }
        Ok(Self { path, volume_id: None, format, ballast, _lock: lock })
    }
}

impl Disk for Directory {
    fn load_identity(&self) -> anyhow::Result<Option<Identity>> {
        let Some(bytes) = read_if_present(&self.path.join(IDENTITY_FILE))? else {
            if self.path.join(LOG_DIR).exists() {
                bail!(Damaged("its identity file is missing".into()))
            }
            return Ok(None);
        };
        let checked = bytes.split_last_chunk().filter(|(body, sum)| checksum(body) == **sum);
        let (body, _) = checked.ok_or(Damaged("its identity file fails its checksum".into()))?;
        Ok(Some(Identity::decode(body)?))
    }

    fn store_identity(&self, identity: &Identity) -> io::Result<()> {
        let mut bytes = identity.encode_to_vec();
        bytes.extend(checksum(&bytes));
        write_durably(&self.path, IDENTITY_FILE, &bytes)
    }

    /// The mark changes with every write, so a tool that restores only the files that differ replaces it.
    fn origin(&self) -> Origin {
        Origin {
            directory: file_id(&self.path.join(FORMAT_FILE)),
            log: file_id(&log::mark_path(&self.path.join(LOG_DIR), Mark::Synced)),
            volume: self.volume_id.as_deref().map_or(0, inorder_proto::volume_hash),
        }
    }

    fn damage(&self) -> io::Result<Option<Damaged>> {
        let reason = read_if_present(&self.path.join(DAMAGED_FILE))?;
        Ok(reason.map(|bytes| Damaged(String::from_utf8_lossy(&bytes).into_owned())))
    }

    fn record_damage(&self, damage: &Damaged) {
        fault::record(damage, &self.path);
    }

    fn reset_at_next_start(&self) -> io::Result<()> {
        // Only the newest is kept, or repeated repairs would fill the volume.
        self.delete_set_aside()?;
        write_durably(&self.path, RESET_FILE, b"")
    }

    fn delete_set_aside(&self) -> io::Result<()> {
        remove_if_present(&self.path.join(SET_ASIDE_DIR))
    }

    fn volume(&self) -> io::Result<Volume> {
        self.ballast.volume()
    }

    fn keep_room_to_start(&self) {
        self.ballast.take_on_if_possible();
    }

    fn allow_migration(&self) -> io::Result<()> {
        let latest = MIGRATIONS.len() + 1;
        if self.format < latest { format::allow(&self.path, latest) } else { Ok(()) }
    }

    fn open_log(&self, create: bool) -> anyhow::Result<Arc<dyn LogStore>> {
        Ok(match self.format {
            1 => Arc::new(RocksLog::open(&self.path, create)?),
            _ => Arc::new(SegmentLog::open(&self.path, create)?),
        })
    }

    fn delete_log(&self) -> io::Result<()> {
        // Renamed first, so that a crash cannot leave half a log.
        let old_log = tempfile::tempdir_in(&self.path)?;
        fs::rename(self.path.join(LOG_DIR), old_log.path().join(LOG_DIR))
    }

    fn open_state(&self, create: bool) -> anyhow::Result<Arc<dyn StateStore>> {
        Ok(Arc::new(StateDb::open(&self.path, create)?))
    }
}

fn checksum(bytes: &[u8]) -> [u8; 8] {
    xxh3_64(bytes).to_le_bytes()
}

/// What a Reset sets aside.
fn is_data(name: &str) -> bool {
    [FORMAT_FILE, ALLOWED_FILE, IDENTITY_FILE, DAMAGED_FILE, LOG_DIR].contains(&name)
        || [STATE_PREFIX, STAGING_PREFIX].iter().any(|prefix| name.starts_with(prefix))
}

/// Takes from other users the right to read what is ours, which is the directory itself unless it
/// holds something else too.
fn make_private(path: &Path) -> io::Result<()> {
    let entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
    let ours = entries.iter().filter(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        is_data(&name) || [LOCK_FILE, BALLAST_FILE, SET_ASIDE_DIR].contains(&&*name)
    });
    let mut ours: Vec<_> = ours.map(|entry| entry.path()).collect();
    ours.extend((ours.len() == entries.len()).then(|| path.to_owned()));
    for path in ours {
        let found = fs::metadata(&path)?;
        // Only its owner may change a mode, and a volume's root is often another's.
        if found.mode() & 0o077 != 0 && found.uid() == rustix::process::geteuid().as_raw() {
            fs::set_permissions(&path, Permissions::from_mode(found.mode() & !0o077))?;
        }
    }
    Ok(())
}

/// From the file system's own record of a file, or 0 if there is none.
fn file_id(path: &Path) -> u64 {
    let Ok(file) = fs::metadata(path) else { return 0 };
    let born = file.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    let born_nanos = born.unwrap_or_default().as_nanos();
    xxh3_64(format!("{} {born_nanos}", file.ino()).as_bytes())
}

/// Safe to repeat after a crash: the marker goes last.
fn set_aside(path: &Path) -> io::Result<()> {
    let aside = path.join(SET_ASIDE_DIR);
    fs::create_dir_all(&aside)?;
    for entry in fs::read_dir(path)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if is_data(&name) {
            fs::rename(path.join(&name), aside.join(&name))?;
        }
    }
    sync_dir(&aside)?;
    sync_dir(path)?;
    fs::remove_file(path.join(RESET_FILE))?;
    tracing::warn!(path = %aside.display(), "set the old data aside");
    sync_dir(path)
}

/// Closing alone would not free it while a child, just forked, still has the descriptor.
struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}
