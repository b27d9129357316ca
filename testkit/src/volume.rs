//! Snapshots of a replica's volume.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Node;

impl Node {
    /// It must be stopped or frozen.
    pub fn take_snapshot(&self) {
        _ = fs::remove_dir_all(self.snapshot_dir());
        copy_into(&self.data_dir, &self.snapshot_dir());
    }

    /// Kills it, and puts the snapshot back. As when that is done block by block, files keep their inodes.
    pub fn roll_back(&self) {
        self.kill();
        keep_only(&self.data_dir, &self.snapshot_dir());
        copy_into(&self.snapshot_dir(), &self.data_dir);
    }

    pub fn snapshot_dir(&self) -> PathBuf {
        self.log_path.with_extension("snapshot")
    }
}

fn copy_into(from: &Path, to: &Path) {
    let mut copy = Command::new("cp");
    assert!(copy.arg("-RT").args([from, to]).status().unwrap().success(), "{copy:?}");
}

fn keep_only(dir: &Path, model: &Path) {
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let (path, model) = (entry.path(), model.join(entry.file_name()));
        match (path.is_dir(), model.exists()) {
            (true, true) => keep_only(&path, &model),
            (true, false) => fs::remove_dir_all(path).unwrap(),
            (false, true) => {}
            (false, false) => fs::remove_file(path).unwrap(),
        }
    }
}
