//! Lock tokens: the incarnation, the queue, the message and a seal, in hexadecimal.
//!
//! The seal is a hash of the other three and of the grant, which only the message's record holds.
//! So a stale, mistyped or made-up token names no lock. It is no secret from one who reads the store.

use std::sync::Arc;

use inorder_proto::internal::v1::Verdict;
use xxhash_rust::xxh3::xxh3_64;

use crate::state::{Queue, Stored, View};

/// Four numbers and three dashes.
pub const TOKEN_BYTES_MAX: usize = 4 * 16 + 3;

const DIGITS: &[u8; 16] = b"0123456789abcdef";

pub fn mix(numbers: [u64; 4]) -> u64 {
    xxh3_64(numbers.map(u64::to_le_bytes).as_flattened())
}

pub fn token(incarnation: u64, queue: u64, id: u64, grant: u64) -> String {
    let mut token = String::with_capacity(40);
    for number in [incarnation, queue, id, mix([incarnation, queue, id, grant])] {
        for digit in (0..=number.checked_ilog2().unwrap_or(0) / 4).rev() {
            token.push(DIGITS[(number >> (4 * digit) & 15) as usize].into());
        }
        token.push('-');
    }
    token.pop();
    token
}

/// Accepts each four numbers in one spelling only.
fn parse(token: &str) -> Option<[u64; 4]> {
    let mut numbers = [0u64; 4];
    let mut fields = token.as_bytes().split(|byte| *byte == b'-');
    for number in &mut numbers {
        let field = fields.next().filter(|field| (1..=16).contains(&field.len()))?;
        if field.len() > 1 && field[0] == b'0' {
            return None;
        }
        for byte in field {
            let digit =
                char::from(*byte).to_digit(16).filter(|it| DIGITS[*it as usize] == *byte)?;
            *number = *number << 4 | u64::from(digit);
        }
    }
    fields.next().is_none().then_some(numbers)
}

/// The queue's number and the message's id.
pub fn named_by(token: &str) -> Option<(u64, u64)> {
    parse(token).map(|[_, queue, id, _]| (queue, id))
}

impl<'a> View<'a> {
    /// The message whose live lock this token names.
    pub fn holder_of(self, token: &str) -> Result<(&'a Arc<Queue>, Stored), Verdict> {
        let (queue, message) = self.last_granted(token)?;
        if message.record.lock.is_some() { Ok((queue, message)) } else { Err(Verdict::LockLost) }
    }

    /// The same, or the message whose latest lock it names, if that was lenient.
    pub fn last_granted(self, token: &str) -> Result<(&'a Arc<Queue>, Stored), Verdict> {
        let [incarnation, number, id, seal] = parse(token).ok_or(Verdict::NotALock)?;
        let queue = self.numbered(number).ok_or(Verdict::LockLost)?;
        let message = self.find(queue, id).ok_or(Verdict::LockLost)?;
        let lenient = Some(message.record.lenient_grant).filter(|grant| *grant != 0);
        let grant = message.record.lock.as_ref().map(|lock| lock.grant).or(lenient);
        let is_latest = incarnation == self.memory.record.incarnation
            && grant.is_some_and(|grant| seal == mix([incarnation, number, id, grant]));
        if is_latest { Ok((queue, message)) } else { Err(Verdict::LockLost) }
    }

    /// The message, if it is still locked by this grant.
    pub fn granted(self, queue: &Queue, id: u64, grant: u64) -> Option<Stored> {
        self.find(queue, id)
            .filter(|m| m.record.lock.as_ref().is_some_and(|lock| lock.grant == grant))
    }

    /// The head of the line that a message is in, unless that is the message itself.
    pub fn head_before(self, queue: &Queue, message: &Stored) -> Option<Stored> {
        (message.record.previous != 0)
            .then(|| self.linked(queue, self.line_of(queue, message).head))
    }

    /// When a locked message's run expires.
    pub fn deadline_of(self, queue: &Queue, message: &Stored) -> u64 {
        self.head_before(queue, message).as_ref().unwrap_or(message).record.due_micros
    }
}
