//! Whether a new QueueSet found data on its claims, and so left the backup that it names unread.

use super::{Note, Reason};
use crate::observe::{Observation, Slot};

/// Judged only as the status first names a cluster, `serving`. Before that the claims may be those of a
/// deleted namesake, which are about to go, and after it a restored claim is marked too.
pub fn judge(observation: &Observation, serving: Option<&String>) -> Option<(bool, Note)> {
    let (queueset, slots) = (&observation.queueset, &observation.slots);
    let is_new = queueset.status.as_ref().is_none_or(|status| status.cluster_id.is_none());
    let is_restoring = slots.iter().flat_map(|slot| &slot.pod).any(|pod| pod.restores);
    let mut marked = slots.iter().filter_map(Slot::marks).map(|marks| &marks.identity.cluster_id);
    let held = marked.find(|id| Some(*id) == serving)?;
    let words = format!(
        "the claims already held the cluster {held}, so restoreFrom was not read; to restore the \
         backup, make a QueueSet of another name"
    );
    (queueset.spec.restore_from.is_some() && is_new && !is_restoring)
        .then(|| (true, Note::new(Reason::ClaimsHeldData, words)))
}
