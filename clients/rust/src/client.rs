//! The connection to a sidecar, and single calls over it.

use std::env::{self, VarError};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use inorder_proto::v1;
use tokio::time::{Instant, sleep, timeout_at};
use tonic::transport::{Channel, Endpoint};

use crate::delivery::children_of;
use crate::message::to_wire;
use crate::streams::Streams;
use crate::{Call, Delivery, Error, ErrorKind, Message, limits, wire_duration};

/// Where a pod's sidecar listens.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7400";
/// The environment variable that overrides [`DEFAULT_ADDRESS`].
pub const ADDRESS_VARIABLE: &str = "INORDER_ADDR";

/// With `LAST_TRY`, it ends a call well before a web server's usual timeout of 30 s.
const RETRY_WINDOW: Duration = Duration::from_secs(15);
/// For producers, and for calls that concern locks or wait on purpose.
const PATIENT_RETRY_WINDOW: Duration = Duration::from_secs(60);
/// How long after the window a try may stay unanswered.
const LAST_TRY: Duration = Duration::from_secs(5);
/// A sidecar holds a call for 10 s while there is no leader, and only then says so.
const FIRST_TRY: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// A connection to a sidecar. Clones are cheap and share it.
///
/// A call that loses the sidecar, finds no quorum or meets overload is repeated with the same
/// request id until the retry window ends, and so takes effect once.
#[derive(Clone, Debug)]
pub struct Client {
    connection: Arc<Connection>,
    retry_window: Option<Duration>,
}

#[derive(Debug)]
struct Connection {
    address: String,
    streams: Streams,
    id: u64,
    requests: AtomicU64,
}

impl Client {
    /// A client of the sidecar at `HOST:PORT`, which need not be up yet.
    pub fn new(address: &str) -> Result<Self, Error> {
        Ok(Self::over(address, endpoint(address)?.connect_lazy()))
    }

    /// As [`Client::new`], at `$INORDER_ADDR` or else at [`DEFAULT_ADDRESS`].
    pub fn from_env() -> Result<Self, Error> {
        match env::var(ADDRESS_VARIABLE).as_deref() {
            Ok("") | Err(VarError::NotPresent) => Self::new(DEFAULT_ADDRESS),
            Ok(address) => Self::new(address),
            Err(error) => {
                Err(Error::new(ErrorKind::Invalid, format!("{ADDRESS_VARIABLE}: {error}")))
            }
        }
    }

    /// As [`Client::new`], but fails at once if nothing listens there.
    pub async fn connect(address: &str) -> Result<Self, Error> {
        let channel = endpoint(address)?.connect().await;
        Ok(Self::over(address, channel.map_err(|error| Error::unreachable(address, &error))?))
    }

    /// A client over a connection of your own making, such as one with TLS. `address` names it in errors.
    pub fn over(address: &str, channel: Channel) -> Self {
        let (address, id, requests) = (address.to_owned(), rand::random(), AtomicU64::new(0));
        let connection =
            Arc::new(Connection { address, streams: Streams::over(channel), id, requests });
        Self { connection, retry_window: None }
    }

    /// How long a call is repeated, on top of its own wait. With zero, a call is made once.
    ///
    /// The default is 15 s, or 60 s for a producer and for a call that waits or concerns a lock.
    /// The most is 90 s.
    pub fn retry_window(mut self, window: Duration) -> Self {
        self.retry_window = Some(window.min(limits::RETRY_WINDOW));
        self
    }

    /// A client whose every call has the longer of the default retry windows.
    pub(crate) fn patient(&self) -> Self {
        self.clone().retry_window(self.retry_window.unwrap_or(PATIENT_RETRY_WINDOW))
    }

    pub fn address(&self) -> &str {
        &self.connection.address
    }

    /// The connection itself, for the generated admin and cluster clients.
    pub fn channel(&self) -> Channel {
        self.connection.streams.channel.clone()
    }

    /// An id that no other request has.
    pub fn new_request_id(&self) -> String {
        let Connection { id, requests, .. } = &*self.connection;
        format!("{id:016x}{:08x}", requests.fetch_add(1, Ordering::Relaxed))
    }

