use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, stream};
use inorder_engine::{Key, MemoryStore, Replies, Store};
use inorder_proto::internal::v1 as pb;
use inorder_proto::internal::v1::call::Command;
use inorder_proto::v1;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{RaftSnapshotBuilder, StorageError};
use prost::Message as _;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::{TempDir, tempdir};

use super::archive::{Export, verify};
use super::cache::Cache;
use super::machine::write;
use super::*;
use crate::directory::Directory;
use crate::raft_types::{Entry, Position, Types, Wire};
use crate::seam::ambient::{Ambient, Platform};
use crate::seam::disk::{Disk, StateStore, Volume};

/// Its blocking tasks are tokio's, which a runtime waits for as it is dropped.
struct OnTokio;

#[expect(clippy::disallowed_methods, reason = "it is a platform")]
impl Platform for OnTokio {
    fn unix_micros(&self) -> u64 {
        0
    }

    fn random(&self) -> u64 {
        rand::random()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        tokio::spawn(task);
    }

    fn spawn_blocking(&self, _: &str, task: BoxFuture<'static, ()>) {
        tokio::task::spawn_blocking(|| futures::executor::block_on(task));
    }
}

/// A thread that closes RocksDB while the process exits aborts it.
fn to_the_last_thread(test: impl Future<Output = ()> + Send + 'static) {
    let test = async { Ambient::new(Arc::new(OnTokio)).spawn(test).await.expect("it failed") };
    tokio::runtime::Runtime::new().unwrap().block_on(test);
}

fn disk(temp: &TempDir) -> Arc<dyn Disk> {
    Directory::open(temp.path(), None).unwrap()
}

fn state(temp: &TempDir) -> Arc<dyn StateStore> {
    disk(temp).open_state(true).unwrap()
}

fn log(temp: &TempDir) -> anyhow::Result<Log> {
    Log::open(disk(temp).open_log(true)?)
}

async fn close(log: Log) {
    let closed = log.closed();
    drop(log);
    closed.await;
}

struct InTempDir;

impl StoreBuilder<Types, Log, Machine, TempDir> for InTempDir {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let temp = tempdir().unwrap();
        let (log, machine) = open(&DataDir::on(disk(&temp)).unwrap(), "", 1).await.unwrap();
        Ok((temp, log, machine))
    }
}

#[test]
fn the_stores_pass_openrafts_own_suite() {
    to_the_last_thread(async {
        Suite::test_all(InTempDir).await.unwrap();
    });
}

fn write_out(cache: &mut Cache) {
    let generation = cache.freeze();
    write(&**cache.db(), &generation, &Position::default());
    cache.thaw();
}

#[test]
fn the_cache_reads_like_a_plain_map_through_freezes_writes_and_restarts() {
    for seed in 0..4 {
        let mut random = StdRng::seed_from_u64(seed);
        let temp = tempdir().unwrap();
        let db = state(&temp);
        let mut cache = Cache::new(db.clone());
        let mut model = MemoryStore::default();
        let mut frozen = None;
        // Small spaces collide often; the large one overflows a window.
        let space: u16 = [20, 600, 600, 30_000][seed as usize];
        for step in 0..20_000u32 {
            let prefix = [1, [7, 0xFF][usize::from(random.random_ratio(1, 10))]];
            let key: Key =
                prefix.into_iter().chain(random.random_range(0..space).to_be_bytes()).collect();
            let value = Bytes::from(step.to_string());
            match random.random_range(0..1000) {
                0..600 if model.get(&key).is_none() && random.random() => {
                    cache.insert(key.clone(), value.clone());
                    model.insert(key, value);
                }
                0..600 => {
                    cache.put(key.clone(), value.clone());
                    model.put(key, value);
                }
                600..800 => {
                    let doomed =
                        if random.random() { model.front(&prefix, 1).pop() } else { Some(key) };
                    if let Some(key) = doomed.filter(|key| model.get(key).is_some()) {
                        cache.delete(&key);
                        model.delete(&key);
                    }
                }
                800..820 => {
                    let from = random.random_range(0..space);
                    for id in (from..space).step_by(random.random_range(1..9)).take(40) {
                        let key: Key = prefix.into_iter().chain(id.to_be_bytes()).collect();
                        assert_eq!(cache.get_by_id(&key), model.get(&key), "seed {seed} {step}");
                    }
                }
                820..830 => {
                    let near = |id: u16| prefix.into_iter().chain(id.to_be_bytes()).collect();
                    cache.expect(&mut (0..space).step_by(random.random_range(1..40)).map(near));
                }
                830..900 => assert_eq!(cache.get(&key), model.get(&key), "seed {seed} step {step}"),
                900..970 => {
                    let limit = random.random_range(0..400);
                    assert_eq!(
                        cache.front(&prefix, limit),
                        model.front(&prefix, limit),
                        "seed {seed} step {step}"
                    );
                }
                970..994 => assert_eq!(
                    cache.scan(&key, &[2], 30),
                    model.scan(&key, &[2], 30),
                    "seed {seed}"
                ),
                choice => match frozen.take() {
                    None => frozen = Some(cache.freeze()),
                    Some(generation) => {
                        write(&*db, &generation, &Position::default());
                        cache.thaw();
                        if choice == 999 && seed != 3 {
                            write_out(&mut cache);
                            cache = Cache::new(db.clone());
                        }
                    }
                },
            }
        }
        assert_eq!(cache.front(&[1, 7], 100_000), model.front(&[1, 7], 100_000), "seed {seed}");
    }
}

