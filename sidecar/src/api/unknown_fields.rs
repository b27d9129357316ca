//! Refuses an operator's request that has a field which this release does not know.
//!
//! Protobuf drops such a field, and the call would then do something else than was asked: a new kind
//! of step would become a worker's step. Workers' calls are not checked, since a newer client must
//! work with an older sidecar.

use std::sync::LazyLock;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use inorder_proto::features::UPGRADE_PENDING;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, ReflectMessage, Value};
use tonic::Status;

use super::budget::GRPC_HEADER_BYTES;
use crate::refusals;

static API: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(inorder_proto::FILE_DESCRIPTOR_SET)
        .expect("the descriptors were compiled")
});

fn checked_request(path: &str) -> Option<MessageDescriptor> {
    let method = match path {
        "/inorder.v1.QueueService/Cancel" => "Cancel",
        _ => path.strip_prefix("/inorder.v1.AdminService/")?,
    };
    API.get_message_by_name(&format!("inorder.v1.{method}Request"))
}

fn first_unknown(message: &DynamicMessage) -> Option<String> {
    if let Some(field) = message.unknown_fields().next() {
        return Some(format!(
            "the field number {} of {}",
            field.number(),
            message.descriptor().name()
        ));
    }
    message.fields().find_map(|(_, value)| match value {
        Value::Message(inner) => first_unknown(inner),
        Value::List(items) => items.iter().filter_map(Value::as_message).find_map(first_unknown),
        _ => None,
    })
}

/// Runs inside the budget, which has bounded the request's size.
pub async fn refuse(request: Request, next: Next) -> Response {
    let Some(descriptor) = checked_request(request.uri().path()) else {
        return next.run(request).await;
    };
    let (head, body) = request.into_parts();
    // What cannot be read or decoded here gets the service's own error.
    let frame = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let message =
        frame.get(GRPC_HEADER_BYTES..).and_then(|it| DynamicMessage::decode(descriptor, it).ok());
    if let Some(field) = message.as_ref().and_then(first_unknown) {
        let message = format!(
            "this replica runs inorder {}, which does not know {field}; upgrade the replicas first",
            env!("CARGO_PKG_VERSION")
        );
        return Status::from(refusals::precondition(UPGRADE_PENDING, message)).into_http();
    }
    next.run(Request::from_parts(head, Body::from(frame))).await
}
