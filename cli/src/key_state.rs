//! `inorder state list`, `get` and `delete`.

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::{StreamExt, stream};
use inorder_proto::features::{of_command, of_query};
use inorder_proto::internal::v1::{call, query};
use inorder_proto::v1::delete_key_states_request::Target;
use inorder_proto::v1::{DeleteKeyStatesRequest, KeyState, ListKeyStatesRequest};
use serde_json::{Value, json};

use crate::client::Options;
use crate::connection::{CallError, Connection, request_id};
use crate::inspect::Paging;
use crate::output::{self, Format, Progress, Row, json, units};
use crate::{confirm, features};

/// Deletions of single keys that are under way at once share their fsyncs.
const DELETIONS_AT_ONCE: usize = 32;

#[derive(clap::Subcommand)]
pub enum Command {
    List(List),
    Get(Get),
    Delete(Delete),
}

impl Command {
    pub async fn run(self, options: &Options) -> Result<()> {
        let sidecar = options.target.connect().await?;
        let listing = query::Kind::ListKeyStates(ListKeyStatesRequest::default());
        let deleting = call::Command::DeleteKeyStates(DeleteKeyStatesRequest::default());
        let feature = match self {
            Self::Delete(_) => of_command(&deleting),
            _ => of_query(&listing),
        };
        features::require(&sidecar, feature).await?;
        match self {
            Self::List(command) => command.run(&sidecar, options).await,
            Self::Get(command) => command.run(&sidecar, options).await,
            Self::Delete(command) => command.run(&sidecar.for_bulk(), options).await,
        }
    }
}

async fn fetch(
    sidecar: &Connection,
    request: ListKeyStatesRequest,
) -> Result<(Vec<KeyState>, Bytes)> {
    let page = sidecar.call(async |s| s.admin().list_key_states(request.clone()).await).await?;
    Ok((page.key_states, page.next_page_token))
}

/// List the keys that have state, each with its size.
#[derive(clap::Args)]
pub struct List {
    /// An ordered queue or a workflow.
    queue: String,
    #[command(flatten)]
    paging: Paging,
}

impl List {
    async fn run(self, sidecar: &Connection, options: &Options) -> Result<()> {
        let page = async |page_size, page_token| {
            let queue = self.queue.clone();
            let request =
                ListKeyStatesRequest { queue, key: None, omit_states: true, page_size, page_token };
            fetch(sidecar, request).await
        };
        self.paging.print(options.format, page).await
    }
}

impl Row for KeyState {
    const PLURAL: &str = "key states";
    const HEADER: &[&str] = &["KEY", "BYTES"];

    fn cells(&self) -> Vec<String> {
        vec![self.key.clone(), self.size_bytes.to_string()]
    }

    fn json(&self) -> Value {
        json!({ "key": self.key, "size_bytes": self.size_bytes })
    }
}

/// Print one key's state, byte for byte.
#[derive(clap::Args)]
pub struct Get {
    /// An ordered queue or a workflow.
    queue: String,
    /// The key. A Strict queue has one state, and needs none.
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
}

impl Get {
    async fn run(self, sidecar: &Connection, options: &Options) -> Result<()> {
        let missing = match &self.key {
            Some(key) => format!("the key {key:?} of {} has no state", self.queue),
            None => format!("{} has no state without a key; name one with --key", self.queue),
        };
        let key = Some(self.key.unwrap_or_default());
        let request = ListKeyStatesRequest { queue: self.queue, key, ..Default::default() };
        let found = fetch(sidecar, request).await?.0.pop().context(missing)?;
        match options.format {
            Format::Table => output::write_body(&found.state),
            format => format.print(&[], &json::with_bytes(found.json(), "state", &found.state)),
        }
    }
}

/// Delete key state for good. The keys' messages stay. Asks first.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("keys").required(true))]
pub struct Delete {
    /// An ordered queue or a workflow.
    queue: String,
    /// That of one key.
    #[arg(long, allow_hyphen_values = true, group = "keys")]
    key: Option<String>,
    /// That of every key.
    #[arg(long, group = "keys")]
    all: bool,
    /// Say what would be deleted, and change nothing.
    #[arg(long)]
    dry_run: bool,
    /// Do not ask.
    #[arg(short, long)]
    yes: bool,
}

