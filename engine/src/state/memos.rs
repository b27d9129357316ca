//! Things remembered for a while: sessions, request ids, dedup ids and what was cancelled.
//!
//! A memo is dead from its expiry on, whether or not it has been deleted yet, so deleting can ride
//! on batches that happen anyway and an idle cluster writes nothing. Each memo has one reminder,
//! which stays put when the memo is renewed and moves only when its time comes.

use bytes::Bytes;
use inorder_proto::internal::v1::{Memo, memo};

use super::keys::{self, Clock};
use super::{Change, View, decode, encode};
use crate::Key;
use crate::legacy::Old;
use crate::limits::RECORD_OVERHEAD_BYTES;

/// The place of a memo, and what is there now.
pub struct MemoPlace {
    pub key: Key,
    clock: Clock,
    stored: Option<Bytes>,
    charged_bytes: u32,
    pub expires_micros: u64,
    pub live: Option<memo::Kind>,
}

impl MemoPlace {
    /// What the quota charges for a dedup id here.
    pub fn fixed_bytes(&self) -> u64 {
        fixed_charge(&self.key, self.clock)
    }
}

impl View<'_> {
    pub fn memo(self, key: Key, clock: Clock) -> MemoPlace {
        let stored = self.store.get(&key);
        let Memo { expires_micros, kind, charged_bytes } =
            stored.clone().map(decode).unwrap_or_default();
        let live = kind.filter(|_| expires_micros > self.time_on(clock));
        MemoPlace { key, clock, stored, charged_bytes, expires_micros, live }
    }
}

/// A memo's key, and that of its reminder.
fn key_bytes(key: &[u8]) -> usize {
    2 * key.len() + RECORD_OVERHEAD_BYTES / 4
}

/// What the quota charges beyond a memo's `charged_bytes`. An answer's is all in those.
fn fixed_charge(key: &[u8], clock: Clock) -> u64 {
    if clock == Clock::Engine { key_bytes(key) as u64 } else { 0 }
}

pub fn remember(change: &mut Change, place: MemoPlace, for_micros: u64, kind: memo::Kind) {
    let place =
        if change.has_reclaimed { change.view().memo(place.key, place.clock) } else { place };
    let MemoPlace { key, clock, stored, charged_bytes: charged_before, .. } = place;
    let expires_micros = change.view().time_on(clock).saturating_add(for_micros);
    if stored.is_none() {
        change.insert(keys::forget(clock, expires_micros, &key), Bytes::new());
        change.memory.record.stored_bytes += fixed_charge(&key, clock);
        change.memos_added += 1;
    }
    let charged_bytes = match &kind {
        memo::Kind::FirstId(_) => 0,
        memo::Kind::DedupKey(dedup_key) => dedup_key.len(),
        _ if change.view().keeps(Old::FreeAnswers) => 0,
        answer => key_bytes(&key) + answer.encoded_len(),
    } as u32;
    let stored_bytes = &mut change.memory.record.stored_bytes;
    *stored_bytes = *stored_bytes + u64::from(charged_bytes) - u64::from(charged_before);
    change.replace(key, stored, encode(&Memo { expires_micros, kind: Some(kind), charged_bytes }));
}

/// Looks at up to `limit` reminders on each clock.
pub fn forget_expired(change: &mut Change, limit: usize) {
    for clock in [Clock::Engine, Clock::Led] {
        let now = change.view().time_on(clock);
        // Usually none is due, so ask for one before asking for many.
        let (mut left, mut chunk) = (limit, 1);
        while left > 0 {
            let mut due = change.view().store.front(&keys::forgets(clock), chunk.min(left));
            due.retain(|reminder| keys::split_forget(reminder).0 <= now);
            due.iter().for_each(|reminder| forget(change, reminder, clock, now));
            left = if due.len() < chunk { 0 } else { left - due.len() };
            chunk = (chunk * 4).min(256);
        }
    }
}

fn forget(change: &mut Change, reminder: &[u8], clock: Clock, now: u64) {
    let (_, key) = keys::split_forget(reminder);
    let memo: Memo = decode(change.view().store.get(key).expect("a reminder has a memo"));
    change.delete(reminder);
    if memo.expires_micros > now {
        change.insert(keys::forget(clock, memo.expires_micros, key), Bytes::new());
    } else {
        change.delete(key);
        change.memory.record.stored_bytes -=
            fixed_charge(key, clock) + u64::from(memo.charged_bytes);
    }
}
