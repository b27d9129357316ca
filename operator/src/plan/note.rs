//! The reasons that conditions give. A variant's name is what users and scripts see.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

const MESSAGE_CHARS_MAX: usize = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    // All is well.
    Serving,
    Settled,
    Healthy,
    OnSeveralNodes,
    Applied,
    BackupSucceeded,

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
    WaitingForQueueSet,
    AwaitingBackup,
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
    ClaimsHeldData,
    VolumeShrinkRefused,
    VolumeGrowthRefused,
    QueuesRefused,
    UpgradePending,
    StepRetired,
    InvalidSpec,
    NameTaken,
    WriteRefused,
    StepRefused,
    NamespaceNotAllowed,
    BackupFailed,
    BackupOverdue,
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

    /// It keeps its time for as long as it is as true as it was `before`.
    pub fn condition(
        &self,
        (name, holds): (&str, bool),
        before: &[Condition],
        generation: i64,
        now: i64,
    ) -> Condition {
        let value = if holds { "True" } else { "False" };
        let unchanged = before.iter().find(|it| it.type_ == name && it.status == value);
        let now = || Time(jiff::Timestamp::from_second(now).unwrap_or_default());
        Condition {
            type_: name.to_owned(),
            status: value.to_owned(),
            reason: format!("{:?}", self.reason),
            message: self.message.chars().take(MESSAGE_CHARS_MAX).collect(),
            observed_generation: Some(generation),
            last_transition_time: unchanged.map_or_else(now, |c| c.last_transition_time.clone()),
        }
    }
}
