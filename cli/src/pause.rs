//! `inorder pause` and `inorder resume`.

use anyhow::Result;
use inorder_proto::v1::SetPausedRequest;
use serde_json::json;

use crate::client::Options;
use crate::inspect::list_queues;
use crate::output;

// One is required, so that a script's unset variable does not mean every queue.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Scope {
    /// A queue, workflow or subscription handle.
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    queue: Option<String>,
    /// The whole QueueSet. A queue's own pause is separate from this one.
    #[arg(long)]
    all: bool,
}

impl Scope {
    pub async fn set_paused(self, paused: bool, options: &Options) -> Result<()> {
        let sidecar = options.target.connect().await?;
        let request = SetPausedRequest { queue: self.queue.clone().unwrap_or_default(), paused };
        sidecar.call(async |s| s.admin().set_paused(request.clone()).await).await?;
        let verb = if paused { "Paused" } else { "Resumed" };
        let line = format!("{verb} {}.", self.queue.as_deref().unwrap_or("the whole QueueSet"));
        options.format.print(&[line], &json!({ "queue": self.queue, "paused": paused }))?;
        if paused {
            return Ok(());
        }

        // The other kind of pause may still hold back what the user meant to free.
        let set = list_queues(&sidecar).await?;
        if set.paused {
            let remedy = options.target.command_line(&["resume", "--all"]);
            output::note(format!("The whole QueueSet is still paused: {remedy}"));
        } else if self.all {
            let still_paused = set.queues.into_iter().filter(|queue| queue.paused);
            for name in still_paused.filter_map(|queue| Some(queue.definition?.name)) {
                let remedy = options.target.command_line(&["resume", &name]);
                output::note(format!("{name} is still paused by itself: {remedy}"));
            }
        }
        Ok(())
    }
}
