//! Room that is held back on a small volume. Opening RocksDB writes, so a replica that a full volume
//! has stopped could otherwise never start again, and nothing could be consumed to free it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rustix::fs::{FallocateFlags, fallocate, statvfs};

use super::files::remove_if_present;
use crate::seam::disk::Volume;

pub(super) const BALLAST_FILE: &str = "BALLAST";

pub struct Ballast {
    data_dir: PathBuf,
    held_bytes: AtomicU64,
    is_unsupported: AtomicBool,
}

impl Ballast {
    pub fn give_up_if_needed(data_dir: &Path) -> io::Result<Self> {
        let (held_bytes, is_unsupported) = Default::default();
        let ballast = Self { data_dir: data_dir.to_owned(), held_bytes, is_unsupported };
        let (file, volume) = (data_dir.join(BALLAST_FILE), ballast.volume()?);
        match fs::metadata(&file) {
            Ok(_) if volume.free_bytes < volume.ballast_bytes() => {
                tracing::warn!("the volume is full; using the room that was held back");
                fs::remove_file(file)?;
            }
            Ok(found) => ballast.held_bytes.store(found.len(), Ordering::Relaxed),
            Err(_) => {}
        }
        Ok(ballast)
    }

    pub fn volume(&self) -> io::Result<Volume> {
        let stats = statvfs(&self.data_dir)?;
        Ok(Volume {
            total_bytes: stats.f_blocks * stats.f_frsize,
            free_bytes: stats.f_bavail * stats.f_frsize + self.held_bytes.load(Ordering::Relaxed),
        })
    }

    /// Also where it is too small: a crash may have cut it short, or the volume may have grown.
    pub fn take_on_if_possible(&self) {
        let Ok(volume) = self.volume() else { return };
        let (path, bytes) = (self.data_dir.join(BALLAST_FILE), volume.ballast_bytes());
        if self.held_bytes.load(Ordering::Relaxed) >= bytes
            || self.is_unsupported.load(Ordering::Relaxed)
            || volume.has_plenty()
            || volume.free_bytes < volume.reserve_bytes()
        {
            return;
        }
        self.held_bytes.store(0, Ordering::Relaxed);
        let allocate = |file| Ok(fallocate(file, FallocateFlags::empty(), 0, bytes)?);
        match File::create(&path).and_then(allocate) {
            Ok(()) => self.held_bytes.store(bytes, Ordering::Relaxed),
            Err(error) => {
                tracing::warn!(%error, "cannot hold back room for a start on a full volume");
                self.is_unsupported.store(true, Ordering::Relaxed);
                _ = remove_if_present(&path);
            }
        }
    }
}
