//! Disks whose fsyncs are slow, or hang.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::{Cluster, Node};

impl Cluster {
    /// Adds `delay` to each fsync of the prepared replicas, and allows [`Node::slow_disk`] and [`Node::hang_disk`].
    pub fn slow_disks(&self, delay: Duration) {
        let dir = self.dir().canonicalize().unwrap();
        fs::write(dir.join("slow_disk.c"), include_str!("slow_disk.c")).unwrap();
        let mut cc = Command::new("cc");
        cc.current_dir(&dir).args(["-shared", "-fPIC", "slow_disk.c", "-o", "slow_disk.so"]);
        assert!(cc.status().unwrap().success(), "{cc:?}");
        for node in self.replicas() {
            node.set_env("LD_PRELOAD", dir.join("slow_disk.so"));
            node.set_env("SLOW_DISK_DELAY", node.delay_link());
            node.slow_disk(delay);
            node.set_env("SLOW_DISK_HANGS", node.hang_file());
        }
    }
}

impl Node {
    pub fn slow_disk(&self, delay: Duration) {
        let draft = self.log_path.with_extension("draft");
        std::os::unix::fs::symlink(delay.as_micros().to_string(), &draft).unwrap();
        fs::rename(draft, self.delay_link()).unwrap();
    }

    fn delay_link(&self) -> PathBuf {
        self.log_path.with_extension("delay")
    }

    pub fn hang_disk(&self) {
        fs::write(self.hang_file(), "").unwrap();
    }

    pub fn free_disk(&self) {
        fs::remove_file(self.hang_file()).unwrap();
    }

    fn hang_file(&self) -> PathBuf {
        self.log_path.with_extension("hangs")
    }
}
