//! A locked message, and the settlements that end its lock.

use std::fmt::Display;
use std::ops::Deref;
use std::str::Utf8Error;
use std::time::Duration;

use bytes::Bytes;
use inorder_proto::v1::settlement::Action;
use inorder_proto::v1::{self, Settlement};

use crate::limits::error_text;
use crate::{ChildCounts, Error, Message, wire_duration};

static NO_BODY: Bytes = Bytes::new();

/// A locked message. It dereferences to the wire type, for `id`, `attempt`, `key_state` and the rest.
///
/// The methods that return a [`Settlement`] only build it: pass it to [`crate::Client::settle`].
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery(
    /// Boxed, since a job is moved many times on its way to a handler.
    pub(crate) Box<v1::Delivery>,
);

impl Delivery {
    /// The message, to pass on as it is or changed. It has no delay or ttl, and it keeps its dedup
    /// id without being taken for its sender's repeat.
    pub fn message(&self) -> Message {
        self.0.message.clone().unwrap_or_default().into()
    }

    /// How long a handler may work on it, if its queue or step sets a limit.
    pub fn timeout(&self) -> Option<Duration> {
        self.0.timeout?.try_into().ok()
    }

    pub fn body(&self) -> &Bytes {
        self.message.as_ref().map_or(&NO_BODY, |message| &message.body)
    }

    /// The body as UTF-8.
    pub fn text(&self) -> Result<&str, Utf8Error> {
        str::from_utf8(self.body())
    }

    pub fn key(&self) -> &str {
        self.message.as_ref().map_or("", |message| &message.key)
    }

    pub fn dedup_id(&self) -> &str {
        self.message.as_ref().map_or("", |message| &message.dedup_id)
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.message.as_ref()?.properties.get(name).map(String::as_str)
    }

    /// The workflow step to run. Empty on a queue.
    pub fn step(&self) -> &str {
        self.progress.as_ref().map_or("", |progress| &progress.step)
    }

    /// The workflow instance's id, which a parallel step's `id` is not. 0 on a queue.
    ///
    /// It fails only through a sidecar of release 0.1, whose silence must not pass for an answer. So do
    /// the next three.
    pub fn instance_id(&self) -> Result<u64, Error> {
        Ok(self.whole_progress()?.map_or(0, |progress| progress.instance_id))
    }

    /// The instance that started this one.
    pub fn parent(&self) -> Result<Option<&v1::Link>, Error> {
        Ok(self.whole_progress()?.and_then(|progress| progress.parent.as_ref()))
    }

    /// A `pivot` step has completed, so the instance only goes forward.
    pub fn past_pivot(&self) -> Result<bool, Error> {
        Ok(self.whole_progress()?.is_some_and(|progress| progress.past_pivot))
    }

    /// How the instances that this one has started have done.
    pub fn child_counts(&self) -> Result<ChildCounts, Error> {
        Ok(self.family()?.map(ChildCounts::from).unwrap_or_default())
    }

    pub(crate) fn family(&self) -> Result<Option<&v1::Children>, Error> {
        Ok(self.whole_progress()?.and_then(|progress| progress.children.as_ref()))
    }

    fn whole_progress(&self) -> Result<Option<&v1::Progress>, Error> {
        match &self.progress {
            Some(progress) if progress.instance_id == 0 => Err(Error::needs_newer_sidecar(
                "reading an instance's id, parent, pivot or children",
            )),
            progress => Ok(progress.as_ref()),
        }
    }

    /// Whether an earlier `waitFor` step with `onTimeout: Continue` went on at its timeout.
    pub fn timed_out(&self, step: &str) -> bool {
        self.property(&timed_out_property(step)) == Some("true")
    }

    /// What an earlier step of this instance returned.
    pub fn output(&self, step: &str) -> Option<&Bytes> {
        self.progress.as_ref()?.outputs.get(step)
    }

