//! One queue in memory. A message is forgotten as it is delivered, and any lock is good.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use futures::stream;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use inorder_client::{v1, wire_duration};
use inorder_proto::frames::Frames;
use inorder_proto::internal::v1::call::Command;
use inorder_proto::internal::v1::reply::Kind as Reply;
use inorder_proto::rpc::{Ask, ENGINE_METHODS, Method, streamed_path};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tonic::Status;
use tonic::body::Body;
use tonic::metadata::GRPC_CONTENT_TYPE;

use super::copies::Copies;
use crate::systems::QUEUE;

/// As long as one of inorder's.
const LOCK: &str = "1-1-10000-0123456789abcdef";
/// Clients take no reply of over 4 MiB.
const REPLY_BODIES_BYTES_MAX: usize = 3 << 20;

#[derive(Default)]
struct Messages {
    ready: VecDeque<v1::Message>,
    unsettled: u64,
}

pub struct Queue {
    copies: Arc<Copies>,
    is_ordered: bool,
    messages: Mutex<Messages>,
    /// One for each ready message.
    places: Semaphore,
}

impl Queue {
    pub fn new(copies: Arc<Copies>, is_ordered: bool) -> Self {
        Self { copies, is_ordered, messages: Mutex::default(), places: Semaphore::new(0) }
    }

    async fn answer_next(
        &self,
        method: &Method,
        requests: &mut Frames<Body>,
    ) -> anyhow::Result<Bytes> {
        let (message, ()) = requests.message(|_| Ok(())).await?;
        let reply = match (method.decode)(message)? {
            Ask::Call(command) => self.call(command).await,
            Ask::Query(_) => {
                let total = self.messages.lock().unsettled;
                Some(Reply::Count(v1::CountResponse { total, ..Default::default() }))
            }
        };
        Ok(reply.and_then(method.frame).context("the bare queue lacks this RPC")?.into())
    }

    async fn call(&self, command: Command) -> Option<Reply> {
        let reply = match &command {
            Command::Send(send) => Reply::Send(self.send(&send.messages)),
            Command::Receive(receive) => {
                let mut claimed = 0;
                if receive.wait.is_some() {
                    self.places.acquire().await.ok()?.forget();
                    claimed = 1;
                }
                Reply::Receive(v1::ReceiveResponse { deliveries: self.take(receive, claimed) })
            }
            Command::Settle(settle) => Reply::Settle(self.settle(settle)),
            _ => return None,
        };
        self.copies.add(|log| command.encode(log)).await;
        Some(reply)
    }

    /// A Receive that waits runs before the next write, and so shares it.
    fn send(&self, sent: &[v1::Message]) -> v1::SendResponse {
        let messages = &mut *self.messages.lock();
        messages.ready.extend(sent.iter().cloned());
        messages.unsettled += sent.len() as u64;
        self.places.add_permits(sent.len());
        let receipt = v1::Receipt { queue: QUEUE.into(), id: 1, ..Default::default() };
        v1::SendResponse { receipts: vec![receipt; sent.len()] }
    }

    fn take(&self, receive: &v1::ReceiveRequest, claimed: usize) -> Vec<v1::Delivery> {
        let ready = &mut self.messages.lock().ready;
        let fitting = REPLY_BODIES_BYTES_MAX / ready.front().map_or(1, |it| it.body.len());
        let wanted = fitting.min(receive.max_messages.max(1) as usize);
        let count = claimed + self.places.forget_permits(wanted - claimed);
        let delivery = |message| v1::Delivery {
            queue: QUEUE.into(),
            id: 1,
            message: Some(message),
            attempt: 1,
            lock: LOCK.into(),
            lock_duration: Some(wire_duration(Duration::from_secs(60))),
            independent: !self.is_ordered,
            ..Default::default()
        };
        ready.drain(..count).map(delivery).collect()
    }

    fn settle(&self, settle: &v1::SettleRequest) -> v1::SettleResponse {
        self.messages.lock().unsettled -= settle.settlements.len() as u64;
        let status = v1::settle_result::Status::Ok.into();
        let result = v1::SettleResult { status, ..Default::default() };
        v1::SettleResponse {
            results: vec![result; settle.settlements.len()],
            deliveries: settle.then_receive.as_ref().map_or(Vec::new(), |it| self.take(it, 0)),
        }
    }
}

/// Reads and writes gRPC's frames itself, as inorder does, and has the same streams.
pub async fn serve(queue: Arc<Queue>, request: Request<Body>) -> anyhow::Result<Response<Body>> {
    let streamed = streamed_path(request.uri().path());
    let path = streamed.as_deref().unwrap_or(request.uri().path());
    let method = ENGINE_METHODS.iter().find(|method| method.path == path);
    let method = method.context("there is no such RPC")?;
    let mut requests = Frames::of(request.into_body());
    let ok = async { Some(Ok(HeaderMap::from_iter([(Status::GRPC_STATUS, 0.into())]))) };
    let body = if streamed.is_some() {
        let frames =
            stream::try_unfold((queue, requests), move |(queue, mut requests)| async move {
                if !requests.has_more().await? {
                    return anyhow::Ok(None);
                }
                let frame = Frame::data(queue.answer_next(method, &mut requests).await?);
                Ok(Some((frame, (queue, requests))))
            });
        Body::new(StreamBody::new(frames).with_trailers(ok))
    } else {
        let frame = queue.answer_next(method, &mut requests).await?;
        requests.skip_the_rest().await?;
        Body::new(Full::from(frame).map_err(anyhow::Error::from).with_trailers(ok))
    };
    Ok(Response::builder().header(CONTENT_TYPE, GRPC_CONTENT_TYPE).body(body)?)
}
