//! A repair is a series of bounded steps. Each has a request id, so one whose answer is lost is
//! repeated without being done twice, and the next starts only after it: order survives a failover.

use anyhow::{Context, Result};
use inorder_proto::Code;
use inorder_proto::features::{UPGRADE_PENDING, of_command};
use inorder_proto::internal::v1::call::Command;
use inorder_proto::limits::REQUEST_ITEMS_MAX;
use inorder_proto::v1::repair_request::Target;
use inorder_proto::v1::{Ids, RepairRequest, RepairResponse};

use super::report::past_tense;
use crate::connection::{CallError, Connection, request_id};
use crate::features;
use crate::output::{Progress, units};

/// The answers of all its steps together.
pub async fn run(sidecar: &Connection, request: &RepairRequest) -> Result<RepairResponse> {
    require(sidecar, request).await?;
    let mut steps = Steps::new(sidecar);
    let outcome = steps.take(request.clone()).await;
    steps.finish(request, outcome)
}

/// What `request` would do now.
pub async fn preview(sidecar: &Connection, request: &RepairRequest) -> Result<RepairResponse> {
    run(sidecar, &RepairRequest { dry_run: true, ..request.clone() }).await
}

/// Repairs those of `ids` that still qualify, in that order, and nothing else.
pub async fn run_on(
    sidecar: &Connection,
    request: &RepairRequest,
    ids: &[u64],
) -> Result<RepairResponse> {
    let aimed_at = |target| RepairRequest { target: Some(target), ..request.clone() };
    let listed = |ids: &[u64]| aimed_at(Target::Listed(Ids { ids: ids.to_vec() }));
    let takes_lists = match require(sidecar, &listed(&[])).await {
        Err(error) if error.has_reason(UPGRADE_PENDING) => false,
        checked => checked.map(|()| true)?,
    };
    let mut steps = Steps::new(&sidecar.clone().for_bulk());
    let take_all = async {
        if takes_lists {
            for part in ids.chunks(REQUEST_ITEMS_MAX) {
                steps.take(listed(part)).await?;
            }
            return Ok(());
        }
        for &id in ids {
            match steps.take(aimed_at(Target::Id(id))).await {
                Err(error) if error.has_reason("WRONG_STATE") || error.code() == Code::NotFound => {
                    steps.done.kept_ids.push(id);
                }
                taken => taken?,
            }
        }
        Ok(())
    };
    let outcome = take_all.await;
    steps.finish(request, outcome)
}

async fn require(sidecar: &Connection, request: &RepairRequest) -> Result<(), CallError> {
    features::require(sidecar, of_command(&Command::Repair(request.clone()))).await
}

pub fn merge(total: &mut RepairResponse, more: RepairResponse) {
    total.ids.extend(more.ids);
    total.skipped_on_failure_ids.extend(more.skipped_on_failure_ids);
    total.cancelled_ids.extend(more.cancelled_ids);
    total.kept_ids.extend(more.kept_ids);
}

struct Steps {
    sidecar: Connection,
    progress: Progress,
    done: RepairResponse,
}

impl Steps {
    fn new(sidecar: &Connection) -> Self {
        Self { sidecar: sidecar.clone(), progress: Progress::new(), done: Default::default() }
    }

    async fn take(&mut self, mut request: RepairRequest) -> Result<(), CallError> {
        let verb = if request.dry_run { "Found" } else { past_tense(request.action()) };
        let sidecar = match request.target {
            Some(Target::Id(_)) => self.sidecar.clone(),
            _ => self.sidecar.clone().for_bulk(),
        };
        loop {
            if !self.done.ids.is_empty() {
                self.progress.show(&format!("{verb} {} so far", self.done.ids.len()));
            }
            if !request.dry_run {
                request.request_id = request_id();
            }
            let step = sidecar.call(async |s| s.admin().repair(request.clone()).await).await?;
            request.page_token = step.next_page_token.clone();
            merge(&mut self.done, step);
            if request.page_token.is_empty() {
                return Ok(());
            }
        }
    }

    fn finish(
        self,
        request: &RepairRequest,
        outcome: Result<(), CallError>,
    ) -> Result<RepairResponse> {
        match outcome {
            Err(error) if !self.done.ids.is_empty() && !request.dry_run => {
                let done = units::count(self.done.ids.len() as u64, "message");
                Err(error).context(format!("stopped after {done}; run it again for the rest"))
            }
            outcome => Ok(outcome.map(|()| self.done)?),
        }
    }
}
