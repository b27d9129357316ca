//! The Rust client of inorder: durable queues and ordered workflows, on localhost.
//!
//! ```no_run
//! use inorder_client::{Client, Error, Job};
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Error> {
//!     let worker = Client::from_env()?.worker("emails").concurrency(8);
//!     let worker = worker.handler(|job: Job| async move {
//!         println!("attempt {}: {}", job.attempt, job.text()?);
//!         Ok(())
//!     });
//!     worker.run().await
//! }
//! ```
//!
//! A [`Client`] makes single calls, and is where a [`Producer`], [`Transaction`], [`Worker`] or
//! [`Subscription`] comes from. All of them need a Tokio runtime. [`testing`] builds jobs for the
//! tests of a handler.

mod call;
mod children;
mod client;
mod condition;
mod delivery;
mod error;
mod limits;
mod message;
mod producer;
mod search;
#[doc(hidden)]
pub mod streams;
mod subscription;
pub mod testing;
mod trace;
mod transaction;
mod worker;

pub use call::Call;
pub use children::ChildCounts;
pub use client::{ADDRESS_VARIABLE, Client, DEFAULT_ADDRESS};
pub use condition::Condition;
pub use delivery::Delivery;
pub use error::{Error, ErrorKind};
/// The wire types, for [`Client::call`].
pub use inorder_proto::v1;
pub use message::{Filter, Message};
pub use producer::{Confirmation, Producer};
pub use search::Search;
pub use subscription::Subscription;
pub use transaction::Transaction;
pub use worker::{Done, Failure, Interrupt, Job, Verdict, Worker};

/// A duration as the wire types want it. One too long to express is left for the sidecar to refuse.
pub fn wire_duration(duration: std::time::Duration) -> prost_types::Duration {
    duration.try_into().unwrap_or(prost_types::Duration { seconds: i64::MAX, nanos: 0 })
}

/// Compiles the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust-client.md")]
struct Manual;
