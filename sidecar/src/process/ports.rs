//! Listening sockets, and the gRPC and HTTP servers on them.

use std::future::ready;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::middleware::from_fn;
use futures::{Stream, StreamExt, stream};
use inorder_doors::Api;
use tokio::net::TcpListener;
use tokio_rustls::server::TlsStream;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic_health::ServingStatus;

use super::probes::Probes;
use crate::api;
use crate::net::caller::Caller;
use crate::net::connections::{Connection, Listener};
use crate::net::descriptors;
use crate::net::server::Server;
use crate::net::tls::{Role, Tls};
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

    fn plain(self, connections_max: usize) -> impl Stream<Item = (Connection, Caller)> {
        self.connections(connections_max).map(|tcp| (tcp, Caller::default()))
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
        let connections = self.plain(descriptors::for_applications());
        let connections = connections.take_until(stop.cancelled_owned());
        let server =
            Server::for_applications().serve(inorder_doors::beside(grpc, api), connections);
        Ok(spawn(async move {
            tokio::select! {
                biased;
                () = report_health(reporter, probes) => {}
                () = server => {}
            }
        }))
    }

    pub fn serve_peers(self, services: Routes, tls: Option<Tls>) {
        let (server, services) = (Server::for_peers(), services.prepare().into_axum_router());
        let Some(tls) = tls else {
            spawn(server.serve(services, self.plain(descriptors::for_peers())));
            return;
        };
        let connections = self.connections(descriptors::for_peers());
        let handshakes = connections.map(move |tcp| handshake(tls.clone(), tcp));
        let connections = handshakes.buffer_unordered(HANDSHAKES_MAX).filter_map(ready);
        spawn(server.serve(services.layer(from_fn(api::check_role)).with_state(()), connections));
    }
}

async fn handshake(tls: Tls, tcp: Connection) -> Option<(TlsStream<Connection>, Caller)> {
    let from = tcp.peer;
    let accepted = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(tcp)).await.ok()?;
    let refused = |error: &_| tracing::warn!(%from, "refused a peer connection: {error:#}");
    let stream = accepted.inspect_err(refused).ok()?;
    let role = stream.get_ref().1.peer_certificates().and_then(|chain| Role::of(chain.first()?));
    Some((stream, Caller { role: role.map(Arc::new), ..Caller::default() }))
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
