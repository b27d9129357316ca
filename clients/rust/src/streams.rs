//! Streams that are kept open between calls, which spares each call its headers and half of its writes.
//!
//! A stream carries one call at a time. So a call that is dropped resets its own stream, as a unary one
//! does, and no call waits behind another.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::channel::mpsc;
use futures::{FutureExt, StreamExt};
use http::header::{CONTENT_TYPE, TE};
use http_body::Frame;
use http_body_util::StreamBody;
use inorder_proto::frames::Frames;
use inorder_proto::rpc::{Rpc, framed, stream_path};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tonic::body::Body;
use tonic::metadata::GRPC_CONTENT_TYPE;
use tonic::{Code, Status};
use tower::{BoxError, Service, ServiceExt};

/// For each RPC. Calls beyond so many at once are unary.
const STREAMS_MAX: usize = 32;
/// Calls are unary for this long after a stream was refused. The sidecar may then have been upgraded.
const REFUSAL_PAUSE: Duration = Duration::from_secs(60);

pub struct Streams<Channel = tonic::transport::Channel> {
    pub channel: Channel,
    by_path: Mutex<BTreeMap<&'static str, Pool>>,
}

struct Pool {
    idle: Vec<Stream>,
    places: Arc<Semaphore>,
    refused_at: Option<Instant>,
}

struct Stream {
    requests: mpsc::UnboundedSender<Bytes>,
    responses: Frames<Body>,
    _place: OwnedSemaphorePermit,
}

enum Vacancy {
    Idle(Stream),
    Place(OwnedSemaphorePermit),
}

impl<Channel> Streams<Channel>
where
    Channel: Service<http::Request<Body>, Response = http::Response<Body>> + Clone,
    Channel::Error: Into<BoxError>,
{
    pub fn over(channel: Channel) -> Self {
        Self { channel, by_path: Mutex::default() }
    }

    /// `None` if no stream has taken the request, which is then for a unary call.
    pub async fn call<R: Rpc>(&self, request: &R) -> Result<Option<R::Response>, Status> {
        let Some(vacancy) = self.vacancy(R::PATH) else { return Ok(None) };
        let request = Bytes::from(framed(request));
        let mut stream = match vacancy {
            Vacancy::Idle(stream) => {
                _ = stream.requests.unbounded_send(request);
                stream
            }
            Vacancy::Place(place) => match Box::pin(self.open(R::PATH, request, place)).await {
                // As by release 0.1, whose peer port denies what it does not know.
                Err(it) if matches!(it.code(), Code::Unimplemented | Code::PermissionDenied) => {
                    let mut by_path = self.by_path.lock();
                    by_path.entry(R::PATH).or_default().refused_at = Some(Instant::now());
                    return Ok(None);
                }
                opened => opened?,
            },
        };
        if !stream.responses.has_more().await? {
            // A sidecar that stops ends each stream between two calls. A reset may come at any time.
            return match stream.responses.has_status() {
                true => Ok(None),
                false => Err(Status::unavailable("the call was cut off before its answer")),
            };
        }
        let (response, ()) = stream.responses.message(|_| Ok(())).await?;
        self.by_path.lock().entry(R::PATH).or_default().idle.push(stream);
        let response = R::Response::decode(response);
        response.map(Some).map_err(|error| Status::internal(error.to_string()))
    }

    fn vacancy(&self, path: &'static str) -> Option<Vacancy> {
        let mut by_path = self.by_path.lock();
        let pool = by_path.entry(path).or_default();
        while let Some(mut stream) = pool.idle.pop() {
            let has_ended = stream.responses.has_more().now_or_never().is_some();
            if !has_ended {
                return Some(Vacancy::Idle(stream));
            }
        }
        if pool.refused_at.is_some_and(|at| at.elapsed() < REFUSAL_PAUSE) {
            return None;
        }
        pool.places.clone().try_acquire_owned().ok().map(Vacancy::Place)
    }

    async fn open(
        &self,
        path: &str,
        first: Bytes,
        place: OwnedSemaphorePermit,
    ) -> Result<Stream, Status> {
        let (requests, sent) = mpsc::unbounded();
        _ = requests.unbounded_send(first);
        let body = StreamBody::new(sent.map(|frame| Ok::<_, Infallible>(Frame::data(frame))));
        let request = http::Request::post(stream_path(path))
            .header(CONTENT_TYPE, GRPC_CONTENT_TYPE)
            .header(TE, "trailers")
            .body(Body::new(body))
            .expect("an RPC's path is valid");
        let response = self.channel.clone().oneshot(request).await;
        let response = response.map_err(|error| Status::from_error(error.into()))?;
        match Status::from_header_map(response.headers()) {
            Some(status) => Err(status),
            None if response.headers().get(CONTENT_TYPE) != Some(&GRPC_CONTENT_TYPE) => {
                Err(Status::unimplemented("what answers does not speak gRPC"))
            }
            None => {
                Ok(Stream { requests, responses: Frames::of(response.into_body()), _place: place })
            }
        }
    }
}