#[test]
fn records_of_any_size_are_read_ahead_as_they_are() {
    let temp = tempdir().unwrap();
    let mut cache = Cache::new(state(&temp));
    let value =
        |id: u16| Bytes::from(vec![id as u8; [0, 9, 9, 70_000, 9, 200_000][id as usize % 6]]);
    let key = |id: u16| Key::from_iter([1].into_iter().chain(id.to_be_bytes()));
    (240..280).for_each(|id| cache.insert(key(id), value(id)));
    write_out(&mut cache);
    for id in (230..290).chain((230..290).rev()) {
        assert_eq!(cache.get_by_id(&key(id)), (240..280).contains(&id).then(|| value(id)), "{id}");
    }
}

#[test]
fn a_key_that_comes_and_goes_within_a_generation_is_never_written() {
    let temp = tempdir().unwrap();
    let mut cache = Cache::new(state(&temp));
    cache.insert(Key::from(&b"a"[..]), "body".into());
    cache.put(Key::from(&b"a"[..]), "changed".into());
    cache.delete(b"a");
    assert_eq!(cache.active_bytes(), 0);
    assert!(cache.freeze().records().next().is_none());
}

#[test]
fn messages_that_are_locked_stay_longer_in_the_cache_but_not_without_bound() {
    let apply = async |machine: &mut Machine, command| {
        let calls = vec![pb::Call { command: Some(command), ..Default::default() }];
        let batch = pb::Batch { calls, ..Default::default() }.encode_to_vec();
        machine.apply_entry(entry_of(1, batch), Replies::Skipped).await;
        machine.shared().read(|_, cache| cache.active_bytes())
    };
    to_the_last_thread(async move {
        for (locks, mib_expected) in [(false, 7), (true, 27)] {
            let (temp, queue) = (tempdir().unwrap(), || "q".to_owned());
            let mut machine = Machine::open(state(&temp), 1);
            let queues = vec![v1::QueueDefinition { name: queue(), ..Default::default() }];
            let definitions = Some(v1::Definitions { queues, ..Default::default() });
            apply(&mut machine, Command::Apply(v1::ApplyRequest { definitions })).await;

            let messages =
                vec![v1::Message { body: vec![0; 1 << 20].into(), ..Default::default() }];
            let send = v1::SendRequest { queue: queue(), messages, ..Default::default() };
            let receive = v1::ReceiveRequest { queue: queue(), ..Default::default() };
            let mut mib_held = 0;
            while apply(&mut machine, Command::Send(send.clone())).await > 0 && mib_held < 40 {
                mib_held += 1;
                if locks {
                    apply(&mut machine, Command::Receive(receive.clone())).await;
                }
            }
            assert_eq!(mib_held, mib_expected);
        }
    });
}

