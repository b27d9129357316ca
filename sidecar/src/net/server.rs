//! The server of a gRPC port. tonic's own has no place for [`gathering`].

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use axum::response::Response;
use futures::{FutureExt, Stream, StreamExt};
use http::{HeaderValue, Request};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::Status;
use tower::Service;

use super::caller::Caller;
use super::gathering;
use super::tcp::{CONNECTION_WINDOW_BYTES, STREAM_WINDOW_BYTES};
use crate::seam::ambient::spawn;

pub struct Server(Builder<TokioExecutor>);

impl Server {
    /// It speaks HTTP/1 too.
    pub fn for_applications() -> Self {
        let mut builder = Builder::new(TokioExecutor::new());
        // With a timer, a request's head has 30 s to arrive.
        builder.http1().timer(TokioTimer::new());
        builder
            .http2()
            .timer(TokioTimer::new())
            .auto_date_header(false)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(1 << 20)
            // The memory budget is the bound. With a cap here, long polls would hold up settlements.
            .max_concurrent_streams(65_536)
            // Cancelled long polls and late heartbeats are normal; the default of 20 closes the connection.
            .max_pending_accept_reset_streams(16_384)
            // These are counted over a connection's whole life, so any limit would end a healthy one some day.
            .max_local_error_reset_streams(None);
        Self(builder)
    }

    pub fn for_peers() -> Self {
        let mut builder = Self::for_applications().0.http2_only();
        // A frozen peer must not keep its waiters or its half of a snapshot here for ever.
        builder
            .http2()
            .keep_alive_interval(Duration::from_secs(2))
            .keep_alive_timeout(Duration::from_secs(5));
        Self(builder)
    }

    /// Ends once `connections` has ended and the last call is answered. `service` must always be ready.
    pub async fn serve<Io, S>(self, service: S, connections: impl Stream<Item = (Io, Caller)>)
    where
        Io: AsyncRead + AsyncWrite + Unpin + Send + 'static,
        S: Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send>,
        S: Clone + Send + 'static,
    {
        let open = GracefulShutdown::new();
        // The port closes before the wait, or new callers would connect to it and hear nothing.
        {
            let mut connections = pin!(connections);
            while let Some((io, caller)) = connections.next().await {
                let service = service.clone();
                let service = service_fn(move |mut request: Request<Incoming>| {
                    request.extensions_mut().insert(caller.clone());
                    let timeout = request.headers().get("grpc-timeout").and_then(parse_timeout);
                    let response = service.clone().call(request);
                    match timeout {
                        None => response.left_future(),
                        Some(timeout) => Box::pin(within(timeout, response)).right_future(),
                    }
                });
                let (builder, open) = (self.0.clone(), open.watcher());
                spawn(gathering::run(io, move |io| {
                    open.watch(builder.serve_connection(TokioIo::new(io), service).into_owned())
                }));
            }
        }
        open.shutdown().await;
    }
}

/// The status is the one that tonic's client gives itself, and on which ours tries again.
async fn within(
    timeout: Duration,
    response: impl Future<Output = Result<Response, Infallible>>,
) -> Result<Response, Infallible> {
    let late = |_| Ok(Status::cancelled("the call's deadline has passed").into_http());
    tokio::time::timeout(timeout, response).await.unwrap_or_else(late)
}

/// gRPC gives it up to eight digits and a unit.
fn parse_timeout(header: &HeaderValue) -> Option<Duration> {
    let (unit, digits) = header.as_bytes().split_last().filter(|(_, it)| it.len() <= 8)?;
    let unit = match unit {
        b'H' => Duration::from_hours(1),
        b'M' => Duration::from_mins(1),
        b'S' => Duration::from_secs(1),
        b'm' => Duration::from_millis(1),
        b'u' => Duration::from_micros(1),
        b'n' => Duration::from_nanos(1),
        _ => return None,
    };
    Some(unit * str::from_utf8(digits).ok()?.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use futures::stream;
    use hyper::client::conn::http2::handshake;
    use tonic::Code;

    use super::*;

    #[test]
    fn a_timeout_is_read_as_grpc_writes_it_and_any_other_is_ignored() {
        let nanos = |text| parse_timeout(&HeaderValue::from_static(text)).map(|it| it.as_nanos());
        let expected = [2, 2_000, 2_000_000, 2_000_000_000, 120_000_000_000, 7_200_000_000_000];
        assert_eq!(["2n", "2u", "2m", "2S", "2M", "2H"].map(nanos), expected.map(Some));
        assert_eq!(nanos("99999999H"), Some(99_999_999 * 3_600_000_000_000));
        assert_eq!(["", "S", "2", "2s", "-2S", "2.5S", "100000000S"].map(nanos), [None; 7]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_ends_at_its_deadline_though_its_caller_does_not_cancel_it() {
        let (near, far) = tokio::io::duplex(1 << 16);
        let never = tower::service_fn(|_| std::future::pending());
        let connections = stream::iter([(far, Caller::default())]).chain(stream::pending());
        spawn(Server::for_applications().serve(never, connections));
        let (mut client, connection) =
            handshake(TokioExecutor::new(), TokioIo::new(near)).await.unwrap();
        spawn(connection);
        for (header, timeout) in [("99999999H", None), ("3S", Some(3))] {
            let request = Request::post("http://sidecar/").header("grpc-timeout", header);
            let response = client.send_request(request.body(Body::empty()).unwrap());
            let began = tokio::time::Instant::now();
            let response = tokio::time::timeout(Duration::from_secs(60), response).await.ok();
            let status = response.and_then(|it| Status::from_header_map(it.unwrap().headers()));
            let ending = status.map(|status| (status.code(), began.elapsed().as_secs()));
            assert_eq!(ending, timeout.map(|seconds| (Code::Cancelled, seconds)));
        }
    }
}
