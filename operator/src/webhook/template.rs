//! Refuses a QueueSet whose `podTemplate` the API server would refuse in its StatefulSet.

use inorder_crds::QueueSet;
use kube::Api;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::core::admission::AdmissionRequest;
use serde_json::json;

use crate::Context;
use crate::manifests::{self, ClaimTemplate, Shape};
use crate::names::{FIELD_MANAGER, Names};
use crate::observe::Kind;

/// Of a StatefulSet that is never stored. One that exists would be judged on what may not change in it too.
const TRIAL_NAME: &str = "inorder-template-trial";

pub async fn check(
    context: &Context,
    request: &AdmissionRequest<DynamicObject>,
) -> anyhow::Result<()> {
    let template_of = |object: &Option<DynamicObject>| {
        Some(object.as_ref()?.data["spec"].get("podTemplate")?.clone())
    };
    let template = template_of(&request.object)
        .filter(|it| Some(it) != template_of(&request.old_object).as_ref());
    let namespace = request.namespace.clone().filter(|it| context.options.watches(it));
    let (Some(template), Some(namespace)) = (template, namespace) else { return Ok(()) };
    // Nothing else of the spec is read, since the schema judges that.
    let lean = json!({"metadata": {"name": TRIAL_NAME}, "spec": {"podTemplate": template}});
    let Ok(queueset) = QueueSet::from_json(lean) else { return Ok(()) };
    let names = Names { namespace, queueset: TRIAL_NAME.into() };
    let shape = Shape {
        pods: 1,
        claim: ClaimTemplate { bytes: 1 << 30, storage_class: None },
        restore_from: None,
    };
    let mut set = manifests::stateful_set(&queueset, &names, &context.settings, &shape);
    set["metadata"]["ownerReferences"] = json!([]);
    let api = Api::<DynamicObject>::namespaced_with(
        context.client.clone(),
        &names.namespace,
        &Kind::StatefulSet.resource(),
    );
    match api
        .patch(TRIAL_NAME, &PatchParams::apply(FIELD_MANAGER).dry_run(), &Patch::Apply(set))
        .await
    {
        // Server-side apply answers a misspelt field with a 500.
        Err(kube::Error::Api(status))
            if status.message.starts_with("failed to create typed patch") =>
        {
            let cause =
                status.message.split_once("): ").map_or(&*status.message, |(_, cause)| cause);
            anyhow::bail!(
                "spec.podTemplate is not a pod's template: {}",
                cause.replace(".spec.template.", "")
            )
        }
        _ => Ok(()),
    }
}
