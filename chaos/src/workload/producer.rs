//! Sends and publishes batches over many keys, at a steady rate that makes up for pauses.

use std::sync::atomic::Ordering::Relaxed;

use inorder_proto::v1::{PublishRequest, SendRequest};
use rand::RngExt;

use super::caller::{Caller, ids_of};
use super::{Phase, payload};
use crate::history::{Call, Queue, STUCK_KEY, Sent, Tag};

/// A batch holds no more than this part of a second's messages, so that making up for a pause does
/// not swamp a cluster that is slow already.
const BATCHES_PER_SECOND_MIN: u64 = 25;

pub async fn produce(mut caller: Caller) {
    send(&mut caller, Queue::Orders, &[STUCK_KEY]).await;
    while caller.shared.phase() == Phase::Producing {
        let shared = &caller.shared;
        let due = (shared.now().as_secs_f64() * shared.load.rate as f64) as u64;
        let behind = due.saturating_sub(shared.acknowledged.load(Relaxed));
        let count = (behind / 4).clamp(1, shared.load.rate.div_ceil(BATCHES_PER_SECOND_MIN));
        // Few keys in a batch make lines, and so runs.
        let all = shared.load.keys;
        let first = caller.rng.random_range(1..all);
        let keys: Vec<_> =
            (0..count).map(|_| first + caller.rng.random_range(0..all.div_ceil(16))).collect();
        match caller.rng.random_range(0..200) {
            0 => send(&mut caller, Queue::Orders, &[STUCK_KEY]).await,
            1..10 => send(&mut caller, Queue::Neglected, &[1, 2, 3]).await,
            10..30 => send(&mut caller, Queue::Flow, &keys).await,
            _ => send(&mut caller, Queue::Orders, &keys).await,
        }
        caller.think().await;
    }
}

async fn send(caller: &mut Caller, queue: Queue, keys: &[u16]) {
    let sent = Sent { queue, count: keys.len() as u32, ids: Vec::new() };
    let call = caller.begin(Call { sent, ..Call::default() });
    let key = |key: &u16| (queue != Queue::Neglected).then_some(*key);
    let messages = keys.iter().zip(0..);
    let messages =
        messages.map(|(it, index)| payload::message(queue, Tag { call, index }, key(it)));
    let messages = messages.collect();
    let acknowledged = if queue != Queue::Neglected && caller.rng.random_bool(0.25) {
        let request = PublishRequest { notifications: messages, ..Default::default() };
        caller
            .make(call, request, |it, call| call.sent.ids = ids_of(&[], &it.results))
            .await
            .is_ok()
    } else {
        let request = SendRequest { queue: payload::name(queue), messages, ..Default::default() };
        caller
            .make(call, request, |it, call| call.sent.ids = ids_of(&it.receipts, &[]))
            .await
            .is_ok()
    };
    if acknowledged {
        caller.shared.acknowledged.fetch_add(keys.len() as u64, Relaxed);
    }
}
