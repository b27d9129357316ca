//! `inorder keys`.

use anyhow::Result;
use bytes::Bytes;
use inorder_proto::v1::{KeyInfo, ListKeysRequest, State};
use serde_json::{Value, json};

use super::entries::error_of;
use super::{Paging, standing};
use crate::client::Options;
use crate::connection::Connection;
use crate::flags;
use crate::output::{Row, json, names, units};

const HEAD_STATES: &[State] = &[State::Ready, State::Locked, State::Delayed, State::Blocked];

/// List the keys of an ordered queue, each with the message at its head.
#[derive(clap::Args)]
pub struct Keys {
    /// An ordered queue or a workflow.
    queue: String,
    /// Only keys whose head is in this state.
    #[arg(long, ignore_case = true, value_parser = flags::state(HEAD_STATES))]
    state: Option<State>,
    #[command(flatten)]
    paging: Paging,
}

impl Keys {
    pub async fn run(self, options: &Options) -> Result<()> {
        let sidecar = options.target.connect().await?;
        let state = self.state.unwrap_or_default().into();
        let page = async |page_size, page_token| {
            let queue = self.queue.clone();
            fetch(&sidecar, ListKeysRequest { queue, state, page_size, page_token }, |key| key)
                .await
        };
        self.paging.print(options.format, page).await
    }
}

pub async fn fetch<R>(
    sidecar: &Connection,
    request: ListKeysRequest,
    row: impl Fn(KeyInfo) -> R,
) -> Result<(Vec<R>, Bytes)> {
    let page = sidecar.call(async |s| s.admin().list_keys(request.clone()).await).await?;
    Ok((page.keys.into_iter().map(row).collect(), page.next_page_token))
}

impl Row for KeyInfo {
    const PLURAL: &str = "keys";
    const HEADER: &[&str] =
        &["KEY", "LENGTH", "HEAD", "STATE", "ATTEMPTS", "AGE", "LAST-ERROR", "REMARKS"];

    fn cells(&self) -> Vec<String> {
        let head = self.head.clone().unwrap_or_default();
        vec![
            self.key.clone(),
            self.length.to_string(),
            head.id.to_string(),
            names::state(head.state()).to_owned(),
            standing::attempts(&head),
            units::age(head.enqueue_time),
            error_of(&head),
            standing::remarks(&head),
        ]
    }

    fn json(&self) -> Value {
        json!({ "key": self.key, "length": self.length, "head": self.head.as_ref().map(json::summary) })
    }
}
