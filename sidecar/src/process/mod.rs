//! The two kinds of sidecar process: a member or a proxy, on real ports and a real directory.

mod gauges;
mod ports;
mod probes;
mod proxy;
mod replica;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::proxy::{ProxyOptions, run_proxy};
pub use self::replica::{Ending, Mode, ReplicaOptions, run_replica};
use crate::directory::Directory;
use crate::net::tcp::Tcp;
use crate::net::tls::Tls;
use crate::storage::DataDir;

fn tcp(tls_dir: Option<PathBuf>) -> anyhow::Result<Arc<Tcp>> {
    Ok(Arc::new(Tcp { tls: tls_dir.map(Tls::new).transpose()? }))
}

fn needs_tls(address: impl std::fmt::Display) -> anyhow::Error {
    anyhow::anyhow!(
        "{address} is not a loopback address, so peers need --tls-dir; \
         pass --insecure to let anyone who can reach it read and change everything"
    )
}

fn default_consumer() -> String {
    std::env::var("POD_NAME")
        .unwrap_or_else(|_| gethostname::gethostname().to_string_lossy().into_owned())
}

/// Whether a directory belongs to a cluster or holds a restored backup. It creates nothing.
pub fn holds_replica(path: &Path) -> anyhow::Result<bool> {
    Ok(Directory::exists(path) && DataDir::on(Directory::open(path, None)?)?.is_occupied()?)
}

/// Writes a backup into a data directory that holds no replica. A bad backup leaves it so.
pub fn restore(backup: impl Read, path: &Path) -> anyhow::Result<()> {
    let dir = DataDir::on(Directory::open(path, None)?)?;
    anyhow::ensure!(!dir.is_occupied()?, "{} already holds a replica's data", path.display());
    dir.restore(backup)
}
