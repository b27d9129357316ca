//! Which role may call what.

use axum::Router;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use http::Uri;
use inorder_proto::rpc::streamed_path;
use tonic::Status;

use crate::net::caller::Caller;
use crate::net::tls::Role;
use crate::reporting::refusals;

fn service_and_method(path: &str) -> (&str, &str) {
    path.trim_start_matches('/').split_once('/').unwrap_or_default()
}

pub fn may_call(role: &Role, path: &str) -> bool {
    match service_and_method(streamed_path(path).as_deref().unwrap_or(path)) {
        ("inorder.v1.QueueService" | "inorder.v1.NotificationService", _) => true,
        ("inorder.v1.CatalogService", _) => true,
        // The engine holds it to its grants.
        ("inorder.v1.AdminService", _) if role.is_service_account() => true,
        ("inorder.v1.ClusterService", "GetMember") => !matches!(role, Role::Client(_)),
        ("inorder.v1.ClusterService" | "inorder.v1.AdminService", _) => *role == Role::Operator,
        ("inorder.internal.v1.RaftService", _) => *role == Role::Member,
        // It checks each of a client's tasks itself.
        ("inorder.internal.v1.ForwardService", _) => *role != Role::Operator,
        _ => false,
    }
}

/// For a peer port with TLS.
pub async fn check_role(request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let message = match Caller::of(request.extensions()).role.as_deref() {
        Some(role) if may_call(role, path) => return next.run(request).await,
        Some(Role::Client(_)) => format!("a proxy's certificate may not call {path}"),
        Some(role) => format!("a certificate with the role {role:?} may not call {path}"),
        None => "the certificate names no role".to_owned(),
    };
    Status::from(refusals::denied(message)).into_http()
}

/// What a proxy with this role answers to the calls that it does not serve.
pub fn refusing_administration(role: Role) -> Router {
    const REASON: &str = "a proxy serves the application API only; make admin calls on a replica's port 7400, \
        for example with `kubectl exec` or `kubectl port-forward`";
    Router::new().fallback(async move |uri: Uri| -> Response {
        match uri.path().starts_with("/inorder.v1.") && !may_call(&role, uri.path()) {
            true => Status::from(refusals::denied(REASON)).into_http(),
            false => Status::unimplemented("").into_http(),
        }
    })
}
