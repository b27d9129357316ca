//! The directory that one process holds, and the identity that belongs to it.
//!
//! ```text
//! LOCK        held by the running replica
//! FORMAT      the format version, in decimal; only ever rewritten in place
//! format-N/   present during a migration to that format
//! identity    an Identity and its checksum
//! log/        RocksDB: the Raft log and the vote
//! state-N/    RocksDB: the engine's state; the highest N is the current one
//! DAMAGED     present once damage has been found
//! RESET       present while the data is being set aside
//! set-aside/  what the last Reset moved out of the way
//! ```

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use inorder_proto::internal::v1::Identity;
use parking_lot::Mutex;
use prost::Message;
use rustix::fs::Mode;
use xxhash_rust::xxh3::xxh3_64;

use super::fault::{DAMAGED_FILE, Damaged};
use super::files::{read_if_present, remove_if_present, sync_dir, write_durably};
use super::format::{self, FORMAT_FILE, MIGRATIONS, Migration, STAGING_PREFIX};
use super::log::LOG_DIR;
use super::state_db::STATE_PREFIX;

const LOCK_FILE: &str = "LOCK";
const IDENTITY_FILE: &str = "identity";
const RESET_FILE: &str = "RESET";
const SET_ASIDE_DIR: &str = "set-aside";

pub struct DataDir {
    path: PathBuf,
    identity: Mutex<Identity>,
    copy_id: u64,
    _lock: File,
}

#[derive(Clone, Copy)]
pub struct Volume {
    pub total_bytes: u64,
    pub free_bytes: u64,
}

impl Volume {
    /// Leaves room for the log and for compaction, which consuming needs. A compaction copies
    /// what it reads, and in a small state that is everything.
    pub fn is_nearly_full(&self, state_bytes: impl FnOnce() -> u64) -> bool {
        const RESERVE_MAX: u64 = 1 << 30;
        let reserve = (self.total_bytes / 4).min(RESERVE_MAX);
        self.free_bytes < RESERVE_MAX
            && self.free_bytes < reserve.max(reserve / 2 + state_bytes().min(RESERVE_MAX / 2))
    }
}

impl DataDir {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Self::open_with(path, MIGRATIONS)
            .with_context(|| format!("cannot use the data directory {}", path.display()))
    }

    /// Whether a replica has ever used `path`.
    pub fn exists(path: &Path) -> bool {
        [FORMAT_FILE, IDENTITY_FILE, LOG_DIR].iter().any(|name| path.join(name).exists())
    }

    pub(super) fn open_with(path: &Path, migrations: &[Migration]) -> anyhow::Result<Self> {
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
        if path.join(RESET_FILE).exists() {
            set_aside(&path)?;
        }
        let format = format::bring_up_to_date(&path, migrations);
        let copy_id = copy_id(&path)?;
        let dir = DataDir { path, identity: Mutex::default(), copy_id, _lock: lock };
        match format.and_then(|()| dir.load_identity()) {
            Ok(()) => {}
            Err(error) => error.downcast::<Damaged>()?.record(&dir.path),
        }
        if let Err(error) = make_private(&dir.path) {
            tracing::warn!(%error, "cannot keep other users from reading the data directory");
        }
        Ok(dir)
    }

    fn load_identity(&self) -> anyhow::Result<()> {
        match read_if_present(&self.path.join(IDENTITY_FILE))? {
            Some(bytes) => {
                let checked =
                    bytes.split_last_chunk().filter(|(body, sum)| checksum(body) == **sum);
                let (body, _) =
                    checked.ok_or(Damaged("its identity file fails its checksum".into()))?;
                *self.identity.lock() = Identity::decode(body)?;
            }
            None if self.path.join(LOG_DIR).exists() => {
                bail!(Damaged("its identity file is missing".into()))
            }
            None => self.update(|identity| {
                identity.member_id = new_member_id();
                identity.copy_id = self.copy_id;
            })?,
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn identity(&self) -> Identity {
        self.identity.lock().clone()
    }

    /// Changes the identity durably, and only then in memory.
    pub fn update<T>(&self, change: impl FnOnce(&mut Identity) -> T) -> io::Result<T> {
        let mut current = self.identity.lock();
        let mut changed = current.clone();
        let result = change(&mut changed);
        if changed != *current {
            let mut bytes = changed.encode_to_vec();
            bytes.extend(checksum(&bytes));
            write_durably(&self.path, IDENTITY_FILE, &bytes)?;
            *current = changed;
        }
        Ok(result)
    }

    pub fn copy_id(&self) -> u64 {
        self.copy_id
    }

    /// Whether these files were copied here. A copy made block by block cannot be told apart.
    pub fn is_copy(&self) -> bool {
        self.identity.lock().copy_id != self.copy_id
    }

    pub fn damage(&self) -> io::Result<Option<Damaged>> {
        let reason = read_if_present(&self.path.join(DAMAGED_FILE))?;
        Ok(reason.map(|bytes| Damaged(String::from_utf8_lossy(&bytes).into_owned())))
    }

    /// The next start sets the data aside and begins empty.
    pub fn reset_at_next_start(&self) -> io::Result<()> {
        // Only the newest is kept, or repeated repairs would fill the volume.
        remove_if_present(&self.path.join(SET_ASIDE_DIR))?;
        write_durably(&self.path, RESET_FILE, b"")
    }

    pub fn volume(&self) -> io::Result<Volume> {
        let stats = rustix::fs::statvfs(&self.path)?;
        Ok(Volume {
            total_bytes: stats.f_blocks * stats.f_frsize,
            free_bytes: stats.f_bavail * stats.f_frsize,
        })
    }
}

/// Small enough to survive JSON.
pub fn new_member_id() -> u64 {
    rand::random_range(1..1 << 53)
}

fn checksum(bytes: &[u8]) -> [u8; 8] {
    xxh3_64(bytes).to_le_bytes()
}

/// What a Reset sets aside.
fn is_data(name: &str) -> bool {
    [FORMAT_FILE, IDENTITY_FILE, DAMAGED_FILE, LOG_DIR].contains(&name)
        || [STATE_PREFIX, STAGING_PREFIX].iter().any(|prefix| name.starts_with(prefix))
}

/// Takes from other users the right to read what is ours, which is the directory itself unless it
/// holds something else too.
fn make_private(path: &Path) -> io::Result<()> {
    let entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
    let ours = entries.iter().filter(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        is_data(&name) || [LOCK_FILE, SET_ASIDE_DIR].contains(&&*name)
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

fn copy_id(path: &Path) -> io::Result<u64> {
    let file = fs::metadata(path.join(FORMAT_FILE))?;
    let born = file.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    let born_nanos = born.unwrap_or_default().as_nanos();
    Ok(xxh3_64(format!("{} {born_nanos}", file.ino()).as_bytes()))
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
    sync_dir(path)?;
    fs::remove_file(path.join(RESET_FILE))?;
    tracing::warn!(path = %aside.display(), "set the old data aside");
    sync_dir(path)
}
