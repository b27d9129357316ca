//! Engine time: a monotonic clock that members hand on from leader to leader.
//!
//! Followers copy the leader's reading and advance it by their own monotonic clock, so no member's
//! wall clock matters while any of them runs. Only after all have been down does the new leader
//! ask its wall clock how long that lasted.

use inorder_engine::Now;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::ambient::unix_micros;

#[derive(Default)]
pub struct Clock {
    /// An engine time, and when it was read.
    anchor: Mutex<Option<(u64, Instant)>>,
}

impl Clock {
    /// 0 until the clock has been set.
    pub fn time_micros(&self) -> u64 {
        self.anchor.lock().map_or(0, |(time, at)| time + at.elapsed().as_micros() as u64)
    }

    pub fn now(&self) -> Now {
        Now { time_micros: self.time_micros(), unix_micros: unix_micros() }
    }

    /// Takes another member's reading, if it has one.
    pub fn follow(&self, time_micros: u64) {
        if time_micros != 0 {
            *self.anchor.lock() = Some((time_micros, Instant::now()));
        }
    }

    /// Sets the clock for leading, given the time of the last batch in the log.
    pub fn lead(&self, last: Now) {
        if self.time_micros() == 0 {
            tracing::debug!("no member knows the time; asking the wall clock");
        }
        self.follow(starting_time(self.now(), last));
    }
}

fn starting_time(own: Now, last: Now) -> u64 {
    match own.time_micros {
        0 => last.time_micros + own.unix_micros.saturating_sub(last.unix_micros),
        inherited => inherited.max(last.time_micros),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAST: Now = Now { time_micros: 1_000, unix_micros: 50_000 };

    #[test]
    fn a_new_leaders_wall_clock_does_not_move_inherited_time() {
        for unix_micros in [0, 50_000, 9_000_000] {
            assert_eq!(starting_time(Now { time_micros: 1_200, unix_micros }, LAST), 1_200);
        }
    }

    #[test]
    fn after_a_full_stop_the_outage_counts_and_time_never_goes_back() {
        assert_eq!(starting_time(Now { time_micros: 0, unix_micros: 50_700 }, LAST), 1_700);
        assert_eq!(starting_time(Now { time_micros: 0, unix_micros: 10 }, LAST), 1_000);
        assert_eq!(starting_time(Now { time_micros: 900, unix_micros: 10 }, LAST), 1_000);
    }
}
