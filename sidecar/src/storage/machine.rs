//! The Raft state machine: the engine over its cache, and the writing of that cache to disk.

use std::io;
use std::sync::Arc;

use futures::Stream;
use inorder_engine::{Applied, Engine, Key, Replies};
use inorder_proto::internal::v1::Batch;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::SnapshotOf;
use openraft::{EntryPayload, LogIdOptionExt, RaftSnapshotBuilder};
use parking_lot::Mutex;
use prost::Message;

use super::applying;
use super::archive::{Export, joined};
use super::cache::Cache;
use super::generation::Generation;
use super::staged::{POSITION_KEY, Staged, decode_position};
use crate::raft_types::{Entry, LogId, Position, StoredMembership, Types, Wire};
use crate::seam::ambient::{Spawned, spawn_blocking};
use crate::seam::disk::{Damaged, StateStore, Usage};

/// A generation is written once it holds this much.
const GENERATION_BYTES: usize = 8 << 20;
/// With this much more, applying waits for the generation before it.
const OVERRUN_BYTES: usize = 4 << 20;
/// Locked messages are about to be deleted, so this much of them does not count.
const LOCKED_BYTES_MAX: u64 = 20 << 20;

pub enum SnapshotData {
    Outgoing(Export),
    Incoming(Staged),
}

type Snapshot = SnapshotOf<Types, SnapshotData>;

pub(super) struct State {
    pub engine: Engine,
    pub cache: Cache,
    pub position: Position,
    /// The most that was seen to be locked during the active generation.
    locked_bytes: usize,
}

impl State {
    fn load(db: Arc<dyn StateStore>, supported_version: u32) -> Self {
        let position = decode_position(db.get(POSITION_KEY).as_deref());
        let position = position.unwrap_or_else(|damage| db.stop(damage.into()));
        let cache = Cache::new(db);
        let engine = Engine::load(&cache);
        check_engine_version(engine.version(), supported_version, &**cache.db());
        Self { engine, cache, position, locked_bytes: 0 }
    }

    fn has_full_generation(&mut self) -> bool {
        let limit = GENERATION_BYTES + if self.cache.has_frozen() { OVERRUN_BYTES } else { 0 };
        let bytes = self.cache.active_bytes();
        if bytes >= limit + self.locked_bytes {
            let locked_bytes = self.engine.locked_bytes().min(LOCKED_BYTES_MAX);
            self.locked_bytes = self.locked_bytes.max(locked_bytes as usize);
        }
        bytes >= limit + self.locked_bytes
    }
}

fn check_engine_version(version: u32, supported: u32, db: &dyn StateStore) {
    if version > supported {
        db.stop(anyhow::anyhow!(
            "the cluster runs engine version {version}, and this inorder supports up to \
             {supported}; run a newer inorder"
        ));
    }
}

/// A generation and its position are one write, so a crash leaves the state as it stood after some entry.
pub(super) fn write(db: &dyn StateStore, generation: &Generation, position: &Position) {
    let position = position.to_proto().encode_to_vec();
    let changes = generation.records().map(|(key, value)| (key.key(), value.map(|it| &it[..])));
    db.write(&mut changes.chain([(Key::from(POSITION_KEY), Some(&position[..]))]));
}

/// The applied state, for everything outside Raft that reads it.
#[derive(Clone)]
pub struct SharedState {
    pub(super) state: Arc<Mutex<State>>,
    /// Apart from the state, so that answering a heartbeat never waits for an entry to be applied.
    progress: Arc<Mutex<Progress>>,
    /// Held from a generation's freeze to its thaw, and while the state is replaced.
    pub(super) writing: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Progress {
    applied_end: u64,
    /// Entries below this index survive a crash without the log.
    durable_end: u64,
    /// What the engine stored by then.
    durable_bytes: u64,
    /// The index and digest of the last audit.
    audited: (u64, u64),
}

impl Progress {
    fn on_disk(state: &State) -> Self {
        let end = state.position.last_log_id.next_index();
        let durable_bytes = state.engine.stored_bytes();
        Self { applied_end: end, durable_end: end, durable_bytes, ..Self::default() }
    }
}

impl SharedState {
    pub fn read<T>(&self, read: impl FnOnce(&Engine, &Cache) -> T) -> T {
        let state = self.state.lock();
        read(&state.engine, &state.cache)
    }

    pub fn position(&self) -> Position {
        self.state.lock().position.clone()
    }

    /// Moves with each entry, whereas openraft's figure moves only after a whole replay.
    pub fn applied_end(&self) -> u64 {
        self.progress.lock().applied_end
    }

    pub fn durable_end(&self) -> u64 {
        self.progress.lock().durable_end
    }

    /// By the engine's count. What has been deleted since the last flush is still in the tables.
    pub fn stored_bytes(&self) -> u64 {
        let durable_bytes = self.progress.lock().durable_bytes;
        durable_bytes.max(self.read(|engine, _| engine.stored_bytes()))
    }

    pub fn audited(&self) -> (u64, u64) {
        self.progress.lock().audited
    }

    pub fn usage(&self) -> Usage {
        self.store().usage()
    }

    /// What it takes on disk, or will once it is flushed.
    pub fn bytes(&self) -> u64 {
        let usage = self.usage();
        usage.table_bytes + usage.memtable_bytes
    }

    /// Reads every table, so that damage done while the replica was down is found early.
    pub async fn scrub(&self) {
        Export::start(self.store(), 0).await.digest().await;
    }

