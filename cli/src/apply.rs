//! `inorder apply`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use inorder_proto::features::of_definitions;
use inorder_proto::v1::ApplyRequest;
use serde_json::json;

use crate::client::Options;
use crate::inspect::{list_queues, retired_steps};
use crate::{features, manifest, output};

/// Declare the queues and workflows of a QueueSet file.
///
/// All of it takes effect, or none. A queue that the file leaves out refuses sends, and goes once it
/// is empty. On Kubernetes the operator does this: use kubectl there.
#[derive(clap::Args)]
pub struct Apply {
    /// The YAML file, or - for standard input. Other kinds of resource in it are skipped.
    #[arg(short, long, visible_alias = "filename")]
    file: PathBuf,
    /// Which QueueSet to take, if the file holds several.
    #[arg(long)]
    name: Option<String>,
}

impl Apply {
    pub async fn run(self, options: &Options) -> Result<()> {
        let definitions = manifest::load(&self.file, self.name.as_deref())?;
        let request = ApplyRequest { definitions: Some(definitions.clone()) };
        let sidecar = options.target.connect().await?;
        features::require(&sidecar, of_definitions(&definitions)).await?;
        let applied = sidecar.call(async |s| s.admin().apply(request.clone()).await).await?;
        let set = list_queues(&sidecar).await.context("it is applied, but cannot be read back")?;

        let mut unchanged: Vec<_> =
            definitions.queues.into_iter().map(|queue| queue.name).collect();
        unchanged.retain(|name| !applied.created.contains(name) && !applied.changed.contains(name));
        let outcomes = [
            ("created", applied.created),
            ("changed", applied.changed),
            ("unchanged", unchanged),
            ("closed", applied.closed),
        ];
        let mut json = json!({ "queueset": definitions.queueset });
        let mut lines = Vec::new();
        for (outcome, names) in outcomes {
            lines.extend(names.iter().map(|name| format!("{name} {outcome}")));
            json[outcome] = names.into();
        }
        if lines.is_empty() {
            lines.push(format!("{} declares no queues.", definitions.queueset));
        }
        let changed = set.queues.iter().filter(|queue| !queue.retired_steps.is_empty());
        json["retired_steps"] = changed
            .filter_map(|it| Some((it.definition.clone()?.name, json!(it.retired_steps))))
            .collect::<serde_json::Map<_, _>>()
            .into();
        options.format.print(&lines, &json)?;
        set.queues
            .iter()
            .filter_map(|it| retired_steps(it, &options.target))
            .for_each(output::note);
        Ok(())
    }
}
