//! openraft's runtime: the tasks and randomness of [`crate::seam::ambient`], on the clock of [`crate::seam::pace`].

use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::Duration;

use openraft::AsyncRuntime;
use openraft::impls::TokioRuntime;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use tokio::time::{Instant, Sleep, Timeout};

use crate::seam::ambient;
use crate::seam::pace;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PacedInstant(Instant);

impl openraft::Instant for PacedInstant {
    fn now() -> Self {
        Self(pace::now())
    }

    fn checked_add(&self, span: Duration) -> Option<Self> {
        self.0.checked_add(span).map(Self)
    }

    fn checked_sub(&self, span: Duration) -> Option<Self> {
        self.0.checked_sub(span).map(Self)
    }
}

impl Add<Duration> for PacedInstant {
    type Output = Self;
    fn add(self, span: Duration) -> Self {
        Self(self.0 + span)
    }
}

impl Sub<Duration> for PacedInstant {
    type Output = Self;
    fn sub(self, span: Duration) -> Self {
        Self(self.0 - span)
    }
}

impl Sub for PacedInstant {
    type Output = Duration;
    fn sub(self, earlier: Self) -> Duration {
        self.0 - earlier.0
    }
}

impl AddAssign<Duration> for PacedInstant {
    fn add_assign(&mut self, span: Duration) {
        self.0 += span;
    }
}

impl SubAssign<Duration> for PacedInstant {
    fn sub_assign(&mut self, span: Duration) {
        self.0 -= span;
    }
}

#[derive(Debug)]
pub struct PacedRuntime(TokioRuntime);

impl AsyncRuntime for PacedRuntime {
    type JoinError = tokio::sync::oneshot::error::RecvError;
    type JoinHandle<T: Send + 'static> = ambient::Spawned<T>;
    type Sleep = Sleep;
    type Instant = PacedInstant;
    type TimeoutError = tokio::time::error::Elapsed;
    type Timeout<R, T: Future<Output = R> + Send> = Timeout<T>;
    type ThreadLocalRng = SmallRng;
    type Mpsc = <TokioRuntime as AsyncRuntime>::Mpsc;
    type Watch = super::watch::LightWatch;
    type Oneshot = <TokioRuntime as AsyncRuntime>::Oneshot;
    type Mutex<T: Send + 'static> = <TokioRuntime as AsyncRuntime>::Mutex<T>;

    fn sleep(span: Duration) -> Sleep {
        tokio::time::sleep(pace::stretched(span))
    }

    fn sleep_until(deadline: PacedInstant) -> Sleep {
        Self::sleep(deadline.0 - pace::now())
    }

    fn timeout<R, F: Future<Output = R> + Send>(span: Duration, future: F) -> Timeout<F> {
        tokio::time::timeout(pace::stretched(span), future)
    }

    fn timeout_at<R, F: Future<Output = R> + Send>(
        deadline: PacedInstant,
        future: F,
    ) -> Timeout<F> {
        Self::timeout(deadline.0 - pace::now(), future)
    }

    fn spawn<T>(future: T) -> Self::JoinHandle<T::Output>
    where
        T: Future + Send + 'static,
        T::Output: Send + 'static,
    {
        ambient::spawn(future)
    }

    fn is_panic(_: &Self::JoinError) -> bool {
        true
    }

    fn thread_rng() -> Self::ThreadLocalRng {
        SmallRng::seed_from_u64(ambient::random())
    }

    fn new(threads: usize) -> Self {
        Self(TokioRuntime::new(threads))
    }

    fn block_on<F, T>(&mut self, future: F) -> T
    where
        F: Future<Output = T>,
    {
        self.0.block_on(future)
    }
}
