//! Keeps what only a newer release understands away from an older sidecar, which would drop the
//! fields that it does not know and do something else than was asked.

use futures::{StreamExt, stream};
use inorder_proto::Code;
use inorder_proto::features::{Feature, UPGRADE_PENDING};
use inorder_proto::internal::v1::Refusal;
use inorder_proto::v1::GetClusterRequest;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use crate::connection::{CallError, Connection};

/// It came into the API together with the sidecar's own check of features.
const CHECKING_SIDECARS_SYMBOL: &str = "inorder.v1.Awaiting";

/// Fails with the reason `UPGRADE_PENDING` unless a call that uses `feature` is safe to make.
pub async fn require(sidecar: &Connection, feature: Option<Feature>) -> Result<(), CallError> {
    let Some(feature) = feature else { return Ok(()) };
    let refuse = |refusal| CallError(tonic::Status::from(refusal));
    match sidecar.call(async |s| s.cluster().get_cluster(GetClusterRequest {}).await).await {
        Ok(cluster) if cluster.engine_version > 0 => {
            feature.check(cluster.engine_version).map_err(refuse)
        }
        Err(error) if error.code() != Code::PermissionDenied => Err(error),
        // A proxy does not tell the version, and a group that has just formed has none yet.
        _ if checks_features(sidecar).await? => Ok(()),
        _ => Err(refuse(Refusal::new(
            Code::FailedPrecondition,
            UPGRADE_PENDING,
            format!(
                "{} needs a newer sidecar than this one. Upgrade it, or call another; a pod gets a \
                 new proxy when it is made anew.",
                feature.name
            ),
        ))),
    }
}

async fn checks_features(sidecar: &Connection) -> Result<bool, CallError> {
    let request = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::FileContainingSymbol(
            CHECKING_SIDECARS_SYMBOL.into(),
        )),
    };
    let ask = async |sidecar: &Connection| {
        let mut client = ServerReflectionClient::new(sidecar.channel.clone());
        let answers = client.server_reflection_info(stream::iter([request.clone()])).await?;
        answers.into_inner().next().await.transpose().map(tonic::Response::new)
    };
    match sidecar.call(ask).await {
        Err(error) if error.code() == Code::NotFound => Ok(false),
        answer => Ok(matches!(
            answer?.and_then(|answer| answer.message_response),
            Some(MessageResponse::FileDescriptorResponse(_))
        )),
    }
}
