//! Signals to the commands that a test has started.

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Child;

pub fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), signal).unwrap();
}
