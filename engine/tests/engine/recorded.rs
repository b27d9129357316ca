//! The logs that each released engine version applied give the same bytes here, after every batch.
//!
//! A file in `tests/recorded` holds logs, each after its length. A log holds batches, each followed by
//! a digest of the whole store as the release left it. No file there is ever changed.
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut, Bytes};
use inorder_engine::{ENGINE_VERSION, Engine, MemoryStore, Replies, Store};
use inorder_proto::internal::v1::Batch;
use prost::Message as _;
use xxhash_rust::xxh3::Xxh3;

fn recorded() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded")
}

fn digest(store: &MemoryStore) -> u32 {
    let mut hasher = Xxh3::new();
    for (key, value) in store.scan(&[], &[0xFF], usize::MAX) {
        for part in [&key[..], &value[..]] {
            hasher.update(&(part.len() as u32).to_le_bytes());
            hasher.update(part);
        }
    }
    hasher.digest() as u32
}

#[test]
fn every_recorded_log_replays_to_the_bytes_that_its_release_stored() {
    let mut batches = 0;
    for path in fs::read_dir(recorded()).unwrap().map(|entry| entry.unwrap().path()) {
        let mut file = Bytes::from(fs::read(&path).unwrap());
        while file.has_remaining() {
            let length = file.get_u32_le() as usize;
            let (mut log, mut store) = (file.split_to(length), MemoryStore::default());
            let mut engine = Engine::load(&store);
            while log.has_remaining() {
                let batch = Batch::decode_length_delimited(&mut log).unwrap();
                engine.apply(&mut store, batch.clone(), Replies::Wanted);
                assert_eq!(digest(&store), log.get_u32_le(), "{path:?}, after {batch:?}");
                batches += 1;
            }
        }
    }
    assert!(batches > 1000, "only {batches} batches were replayed");
}

#[test]
#[ignore = "make record-release"]
fn record() {
    let path = recorded().join(format!("version-{ENGINE_VERSION}"));
    let mut file = fs::File::create_new(path).expect("a released version is recorded once");
    for seed in 0..8 {
        let (mut log, mut store) = (Vec::new(), MemoryStore::default());
        for batch in &crate::arbitrary::history(seed).logged {
            batch.encode_length_delimited(&mut log).unwrap();
            Engine::load(&store).apply(&mut store, batch.clone(), Replies::Skipped);
            log.put_u32_le(digest(&store));
        }
        file.write_all(&[&(log.len() as u32).to_le_bytes()[..], &log].concat()).unwrap();
    }
}
