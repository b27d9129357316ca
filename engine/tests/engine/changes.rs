//! Changing definitions, the engine version and the incarnation.

use inorder_proto::internal::v1::Batch;
use inorder_proto::v1::repair_request::Target;

use crate::kit::*;
use crate::with;

fn ledger() -> QueueDefinition {
    with!(queue("q", Order::PerKey), filter: filter(&[("t", "pay")]))
}

#[test]
fn apply_says_what_it_changed_and_a_repeat_changes_nothing() {
    let mut world =
        World::new([ledger(), queue("same", Order::Strict), queue("old", Order::Strict)]);
    let next = [
        with!(ledger(), max_attempts: 3),
        queue("same", Order::Strict),
        queue("new", Order::Strict),
    ];
    let ApplyResponse { created, changed, closed } = world.define(next.clone()).unwrap();
    assert_eq!([created, changed, closed], [["new"], ["q"], ["old"]]);
    let before = world.store.inner.clone();
    assert_eq!(world.define(next.clone()).unwrap(), ApplyResponse::default());
    assert!(world.store.inner == before);
    world.elect();
    assert_eq!(
        world.ask(GetDefinitionsRequest {}).unwrap().definitions,
        apply(next, 0).definitions
    );
    let names: Vec<_> =
        world.engine.definitions().map(|definition| definition.name.as_str()).collect();
    assert_eq!((world.engine.queueset(), names), ("shop", vec!["new", "q", "same"]));
}

#[test]
fn a_change_of_order_or_of_kind_refuses_the_whole_apply() {
    let mut world = World::new([ledger()]);
    for changed in
        [queue("q", Order::Strict), workflow("q", Order::PerKey, vec![step("run")], vec![])]
    {
        world.refuses(
            apply([queue("new", Order::Strict), changed], 0),
            Code::FailedPrecondition,
            "IMMUTABLE_SETTING",
        );
    }
}

#[test]
fn order_by_changes_only_while_no_message_could_be_overtaken() {
    let mut world = World::new([ledger()]);
    let by_account = || [with!(ledger(), order_by: "account".into())];
    world.send("q", "A1");
    world.refuses(apply(by_account(), 0), Code::FailedPrecondition, "IMMUTABLE_SETTING");
    assert_eq!(world.drain("q"), "A1");
    assert_eq!(world.define(by_account()).unwrap().changed, ["q"]);
}

#[test]
fn key_state_alone_keeps_a_dropped_queue_and_is_counted() {
    let mut world = World::new([ledger()]);
    world.send("q", "A1");
    world.handle("q", "A1", key_state("x".into()));
    world.define([]).unwrap();
    let info = world.info("q");
    assert_eq!((info.closed, info.key_states, world.counts("q").as_str()), (true, 1, ""));
}

#[test]
fn a_dropped_queue_refuses_sends_stops_matching_drains_and_goes_once_it_holds_nothing() {
    let mut world = World::new([ledger()]);
    world.send("q", "A1 A2");
    world.define([]).unwrap();
    world.refuses(send("q", vec![message("A3")]), Code::FailedPrecondition, "QUEUE_CLOSED");
    assert_eq!(world.publish(note("A3", &[("t", "pay")])), []);
    world.handle("q", "A1", reject(true));
    assert_eq!(world.drain("q"), "A2");
    assert!(world.info("q").closed, "its dead letter keeps it");
    world.repair(repair("q", RepairAction::Discard, Target::All(true)));
    assert!(world.last.woken == ["q".into()]);
    world.refuses(receive("q", 1), Code::NotFound, "QUEUE_NOT_FOUND");
    world.define([queue("q", Order::Strict)]).unwrap();
}

#[test]
fn naming_a_dropped_queue_again_reopens_it_with_its_messages_and_key_state() {
    let mut world = World::new([ledger()]);
    world.send("q", "A1");
    world.handle("q", "A1", key_state(bytes("balance")));
    world.define([]).unwrap();
    assert_eq!(world.define([ledger()]).unwrap().changed, ["q"]);
    world.send("q", "A2");
    world.define([]).unwrap();
    world.define([ledger()]).unwrap();
    world.publish(note("A3", &[("t", "pay")]));
    assert_eq!(world.handle("q", "A2", complete()).key_state, "balance");
    assert_eq!(world.drain("q"), "A3");
}

#[test]
fn the_engine_version_only_rises() {
    let mut world = World::at_version(0, []);
    assert_eq!(world.engine.version(), 0);
    for engine_version in [inorder_engine::ENGINE_VERSION, 0] {
        world.apply(Batch { engine_version, ..Default::default() });
    }
    world.elect();
    assert_eq!(world.engine.version(), inorder_engine::ENGINE_VERSION);
}

#[test]
fn a_new_incarnation_is_paused_skips_ids_and_voids_every_lock_uncharged() {
    let mut world = World::new([ledger()]);
    world.send("q", "A1 A2 B1");
    let held = world.take(with!(receive("q", 9), max_per_key: 9, lock_duration: seconds(40_000.0)));
    world.reincarnate(2);
    world.elect();
    world.expect_nothing("q");
    assert!(world.send_one("q", message("A3")) > 1 << 39);
    world.pause("", false);
    let again = world.take(with!(receive("q", 9), max_per_key: 9));
    assert!(texts(&again) == "A1 A2 A3 B1" && again.iter().all(|delivery| delivery.attempt == 1));
    for old in &held {
        assert_eq!(world.try_settle(old, complete()).status(), Status::LockLost);
    }
}

#[test]
fn one_backup_restored_twice_gives_no_id_twice() {
    let first_id_after = |seconds: u64| {
        let mut world = World::new([ledger()]);
        world.now.unix_micros = (1 << 50) + seconds * 1_000_000;
        world.reincarnate(2);
        world.send_one("q", message("A1"))
    };
    assert!(first_id_after(60) >= first_id_after(0) + 60_000_000);
}
