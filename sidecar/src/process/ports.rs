//! Listening sockets, and the gRPC and HTTP servers on them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::middleware::from_fn;
use futures::{Stream, StreamExt, stream};
use inorder_doors::Api;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic_health::ServingStatus;

use super::probes::Probes;
use crate::api;
use crate::net::connections::{Connection, Listener};
use crate::net::descriptors;
use crate::net::tcp::{CONNECTION_WINDOW_BYTES, STREAM_WINDOW_BYTES};
use crate::net::tls::Tls;
use crate::seam::ambient::{Spawned, spawn};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const HANDSHAKES_MAX: usize = 512;

pub struct Port {
    listener: TcpListener,
    pub address: SocketAddr,
}

impl Port {
    pub async fn bind(address: &str, flag: &str) -> anyhow::Result<Self> {
        let bound = TcpListener::bind(address).await;
        let listener =
            bound.with_context(|| format!("cannot listen on {address}; choose another {flag}"))?;
        Ok(Self { address: listener.local_addr()?, listener })
    }

    fn connections(self, connections_max: usize) -> impl Stream<Item = Connection> {
        let listener = Listener::new(self.listener, connections_max);
        stream::unfold(listener, async |listener| Some((listener.next().await, listener)))
    }

    pub fn serve_http(self, routes: axum::Router) {
        let listener = Listener::new(self.listener, descriptors::for_http());
        spawn(axum::serve(listener, routes).into_future());
    }

    /// Adds health, reflection and HTTP. The task ends once `stop` is cancelled and the last call is answered.
    pub fn serve_applications(
        self,
        api: Api,
        probes: Arc<Probes>,
        stop: CancellationToken,
    ) -> anyhow::Result<Spawned<()>> {
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(inorder_proto::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let (reporter, health) = tonic_health::server::health_reporter();
        let grpc = (api.services.clone())
            .add_service(health)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        let connections =
            self.connections(descriptors::for_applications()).map(Ok::<_, std::io::Error>);
        let (served, stop) = (inorder_doors::beside(grpc, api), stop.cancelled_owned());
        let server =
            server().accept_http1(true).serve_with_incoming_shutdown(served, connections, stop);
        Ok(spawn(async move {
            tokio::select! {
                biased;
                () = report_health(reporter, probes) => {}
                _ = server => {}
            }
        }))
    }

    pub fn serve_peers(self, services: Routes, tls: Option<Tls>) {
        // A frozen peer must not keep its waiters or its half of a snapshot here for ever.
        let mut server = server()
            .http2_keepalive_interval(Some(Duration::from_secs(2)))
            .http2_keepalive_timeout(Some(Duration::from_secs(5)));
        let connections = self.connections(descriptors::for_peers());
        let Some(tls) = tls else {
            spawn(
                server
                    .add_routes(services)
                    .serve_with_incoming(connections.map(Ok::<_, std::io::Error>)),
            );
            return;
        };
        let handshakes = connections.map(move |tcp| handshake(tls.clone(), tcp));
        let connections = handshakes
            .buffer_unordered(HANDSHAKES_MAX)
            .filter_map(async |tls| tls.map(Ok::<_, std::io::Error>));
        let guarded = Routes::from(services.into_axum_router().layer(from_fn(api::check_role)));
        spawn(server.add_routes(guarded).serve_with_incoming(connections));
    }
}

fn server() -> Server {
    Server::builder()
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(1 << 20)
        // The memory budget is the bound. With a cap here, long polls would hold up settlements.
        .max_concurrent_streams(65_536)
        // Cancelled long polls and late heartbeats are normal; the default of 20 closes the connection.
        .http2_max_pending_accept_reset_streams(Some(16_384))
}

async fn handshake(
    tls: Tls,
    tcp: Connection,
) -> Option<tokio_rustls::server::TlsStream<Connection>> {
    let from = tcp.peer;
    let accepted = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(tcp)).await.ok()?;
    accepted.inspect_err(|error| tracing::warn!(%from, "refused a peer connection: {error:#}")).ok()
}

/// gRPC health says what `/readyz` says.
async fn report_health(reporter: tonic_health::server::HealthReporter, probes: Arc<Probes>) {
    let mut reported = None;
    loop {
        let ready = probes.readiness().is_ok();
        if reported.replace(ready) != Some(ready) {
            let status = if ready { ServingStatus::Serving } else { ServingStatus::NotServing };
            for service in ["", "inorder.v1.QueueService", "inorder.v1.NotificationService"] {
                reporter.set_service_status(service, status).await;
            }
        }
        crate::time::beat::next(Duration::from_millis(if ready { 400 } else { 20 })).await;
    }
}