    pub fn store(&self) -> Arc<dyn StateStore> {
        self.state.lock().cache.db().clone()
    }

    /// Starts writing what the cache holds, after the generation before it.
    async fn write_generation(&self) -> Spawned<()> {
        let (turn, state) = (self.writing.clone().lock_owned().await, self.state.clone());
        let (generation, position, db) = {
            let mut state = state.lock();
            state.locked_bytes = 0;
            (state.cache.freeze(), state.position.clone(), state.cache.db().clone())
        };
        spawn_blocking("state-writer", async move {
            write(&*db, &generation, &position);
            state.lock().cache.thaw();
            drop(turn);
        })
    }
}

#[derive(Clone)]
pub struct Machine {
    shared: SharedState,
    /// The highest that this process can run.
    engine_version: u32,
}

impl Machine {
    pub(super) fn open(store: Arc<dyn StateStore>, engine_version: u32) -> Self {
        let state = State::load(store, engine_version);
        let progress = Arc::new(Mutex::new(Progress::on_disk(&state)));
        let (state, writing) = (Arc::new(Mutex::new(state)), Arc::default());
        Self { shared: SharedState { state, progress, writing }, engine_version }
    }

    pub fn shared(&self) -> SharedState {
        self.shared.clone()
    }

    /// Everything applied so far.
    pub async fn export(&mut self, incarnation: u64) -> Export {
        _ = self.shared.write_generation().await.await;
        Export::start(self.shared.store(), incarnation).await
    }

    pub(super) async fn apply_entry(&mut self, entry: Entry, replies: Replies) -> Applied {
        let mut audit = false;
        let (applied, write_now) = {
            let state = &mut *self.shared.state.lock();
            state.position.last_log_id = Some(entry.log_id);
            let applied = match entry.payload {
                EntryPayload::Blank => Applied::default(),
                EntryPayload::Membership(membership) => {
                    state.position.last_membership =
                        StoredMembership::new(Some(entry.log_id), membership);
                    Applied::default()
                }
                EntryPayload::Normal(encoded) => {
                    let db = &**state.cache.db();
                    let batch = Batch::decode(encoded.0)
                        .unwrap_or_else(|error| db.stop(Damaged(error.to_string()).into()));
                    check_engine_version(batch.engine_version, self.engine_version, db);
                    audit = batch.audit;
                    state.engine.apply(&mut state.cache, batch, replies)
                }
            };
            (applied, state.has_full_generation())
        };
        self.shared.progress.lock().applied_end = entry.log_id.index + 1;
        if audit {
            self.audit(entry.log_id.index).await;
        } else if write_now {
            drop(self.shared.write_generation().await);
        }
        applied
    }

    async fn audit(&mut self, index: u64) {
        let export = self.export(0).await;
        let state = self.shared();
        spawn_blocking("auditor", async move {
            let digest = export.digest().await;
            let audited = &mut state.progress.lock().audited;
            *audited = (index, digest).max(*audited);
        });
    }

    pub(super) async fn install(&mut self, staged: Staged) -> anyhow::Result<()> {
        let _turn = self.shared.writing.lock().await;
        let version = self.engine_version;
        let load = async move { staged.staging.commit().map(|db| State::load(db, version)) };
        let state = spawn_blocking("state-writer", load).await??;
        *self.shared.progress.lock() = Progress::on_disk(&state);
        let replaced = std::mem::replace(&mut *self.shared.state.lock(), state);
        Ok(spawn_blocking("state-writer", async { drop(replaced) }).await?)
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = Flusher;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let position = self.shared.position();
        Ok((position.last_log_id, position.last_membership))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        applying::apply(self, entries).await
    }

    async fn get_snapshot_builder(&mut self) -> Flusher {
        Flusher { shared: self.shared() }
    }

    async fn install_snapshot(&mut self, _: &Position, snapshot: SnapshotData) -> io::Result<()> {
        let staged = match snapshot {
            SnapshotData::Incoming(staged) => Ok(staged),
            SnapshotData::Outgoing(export) => {
                Staged::import(&*self.shared.store(), joined(export.pieces), || Ok(())).await
            }
        };
        self.install(staged.map_err(io::Error::other)?).await.map_err(io::Error::other)
    }

    /// What RocksDB holds now, which is at least what it held at the last flush.
    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let export = Export::start(self.shared.store(), 0).await;
        Ok(export.position.last_log_id.is_some().then(|| snapshot_of(export)))
    }
}

fn snapshot_of(export: Export) -> Snapshot {
    Snapshot { meta: export.position.clone(), snapshot: SnapshotData::Outgoing(export) }
}

/// Building a snapshot is making the state durable; it is read only when a member needs it.
/// Entries are applied meanwhile.
pub struct Flusher {
    shared: SharedState,
}

impl RaftSnapshotBuilder<Types> for Flusher {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let written = self.shared.write_generation().await;
        let stored_bytes = self.shared.read(|engine, _| engine.stored_bytes());
        written.await.map_err(io::Error::other)?;
        let db = self.shared.store();
        // Before the flush, so that the flush covers the position that we report.
        let export = Export::start(db.clone(), 0).await;
        let flush = async move { db.flush().await };
        spawn_blocking("state-writer", flush).await.map_err(io::Error::other)?;
        let progress = &mut *self.shared.progress.lock();
        progress.durable_end = export.position.last_log_id.next_index().max(progress.durable_end);
        progress.durable_bytes = stored_bytes;
        Ok(snapshot_of(export))
    }
}
