//! Attempts, backoff, lock expiry and what follows the last attempt.

use inorder_engine::{EventKind, RetryReason};

use crate::kit::*;
use crate::with;

#[test]
fn ten_attempts_mean_deliveries_one_to_ten_and_never_an_eleventh() {
    let mut world = World::new([queue("q", Order::BestEffort)]);
    let id = world.send_one("q", message("one"));
    for attempt in 1..=10 {
        let delivery = world.expect("q", "one");
        assert_eq!((delivery.attempt, delivery.max_attempts), (attempt, 10));
        if attempt % 2 == 0 {
            world.settle(&delivery, abandon("boom"));
        }
        world.pass(60.0);
    }
    world.expect_nothing("q");
    let entry = world.get("q", id);
    assert_eq!(
        (entry.state(), entry.attempts_used, entry.last_error.as_str()),
        (State::Dead, 10, "boom")
    );
    let count = |kind| world.events.iter().filter(|event| event.kind == kind).count();
    assert_eq!(count(EventKind::Retried { reason: RetryReason::LockExpired }), 5);
    assert_eq!(count(EventKind::Retried { reason: RetryReason::Abandoned }), 4);
    assert_eq!((count(EventKind::Exhausted), world.info("q").retries_total), (1, 9));
}

#[test]
fn backoff_multiplies_up_to_its_max_and_zero_attempts_means_no_end() {
    let backoff = Some(Backoff { initial: seconds(0.5), multiplier: 3.0, max: seconds(20.0) });
    let mut world =
        World::new([with!(queue("q", Order::Strict), backoff: backoff, max_attempts: 0)]);
    world.send("q", "one");
    for shortest in [0.5, 1.5, 4.5, 13.5].into_iter().chain([16.0; 700]) {
        world.handle("q", "one", abandon("boom"));
        world.pass(shortest - 0.000_001);
        assert_eq!(world.counts("q"), "delayed=1");
        world.pass(shortest / 4.0 + 0.000_001);
    }
}

#[test]
fn messages_that_fail_together_retry_apart_but_a_given_delay_is_exact() {
    let milliseconds_of_retries = |action: fn() -> settlement::Action| {
        let mut world = World::new([queue("q", Order::BestEffort)]);
        world.send_all("q", vec![message("x"); 200]);
        let all = world.take_all("q").iter().map(|delivery| on(delivery, action())).collect();
        world.call(settle(all)).unwrap();
        let times = world.recounted("q").into_iter().map(|entry| entry.due_time.unwrap());
        times.map(|time| time.nanos / 1_000_000).collect::<std::collections::BTreeSet<_>>().len()
    };
    assert!(milliseconds_of_retries(|| abandon("down")) > 100);
    assert_eq!(milliseconds_of_retries(|| abandon_for(1.0)), 1);
}

#[test]
fn an_expired_lock_uses_an_attempt_with_no_backoff_though_nobody_is_receiving() {
    let mut world = World::new([queue("q", Order::Strict)]);
    let id = world.send_one("q", message("one"));
    world.take(with!(receive("q", 1), lock_duration: seconds(2.0)));
    assert_eq!(world.next_due(), Some(2 * SECOND));
    world.pass(2.0);
    assert_eq!(world.last.woken, ["q".into()]);
    assert_eq!((world.counts("q").as_str(), world.get("q", id).attempts_used), ("ready=1", 1));
    assert!(world.expect("q", "one").last_error.contains("expired"));
}

#[test]
fn a_renewal_counts_from_now_and_defaults_to_the_granted_duration() {
    let mut world = World::new([queue("q", Order::Strict)]);
    world.send("q", "one");
    let held = world.take(with!(receive("q", 1), lock_duration: seconds(10.0))).remove(0);
    assert_eq!(held.lock_duration, seconds(10.0));
    world.pass(9.0);
    world.settle(&held, renew(seconds(30.0)));
    assert_eq!(world.next_due(), Some(39 * SECOND));
    world.pass(20.0);
    world.settle(&held, renew(None));
    assert_eq!(world.next_due(), Some(39 * SECOND));
}

