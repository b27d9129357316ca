//! `inorder retry`, `dead-letter`, `discard` and `redrive`.
//!
//! A repair is a series of bounded steps. Each has a request id, so one whose answer is lost is
//! repeated without being done twice, and the next starts only after it: order survives a failover.

use anyhow::{Context, Result};
use inorder_proto::v1::repair_request::Target;
use inorder_proto::v1::{RepairAction, RepairRequest, State};
use serde_json::json;

use crate::client::Options;
use crate::connection::{Connection, request_id};
use crate::output::{Progress, names, units};
use crate::{confirm, flags};

const IDS_IN_A_SENTENCE: usize = 10;

#[derive(clap::Args)]
pub struct Repair {
    /// A queue, workflow or subscription handle.
    queue: String,
    #[command(flatten)]
    selection: Selection,
    /// Say what would change, and change nothing.
    #[arg(long)]
    dry_run: bool,
    /// Do not ask. Only discard ever does.
    #[arg(short, long)]
    yes: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Selection {
    /// One message or instance.
    #[arg(long)]
    id: Option<u64>,
    /// Those of one key.
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
    /// All in the queue. What blocks or dies after the command starts is left alone.
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
pub struct Discard {
    #[command(flatten)]
    repair: Repair,
    /// Only the blocked ones, or only the dead ones.
    #[arg(long, ignore_case = true, value_parser = flags::state(&[State::Blocked, State::Dead]))]
    state: Option<State>,
}

impl Repair {
    pub async fn run(self, action: RepairAction, options: &Options) -> Result<()> {
        let sidecar = options.target.connect().await?;
        let request = self.request(action, State::Unspecified);
        report(&request, &step_through(&sidecar, &request).await?, options)
    }

    fn request(&self, action: RepairAction, state: State) -> RepairRequest {
        let Selection { id, key, all } = &self.selection;
        let target = id.map(Target::Id).or(key.clone().map(Target::Key));
        RepairRequest {
            queue: self.queue.clone(),
            action: action.into(),
            target: target.or(all.then_some(Target::All(true))),
            state: state.into(),
            dry_run: self.dry_run,
            ..Default::default()
        }
    }
}

impl Discard {
    pub async fn run(self, options: &Options) -> Result<()> {
        let sidecar = options.target.connect().await?;
        let request = self.repair.request(RepairAction::Discard, self.state.unwrap_or_default());
        let proceed = self.repair.yes || request.dry_run || agree(&sidecar, &request).await?;
        let ids = if proceed { step_through(&sidecar, &request).await? } else { Vec::new() };
        report(&request, &ids, options)
    }
}

/// Asks, and asks again if more has blocked or died while the question stood. False if there is
/// nothing to ask about.
async fn agree(sidecar: &Connection, request: &RepairRequest) -> Result<bool> {
    let preview = RepairRequest { dry_run: true, ..request.clone() };
    let mut agreed = Vec::new();
    loop {
        let mut ids = step_through(sidecar, &preview).await?;
        ids.sort_unstable();
        if ids.iter().all(|id| agreed.binary_search(id).is_ok()) {
            return Ok(!ids.is_empty());
        }
        let lead = if agreed.is_empty() { "This" } else { "There are more now. This" };
        confirm::ask(&format!("{lead} deletes for good {}.", describe(&request.queue, &ids)))?;
        agreed = ids;
    }
}

async fn step_through(sidecar: &Connection, request: &RepairRequest) -> Result<Vec<u64>> {
    let verb = if request.dry_run { "Found" } else { past_tense(request.action()) };
    let mut sidecar = sidecar.clone();
    if !matches!(request.target, Some(Target::Id(_))) {
        sidecar = sidecar.for_bulk();
    }
    let mut request = request.clone();
    let mut progress = Progress::new();
    let mut ids = Vec::new();
    loop {
        if !request.dry_run {
            request.request_id = request_id();
        }
        let step = match sidecar.call(async |s| s.admin().repair(request.clone()).await).await {
            Err(error) if !ids.is_empty() && !request.dry_run => {
                let done = units::count(ids.len() as u64, "message");
                return Err(error)
                    .context(format!("stopped after {done}; run it again for the rest"));
            }
            step => step?,
        };
        ids.extend(step.ids);
        if step.next_page_token.is_empty() {
            return Ok(ids);
        }
        request.page_token = step.next_page_token;
        progress.show(&format!("{verb} {} so far", ids.len()));
    }
}

fn past_tense(action: RepairAction) -> &'static str {
    match action {
        RepairAction::Retry => "Retried",
        RepairAction::DeadLetter => "Dead-lettered",
        RepairAction::Discard => "Discarded",
        RepairAction::Redrive => "Redrove",
        _ => "Changed",
    }
}

fn describe(queue: &str, ids: &[u64]) -> String {
    let mut shown: Vec<_> = ids.iter().take(IDS_IN_A_SENTENCE).map(u64::to_string).collect();
    if ids.len() > shown.len() {
        shown.push(format!("and {} more", ids.len() - shown.len()));
    }
    format!("{} of {queue}: {}", units::count(ids.len() as u64, "message"), shown.join(", "))
}

fn report(request: &RepairRequest, ids: &[u64], options: &Options) -> Result<()> {
    let (queue, action) = (&request.queue, names::action(request.action()));
    let line = if ids.is_empty() {
        format!("Nothing to {action} in {queue}.")
    } else if request.dry_run {
        format!("Would {action} {}.", describe(queue, ids))
    } else {
        format!("{} {}.", past_tense(request.action()), describe(queue, ids))
    };
    let json = json!({
        "queue": queue,
        "action": action,
        "dry_run": request.dry_run,
        "count": ids.len(),
        "ids": ids,
    });
    options.format.print(&[line], &json)
}
