//! `inorder receive`.
//!
//! A message is completed only after it has been written, so a failure may repeat one but never
//! loses one. Of several that go into a pipe, each is read before the next is written, so a reader that
//! stops early takes none with it.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use inorder_client::wire_duration;
use inorder_proto::features::of_command;
use inorder_proto::internal::v1::call::Command;
use inorder_proto::v1::settle_result::Status;
use inorder_proto::v1::settlement::Action;
use inorder_proto::v1::{
    Complete, Condition, Delivery, Filter, ReceiveRequest, Release, Renew, SettleRequest,
    Settlement, SubscribeRequest,
};
use tokio::time::sleep;

use super::Wait;
use crate::client::Options;
use crate::connection::{Connection, request_id};
use crate::exit::Exit;
use crate::flags::{self, Property};
use crate::output::{self, Format, json, text};
use crate::signals::Stop;
use crate::{condition, features, subscriptions};

const BATCH_MESSAGES_MAX: u64 = 100;
/// Clears away the subscription of a one-shot receive that was killed.
const ONE_SHOT_IDLE_TIMEOUT: Duration = Duration::from_secs(300);

/// Take messages from a queue or subscription and print their bodies, one to a line.
///
/// Each is completed once it has been written; in a workflow that completes one step. To look without
/// taking, use `peek`.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub struct Receive {
    /// A queue, workflow or subscription handle.
    #[arg(group = "source")]
    queue: Option<String>,
    /// In place of a queue: wait for the next notification with this property; may be repeated.
    /// Whatever is published between two such commands is missed; a subscription misses nothing.
    #[arg(long, value_name = "NAME=VALUE", value_parser = flags::property, group = "source")]
    filter: Vec<Property>,
    /// With --filter: a condition that it must also meet, as in `subscribe`; may be repeated.
    #[arg(long, value_name = "CONDITION", value_parser = condition::parse, conflicts_with = "queue")]
    when: Vec<Condition>,
    /// Take up to this many.
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, conflicts_with = "filter")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    /// Take messages until there are no more.
    #[arg(long, conflicts_with_all = ["count", "filter"])]
    all: bool,
    /// Take messages as they come, until stopped.
    #[arg(long, conflicts_with_all = ["count", "filter", "all", "wait"])]
    follow: bool,
    /// How long to wait for each message. Default: not at all, or with --filter for ever.
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    wait: Option<Duration>,
    /// Put no line break after a body.
    #[arg(long)]
    no_newline: bool,
}

impl Receive {
    pub async fn run(self, options: &Options) -> Result<()> {
        let filter = Filter { properties: flags::properties(&self.filter)?, when: self.when };
        let mut sidecar = options.target.connect().await?;
        if self.follow || self.all {
            sidecar = sidecar.for_bulk();
        }
        let (format, newline) = (options.format, !self.no_newline);
        let takes_several = self.follow || self.all || self.count > 1;
        let mut receiver =
            Receiver { sidecar, stop: Stop::listen()?, format, newline, takes_several };
        let Some(queue) = &self.queue else {
            return receiver.one_shot(filter, self.wait.unwrap_or(Duration::MAX)).await;
        };
        let wanted = if self.follow || self.all { u64::MAX } else { self.count };
        let wait = if self.follow { Duration::MAX } else { self.wait.unwrap_or_default() };
        match receiver.take(queue, wanted, wait).await? {
            Ending::Stopped if self.follow => Ok(()),
            ending => ending.into_result(&format!("{queue} has no message ready, or is paused")),
        }
    }
}

enum Ending {
    Received,
    Nothing,
    Stopped,
}

impl Ending {
    fn into_result(self, nothing: &str) -> Result<()> {
        match self {
            Self::Received => Ok(()),
            Self::Nothing => Err(Exit::TimedOut.because(nothing)),
            Self::Stopped => Err(Exit::Interrupted.because("interrupted")),
        }
    }
}

struct Receiver {
    sidecar: Connection,
    stop: Stop,
    format: Format,
    newline: bool,
    takes_several: bool,
}

impl Receiver {
    async fn one_shot(&mut self, filter: Filter, wait: Duration) -> Result<()> {
        let request = SubscribeRequest {
            filter: Some(filter),
            name: String::new(),
            idle_timeout: Some(wire_duration(ONE_SHOT_IDLE_TIMEOUT)),
            request_id: request_id(),
        };
        features::require(&self.sidecar, of_command(&Command::Subscribe(request.clone()))).await?;
        let subscribe = async |s: &Connection| s.notifications().subscribe(request.clone()).await;
        let handle = self.sidecar.call(subscribe).await?.handle;
        let ending = self.take(&handle, 1, wait).await;
        if let Err(error) = subscriptions::remove(&self.sidecar, &handle, true).await {
            output::note(format!("{handle} is left to expire by itself: {error}"));
        }
        ending?.into_result("no matching notification was published in time")
    }