    /// Makes any call of the application API. An empty `request_id` is filled in.
    pub async fn call<C: Call>(&self, mut request: C) -> Result<C::Response, Error> {
        if let Some(id) = request.request_id_mut().filter(|id| id.is_empty()) {
            *id = self.new_request_id();
        }
        // Converting the most negative duration overflows.
        let wait = request.wait().filter(|wait| wait.seconds >= 0);
        let wait = wait.and_then(|wait| Duration::try_from(wait).ok());
        let wait = wait.unwrap_or_default().min(limits::WAIT_MAX);
        let default = if request.is_patient() { PATIENT_RETRY_WINDOW } else { RETRY_WINDOW };
        let start = Instant::now();
        let mut end = start + self.retry_window.unwrap_or(default);
        let mut pause = FIRST_PAUSE;
        // Once a try has ended with no verdict, a later refusal for overload proves nothing.
        let mut unavailable = None;
        loop {
            let deadline = (end + LAST_TRY).max(start + FIRST_TRY) + wait;
            let error = match timeout_at(deadline, request.send(&self.connection.streams)).await {
                Ok(Ok(response)) => return Ok(response),
                Ok(Err(status)) => Error::from_status(&status, self.address()),
                Err(_) => return Err(unavailable.unwrap_or_else(|| self.no_answer(start))),
            };
            if !error.is_transient() {
                return Err(error);
            }
            if pause == FIRST_PAUSE {
                end += start.elapsed().min(wait);
            }
            if error.kind() == ErrorKind::Unavailable {
                unavailable = Some(error.clone());
            }
            if Instant::now() < end {
                tracing::debug!(%error, "repeating a call");
                sleep(pause.mul_f64(rand::random_range(0.5..1.0))).await;
            }
            if Instant::now() >= end {
                return Err(unavailable.unwrap_or(error));
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Stores one message. For many, a [`crate::Producer`] is faster.
    pub async fn send(
        &self,
        queue: &str,
        message: impl Into<Message>,
    ) -> Result<v1::Receipt, Error> {
        self.send_all(queue, [message]).await?.pop().ok_or_else(|| self.short_answer())
    }

    /// Stores all of the messages, in order, or none.
    pub async fn send_all(
        &self,
        queue: &str,
        messages: impl IntoIterator<Item = impl Into<Message>>,
    ) -> Result<Vec<v1::Receipt>, Error> {
        let messages = messages.into_iter().map(to_wire).collect();
        let request = v1::SendRequest { queue: queue.into(), messages, ..Default::default() };
        Ok(self.call(request).await?.receipts)
    }

    /// Copies a notification to everything whose filter it matches, with a receipt for each.
    pub async fn publish(
        &self,
        notification: impl Into<Message>,
    ) -> Result<Vec<v1::Receipt>, Error> {
        self.publish_all([notification]).await?.pop().ok_or_else(|| self.short_answer())
    }

    /// Publishes all of the notifications, in order, or none.
    pub async fn publish_all(
        &self,
        notifications: impl IntoIterator<Item = impl Into<Message>>,
    ) -> Result<Vec<Vec<v1::Receipt>>, Error> {
        let notifications = notifications.into_iter().map(to_wire).collect();
        let response =
            self.call(v1::PublishRequest { notifications, ..Default::default() }).await?;
        Ok(response.results.into_iter().map(|result| result.receipts).collect())
    }

    /// Locks up to `max_messages`, waiting up to `wait`, however long, for the first.
    pub async fn receive(
        &self,
        queue: &str,
        max_messages: u32,
        wait: Duration,
    ) -> Result<Vec<Delivery>, Error> {
        let request = |wait| v1::ReceiveRequest {
            queue: queue.into(),
            max_messages,
            wait,
            consumer: process_name().into(),
            ..Default::default()
        };
        let response = self.call_until(wait, request, |it| !it.deliveries.is_empty()).await?;
        Ok(response.deliveries.into_iter().map(Delivery::from).collect())
    }

    /// Ends or renews one lock, and fails if that did not work.
    pub async fn settle(&self, settlement: v1::Settlement) -> Result<v1::SettleResult, Error> {
        use v1::settle_result::Status;
        if !children_of(&settlement).is_empty() {
            let settlements = vec![settlement];
            self.call(v1::CommitRequest { settlements, ..Default::default() }).await?;
            return Ok(v1::SettleResult { status: Status::Ok.into(), ..Default::default() });
        }
        let result = self.settle_all([settlement]).await?.pop();
        let result = result.ok_or_else(|| self.short_answer())?;
        let kind = match result.status() {
            Status::Ok => return Ok(result),
            Status::LockLost => ErrorKind::LockLost,
            Status::OutOfOrder => ErrorKind::Precondition,
            Status::Refused if result.full => ErrorKind::Full,
            Status::Refused | Status::Unspecified => ErrorKind::Invalid,
        };
        Err(Error::new(kind, result.detail))
    }

    /// Ends or renews locks, each on its own: check the results. Children need [`Client::settle`].
    pub async fn settle_all(
        &self,
        settlements: impl IntoIterator<Item = v1::Settlement>,
    ) -> Result<Vec<v1::SettleResult>, Error> {
        let settlements = settlements.into_iter().collect();
        Ok(self.call(v1::SettleRequest { settlements, ..Default::default() }).await?.results)
    }

    /// How many messages a queue holds at this moment.
    pub async fn count(&self, queue: &str) -> Result<v1::CountResponse, Error> {
        self.call(v1::CountRequest { queue: queue.into() }).await
    }

    /// Looks at a message or workflow instance, without locking it.
    pub async fn get(&self, queue: &str, id: u64) -> Result<v1::Entry, Error> {
        self.wait_for(queue, id, Duration::ZERO).await
    }

    /// As [`Client::get`], once it has finished, blocked or died, or else after `wait`, however long.
    ///
    /// A queue with no `history` deletes a message that finishes, which gives [`ErrorKind::NotFound`].
    pub async fn wait_for(&self, queue: &str, id: u64, wait: Duration) -> Result<v1::Entry, Error> {
        use v1::State::{Delayed, Locked, Ready, Waiting};
        let request = |wait| v1::GetRequest { queue: queue.into(), id, wait };
        let under_way =
            |entry: &v1::Entry| matches!(entry.state(), Ready | Waiting | Locked | Delayed);
        let response =
            self.call_until(wait, request, |it| !it.entry.as_ref().is_some_and(under_way));
        response.await?.entry.ok_or_else(|| self.short_answer())
    }

    /// One call waits a minute at most, and a sidecar that is stopping answers it early.
    async fn call_until<C: Call>(
        &self,
        wait: Duration,
        request: impl Fn(Option<prost_types::Duration>) -> C,
        is_awaited: impl Fn(&C::Response) -> bool,
    ) -> Result<C::Response, Error> {
        let start = Instant::now();
        loop {
            let left = wait.saturating_sub(start.elapsed()).min(limits::WAIT_MAX);
            let response =
                self.call(request((!left.is_zero()).then(|| wire_duration(left)))).await?;
            if is_awaited(&response) || start.elapsed() >= wait {
                return Ok(response);
            }
        }
    }

    /// Withdraws a message or instance. A locked one goes when its lock ends, unless that finishes it.
    ///
    /// Its dedup id stays taken, so that its sender's repeat cannot revive it.
    pub async fn cancel(&self, queue: &str, id: u64) -> Result<(), Error> {
        self.cancel_with_outcome(queue, id).await.map(drop)
    }

    /// As [`Client::cancel`], and says what became of the message.
    pub async fn cancel_with_outcome(
        &self,
        queue: &str,
        id: u64,
    ) -> Result<v1::CancelResponse, Error> {
        self.call(v1::CancelRequest { queue: queue.into(), id, ..Default::default() }).await
    }

    /// As [`Client::cancel_with_outcome`], and frees the dedup id, so that the message can be sent
    /// anew. It also works on one that was cancelled, discarded or purged before.
    pub async fn cancel_and_forget(
        &self,
        queue: &str,
        id: u64,
    ) -> Result<v1::CancelResponse, Error> {
        let queue = queue.into();
        self.call(v1::CancelRequest { queue, id, forget: true, ..Default::default() }).await
    }

    /// As [`Client::cancel_with_outcome`], for an instance that is `in_doubt`, once you have made
    /// sure that its pivot step was not done. It needs the role `admin`.
    pub async fn force_cancel(&self, queue: &str, id: u64) -> Result<v1::CancelResponse, Error> {
        let queue = queue.into();
        self.call(v1::CancelRequest { queue, id, force: true, ..Default::default() }).await
    }

    fn no_answer(&self, start: Instant) -> Error {
        let (address, seconds) = (self.address(), start.elapsed().as_secs());
        let message = format!("the sidecar at {address} has not answered in {seconds} s");
        Error::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn short_answer(&self) -> Error {
        Error::new(ErrorKind::Other, format!("{} left out part of its answer", self.address()))
    }
}

/// The default `consumer`. The sidecar tells a poison message from its neighbours by which locks
/// were lost together, so the name is this process's alone. A restarted container has the same pid.
pub(crate) fn process_name() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let host = || gethostname::gethostname().to_string_lossy().into_owned();
        let pod = env::var("POD_NAME").unwrap_or_else(|_| host());
        let suffix = format!("/{}-{:06x}", std::process::id(), rand::random::<u32>() >> 8);
        format!("{}{suffix}", &pod[..pod.floor_char_boundary(limits::ID_BYTES_MAX - suffix.len())])
    });
    &NAME
}

/// Runs clean-up for a `Drop`. With no runtime left, the sidecar's own timers do it later.
pub(crate) fn in_background(task: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(task);
    }
}

