//! The sidecar: gRPC on localhost in front of a Raft-replicated engine, or a proxy to one.
//!
//! A call goes one way through the modules: `api` takes it, `route` carries it to the `leader`,
//! which logs it through `raft`; `storage` applies it to the engine, and the reply comes back.
//! Only to read does `leader` reach past `raft` to the applied state.
//!
//! A [`Member`] is all of that. It sees the world through the [`seam`], so it runs in a process (`process`,
//! `net`, `directory`) or in a simulation. Only `raft`, `raft_types` and `storage` know openraft.

mod api;
mod directory;
mod leader;
mod net;
mod node;
mod process;
mod raft;
mod raft_types;
mod reporting;
mod route;
pub mod seam;
mod storage;
mod time;

pub use directory::{EXIT_DAMAGED, exit};
pub use net::tls::provider as crypto_provider;
pub use node::member::{Member, Settings};
pub use node::proxy::Proxy;
pub use process::{
    Ending, Mode, ProxyOptions, ReplicaOptions, holds_replica, restore, run_proxy, run_replica,
};
pub use reporting::metrics::Metrics;
pub use seam::disk::Damaged;
pub use storage::DataDir;
pub use storage::archive::{summarize as summarize_backup, verify as verify_backup};
