//! The far end of a link: the leader performs the tasks that other sidecars forward, and on a detour
//! another member passes them on.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use inorder_proto::internal::v1::forward_response::Kind;
use inorder_proto::internal::v1::forward_service_server::ForwardService;
use inorder_proto::internal::v1::{
    Account, ForwardRequest, ForwardResponse, Greeting, Identity, Refusal, Task, task,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::link::DETOUR;
use super::{Route, Routes};
use crate::leader::{Office, is_application_task, is_known};
use crate::net::caller::Caller;
use crate::net::recipient::Recipient;
use crate::raft::Replica;
use crate::reporting::refusals;
use crate::seam::ambient;

/// A member that is about to lead is worth waiting for: its callers then lose no time polling.
const OFFICE_WAIT: Duration = Duration::from_millis(250);
const TASKS_PER_LINK_MAX: usize = 65_536;
/// More than a sidecar's own budget lets it send. Only Gets whose callers have left can pass it,
/// since they wait on here, and they must not fill the link.
const TASKS_FOR_WAITING_GETS_MAX: usize = TASKS_PER_LINK_MAX / 2;

pub struct ForwardApi {
    pub replica: Replica,
    pub office: Office,
    /// This member's own, with no detours.
    pub direct: Routes,
}

type Responses = mpsc::Sender<Result<ForwardResponse, Status>>;

#[tonic::async_trait]
impl ForwardService for ForwardApi {
    type ForwardStream = ReceiverStream<Result<ForwardResponse, Status>>;

    async fn forward(
        &self,
        request: Request<Streaming<ForwardRequest>>,
    ) -> Result<Response<Self::ForwardStream>, Status> {
        if let Some(recipient) = Recipient::of(request.metadata()) {
            recipient.check(&self.replica.host.identity())?;
        }
        let client = Caller::of(request.extensions()).account();
        let mut office = self.office.clone();
        // After a restart of all, the others call an election once they hear that this one no longer leads.
        if self.replica.has_known_leader() {
            _ = tokio::time::timeout(OFFICE_WAIT, office.wait_for(Option::is_some)).await;
        }
        let onward =
            self.direct.borrow().clone().filter(|_| request.metadata().contains_key(DETOUR));
        let leader = office.borrow().clone().map(Route::Here).or(onward);
        let (responses, stream) = mpsc::channel(256);
        let mut roles = self.replica.roles();
        _ = responses.try_send(Ok(greeting(&self.replica, leader.is_some())));
        if let Some(leader) = leader {
            let (replica, requests) = (self.replica.clone(), request.into_inner());
            ambient::spawn(leader.closed().clone().run_until_cancelled_owned(async move {
                // A proxy may outlive every member that it was first told of.
                let announce = async {
                    while roles.next().await.is_some() {
                        _ = responses.send(Ok(greeting(&replica, true))).await;
                    }
                };
                tokio::select! {
                    () = serve(&leader, requests, &responses, client) => {}
                    () = announce => {}
                }
            }));
        }
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}

fn greeting(replica: &Replica, leading: bool) -> ForwardResponse {
    let addresses = replica.members().into_iter().map(|member| member.address).collect();
    let Identity { cluster_id, superseded_cluster_ids, member_id, .. } = replica.host.identity();
    let supported_engine_version = replica.host.place.engine_version;
    let greeting = Greeting {
        leading,
        addresses,
        supported_engine_version,
        cluster_id,
        superseded_cluster_ids,
        member_id,
    };
    ForwardResponse { tag: 0, kind: Some(Kind::Greeting(greeting)) }
}

async fn serve(
    leader: &Route,
    mut requests: Streaming<ForwardRequest>,
    responses: &Responses,
    client: Option<Account>,
) {
    let mut running = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            Some(response) = running.next() => if responses.send(Ok(response)).await.is_err() { return },
            request = requests.message(), if running.len() < TASKS_PER_LINK_MAX => match request {
                Ok(Some(ForwardRequest { tag, task })) => {
                    let task = admit(task.unwrap_or_default(), client.as_ref(), running.len());
                    running.push(perform(leader, tag, task));
                }
                _ => return,
            },
        }
    }
}

/// Names the caller, whatever the client has put there.
fn attribute(task: &mut task::Kind, account: &Account) -> Result<(), Refusal> {
    // The leader gives a better reason for refusing an unknown one.
    let is_open = account.is_named() || !is_known(task) || is_application_task(task);
    match task {
        task::Kind::Call(call) if is_open => call.caller = Some(account.clone()),
        task::Kind::Query(query) if is_open => query.caller = Some(account.clone()),
        _ => return Err(refusals::denied("a client certificate allows the application API only")),
    }
    Ok(())
}

fn admit(mut task: Task, client: Option<&Account>, running: usize) -> Result<Task, Refusal> {
    if let (Some(kind), Some(account)) = (&mut task.kind, client) {
        attribute(kind, account)?;
    }
    let is_waiting_get = task.wait_micros > 0 && matches!(task.kind, Some(task::Kind::Query(_)));
    if is_waiting_get && running >= TASKS_FOR_WAITING_GETS_MAX {
        return Err(refusals::overloaded("waiting gets"));
    }
    Ok(task)
}

async fn perform(leader: &Route, tag: u64, task: Result<Task, Refusal>) -> ForwardResponse {
    let outcome = match task {
        Ok(task) => leader.perform(task).await,
        Err(refusal) => refusals::outcome(refusal),
    };
    ForwardResponse { tag, kind: Some(Kind::Outcome(outcome)) }
}
