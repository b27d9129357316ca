//! The queue rules, as a pure function: `(state, batch) -> (writes, replies, events)`.
//!
//! There is no I/O, clock, randomness or hash order here, so replicas that apply the same batches
//! hold the same bytes. A refusal is a reply; a broken invariant panics; input never reaches one.
//!
//! Each module uses only those above it:
//!
//! - `refusal`, `errors`, `hints`: what callers are told, what messages are told, and what clients add.
//! - `legacy`: the rules of older engine versions.
//! - `state`: what is stored and under which keys, and the owner of each part of it.
//! - `validate`: the checks that need no state.
//! - `message`: the life of one message or workflow instance, from its sending to its end.
//! - `permit`: the right that each call needs.
//! - `query`: the calls that only look.
//! - `command`: one module for each verb that changes something.
//!
//! Any change to the bytes that a batch stores needs a new [`ENGINE_VERSION`], and the rule that it
//! replaces moves to `legacy`.

mod applied;
mod command;
mod engine;
mod errors;
mod hints;
mod legacy;
pub mod limits;
mod message;
mod permit;
mod query;
mod refusal;
mod state;
mod store;
mod time;
mod validate;

pub use applied::{Applied, Event, EventKind, Replies, RetryReason};
pub use command::once::fingerprint;
pub use command::{Weight, check_redefinition};
pub use engine::Engine;
pub use refusal::STEPS_CHANGING;
pub use state::Summary;
pub use store::{Key, MemoryStore, Store};
pub use time::Now;
pub use validate::validate;

/// The highest version supported. State starts at version 0, which behaves as 1.
pub const ENGINE_VERSION: u32 = 2;
