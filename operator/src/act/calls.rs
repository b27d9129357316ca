//! Calls that change a cluster. The replicas check each for safety again.

use inorder_proto::v1::admin_service_client::AdminServiceClient;
use inorder_proto::v1::cluster_service_client::ClusterServiceClient;
use inorder_proto::v1::{ApplyRequest, ApplyResponse};
use tonic::transport::Channel;
use tonic::{Code, Status};

use super::{Actor, Done, Failure};
use crate::plan::{Reason, Step};

impl Actor<'_> {
    pub(super) async fn call(&self, ordinal: usize, step: &Step) -> Result<Done, Failure> {
        let channel = self.replicas.channel(ordinal);
        let channel = channel.ok_or(Failure::passing(Reason::StepRefused, "no connection"))?;
        let (reason, words) = send(channel, step).await.map_err(|status| {
            let is_refusal =
                matches!(status.code(), Code::InvalidArgument | Code::FailedPrecondition);
            match step {
                Step::ApplyQueues(_) if is_refusal => {
                    Failure::refusal(Reason::QueuesRefused, status.message())
                }
                _ => Failure::passing(Reason::StepRefused, status.message()),
            }
        })?;
        Ok(Done::event(reason, words))
    }
}

async fn send(channel: Channel, step: &Step) -> Result<(&'static str, String), Status> {
    let mut cluster = ClusterServiceClient::new(channel.clone());
    Ok(match step.clone() {
        Step::Init(request) => {
            let formed = cluster.init(request).await?.into_inner();
            ("Initialized", format!("Formed the cluster {}", formed.cluster_id))
        }
        Step::ApplyQueues(definitions) => {
            let request = ApplyRequest { definitions: Some(definitions) };
            let applied = AdminServiceClient::new(channel).apply(request).await?;
            ("QueuesApplied", summary(applied.get_ref()))
        }
        Step::AddLearner { pod, request } => {
            cluster.add_learner(request).await?;
            ("LearnerAdded", format!("{pod} joined, and is copying the data"))
        }
        Step::Promote { pod, request } => {
            cluster.promote(request).await?;
            ("MemberPromoted", format!("{pod} has caught up, and now votes"))
        }
        Step::Remove { pod, request } => {
            cluster.remove_member(request).await?;
            ("MemberRemoved", format!("Removed the member {} at {pod}", request.id))
        }
        Step::Transfer { pod, request } => {
            cluster.transfer_leadership(request).await?;
            ("LeadershipTransferred", format!("Handed leadership to {pod}"))
        }
        Step::NameVolume { pod, request } => {
            cluster.name_volume(request).await?;
            ("VolumeNamed", format!("Told {pod} which claim it has"))
        }
        Step::Reset { pod, request, why } => {
            cluster.reset(request).await?;
            ("MemberReset", format!("Set aside the data of {pod}, to rebuild it, because {why}"))
        }
    })
}

fn summary(applied: &ApplyResponse) -> String {
    let mut words = "Applied the queues".to_owned();
    let ApplyResponse { created, changed, closed } = applied;
    for (verb, names) in [("created", created), ("changed", changed), ("closed", closed)] {
        if !names.is_empty() {
            words += &format!("; {verb} {}", names.join(", "));
        }
    }
    words
}
