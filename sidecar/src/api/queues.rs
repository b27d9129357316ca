//! The application and admin services: each call becomes a command or a query for the engine.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use futures::stream;
use http_body::Frame;
use inorder_proto::frames::Frames;
use inorder_proto::internal::v1::reply::Kind as Reply;
use inorder_proto::internal::v1::{Call, Refusal};
use inorder_proto::rpc::{Ask, Method};
use tokio::time::Instant;
use tonic::Status;

use super::budget::Budget;
use super::screen::Screen;
use super::wire;
use crate::net::caller::Caller;
use crate::reporting::metrics::Metrics;
use crate::reporting::refusals;
use crate::route::{self, Router};

pub struct QueueApi {
    pub router: Arc<Router>,
    pub metrics: Arc<Metrics>,
    pub budget: Arc<Budget>,
}

impl QueueApi {
    pub async fn serve(&self, method: &Method, request: Request) -> Result<Response, Status> {
        let caller = Caller::of(request.extensions());
        let admit = |length| Ok(self.budget.charge_request(method.name, length)?);
        let (request, _charge) = wire::read_only(request.into_body(), admit).await?;
        Ok(wire::respond(self.answer(method, request, &caller).await?))
    }

    /// See [`inorder_proto::rpc::stream_path`].
    pub fn serve_stream(self: Arc<Self>, method: &'static Method, request: Request) -> Response {
        let open = (self, Caller::of(request.extensions()), Frames::of(request.into_body()));
        wire::response_of(stream::unfold(Some(open), move |open| async move {
            let (api, caller, mut requests) = open?;
            Some(match api.answer_next(method, &mut requests, &caller).await {
                Ok(Some(frame)) => (Frame::data(frame), Some((api, caller, requests))),
                ended => (wire::ending(ended.err()), None),
            })
        }))
    }

    async fn answer_next(
        &self,
        method: &Method,
        requests: &mut Frames<Body>,
        caller: &Caller,
    ) -> Result<Option<Bytes>, Status> {
        let waited = self.router.draining.run_until_cancelled(requests.has_more()).await;
        if waited.transpose()? != Some(true) {
            return Ok(None);
        }
        let admit = |length| Ok(self.budget.charge_request(method.name, length)?);
        let (request, _charge) = requests.message(admit).await?;
        // Boxed, so that a stream takes little room between calls.
        Box::pin(self.answer(method, request, caller)).await.map(Some)
    }

    async fn answer(
        &self,
        method: &Method,
        request: Bytes,
        caller: &Caller,
    ) -> Result<Bytes, Status> {
        Screen::of(method, request.len()).map_or(Ok(()), |screen| screen.check(&request))?;
        let ask = (method.decode)(request).map_err(|error| Status::internal(error.to_string()))?;
        let started = Instant::now();
        let reply = self.ask(ask, caller).await;
        self.metrics.count_rpc(method.name, started, &reply);
        let frame = (method.frame)(reply?).ok_or_else(refusals::unexpected_outcome)?;
        Ok(self.budget.charged(method.name, caller.clone(), frame))
    }

    async fn ask(&self, ask: Ask, caller: &Caller) -> Result<Reply, Refusal> {
        let call = match ask {
            Ask::Query(query) => return Box::pin(self.router.query(query, caller.account())).await,
            Ask::Call(command) => Box::new(Call {
                command: Some(command),
                caller: caller.account(),
                ..Call::default()
            }),
        };
        let has_room = || self.budget.room_for_deliveries(caller);
        // Checked before too, since what a call settles cannot be taken back.
        if route::takes_locks(&call) {
            has_room()?;
        }
        let accept = |reply: &Reply| match reply {
            Reply::Receive(got) if !got.deliveries.is_empty() => has_room(),
            _ => Ok(()),
        };
        self.router.call(call, accept).await
    }
}
