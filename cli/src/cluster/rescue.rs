//! `inorder cluster reset` and `recover`. Each acts on the one replica that is called.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use inorder_proto::v1::{
    GetMemberRequest, GetMemberResponse, MemberState, RecoverRequest, RecoverResponse, ResetRequest,
};
use serde_json::json;
use tokio::time::sleep;

use super::{POLL_INTERVAL, own_view};
use crate::client::Options;
use crate::confirm;
use crate::connection::{CallError, Connection, answer};
use crate::exit::Exit;
use crate::output::{names, units};

const RESTART_LIMIT: Duration = Duration::from_secs(120);

/// Set aside the data of the replica at --addr, and restart it empty with a new id. Asks first.
///
/// It is for a damaged, copied, removed or superseded replica, and refused for a member that works.
/// Afterwards bring it back with `inorder cluster replace` or `add`.
#[derive(clap::Args)]
pub struct Reset {
    /// Do not ask.
    #[arg(short, long)]
    yes: bool,
}

impl Reset {
    pub async fn run(self, options: &Options) -> Result<()> {
        let (sidecar, old) = connect_to_one(options).await?;
        let (id, address) = (old.id, &old.address);
        if !self.yes {
            let state = names::member_state(old.state());
            confirm::ask(&format!(
                "This sets aside all the data of replica {id} ({address}, {state}) and restarts it empty."
            ))?;
        }
        restarting(answer(sidecar.cluster().reset(ResetRequest { id }).await))?;
        let new = await_restart(&sidecar, |replica| replica.id != id).await?;
        let line = format!("The replica at {address} is now empty, with the id {}.", new.id);
        options.format.print(&[line], &json!({ "id": new.id, "old_id": id, "address": address }))
    }
}

/// After a majority is lost for good, make the replica at --addr a cluster by itself. Asks first.
///
/// Whatever only the lost members held is gone, so choose the survivor with the highest last log term,
/// and then index, in `inorder cluster status --local`. The new cluster starts paused.
#[derive(clap::Args)]
pub struct Recover {
    /// Say what may be lost, and change nothing.
    #[arg(long)]
    dry_run: bool,
    /// Do not ask.
    #[arg(short, long)]
    yes: bool,
}

impl Recover {
    pub async fn run(self, options: &Options) -> Result<()> {
        let (sidecar, old) = connect_to_one(options).await?;
        let preview = RecoverRequest { id: old.id, dry_run: true };
        let mut kept = sidecar.call(async |s| s.cluster().recover(preview).await).await?;
        if self.dry_run {
            return options.format.print(&[risk(&old, &kept)], &kept_json(&kept, None));
        }
        if !self.yes {
            confirm::ask(&format!(
                "{} The other members stop for good if they return.",
                risk(&old, &kept)
            ))?;
        }
        let request = RecoverRequest { id: old.id, dry_run: false };
        kept = restarting(answer(sidecar.cluster().recover(request).await))?.unwrap_or(kept);
        let leads_anew = |replica: &GetMemberResponse| {
            replica.incarnation > old.incarnation && replica.state() == MemberState::Leader
        };
        let new = await_restart(&sidecar, leads_anew).await?;
        let lines = [
            format!("Recovered as cluster {}, incarnation {}.", new.cluster_id, new.incarnation),
            risk(&old, &kept),
            "It has one member and is paused. Add empty replicas with `inorder cluster add`, then:"
                .into(),
            format!("  {}", options.target.command_line(&["resume", "--all"])),
        ];
        options.format.print(&lines, &kept_json(&kept, Some(&new)))
    }
}

fn last_write(kept: &RecoverResponse) -> Option<jiff::Timestamp> {
    let time = kept.last_write_time?;
    jiff::Timestamp::new(time.seconds, time.nanos).ok()
}

fn risk(replica: &GetMemberResponse, kept: &RecoverResponse) -> String {
    let written = last_write(kept).map(|time| format!(", written at {}", units::moment(time)));
    format!(
        "Replica {} holds the log up to entry {}{}. Anything acknowledged after that is lost: such \
         sends are gone, and such completed messages are delivered again.",
        replica.id,
        kept.last_log_index,
        written.unwrap_or_default()
    )
}

fn kept_json(kept: &RecoverResponse, new: Option<&GetMemberResponse>) -> serde_json::Value {
    json!({
        "dry_run": new.is_none(),
        "last_log_index": kept.last_log_index,
        "last_write_time": last_write(kept).map(|time| time.to_string()),
        "cluster_id": new.map(|replica| &replica.cluster_id),
        "incarnation": new.map(|replica| replica.incarnation),
    })
}

/// With a list of addresses, which replica is hit would depend on which is up.
async fn connect_to_one(options: &Options) -> Result<(Connection, GetMemberResponse)> {
    if options.target.addresses.len() != 1 {
        return Err(Exit::Usage.because("this acts on one replica, so give --addr one address"));
    }
    let sidecar = options.target.connect().await?;
    let replica = own_view(&sidecar).await?;
    Ok((sidecar, replica))
}

/// The restart may cut off the answer; what the replica comes back as then tells the outcome.
fn restarting<T>(outcome: Result<T, CallError>) -> Result<Option<T>, CallError> {
    match outcome {
        Err(error) if error.is_lost_connection() => Ok(None),
        outcome => outcome.map(Some),
    }
}

async fn await_restart(
    sidecar: &Connection,
    is_new: impl Fn(&GetMemberResponse) -> bool,
) -> Result<GetMemberResponse> {
    let started = Instant::now();
    while started.elapsed() < RESTART_LIMIT {
        match answer(sidecar.cluster().get_member(GetMemberRequest {}).await) {
            Ok(replica) if is_new(&replica) => return Ok(replica),
            Err(error) if !error.is_unavailable() => {
                return Err(error).context("cannot tell whether the replica has restarted");
            }
            _ => sleep(POLL_INTERVAL).await,
        }
    }
    Err(Exit::TimedOut.because("the replica has not come back as asked; its log will say why"))
}
