//! The kinds of fault, and the seeded schedule of them.

use std::fmt;
use std::time::Duration;

use clap::ValueEnum;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;

use crate::power::Cut;
use crate::testbed::{PROXY, REPLICAS, Testbed};

const SLOW_FSYNC: Duration = Duration::from_millis(450);
const SKEW_SECONDS_MAX: i64 = 48 * 3600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    RestartLeader,
    RestartFollower,
    KillLeader,
    KillFollower,
    KillProxy,
    FreezeLeader,
    FreezeFollower,
    IsolateLeader,
    IsolateFollower,
    /// The leader's packets get out, and none gets in.
    DeafenLeader,
    /// Packets get in to the leader, and none gets out.
    MuteLeader,
    DeafenFollower,
    /// The leader and one follower lose each other, and both still reach the third.
    CutOneLink,
    /// Every member's wall clock jumps, each its own way.
    SkewClocks,
    SkewAndKillLeader,
    PowerCutLeader,
    PowerCutFollower,
    /// The leader loses power while a follower is behind, so one member alone has every write.
    PowerCutWhileLagging,
    KillAll,
    PowerCutAll,
    SlowFollowerDisk,
    /// Every fsync of every replica takes 450 ms.
    SlowDisksAndKillLeader,
    /// Its volume goes back to a snapshot, and it is then rebuilt.
    RollBackFollower,
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.to_possible_value().expect("none is skipped").get_name())
    }
}

impl Fault {
    /// How long a client may be kept waiting. `None` if no majority is left, or only a slow one.
    pub fn pause_target(self) -> Option<Duration> {
        match self {
            Fault::RestartLeader | Fault::RestartFollower => Some(Duration::from_millis(200)),
            Fault::KillAll | Fault::PowerCutAll | Fault::SlowDisksAndKillLeader => None,
            _ => Some(Duration::from_secs(2)),
        }
    }

    pub fn skews_clocks(self) -> bool {
        matches!(self, Fault::SkewClocks | Fault::SkewAndKillLeader)
    }

    /// Whether `self` may strike while `earlier` is in force. An old copy is known by what the others
    /// remember, which takes them a moment to learn and which a power cut may erase.
    fn may_follow(self, earlier: Fault) -> bool {
        use Fault::*;
        let cuts_power =
            matches!(self, PowerCutLeader | PowerCutFollower | PowerCutWhileLagging | PowerCutAll);
        self != RollBackFollower && !(cuts_power && earlier == RollBackFollower)
    }

    /// How long it may last once the other clients are served again.
    fn linger_max(self) -> Duration {
        use Fault::*;
        Duration::from_millis(match self {
            // Nobody has to wait for these, so time is given for the follower's timeouts to run out.
            FreezeFollower | IsolateFollower | DeafenFollower | CutOneLink => 2000,
            SkewClocks | SlowFollowerDisk => 1000,
            _ => 200,
        })
    }
}

/// One fault, with all of its random choices made.
pub struct Strike {
    pub fault: Fault,
    /// The calm before it.
    pub delay: Duration,
    pub linger: Duration,
    /// Which follower, counting on from the leader.
    follower_offset: usize,
    skews: [i64; 3],
    cuts: [Cut; 3],
    /// Those that strike while it is in force.
    pub overlapping: Vec<Strike>,
}

/// Endless. It repeats `only` in order or, if that is empty, deals every kind in shuffled rounds.
/// In every second round, others overlap each.
pub fn schedule(seed: u64, only: &[Fault]) -> impl Iterator<Item = Strike> {
    let mut rng = StdRng::seed_from_u64(seed);
    let (mut deck, mut overlaps) = (Vec::new(), true);
    let kinds = if only.is_empty() { Fault::value_variants() } else { only };
    std::iter::repeat_with(move || {
        if deck.is_empty() {
            deck.extend(kinds.iter().rev());
            overlaps = !overlaps;
            if only.is_empty() {
                deck.shuffle(&mut rng);
            }
        }
        let mut strike = Strike::new(deck.pop().expect("just filled"), &mut rng);
        let others: Vec<_> =
            kinds.iter().filter(|it| overlaps && it.may_follow(strike.fault)).collect();
        for other in others.sample(&mut rng, 2) {
            strike.overlapping.push(Strike::new(**other, &mut rng));
        }
        strike
    })
}

