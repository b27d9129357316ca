//! What the tests share.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use inorder_client::{Client, Delivery, Error, Worker, v1};
use inorder_testkit::{Builder, Cluster, Node, eventually, queueset, until, within};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

pub const BINARY: &str = env!("CARGO_BIN_EXE_inorder");
pub const NO_WAIT: Duration = Duration::ZERO;
/// The longest that one call may wait.
pub const LONG_WAIT: Duration = Duration::from_secs(60);

/// `spec` is the YAML of a QueueSet's `spec`.
pub fn builder(spec: &str) -> Builder {
    Cluster::builder(BINARY).queueset(queueset(spec))
}

/// One `inorder dev`, and a client of it.
pub async fn dev(spec: &str) -> (Cluster, Client) {
    let cluster = builder(spec).dev().await;
    let client = cluster.client();
    (cluster, client)
}

/// Three replicas, and a client of a follower.
pub async fn trio(spec: &str) -> (Cluster, Client) {
    let cluster = builder(spec).start().await;
    let client = cluster.follower().await.client();
    (cluster, client)
}

/// Waits for a leader that is not `client`'s own sidecar, which an election since `trio` may have made it.
pub async fn leader_behind(cluster: &Cluster, client: &Client) -> Arc<Node> {
    eventually("another replica to lead", || async {
        let leader = cluster.leader().await;
        if leader.address.to_string() != client.address() {
            return Some(leader);
        }
        let _ =
            leader.membership().transfer_leadership(v1::TransferLeadershipRequest::default()).await;
        None
    })
    .await
}

pub async fn kill_leader_behind(cluster: &Cluster, client: &Client) {
    leader_behind(cluster, client).await.kill();
}

/// Waits for one message and locks it.
pub async fn take(client: &Client, queue: &str) -> Delivery {
    let delivery = client.receive(queue, 1, LONG_WAIT).await.unwrap().pop();
    delivery.unwrap_or_else(|| panic!("{queue} delivered nothing"))
}

/// Waits for one message, completes it and returns its body.
pub async fn finish_one(client: &Client, queue: &str) -> String {
    let delivery = take(client, queue).await;
    client.settle(delivery.complete()).await.unwrap();
    text(&delivery)
}

/// Completes everything that is deliverable, and returns the bodies in the order of delivery.
pub async fn drain(client: &Client, queue: &str) -> Vec<String> {
    let mut bodies = Vec::new();
    loop {
        let (queue, max_messages, max_per_key) = (queue.into(), 500, 500);
        let request = v1::ReceiveRequest { queue, max_messages, max_per_key, ..Default::default() };
        let deliveries = client.call(request).await.unwrap().deliveries;
        let deliveries: Vec<_> = deliveries.into_iter().map(Delivery::from).collect();
        if deliveries.is_empty() {
            return bodies;
        }
        client.settle_all(deliveries.iter().map(Delivery::complete)).await.unwrap();
        bodies.extend(deliveries.iter().map(text));
    }
}

pub async fn assert_nothing_ready(client: &Client, queue: &str) {
    assert_eq!(client.receive(queue, 10, NO_WAIT).await.unwrap(), []);
}

pub fn text(delivery: &Delivery) -> String {
    delivery.text().unwrap().to_owned()
}

pub fn numbers(range: RangeInclusive<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

/// The numbers alone.
pub async fn count(client: &Client, queue: &str) -> v1::CountResponse {
    v1::CountResponse { lines: 0, order_by: String::new(), ..client.count(queue).await.unwrap() }
}

/// Waits until the queue's counts meet `condition`, and returns them.
pub async fn counts_reach(
    client: &Client,
    queue: &str,
    condition: impl Fn(&v1::CountResponse) -> bool,
) -> v1::CountResponse {
    let what = format!("the counts of {queue}");
    eventually(&what, || async { Some(count(client, queue).await).filter(&condition) }).await
}

pub async fn emptied(client: &Client, queue: &str) -> v1::CountResponse {
    counts_reach(client, queue, |counts| counts.total == 0).await
}

/// What handlers saw, in the order that they saw it.
#[derive(Debug)]
pub struct Journal<T = String>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Journal<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub fn entries(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    /// Waits for at least `len` entries, for as long as they keep coming.
    pub async fn reach(&self, len: usize) -> Vec<T> {
        while let seen = self.len()
            && seen < len
        {
            until(&format!("entry {} of {len}", seen + 1), || async { self.len() > seen }).await;
        }
        self.entries()
    }
}

impl<T> Clone for Journal<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A worker in a task of its own.
pub struct Running {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), Error>>,
}

impl Running {
    pub fn start(worker: Worker) -> Self {
        let (stop, stopped) = oneshot::channel();
        Self { stop, task: tokio::spawn(worker.run_until(stopped)) }
    }

    /// Asks the worker to stop now. The future waits until it has.
    pub fn stop(self) -> impl Future<Output = ()> {
        let _ = self.stop.send(());
        async { within("a worker to stop", self.task).await.unwrap().unwrap() }
    }
}

/// A worker's handler that has a clone of each named variable: `handler!([journal] job { .. })`.
macro_rules! handler {
    ([$($shared:ident),*] $job:ident $body:block) => {{
        $(let $shared = $shared.clone();)*
        move |$job: inorder_client::Job| {
            $(let $shared = $shared.clone();)*
            async move { $body }
        }
    }};
}
pub(crate) use handler;