    /// What an earlier `waitFor` step of this instance received.
    pub fn notification(&self, step: &str) -> Option<&v1::Message> {
        self.progress.as_ref()?.notifications.get(step)
    }

    #[must_use = "it settles nothing until it is sent; a handler returns its outcome instead"]
    pub fn complete(&self) -> Settlement {
        self.settlement(Action::Complete(v1::Complete::default()))
    }

    /// Uses an attempt. The message returns after the queue's backoff.
    #[must_use = "it settles nothing until it is sent; a handler returns its outcome instead"]
    pub fn abandon(&self, error: impl Display) -> Settlement {
        self.settlement(abandon(error, None))
    }

    /// Uses an attempt. The message returns after `delay`.
    #[must_use = "it settles nothing until it is sent; a handler returns its outcome instead"]
    pub fn abandon_for(&self, error: impl Display, delay: Duration) -> Settlement {
        self.settlement(abandon(error, Some(delay)))
    }

    /// Puts the message back at the front, with no attempt used.
    #[must_use = "it settles nothing until it is sent; a handler returns its outcome instead"]
    pub fn release(&self) -> Settlement {
        self.settlement(Action::Release(v1::Release {}))
    }

    /// Skips the attempts that remain.
    #[must_use = "it settles nothing until it is sent; a handler returns its outcome instead"]
    pub fn reject(&self, error: impl Display) -> Settlement {
        self.settlement(Action::Reject(v1::Reject { error: error_text(error), dead_letter: false }))
    }

    /// Makes the lock last, from now, for the duration that it was granted with.
    #[must_use = "it settles nothing until it is sent; a handler returns its outcome instead"]
    pub fn renew(&self) -> Settlement {
        self.settlement(Action::Renew(v1::Renew::default()))
    }

    #[must_use = "it settles nothing until it is sent; a handler returns its outcome instead"]
    pub fn settlement(&self, action: Action) -> Settlement {
        Settlement { lock: self.lock.clone(), action: Some(action), in_doubt: false }
    }
}

pub(crate) fn abandon(error: impl Display, delay: Option<Duration>) -> Action {
    Action::Abandon(v1::Abandon { error: error_text(error), delay: delay.map(wire_duration) })
}

pub(crate) fn timed_out_property(step: &str) -> String {
    format!("{step}.timedOut")
}

/// The instances that it starts, which only a Commit can.
pub(crate) fn children_of(settlement: &Settlement) -> &[v1::SendBatch] {
    match &settlement.action {
        Some(Action::Complete(complete)) => &complete.children,
        _ => &[],
    }
}

impl Deref for Delivery {
    type Target = v1::Delivery;

    fn deref(&self) -> &v1::Delivery {
        &self.0
    }
}

impl From<v1::Delivery> for Delivery {
    fn from(mut delivery: v1::Delivery) -> Self {
        // Timers belong to one send, but a sidecar of release 0.1 delivers them.
        let notifications =
            delivery.progress.iter_mut().flat_map(|it| it.notifications.values_mut());
        for message in delivery.message.iter_mut().chain(notifications) {
            (message.schedule, message.ttl) = (None, None);
        }
        Self(Box::new(delivery))
    }
}

impl From<Delivery> for v1::Delivery {
    fn from(delivery: Delivery) -> Self {
        *delivery.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timers_that_an_older_sidecar_delivers_are_dropped() {
        let plain = Message::new("body").dedup_id("d");
        let timed = v1::Message::from(plain.clone().delay(Duration::MAX).ttl(Duration::MAX));
        let notifications = [("wait".into(), timed.clone())].into();
        let progress = Some(v1::Progress { notifications, ..Default::default() });
        let delivery = v1::Delivery { message: Some(timed), progress, ..Default::default() };
        let delivery = Delivery::from(delivery);
        assert_eq!(
            (delivery.message(), delivery.notification("wait")),
            (plain.clone(), Some(&*plain))
        );
    }
}
