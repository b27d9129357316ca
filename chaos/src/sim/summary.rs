//! What many runs came to.

use std::fmt;
use std::time::{Duration, Instant};

use inorder_proto::rpc::streamed_path;

use super::journal::Counts;
use super::run::Run;

pub struct Summary {
    began: Instant,
    runs: u64,
    simulated: Duration,
    messages: u64,
    calls: u64,
    unknown_outcomes: u64,
    pub faults: Counts,
    pub rpcs: Counts,
    pub paths: Counts,
    failed_seeds: Vec<u64>,
}

impl Summary {
    pub fn start() -> Self {
        let (runs, simulated, messages, calls, unknown_outcomes, faults, rpcs, paths, failed_seeds) =
            Default::default();
        let began = Instant::now();
        Self {
            began,
            runs,
            simulated,
            messages,
            calls,
            unknown_outcomes,
            faults,
            rpcs,
            paths,
            failed_seeds,
        }
    }

    /// Prints a failure at once, since there may be hours to go.
    pub fn add(&mut self, run: Run) {
        self.runs += 1;
        self.simulated += run.duration;
        self.messages += run.tally.messages;
        self.calls += run.tally.calls;
        self.unknown_outcomes += run.tally.unknown_outcomes;
        for (all, own) in [
            (&mut self.faults, run.faults),
            (&mut self.rpcs, run.rpcs),
            (&mut self.paths, run.paths),
        ] {
            own.into_iter().for_each(|(name, count)| *all.entry(name).or_default() += count);
        }
        if !run.verdict.is_empty() {
            eprint!("Seed {}:\n{}", run.seed, run.verdict);
            self.failed_seeds.push(run.seed);
        }
        if self.runs.is_multiple_of(100) {
            eprintln!(
                "{} faults after {:.0?}",
                self.faults.values().sum::<u64>(),
                self.began.elapsed()
            );
        }
    }

    pub fn is_clean(&self) -> bool {
        self.failed_seeds.is_empty()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (title, counts) in
            [("Calls", &self.rpcs), ("Faults", &self.faults), ("Paths", &self.paths)]
        {
            writeln!(out, "{title}")?;
            for (name, count) in counts {
                let kind = if streamed_path(name).is_some() { ", as a stream" } else { "" };
                writeln!(out, "{count:>10}  {}{kind}", name.rsplit('/').next().unwrap_or(name))?;
            }
        }
        let figures = [
            ("runs", self.runs),
            ("faults", self.faults.values().sum()),
            ("seconds", self.began.elapsed().as_secs()),
            ("simulated seconds", self.simulated.as_secs()),
            ("acknowledged messages", self.messages),
            ("judged calls", self.calls),
            ("calls with an unknown outcome", self.unknown_outcomes),
        ];
        writeln!(out, "In all")?;
        figures.iter().try_for_each(|(name, figure)| writeln!(out, "{figure:>10}  {name}"))?;
        match self.failed_seeds.as_slice() {
            [] => writeln!(out, "\nNo violation, and the audits found no diverged member."),
            seeds => writeln!(out, "\nThese seeds failed, and --seed replays one: {seeds:?}"),
        }
    }
}
