//! Handlers that hang.

use inorder_proto::v1::repair_request::Target;

use crate::kit::*;
use crate::with;

fn timed(timeout: f64) -> World {
    World::new([with!(queue("q", Order::PerKey), timeout: seconds(timeout), max_attempts: 2)])
}

#[test]
fn no_renewal_takes_an_attempt_past_its_timeout_and_it_is_charged_in_any_company() {
    let mut world = timed(100.0);
    world.send("q", "A1 B1");
    for _ in 0..2 {
        let held = world.take_all("q");
        assert_eq!(held[0].timeout, seconds(100.0));
        for _ in 0..3 {
            world.pass(33.0);
            held.iter().for_each(|delivery| world.settle(delivery, renew(None)));
        }
        assert_eq!(world.counts("q"), "locked=2");
        world.pass(1.0);
        assert!(world.get("q", held[0].id).last_error.contains("timed out"));
        world.pass(2.0);
    }
    assert_eq!(world.counts("q"), "blocked=2");
}

#[test]
fn only_the_time_at_work_counts_and_a_renewal_after_it_ends_the_attempt() {
    let mut world = timed(10.0);
    world.send("q", "A1");
    let delivery = world.expect("q", "A1");
    assert_eq!(delivery.lock_duration, seconds(10.0));
    for _ in 0..5 {
        world.pass(9.0);
        world.settle(&delivery, renew_after_working(0.0));
    }
    assert_eq!(world.try_settle(&delivery, renew_after_working(10.0)).status(), Status::LockLost);
    assert_eq!(
        (world.counts("q").as_str(), world.get("q", delivery.id).attempts_used),
        ("delayed=1", 1)
    );
}

#[test]
fn each_message_of_a_run_and_each_step_has_its_own_timeout() {
    let mut world = timed(10.0);
    world.send("q", "A1 A2 A3");
    for delivery in world.take(with!(receive("q", 3), max_per_key: 3)) {
        world.pass(9.0);
        world.settle(&delivery, complete());
    }
    let steps = vec![with!(step("a"), timeout: seconds(3.0)), step("b")];
    world
        .define([with!(workflow("w", Order::Strict, steps, vec![]), timeout: seconds(7.0))])
        .unwrap();
    world.send("w", "one");
    let timeouts = [(); 2].map(|()| world.handle("w", "one", complete()).timeout);
    assert_eq!(timeouts, [seconds(3.0), seconds(7.0)]);
    let too_short = with!(queue("q", Order::Strict), timeout: seconds(0.5));
    world.refuses(apply([too_short], 0), Code::InvalidArgument, "LIMIT_EXCEEDED");
}

#[test]
fn a_hung_lock_shows_its_age_among_busy_ones_and_a_forced_retry_voids_it() {
    for target in [Target::Id(1), Target::Id(2), Target::Key("A".into())] {
        let mut world = World::new([queue("q", Order::PerKey)]);
        world.send("q", "A1 A2");
        let hung = world.take(with!(receive("q", 2), max_per_key: 2));
        for _ in 0..120 {
            world.pass(30.0);
            let renew = Renew { waiting: "no room".into(), ..Default::default() };
            world.settle(&hung[0], settlement::Action::Renew(renew));
        }
        world.send("q", "B1");
        world.take(with!(receive("q", 1), lock_duration: seconds(1.0)));
        assert_eq!(world.info("q").longest_lock, seconds(3600.0));
        let why = world.ask(ExplainRequest { queue: "q".into(), id: 1 }).unwrap();
        assert!(
            why.explanation.contains("for 1h0m") && why.explanation.contains("no room"),
            "{why:?}"
        );
        assert!(why.remedies[0].force);
        world.refuses(
            repair("q", RepairAction::Retry, Target::Id(1)),
            Code::FailedPrecondition,
            "WRONG_STATE",
        );
        assert_eq!(
            world.repair(with!(repair("q", RepairAction::Retry, target), force: true)).len(),
            1
        );
        assert_eq!(world.try_settle(&hung[0], complete()).status(), Status::LockLost);
        assert_eq!(
            (world.get("q", 1).attempts_used, world.info("q").longest_lock),
            (0, seconds(0.0))
        );
        assert_eq!(world.drain("q"), "A1 A2");
    }
}

#[test]
fn a_worker_that_dies_within_a_timeout_uses_no_attempt_and_a_live_one_has_time_to_report() {
    let mut world = timed(10.0);
    world.send("q", "A1 B1 C1");
    let held = world.take_all("q");
    world.pass(9.0);
    held.iter().for_each(|delivery| world.settle(delivery, renew_after_working(9.0)));
    world.pass(1.5);
    world.try_settle(&held[0], renew_after_working(10.5));
    world.pass(0.5);
    let counted: Vec<_> =
        world.recounted("q").iter().map(|it| (it.attempts_used, it.lost_locks)).collect();
    assert_eq!(counted, [(1, 0), (0, 1), (0, 1)]);
}
