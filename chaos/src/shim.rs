//! The harness's end of the preloaded library in `shim/`.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::power::{self, Cut};

const SOURCES: [(&str, &str); 5] = [
    ("shim.h", include_str!("../shim/shim.h")),
    ("start.c", include_str!("../shim/start.c")),
    ("clock.c", include_str!("../shim/clock.c")),
    ("disk.c", include_str!("../shim/disk.c")),
    ("network.c", include_str!("../shim/network.c")),
];

// The layout of `struct control`.
const PENDING_OFFSET: u64 = 8;
const FSYNC_DELAY_OFFSET: u64 = 16;
const LOSSES_OFFSET: u64 = 24;
const CONTROL_BYTES: usize = LOSSES_OFFSET as usize + (1 << 16);
const LOSE_SENT: u8 = 1;
const LOSE_RECEIVED: u8 = 2;

/// The disk, clock and network of one host.
pub struct Shim {
    library: PathBuf,
    dir: PathBuf,
    control: File,
}

impl Shim {
    /// Builds the library in `dir` and returns its path.
    pub fn compile(dir: &Path) -> anyhow::Result<PathBuf> {
        for (name, text) in SOURCES {
            fs::write(dir.join(name), text)?;
        }
        let output = Command::new("cc")
            .current_dir(dir)
            .args(["-shared", "-fPIC", "-O1", "-U_FORTIFY_SOURCE", "-pthread", "-o", "shim.so"])
            .args(SOURCES.iter().map(|(name, _)| name).filter(|name| name.ends_with(".c")))
            .arg("-ldl")
            .output()
            .context("cannot run cc, which builds the fault shim")?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "cannot build the fault shim:\n{errors}");
        Ok(dir.join("shim.so"))
    }

    /// `dir` is made here, and must be on the file system of the data that will lose power.
    pub fn new(library: &Path, dir: PathBuf) -> io::Result<Self> {
        fs::create_dir(&dir)?;
        power::start_afresh(&dir)?;
        let control = File::create_new(dir.join("control"))?;
        let shim = Self { library: library.to_owned(), dir, control };
        shim.heal()?;
        Ok(shim)
    }

    /// What puts a process on this host.
    pub fn environment(&self) -> [(&'static str, &Path); 2] {
        [("LD_PRELOAD", &self.library), ("INORDER_SHIM_DIR", &self.dir)]
    }

    pub fn skew_clock(&self, seconds: i64) -> io::Result<()> {
        self.control.write_all_at(&seconds.to_ne_bytes(), 0)
    }

    pub fn slow_disk(&self, delay: Duration) -> io::Result<()> {
        self.control.write_all_at(&(delay.as_micros() as u64).to_ne_bytes(), FSYNC_DELAY_OFFSET)
    }

    /// Drops what this host sends on its connections to `port`.
    pub fn lose_sent(&self, port: u16) -> io::Result<()> {
        self.add_loss(port, LOSE_SENT)
    }

    /// Drops what comes back on its connections to `port`.
    pub fn lose_received(&self, port: u16) -> io::Result<()> {
        self.add_loss(port, LOSE_RECEIVED)
    }

    fn add_loss(&self, port: u16, loss: u8) -> io::Result<()> {
        let offset = LOSSES_OFFSET + u64::from(port);
        let mut losses = [0];
        self.control.read_exact_at(&mut losses, offset)?;
        self.control.write_all_at(&[losses[0] | loss], offset)
    }

    /// Asks the process to say when the losses so far are in force.
    pub fn ask_for_confirmation(&self) -> io::Result<()> {
        self.control.write_all_at(&[1], PENDING_OFFSET)
    }

    pub fn has_confirmed(&self) -> bool {
        let mut pending = [1];
        self.control.read_exact_at(&mut pending, PENDING_OFFSET).is_ok() && pending == [0]
    }

    /// Sets the clock and the disk right, and lets every packet through.
    pub fn heal(&self) -> io::Result<()> {
        self.control.write_all_at(&vec![0; CONTROL_BYTES], 0)
    }

    /// Undoes the unsynced changes under `data`, once this host's processes are dead.
    /// Returns how many bytes of writes were discarded.
    pub fn cut_power(&self, data: &Path, cut: Cut) -> io::Result<u64> {
        power::cut(&self.dir, data, cut)
    }
}
