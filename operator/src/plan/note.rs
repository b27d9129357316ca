//! The reasons that conditions give. A variant's name is what users and scripts see.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    // All is well.
    Serving,
    Settled,
    Healthy,
    OnSeveralNodes,

    // Under way.
    Starting,
    Restoring,
    ApplyingQueues,
    Reconciling,
    ScalingUp,
    ScalingDown,
    ReplacingMember,
    RollingOut,
    RolloutPaused,
    WaitingToRollOut,
    GrowingVolumes,
    MarkingClaims,
    WaitingForMembers,
    Stalled,

    // Wrong.
    ClaimUnbound,
    ClaimLost,
    ClaimDeleted,
    ImagePullFailed,
    Unschedulable,
    ContainerFailing,
    PodRefused,
    MemberDown,
    MemberDamaged,
    MemberDiverged,
    MemberContradicted,
    MajorityOnOneNode,
    DiskFull,
    NoQuorum,
    DataLost,
    ConflictingCluster,
    VolumeShrinkRefused,
    VolumeGrowthRefused,
    QueuesRefused,
    UpgradePending,
    StepRetired,
    InvalidSpec,
    NameTaken,
    WriteRefused,
    StepRefused,
}

impl Reason {
    pub fn is(self, condition: &Condition) -> bool {
        condition.reason == format!("{self:?}")
    }
}

/// A reason, and words that name the cause and, where there is one, the remedy. They hold nothing
/// that changes by itself, such as a lag or a time, or the status would be rewritten on every pass.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub reason: Reason,
    pub message: String,
}

impl Note {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}
