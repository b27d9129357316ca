//! Bounds the connections of each port, so that sockets never take the descriptors that the stores need.
//!
//! A port that is full closes the connection that has been quiet for longest. So idle connections,
//! however many, keep out neither a probe nor a worker.

use std::collections::BTreeMap;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

#[derive(Default)]
struct Activity {
    /// How many connections the port had accepted when this one last brought something.
    heard_at: AtomicU64,
    is_evicted: AtomicBool,
    waker: AtomicWaker,
}

#[derive(Default)]
struct Open {
    accepted: AtomicU64,
    by_number: Mutex<BTreeMap<u64, Arc<Activity>>>,
}

pub struct Listener {
    tcp: TcpListener,
    places: Arc<Semaphore>,
    open: Arc<Open>,
}

impl Listener {
    pub fn new(tcp: TcpListener, connections_max: usize) -> Self {
        Self { tcp, places: Arc::new(Semaphore::new(connections_max)), open: Arc::default() }
    }

    pub async fn next(&self) -> Connection {
        let (tcp, peer) = loop {
            match self.tcp.accept().await {
                Ok(accepted) => break accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        };
        _ = tcp.set_nodelay(true);
        if self.places.available_permits() == 0 {
            self.evict_quietest();
        }
        let place = self.places.clone().acquire_owned().await.expect("it is never closed");
        let number = self.open.accepted.fetch_add(1, Relaxed) + 1;
        let activity = Arc::new(Activity { heard_at: number.into(), ..Activity::default() });
        self.open.by_number.lock().insert(number, activity.clone());
        Connection { tcp, peer, number, activity, open: self.open.clone(), _place: place }
    }

    fn evict_quietest(&self) {
        let mut open = self.open.by_number.lock();
        let quietest = open.iter().min_by_key(|(_, activity)| activity.heard_at.load(Relaxed));
        if let Some(activity) = quietest.map(|(number, _)| *number).and_then(|it| open.remove(&it))
        {
            activity.is_evicted.store(true, Release);
            activity.waker.wake();
        }
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let connection = self.next().await;
        let peer = connection.peer;
        (connection, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

pub struct Connection {
    tcp: TcpStream,
    pub peer: SocketAddr,
    number: u64,
    activity: Arc<Activity>,
    open: Arc<Open>,
    _place: OwnedSemaphorePermit,
}

impl Connection {
    /// Whoever waits on the connection, to read or to write, is woken by its eviction.
    fn poll<T>(
        &mut self,
        context: &mut Context<'_>,
        io: impl FnOnce(Pin<&mut TcpStream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let polled = io(Pin::new(&mut self.tcp), context);
        if polled.is_pending() {
            self.activity.waker.register(context.waker());
        }
        match self.activity.is_evicted.load(Acquire) {
            true => Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into())),
            false => polled,
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.open.by_number.lock().remove(&self.number);
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let polled = self.poll(context, |tcp, context| tcp.poll_read(context, buffer));
        if polled.is_ready() {
            self.activity.heard_at.store(self.open.accepted.load(Relaxed), Relaxed);
        }
        polled
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll(context, |tcp, context| tcp.poll_write(context, data))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll(context, |tcp, context| tcp.poll_write_vectored(context, data))
    }

    fn is_write_vectored(&self) -> bool {
        self.tcp.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(context)
    }
}
