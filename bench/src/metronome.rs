//! Ticks by a timer of the kernel's. tokio's timers are coarser than the latencies measured, and a
//! thread that slept and passed each tick on would add its own lateness to every one of them.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

pub struct Metronome {
    /// Reads as a pipe does: each time, how many periods have passed.
    timer: Receiver,
    period: Duration,
    last_due: Instant,
    owed_ticks: u64,
}

impl Metronome {
    pub fn start(period: Duration) -> Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = timerfd_create(TimerfdClockId::Monotonic, flags)?;
        let (every, last_due) = (period.try_into()?, Instant::now());
        let setting = Itimerspec { it_value: every, it_interval: every };
        timerfd_settime(&timer, TimerfdTimerFlags::empty(), &setting)?;
        let timer = Receiver::from_owned_fd_unchecked(timer)?;
        Ok(Self { timer, period, last_due, owed_ticks: 0 })
    }

    /// When the tick was due. None is skipped, so a stall counts against every message that it delays.
    pub async fn tick(&mut self) -> Result<Instant> {
        if self.owed_ticks == 0 {
            self.owed_ticks = self.timer.read_u64_le().await?;
        }
        self.owed_ticks -= 1;
        self.last_due += self.period;
        Ok(self.last_due)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn ticks_are_evenly_spaced_and_never_early_even_after_a_stall() {
        let period = Duration::from_millis(2);
        let mut metronome = Metronome::start(period).unwrap();
        let first = metronome.tick().await.unwrap();
        tokio::time::sleep(3 * period).await;
        for count in 1..10 {
            let due = metronome.tick().await.unwrap();
            assert_eq!(due, first + count * period);
            assert!(due <= Instant::now());
        }
    }
}
