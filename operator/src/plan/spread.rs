//! Whether one node holds a majority of the replicas, and so may be the only one with an acknowledged write.

use super::{Note, Reason};
use crate::observe::Observation;

/// `None` while that cannot be told, as when a pod has no node.
pub fn judge(observation: &Observation) -> Option<(bool, Note)> {
    let slots = &observation.slots[..observation.wanted()];
    let nodes: Vec<_> =
        slots.iter().map(|slot| slot.pod.as_ref()?.node.as_ref()).collect::<Option<_>>()?;
    let crowded =
        nodes.iter().find(|node| nodes.iter().filter(|it| it == node).count() > nodes.len() / 2);
    Some(match crowded {
        Some(node) => {
            let words = format!(
                "most replicas are on the node {node}, so its loss may lose acknowledged messages"
            );
            (false, Note::new(Reason::MajorityOnOneNode, words))
        }
        None => (true, Note::new(Reason::OnSeveralNodes, "any one node may be lost")),
    })
}
