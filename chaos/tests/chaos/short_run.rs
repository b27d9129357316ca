//! The short form of `make chaos`. It judges no pause, so it passes on a busy machine.

use std::env;
use std::path::PathBuf;

use inorder_chaos::{Fault, Options, run};

/// `cargo test --workspace` builds it, one directory above this test's own program.
pub fn binary() -> PathBuf {
    let built = || env::current_exe().unwrap().parent().unwrap().with_file_name("inorder");
    env::var_os("INORDER_BIN").map_or_else(built, PathBuf::from)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_promises_hold_through_kills_partitions_skew_and_power_cuts() {
    use Fault::*;
    let only = vec![
        KillAll,
        PowerCutAll,
        DeafenLeader,
        RestartLeader,
        FreezeLeader,
        SkewAndKillLeader,
        IsolateLeader,
        KillProxy,
        MuteLeader,
        PowerCutWhileLagging,
        RollBackFollower,
    ];
    // The last three overlap.
    let faults = only.len() + 3;
    let options = Options {
        binary: binary(),
        seed: 1,
        faults,
        messages: 3000,
        rate: 200,
        tick_millis: 80,
        only,
    };
    let report = run(&options).await.unwrap();
    println!("{report}");
    assert!(report.is_safe());
    let tally = report.tally;
    let judged = [tally.unknown_outcomes, tally.redeliveries, tally.lost_lock_refusals];
    assert!(!judged.contains(&0), "the run was too calm to show anything: {tally:?}");
}
