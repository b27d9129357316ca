//! A [`Drive`] as a member uses it: slow or full when the weather says so.

use std::io;
use std::ops::{Bound, Range};
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use bytes::Bytes;
use futures::future::BoxFuture;
use inorder_proto::internal::v1::{ArchiveRecord, Identity, LogEntry};
use inorder_sidecar::seam::disk::*;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::time::sleep;

use super::drive::{Drive, Log, State, Table};
use super::journal;
use super::process::{Surroundings, Tasks};
use super::weather::Condition;

#[derive(Clone)]
pub struct Mounted {
    pub drive: Arc<Mutex<Drive>>,
    pub total_bytes: u64,
    pub user: Tasks,
}

impl Mounted {
    fn free_bytes(&self) -> u64 {
        let Surroundings { host, weather, .. } = &self.user.around;
        let filled = weather.worst(|condition| match condition {
            Condition::Filled(at, bytes) if at == *host => Some(bytes),
            _ => None,
        });
        let drive = self.drive.lock();
        (self.total_bytes + drive.released_bytes).saturating_sub(drive.used_bytes() + filled)
    }

    async fn wait_for_disk(&self) {
        let Surroundings { host, weather, dice, .. } = &self.user.around;
        let added = weather.worst(|condition| match condition {
            Condition::SlowDisk(at, delay) if at == *host => Some(delay),
            _ => None,
        });
        sleep(added + dice.millis(1..4)).await;
    }

    fn exit(&self) -> ! {
        self.user.kill();
        std::panic::resume_unwind(Box::new("the process has ended"))
    }

    fn exit_if_full(&self) {
        if self.free_bytes() == 0 {
            journal::count(|journal| &mut journal.paths, "a full volume stopped a member");
            self.exit()
        }
    }

    fn fail(&self, error: anyhow::Error) -> ! {
        journal::trouble(format_args!("host{} stopped: {error:#}", self.user.around.host));
        self.exit()
    }

    fn log(&self) -> MappedMutexGuard<'_, Log> {
        MutexGuard::map(self.drive.lock(), |drive| drive.log.as_mut().expect("it is open"))
    }

    fn state(&self) -> MappedMutexGuard<'_, State> {
        MutexGuard::map(self.drive.lock(), |drive| drive.state.as_mut().expect("it is open"))
    }
}

fn open<T: Default>(store: &mut Option<T>, create: bool) -> anyhow::Result<()> {
    ensure!(create || store.is_some(), Damaged("a store is missing".into()));
    store.get_or_insert_default();
    Ok(())
}

impl Disk for Mounted {
    fn load_identity(&self) -> anyhow::Result<Option<Identity>> {
        Ok(self.drive.lock().identity.clone())
    }

    fn store_identity(&self, identity: &Identity) -> io::Result<()> {
        self.drive.lock().identity = Some(identity.clone());
        Ok(())
    }

    fn origin(&self) -> Origin {
        let volume = inorder_proto::volume_hash(&self.drive.lock().volume_id.to_string());
        Origin { volume, ..Origin::default() }
    }

    fn damage(&self) -> io::Result<Option<Damaged>> {
        Ok(self.drive.lock().damage.clone().map(Damaged))
    }

    fn record_damage(&self, damage: &Damaged) {
        journal::trouble(format_args!("host{}: {damage}", self.user.around.host));
        self.drive.lock().damage = Some(damage.0.clone());
    }

    fn reset_at_next_start(&self) -> io::Result<()> {
        self.drive.lock().is_reset = true;
        Ok(())
    }

    fn delete_set_aside(&self) -> io::Result<()> {
        Ok(())
    }

    fn volume(&self) -> io::Result<Volume> {
        Ok(Volume { total_bytes: self.total_bytes, free_bytes: self.free_bytes() })
    }

    fn keep_room_to_start(&self) {
        if self.volume().is_ok_and(|it| it.free_bytes >= it.reserve_bytes()) {
            self.drive.lock().released_bytes = 0;
        }
    }

    fn open_log(&self, create: bool) -> anyhow::Result<Arc<dyn LogStore>> {
        if self.free_bytes() == 0 {
            journal::count(
                |journal| &mut journal.paths,
                "a start used the room that was held back",
            );
            let bytes = self.volume()?.ballast_bytes();
            self.drive.lock().released_bytes = bytes;
        }
        open(&mut self.drive.lock().log, create)?;
        Ok(Arc::new(OpenLog(self.clone())))
    }

    fn delete_log(&self) -> io::Result<()> {
        self.drive.lock().log = None;
        Ok(())
    }

    fn open_state(&self, create: bool) -> anyhow::Result<Arc<dyn StateStore>> {
        open(&mut self.drive.lock().state, create)?;
        Ok(Arc::new(OpenState::on(self.clone())))
    }
}

struct OpenLog(Mounted);

impl Stored for OpenLog {
    fn usage(&self) -> Usage {
        Usage { table_bytes: self.0.log().now.bytes, ..Usage::default() }
    }

    fn stop(&self, error: anyhow::Error) -> ! {
        self.0.fail(error)
    }
}

