//! A whole group, its proxy and its clients in one thread, on simulated time. A seed replays a run exactly.
//!
//! The members are the product's own. Under them, `process`, `network` and `drive` stand in for the operating
//! system, and obey the `weather` that `faults` and `scenes` make. The `janitor` does the operator's work.

mod dice;
mod drive;
mod faults;
mod host;
mod janitor;
mod journal;
mod network;
mod process;
mod run;
mod scenes;
mod stores;
mod summary;
mod weather;
mod world;

use clap::ValueEnum;
use parking_lot::Mutex;
use tracing_subscriber::filter::Targets;

pub use self::run::{Run, run};
pub use self::scenes::{REMOVED_WITHOUT_STATE, Scene};
pub use self::summary::Summary;

const FAULTS_PER_RUN: u64 = 250;

/// Simulates groups of three and five under overlapping faults, and checks what their clients saw.
///
/// Exits with 1 if a promise was broken, and names the seeds that show it.
#[derive(Clone, Debug, clap::Parser)]
pub struct Options {
    /// Go on until there have been this many faults.
    #[arg(long, default_value_t = 10_000)]
    pub faults: u64,
    /// The seed of the first run. Each further run takes the next.
    #[arg(long, default_value_t = 1)]
    pub from: u64,
    /// Replay this one run, and print what happens in it.
    #[arg(long, conflicts_with_all = ["faults", "from", "jobs"])]
    pub seed: Option<u64>,
    /// What a replay prints, such as `inorder=debug,openraft=info`.
    #[arg(long, default_value = "inorder=debug", requires = "seed")]
    pub log: Targets,
    /// Play only this scene. A replay needs it too.
    #[arg(long)]
    pub scene: Option<Scene>,
    /// How many runs go on at once.
    #[arg(long, default_value_t = 1)]
    pub jobs: usize,
}

pub fn simulate(options: &Options) -> Summary {
    let runs = options.faults.div_ceil(FAULTS_PER_RUN);
    let seeds = options.seed.map_or(options.from..options.from + runs, |seed| seed..seed + 1);
    if options.seed.is_some() {
        journal::print(options.log.clone());
    }
    let (seeds, summary) = (Mutex::new(seeds), Mutex::new(Summary::start()));
    let scenes = options.scene.as_ref().map_or(Scene::value_variants(), std::slice::from_ref);
    let next_seed = || seeds.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..options.jobs {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    let run = run(seed, FAULTS_PER_RUN, scenes);
                    summary.lock().add(run);
                }
            });
        }
    });
    summary.into_inner()
}
