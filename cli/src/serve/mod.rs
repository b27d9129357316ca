//! The commands that run a server, and `restore`, which prepares one's data directory.

mod logging;
mod restore;
mod sidecar;

use std::os::unix::process::CommandExt;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Subcommand;
use inorder_sidecar::seam::serving;
use inorder_sidecar::{Damaged, EXIT_DAMAGED, Ending};
use tokio::runtime::Builder;

use crate::exit;
use crate::signals::Stop;

/// One replica applies its log on one thread, so more than this only costs memory.
const THREADS_MAX: usize = 4;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Subcommand)]
pub enum Command {
    /// Run one durable replica on this machine, with no Kubernetes.
    Dev(sidecar::Dev),
    /// Run a replica, or with --proxy a stateless way to the replicas.
    Sidecar(sidecar::Sidecar),
    /// Run the Kubernetes operator and its injection webhook.
    Operator(Box<inorder_operator::Options>),
    /// Write a backup into an empty data directory; it starts as a paused cluster of one.
    Restore(restore::Restore),
    /// Wait for SIGTERM: the main container of a replica's pod that has no worker.
    #[command(hide = true)]
    Idle,
}

pub fn run(command: Command) -> ! {
    inorder_sidecar::exit(status_of(command).unwrap_or_else(|error| exit::report(&error) as u8))
}

fn status_of(command: Command) -> Result<u8> {
    let has_log = match &command {
        Command::Dev(_) => true,
        Command::Sidecar(sidecar) => !sidecar.is_proxy(),
        Command::Operator(_) | Command::Restore(_) | Command::Idle => false,
    };
    let ending = match command {
        Command::Dev(dev) => serve(has_log, async |stop| dev.run(stop).await),
        Command::Sidecar(sidecar) => serve(has_log, async |stop| sidecar.run(stop).await),
        Command::Operator(options) => serve(has_log, async |mut stop| {
            inorder_operator::run(*options, stop.requested()).await.map(|()| Ending::Stopped)
        }),
        Command::Restore(restore) => restore.run().map(|()| Ending::Stopped),
        Command::Idle => serve(has_log, async |mut stop| {
            stop.requested().await;
            Ok(Ending::Stopped)
        }),
    };
    match ending {
        Ok(Ending::Stopped) => Ok(0),
        Ok(Ending::Restart) => {
            let mut again = std::process::Command::new(std::env::current_exe()?);
            Err(again.args(std::env::args_os().skip(1)).exec()).context("cannot restart")
        }
        Err(error) if error.is::<Damaged>() => {
            tracing::error!("{error:#}");
            Ok(EXIT_DAMAGED)
        }
        Err(error) => Err(error),
    }
}

fn serve(has_log: bool, server: impl AsyncFnOnce(Stop) -> Result<Ending>) -> Result<Ending> {
    logging::start();
    _ = (*inorder_sidecar::crypto_provider()).clone().install_default();
    let main = async { server(Stop::listen()?).await };
    // The other cores are for the disk's threads and the application. One thread alone wakes no other.
    let threads = (std::thread::available_parallelism()?.get() / 2).clamp(1, THREADS_MAX);
    let runtime = match threads {
        1 => Builder::new_current_thread().enable_all().build()?,
        _ => Builder::new_multi_thread().worker_threads(threads).enable_all().build()?,
    };
    if has_log && threads == 1 {
        return serving::block_on(runtime, main, SHUTDOWN_TIMEOUT)?;
    }
    let ending = runtime.block_on(main);
    runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
    ending
}
