//! The watch channel that openraft is given. It sends on many for each entry, with a receiver or two each.
//! tokio's is built for thousands of receivers, and every send there looks through eight lists of them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::task::{Poll, Waker};

use openraft::async_runtime::watch::{RecvError, SendError};
use openraft::async_runtime::{Watch, WatchReceiver, WatchSender};
use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard};
use smallvec::SmallVec;

pub struct LightWatch;

struct Shared<T> {
    value: RwLock<T>,
    /// Raised while `value` is locked, and before the waiting are woken.
    version: AtomicU64,
    ends: Mutex<Ends>,
}

struct Ends {
    senders: usize,
    receivers: usize,
    last_number: u64,
    /// By the receiver's number.
    waiting: SmallVec<[(u64, Waker); 2]>,
}

/// Without the lock, which a task that is dropped by this may want.
fn wake_all(mut ends: MutexGuard<Ends>) {
    let waiting = std::mem::take(&mut ends.waiting);
    drop(ends);
    waiting.into_iter().for_each(|(_, waker)| waker.wake());
}

pub struct Sender<T>(Arc<Shared<T>>);

pub struct Receiver<T> {
    shared: Arc<Shared<T>>,
    number: u64,
    seen: u64,
}

impl<T> Receiver<T> {
    fn new(shared: &Arc<Shared<T>>, seen: u64) -> Self {
        let ends = &mut *shared.ends.lock();
        ends.receivers += 1;
        ends.last_number += 1;
        Self { shared: shared.clone(), number: ends.last_number, seen }
    }
}

impl Watch for LightWatch {
    type Sender<T: Send + Sync> = Sender<T>;
    type Receiver<T: Send + Sync> = Receiver<T>;
    type Ref<'a, T: Send + 'a> = RwLockReadGuard<'a, T>;

    fn channel<T: Send + Sync>(value: T) -> (Sender<T>, Receiver<T>) {
        let ends =
            Mutex::new(Ends { senders: 1, receivers: 0, last_number: 0, waiting: SmallVec::new() });
        let shared = Arc::new(Shared { value: RwLock::new(value), version: 0.into(), ends });
        let receiver = Receiver::new(&shared, 0);
        (Sender(shared), receiver)
    }
}

impl<T: Send + Sync> WatchSender<LightWatch, T> for Sender<T> {
    fn send(&self, value: T) -> Result<(), SendError<T>> {
        if self.0.ends.lock().receivers == 0 {
            return Err(SendError(value));
        }
        self.send_if_modified(|held| {
            *held = value;
            true
        });
        Ok(())
    }

    fn send_if_modified<F: FnOnce(&mut T) -> bool>(&self, modify: F) -> bool {
        let mut value = self.0.value.write();
        if !modify(&mut value) {
            return false;
        }
        self.0.version.fetch_add(1, AcqRel);
        drop(value);
        wake_all(self.0.ends.lock());
        true
    }

    fn borrow_watched(&self) -> RwLockReadGuard<'_, T> {
        self.0.value.read()
    }

    fn subscribe(&self) -> Receiver<T> {
        Receiver::new(&self.0, self.0.version.load(Acquire))
    }
}

impl<T: Send + Sync> WatchReceiver<LightWatch, T> for Receiver<T> {
    fn changed(&mut self) -> impl Future<Output = Result<(), RecvError>> + Send {
        let Self { shared, number, seen } = self;
        std::future::poll_fn(move |context| {
            let mut ends = shared.ends.lock();
            let version = shared.version.load(Acquire);
            if std::mem::replace(seen, version) != version {
                return Poll::Ready(Ok(()));
            }
            if ends.senders == 0 {
                return Poll::Ready(Err(RecvError(())));
            }
            // It stays listed if the wait is given up, which costs its task one needless poll.
            match ends.waiting.iter_mut().find(|(it, _)| it == number) {
                Some((_, waker)) => waker.clone_from(context.waker()),
                None => ends.waiting.push((*number, context.waker().clone())),
            }
            Poll::Pending
        })
    }

    fn borrow_watched(&self) -> RwLockReadGuard<'_, T> {
        self.shared.value.read()
    }

    fn borrow_and_update(&mut self) -> RwLockReadGuard<'_, T> {
        let value = self.shared.value.read();
        self.seen = self.shared.version.load(Acquire);
        value
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.ends.lock().senders += 1;
        Self(self.0.clone())
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        let mut ends = self.0.ends.lock();
        ends.senders -= 1;
        if ends.senders == 0 {
            wake_all(ends);
        }
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self::new(&self.shared, self.seen)
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let ends = &mut *self.shared.ends.lock();
        ends.receivers -= 1;
        ends.waiting.retain(|(number, _)| *number != self.number);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::executor::block_on;

    use super::*;
    use crate::raft_types::runtime::PacedRuntime;

    #[tokio::test]
    async fn it_passes_the_tests_that_openraft_has_for_one() {
        type Suite = openraft::testing::runtime::Suite<PacedRuntime>;
        Suite::test_watch_init_value().await;
        Suite::test_watch_overwrite_init_value().await;
        Suite::test_watch_send_error_no_receiver().await;
        Suite::test_watch_send_if_modified().await;
        Suite::test_watch_wait_until_ge().await;
        Suite::test_watch_wait_until().await;
        Suite::test_watch_changed_marks_as_seen().await;
        Suite::test_watch_borrow_and_update_marks_seen().await;
        Suite::test_watch_changed_returns_immediately_when_unseen().await;
        Suite::test_watch_changed_reports_final_value_before_close().await;
        Suite::test_watch_multiple_borrow_then_changed().await;
        Suite::test_watch_wait_loop_pattern().await;
        Suite::test_watch_multiple_receivers().await;
        Suite::test_watch_subscribe().await;
        Suite::test_watch_send_if_different().await;
        Suite::test_watch_send_if_greater().await;
    }

    #[test]
    fn two_threads_that_take_turns_miss_no_change() {
        const TURNS: u32 = 10_000;
        let ((ping, mut pings), (pong, mut pongs)) =
            (LightWatch::channel(0), LightWatch::channel(0));
        let echo = std::thread::spawn(move || {
            while block_on(pings.changed()).is_ok() {
                pong.send(*pings.borrow_watched()).unwrap();
            }
        });
        for turn in 1..TURNS {
            ping.send(turn).unwrap();
            block_on(pongs.changed()).unwrap();
            assert_eq!(*pongs.borrow_watched(), turn);
        }
        drop(ping);
        echo.join().unwrap();
    }

    #[test]
    fn waits_that_are_given_up_do_not_pile_up() {
        let (sender, mut receiver) = LightWatch::channel(0);
        for _ in 0..3 {
            assert!(receiver.changed().now_or_never().is_none());
            assert!(sender.subscribe().changed().now_or_never().is_none());
        }
        assert_eq!(sender.0.ends.lock().waiting.len(), 1);
    }
}
