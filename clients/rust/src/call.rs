//! Ties each request of the application API to its RPC.

use inorder_proto::v1::notification_service_client::NotificationServiceClient;
use inorder_proto::v1::queue_service_client::QueueServiceClient;
use inorder_proto::v1::*;
use tonic::Status;

use crate::streams::Streams;

/// A request of the application API, for [`crate::Client::call`].
pub trait Call: Clone + Send + Sync + sealed::Sealed {
    type Response: Send;

    #[doc(hidden)]
    fn request_id_mut(&mut self) -> Option<&mut String>;

    /// How long the sidecar may hold the call on purpose.
    #[doc(hidden)]
    fn wait(&self) -> Option<prost_types::Duration> {
        None
    }

    /// Whether it takes or ends locks, or waits on purpose. No web request is held up by such a call.
    #[doc(hidden)]
    fn is_patient(&self) -> bool {
        false
    }

    #[doc(hidden)]
    fn send(
        &self,
        streams: &Streams,
    ) -> impl Future<Output = Result<Self::Response, Status>> + Send;
}

pub(crate) mod sealed {
    pub trait Sealed {}
}

macro_rules! call {
    (
        $client:ident.$rpc:ident($request:ty) -> $response:ty
        $(, wait: $wait:ident)? $(, patient: |$it:pat_param| $patient:expr)?
    ) => {
        impl sealed::Sealed for $request {}

        impl Call for $request {
            type Response = $response;

            fn request_id_mut(&mut self) -> Option<&mut String> {
                inorder_proto::rpc::Rpc::request_id_mut(self)
            }

            $(fn wait(&self) -> Option<prost_types::Duration> {
                self.$wait
            })?

            $(fn is_patient(&self) -> bool {
                let $it = self;
                $patient
            })?

            async fn send(&self, streams: &Streams) -> Result<$response, Status> {
                if let Some(response) = streams.call(self).await? {
                    return Ok(response);
                }
                let mut unary = $client::new(streams.channel.clone());
                Ok(Box::pin(unary.$rpc(self.clone())).await?.into_inner())
            }
        }
    };
}

call!(QueueServiceClient.send(SendRequest) -> SendResponse);
call!(QueueServiceClient.receive(ReceiveRequest) -> ReceiveResponse, wait: wait,
    patient: |_| true);
call!(QueueServiceClient.settle(SettleRequest) -> SettleResponse, patient: |_| true);
call!(QueueServiceClient.commit(CommitRequest) -> CommitResponse,
    patient: |commit| !commit.settlements.is_empty());
call!(QueueServiceClient.count(CountRequest) -> CountResponse);
call!(QueueServiceClient.get(GetRequest) -> GetResponse, wait: wait,
    patient: |get| get.wait.is_some());
call!(QueueServiceClient.find(FindRequest) -> FindResponse);
call!(QueueServiceClient.list_children(ListChildrenRequest) -> ListChildrenResponse);
call!(QueueServiceClient.cancel(CancelRequest) -> CancelResponse);
call!(NotificationServiceClient.publish(PublishRequest) -> PublishResponse);
call!(NotificationServiceClient.subscribe(SubscribeRequest) -> SubscribeResponse);
call!(NotificationServiceClient.unsubscribe(UnsubscribeRequest) -> UnsubscribeResponse);
