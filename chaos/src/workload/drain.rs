//! The end of a run: every message that is left is brought before a client.

use anyhow::{Context, bail};
use inorder_proto::v1::repair_request::Target;
use inorder_proto::v1::{
    ApplyRequest, CountRequest, CountResponse, ListEntriesRequest, RepairAction, RepairRequest,
};
use inorder_testkit::PATIENCE;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tonic::{Code, Status};

use super::caller::Caller;
use super::{Phase, Workload, payload};
use crate::history::Queue;

impl Workload {
    pub async fn drain(&mut self) -> anyhow::Result<()> {
        *self.shared.phase.lock() = Phase::Draining;
        join(&mut self.producers).await?;
        wait_for(&mut self.drainer, Queue::Flow, |count| count.total == 0).await?;
        wait_for(&mut self.drainer, Queue::Orders, |it| it.total == it.blocked + it.waiting)
            .await?;

        self.shared.history.lock().unstuck = Some(self.now());
        *self.shared.phase.lock() = Phase::Unstuck;
        let retry = RepairRequest {
            queue: payload::name(Queue::Orders),
            action: RepairAction::Retry.into(),
            target: Some(Target::All(true)),
            ..Default::default()
        };
        self.drainer.insist(retry).await.context("cannot retry the stuck key")?;
        for queue in [Queue::Orders, Queue::Ledger] {
            wait_for(&mut self.drainer, queue, |count| count.total == 0).await?;
        }
        *self.shared.phase.lock() = Phase::Stopped;
        join(&mut self.consumers).await?;

        self.drainer.insist(ApplyRequest { definitions: payload::definitions(false) }).await?;
        // It is gone at once if nothing was ever stored in it.
        if let Err(error) = self.list_neglected().await
            && error.downcast_ref().is_none_or(|it: &Status| it.code() != Code::NotFound)
        {
            return Err(error.context("cannot list the neglected queue"));
        }
        self.shared.history.lock().drained = true;
        Ok(())
    }

    async fn list_neglected(&mut self) -> anyhow::Result<()> {
        let queue = Queue::Neglected;
        // A message that expires between two pages could be missed.
        wait_for(&mut self.drainer, queue, |count| count.total == 0).await?;
        let mut request = ListEntriesRequest {
            queue: payload::name(queue),
            page_size: 1000,
            ..Default::default()
        };
        loop {
            let page = self.drainer.insist(request.clone()).await?;
            let entries = page.entries.iter();
            let listed = entries.map(|it| payload::stored(queue, it.id, it.message.as_ref()));
            self.shared.history.lock().listed.extend(listed);
            if page.next_page_token.is_empty() {
                return Ok(());
            }
            request.page_token = page.next_page_token;
        }
    }
}

async fn join(clients: &mut JoinSet<()>) -> anyhow::Result<()> {
    while let Some(ended) =
        timeout(2 * PATIENCE, clients.join_next()).await.context("a client is stuck")?
    {
        ended.context("a client failed")?;
    }
    Ok(())
}

/// Gives up only when the queue has stopped shrinking.
async fn wait_for(
    caller: &mut Caller,
    queue: Queue,
    is_done: impl Fn(&CountResponse) -> bool,
) -> anyhow::Result<()> {
    let (mut least, mut shrank) = (u64::MAX, Instant::now());
    loop {
        let count = caller.insist(CountRequest { queue: payload::name(queue) }).await;
        let count = count.with_context(|| format!("cannot count {queue:?}"))?;
        if is_done(&count) {
            return Ok(());
        } else if count.total < least {
            (least, shrank) = (count.total, Instant::now());
        } else if shrank.elapsed() > PATIENCE {
            bail!("{queue:?} does not drain: {count:?}");
        }
        sleep(2 * caller.shared.load.tick).await;
    }
}