impl Default for Pool {
    fn default() -> Self {
        Self { idle: Vec::new(), places: Arc::new(Semaphore::new(STREAMS_MAX)), refused_at: None }
    }
}

impl std::fmt::Debug for Streams {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.channel.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use futures::stream;
    use http_body_util::BodyExt;
    use inorder_proto::v1::{CountRequest, CountResponse};
    use tonic::transport::server::TcpIncoming;
    use tonic::transport::{Endpoint, Server};

    use super::*;

    /// To a server that gives each stream this response. Also gives the path of each that was opened.
    fn streams(
        respond: fn(Frames<Body>) -> http::Response<Body>,
    ) -> (Streams, Arc<Mutex<Vec<String>>>) {
        let opened = Arc::new(Mutex::new(Vec::new()));
        let paths = opened.clone();
        let serve = tower::service_fn(move |request: http::Request<Body>| {
            paths.lock().push(request.uri().path().to_owned());
            let response = respond(Frames::of(request.into_body()));
            async { Ok::<_, Infallible>(response) }
        });
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = format!("http://{}", incoming.local_addr().unwrap());
        tokio::spawn(Server::builder().serve_with_incoming(serve, incoming));
        (Streams::over(Endpoint::from_shared(address).unwrap().connect_lazy()), opened)
    }

    /// Answers two requests, each with its number, and reads a third.
    fn two_answers(requests: Frames<Body>, end: Option<Status>) -> http::Response<Body> {
        let frames = stream::unfold((requests, 1), move |(mut requests, total)| async move {
            requests.message(|_| Ok(())).await.ok().filter(|_| total <= 2)?;
            let frame = Bytes::from(framed(&CountResponse { total, ..Default::default() }));
            Some((Ok::<_, Status>(Frame::data(frame)), (requests, total + 1)))
        });
        let trailers = end.map(|status| Ok(status.into_http::<()>().headers().clone()));
        let body = Body::new(StreamBody::new(frames).with_trailers(async { trailers }));
        http::Response::builder().header(CONTENT_TYPE, GRPC_CONTENT_TYPE).body(body).unwrap()
    }

    fn ending_after_two(requests: Frames<Body>) -> http::Response<Body> {
        two_answers(requests, Some(Status::ok("")))
    }

    async fn count(streams: &Streams) -> Option<u64> {
        streams.call(&CountRequest::default()).await.unwrap().map(|response| response.total)
    }

    #[tokio::test]
    async fn a_stream_is_used_until_it_ends_and_gives_back_the_request_that_it_left() {
        let (streams, opened) = streams(ending_after_two);
        for total in [Some(1), Some(2), None, Some(1)] {
            assert_eq!(count(&streams).await, total);
        }
        assert_eq!(*opened.lock(), ["/streams.inorder.v1.QueueService/Count"; 2]);
    }

    #[tokio::test]
    async fn only_so_many_calls_at_once_have_a_stream() {
        let (streams, opened) = streams(ending_after_two);
        for total in [1, 2] {
            let calls = join_all((0..=STREAMS_MAX).map(|_| count(&streams)));
            let totals = tokio::task::unconstrained(calls).await;
            assert_eq!(totals, [vec![Some(total); STREAMS_MAX], vec![None]].concat());
        }
        assert_eq!(opened.lock().len(), STREAMS_MAX);
    }

    #[tokio::test]
    async fn a_request_may_have_been_taken_by_a_stream_that_ends_with_no_status() {
        let (streams, _) = streams(|requests| two_answers(requests, None));
        assert_eq!([count(&streams).await, count(&streams).await], [Some(1), Some(2)]);
        let cut_off = streams.call(&CountRequest::default()).await.unwrap_err();
        assert_eq!(cut_off.code(), Code::Unavailable);
    }

    #[tokio::test]
    async fn a_sidecar_that_has_none_is_asked_once_a_minute() {
        let (streams, opened) = streams(|_| Status::unimplemented("").into_http());
        for times in [1, 2] {
            assert_eq!([count(&streams).await, count(&streams).await], [None, None]);
            assert_eq!(opened.lock().len(), times);
            tokio::time::pause();
            tokio::time::advance(REFUSAL_PAUSE).await;
            tokio::time::resume();
        }
    }
}
