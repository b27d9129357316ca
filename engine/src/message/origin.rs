//! Telling a delivery that is passed on from its sender's repeat.
//!
//! An origin is a hash of where the message was delivered, and one of the dedup id that it had there.

use bytes::Bytes;
use inorder_proto::v1::Message;
use xxhash_rust::xxh3::xxh3_64;

use super::token::mix;
use crate::Key;
use crate::limits::ORIGIN_BYTES;
use crate::state::keys;

fn seal(dedup_id: &str) -> [u8; 8] {
    xxh3_64(dedup_id.as_bytes()).to_be_bytes()
}

/// Makes a delivered message fit to be sent on. `place` is the same for each of its attempts.
pub fn make_passable(message: &mut Message, place: [u64; 4]) {
    (message.schedule, message.ttl) = (None, None);
    message.origin = match message.dedup_id.as_str() {
        "" => Bytes::new(),
        dedup_id => [mix(place).to_be_bytes(), seal(dedup_id)].concat().into(),
    };
}

pub fn is_passed_on(message: &Message) -> bool {
    message.origin.len() == ORIGIN_BYTES && message.origin.ends_with(&seal(&message.dedup_id))
}

/// A delivery that is passed on repeats only an earlier passing on of the same delivery.
/// No dedup id has the byte 0xFF, so the two kinds of key never meet.
pub fn scoped(dedup_key: Key, message: &Message) -> Key {
    if !is_passed_on(message) {
        return dedup_key;
    }
    keys::with(keys::with(dedup_key, &[0xFF]), &message.origin[..ORIGIN_BYTES / 2])
}