fn endpoint(address: &str) -> Result<Endpoint, Error> {
    let authority = address.strip_prefix("http://").unwrap_or(address);
    let endpoint = Endpoint::from_shared(format!("http://{authority}")).ok();
    let endpoint =
        endpoint.filter(|endpoint| endpoint.uri().port().is_some()).ok_or_else(|| {
            let message = format!("{address:?} is not an address; write one as {DEFAULT_ADDRESS}");
            Error::new(ErrorKind::Invalid, message)
        })?;
    // A whole reply fits in a window, and the pings notice a sidecar that has frozen.
    Ok(endpoint
        .tcp_nodelay(true)
        .connect_timeout(Duration::from_secs(5))
        .initial_stream_window_size(4 << 20)
        .initial_connection_window_size(16 << 20)
        .max_frame_size(1 << 20)
        .http2_keep_alive_interval(Duration::from_secs(10))
        .keep_alive_timeout(Duration::from_secs(20)))
}

#[cfg(test)]
mod tests {
    use inorder_proto::internal::v1::Refusal;
    use parking_lot::Mutex;
    use tonic::{Code, Status};

    use super::*;

    const OVERLOADED: (Code, &str) = (Code::ResourceExhausted, "OVERLOADED");
    const NO_QUORUM: (Code, &str) = (Code::Unavailable, "NO_QUORUM");
    const SILENCE: (Code, &str) = (Code::Ok, "");

