//! Calls of the gRPC services, made in process.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use bytes::{BufMut, Bytes};
use http::Extensions;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, Full};
use inorder_proto::rpc::{FRAME_HEAD_BYTES, framed};
use prost_reflect::{DescriptorPool, MethodDescriptor};
use tonic::service::Routes;
use tonic::{Code, Status};
use tower::ServiceExt;

pub static DESCRIPTORS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(inorder_proto::FILE_DESCRIPTOR_SET)
        .expect("the build made these descriptors")
});

static METHODS: LazyLock<HashMap<String, MethodDescriptor>> =
    LazyLock::new(|| methods().map(|method| (method.name().to_owned(), method)).collect());

pub fn methods() -> impl Iterator<Item = MethodDescriptor> {
    DESCRIPTORS.services().flat_map(|service| service.methods().collect::<Vec<_>>())
}

/// The sidecar's bound on memory. A door holds bytes before and after the call that it makes.
pub trait Budget: Send + Sync {
    /// Charges bytes to the pool of a method, until the result is dropped.
    fn hold(&self, method: &str, bytes: usize) -> Result<Box<dyn Send>, Status>;
    /// The same bytes, charged until the caller on `connection` has read them.
    fn charge_reply(&self, method: &str, connection: &Extensions, reply: Bytes) -> Bytes;
}

#[derive(Clone)]
pub struct Api {
    pub services: Routes,
    pub budget: Arc<dyn Budget>,
}

impl Api {
    pub(crate) async fn ask<Reply: prost::Message + Default>(
        &self,
        method: &str,
        connection: &Extensions,
        request: impl prost::Message,
    ) -> Result<Reply, Status> {
        let frame = framed(&request);
        drop(request);
        let reply = self.exchange(&METHODS[method], connection, frame).await?;
        Reply::decode(reply).map_err(|error| Status::internal(error.to_string()))
    }

    /// Both messages are encoded.
    pub(crate) async fn call(
        &self,
        method: &MethodDescriptor,
        connection: &Extensions,
        request: Bytes,
    ) -> Result<Bytes, Status> {
        let mut frame = Vec::with_capacity(FRAME_HEAD_BYTES + request.len());
        frame.put_u8(0);
        frame.put_u32(request.len() as u32);
        frame.put(request);
        self.exchange(method, connection, frame).await
    }

    async fn exchange(
        &self,
        method: &MethodDescriptor,
        connection: &Extensions,
        frame: Vec<u8>,
    ) -> Result<Bytes, Status> {
        let path = format!("/{}/{}", method.parent_service().full_name(), method.name());
        let call = http::Request::post(path).header(CONTENT_TYPE, "application/grpc");
        let mut call = call.body(Full::from(frame)).expect("protobuf names are fit for a path");
        *call.extensions_mut() = connection.clone();

        let Ok(response) = self.services.clone().oneshot(call).await;
        let (head, body) = response.into_parts();
        let body = body.collect().await?;
        match Status::from_header_map(body.trailers().unwrap_or(&head.headers)) {
            Some(status) if status.code() == Code::Ok => {
                Ok(body.to_bytes().split_off(FRAME_HEAD_BYTES))
            }
            status => Err(status.unwrap_or_else(|| Status::internal("The call gave no status."))),
        }
    }
}
