//! The worker's long poll: what it outlasts, and how it ends without costing a message an attempt.

use std::sync::Arc;
use std::time::Duration;

use inorder_proto::v1;
use tokio::time::{sleep, timeout};

use super::Worker;
use super::run::Shared;
use crate::subscription::is_subscription;
use crate::{Client, Error, ErrorKind, limits, wire_duration};

/// Between tries, when a call has already used up the client's own retries.
pub const PAUSE: Duration = Duration::from_millis(250);
/// Between looks for a queue or step that is not there.
const REFUSED_PAUSE: Duration = Duration::from_secs(1);
/// How long a stopping worker spends finding out what its last poll was granted.
const RECALL_TIMEOUT: Duration = Duration::from_secs(15);

/// What the worker knows of its queue and steps.
#[derive(Default)]
pub struct Standing {
    /// A receive has succeeded, so the names are not misspelt.
    served: bool,
    /// The refusal that the worker is waiting out.
    refusal: Option<String>,
}

/// Resolves with some deliveries, a refusal, or because the worker is stopping.
pub async fn poll(
    shared: Arc<Shared>,
    mut request: v1::ReceiveRequest,
) -> Result<Vec<v1::Delivery>, Error> {
    let Shared { worker, stopping, standing, .. } = &*shared;
    request.request_id = worker.client.new_request_id();
    while !stopping.is_cancelled() {
        // A long poll would not show that the queue is there until it ends.
        request.wait = standing.lock().is_good().then(|| wire_duration(limits::WAIT_MAX));
        let pause = match stopping.run_until_cancelled(worker.client.call(request.clone())).await {
            None => return Ok(recall(&worker.client, request).await),
            Some(Ok(response)) => {
                standing.lock().answered(&request.queue);
                if !response.deliveries.is_empty() {
                    return Ok(response.deliveries);
                }
                request.request_id = worker.client.new_request_id();
                continue;
            }
            // The same request id finds any locks that the call was granted.
            Some(Err(error)) if error.is_transient() => {
                tracing::warn!(%error, "cannot receive yet");
                PAUSE
            }
            Some(Err(error)) => {
                standing.lock().refused(worker, error)?;
                REFUSED_PAUSE
            }
        };
        stopping.run_until_cancelled(sleep(pause)).await;
    }
    Ok(Vec::new())
}

impl Standing {
    fn is_good(&self) -> bool {
        self.served && self.refusal.is_none()
    }

    fn answered(&mut self, queue: &str) {
        self.served = true;
        if self.refusal.take().is_some() {
            tracing::warn!(queue, "the wait is over, and the worker receives");
        }
    }

    /// Gives the refusal back, unless it is to be waited out.
    fn refused(&mut self, worker: &Worker, error: Error) -> Result<(), Error> {
        let queue = &worker.receive.queue;
        // Only its subscriber brings a subscription back, and misses notifications until it does.
        let may_return = self.served && !is_subscription(queue);
        let is_awaited = match error.kind() {
            ErrorKind::NotFound => may_return || worker.waits_for_queue,
            // The request has not changed, so the definition has: its steps are gone, for example.
            ErrorKind::Invalid => may_return,
            _ => error.is_hindrance(),
        };
        if !is_awaited {
            return Err(error);
        }
        let text = Some(error.to_string());
        if self.refusal != text {
            tracing::warn!(queue, %error, "the worker waits until it can receive");
            self.refusal = text;
        }
        Ok(())
    }
}

/// The sidecar frees the locks of a call that is dropped before it answers. An answer that was
/// already on its way is lost instead, so this asks for it again: the same request id, and no wait.
async fn recall(client: &Client, poll: v1::ReceiveRequest) -> Vec<v1::Delivery> {
    let client = client.clone().retry_window(Duration::ZERO);
    let answer = timeout(RECALL_TIMEOUT, client.call(v1::ReceiveRequest { wait: None, ..poll }));
    answer.await.ok().and_then(Result::ok).unwrap_or_default().deliveries
}
