//! Carries out one action of a plan.

mod accounts;
mod calls;
mod objects;
mod report;

use std::time::Duration;

use kube::api::DeleteParams;
pub use objects::save_secret;
pub use report::{announce, write_declaration_status, write_status};

use crate::Context;
use crate::observe::{Applied, Kind, Observation, Replicas};
use crate::plan::{Action, Note, Reason, Step};

pub struct Actor<'a> {
    pub context: &'a Context,
    pub observation: &'a Observation,
    pub replicas: &'a Replicas,
}

#[derive(Default)]
pub struct Done {
    /// The reason and the words of an event.
    pub event: Option<(&'static str, String)>,
    pub applied: Option<Applied>,
    /// A fresh read showed that nothing had to be written.
    pub was_needless: bool,
}

impl Done {
    fn event(reason: &'static str, words: String) -> Self {
        Self { event: Some((reason, words)), ..Self::default() }
    }
}

#[derive(Debug, Clone)]
pub struct Failure {
    pub note: Note,
    /// The answer was no, and will be until something changes. Otherwise it was a race or an outage.
    pub is_final: bool,
}

impl Failure {
    fn passing(reason: Reason, cause: impl ToString) -> Self {
        Self { note: Note::new(reason, cause.to_string()), is_final: false }
    }

    fn refusal(reason: Reason, cause: impl ToString) -> Self {
        Self { note: Note::new(reason, cause.to_string()), is_final: true }
    }
}

/// Server-side apply answers a field that is misspelt, or of the wrong type, with a 500.
pub fn is_misspelt(status: &kube::core::Status) -> bool {
    status.message.starts_with("failed to create typed patch")
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                let is_final = matches!(status.code, 400 | 403 | 422) || is_misspelt(&status);
                Self { note: Note::new(Reason::WriteRefused, status.message), is_final }
            }
            other => Self::passing(Reason::WriteRefused, other),
        }
    }
}

const ACTION_TIMEOUT: Duration = Duration::from_secs(20);

impl Actor<'_> {
    pub async fn perform(&self, action: &Action) -> Result<Done, Failure> {
        let outcome = tokio::time::timeout(ACTION_TIMEOUT, self.dispatch(action)).await;
        let outcome =
            outcome.unwrap_or(Err(Failure::passing(Reason::StepRefused, "no answer in time")));
        if !outcome.as_ref().is_ok_and(|done| done.was_needless) {
            crate::metrics::count(&self.context.metrics.writes, outcome.is_ok());
        }
        outcome.map_err(|mut failure| {
            failure.note.message =
                format!("cannot {}: {}", self.describe(action), failure.note.message);
            failure
        })
    }

    async fn dispatch(&self, action: &Action) -> Result<Done, Failure> {
        self.confirm_spec().await?;
        match action {
            Action::WriteSecret { credential, renewal } => {
                self.write_secret(*credential, renewal.as_ref()).await
            }
            Action::WriteAccount { account, renewal } => self.write_account(account, renewal).await,
            Action::Apply { kind, manifest } => self.apply(*kind, manifest).await,
            Action::Delete { kind, uid } => {
                self.delete(*kind, uid, DeleteParams::background()).await
            }
            Action::OrphanSet { uid } => {
                self.delete(Kind::StatefulSet, uid, DeleteParams::orphan()).await
            }
            Action::MarkClaim { ordinal, uid, marks, is_owned } => {
                self.mark_claim(*ordinal, uid, marks.as_ref(), *is_owned).await
            }
            Action::ResizeClaim { ordinal, uid, quantity } => {
                self.resize_claim(*ordinal, uid, quantity).await
            }
            Action::RestartPod { ordinal, uid, why } => self.restart_pod(*ordinal, uid, why).await,
            Action::Call { ordinal, step } => self.call(*ordinal, step).await,
        }
    }

    /// Completes "cannot ...". The same for each try at one thing, so it also keys the retries.
    pub fn describe(&self, action: &Action) -> String {
        let names = &self.observation.names;
        match action {
            Action::WriteSecret { credential, .. } => {
                format!("write the Secret {}", names.secret(*credential))
            }
            Action::Apply { kind, .. } => {
                format!("write the {} {}", kind.resource().kind, kind.name(names))
            }
            Action::WriteAccount { account, .. } => {
                format!(
                    "write the Secret {} in {}",
                    names.account_secret(&account.name),
                    account.namespace
                )
            }
            Action::Delete { kind, .. } => {
                format!("delete the {} {}", kind.resource().kind, kind.name(names))
            }
            Action::OrphanSet { .. } => format!("replace the StatefulSet {}", names.queueset),
            Action::MarkClaim { ordinal, .. } => {
                format!("mark the claim {}", names.claim(*ordinal))
            }
            Action::ResizeClaim { ordinal, quantity, .. } => {
                format!("grow the claim {} to {quantity}", names.claim(*ordinal))
            }
            Action::RestartPod { ordinal, .. } => format!("restart {}", names.pod(*ordinal)),
            Action::Call { step, .. } => match step {
                Step::Init(_) => "form the cluster".to_owned(),
                Step::ApplyQueues(_) => "apply the queues".to_owned(),
                Step::AddLearner { pod, .. } => format!("add {pod}"),
                Step::Promote { pod, .. } => format!("promote {pod}"),
                Step::Remove { pod, .. } => format!("remove {pod}"),
                Step::Transfer { pod, .. } => format!("hand leadership to {pod}"),
                Step::NameVolume { pod, .. } => format!("tell {pod} which claim it has"),
                Step::Reset { pod, .. } => format!("reset {pod}"),
            },
        }
    }
}