impl Strike {
    fn new(fault: Fault, rng: &mut StdRng) -> Self {
        let clean = rng.random_bool(0.5);
        Self {
            fault,
            delay: Duration::from_millis(rng.random_range(50..250)),
            linger: fault.linger_max().mul_f64(rng.random()),
            follower_offset: rng.random_range(1..=2),
            skews: REPLICAS.map(|_| rng.random_range(-SKEW_SECONDS_MAX..=SKEW_SECONDS_MAX)),
            cuts: REPLICAS
                .map(|_| if clean { Cut::Clean } else { Cut::Torn { seed: rng.random() } }),
            overlapping: Vec::new(),
        }
    }

    fn follower(&self, leader: usize) -> usize {
        (leader + self.follower_offset) % REPLICAS.len()
    }

    /// The nodes that it takes down or cuts off. Their own clients can expect no service.
    pub fn victims(&self, leader: usize) -> Vec<usize> {
        use Fault::*;
        match self.fault {
            RestartLeader
            | KillLeader
            | FreezeLeader
            | IsolateLeader
            | DeafenLeader
            | MuteLeader
            | SkewAndKillLeader
            | PowerCutLeader
            | SlowDisksAndKillLeader => vec![leader],
            RestartFollower | KillFollower | FreezeFollower | IsolateFollower | DeafenFollower
            | CutOneLink | PowerCutFollower | RollBackFollower => vec![self.follower(leader)],
            PowerCutWhileLagging => vec![leader, self.follower(leader)],
            KillProxy => vec![PROXY],
            SkewClocks | SlowFollowerDisk => Vec::new(),
            KillAll | PowerCutAll => REPLICAS.into(),
        }
    }

    pub async fn inject(&self, testbed: &mut Testbed, leader: usize) -> anyhow::Result<()> {
        use Fault::*;
        let (mut victims, follower) = (self.victims(leader), self.follower(leader));
        // An earlier fault may have got to them first.
        victims.retain(|node| testbed.runs(*node));
        match self.fault {
            SlowFollowerDisk => testbed.slow_disk(follower, SLOW_FSYNC)?,
            SlowDisksAndKillLeader => {
                REPLICAS.into_iter().try_for_each(|node| testbed.slow_disk(node, SLOW_FSYNC))?;
                sleep(4 * SLOW_FSYNC).await;
                testbed.kill(&victims);
            }
            SkewClocks | SkewAndKillLeader => {
                for node in REPLICAS {
                    testbed.skew_clock(node, self.skews[node])?;
                }
                sleep(self.delay).await;
                testbed.kill(&victims);
            }
            _ if victims.is_empty() => {}
            RollBackFollower => testbed.roll_back(follower).await?,
            RestartLeader | RestartFollower => testbed.terminate(victims[0]).await?,
            KillLeader | KillFollower | KillProxy | KillAll => testbed.kill(&victims),
            FreezeLeader | FreezeFollower => testbed.freeze(victims[0]),
            IsolateLeader | IsolateFollower => testbed.isolate(victims[0])?,
            DeafenLeader | DeafenFollower => testbed.deafen(victims[0])?,
            MuteLeader => testbed.mute(leader)?,
            CutOneLink => {
                testbed.lose_packets(leader, follower)?;
                testbed.lose_packets(follower, leader)?;
            }
            PowerCutLeader | PowerCutFollower | PowerCutAll => {
                let cuts: Vec<_> = victims.iter().map(|&node| (node, self.cuts[node])).collect();
                testbed.cut_power(&cuts).await?;
            }
            PowerCutWhileLagging if !testbed.runs(leader) => testbed.isolate(follower)?,
            PowerCutWhileLagging => {
                testbed.isolate(follower)?;
                sleep(self.delay * 2).await;
                testbed.cut_power(&[(leader, self.cuts[leader])]).await?;
                testbed.heal_network_and_clocks()?;
                testbed.isolate(leader)?;
            }
        }
        testbed.confirm_losses().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_gives_one_schedule_and_each_round_holds_every_kind() {
        let kinds = Fault::value_variants();
        let round = |seed| -> Vec<_> {
            schedule(seed, &[])
                .take(kinds.len())
                .map(|it| (it.fault, it.linger, it.skews))
                .collect()
        };
        let overlaps: Vec<_> =
            schedule(1, &[]).take(2 * kinds.len()).map(|it| it.overlapping.len()).collect();
        assert_eq!(overlaps, [vec![0; kinds.len()], vec![2; kinds.len()]].concat());
        assert_eq!(round(1), round(1));
        assert_ne!(round(1), round(2));
        assert!(kinds.iter().all(|kind| round(1).iter().any(|(fault, ..)| fault == kind)));
    }
}
