//! The public gRPC services, and the guards in front of them.

mod backup;
mod budget;
mod cluster;
mod queues;
mod roles;
mod screen;
mod wire;

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use inorder_doors::Api;
use inorder_proto::rpc::{ENGINE_METHODS, stream_path};
use inorder_proto::v1::cluster_service_server::ClusterServiceServer;
use tonic::Status;
use tonic::service::Routes;
use tower::service_fn;

use self::budget::Budget;
pub use self::cluster::{ClusterApi, found};
use self::queues::QueueApi;
pub use self::roles::check_role;
use crate::net::tls::Role;
use crate::reporting::metrics::Metrics;
use crate::route::Router;

pub enum Kind {
    Member(Box<ClusterApi>),
    /// It refuses what its role may not call.
    Proxy(Role),
}

/// The public services.
pub fn services(router: Arc<Router>, metrics: Arc<Metrics>, kind: Kind) -> Api {
    let budget = Arc::new(Budget::default());
    let api = Arc::new(QueueApi { router, metrics, budget: budget.clone() });
    let (mut routes, role) = match kind {
        Kind::Member(cluster) => {
            (Routes::new(ClusterServiceServer::new(*cluster)).into_axum_router(), None)
        }
        Kind::Proxy(role) => (roles::refusing_administration(role.clone()), Some(role)),
    };
    for method in ENGINE_METHODS {
        if role.as_ref().is_some_and(|role| !roles::may_call(role, method.path)) {
            continue;
        }
        let (api, of_streams) = (api.clone(), api.clone());
        let serve_stream = service_fn(move |request| {
            ready(Ok::<_, Infallible>(of_streams.clone().serve_stream(method, request)))
        });
        routes = routes.route_service(&stream_path(method.path), serve_stream);
        let serve = service_fn(move |request| {
            let api = api.clone();
            async move {
                let response = api.serve(method, request).await;
                Ok::<_, Infallible>(response.unwrap_or_else(Status::into_http))
            }
        });
        routes = routes.route_service(method.path, serve);
    }
    Api { services: routes.into(), budget }
}
