//! Tests of the real binary: real processes, real disks, real signals.

mod bad_input;
mod concurrent_queue;
mod failover;
mod families;
mod finding;
mod fuzz;
mod order_and_locks;
mod ordered_activation;
mod passing_on;
mod producer;
mod producer_stops;
mod retries;
mod streams;
mod support;
mod surface;
mod traces;
mod transaction;
mod waiting;
mod worker;
mod worker_limits;
mod worker_runs;
mod worker_timeouts;
mod worker_waits;
mod workflows;
