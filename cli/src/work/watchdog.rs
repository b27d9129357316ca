//! A process that kills a worker's commands if the worker dies without ending them. They would run
//! on without their locks, beside the next attempt and the next message of their keys.
//!
//! The worker writes `+GROUP` and `-GROUP` lines to it, and the end of that pipe is the worker's death.

use std::collections::HashSet;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};

pub const COMMAND: &str = "work-watchdog";

#[derive(Clone)]
pub struct Watchdog(Arc<ChildStdin>);

impl Watchdog {
    pub fn start() -> Result<Self> {
        // In its own group it outlives a signal to the worker's.
        let child = std::env::current_exe().and_then(|inorder| {
            let mut command = Command::new(inorder);
            command.arg(COMMAND).process_group(0);
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        });
        let pipe = child.context("cannot start the worker's watchdog")?.stdin;
        Ok(Self(Arc::new(pipe.context("the watchdog has no input")?)))
    }

    pub fn watch(&self, group: Pid) {
        self.tell('+', group);
    }

    pub fn forget(&self, group: Pid) {
        self.tell('-', group);
    }

    /// One short write is never interleaved with another. Work goes on if the watchdog was killed.
    fn tell(&self, sign: char, group: Pid) {
        let _ = (&*self.0).write_all(format!("{sign}{}\n", group.as_raw_nonzero()).as_bytes());
    }
}

pub fn run() -> Result<()> {
    let mut groups = HashSet::new();
    for line in io::stdin().lines() {
        let line = line?;
        let (sign, id) = line.split_at_checked(1).unwrap_or_default();
        // To the system, group 1 means every process.
        let group = id.parse().ok().filter(|&id| id > 1).and_then(Pid::from_raw);
        match (sign, group) {
            ("+", Some(group)) => groups.insert(group),
            ("-", Some(group)) => groups.remove(&group),
            _ => anyhow::bail!("only `inorder work` runs this command"),
        };
    }
    for group in groups {
        kill_process_group(group, Signal::KILL).unwrap_or_default();
    }
    Ok(())
}
