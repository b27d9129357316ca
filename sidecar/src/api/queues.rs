//! The application and admin services: each call becomes a command or a query for the engine.

use std::sync::Arc;

use inorder_proto::internal::v1::Refusal;
use inorder_proto::internal::v1::call::Command;
use inorder_proto::internal::v1::query::Kind as Query;
use inorder_proto::internal::v1::reply::Kind as Reply;
use inorder_proto::v1::admin_service_server::AdminService;
use inorder_proto::v1::notification_service_server::NotificationService;
use inorder_proto::v1::queue_service_server::QueueService;
use inorder_proto::v1::*;
use tonic::{Request, Response, Status};

use super::budget::Budget;
use crate::connections::Caller;
use crate::metrics::Metrics;
use crate::refusals;
use crate::route::Router;

type Answer<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct QueueApi {
    pub router: Arc<Router>,
    pub metrics: Arc<Metrics>,
    pub budget: Budget,
}

impl QueueApi {
    async fn call(&self, method: &'static str, command: Command) -> Result<Reply, Refusal> {
        self.metrics.time_rpc(method, self.router.call(command, |_| Ok(()))).await
    }

    /// For the calls whose replies may hold deliveries.
    async fn receiving<T>(
        &self,
        method: &'static str,
        request: Request<T>,
        command: fn(T) -> Command,
    ) -> Result<Reply, Refusal> {
        let caller = Caller::of(request.extensions()).cloned();
        let has_room = || self.budget.room_for_deliveries(caller.as_ref());
        let command = command(request.into_inner());
        // Checked before too, since what a call settles cannot be taken back.
        if let Command::Receive(_)
        | Command::Settle(SettleRequest { then_receive: Some(_), .. })
        | Command::Commit(CommitRequest { then_receive: Some(_), .. }) = command
        {
            has_room()?;
        }
        let accept = |reply: &Reply| match reply {
            Reply::Receive(got) if !got.deliveries.is_empty() => has_room(),
            _ => Ok(()),
        };
        self.metrics.time_rpc(method, self.router.call(command, accept)).await
    }

    async fn query(&self, method: &'static str, query: Query) -> Result<Reply, Refusal> {
        self.metrics.time_rpc(method, self.router.query(query)).await
    }
}

macro_rules! answer {
    ($kind:ident, $reply:expr) => {
        match $reply.await? {
            Reply::$kind(response) => Ok(Response::new(response)),
            _ => Err(refusals::unexpected_outcome().into()),
        }
    };
}

#[tonic::async_trait]
impl QueueService for QueueApi {
    async fn send(&self, request: Request<SendRequest>) -> Answer<SendResponse> {
        answer!(Send, self.call("Send", Command::Send(request.into_inner())))
    }

    async fn receive(&self, request: Request<ReceiveRequest>) -> Answer<ReceiveResponse> {
        answer!(Receive, self.receiving("Receive", request, Command::Receive))
    }

    async fn settle(&self, request: Request<SettleRequest>) -> Answer<SettleResponse> {
        answer!(Settle, self.receiving("Settle", request, Command::Settle))
    }

    async fn commit(&self, request: Request<CommitRequest>) -> Answer<CommitResponse> {
        answer!(Commit, self.receiving("Commit", request, Command::Commit))
    }

    async fn count(&self, request: Request<CountRequest>) -> Answer<CountResponse> {
        answer!(Count, self.query("Count", Query::Count(request.into_inner())))
    }

    async fn get(&self, request: Request<GetRequest>) -> Answer<GetResponse> {
        answer!(Get, self.query("Get", Query::Get(request.into_inner())))
    }

    async fn cancel(&self, request: Request<CancelRequest>) -> Answer<CancelResponse> {
        answer!(Cancel, self.call("Cancel", Command::Cancel(request.into_inner())))
    }
}

#[tonic::async_trait]
impl NotificationService for QueueApi {
    async fn publish(&self, request: Request<PublishRequest>) -> Answer<PublishResponse> {
        answer!(Publish, self.call("Publish", Command::Publish(request.into_inner())))
    }

    async fn subscribe(&self, request: Request<SubscribeRequest>) -> Answer<SubscribeResponse> {
        answer!(Subscribe, self.call("Subscribe", Command::Subscribe(request.into_inner())))
    }

    async fn unsubscribe(
        &self,
        request: Request<UnsubscribeRequest>,
    ) -> Answer<UnsubscribeResponse> {
        answer!(Unsubscribe, self.call("Unsubscribe", Command::Unsubscribe(request.into_inner())))
    }
}

#[tonic::async_trait]
impl AdminService for QueueApi {
    async fn apply(&self, request: Request<ApplyRequest>) -> Answer<ApplyResponse> {
        answer!(Apply, self.call("Apply", Command::Apply(request.into_inner())))
    }

    async fn get_definitions(
        &self,
        request: Request<GetDefinitionsRequest>,
    ) -> Answer<GetDefinitionsResponse> {
        answer!(
            GetDefinitions,
            self.query("GetDefinitions", Query::GetDefinitions(request.into_inner()))
        )
    }

    async fn list_queues(&self, request: Request<ListQueuesRequest>) -> Answer<ListQueuesResponse> {
        answer!(ListQueues, self.query("ListQueues", Query::ListQueues(request.into_inner())))
    }

    async fn list_subscriptions(
        &self,
        request: Request<ListSubscriptionsRequest>,
    ) -> Answer<ListSubscriptionsResponse> {
        answer!(
            ListSubscriptions,
            self.query("ListSubscriptions", Query::ListSubscriptions(request.into_inner()))
        )
    }

    async fn list_keys(&self, request: Request<ListKeysRequest>) -> Answer<ListKeysResponse> {
        answer!(ListKeys, self.query("ListKeys", Query::ListKeys(request.into_inner())))
    }

    async fn list_entries(
        &self,
        request: Request<ListEntriesRequest>,
    ) -> Answer<ListEntriesResponse> {
        answer!(ListEntries, self.query("ListEntries", Query::ListEntries(request.into_inner())))
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Answer<ExplainResponse> {
        answer!(Explain, self.query("Explain", Query::Explain(request.into_inner())))
    }

    async fn repair(&self, request: Request<RepairRequest>) -> Answer<RepairResponse> {
        match request.into_inner() {
            request if request.dry_run => {
                answer!(Repair, self.query("Repair", Query::Repair(request)))
            }
            request => answer!(Repair, self.call("Repair", Command::Repair(request))),
        }
    }

    async fn list_key_states(
        &self,
        request: Request<ListKeyStatesRequest>,
    ) -> Answer<ListKeyStatesResponse> {
        answer!(
            ListKeyStates,
            self.query("ListKeyStates", Query::ListKeyStates(request.into_inner()))
        )
    }

    async fn delete_key_states(
        &self,
        request: Request<DeleteKeyStatesRequest>,
    ) -> Answer<DeleteKeyStatesResponse> {
        let command = Command::DeleteKeyStates(request.into_inner());
        answer!(DeleteKeyStates, self.call("DeleteKeyStates", command))
    }

    async fn set_paused(&self, request: Request<SetPausedRequest>) -> Answer<SetPausedResponse> {
        answer!(SetPaused, self.call("SetPaused", Command::SetPaused(request.into_inner())))
    }
}
