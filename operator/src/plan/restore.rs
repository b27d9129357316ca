//! Whether a new QueueSet found data on its claims, and so left the backup that it names unread.

use super::{Note, Reason};
use crate::observe::{Observation, Slot};

/// `None` once the status names a cluster, since by then a restored claim is marked too.
pub fn judge(observation: &Observation) -> Option<(bool, Note)> {
    let (queueset, slots) = (&observation.queueset, &observation.slots);
    let is_new = queueset.status.as_ref().is_none_or(|status| status.cluster_id.is_none());
    let is_restoring = slots.iter().flat_map(|slot| &slot.pod).any(|pod| pod.restores);
    let held = &slots.iter().find_map(Slot::marks)?.identity.cluster_id;
    let words = format!(
        "the claims already held the cluster {held}, so restoreFrom was not read; to restore the \
         backup, make a QueueSet of another name"
    );
    (queueset.spec.restore_from.is_some() && is_new && !is_restoring)
        .then(|| (true, Note::new(Reason::ClaimsHeldData, words)))
}
