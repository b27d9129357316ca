//! A message's record, as it was read and as it is to be saved.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use inorder_proto::internal::v1::{Family, InstanceRecord, LineRecord, MessageRecord, Parent};
use inorder_proto::v1::State;
use prost::Message as _;

use super::messages::Filing;
use super::{Queue, View, keys};
use crate::Now;
use crate::limits::{LOST_LOCKS_FREE, PRIORITY_MAX};
use crate::refusal::{Cause, Result, quoted, refuse};

/// Boxed, since each transition hands it on several times.
pub struct Stored(Box<Fields>);

#[derive(Default)]
pub struct Fields {
    pub id: u64,
    pub record: MessageRecord,
    /// Where the store has it now, and as what. Empty for a new message.
    pub(super) filed: Filing,
    pub(super) stored: Option<Bytes>,
}

impl Deref for Stored {
    type Target = Fields;

    fn deref(&self) -> &Fields {
        &self.0
    }
}

impl DerefMut for Stored {
    fn deref_mut(&mut self) -> &mut Fields {
        &mut self.0
    }
}

impl Stored {
    pub fn new(id: u64, record: MessageRecord) -> Self {
        Self(Box::new(Fields { id, record, filed: Default::default(), stored: None }))
    }

    pub fn loaded(queue: &Queue, id: u64, stored: Bytes) -> Self {
        let mut message = Self(Box::default());
        message.id = id;
        message.record.merge(&stored[..]).expect("a stored record decodes");
        message.filed = Filing::of(queue, &message);
        message.stored = Some(stored);
        message
    }

    pub fn state(&self) -> State {
        self.record.state()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.state(), State::Succeeded | State::Failed | State::Cancelled)
    }

    /// It has fallen due and is neither finished nor dead. In an ordered queue it is in a line.
    pub fn has_joined(&self) -> bool {
        let unfinished = (State::Ready as i32..=State::Blocked as i32).contains(&self.record.state);
        unfinished && !self.record.scheduled
    }

    pub fn is_head(&self) -> bool {
        self.has_joined() && self.record.previous == 0
    }

    /// Locked behind the head of a run.
    pub fn follows(&self) -> bool {
        self.state() == State::Locked && self.record.previous != 0
    }

    /// It keeps being among the messages of a worker that dies.
    pub fn is_suspect(&self) -> bool {
        self.record.lost_locks >= LOST_LOCKS_FREE
    }

    /// Counts from 1 at each step, and includes those that ended in a lost lock.
    pub fn attempt(&self) -> u32 {
        self.record.attempts_used.saturating_add(self.record.lost_locks + 1)
    }

    pub fn reset_attempts(&mut self) {
        let record = &mut self.record;
        (record.attempts_used, record.lost_locks, record.retried) = (0, 0, false);
    }

    pub fn parent(&self) -> Option<Parent> {
        self.record.instance.as_ref()?.parent
    }

    pub fn is_branch(&self) -> bool {
        self.parent().is_some_and(|parent| parent.is_branch)
    }

    pub fn family(&self) -> Option<Family> {
        self.record.instance.as_ref()?.family
    }

    pub fn group(&self) -> Option<&str> {
        self.record.labels.as_ref()?.group.as_deref()
    }

    pub fn priority(&self) -> u32 {
        self.record.labels.as_ref().map_or(0, |labels| labels.priority)
    }

    /// Where it stands among the ready. Suspects take turns, so that the culprit among them does not
    /// keep the others waiting.
    pub fn rank(&self) -> u64 {
        match self.group() {
            _ if self.is_suspect() => self.record.since_micros,
            Some(_) => u64::from(PRIORITY_MAX - self.priority()) << 56 | self.record.position,
            None => self.record.position,
        }
    }

    pub fn is_started(&self) -> bool {
        self.record.instance.as_ref().is_some_and(|instance| instance.started)
    }

    /// Its `onFailure` steps have begun.
    pub fn is_failing(&self) -> bool {
        self.record
            .instance
            .as_ref()
            .is_some_and(|instance| instance.ending() != State::Unspecified)
    }

    pub fn is_past_ttl(&self, now: Now) -> bool {
        (1..=now.time_micros).contains(&self.record.expires_micros) && !self.is_started()
    }

    pub fn mark_started(&mut self) {
        if let Some(instance) = &mut self.record.instance {
            instance.started = true;
        }
    }

    pub fn instance(&mut self) -> &mut InstanceRecord {
        self.record.instance.as_mut().expect("a workflow's messages are instances")
    }
}

impl View<'_> {
    pub fn find(self, queue: &Queue, id: u64) -> Option<Stored> {
        let bytes = self.store.get_by_id(&keys::message(queue.number, id))?;
        Some(Stored::loaded(queue, id, bytes))
    }

    /// For an id that a caller gave.
    pub fn requested(self, queue: &Queue, id: u64) -> Result<Stored> {
        self.find(queue, id).ok_or_else(|| refuse(Cause::NoMessage, [&quoted(&queue.name), &id]))
    }

    /// For an id that an index or a link gave.
    pub fn linked(self, queue: &Queue, id: u64) -> Stored {
        self.find(queue, id).expect("indexes and links name stored messages")
    }

    pub fn line_of(self, queue: &Queue, message: &Stored) -> LineRecord {
        self.line(queue, &message.record.key).expect("a message in line has one")
    }
}
