//! One run: found a group, break it, heal it, drain it, and judge it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use inorder_proto::v1::{ApplyRequest, AuditRequest, InitRequest};
use tokio::runtime::{Builder, RngSeed};
use tokio::task::JoinSet;
use tokio::time::sleep;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::dice::Dice;
use super::faults::Fault;
use super::janitor;
use super::journal::{self, Counts, Journal};
use super::network::address;
use super::scenes::Scene;
use super::world::{World, within};
use crate::check::{Findings, check};
use crate::report::Tally;
use crate::workload::{Crews, Load, Workload, definitions};

const LOAD: Load = Load {
    rate: 60,
    tick: Duration::from_millis(200),
    keys: 12,
    wait: Duration::from_millis(900),
    patience: Duration::from_millis(1600),
    repeats: true,
    crews: Crews::Roaming(1),
};
const WALL_CLOCK_READING: &str = "no member knows the time";

pub struct Run {
    pub seed: u64,
    /// Of simulated time.
    pub duration: Duration,
    pub tally: Tally,
    /// Of every call and every line of the log, with their times.
    pub digest: u64,
    pub faults: Counts,
    pub rpcs: Counts,
    pub paths: Counts,
    /// Empty if every promise held.
    pub verdict: String,
}

/// One of its faults is one of the `scenes`.
pub fn run(seed: u64, faults: u64, scenes: &[Scene]) -> Run {
    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .rng_seed(RngSeed::from_bytes(&seed.to_le_bytes()))
        .build();
    runtime.expect("it needs nothing of the system").block_on(async {
        journal::begin();
        let world = World::start(Dice::new(seed));
        if let Err(error) = found(&world).await {
            journal::trouble(format_args!("{error:#}"));
        }
        // Under engine version 1, a try that was given up can still free the locks of its repeat.
        let load = Load { repeats: !world.has_old_members(), ..LOAD };
        let mut workload = Workload::start(world.channels(), load, seed);
        if let Err(error) = endure(&world, &mut workload, faults, scenes).await {
            journal::trouble(format_args!("{error:#}"));
        }
        let duration = workload.now();
        let (history, surprises) = workload.end().await;
        world.hosts.iter().for_each(|host| host.kill());
        world.hosts[0].processes.lock().fill(None);
        let Journal { faults, rpcs, paths, troubles, digest, .. } = journal::end();
        let digest = history.calls.iter().fold(digest, |digest, call| {
            let facts = (call.start, call.end, call.outcome, &call.sent.ids, call.delivered.len());
            xxh3_64_with_seed(format!("{facts:?}").as_bytes(), digest)
        });
        let verdict = verdict(check(&history), troubles.into_iter().chain(surprises));
        Run { seed, duration, tally: Tally::of(&history), digest, faults, rpcs, paths, verdict }
    })
}

fn verdict(findings: Findings, troubles: impl Iterator<Item = String>) -> String {
    troubles.fold(findings.to_string(), |text, trouble| text + "FAILED " + &trouble + "\n")
}

async fn found(world: &Arc<World>) -> Result<()> {
    sleep(Duration::from_millis(10)).await;
    world
        .ask(0, InitRequest { addresses: world.wanted().into_iter().map(address).collect() })
        .await?;
    world.ask(0, ApplyRequest { definitions: definitions(true) }).await?;
    tokio::spawn(janitor::run(world.clone()));
    Ok(())
}

async fn endure(
    world: &Arc<World>,
    workload: &mut Workload,
    faults: u64,
    scenes: &[Scene],
) -> Result<()> {
    let (watched, note_reading) = (world.clone(), workload.wall_clock_watch());
    journal::watch_for(WALL_CLOCK_READING, move || {
        if watched.plan.lock().has_skewed_clocks {
            note_reading();
        }
    });
    let before = world.dice.below(faults as usize) as u64;
    storm(world, before).await;
    let scene = world.dice.pick(scenes).context("there is no scene")?;
    note(scene);
    world.play(scene, workload).await.with_context(|| format!("{scene:?}"))?;
    storm(world, faults - before - 1).await;

    (0..world.proxy()).for_each(|host| _ = world.upgrade(host));
    audit(world).await?;
    workload.drain().await?;
    audit(world).await
}

fn note(fault: impl ValueEnum) {
    let value = fault.to_possible_value().expect("none is skipped");
    tracing::debug!(fault = value.get_name(), "strikes");
    journal::count(|journal| &mut journal.faults, value.get_name());
}

/// Faults come in squalls, and outlast some of the lulls. Returns when the last has ended.
async fn storm(world: &Arc<World>, faults: u64) {
    let weighted = |fault: &Fault| std::iter::repeat_n(*fault, fault.weight());
    let deck: Vec<_> = Fault::value_variants().iter().flat_map(weighted).collect();
    let (dice, mut spells, mut left) = (&world.dice, JoinSet::new(), faults);
    while left > 0
        && let Some(fault) = dice.pick(&deck)
    {
        let Some(conditions) = world.strike(fault) else { continue };
        note(fault);
        left -= 1;
        let spell = world.weather.impose(conditions);
        let lasts = match fault {
            Fault::ResetConnections => 1..2,
            _ if dice.one_in(12) => 2000..8000,
            _ => 1..1500,
        };
        let over = sleep(dice.millis(lasts));
        spells.spawn(async move { (over.await, drop(spell)) });
        world.do_a_chore();
        sleep(dice.millis(if dice.one_in(10) { 400..2800 } else { 0..100 })).await;
    }
    spells.join_all().await;
}

async fn audit(world: &World) -> Result<()> {
    world.settle().await?;
    // A member that restarts forgets an audit, so each round starts another.
    let audited = within(60, "an audit", async || {
        let index = world.ask_cluster(AuditRequest {}).await.ok()?.index;
        sleep(Duration::from_millis(400)).await;
        world.cluster().await.filter(|it| it.members.iter().all(|it| it.audited_index == index))
    });
    let members = audited.await?.members;
    ensure!(members.iter().all(|it| !it.diverged), "the audit found diverged members: {members:?}");
    Ok(())
}
