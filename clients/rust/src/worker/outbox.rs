//! Settlements on their way to the sidecar: how they are batched, and what their results mean.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use inorder_proto::v1::settle_result::Status;
use inorder_proto::v1::settlement::Action;
use inorder_proto::v1::{self, SettleResult, Settlement};
use prost::Message as _;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::job::Signals;
use super::poll::PAUSE;
use super::run::Shared;
use crate::delivery::abandon;
use crate::limits::batch_len;
use crate::message::Outgoing;
use crate::{Call, Error, ErrorKind};

/// How long a completion that nothing waits for may stay here for others to join it.
const LINGER: Duration = Duration::from_millis(5);

/// What a completion sends and publishes.
pub struct Commit {
    pub outgoing: Outgoing,
    /// Dropped once the commit has its verdict.
    pub _ended: oneshot::Sender<()>,
}

pub struct Item {
    pub run: u64,
    pub id: u64,
    pub signals: Arc<Signals>,
    pub settlement: Settlement,
    pub commit: Option<Commit>,
    /// Its delivery's.
    pub independent: bool,
}

impl Item {
    fn can_linger(&self) -> bool {
        let completes = matches!(self.settlement.action, Some(Action::Complete(_)));
        completes && self.independent && self.commit.is_none()
    }
}

/// In the order that they must apply.
#[derive(Default)]
pub struct Outbox {
    items: VecDeque<Item>,
    lingers_until: Option<Instant>,
}

impl Outbox {
    pub fn push(&mut self, item: Item) {
        if !item.can_linger() {
            self.lingers_until = None;
        } else if self.items.is_empty() {
            self.lingers_until = Some(Instant::now() + LINGER);
        }
        self.items.push_back(item);
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// `None` if it is empty, or should leave now.
    pub fn lingers_until(&self) -> Option<Instant> {
        self.lingers_until.filter(|until| Instant::now() < *until)
    }

    pub fn commit_is_next(&self) -> bool {
        self.items.front().is_some_and(|item| item.commit.is_some())
    }

    /// A commit goes alone, since its refusal undoes all that it carries.
    pub fn next_batch(&mut self) -> Vec<Item> {
        self.lingers_until = None;
        let plain = self.items.iter().take_while(|item| item.commit.is_none());
        let len = batch_len(plain.map(|item| item.settlement.encoded_len()));
        self.items.drain(..len.max(1)).collect()
    }
}

#[derive(Default)]
pub struct Settled {
    /// The runs whose renewal was answered, and whether it held.
    pub renewals: Vec<(u64, bool)>,
    pub deliveries: Vec<v1::Delivery>,
}

/// Fails only if the worker is stopping and the sidecar stays out of reach.
pub async fn settle(
    shared: &Shared,
    mut items: Vec<Item>,
    then_receive: Option<v1::ReceiveRequest>,
) -> Result<Settled, Error> {
    let mut settled = Settled::default();
    let results = match attempt(shared, &mut items, then_receive).await {
        Ok(response) => {
            settled.deliveries = response.deliveries;
            response.results
        }
        Err(error) if error.is_transient() => return Err(error),
        Err(error) if items[0].commit.is_some() => vec![refusal(&error)],
        // Any one part can have the whole call refused. Sent apart, the others get through.
        Err(_) => {
            let mut results = Vec::new();
            for item in &items {
                results.push(settle_alone(shared, item.settlement.clone()).await?);
            }
            results
        }
    };
    for (item, result) in items.into_iter().zip(results) {
        if matches!(item.settlement.action, Some(Action::Renew(_))) {
            settled.renewals.push((item.run, result.status() == Status::Ok));
            if result.cancel_requested {
                item.signals.cancel(item.id);
            }
        } else if result.status() != Status::Ok {
            item.signals.lose();
            give_up(shared, item, result).await?;
        }
    }
    Ok(settled)
}

async fn attempt(
    shared: &Shared,
    items: &mut [Item],
    then_receive: Option<v1::ReceiveRequest>,
) -> Result<v1::SettleResponse, Error> {
    let settlements = items.iter().map(|item| item.settlement.clone()).collect();
    let Some(commit) = &mut items[0].commit else {
        let request = v1::SettleRequest { settlements, then_receive, ..Default::default() };
        return persist(shared, request).await;
    };
    let request = std::mem::take(&mut commit.outgoing).into_commit(settlements);
    let deliveries =
        persist(shared, v1::CommitRequest { then_receive, ..request }).await?.deliveries;
    let results = vec![SettleResult { status: Status::Ok.into(), ..Default::default() }];
    Ok(v1::SettleResponse { results, deliveries })
}

/// A refused settlement leaves its lock held. Abandoning it shows the cause and frees the message.
async fn give_up(shared: &Shared, item: Item, result: SettleResult) -> Result<(), Error> {
    if !matches!(item.settlement.action, Some(Action::Release(_))) {
        tracing::warn!(id = item.id, cause = result.detail, "a message was not settled");
    }
    if result.status() == Status::Refused {
        let action = abandon(format!("the handler's result was refused: {}", result.detail), None);
        settle_alone(shared, Settlement { action: Some(action), ..item.settlement }).await?;
    }
    Ok(())
}

async fn settle_alone(shared: &Shared, settlement: Settlement) -> Result<SettleResult, Error> {
    let request = v1::SettleRequest { settlements: vec![settlement], ..Default::default() };
    match persist(shared, request).await {
        Ok(mut response) => Ok(response.results.pop().unwrap_or_default()),
        Err(error) if error.is_transient() => Err(error),
        Err(error) => Ok(refusal(&error)),
    }
}

fn refusal(error: &Error) -> SettleResult {
    let status = match error.kind() {
        ErrorKind::LockLost => Status::LockLost,
        _ => Status::Refused,
    };
    SettleResult { status: status.into(), detail: error.to_string(), ..Default::default() }
}

/// Goes on past the retry window. That is safe here, because a lock can be ended only once.
async fn persist<C: Call>(shared: &Shared, mut request: C) -> Result<C::Response, Error> {
    let client = &shared.worker.client;
    if let Some(id) = request.request_id_mut() {
        *id = client.new_request_id();
    }
    loop {
        match client.call(request.clone()).await {
            Err(error) if error.is_transient() && !shared.stopping.is_cancelled() => {
                tracing::warn!(%error, "cannot settle yet");
                sleep(PAUSE).await;
            }
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(action: Action, independent: bool) -> Item {
        let settlement = Settlement { lock: String::new(), action: Some(action) };
        Item { run: 0, id: 0, signals: Arc::default(), settlement, commit: None, independent }
    }

    fn completion(independent: bool) -> Item {
        item(Action::Complete(v1::Complete::default()), independent)
    }

    #[tokio::test(start_paused = true)]
    async fn later_completions_do_not_prolong_the_wait_of_the_first() {
        let (mut outbox, until) = (Outbox::default(), Instant::now() + LINGER);
        for _ in 0..2 {
            outbox.push(completion(true));
            assert_eq!(outbox.lingers_until(), Some(until));
            tokio::time::advance(LINGER / 2).await;
        }
        assert_eq!(outbox.lingers_until(), None);
    }

    #[tokio::test(start_paused = true)]
    async fn what_something_waits_for_leaves_at_once_with_all_around_it() {
        let release = item(Action::Release(v1::Release::default()), true);
        for urgent in [completion(false), release] {
            let mut outbox = Outbox::default();
            [completion(true), urgent, completion(true)].into_iter().for_each(|it| outbox.push(it));
            assert_eq!((outbox.lingers_until(), outbox.next_batch().len()), (None, 3));
        }
    }
}
