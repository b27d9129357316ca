//! Bounds the memory of calls in flight.
//!
//! A call is charged for its request before that is read, and for its reply until the last byte
//! has left, so slow readers count too. Each kind of call has a pool of its own: a flood of sends
//! or of receivers cannot keep a settlement out. A connection that does not read its replies gets
//! no more deliveries long before the others would have none.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use inorder_engine::limits::REQUEST_BYTES_MAX;
use inorder_proto::internal::v1::Refusal;
use tonic::{Code, Status};

use crate::net::caller::Caller;
use crate::reporting::refusals;

const MIB: usize = 1 << 20;
/// What a call costs however small it is.
const CALL_BYTES: usize = 8 << 10;

struct Pool {
    name: &'static str,
    bytes_max: usize,
    bytes: AtomicUsize,
}

pub struct Budget {
    receives: Arc<Pool>,
    settlements: Arc<Pool>,
    commits: Arc<Pool>,
    sends: Arc<Pool>,
    gets: Arc<Pool>,
    others: Arc<Pool>,
}

impl Default for Budget {
    fn default() -> Self {
        let pool =
            |name, mib| Arc::new(Pool { name, bytes_max: mib * MIB, bytes: AtomicUsize::new(0) });
        Self {
            receives: pool("receives", 64),
            settlements: pool("settlements", 32),
            commits: pool("commits", 32),
            sends: pool("sends", 32),
            gets: pool("gets", 32),
            others: pool("calls", 16),
        }
    }
}

impl Budget {
    /// Receives that were let in together can still be answered together. Past the bound their
    /// messages go back to the queue.
    pub fn room_for_deliveries(&self, caller: &Caller) -> Result<(), Refusal> {
        let pool = &self.receives;
        let taken = pool.bytes.load(Ordering::Relaxed);
        let unread = caller.unread_bytes.load(Ordering::Relaxed);
        // Each caller that stalls takes a third of what the ones before it left.
        if unread > MIB.max(pool.bytes_max.saturating_sub(taken) / 2) {
            return Err(refusals::overloaded("unread replies on this connection"));
        }
        let full = taken > pool.bytes_max + pool.bytes_max / 2;
        if full { Err(refusals::overloaded(pool.name)) } else { Ok(()) }
    }

    pub fn charge_request(&self, method: &str, length: usize) -> Result<Charge, Refusal> {
        if length > REQUEST_BYTES_MAX {
            let message = format!(
                "the request is {length} bytes, over the limit of {REQUEST_BYTES_MAX} (4 MiB); \
                 send fewer messages in one call, each with a body of at most 1 MiB"
            );
            return Err(Refusal::new(Code::InvalidArgument, "LIMIT_EXCEEDED", message));
        }
        self.charge(method, CALL_BYTES + length)
    }

    /// The same bytes, charged for as long as HTTP holds them.
    pub fn charged(&self, method: &str, caller: Caller, reply: impl Into<Bytes>) -> Bytes {
        // A settlement's reply may carry deliveries, and unread ones must not keep settlements out.
        let pool =
            self.pool_of(if matches!(method, "Settle" | "Commit") { "Receive" } else { method });
        let data = reply.into();
        caller.unread_bytes.fetch_add(data.len(), Ordering::Relaxed);
        Bytes::from_owner(Charged { _charge: Charge::new(pool, data.len()).0, data, caller })
    }

    fn charge(&self, method: &str, bytes: usize) -> Result<Charge, Refusal> {
        let pool = self.pool_of(method);
        match Charge::new(pool, bytes) {
            (charge, false) => Ok(charge),
            (_, true) => Err(refusals::overloaded(pool.name)),
        }
    }

    fn pool_of(&self, method: &str) -> &Arc<Pool> {
        match method {
            "Receive" => &self.receives,
            "Settle" => &self.settlements,
            "Commit" => &self.commits,
            "Send" | "Publish" => &self.sends,
            "Get" | "Find" | "ListChildren" => &self.gets,
            _ => &self.others,
        }
    }
}

impl inorder_doors::Budget for Budget {
    fn hold(&self, method: &str, bytes: usize) -> Result<Box<dyn Send>, Status> {
        Ok(Box::new(self.charge(method, bytes)?))
    }

    fn charge_reply(&self, method: &str, connection: &http::Extensions, reply: Bytes) -> Bytes {
        self.charged(method, Caller::of(connection), reply)
    }
}

pub struct Charge {
    pool: Arc<Pool>,
    bytes: usize,
}

impl Charge {
    /// Also returns whether the pool is now over its bound.
    fn new(pool: &Arc<Pool>, bytes: usize) -> (Self, bool) {
        let total = pool.bytes.fetch_add(bytes, Ordering::Relaxed) + bytes;
        (Self { pool: pool.clone(), bytes }, total > pool.bytes_max)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.pool.bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

struct Charged {
    data: Bytes,
    _charge: Charge,
    caller: Caller,
}

impl Drop for Charged {
    fn drop(&mut self) {
        self.caller.unread_bytes.fetch_sub(self.data.len(), Ordering::Relaxed);
    }
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}
