//! A client of a sidecar's HTTP and SQS doors, and a handler to push to.

use std::io;
use std::net::SocketAddr;
use std::process::ExitStatus;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use rustix::process::Signal;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::process::Child;
use tokio::task::JoinHandle;

use crate::{Cluster, Node, signal};

/// It keeps its connections open.
#[derive(Clone)]
pub struct Doors {
    client: Client<HttpConnector, Full<Bytes>>,
    address: SocketAddr,
}

impl Node {
    pub fn doors(&self) -> Doors {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = Client::builder(TokioExecutor::new()).build(connector);
        Doors { client, address: self.address }
    }
}

impl Doors {
    /// Fails unless the answer is a success.
    pub async fn post(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        body: Bytes,
    ) -> io::Result<Response<Bytes>> {
        let request = Request::post(format!("http://{}{path}", self.address));
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let request = request.body(body.into()).map_err(io::Error::other)?;
        let (head, body) =
            self.client.request(request).await.map_err(io::Error::other)?.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        match head.status.is_success() {
            true => Ok(Response::from_parts(head, body)),
            false => Err(io::Error::other(format!(
                "{}: {}",
                head.status,
                String::from_utf8_lossy(&body)
            ))),
        }
    }

    /// The request is JSON.
    pub async fn sqs(&self, action: &str, request: impl Into<Bytes>) -> io::Result<Value> {
        let target = format!("AmazonSQS.{action}");
        let headers = [("content-type", "application/x-amz-json-1.0"), ("x-amz-target", &target)];
        Ok(serde_json::from_slice(self.post("/", &headers, request.into()).await?.body())?)
    }
}

/// `inorder work --url` and its handler. Both end when this is dropped.
pub struct Pusher {
    pub process: Child,
    server: JoinHandle<io::Result<()>>,
}

impl Cluster {
    /// Completes each message once `handle` has seen it.
    pub async fn push(
        &self,
        node: &Node,
        queue: &str,
        concurrency: usize,
        handle: impl Fn(HeaderMap, Bytes) + Clone + Send + Sync + 'static,
    ) -> io::Result<Pusher> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/", listener.local_addr()?);
        let handler = axum::routing::post(async move |headers, body| handle(headers, body));
        let server = tokio::spawn(axum::serve(listener, handler).into_future());
        let log = std::fs::File::create(self.dir().join(format!("{}-push.log", node.name)))?;
        let mut command = self.command();
        command.args(["work", queue, "--url", &url, "--concurrency", &concurrency.to_string()]);
        command.args(["--addr", &node.address.to_string()]).stdout(log.try_clone()?).stderr(log);
        Ok(Pusher { process: command.spawn()?, server })
    }
}

impl Pusher {
    /// SIGTERM, and how the process ended.
    pub async fn terminate(&mut self) -> ExitStatus {
        signal(&self.process, Signal::TERM);
        self.process.wait().await.unwrap()
    }
}

impl Drop for Pusher {
    fn drop(&mut self) {
        self.server.abort();
    }
}
