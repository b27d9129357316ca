//! Real `inorder` processes on loopback, for tests, demos and benchmarks.
//!
//! ```no_run
//! # async fn example(binary: &str) {
//! use inorder_testkit::{Cluster, queueset};
//!
//! let cluster = Cluster::builder(binary).queueset(queueset("queues: [{name: jobs}]")).start().await;
//! let client = cluster.follower().await.client();
//! cluster.leader().await.kill();
//! client.send("jobs", "still works").await.unwrap();
//! # }
//! ```
//!
//! Whatever goes wrong here panics with the cause. A cluster that is dropped kills its processes,
//! and during a panic prints the end of their logs.

mod address;
mod authority;
mod cluster;
mod doors;
mod http;
mod metrics;
mod node;
mod relay;
mod signal;
mod slow_disk;
mod volume;
mod wait;

pub use self::http::http_get;
pub use address::free_address;
pub use authority::Authority;
pub use cluster::{Builder, Cluster, queueset};
pub use doors::{Doors, Pusher};
pub use metrics::{Metrics, Sample};
pub use node::{Node, Role};
pub use relay::Relay;
pub use signal::signal;
pub use wait::{PATIENCE, eventually, until, within};