#[test]
fn block_holds_the_key_and_dead_letter_lets_it_go_on() {
    let once = |name| with!(queue(name, Order::PerKey), max_attempts: 1);
    let mut world = World::new([
        once("block"),
        with!(once("dead"), on_exhausted: OnExhausted::DeadLetter.into()),
    ]);
    for (name, rest, counts) in
        [("block", "B1", "waiting=1 blocked=1"), ("dead", "A2 B1", "dead=1")]
    {
        let ids = world.send(name, "A1 A2 B1");
        world.handle(name, "A1", abandon("boom"));
        assert_eq!(world.last.ended, ids[..1]);
        world.pass(1e6);
        assert_eq!((world.drain(name).as_str(), world.counts(name).as_str()), (rest, counts));
        assert_eq!(world.get(name, ids[0]).last_error, "boom");
    }
}

#[test]
fn a_reject_skips_the_remaining_attempts_and_may_ask_not_to_block() {
    let mut world = World::new([queue("q", Order::PerKey)]);
    world.send("q", "A1 B1 A2 B2");
    world.handle("q", "A1", reject(false));
    world.handle("q", "B1", reject(true));
    assert_eq!(world.drain("q"), "B2");
    assert_eq!(world.counts("q"), "waiting=1 blocked=1 dead=1");
}

#[test]
fn lowering_max_attempts_gives_no_delivery_past_the_new_limit() {
    let mut world = World::new([queue("q", Order::BestEffort)]);
    world.send("q", "one two");
    world.handle("q", "one", abandon_for(0.0));
    world.define([with!(queue("q", Order::BestEffort), max_attempts: 1)]).unwrap();
    assert_eq!(world.drain("q"), "two");
    assert_eq!(world.counts("q"), "dead=1");
}

#[test]
fn a_new_leader_gives_earlier_holders_time_to_renew() {
    let mut world = World::new([queue("q", Order::BestEffort)]);
    world.send("q", "renews gone fresh");
    let held = world.take(receive("q", 2));
    world.skip(600.0);
    world.elect();
    world.take(with!(receive("q", 1), lock_duration: seconds(1.0)));
    world.pass(4.9);
    world.settle(&held[0], renew(None));
    assert_eq!(world.drain("q"), "fresh", "a lock that this leader granted expires on time");
    world.pass(0.1);
    assert_eq!(world.drain("q"), "gone");
    world.settle(&held[0], complete());
}

#[test]
fn a_jump_of_the_wall_clock_neither_fires_nor_freezes_a_timer() {
    let mut world = World::new([queue("q", Order::Strict)]);
    world.send_one("q", delayed("one", 10.0));
    for unix_micros in [EPOCH + 86_400 * SECOND, EPOCH - 86_400 * SECOND] {
        world.now.unix_micros = unix_micros;
        world.tick();
        world.pass(4.0);
        world.expect_nothing("q");
    }
    world.pass(2.0);
    world.expect("q", "one");
}

#[test]
fn engine_time_ignores_a_step_backward() {
    let mut world = World::new([]);
    world.skip(10.0);
    world.tick();
    world.now.time_micros = 1;
    world.tick();
    assert_eq!(world.engine.now().time_micros, 10 * SECOND);
}

#[test]
fn events_carry_the_wait_the_attempts_and_the_processing_time() {
    let mut world = World::new([queue("q", Order::Strict)]);
    world.send("q", "one two");
    world.pass(3.0);
    world.handle("q", "one", abandon_for(10.0));
    world.pass(11.0);
    let second = world.expect("q", "one");
    world.pass(2.0);
    world.settle(&second, complete());
    let kinds: Vec<_> = world.events.iter().map(|event| event.kind).collect();
    let expected = [
        EventKind::Sent { count: 2 },
        EventKind::Delivered { waited_micros: 3 * SECOND },
        EventKind::Retried { reason: RetryReason::Abandoned },
        EventKind::Delivered { waited_micros: SECOND },
        EventKind::Completed { attempts: 2, processing_micros: 2 * SECOND },
    ];
    assert_eq!(kinds, expected);
}

#[test]
fn leaders_that_keep_changing_do_not_keep_a_dead_holders_lock_and_a_live_holder_loses_none() {
    let mut world = World::new([queue("q", Order::BestEffort)]);
    world.pass(10.0);
    let ids = world.send("q", "dead live");
    let held = world.take(with!(receive("q", 2), lock_duration: seconds(2.0)));
    world.pass(1.0);
    for round in 0..5 {
        world.elect();
        world.pass(3.0);
        world.settle(&held[1], renew(None));
        assert_eq!(world.get("q", ids[0]).state() == State::Locked, round == 0);
        world.pass(1.0);
    }
}
