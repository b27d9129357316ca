//! The wall clock, randomness and tasks of the process that the calling code belongs to.
//!
//! openraft asks for these through static functions, so they cannot be handed down as arguments. A task
//! inherits them from the one that spawned it, and any other has the operating system's. Monotonic time
//! is tokio's, which a simulation pauses.

use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::pace::Pace;

pub trait Platform: Send + Sync {
    fn unix_micros(&self) -> u64;
    fn random(&self) -> u64;
    fn spawn(&self, task: BoxFuture<'static, ()>);
    /// For a task that waits for the disk without yielding, and uses no timer.
    fn spawn_blocking(&self, name: &str, task: BoxFuture<'static, ()>);
}

pub struct Ambient {
    platform: Arc<dyn Platform>,
    pub(crate) started: Instant,
    pub(crate) pace: Mutex<Pace>,
}

tokio::task_local! {
    static INHERITED: Arc<Ambient>;
}

static NATIVE: LazyLock<Arc<Ambient>> = LazyLock::new(|| Ambient::new(Arc::new(Native)));

/// Gives the task's result, or an error if it was ended first. Dropping it leaves the task running.
pub type Spawned<T> = oneshot::Receiver<T>;

impl Ambient {
    pub fn new(platform: Arc<dyn Platform>) -> Arc<Self> {
        let started = Instant::now();
        Arc::new(Self { platform, started, pace: Mutex::new(Pace::new(started)) })
    }

    pub fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        task: impl Future<Output = T> + Send + 'static,
    ) -> Spawned<T> {
        let (task, spawned) = self.adopt(task);
        self.platform.spawn(task);
        spawned
    }

    fn adopt<T: Send + 'static>(
        self: &Arc<Self>,
        task: impl Future<Output = T> + Send + 'static,
    ) -> (BoxFuture<'static, ()>, Spawned<T>) {
        let (result, spawned) = oneshot::channel();
        let task = futures::FutureExt::map(task, |value| _ = result.send(value));
        (Box::pin(INHERITED.scope(self.clone(), task)), spawned)
    }
}

pub(crate) fn with<T>(read: impl Fn(&Arc<Ambient>) -> T) -> T {
    INHERITED.try_with(&read).unwrap_or_else(|_| read(&NATIVE))
}

pub(crate) fn unix_micros() -> u64 {
    with(|ambient| ambient.platform.unix_micros())
}

pub(crate) fn random() -> u64 {
    with(|ambient| ambient.platform.random())
}

pub(crate) fn spawn<T: Send + 'static>(
    task: impl Future<Output = T> + Send + 'static,
) -> Spawned<T> {
    with(Arc::clone).spawn(task)
}

pub(crate) fn spawn_blocking<T: Send + 'static>(
    name: &str,
    task: impl Future<Output = T> + Send + 'static,
) -> Spawned<T> {
    let ambient = with(Arc::clone);
    let (task, spawned) = ambient.adopt(task);
    ambient.platform.spawn_blocking(name, task);
    spawned
}

struct Native;

#[expect(clippy::disallowed_methods, reason = "this is where the core meets the operating system")]
impl Platform for Native {
    fn unix_micros(&self) -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as u64)
    }

    fn random(&self) -> u64 {
        rand::random()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        tokio::spawn(task);
    }

    fn spawn_blocking(&self, name: &str, task: BoxFuture<'static, ()>) {
        super::blocking::spawn(name, task);
    }
}