#[test]
fn a_flush_that_waits_for_a_generation_holds_up_no_entry_and_then_covers_it() {
    to_the_last_thread(async {
        let temp = tempdir().unwrap();
        let mut machine = Machine::open(state(&temp), 1);
        let shared = machine.shared();
        let earlier_generation = shared.writing.lock().await;
        let mut flusher = machine.get_snapshot_builder().now_or_never().expect("it waited");
        let mut flush = Box::pin(flusher.build_snapshot());
        assert!(futures::poll!(&mut flush).is_pending());

        let applying = machine.apply_entry(entry_of(7, Vec::new()), Replies::Skipped);
        assert!(applying.now_or_never().is_some());
        drop(earlier_generation);
        flush.await.unwrap();
        assert_eq!(shared.durable_end(), 8);
    });
}

#[test]
fn a_small_bulk_is_applied_on_another_thread_and_a_large_one_where_it_came() {
    to_the_last_thread(async {
        let temp = tempdir().unwrap();
        let mut machine = Machine::open(state(&temp), 1);
        let shared = machine.shared();
        let bulk = |indexes: Range<u64>| {
            stream::iter(indexes.map(|index| Ok((entry_of(index, Vec::new()), None))))
        };
        // Polled once, it still comes to its end.
        machine.apply(bulk(0..50)).now_or_never();
        let applied = async {
            while shared.applied_end() < 50 {
                tokio::task::yield_now().await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), applied).await.expect("it needed polling");

        let mut large = machine.apply(bulk(50..5000)).boxed();
        assert!(futures::poll!(&mut large).is_pending());
        assert_eq!(shared.applied_end(), 51);
        large.await.unwrap();
        assert_eq!(shared.applied_end(), 5000);
    });
}

#[test]
fn keys_that_were_expected_are_not_read_again_though_others_were_expected_since() {
    let temp = tempdir().unwrap();
    let (db, keys) = (state(&temp), [[1, 1], [2, 1]].map(|key| Key::from(&key[..])));
    let cache = Cache::new(db.clone());
    keys.iter().for_each(|key| cache.expect(&mut [key.clone()].into_iter()));
    db.write(&mut keys.iter().map(|key| (key.clone(), Some(&b"behind its back"[..]))));
    assert_eq!(keys.map(|key| cache.get(&key)), [None, None]);
}

fn entry(index: u64, bytes: usize) -> Entry {
    entry_of(index, vec![index as u8; bytes])
}

fn entry_of(index: u64, batch: Vec<u8>) -> Entry {
    let payload = Some(pb::log_entry::Payload::Batch(batch.into()));
    Entry::from_proto(pb::LogEntry {
        id: Some(pb::LogId { term: 1, leader_id: 1, index }),
        payload,
    })
}

#[test]
fn entries_read_the_same_from_the_tail_from_disk_and_after_a_restart() {
    to_the_last_thread(async {
        let temp = tempdir().unwrap();
        let mut log = log(&temp).unwrap();
        for index in 0..60 {
            log.blocking_append([entry(index, 300_000)]).await.unwrap();
        }
        log.purge(entry(9, 0).log_id).await.unwrap();
        log.truncate_after(Some(entry(54, 0).log_id)).await.unwrap();
        for restarted in [false, true] {
            let read: Vec<_> = log.entries(0..u64::MAX).map(|entry| entry.to_proto()).collect();
            let expected: Vec<_> = (10..55).map(|index| entry(index, 300_000).to_proto()).collect();
            assert!(read == expected, "restarted: {restarted}");
            assert_eq!(log.read(10..55, 1 << 20).len(), 4);
            close(log).await;
            log = self::log(&temp).unwrap();
        }
    });
}

