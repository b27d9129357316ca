//! Status and events.

use inorder_crds::{DeclarationStatus, QueueSet, QueueSetStatus};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::runtime::events::{Event, EventType};
use kube::{Api, Resource};
use serde_json::{Value, json};

use crate::Context;
use crate::names::{FIELD_MANAGER, Names};
use crate::observe::{DeclarationFacts, Declared, hash};

const NOTE_BYTES_MAX: usize = 1000;

/// Writes the status if it has changed, and announces what is new in it.
pub async fn write_status(
    context: &Context,
    names: &Names,
    declared: &Declared,
    status: &QueueSetStatus,
) -> kube::Result<()> {
    if *status == declared.status {
        return Ok(());
    }
    let resource = ApiResource::erase::<QueueSet>(&());
    let api =
        Api::<DynamicObject>::namespaced_with(context.client.clone(), &names.namespace, &resource);
    let version = &declared.resource_version;
    if !patch_status(context, &api, &resource, (&names.queueset, version), json!(status)).await? {
        return Ok(());
    }
    for name in ["Ready", "Degraded", "RestoreSkipped"] {
        let Some(now) = status.condition(name).filter(|now| now.status == "True") else { continue };
        if declared.status.condition(name).is_none_or(|before| before.reason != now.reason) {
            let (kind, reason) = match name {
                "Ready" => (EventType::Normal, name),
                _ => (EventType::Warning, &*now.reason),
            };
            announce(context, names, &declared.uid, kind, reason, &now.message).await;
        }
    }
    Ok(())
}

pub async fn write_declaration_status(
    context: &Context,
    declaration: &DeclarationFacts,
    status: &DeclarationStatus,
) -> kube::Result<()> {
    let DeclarationFacts { kind, name, resource_version, .. } = declaration;
    let api = declaration.api(&context.client);
    patch_status(context, &api, &kind.resource(), (name, resource_version), json!(status))
        .await
        .map(drop)
}

/// False if the object has changed. The watch is about to bring the newer version, and another pass with it.
async fn patch_status(
    context: &Context,
    api: &Api<DynamicObject>,
    resource: &ApiResource,
    (name, version): (&str, &str),
    status: Value,
) -> kube::Result<bool> {
    let patch = Patch::Apply(json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"resourceVersion": version},
        "status": status,
    }));
    match api.patch_status(name, &PatchParams::apply(FIELD_MANAGER).force(), &patch).await {
        Err(kube::Error::Api(error)) if error.is_conflict() || error.is_not_found() => Ok(false),
        written => {
            crate::metrics::count(&context.metrics.writes, written.is_ok());
            written.map(|_| true)
        }
    }
}

/// Logs and publishes an event. Nothing depends on events, so one that is lost is only logged.
pub async fn announce(
    context: &Context,
    names: &Names,
    uid: &str,
    kind: EventType,
    reason: &str,
    words: &str,
) {
    tracing::info!(reason, "{words}");
    let event = Event {
        type_: kind,
        reason: reason.to_owned(),
        note: Some(words[..words.floor_char_boundary(NOTE_BYTES_MAX)].to_owned()),
        // The recorder merges events that differ only in their note.
        action: format!("Reconcile{:04x}", hash(&words) as u16),
        secondary: None,
    };
    let regarding = ObjectReference {
        api_version: Some(QueueSet::api_version(&()).into()),
        kind: Some(QueueSet::kind(&()).into()),
        namespace: Some(names.namespace.clone()),
        name: Some(names.queueset.clone()),
        uid: Some(uid.to_owned()),
        ..Default::default()
    };
    if let Err(error) = context.recorder.publish(&event, &regarding).await {
        tracing::warn!(%error, "cannot publish an event");
    }
}
