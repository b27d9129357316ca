//! One stream to the leader, shared by all of this sidecar's calls.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use inorder_proto::features;
use inorder_proto::internal::v1::forward_response::Kind;
use inorder_proto::internal::v1::forward_service_client::ForwardServiceClient;
use inorder_proto::internal::v1::{ForwardRequest, ForwardResponse, Greeting, Outcome, Task};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Status, Streaming};

use crate::net::recipient::Recipient;
use crate::reporting::refusals;
use crate::seam::ambient;
use crate::seam::dial::{Channel, PEER_MESSAGE_BYTES_MAX};

const GREETING_TIMEOUT: Duration = Duration::from_secs(2);

type Pending = Mutex<BTreeMap<u64, oneshot::Sender<Outcome>>>;

pub struct Link {
    requests: mpsc::Sender<ForwardRequest>,
    pending: Arc<Pending>,
    next_tag: AtomicU64,
    pub way: Way,
    /// The first.
    pub greeting: Greeting,
    /// Where the members are, as the leader last said.
    pub addresses: watch::Receiver<Vec<String>>,
    /// Cancel it to close the link.
    pub closed: CancellationToken,
}

/// What a member said when asked to take calls.
pub enum Greeted {
    Leading(Link),
    Following(Greeting),
}

/// Whom a link may lead to.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Direct,
    /// Also to a member that passes calls on to the leader.
    Detour,
}

/// The metadata that asks for [`Way::Detour`].
pub const DETOUR: &str = "inorder-detour";

impl Link {
    pub async fn open(
        channel: Channel,
        recipient: Option<&Recipient>,
        way: Way,
    ) -> Result<Greeted, Status> {
        let (requests, outgoing) = mpsc::channel(256);
        let outgoing = ReceiverStream::new(outgoing);
        let mut request = match recipient {
            Some(recipient) => recipient.address(outgoing),
            None => Request::new(outgoing),
        };
        if way == Way::Detour {
            request.metadata_mut().insert(DETOUR, 1.into());
        }
        let mut client =
            ForwardServiceClient::new(channel).max_decoding_message_size(PEER_MESSAGE_BYTES_MAX);
        let greet = async {
            let mut responses = client.forward(request).await?.into_inner();
            match responses.message().await?.and_then(|response| response.kind) {
                Some(Kind::Greeting(greeting)) => Ok((greeting, responses)),
                _ => Err(Status::unavailable("the member sent no greeting")),
            }
        };
        let greeted = tokio::time::timeout(GREETING_TIMEOUT, greet).await;
        let (greeting, responses) =
            greeted.map_err(|_| Status::deadline_exceeded("the member did not answer"))??;
        if !greeting.leading {
            return Ok(Greeted::Following(greeting));
        }
        let (pending, next_tag, closed) = Default::default();
        let (members, addresses) = watch::channel(greeting.addresses.clone());
        let link = Link { requests, pending, next_tag, way, greeting, addresses, closed };
        ambient::spawn(deliver(responses, link.pending.clone(), members, link.closed.clone()));
        Ok(Greeted::Leading(link))
    }

    pub async fn perform(&self, task: Task) -> Outcome {
        let feature = task.kind.as_ref().and_then(features::of_task);
        if let Some(Err(refusal)) =
            feature.map(|feature| feature.check(self.greeting.supported_engine_version))
        {
            return refusals::outcome(refusal);
        }
        let tag = self.next_tag.fetch_add(1, Ordering::Relaxed);
        let (sender, outcome) = oneshot::channel();
        self.pending.lock().insert(tag, sender);
        let _forget = Forget(&self.pending, tag);
        let exchange = pin!(async {
            self.requests.send(ForwardRequest { tag, task: Some(task) }).await.ok()?;
            outcome.await.ok()
        });
        self.closed.run_until_cancelled(exchange).await.flatten().unwrap_or_default()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

struct Forget<'a>(&'a Pending, u64);

impl Drop for Forget<'_> {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

async fn deliver(
    mut responses: Streaming<ForwardResponse>,
    pending: Arc<Pending>,
    members: watch::Sender<Vec<String>>,
    closed: CancellationToken,
) {
    let read = async {
        while let Ok(Some(response)) = responses.message().await {
            match response.kind {
                Some(Kind::Outcome(outcome)) => {
                    if let Some(sender) = pending.lock().remove(&response.tag) {
                        _ = sender.send(outcome);
                    }
                }
                Some(Kind::Greeting(greeting)) => _ = members.send_replace(greeting.addresses),
                None => {}
            }
        }
    };
    closed.run_until_cancelled(read).await;
    closed.cancel();
}