#[test]
fn a_log_that_lost_fsynced_records_is_damaged() {
    to_the_last_thread(async {
        let temp = tempdir().unwrap();
        let mut log = log(&temp).unwrap();
        for index in 0..10 {
            log.blocking_append([entry(index, 1000)]).await.unwrap();
        }
        close(log).await;
        let mut files =
            fs::read_dir(temp.path().join("log")).unwrap().map(|entry| entry.unwrap().path());
        let segment = files.find(|path| path.extension().is_some()).unwrap();
        fs::File::options().write(true).open(segment).unwrap().set_len(10_000).unwrap();

        let error = self::log(&temp).err().unwrap();
        assert_eq!(
            error.downcast::<Damaged>().unwrap().0,
            "the Raft log has lost 1 records that were fsynced"
        );
    });
}

async fn archive_of(records: &BTreeMap<Vec<u8>, Vec<u8>>) -> Vec<u8> {
    let temp = tempdir().unwrap();
    let mut cache = Cache::new(state(&temp));
    records.iter().for_each(|(key, value)| cache.put(key[..].into(), value.clone().into()));
    write_out(&mut cache);
    let mut export = Export::start(cache.db().clone(), 5).await;
    let mut archive = Vec::new();
    while let Some(piece) = export.pieces.recv().await {
        archive.extend(piece);
    }
    archive
}

#[test]
fn an_archive_restores_every_record() {
    to_the_last_thread(async {
        let records: BTreeMap<_, _> =
            (1..9).map(|n| (vec![n], vec![n; usize::from(n) * 200_000])).collect();
        let temp = tempdir().unwrap();
        let archive = archive_of(&records).await;
        let staged = Staged::import(&*state(&temp), &archive[..], || Ok(())).await.unwrap();
        assert_eq!(staged.incarnation, 5);
        let db = staged.staging.commit().unwrap();
        let restored = Cache::new(db).scan(&[0], &[0xFF], 100);
        assert!(
            restored.into_iter().map(|(key, value)| (key.to_vec(), value.to_vec())).eq(records)
        );
    });
}

#[test]
fn an_archive_with_any_bit_flipped_or_cut_anywhere_is_refused() {
    to_the_last_thread(async {
        let archive = archive_of(&[(b"key".to_vec(), b"value".to_vec())].into()).await;
        verify(&archive[..]).unwrap();
        for at in 0..archive.len() {
            assert!(verify(&archive[..at]).is_err(), "cut at {at}");
            for bit in 0..8 {
                let mut flipped = archive.clone();
                flipped[at] ^= 1 << bit;
                assert!(verify(&flipped[..]).is_err(), "bit {bit} of byte {at}");
            }
        }
        assert!(verify(&[&archive[..], b"x"].concat()[..]).is_err());
    });
}

#[test]
fn a_volume_is_nearly_full_once_it_could_not_take_a_compaction() {
    for (total, free, state, expected) in [
        (256, 63, 0, true),
        (256, 65, 0, false),
        (256, 160, 100, true),
        (256, 170, 100, false),
        (10_240, 1023, 0, true),
        (10_240, 1025, 9000, false),
    ] {
        let volume = Volume { total_bytes: total << 20, free_bytes: free << 20 };
        assert_eq!(volume.is_nearly_full(|| state << 20), expected, "{total} {free} {state}");
    }
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let temp = tempdir().unwrap();
    drop(disk(&temp));
    fs::write(temp.path().join("FORMAT"), "99\n").unwrap();
    let contents = || -> BTreeMap<_, _> {
        let paths = fs::read_dir(temp.path()).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    };
    let before = contents();
    let error = format!("{:#}", Directory::open(temp.path(), None).err().unwrap());
    assert!(error.contains("it has format 99") && error.contains("run a newer inorder"), "{error}");
    assert_eq!(contents(), before);
}

#[test]
fn recorded_damage_is_always_whole_though_several_threads_record_it() {
    let temp = tempdir().unwrap();
    let dir = disk(&temp);
    let record = || dir.record_damage(&Damaged("a flipped bit".into()));
    record();
    std::thread::scope(|scope| {
        let writers = [(); 2].map(|()| scope.spawn(|| (0..50).for_each(|_| record())));
        while !writers.iter().all(|writer| writer.is_finished()) {
            assert_eq!(dir.damage().unwrap().unwrap().0, "a flipped bit");
        }
    });
}
