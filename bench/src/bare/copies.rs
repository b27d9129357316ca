//! Three synced copies of a stream of bytes, over plain TCP.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use rustix::fs::{OFlags, fcntl_setfl};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{Notify, mpsc, oneshot};

const PAGE_BYTES: usize = 4096;
const WRITE_BYTES_MAX: usize = 1 << 20;
const FILE_BYTES: usize = 32 << 20;
const SPARE_PAUSE: Duration = Duration::from_millis(20);

/// A file that has its size already, written round and round and past the kernel's cache.
pub struct Log {
    file: File,
    buffer: Vec<u8>,
    offset: usize,
    synced_bytes: u64,
}

impl Log {
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut file = File::create(path)?;
        file.write_all(&vec![0; FILE_BYTES + WRITE_BYTES_MAX])?;
        file.sync_all()?;
        fcntl_setfl(&file, OFlags::DIRECT)?;
        Ok(Self { file, buffer: vec![0; PAGE_BYTES + WRITE_BYTES_MAX], offset: 0, synced_bytes: 0 })
    }

    /// Stores what one read gives, and returns how much it has ever stored.
    fn store(&mut self, source: &mut impl Read) -> io::Result<u64> {
        let start = self.buffer.as_ptr().align_offset(PAGE_BYTES);
        let pages = &mut self.buffer[start..start + WRITE_BYTES_MAX];
        let length = source.read(pages)?;
        if length == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let pages = &pages[..length.next_multiple_of(PAGE_BYTES)];
        self.file.write_all_at(pages, self.offset as u64)?;
        self.file.sync_data()?;
        self.offset = (self.offset + pages.len()) % FILE_BYTES;
        self.synced_bytes += length as u64;
        Ok(self.synced_bytes)
    }
}

pub fn follow(mut leader: std::net::TcpStream, mut log: Log) -> io::Result<()> {
    leader.set_nodelay(true)?;
    loop {
        let synced_bytes = log.store(&mut leader)?;
        leader.write_all(&synced_bytes.to_be_bytes())?;
    }
}

/// To the follower that a majority does without.
async fn send_in_bulk(
    mut follower: OwnedWriteHalf,
    mut groups: mpsc::UnboundedReceiver<Bytes>,
) -> io::Result<()> {
    let mut queued = Vec::new();
    while groups.recv_many(&mut queued, usize::MAX).await > 0 {
        follower.write_all(&std::mem::take(&mut queued).concat()).await?;
        tokio::time::sleep(SPARE_PAUSE).await;
    }
    Ok(())
}

#[derive(Default)]
struct Progress {
    unsent: Vec<u8>,
    end: u64,
    synced: [u64; 3],
    /// Each waits for the bytes up to an end.
    callers: VecDeque<(u64, oneshot::Sender<()>)>,
}

#[derive(Default)]
pub struct Copies {
    progress: Mutex<Progress>,
    has_unsent: Notify,
}

impl Copies {
    pub async fn lead(log: Log, addresses: &[SocketAddr]) -> io::Result<Arc<Self>> {
        let (copies, mut followers) = (Arc::new(Self::default()), Vec::new());
        for (address, copy) in addresses.iter().zip(1..) {
            let follower = TcpStream::connect(address).await?;
            follower.set_nodelay(true)?;
            let (answers, follower) = follower.into_split();
            tokio::spawn(copies.clone().hear(copy, answers));
            followers.push(follower);
        }
        let ((own, groups), storing) = (mpsc::unbounded_channel(), copies.clone());
        std::thread::spawn(move || storing.store(log, groups));
        let (spare, later) = mpsc::unbounded_channel();
        tokio::spawn(copies.clone().send(followers.remove(0), [own, spare]));
        tokio::spawn(send_in_bulk(followers.remove(0), later));
        Ok(copies)
    }

    /// Ends once two copies hold what `encode` adds. Calls that come together share a write.
    pub async fn add(&self, encode: impl FnOnce(&mut Vec<u8>)) {
        let (caller, synced) = oneshot::channel();
        {
            let Progress { unsent, end, callers, .. } = &mut *self.progress.lock();
            let before = unsent.len();
            encode(unsent);
            *end += (unsent.len() - before) as u64;
            callers.push_back((*end, caller));
        }
        self.has_unsent.notify_one();
        _ = synced.await;
    }

    async fn send(
        self: Arc<Self>,
        mut follower: OwnedWriteHalf,
        others: [mpsc::UnboundedSender<Bytes>; 2],
    ) -> anyhow::Result<()> {
        loop {
            self.has_unsent.notified().await;
            let group = Bytes::from(std::mem::take(&mut self.progress.lock().unsent));
            follower.write_all(&group).await?;
            others.iter().try_for_each(|other| other.send(group.clone()))?;
        }
    }

    fn store(&self, mut log: Log, mut groups: mpsc::UnboundedReceiver<Bytes>) -> io::Result<()> {
        while let Some(first) = groups.blocking_recv() {
            let mut queued: Box<dyn Buf> = Box::new(first);
            while let Ok(next) = groups.try_recv() {
                queued = Box::new(queued.chain(next));
            }
            while queued.has_remaining() {
                self.note_synced(0, log.store(&mut (&mut queued).reader())?);
            }
        }
        Ok(())
    }

    async fn hear(self: Arc<Self>, copy: usize, answers: OwnedReadHalf) -> io::Result<()> {
        let mut answers = tokio::io::BufReader::new(answers);
        loop {
            self.note_synced(copy, answers.read_u64().await?);
        }
    }

    fn note_synced(&self, copy: usize, bytes: u64) {
        let Progress { synced, callers, .. } = &mut *self.progress.lock();
        synced[copy] = bytes;
        let is_safe = |end: u64| synced.iter().filter(|bytes| **bytes >= end).count() >= 2;
        while let Some((_, caller)) = callers.pop_front_if(|(end, _)| is_safe(*end)) {
            _ = caller.send(());
        }
    }
}
