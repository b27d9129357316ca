//! A process: tasks that are frozen and killed together, and the services that they offer.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use inorder_sidecar::seam::ambient::{Ambient, Platform};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;
use tonic::service::Routes;
use tower::ServiceExt;

use super::dice::Dice;
use super::journal;
use super::weather::{Condition, Weather};

/// What the wall clocks say when a run begins.
const FIRST_UNIX_MICROS: u64 = 1_800_000_000_000_000;

/// What every process on one host has in common.
#[derive(Clone)]
pub struct Surroundings {
    pub host: usize,
    pub weather: Weather,
    pub dice: Dice,
    pub began: Instant,
}

#[derive(Default)]
struct Running {
    started: u64,
    tasks: BTreeMap<u64, AbortHandle>,
    /// While it is frozen, those that wait to be polled.
    parked: Option<Vec<Waker>>,
    is_dead: bool,
}

#[derive(Clone)]
pub struct Tasks {
    pub around: Surroundings,
    running: Arc<Mutex<Running>>,
    pub ended: CancellationToken,
}

impl Tasks {
    /// From now on none of its code runs, but for destructors.
    pub fn kill(&self) {
        let tasks = {
            let mut running = self.running.lock();
            running.is_dead = true;
            std::mem::take(&mut running.tasks)
        };
        tasks.values().for_each(AbortHandle::abort);
        self.ended.cancel();
    }

    pub fn freeze(&self) {
        self.running.lock().parked.get_or_insert_default();
    }

    pub fn thaw(&self) {
        let parked = self.running.lock().parked.take();
        parked.into_iter().flatten().for_each(Waker::wake);
    }
}

impl Platform for Tasks {
    fn unix_micros(&self) -> u64 {
        let Surroundings { host, weather, began, .. } = &self.around;
        let skew = weather.worst(|condition| match condition {
            Condition::Skewed(at, seconds) if at == *host => Some(seconds),
            _ => None,
        });
        (FIRST_UNIX_MICROS + began.elapsed().as_micros() as u64)
            .saturating_add_signed(skew * 1_000_000)
    }

    fn random(&self) -> u64 {
        self.around.dice.any()
    }

    fn spawn(&self, mut task: BoxFuture<'static, ()>) {
        let (running, host) = (self.running.clone(), self.around.host);
        let number = {
            let mut running = running.lock();
            running.started += 1;
            (!running.is_dead).then_some(running.started)
        };
        let Some(number) = number else { return };
        let gated = tokio::spawn(poll_fn(move |context| {
            if let Some(parked) = &mut running.lock().parked {
                parked.push(context.waker().clone());
                return Poll::Pending;
            }
            journal::HOST.set(Some(host));
            let polled = task.as_mut().poll(context);
            journal::HOST.set(None);
            polled.map(|()| _ = running.lock().tasks.remove(&number))
        }));
        self.running.lock().tasks.insert(number, gated.abort_handle());
    }

    fn spawn_blocking(&self, _: &str, task: BoxFuture<'static, ()>) {
        self.spawn(task);
    }
}

pub struct Process {
    pub tasks: Tasks,
    pub ambient: Arc<Ambient>,
    /// While it listens.
    pub services: Mutex<Option<Routes>>,
    /// Cancel it to have the process stop in good order.
    pub terminated: CancellationToken,
}

impl Process {
    pub fn new(around: Surroundings) -> Arc<Self> {
        let tasks = Tasks { around, running: Arc::default(), ended: CancellationToken::new() };
        let (services, terminated) = Default::default();
        Arc::new(Self {
            ambient: Ambient::new(Arc::new(tasks.clone())),
            tasks,
            services,
            terminated,
        })
    }

    pub fn host(&self) -> usize {
        self.tasks.around.host
    }

    pub fn listens(&self) -> bool {
        self.services.lock().is_some() && !self.tasks.ended.is_cancelled()
    }

    /// The call is dropped if its caller goes away.
    pub async fn serve(&self, request: Request<Body>) -> Result<Response<Body>, Status> {
        let services = self.services.lock().clone().ok_or_else(gone)?;
        journal::count(|journal| &mut journal.rpcs, request.uri().path());
        let (mut answer, answered) = oneshot::channel();
        self.ambient.spawn(async move {
            tokio::select! {
                Ok(response) = services.oneshot(request) => drop(answer.send(response)),
                () = answer.closed() => {}
            }
        });
        answered.await.map_err(|_| gone())
    }

    /// A stream's calls run as its response is polled, so that must be this process's work too.
    pub fn write_out(&self, body: Body) -> Body {
        let (socket, frames) = mpsc::channel(1);
        self.ambient.spawn(pump(body, socket, |frame| frame));
        let frames = stream::unfold(frames, async |mut frames| {
            Some((frames.recv().await.unwrap_or_else(|| Some(Err(gone())))?, frames))
        });
        Body::new(StreamBody::new(frames.fuse()))
    }
}

/// Sends each frame of `body` and then its end, unless the receiver goes first.
pub async fn pump<T>(
    mut body: Body,
    wire: mpsc::Sender<T>,
    wrap: impl Fn(Option<Result<Frame<Bytes>, Status>>) -> T,
) {
    loop {
        let frame = tokio::select! {
            biased;
            frame = body.frame() => frame,
            () = wire.closed() => return,
        };
        let is_last = !matches!(frame, Some(Ok(_)));
        if wire.send(wrap(frame)).await.is_err() || is_last {
            return;
        }
    }
}

fn gone() -> Status {
    Status::unavailable("the process has ended")
}
