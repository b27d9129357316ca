//! The short form of `make sim`.

use clap::ValueEnum;
use inorder_chaos::sim::{REMOVED_WITHOUT_STATE, Scene, Summary, run};
use prost::Message;
use prost_types::FileDescriptorSet;

const FAULTS: u64 = 40;

#[test]
fn a_seed_replays_a_run_exactly() {
    // On threads of their own, so that nothing is carried over from one to the next.
    let digest = |seed| {
        std::thread::spawn(move || run(seed, FAULTS, Scene::value_variants()).digest)
            .join()
            .unwrap()
    };
    let [first, other, again] = [1, 2, 1].map(digest);
    assert_eq!(first, again);
    assert_ne!(first, other);
}

#[test]
fn a_member_that_discarded_its_state_to_make_room_still_learns_that_it_was_removed() {
    let mut summary = Summary::start();
    // Any change to the code changes which seeds get that far.
    let reached = (1..100).any(|seed| {
        summary.add(run(seed, 1, &[Scene::RemoveWhileMakingRoom]));
        summary.paths.contains_key(REMOVED_WITHOUT_STATE)
    });
    assert!(reached && summary.is_clean(), "{summary}");
}

fn play(scene: Scene, times: u64) {
    let mut summary = Summary::start();
    (1..=times).for_each(|seed| summary.add(run(seed, 1, &[scene])));
    assert!(summary.is_clean(), "{summary}");
}

#[test]
fn a_leader_that_was_deaf_a_moment_ago_takes_the_lead_back_at_once() {
    play(Scene::HandBackToDeafenedLeader, 3);
}

#[test]
fn a_member_that_has_caught_up_after_an_outage_serves_at_once() {
    play(Scene::RelyOnReturnedMember, 30);
}

#[test]
fn the_promises_hold_in_a_few_runs_that_use_every_rpc() {
    let mut uncalled = Vec::new();
    for file in FileDescriptorSet::decode(inorder_proto::FILE_DESCRIPTOR_SET).unwrap().file {
        for service in &file.service {
            let path = |name| format!("/{}.{}/{name}", file.package(), service.name());
            uncalled.extend(service.method.iter().map(|method| path(method.name())));
        }
    }
    let mut summary = Summary::start();
    // Any change to the code changes what a seed reaches, so more follow until every RPC has come.
    for seed in 1..=60 {
        summary.add(run(seed, FAULTS, Scene::value_variants()));
        uncalled.retain(|path| !summary.rpcs.contains_key(path));
        if seed >= 8 && uncalled.is_empty() {
            break;
        }
    }
    assert!(summary.is_clean() && uncalled.is_empty(), "never called: {uncalled:?}\n{summary}");
}