impl LogStore for OpenLog {
    fn ends(&self) -> anyhow::Result<LogEnds> {
        let log = &self.0.log().now;
        let newest = log.entries.values().next_back().and_then(|entry| entry.id);
        Ok(LogEnds { vote: log.vote, purged: log.purged, newest })
    }

    fn entries(&self, indexes: Range<u64>) -> Box<dyn Iterator<Item = LogEntry> + '_> {
        let entries: Vec<_> =
            self.0.log().now.entries.range(indexes).map(|it| it.1.clone()).collect();
        Box::new(entries.into_iter())
    }

    fn write(&self, changes: Vec<LogWrite>) {
        self.0.exit_if_full();
        self.0.log().write(changes);
    }

    fn sync(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.0.wait_for_disk().await;
            self.0.log().sync();
        })
    }

    fn writes(&self) -> u64 {
        self.0.log().now.writes
    }

    fn discard_before(&self, index: u64) {
        self.0.log().discard_before(index);
    }

    fn mark(&self, mark: Mark) -> io::Result<Vec<u8>> {
        Ok(self.0.log().mark(mark).to_vec())
    }

    fn set_mark(&self, mark: Mark, bytes: &[u8]) {
        self.0.log().set_mark(mark, bytes, &self.0.user.around.dice);
    }
}

struct OpenState {
    disk: Mounted,
    /// What it held when another took its place.
    replaced: Arc<Mutex<Option<Table>>>,
}

impl OpenState {
    fn on(disk: Mounted) -> Self {
        Self { disk, replaced: Arc::default() }
    }

    fn table(&self) -> Table {
        self.replaced.lock().clone().unwrap_or_else(|| self.disk.state().now.clone())
    }
}

impl Stored for OpenState {
    fn usage(&self) -> Usage {
        Usage { table_bytes: self.table().bytes(), ..Usage::default() }
    }

    fn stop(&self, error: anyhow::Error) -> ! {
        self.disk.fail(error)
    }
}

impl StateStore for OpenState {
    fn get(&self, key: &[u8]) -> Option<Bytes> {
        self.table().records.get(key).cloned()
    }

    fn scan(&self, from: &[u8], to: &[u8]) -> Box<dyn Cursor + '_> {
        let mut cursor = Place { table: self.table(), end: Some(to.to_vec()), at: None };
        cursor.seek(from);
        Box::new(cursor)
    }

    fn read_all(&self) -> Box<dyn Cursor + '_> {
        Box::new(Place { table: self.table(), end: None, at: None })
    }

    fn write(&self, changes: &mut dyn Iterator<Item = StateWrite<'_>>) {
        if self.replaced.lock().is_some() {
            self.stop(anyhow!("a state was written after it had been replaced"));
        }
        let table = &mut self.disk.state().now;
        changes.for_each(|(key, value)| table.set(&key, value));
    }

    fn flush(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let table = self.table();
            self.disk.wait_for_disk().await;
            if self.replaced.lock().is_none() {
                self.disk.state().flushed = table;
            }
        })
    }

    fn stage(&self) -> anyhow::Result<Box<dyn Staging>> {
        let (disk, replaces) = (self.disk.clone(), self.replaced.clone());
        Ok(Box::new(Staged { disk, replaces, table: Table::default() }))
    }
}

struct Place {
    table: Table,
    end: Option<Vec<u8>>,
    at: Option<(Bytes, Bytes)>,
}

impl Place {
    fn go(&mut self, from: Bound<&[u8]>) {
        let next = self.table.records.range::<[u8], _>((from, Bound::Unbounded)).next();
        let next = next.filter(|(key, _)| self.end.as_ref().is_none_or(|end| key[..] < end[..]));
        self.at = next.map(|(key, value)| (key.clone(), value.clone()));
    }
}

impl Cursor for Place {
    fn seek(&mut self, key: &[u8]) {
        self.go(Bound::Included(key));
    }

    fn item(&self) -> Option<(&[u8], &[u8])> {
        self.at.as_ref().map(|(key, value)| (&key[..], &value[..]))
    }

    fn advance(&mut self) {
        if let Some((key, _)) = self.at.take() {
            self.go(Bound::Excluded(&key));
        }
    }
}

struct Staged {
    disk: Mounted,
    replaces: Arc<Mutex<Option<Table>>>,
    table: Table,
}

impl Staging for Staged {
    fn put(&mut self, records: &[ArchiveRecord]) -> anyhow::Result<()> {
        records.iter().for_each(|record| self.table.set(&record.key, Some(&record.value)));
        self.disk.drive.lock().staged_bytes = self.table.bytes();
        ensure!(self.disk.free_bytes() > 0, "no space is left on the volume");
        Ok(())
    }

    fn flush(&mut self) -> BoxFuture<'_, anyhow::Result<()>> {
        Box::pin(async {
            self.disk.wait_for_disk().await;
            Ok(())
        })
    }

    fn commit(self: Box<Self>) -> anyhow::Result<Arc<dyn StateStore>> {
        let state = State { now: self.table.clone(), flushed: self.table.clone() };
        *self.replaces.lock() = Some(std::mem::replace(&mut *self.disk.state(), state).now);
        Ok(Arc::new(OpenState::on(self.disk.clone())))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        self.disk.drive.lock().staged_bytes = 0;
    }
}
