//! Tasks that block. Each has a thread of its own, but waking that and being woken by it is a cost beside
//! a fast disk's fsync. So a step that will be brief is left to the serving thread, if that [`offers`] it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use futures::future::BoxFuture;
use parking_lot::Mutex;

thread_local! {
    static IS_BRIEF: Cell<bool> = const { Cell::new(false) };
    static OFFER: Cell<Option<Waker>> = const { Cell::new(None) };
    static DUE: Cell<Option<Arc<Task>>> = const { Cell::new(None) };
}

pub struct Task {
    /// `None` once it has ended.
    future: Mutex<Option<BoxFuture<'static, ()>>>,
    thread: Thread,
    /// The task's own code may park too, and use up the thread's token.
    is_roused: AtomicBool,
}

pub fn spawn(name: &str, future: BoxFuture<'static, ()>) {
    let run = || {
        let (future, thread) = (Mutex::new(Some(future)), thread::current());
        let task = Arc::new(Task { future, thread, is_roused: false.into() });
        while task.poll(&mut task.future.lock()).is_pending() {
            while !task.is_roused.swap(false, Ordering::Acquire) {
                thread::park();
            }
        }
    };
    thread::Builder::new().name(name.into()).spawn(run).expect("a thread can be started");
}

/// `give` gives a blocking task work. `is_brief` speaks of all the work that it then has.
pub fn hand_over<T>(is_brief: bool, give: impl FnOnce() -> T) -> T {
    IS_BRIEF.set(is_brief);
    let given = give();
    IS_BRIEF.set(false);
    if !is_brief {
        DUE.take().inspect(|task| task.rouse());
    }
    given
}

/// Ends with a task whose next step this thread must [`Task::step`].
pub async fn offers() -> Arc<Task> {
    std::future::poll_fn(|context| match DUE.take() {
        Some(task) => Poll::Ready(task),
        None => {
            OFFER.set(Some(context.waker().clone()));
            Poll::Pending
        }
    })
    .await
}

impl Task {
    pub fn step(self: &Arc<Self>) {
        if self.future.try_lock().is_none_or(|mut future| self.poll(&mut future).is_ready()) {
            self.rouse();
        }
    }

    fn poll(self: &Arc<Self>, future: &mut Option<BoxFuture<'static, ()>>) -> Poll<()> {
        let waker = Waker::from(self.clone());
        future.take_if(|it| it.as_mut().poll(&mut Context::from_waker(&waker)).is_ready());
        if future.is_some() { Poll::Pending } else { Poll::Ready(()) }
    }

    fn rouse(&self) {
        self.is_roused.store(true, Ordering::Release);
        self.thread.unpark();
    }
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        match IS_BRIEF.get().then(|| OFFER.take()).flatten() {
            Some(offer) => {
                DUE.set(Some(self));
                offer.wake();
            }
            None => self.rouse(),
        }
    }
}
