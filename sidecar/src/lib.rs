//! The sidecar: gRPC on localhost in front of a Raft-replicated engine, or a proxy to one.
//!
//! A call goes one way through the modules: `api` takes it, `route` carries it to the `leader`,
//! which logs it through `raft`; `storage` applies it to the engine, and the reply comes back.
//! Only to read does `leader` reach past `raft` to the applied state.

mod api;
mod beat;
mod clock;
mod connections;
mod descriptors;
mod dial;
mod gauges;
pub mod heap;
mod leader;
mod metrics;
mod pace;
mod paced_runtime;
mod ports;
mod probes;
mod process;
mod raft;
mod recipient;
mod refusals;
mod route;
mod storage;
mod tls;
mod types;

pub use process::{Ending, Mode, ProxyOptions, ReplicaOptions, run_proxy, run_replica};
pub use storage::archive::verify as verify_backup;
pub use storage::{Damaged, EXIT_DAMAGED, exit, holds_replica, restore};
pub use tls::provider as crypto_provider;
