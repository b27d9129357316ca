//! The ways in besides gRPC. Each translates to the calls of the public API and holds no queue rule,
//! so limits, permissions and metrics are those of gRPC.

mod api;
mod body;
pub mod completion;
pub mod connect;
pub mod delivery;
pub mod guard;
pub mod json;
mod plain;
mod problem;
pub mod sqs;

use std::convert::Infallible;

use axum::BoxError;
use axum::body::HttpBody;
use axum::extract::Request;
use axum::middleware::from_fn;
use axum::response::Response;
use axum::routing::future::RouteFuture;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{StatusCode, Version};
use tonic::service::Routes;
use tower::{Service, service_fn};

pub use api::{Api, Budget, DESCRIPTORS};
use problem::Problem;

/// All that the applications' port serves: `grpc`, and the doors to `api`.
pub fn beside<Body>(
    grpc: Routes,
    api: Api,
) -> impl Service<
    Request<Body>,
    Response = Response,
    Error = Infallible,
    Future = RouteFuture<Infallible>,
> + Clone
where
    Body: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let doors = plain::routes(&api).merge(connect::routes(&api, |_| true));
    let doors =
        doors.merge(sqs::routes(&api)).fallback(unknown).layer(from_fn(guard::keep_pages_out));
    let (mut grpc, mut doors) = (grpc.prepare().into_axum_router(), doors.with_state(()));
    service_fn(move |request| if is_grpc(&request) { &mut grpc } else { &mut doors }.call(request))
}

/// Only over HTTP/2, which no browser speaks without TLS.
fn is_grpc<Body>(request: &Request<Body>) -> bool {
    let kind = request.headers().get(CONTENT_TYPE);
    request.version() == Version::HTTP_2
        && kind.is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
}

async fn unknown() -> Problem {
    let message = "Nothing is served at this path. GET /v1/openapi.json describes those that are.";
    Problem::new(StatusCode::NOT_FOUND, "UNKNOWN_PATH", message)
}
