//! Lets a new default image reach a few QueueSets at a time, and no more once one has failed.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::names::Names;
use crate::plan::Plan;

pub struct Upgrades {
    at_once: usize,
    /// Those that are rolling out, and whether each is in trouble.
    rolling: Mutex<HashMap<Names, bool>>,
}

impl Upgrades {
    pub fn new(at_once: usize) -> Self {
        Self { at_once, rolling: Mutex::default() }
    }

    /// Tells `plan` whether it may begin one, and notes whether it has.
    pub fn take_turn(&self, names: &Names, plan: impl FnOnce(bool) -> Plan) -> Plan {
        let mut rolling = self.rolling.lock().expect("planning does not panic");
        let is_free = rolling.len() < self.at_once && !rolling.values().any(|failed| *failed);
        let plan = plan(is_free || rolling.contains_key(names));
        if plan.rolls_default_image.unwrap_or(rolling.contains_key(names)) {
            rolling.insert(names.clone(), !plan.troubles.is_empty());
        } else {
            rolling.remove(names);
        }
        plan
    }

    pub fn forget(&self, names: &Names) {
        _ = self.rolling.lock().map(|mut rolling| rolling.remove(names));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{Note, Reason};

    #[test]
    fn two_roll_at_once_and_a_failure_stops_the_rest() {
        let upgrades = Upgrades::new(2);
        let names = |name: &str| Names { namespace: "n".into(), queueset: name.into() };
        let rolls = |name, wants: bool, fails: bool| {
            let troubles =
                fails.then(|| Note::new(Reason::ImagePullFailed, "")).into_iter().collect();
            let plan =
                |may| Plan { rolls_default_image: Some(may && wants), troubles, ..Plan::default() };
            upgrades.take_turn(&names(name), plan).rolls_default_image == Some(true)
        };
        assert_eq!(["a", "b", "c"].map(|name| rolls(name, true, false)), [true, true, false]);
        assert!(rolls("a", true, true) && !rolls("b", false, false));
        assert!(!rolls("c", true, false), "it began after another had failed");
        assert!(rolls("a", true, false) && rolls("c", true, false));
    }
}