    /// A call that is refused as its script says, and succeeds once that has run out.
    #[derive(Clone)]
    struct Scripted {
        request_id: String,
        refusals: Vec<(Code, &'static str)>,
        tries: Arc<Mutex<Vec<(String, Instant)>>>,
    }

    impl crate::call::sealed::Sealed for Scripted {}

    impl Call for Scripted {
        type Response = ();

        fn request_id_mut(&mut self) -> Option<&mut String> {
            Some(&mut self.request_id)
        }

        async fn send(&self, _: &Streams) -> Result<(), Status> {
            let refusal = self.refusals.get(self.tries.lock().len());
            self.tries.lock().push((self.request_id.clone(), Instant::now()));
            if refusal == Some(&SILENCE) {
                std::future::pending::<()>().await;
            }
            refusal.map_or(Ok(()), |&(code, reason)| Err(Refusal::new(code, reason, "no").into()))
        }
    }

    async fn play(
        refusals: Vec<(Code, &'static str)>,
    ) -> (Result<(), ErrorKind>, Vec<(String, Instant)>) {
        let call = Scripted { request_id: String::new(), refusals, tries: Arc::default() };
        let result = Client::new("unused.invalid:1").unwrap().call(call.clone()).await;
        (result.map_err(|error| error.kind()), call.tries.lock().clone())
    }

    #[tokio::test(start_paused = true)]
    async fn overload_is_met_with_growing_pauses_and_the_same_request_id() {
        let (result, tries) = play(vec![OVERLOADED; 8]).await;
        assert_eq!((result, tries.len()), (Ok(()), 9));
        assert!(tries.iter().all(|(id, _)| !id.is_empty() && *id == tries[0].0));
        assert!(tries[1].1 - tries[0].1 <= FIRST_PAUSE);
        assert!(tries[8].1 - tries[7].1 >= LONGEST_PAUSE / 2);
    }

    #[tokio::test(start_paused = true)]
    async fn retries_end_with_the_window_and_never_hide_an_unknown_outcome() {
        let (result, tries) = play(vec![OVERLOADED; 1_000]).await;
        assert_eq!(result, Err(ErrorKind::Overloaded));
        assert_eq!((tries[tries.len() - 1].1 - tries[0].1).as_secs(), 14);
        let script = [vec![NO_QUORUM], vec![OVERLOADED; 1_000]].concat();
        assert_eq!(play(script).await.0, Err(ErrorKind::Unavailable));
    }

    #[tokio::test(start_paused = true)]
    async fn a_sidecar_that_is_down_or_frozen_fails_a_call_before_a_web_server_gives_up() {
        for script in [vec![NO_QUORUM; 1_000], vec![SILENCE], vec![NO_QUORUM, SILENCE]] {
            let began = Instant::now();
            assert_eq!(play(script).await.0, Err(ErrorKind::Unavailable));
            assert!(began.elapsed() <= Duration::from_secs(20));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_for_good_is_not_repeated() {
        let (result, tries) = play(vec![(Code::ResourceExhausted, "QUEUE_FULL")]).await;
        assert_eq!((result, tries.len()), (Err(ErrorKind::Full), 1));
    }

    #[test]
    fn an_address_needs_a_host_and_a_port() {
        for good in ["localhost:7400", "http://127.0.0.1:1", "[::1]:7400"] {
            assert!(endpoint(good).is_ok(), "{good}");
        }
        for bad in ["", "localhost", "7400", "https://localhost:7400", "a b:1", "host:port"] {
            assert_eq!(endpoint(bad).unwrap_err().kind(), ErrorKind::Invalid, "{bad}");
        }
    }
}
