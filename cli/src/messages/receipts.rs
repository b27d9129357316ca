//! Telling when a message that was taken will not be handled as its sender expects.

use std::collections::BTreeSet;

use anyhow::Result;
use inorder_proto::v1::{GetRequest, Receipt};

use crate::connection::{Connection, Target};
use crate::exit::Exit;
use crate::output::{self, units};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Surprise {
    Cancelled,
    Dead,
    KeyOverridden,
}

/// Each kind is explained once for each queue, and at once, since input may never end.
#[derive(Default)]
pub struct Surprises {
    told: BTreeSet<(Surprise, String)>,
    cancelled: Vec<u64>,
    dead: Vec<u64>,
}

impl Surprises {
    pub async fn tell(&mut self, receipt: &Receipt, sidecar: &Connection, target: &Target) {
        let (queue, id) = (&receipt.queue, &receipt.id.to_string());
        let mut is_news = |surprise| self.told.insert((surprise, queue.clone()));
        if receipt.key_overridden && is_news(Surprise::KeyOverridden) {
            output::note(format!(
                "--key does not order this message: {queue} takes its key from its orderBy property."
            ));
        }
        if receipt.cancelled && is_news(Surprise::Cancelled) {
            let forget = target.command_line(&["cancel", queue, id, "--forget"]);
            output::note(format!(
                "Not stored: its dedup id is that of {id} of {queue}, which was cancelled, discarded \
                 or purged. To send it anew, first free the id: {forget}"
            ));
        }
        if receipt.dead && is_news(Surprise::Dead) {
            let why = match last_error(receipt, sidecar).await {
                Some(error) => error,
                None => format!("see {}", target.command_line(&["why", queue, id])),
            };
            output::note(format!("{queue} keeps its copy, {id}, only as a dead letter: {why}"));
        }
        self.cancelled.extend(receipt.cancelled.then_some(receipt.id));
        self.dead.extend(receipt.dead.then_some(receipt.id));
    }

    /// Fails if some message will not be delivered.
    pub fn verdict(&self) -> Result<()> {
        let parts: Vec<_> =
            [("cancelled before:", &self.cancelled), ("dead on arrival:", &self.dead)]
                .into_iter()
                .filter(|(_, ids)| !ids.is_empty())
                .map(|(what, ids)| format!("{what} {}", units::some_of(ids)))
                .collect();
        let lost = units::count((self.cancelled.len() + self.dead.len()) as u64, "message");
        match parts.is_empty() {
            true => Ok(()),
            false => Err(Exit::Undeliverable
                .because(format!("{lost} will not be delivered ({})", parts.join("; ")))),
        }
    }
}

async fn last_error(receipt: &Receipt, sidecar: &Connection) -> Option<String> {
    let request = GetRequest { queue: receipt.queue.clone(), id: receipt.id, wait: None };
    let entry = sidecar.queues().get(request).await.ok()?.into_inner().entry?;
    Some(entry.last_error).filter(|error| !error.is_empty())
}
