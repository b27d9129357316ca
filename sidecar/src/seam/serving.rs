//! The thread that runs a single-threaded runtime, and between two of its turns the brief steps of
//! [`blocking`] tasks. If such a step lasts after all, a stand-in runs the runtime until it is over, so a
//! disk that stalls holds up no call, heartbeat or probe.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::sync::mpsc;
use std::thread::Builder;
use std::time::Duration;

use futures::future::{Either, select};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::blocking;

/// The longest that nobody serves.
const ABSENCE_MAX: Duration = Duration::from_millis(3);

struct Post {
    runtime: Runtime,
    /// Wakes the stand-in. It is put off while steps follow one another, and so costs them no wake-up.
    alarm: OwnedFd,
    is_left: watch::Sender<bool>,
    closed: CancellationToken,
}

/// Runs `main` on this thread, and the runtime's tasks on another. Then it shuts the runtime down, unless a
/// step stalls for longer than `patience`.
pub fn block_on<T>(
    runtime: Runtime,
    main: impl Future<Output = T>,
    patience: Duration,
) -> io::Result<T> {
    let alarm = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
    let (is_left, closed, handle) =
        (Default::default(), CancellationToken::new(), runtime.handle().clone());
    let post = Post { runtime, alarm, is_left, closed: closed.clone() };
    let (give_back, given_back) = mpsc::channel();
    Builder::new().name("serving".into()).spawn(move || {
        std::thread::scope(|scope| {
            let stand_in = Builder::new().name("stand-in".into());
            stand_in.spawn_scoped(scope, || post.stand_in()).expect("a thread can be started");
            post.serve();
            post.set_alarm(Duration::from_nanos(1));
        });
        _ = give_back.send(post.runtime);
    })?;
    let output = handle.block_on(main);
    closed.cancel();
    if let Ok(runtime) = given_back.recv_timeout(patience) {
        runtime.shutdown_timeout(patience);
    }
    Ok(output)
}

impl Post {
    fn serve(&self) {
        let (mut closed, mut rings_at) = (pin!(self.closed.cancelled()), Instant::now());
        while let Either::Left((task, _)) =
            self.runtime.block_on(select(pin!(blocking::offers()), &mut closed))
        {
            self.is_left.send_replace(true);
            let now = Instant::now();
            if rings_at < now + ABSENCE_MAX / 2 {
                rings_at = now + ABSENCE_MAX;
                self.set_alarm(ABSENCE_MAX);
            }
            task.step();
            self.is_left.send_replace(false);
        }
    }

    fn stand_in(&self) {
        while !self.closed.is_cancelled() {
            rustix::io::retry_on_intr(|| rustix::io::read(&self.alarm, &mut [0; 8]))
                .expect("a timer can be read");
            let mut is_left = self.is_left.subscribe();
            if *is_left.borrow() {
                _ = self.runtime.block_on(is_left.wait_for(|is_left| !is_left));
            }
        }
    }

    fn set_alarm(&self, after: Duration) {
        let it_value = after.try_into().expect("it is short");
        let setting = Itimerspec { it_value, it_interval: Timespec::default() };
        timerfd_settime(&self.alarm, TimerfdTimerFlags::empty(), &setting).expect("it is a timer");
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, mpsc as waiting};

    use parking_lot::Mutex;
    use tokio::sync::{mpsc, oneshot};

    use super::*;
    use crate::seam::ambient;

    type Job = Box<dyn FnOnce() + Send>;

    struct Worker(mpsc::UnboundedSender<Job>);

    fn this_thread() -> String {
        std::thread::current().name().unwrap().to_owned()
    }

    impl Worker {
        fn start() -> (Self, ambient::Spawned<()>) {
            let (jobs, mut queue) = mpsc::unbounded_channel::<Job>();
            let ended = ambient::spawn_blocking("worker", async move {
                while let Some(job) = queue.recv().await {
                    job();
                }
            });
            (Self(jobs), ended)
        }

        /// Gives it `job` and then empty ones, each brief or not, and ends with the thread that did `job`.
        async fn thread_of(
            &self,
            are_brief: &[bool],
            job: impl FnOnce() + Send + 'static,
        ) -> String {
            let (name, named) = oneshot::channel();
            let mut job = Some(Box::new(|| {
                job();
                _ = name.send(this_thread());
            }) as Job);
            for is_brief in are_brief {
                let job = job.take().unwrap_or(Box::new(|| ()));
                blocking::hand_over(*is_brief, || self.0.send(job)).ok().unwrap();
            }
            named.await.unwrap()
        }

        /// Ends once the serving thread has done a job, and is back. A busy machine can delay either.
        async fn until_it_lends(&self) {
            while self.thread_of(&[true], || ()).await != "serving" || this_thread() != "serving" {}
        }
    }

    /// Runs `test` as a task, and then waits for the worker to end.
    fn with_worker<F: Future<Output = ()> + Send + 'static>(test: impl FnOnce(Worker) -> F) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let main = async {
            let (worker, ended) = Worker::start();
            ambient::spawn(test(worker)).await.unwrap();
            ended.await.unwrap();
        };
        block_on(runtime, main, Duration::MAX).unwrap();
    }

    #[test]
    fn only_brief_work_is_done_on_the_serving_thread() {
        with_worker(async |worker| {
            for are_brief in [&[false][..], &[true, false]] {
                worker.until_it_lends().await;
                assert_eq!(worker.thread_of(are_brief, || ()).await, "worker");
            }
        });
    }

    #[test]
    fn tasks_and_timers_run_while_a_step_that_was_to_be_brief_stalls() {
        with_worker(async |worker| {
            let mut stalls = 0;
            while stalls < 3 {
                let ((begin, begun), (free, freed)) = (oneshot::channel(), waiting::channel());
                let stall = move || {
                    begin.send(()).unwrap();
                    freed.recv().unwrap();
                };
                let rescue = async {
                    begun.await.unwrap();
                    tokio::time::sleep(ABSENCE_MAX).await;
                    free.send(()).unwrap();
                };
                worker.until_it_lends().await;
                let (thread, ()) = tokio::join!(worker.thread_of(&[true], stall), rescue);
                stalls += u32::from(thread == "serving");
            }
        });
    }

    #[test]
    fn a_step_that_stalls_does_not_keep_the_process_from_ending() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (_free, freed) = waiting::channel::<()>();
        let freed = Arc::new(Mutex::new(freed));
        let stall_the_serving_thread = async move {
            let (worker, _) = Worker::start();
            loop {
                let ((begin, begun), freed) = (oneshot::channel(), freed.clone());
                let stall = move || {
                    let is_lent = this_thread() == "serving";
                    begin.send(is_lent).unwrap();
                    _ = is_lent.then(|| freed.lock().recv());
                };
                blocking::hand_over(true, || worker.0.send(Box::new(stall))).ok().unwrap();
                if begun.await.unwrap() {
                    return "stalled";
                }
            }
        };
        let main = async { ambient::spawn(stall_the_serving_thread).await.unwrap() };
        assert_eq!(block_on(runtime, main, ABSENCE_MAX).unwrap(), "stalled");
    }
}