#[derive(Clone, Copy, Default)]
struct Amount {
    keys: u64,
    bytes: u64,
}

impl Delete {
    async fn run(self, sidecar: &Connection, options: &Options) -> Result<()> {
        let amount = if self.yes && !self.dry_run {
            self.delete(sidecar, vec![self.key.clone().map_or(Target::All(true), Target::Key)])
                .await?
        } else {
            self.show_and_delete(sidecar).await?
        };
        let line = match amount.keys {
            0 => format!("No such state in {}.", self.queue),
            _ if self.dry_run => format!("Would delete {}.", self.describe(amount)),
            _ => format!("Deleted {}.", self.describe(amount)),
        };
        let json = json!({
            "queue": self.queue,
            "dry_run": self.dry_run,
            "keys": amount.keys,
            "size_bytes": amount.bytes,
        });
        options.format.print(&[line], &json)
    }

    /// A key that gets state while the question stands keeps it.
    async fn show_and_delete(&self, sidecar: &Connection) -> Result<Amount> {
        let shown = self.list(sidecar).await?;
        let bytes = shown.iter().map(|state| state.size_bytes).sum();
        let amount = Amount { keys: shown.len() as u64, bytes };
        if self.dry_run || shown.is_empty() {
            return Ok(amount);
        }
        let keys: Vec<_> = shown.iter().map(|state| format!("{:?}", state.key)).collect();
        let (what, keys) = (self.describe(amount), units::some_of(&keys));
        confirm::ask(&format!("This deletes for good {what}: {keys}."))?;
        self.delete(sidecar, shown.into_iter().map(|state| Target::Key(state.key)).collect()).await
    }

    fn describe(&self, amount: Amount) -> String {
        let (keys, size) = (units::count(amount.keys, "key"), units::bytes(amount.bytes));
        format!("the state of {keys} of {} ({size})", self.queue)
    }

    async fn list(&self, sidecar: &Connection) -> Result<Vec<KeyState>> {
        let mut request = ListKeyStatesRequest {
            queue: self.queue.clone(),
            key: self.key.clone(),
            omit_states: true,
            page_size: inorder_proto::limits::PAGE_ITEMS_MAX as u32,
            page_token: Bytes::new(),
        };
        let mut all = Vec::new();
        loop {
            let (states, next) = fetch(sidecar, request.clone()).await?;
            all.extend(states);
            if next.is_empty() {
                return Ok(all);
            }
            request.page_token = next;
        }
    }

    async fn delete(&self, sidecar: &Connection, targets: Vec<Target>) -> Result<Amount> {
        let deletions = stream::iter(targets).map(|target| self.delete_one(sidecar, target));
        let mut deletions = deletions.buffer_unordered(DELETIONS_AT_ONCE);
        let (mut total, mut progress) = (Amount::default(), Progress::new());
        while let Some(deleted) = deletions.next().await {
            if total.keys > 0 {
                progress.show(&format!("Deleted {} so far", total.keys));
            }
            let deleted = match deleted {
                Err(error) if total.keys > 0 || error.is_unavailable() => {
                    return Err(error).context("stopped midway; run it again for the rest");
                }
                deleted => deleted?,
            };
            total = Amount { keys: total.keys + deleted.keys, bytes: total.bytes + deleted.bytes };
        }
        Ok(total)
    }

    async fn delete_one(&self, sidecar: &Connection, target: Target) -> Result<Amount, CallError> {
        let (queue, target) = (self.queue.clone(), Some(target));
        let mut request = DeleteKeyStatesRequest { queue, target, ..Default::default() };
        let mut total = Amount::default();
        loop {
            request.request_id = request_id();
            let step =
                sidecar.call(async |s| s.admin().delete_key_states(request.clone()).await).await?;
            total = Amount { keys: total.keys + step.keys, bytes: total.bytes + step.size_bytes };
            if step.next_page_token.is_empty() {
                return Ok(total);
            }
            request.page_token = step.next_page_token;
        }
    }
}
