//! The network, one gRPC frame at a time. As over TCP, a frame that meets a cut is sent again at ever longer
//! intervals, and a connection breaks when its pings go unanswered or its far end is gone.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, stream};
use http::{Request, Response};
use http_body_util::StreamBody;
use inorder_sidecar::seam::dial::{Channel, Network, PING_INTERVAL, PING_TIMEOUT};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::Status;
use tonic::body::Body;

use super::process::{Process, pump};
use super::weather::Condition::{self, *};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const FIRST_RETRANSMISSION: Duration = Duration::from_millis(200);
const SYN_INTERVAL: Duration = Duration::from_secs(1);
/// How many frames of one call may be under way.
const WINDOW: usize = 32;

/// By host, its newest process.
pub type Processes = Arc<Mutex<Vec<Option<Arc<Process>>>>>;

pub fn address(host: usize) -> String {
    format!("host{host}:7401")
}

fn host_at(address: &str) -> Option<usize> {
    address.strip_prefix("host")?.strip_suffix(":7401")?.parse().ok()
}

/// The network as one process has it.
#[derive(Clone)]
pub struct Interface {
    pub own: Arc<Process>,
    pub all: Processes,
}

impl Network for Interface {
    fn channel(&self, address: &str) -> Channel {
        let (interface, host) = (self.clone(), host_at(address).expect("a host's address"));
        let current = Arc::new(Mutex::new(None::<Arc<Connection>>));
        Channel::new(move |request| {
            let (interface, current) = (interface.clone(), current.clone());
            Box::pin(async move {
                let open = current.lock().clone().filter(|it| !it.broken.is_cancelled());
                let connection = match open {
                    Some(connection) => connection,
                    None => interface.connect(host).await?,
                };
                *current.lock() = Some(connection.clone());
                connection.call(request).await
            })
        })
    }

    fn look_up<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>> {
        futures::future::ok(vec![name.to_owned()]).boxed()
    }
}

fn obstacles(from: usize, to: usize) -> [Condition; 4] {
    [Cut(from, to), Cut(to, from), Dark(from), Dark(to)]
}

impl Interface {
    async fn connect(&self, host: usize) -> Result<Arc<Connection>, Status> {
        let failure = |kind| Status::from_error(Box::new(io::Error::from(kind)));
        let (from, obstacles) = (self.own.clone(), obstacles(self.own.host(), host));
        let reached = timeout(CONNECT_TIMEOUT, async {
            while from.tasks.around.weather.worst(|it| Some(obstacles.contains(&it))) {
                sleep(SYN_INTERVAL).await;
            }
        });
        reached.await.map_err(|_| failure(io::ErrorKind::TimedOut))?;
        sleep(2 * delay(&from, from.host(), host)).await;
        let to = self.all.lock()[host].clone().filter(|process| process.listens());
        let to = to.ok_or_else(|| failure(io::ErrorKind::ConnectionRefused))?;
        let broken = CancellationToken::new();
        let (ends, guard) = ([from, to], broken.clone().drop_guard());
        let watch = broken.clone().run_until_cancelled_owned(until_broken(ends.clone()));
        tokio::spawn(watch.map(move |_| drop(guard)));
        let (turns, _closes) = (Default::default(), broken.clone().drop_guard());
        Ok(Arc::new(Connection { ends, turns, broken, _closes }))
    }
}

fn delay(process: &Process, from: usize, to: usize) -> Duration {
    let around = &process.tasks.around;
    let added = around.weather.worst(|condition| match condition {
        SlowLink(a, b, delay) if (a, b) == (from, to) => Some(delay),
        _ => None,
    });
    added + around.dice.millis(1..3)
}

async fn until_broken([from, to]: [Arc<Process>; 2]) {
    let (around, (a, b)) = (&from.tasks.around, (from.host(), to.host()));
    let (weather, resets) = (&around.weather, [Resetting(a), Resetting(b)]);
    let silences = [&obstacles(a, b)[..], &[Frozen(b)]].concat();
    let unanswered = async {
        loop {
            weather.until_any_of(&silences).await;
            let patience = PING_TIMEOUT + around.dice.millis(0..PING_INTERVAL.as_millis() as u64);
            if timeout(patience, weather.until_none_of(&silences)).await.is_err() {
                return;
            }
        }
    };
    let closed = async {
        tokio::select! {
            () = from.tasks.ended.cancelled() => {}
            () = to.tasks.ended.cancelled() => {}
        }
        sleep(delay(&from, b, a)).await;
        weather.until_none_of(&obstacles(a, b)).await;
    };
    tokio::select! {
        () = unanswered => {}
        () = closed => {}
        () = weather.until_any_of(&resets) => {}
    }
}

struct Connection {
    /// The one that dialled, then the other.
    ends: [Arc<Process>; 2],
    /// By sender. A frame that is lost holds up those of every call behind it.
    turns: [tokio::sync::Mutex<()>; 2],
    broken: CancellationToken,
    _closes: DropGuard,
}

fn broke() -> Status {
    Status::unavailable("the connection broke")
}

impl Connection {
    async fn call(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, Status> {
        let exchange = async {
            let request = request.map(|body| self.carry(0, body));
            self.arrive(0, self.arrival(0)).await;
            let Ok(response) = self.ends[1].serve(request).await else {
                return std::future::pending().await;
            };
            let response = response.map(|body| self.carry(1, body));
            self.arrive(1, self.arrival(1)).await;
            response
        };
        self.broken.run_until_cancelled(exchange).await.ok_or_else(broke)
    }

    /// Of what the end `sender` sends now.
    fn arrival(&self, sender: usize) -> Instant {
        let from = &self.ends[sender];
        Instant::now() + delay(from, from.host(), self.ends[1 - sender].host())
    }

    async fn arrive(&self, sender: usize, at: Instant) {
        if at > Instant::now() {
            sleep_until(at).await;
        }
        let (from, to) = (self.ends[sender].host(), self.ends[1 - sender].host());
        let (_turn, mut interval) = (self.turns[sender].lock().await, FIRST_RETRANSMISSION);
        while self.ends[0].tasks.around.weather.worst(|it| Some(it == Cut(from, to))) {
            sleep(interval).await;
            interval *= 2;
        }
    }

    /// The sender's process reads the body. If it dies first, only the connection's breaking tells of it.
    fn carry(self: &Arc<Self>, sender: usize, body: Body) -> Body {
        let (wire, frames) = mpsc::channel(WINDOW);
        let connection = self.clone();
        self.ends[sender].ambient.spawn(async move {
            tokio::select! {
                biased;
                () = pump(body, wire, |frame| (connection.arrival(sender), frame)) => {}
                () = connection.broken.cancelled() => {}
            }
        });
        let frames = stream::unfold(Some((self.clone(), frames)), move |open| async move {
            let (connection, mut frames) = open?;
            let next = async {
                let Some((at, frame)) = frames.recv().await else {
                    return std::future::pending().await;
                };
                connection.arrive(sender, at).await;
                frame
            };
            let frame = connection.broken.run_until_cancelled(next).await;
            let frame = frame.unwrap_or_else(|| Some(Err(broke())))?;
            let open = frame.is_ok().then_some((connection, frames));
            Some((frame, open))
        });
        Body::new(StreamBody::new(futures::StreamExt::fuse(frames)))
    }
}
