//! The lines of an ordered producer that a failed message has stopped.
//!
//! A line goes on once the caller has seen the error. Polling is no proof of that: `buffered` keeps
//! a result while it sends more, and a spawned confirmation's result reaches nobody.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use inorder_proto::v1;
use tokio::task;

use crate::Error;

/// Which messages must not pass one another.
#[derive(Clone)]
pub enum Lines {
    One,
    /// By this property, or else by `key`. A message with neither is in no line.
    ByKey {
        order_by: String,
    },
}

impl From<v1::CountResponse> for Lines {
    fn from(count: v1::CountResponse) -> Self {
        use v1::count_response::Lines::{None, One, PerKey, Unspecified};
        match count.lines() {
            None | PerKey => Self::ByKey { order_by: count.order_by },
            One | Unspecified => Self::One,
        }
    }
}

/// What a message failed with, and the stop that seeing it lifts.
pub struct Failed {
    pub error: Error,
    pub lifted: Option<Arc<AtomicBool>>,
}

struct Stop {
    /// What the messages behind it fail with.
    error: Error,
    lifted: Arc<AtomicBool>,
    logged: bool,
}

impl Stop {
    fn holds(&self) -> bool {
        !self.lifted.load(SeqCst)
    }
}

#[derive(Default)]
pub struct Stops {
    /// By key. The empty key stands for every message.
    stops: HashMap<String, Stop>,
    order_by: String,
}

impl Stops {
    /// Stops the line of each message that has failed with `error`, and says what each is told.
    pub fn add<'m>(
        &mut self,
        lines: &Lines,
        messages: impl Iterator<Item = &'m v1::Message>,
        error: &Error,
    ) -> Vec<Failed> {
        self.stops.retain(|_, stop| stop.holds());
        if let Lines::ByKey { order_by } = lines {
            self.order_by.clone_from(order_by);
        }
        let stop_line = |message| {
            let (key, of_key) = match (lines, key_of(message, &self.order_by)) {
                (Lines::One, _) => ("", String::new()),
                (_, "") => return Failed { error: error.clone(), lifted: None },
                (_, key) => (key, format!(" of key {key:?}")),
            };
            let stop = self.stops.entry(key.into()).or_insert_with(|| Stop {
                error: error
                    .within(&format!("not sent, because an earlier message{of_key} failed")),
                lifted: Arc::default(),
                logged: false,
            });
            Failed { error: error.clone(), lifted: Some(stop.lifted.clone()) }
        };
        messages.map(stop_line).collect()
    }

    /// What the message fails with, if its line is stopped.
    pub fn bar(&mut self, message: &v1::Message) -> Option<Failed> {
        if self.stops.is_empty() {
            return None;
        }
        let keys = ["", key_of(message, &self.order_by)];
        let key = keys.into_iter().find(|key| self.stops.get(*key).is_some_and(Stop::holds))?;
        let stop = self.stops.get_mut(key)?;
        if !std::mem::replace(&mut stop.logged, true) {
            tracing::warn!(error = %stop.error, "a producer fails sends until its caller sees an error, or resumes it");
        }
        Some(Failed { error: stop.error.clone(), lifted: Some(stop.lifted.clone()) })
    }
}

fn key_of<'m>(message: &'m v1::Message, order_by: &str) -> &'m str {
    let property = message.properties.get(order_by);
    property.filter(|key| !order_by.is_empty() && !key.is_empty()).unwrap_or(&message.key)
}

/// Travels in an error, and lifts its stop when the error is looked at or dropped.
pub struct Notice {
    lifted: Arc<AtomicBool>,
    /// The task that sent the message, if another awaited it. That one only watches: it cannot know
    /// what the sender sends next.
    only_in: Option<Option<task::Id>>,
}

impl Notice {
    /// Call it in the task that awaits.
    pub fn new(lifted: Arc<AtomicBool>, sender: Option<task::Id>) -> Self {
        Self { lifted, only_in: (task::try_id() != sender).then_some(sender) }
    }

    pub fn take(&self) {
        if self.only_in.is_none_or(|sender| sender == task::try_id()) {
            self.lifted.store(true, SeqCst);
        }
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        self.take();
    }
}
