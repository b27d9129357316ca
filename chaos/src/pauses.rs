//! How long clients were kept waiting by each fault.

use std::time::Duration;

use crate::fault::Fault;
use crate::history::{Call, Time};

/// A fault and the recovery from it. It lasts until the next begins.
#[derive(Clone, Debug)]
pub struct Episode {
    pub fault: Fault,
    /// If there are any, its pause is not judged.
    pub overlapping: Vec<Fault>,
    pub start: Time,
    pub victims: Vec<usize>,
}

/// What the clients of the other nodes saw during one episode.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pause {
    /// The slowest call, less the time that it asked to wait.
    pub longest: Duration,
    pub errors: u32,
}

/// One for each episode. Calls that end after `end` belong to none.
pub fn measure(calls: &[Call], episodes: &[Episode], end: Time) -> Vec<Pause> {
    let mut pauses = vec![Pause::default(); episodes.len()];
    for call in calls.iter().filter(|call| call.end <= end) {
        let begun = episodes.partition_point(|episode| episode.start <= call.end);
        if begun > 0 && !episodes[begun - 1].victims.contains(&call.sidecar) {
            let pause = &mut pauses[begun - 1];
            pause.longest = pause.longest.max((call.end - call.start).saturating_sub(call.wait));
            pause.errors += call.errors;
        }
    }
    pauses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_the_slowest_call_of_a_node_that_the_fault_spared() {
        let at = Duration::from_millis;
        let episode = |start| Episode {
            fault: Fault::KillLeader,
            overlapping: vec![],
            start: at(start),
            victims: vec![0],
        };
        let call = |sidecar, start, end| Call {
            sidecar,
            start: at(start),
            end: at(end),
            ..Call::default()
        };
        let calls = [
            Call { errors: 5, ..call(0, 100, 900) },
            call(1, 90, 400),
            Call { wait: at(300), ..call(2, 100, 600) },
            Call { errors: 1, ..call(1, 990, 1050) },
        ];
        let pauses = measure(&calls, &[episode(100), episode(1000)], at(2000));
        assert_eq!(
            pauses,
            [Pause { longest: at(310), errors: 0 }, Pause { longest: at(60), errors: 1 }]
        );
    }
}
