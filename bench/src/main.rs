//! Runs the same workloads on inorder, RabbitMQ and NATS, each on a new three-node cluster.

mod bare;
mod load;
mod metronome;
mod process;
mod report;
mod studies;
mod systems;
mod tally;
mod workloads;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand, ValueEnum};

use crate::report::{Figures, Results};
use crate::studies::{Lab, Study};
use crate::systems::Name;
use crate::workloads::{Plan, Workload};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[derive(Parser)]
struct Options {
    /// Take every figure once, in shorter runs, and leave out nats-sync.
    #[arg(long)]
    quick: bool,
    /// Default: all.
    #[arg(long, value_delimiter = ',')]
    systems: Vec<Name>,
    /// Default: all.
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// Measure inorder alone in place of the comparison. Default: every study.
    #[arg(long, value_delimiter = ',', num_args = 0.., conflicts_with_all = ["systems", "workloads"])]
    studies: Option<Vec<Study>>,
    /// Default: 3, or 1 with --quick.
    #[arg(long)]
    runs: Option<usize>,
    /// How many messages W5 stores. The studies' sizes follow it.
    #[arg(long, default_value_t = 1_000_000)]
    backlog: u64,
    #[arg(long, default_value = "target/published/inorder")]
    binary: PathBuf,
    /// The binary of inorder-0.1, which is left out without one.
    #[arg(long)]
    first_release: Option<PathBuf>,
    /// Holds the results and, while they run, the clusters' data.
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    #[command(hide = true)]
    BareNode(bare::Node),
}

impl Options {
    fn plan(&self) -> Plan {
        let seconds = |full, quick| Duration::from_secs(if self.quick { quick } else { full });
        Plan {
            warm_up: seconds(3, 2),
            measure: seconds(15, 6),
            ordered: seconds(8, 4),
            before_fault: seconds(20, 6),
            settle_idle: seconds(10, 5),
            settle_backlog: seconds(30, 5),
            backlog: self.backlog,
        }
    }

    fn systems(&self) -> Vec<Name> {
        let wanted = |name: &Name| match self.systems.is_empty() {
            true if *name == Name::FirstRelease => self.first_release.is_some(),
            true => name.is_built() && !(self.quick && *name == Name::NatsSync),
            false => self.systems.contains(name),
        };
        Name::value_variants().iter().copied().filter(wanted).collect()
    }
}

fn chosen<T: ValueEnum>(named: &[T]) -> &[T] {
    if named.is_empty() { T::value_variants() } else { named }
}

/// The client has one thread, so that it leaves the cores to the system under test.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(Role::BareNode(node)) = options.role {
        return node.run().await;
    }
    let (binary, dir) = (&options.binary, &options.out);
    std::fs::create_dir_all(dir)?;
    let file = dir.join(if options.studies.is_some() { "studies.jsonl" } else { "results.jsonl" });
    let mut results = Results::default();
    let mut failures = Vec::new();
    // Interleaved, so that a slow spell of the machine falls on every system alike.
    for run in 1..=options.runs.unwrap_or(if options.quick { 1 } else { 3 }) {
        // A failure costs its own figures, not the rest of the hour.
        let mut record = |name: Name, outcome: Result<Figures>| {
            let figures = outcome.unwrap_or_else(|error| {
                eprintln!("run {run} failed: {error:#}");
                failures.push(format!("run {run}: {error:#}"));
                Figures::new()
            });
            for (figure, value) in figures {
                eprintln!("run {run}: {name} {figure} {}", report::number(value));
                results.add(name, figure, value);
            }
            std::fs::write(&file, results.json_lines())
        };
        if let Some(studies) = &options.studies {
            for study in chosen(studies) {
                let figures = study.run(&Lab { binary, dir, plan: options.plan() }).await;
                record(Name::Inorder, figures.with_context(|| format!("{study:?}")))?;
            }
            continue;
        }
        for workload in chosen(&options.workloads) {
            for name in options.systems().into_iter().filter(|name| workload.applies_to(*name)) {
                let binary = match name {
                    Name::FirstRelease => {
                        options.first_release.as_ref().context("--first-release is missing")?
                    }
                    _ => binary,
                };
                let system = systems::prepare(name, *workload, binary, dir)?;
                let figures = workload.run(&*system, &options.plan()).await;
                record(name, figures.with_context(|| format!("{workload:?} on {name}")))?;
            }
        }
    }
    print!("{}", results.table());
    ensure!(failures.is_empty(), "the table lacks:\n{}", failures.join("\n"));
    Ok(())
}
