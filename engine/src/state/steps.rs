//! One version of a workflow's step list.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use inorder_proto::v1::{self, Filter, step};
use prost::Message as _;
use xxhash_rust::xxh3::xxh3_128;

use super::Retries;
use crate::time::{NEVER, micros};

pub struct Revision {
    /// The steps, followed by the `onFailure` steps.
    pub steps: Vec<Step>,
    /// Where the `onFailure` steps begin.
    pub on_failure: usize,
}

pub struct Step {
    pub name: Arc<str>,
    pub kind: StepKind,
    pub retries: Retries,
}

pub enum StepKind {
    Work,
    Delay { micros: u64 },
    WaitFor { watch: Arc<Watch>, timeout_micros: u64 },
}

impl Step {
    pub fn is_work(&self) -> bool {
        matches!(self.kind, StepKind::Work)
    }
}

/// What a `waitFor` step listens for.
pub struct Watch {
    pub step: Arc<str>,
    pub filter: Filter,
    pub correlate_by: String,
    /// A hash of the three above, so revisions that agree on them share their listeners.
    pub identity: u128,
}

impl Watch {
    fn new(step: Arc<str>, wait_for: &v1::WaitFor) -> Self {
        let mut named =
            v1::WaitFor { timeout: None, ..wait_for.clone() }.encode_length_delimited_to_vec();
        named.extend_from_slice(step.as_bytes());
        Self {
            step,
            filter: wait_for.filter.clone().unwrap_or_default(),
            correlate_by: wait_for.correlate_by.clone(),
            identity: xxh3_128(&named),
        }
    }

    /// Where a trigger and a notification with the same correlating property meet.
    pub fn topic(&self, properties: &BTreeMap<String, String>) -> Option<Bytes> {
        let value = match self.correlate_by.as_str() {
            "" => "",
            property => properties.get(property)?,
        };
        let hash = xxh3_128(&[&self.identity.to_be_bytes(), value.as_bytes()].concat());
        Some(Bytes::copy_from_slice(&hash.to_be_bytes()))
    }
}

impl Revision {
    pub fn new(workflow: &v1::Workflow, retries_of: impl Fn(&str) -> Retries) -> Self {
        let steps = workflow.steps.iter().chain(&workflow.on_failure).map(|step| {
            let name: Arc<str> = step.name.as_str().into();
            let kind = match &step.kind {
                None => StepKind::Work,
                Some(step::Kind::Delay(delay)) => StepKind::Delay { micros: micros(*delay) },
                Some(step::Kind::WaitFor(wait_for)) => StepKind::WaitFor {
                    watch: Arc::new(Watch::new(name.clone(), wait_for)),
                    timeout_micros: wait_for.timeout.map_or(NEVER, micros),
                },
            };
            Step { name, kind, retries: retries_of(&step.name) }
        });
        Self { steps: steps.collect(), on_failure: workflow.steps.len() }
    }

    pub fn has_on_failure(&self) -> bool {
        self.on_failure < self.steps.len()
    }

    /// The list that this step is in: the steps or the `onFailure` steps.
    pub fn list_of(&self, step: u32) -> Range<usize> {
        if (step as usize) < self.on_failure {
            0..self.on_failure
        } else {
            self.on_failure..self.steps.len()
        }
    }

    pub fn watches_from(&self, step: u32) -> impl Iterator<Item = &Arc<Watch>> {
        self.steps.iter().skip(step as usize).filter_map(|step| match &step.kind {
            StepKind::WaitFor { watch, .. } => Some(watch),
            _ => None,
        })
    }
}
