//! The limits on the work that one batch may do, beside those of the API.

use std::time::Duration;

pub use inorder_proto::limits::*;

/// Messages that one page or repair step may look at.
pub const PAGE_READS_MAX: usize = 4096;
/// Bodies that one page may read, even to leave them out.
pub const PAGE_READ_BYTES_MAX: usize = 32 << 20;
/// Messages that one repair step may change.
pub const REPAIR_MESSAGES_MAX: usize = 256;

/// How long a session's last answer is kept, in time that passes under a leader.
pub const SESSION_WINDOW: Duration = Duration::from_secs(10 * 60);
/// The same for a request id.
pub const REQUEST_WINDOW: Duration = Duration::from_secs(2 * 60);
/// How long a new leader lets earlier holders renew.
pub const LEADER_GRACE: Duration = Duration::from_secs(5);
/// The same for a holder that has let an earlier leader's grace go by. It is time enough for a renewal
/// that a sidecar was holding for the next leader.
pub const LEADER_GRACE_AGAIN: Duration = Duration::from_secs(1);

/// Message records that a batch's timers may write, shared among the queues that have some due.
pub const TIMER_WRITES_MAX: usize = 256;
/// The smallest share of that.
pub const TIMER_WRITES_MIN: usize = 8;
/// A notification that more queues take is owed to those that are subscriptions.
pub const COPIES_AT_ONCE_MAX: usize = 512;
/// Owed copies that a batch stores.
pub const PAYMENTS_MAX: usize = 256;
/// Expired or exhausted messages that one Receive may set aside on its way.
pub const RECEIVE_SKIPS_MAX: usize = 256;
/// Sessions, request ids or dedup ids that a batch forgets, beyond two for each that it adds.
pub const FORGETS_MAX: usize = 256;

/// What the quota charges for a record beyond its contents: its key, its indexes and its counters.
pub const RECORD_OVERHEAD_BYTES: usize = 160;
/// Records of history and expired memos that one call may delete to make room: a request's worth.
pub const RECLAIMS_MAX: usize = REQUEST_BYTES_MAX / RECORD_OVERHEAD_BYTES;
/// What is kept of an error when even finishing work has no room.
pub const ERROR_BYTES_WHEN_FULL: usize = 256;
/// What is kept of a renewal's `waiting`.
pub const WAITING_BYTES_MAX: usize = 512;

/// Locks that a message may lose together with others, using no attempt, before it is a suspect.
pub const LOST_LOCKS_FREE: u32 = 2;
/// How long after a timeout a holder that reports its time at work may take to say so.
pub const TIMEOUT_REPORT: Duration = Duration::from_secs(1);
/// A lock that is longer than this, or renewed, is indexed by when it was granted.
pub const SHORT_LOCK: Duration = Duration::from_secs(60);
/// The size of a delivery's `origin`.
pub const ORIGIN_BYTES: usize = 16;

/// The attempts in a message's timeline, and again the repairs.
pub const EVENTS_MAX: usize = 10;
/// How many of a step's suspects a Receive looks at for one whose group may go on.
pub const SUSPECTS_SEEN_MAX: usize = 16;
/// Reading this much of a body is as much work as writing one message record.
pub const BODY_BYTES_PER_WRITE: usize = 8 << 10;
/// Branches that one batch may start, a body that it reads for a `when` counting by its size.
pub const STEP_EFFORT_MAX: usize = 4096;
/// Children that one look at their parent may cancel.
pub const CANCELS_MAX: usize = 32;
/// The children that come with a delivery, and what is kept of each one's error.
pub const CHILDREN_SHOWN_MAX: usize = 500;
pub const CHILD_ERROR_BYTES_MAX: usize = 256;
