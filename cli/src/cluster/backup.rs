//! `inorder backup`.

use std::fs::{self, File};
use std::io::{IsTerminal, Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use inorder_proto::v1::BackupRequest;
use rustix::fs::{FileType, Mode, fchmod, fstat};
use serde_json::json;

use crate::client::Options;
use crate::connection::{CallError, Connection};
use crate::exit::Exit;
use crate::output::{self, Progress, units};
use crate::signals::Stop;

/// Copy a live QueueSet, with all that it has acknowledged, for `inorder restore`.
///
/// The file appears, or replaces an older one, only once it is complete and on disk. Only its owner can
/// read it, also if it is standard output.
#[derive(clap::Args)]
pub struct Backup {
    /// Where to write it; - is standard output.
    file: PathBuf,
}

impl Backup {
    pub async fn run(self, options: &Options) -> Result<()> {
        if self.file == Path::new("-") {
            ensure!(!stdout().is_terminal(), "a backup is binary; redirect it, or name a file");
            let sidecar = options.target.connect().await?;
            if let Err(error) = make_output_private() {
                output::note(format!("Other users may be able to read the backup: {error}"));
            }
            let bytes = copy(&sidecar, output::write).await.context("the backup is incomplete")?;
            output::note(format!("Wrote a backup of {}.", units::bytes(bytes)));
            return Ok(());
        }
        let sidecar = options.target.connect().await?;
        let mut stop = Stop::listen()?;
        let saved = tokio::select! {
            saved = save(&sidecar, &self.file) => saved,
            () = stop.requested() => Err(Exit::Interrupted.because("interrupted")),
        };
        let file = self.file.to_string_lossy();
        let bytes = saved.with_context(|| format!("cannot back up to {file}"))?;
        let line = format!("Wrote a backup of {} to {file}.", units::bytes(bytes));
        options.format.print(&[line], &json!({ "file": file, "bytes": bytes }))
    }
}

/// A shell makes the file of a redirection by its umask, which usually lets everyone read it.
fn make_output_private() -> rustix::io::Result<()> {
    match FileType::from_raw_mode(fstat(stdout())?.st_mode) {
        FileType::RegularFile => fchmod(stdout(), Mode::RUSR | Mode::WUSR),
        _ => Ok(()),
    }
}

async fn save(sidecar: &Connection, path: &Path) -> Result<u64> {
    // Renaming would replace a link or a device itself, not write through it.
    let path = if path.exists() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    ensure!(path.is_file() || !path.exists(), "it is not a regular file; - is standard output");
    let dir = path.parent().context("it has no directory")?;
    // A temporary file has mode 0600 from its creation.
    let mut partial = tempfile::Builder::new().prefix(".inorder-backup-").tempfile_in(dir)?;
    let bytes = copy(sidecar, |data| Ok(partial.write_all(data)?)).await?;
    partial.as_file().sync_all()?;
    partial.persist(&path)?;
    File::open(dir)?.sync_all()?;
    Ok(bytes)
}

async fn copy(sidecar: &Connection, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
    let mut chunks = sidecar.call(async |s| s.cluster().backup(BackupRequest {}).await).await?;
    let (mut bytes, mut progress) = (0, Progress::new());
    while let Some(chunk) = chunks.message().await.map_err(CallError)? {
        write(&chunk.data)?;
        bytes += chunk.data.len() as u64;
        let estimate = units::bytes(chunk.estimated_bytes.max(bytes));
        progress.show(&format!("Copied {} of about {estimate}", units::bytes(bytes)));
    }
    Ok(bytes)
}
