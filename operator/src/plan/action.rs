//! What a plan can ask for. Each is safe to repeat, and one that destroys names the uid, id or index that it saw.

use inorder_proto::v1::{
    AddLearnerRequest, Definitions, InitRequest, NameVolumeRequest, PromoteRequest,
    RemoveMemberRequest, ResetRequest, TransferLeadershipRequest,
};
use serde_json::Value;

use crate::names::{Credential, ServiceAccount};
use crate::observe::{Kind, Marks};
use crate::pki::Renewal;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// With no renewal, it only takes ownership.
    WriteSecret {
        credential: Credential,
        renewal: Option<Renewal>,
    },
    WriteAccount {
        account: ServiceAccount,
        renewal: Renewal,
    },
    Apply {
        kind: Kind,
        manifest: Value,
    },
    Delete {
        kind: Kind,
        uid: String,
    },
    /// Deletes the StatefulSet and leaves its pods, because its claim template cannot be edited.
    OrphanSet {
        uid: String,
    },
    MarkClaim {
        ordinal: usize,
        uid: String,
        marks: Option<Marks>,
        is_owned: bool,
    },
    ResizeClaim {
        ordinal: usize,
        uid: String,
        quantity: String,
    },
    RestartPod {
        ordinal: usize,
        uid: String,
        why: &'static str,
    },
    /// A call to the replica at `ordinal`.
    Call {
        ordinal: usize,
        step: Step,
    },
}

impl Action {
    /// Whether it can be carried out is up to another team, so its failure is no trouble of the QueueSet's.
    pub fn is_for_a_guest(&self) -> bool {
        matches!(self, Self::WriteAccount { .. })
    }
}

/// `pod` is the member's name, for events.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Init(InitRequest),
    ApplyQueues(Definitions),
    AddLearner { pod: String, request: AddLearnerRequest },
    Promote { pod: String, request: PromoteRequest },
    Remove { pod: String, request: RemoveMemberRequest },
    Transfer { pod: String, request: TransferLeadershipRequest },
    NameVolume { pod: String, request: NameVolumeRequest },
    Reset { pod: String, request: ResetRequest, why: String },
}
