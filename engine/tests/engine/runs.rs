//! Several messages of one key in one consumer's hands.

use crate::kit::*;
use crate::with;

/// A1 to A3 are locked as a run, and A4 waits.
fn with_a_run() -> (World, Vec<Delivery>) {
    let mut world = World::new([queue("q", Order::PerKey)]);
    world.send("q", "A1 A2 A3 A4");
    let run = world.take(with!(receive("q", 9), max_per_key: 3));
    assert_eq!(texts(&run), "A1 A2 A3");
    (world, run)
}

fn holding(held: &Delivery) -> ReceiveRequest {
    with!(receive("q", 9), held_locks: vec![held.lock.clone()])
}

#[test]
fn nobody_else_gets_any_of_a_key_while_its_run_lasts() {
    let (mut world, run) = with_a_run();
    for delivery in &run {
        world.expect_nothing("q");
        assert_eq!(world.info("q").runnable, 1);
        world.settle(delivery, complete());
    }
    assert_eq!(world.drain("q"), "A4");
}

#[test]
fn a_delivery_is_independent_only_if_no_message_or_step_can_wait_for_it() {
    for (definition, independent) in [
        (queue("q", Order::BestEffort), true),
        (queue("q", Order::PerKey), false),
        (queue("q", Order::Strict), false),
        (workflow("q", Order::BestEffort, vec![step("a"), step("b")], vec![]), false),
    ] {
        let mut world = World::new([definition]);
        world.send("q", "A1");
        assert_eq!(world.expect("q", "A1").independent, independent);
    }
}

#[test]
fn max_keys_leaves_other_keys_to_other_workers() {
    let mut world = World::new([queue("q", Order::PerKey)]);
    world.send("q", "A1 B1 C1 A2");
    assert_eq!(texts(&world.take(with!(receive("q", 9), max_per_key: 3, max_keys: 2))), "A1 A2 B1");
    world.expect("q", "C1");
}

#[test]
fn only_the_head_can_be_completed_abandoned_or_rejected() {
    let (mut world, run) = with_a_run();
    for action in [complete(), abandon("x"), reject(true)] {
        assert_eq!(world.try_settle(&run[1], action.clone()).status(), Status::OutOfOrder);
        world.refuses(
            commit(vec![on(&run[1], action)], vec![]),
            Code::FailedPrecondition,
            "OUT_OF_ORDER",
        );
    }
    world
        .call(commit(run.iter().map(|delivery| on(delivery, complete())).collect(), vec![]))
        .unwrap();
    assert_eq!(world.counts("q"), "ready=1");
}

#[test]
fn a_run_has_one_deadline_which_any_of_its_locks_renews() {
    let (mut world, run) = with_a_run();
    world.pass(50.0);
    world.settle(&run[2], renew(None));
    world.pass(50.0);
    world.settle(&run[0], complete());
    world.pass(9.9);
    assert_eq!(world.counts("q"), "waiting=1 locked=2");
    world.pass(0.1);
    assert_eq!(world.counts("q"), "ready=1 waiting=2");
}

#[test]
fn when_the_head_fails_or_expires_it_alone_is_marked_and_the_rest_are_released() {
    for expires in [false, true] {
        let (mut world, run) = with_a_run();
        if expires {
            world.pass(60.0)
        } else {
            world.settle(&run[0], abandon_for(0.0))
        }
        let entries = run.iter().map(|delivery| world.get("q", delivery.id));
        let counted: Vec<_> = entries.map(|it| (it.attempts_used, it.lost_locks)).collect();
        assert_eq!(counted, [if expires { (0, 1) } else { (1, 0) }, (0, 0), (0, 0)]);
        assert_eq!(world.try_settle(&run[2], renew(None)).status(), Status::LockLost);
        assert_eq!(world.drain("q"), "A1 A2 A3 A4");
    }
}

#[test]
fn a_release_also_releases_those_behind_it_and_none_before() {
    let (mut world, run) = with_a_run();
    world.settle(&run[1], release());
    assert_eq!(world.counts("q"), "waiting=3 locked=1");
    assert_eq!(world.try_settle(&run[2], release()).status(), Status::LockLost);
    world.settle(&run[0], complete());
    assert_eq!(world.drain("q"), "A2 A3 A4");
}

#[test]
fn a_message_on_a_retry_is_delivered_with_no_run() {
    let (mut world, run) = with_a_run();
    world.settle(&run[0], abandon_for(0.0));
    let retried = world.take(with!(receive("q", 9), max_per_key: 9));
    assert_eq!(texts(&retried), "A1");
    assert_eq!(world.available(holding(&retried[0])), Some(0));
    assert_eq!(texts(&world.take(holding(&retried[0]))), "");
}

#[test]
fn held_locks_extend_a_run_and_max_per_key_counts_only_new_locks() {
    let (mut world, run) = with_a_run();
    world.send("q", "A5 A6 A7 B1 B2 B3");
    assert_eq!(texts(&world.take(with!(holding(&run[0]), max_per_key: 2))), "A4 A5 B1 B2");
    world.pass(10.0);
    assert_eq!(world.available(holding(&run[2])), Some(1));
    let more = world.take(holding(&run[2]));
    assert_eq!((texts(&more).as_str(), more[0].lock_duration), ("A6", seconds(60.0)));
    assert_eq!(world.get("q", run[0].id).due_time, world.get("q", more[0].id).due_time);
}

#[test]
fn a_lost_lock_gives_no_claim_on_its_key() {
    let (mut world, run) = with_a_run();
    world.settle(&run[0], release());
    world.expect("q", "A1");
    assert_eq!(texts(&world.take(holding(&run[0]))), "");
}

#[test]
fn a_holder_who_waits_for_more_of_its_key_is_woken() {
    let mut world = World::new([queue("q", Order::Strict)]);
    world.send("q", "one");
    let held = world.expect("q", "one");
    assert_eq!(world.available(holding(&held)), Some(0));
    world.send("q", "two");
    assert_eq!(
        (world.available(holding(&held)), &world.last.woken[..]),
        (Some(1), &["q".into()][..])
    );
}

#[test]
fn workflows_refuse_runs() {
    let mut world = World::new([workflow("q", Order::Strict, vec![step("run")], vec![])]);
    world.send("q", "one two");
    let held = world.expect("q", "one");
    for request in [with!(receive("q", 2), max_per_key: 2), holding(&held)] {
        assert_eq!(world.available(request.clone()), None);
        world.refuses(request, Code::InvalidArgument, "INVALID_ARGUMENT");
    }
}