    async fn take(&mut self, queue: &str, mut wanted: u64, wait: Duration) -> Result<Ending> {
        let mut ending = Ending::Nothing;
        while wanted > 0 {
            // Dropping a receive makes the sidecar release whatever it had locked for it.
            let batch = tokio::select! {
                biased;
                () = self.stop.requested() => return Ok(Ending::Stopped),
                batch = next_batch(&self.sidecar, queue, wanted, wait) => batch?,
            };
            if batch.is_empty() {
                break;
            }
            wanted -= batch.len() as u64;
            ending = self.hand_over(&batch).await?;
            if matches!(ending, Ending::Stopped) {
                break;
            }
        }
        Ok(ending)
    }

    /// Completes the messages that could be written, and releases the rest.
    async fn hand_over(&mut self, batch: &[Delivery]) -> Result<Ending> {
        let lock = batch.iter().map(|delivery| flags::from_proto(delivery.lock_duration)).min();
        let sidecar = self.sidecar.clone();
        let (written, writing_since) = (Cell::new(0), Cell::new(Instant::now()));
        let (stop, format, newline) = (&mut self.stop, self.format, self.newline);
        let takes_several = self.takes_several;
        let write_all = async {
            for delivery in batch {
                let delivery = delivery.clone();
                let hand_over = move || {
                    write(&delivery, format, newline)?;
                    if takes_several { output::until_read() } else { Ok(()) }
                };
                tokio::task::spawn_blocking(hand_over).await??;
                written.set(written.get() + 1);
                writing_since.set(Instant::now());
            }
            Ok(Ending::Received)
        };
        // A slow reader, such as a pager, must not cost the messages their locks.
        // Only the one that is being written counts towards the queue's timeout.
        let renew = |index| {
            let is_writing = index == written.get();
            let worked = if is_writing { writing_since.get().elapsed() } else { Duration::ZERO };
            Action::Renew(Renew {
                worked: Some(wire_duration(worked)),
                waiting: "The output of `inorder receive` is read slowly.".to_owned(),
                ..Default::default()
            })
        };
        let keep_locks = async {
            loop {
                sleep(lock.unwrap_or_default() / 3).await;
                settle(&sidecar, batch, renew).await?;
            }
        };
        let ending = tokio::select! {
            biased;
            ending = write_all => ending,
            lost = keep_locks => lost,
            () = stop.requested() => Ok(Ending::Stopped),
        };
        let action = |index| match index < written.get() {
            true => Action::Complete(Complete::default()),
            false => Action::Release(Release {}),
        };
        settle(&sidecar, batch, action).await?;
        ending
    }
}

fn write(delivery: &Delivery, format: Format, newline: bool) -> Result<()> {
    if format == Format::Json {
        return output::write((text::json(&json::delivery(delivery)) + "\n").as_bytes());
    }
    let body = delivery.message.as_ref().map_or(&[][..], |message| &message.body);
    output::write_body(&[body, if newline { b"\n" } else { b"" }].concat())
}

/// Distinct for each process, so that locks that are lost together are those of one that died.
fn consumer() -> String {
    format!("{}/receive-{}", gethostname::gethostname().display(), std::process::id())
}

async fn next_batch(
    sidecar: &Connection,
    queue: &str,
    wanted: u64,
    allowed: Duration,
) -> Result<Vec<Delivery>> {
    let wait = Wait::up_to(allowed);
    loop {
        let request = ReceiveRequest {
            queue: queue.to_owned(),
            max_messages: wanted.min(BATCH_MESSAGES_MAX) as u32,
            wait: wait.next_call(),
            consumer: consumer(),
            request_id: request_id(),
            ..Default::default()
        };
        let received = sidecar.call(async |s| s.queues().receive(request.clone()).await).await?;
        if !received.deliveries.is_empty() || wait.is_over() {
            return Ok(received.deliveries);
        }
    }
}

async fn settle(
    sidecar: &Connection,
    batch: &[Delivery],
    action: impl Fn(usize) -> Action,
) -> Result<()> {
    let settlement = |(index, delivery): (usize, &Delivery)| Settlement {
        lock: delivery.lock.clone(),
        action: Some(action(index)),
        in_doubt: false,
    };
    let settlements = batch.iter().enumerate().map(settlement).collect();
    let request = SettleRequest { settlements, then_receive: None, request_id: request_id() };
    let settled = sidecar.call(async |s| s.queues().settle(request.clone()).await).await?;
    for (delivery, result) in batch.iter().zip(settled.results) {
        if result.status() != Status::Ok {
            bail!("message {} may be delivered again: {}", delivery.id, result.detail);
        }
    }
    Ok(())
}
