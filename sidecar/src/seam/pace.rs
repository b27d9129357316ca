//! How fast Raft's clock runs. Its timeouts suit a quick disk, link and CPU; where one of them is
//! slow, the clock slows down, which stretches every timeout alike.
//!
//! Each delay is the median of the last few, so that one stall leaves failover as quick as it was.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::ambient;

/// The longest fsync or round trip that the timeouts allow for at full speed.
const DELAY_ALLOWED: Duration = Duration::from_millis(100);
const SLOWDOWN_MAX: f64 = 16.0;
const SAMPLES: usize = 5;

pub struct Samples(VecDeque<Duration>);

impl Default for Samples {
    /// Begins with a quick one, so that a stall does not count just because it came first.
    fn default() -> Self {
        Self([Duration::ZERO].into())
    }
}

impl Samples {
    /// Returns the median.
    pub fn add(&mut self, delay: Duration) -> Duration {
        self.0.truncate(SAMPLES - 1);
        self.0.push_front(delay);
        self.median()
    }

    pub fn median(&self) -> Duration {
        let mut sorted = Vec::from(self.0.clone());
        sorted.sort_unstable();
        sorted[(sorted.len() - 1) / 2]
    }
}

#[derive(Clone, Copy)]
pub enum Source {
    /// An fsync of this replica's log.
    Disk,
    /// How late a timer fired.
    Scheduler,
    /// The round trip to a majority, or for a follower the delay that its leader allows for.
    Group,
}

pub struct Pace {
    delays: [Duration; 3],
    /// A moment by the real clock, and by Raft's.
    anchor: (Instant, Instant),
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self { delays: Default::default(), anchor: (now, now) }
    }

    fn delay(&self) -> Duration {
        self.delays.into_iter().max().unwrap_or_default()
    }

    fn slowdown(&self) -> f64 {
        self.delay().div_duration_f64(DELAY_ALLOWED).clamp(1.0, SLOWDOWN_MAX)
    }

    fn at(&self, real: Instant) -> Instant {
        self.anchor.1 + (real - self.anchor.0).div_f64(self.slowdown())
    }

    fn set(&mut self, source: Source, delay: Duration, real: Instant) {
        self.anchor = (real, self.at(real));
        self.delays[source as usize] = delay;
    }
}

pub fn note(source: Source, delay: Duration) {
    ambient::with(|ambient| ambient.pace.lock().set(source, delay, Instant::now()));
}

/// The longest of the sources'.
pub fn delay() -> Duration {
    ambient::with(|ambient| ambient.pace.lock().delay())
}

/// Raft's time.
pub fn now() -> Instant {
    ambient::with(|ambient| ambient.pace.lock().at(Instant::now()))
}

/// How long a span of Raft's time takes at the present pace.
pub fn stretched(span: Duration) -> Duration {
    let slowdown = ambient::with(|ambient| ambient.pace.lock().slowdown());
    Duration::try_from_secs_f64(span.as_secs_f64() * slowdown).unwrap_or(span)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_slows_with_the_worst_delay_and_never_jumps() {
        let start = Instant::now();
        let after = |seconds| start + Duration::from_secs(seconds);
        let mut pace = Pace::new(start);
        pace.set(Source::Group, DELAY_ALLOWED, after(1));
        pace.set(Source::Disk, DELAY_ALLOWED * 4, after(2));
        assert_eq!((pace.at(after(2)), pace.at(after(10))), (after(2), after(4)));
        pace.set(Source::Disk, Duration::ZERO, after(10));
        assert_eq!(pace.at(after(11)), after(5));
    }

    #[test]
    fn two_stalls_among_five_samples_do_not_count_and_three_do() {
        let mut samples = Samples::default();
        let medians =
            [1, 900, 1, 1, 900, 900].map(|it| samples.add(Duration::from_millis(it)).as_millis());
        assert_eq!(medians, [0, 1, 1, 1, 1, 900]);
    }

    #[test]
    fn a_first_stall_does_not_count_and_a_second_does() {
        let mut samples = Samples::default();
        let medians = [900, 900].map(|it| samples.add(Duration::from_millis(it)).as_millis());
        assert_eq!(medians, [0, 900]);
    }
}
