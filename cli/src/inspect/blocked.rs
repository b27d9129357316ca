//! `inorder blocked`.

use anyhow::{Result, bail};
use bytes::Bytes;
use inorder_proto::v1::{
    Entry, KeyInfo, ListEntriesRequest, ListKeysRequest, Order, QueueDefinition, State,
};
use serde_json::{Value, json};

use super::entries::{self, error_of, key_of, step_of};
use super::{Paging, definition_of, keys, list_queues};
use crate::client::Options;
use crate::connection::Connection;
use crate::exit::Exit;
use crate::output::{self, Listing, Row, json, units};

/// List the messages that are out of attempts and hold up their keys.
#[derive(clap::Args)]
pub struct Blocked {
    /// A queue or workflow. Without one: all of them, the limit applying to each.
    queue: Option<String>,
    #[command(flatten)]
    paging: Paging,
}

impl Blocked {
    pub async fn run(self, options: &Options) -> Result<()> {
        if self.queue.is_none() && self.paging.is_continued() {
            return Err(Exit::Usage.because("--page needs the queue that it came from"));
        }
        let sidecar = options.target.connect().await?;
        let Some(name) = &self.queue else { return self.everywhere(&sidecar, options).await };
        let Some(queue) = definition_of(&sidecar, name).await? else {
            bail!("there is no queue or workflow {name:?}; `inorder queues` lists them");
        };
        let page = async |size, token| fetch(&sidecar, &queue, size, token).await;
        self.paging.print(options.format, page).await
    }

    async fn everywhere(&self, sidecar: &Connection, options: &Options) -> Result<()> {
        let set = list_queues(sidecar).await?;
        let stuck = set
            .queues
            .into_iter()
            .filter(|queue| queue.counts.as_ref().is_some_and(|c| c.blocked > 0));
        let mut listing = Listing::new(options.format);
        let mut cut_short = Vec::new();
        for queue in stuck.filter_map(|queue| queue.definition) {
            let page = async |size, token| fetch(sidecar, &queue, size, token).await;
            if self.paging.fill(&mut listing, page).await?.is_some() {
                cut_short.push(queue.name);
            }
        }
        listing.finish(&json!({ "more_in": cut_short }))?;
        for name in cut_short {
            let rest = options.target.command_line(&["blocked", &name, "--all"]);
            output::note(format!("There may be more: {rest}"));
        }
        Ok(())
    }
}

async fn fetch(
    sidecar: &Connection,
    definition: &QueueDefinition,
    page_size: u32,
    page_token: Bytes,
) -> Result<(Vec<Blocker>, Bytes)> {
    let (queue, state) = (definition.name.clone(), State::Blocked.into());
    if definition.order() == Order::BestEffort {
        let request = ListEntriesRequest {
            queue,
            state,
            key: None,
            omit_bodies: true,
            page_size,
            page_token,
        };
        return entries::fetch(sidecar, request, |entry| Blocker { entry, behind: 0 }).await;
    }
    let blocker = |key: KeyInfo| Blocker {
        entry: key.head.unwrap_or_default(),
        behind: key.length.saturating_sub(1),
    };
    keys::fetch(sidecar, ListKeysRequest { queue, state, page_size, page_token }, blocker).await
}

struct Blocker {
    entry: Entry,
    behind: u64,
}

impl Row for Blocker {
    const PLURAL: &str = "blocked messages";
    const HEADER: &[&str] = &["QUEUE", "ID", "KEY", "STEP", "BEHIND", "AGE", "LAST-ERROR"];

    fn cells(&self) -> Vec<String> {
        let entry = &self.entry;
        vec![
            entry.queue.clone(),
            entry.id.to_string(),
            key_of(entry),
            step_of(entry),
            self.behind.to_string(),
            units::age(entry.enqueue_time),
            error_of(entry),
        ]
    }

    fn json(&self) -> Value {
        let mut json = json::summary(&self.entry);
        json["behind"] = self.behind.into();
        json
    }
}
