//! Who is charged when a worker dies with many messages.

use crate::kit::*;
use crate::with;

fn by(consumer: &str, queue: &str) -> ReceiveRequest {
    with!(receive(queue, 100), consumer: consumer.into())
}

#[test]
fn of_all_that_a_dying_worker_holds_only_the_culprit_is_given_up() {
    for (order, per_key) in [(Order::BestEffort, 1), (Order::PerKey, 1), (Order::Strict, 100)] {
        for (max_attempts, place) in [(1, 0), (3, 0), (3, 10), (1, 20)] {
            let on_exhausted = OnExhausted::DeadLetter.into();
            let mut world = World::new([
                with!(queue("q", order), max_attempts: max_attempts, on_exhausted: on_exhausted),
            ]);
            let name = |at: u32| if at == place { "poison" } else { "healthy" };
            world.send_all(
                "q",
                (0..21).map(|at| with!(message(name(at)), key: at.to_string())).collect(),
            );
            let mut completed = 0;
            for _ in 0..200 {
                let held = world.take(with!(by("worker", "q"), max_per_key: per_key));
                assert!(held.iter().all(|delivery| delivery.attempt <= delivery.max_attempts));
                if texts(&held).contains("poison") {
                    world.pass(60.0);
                } else {
                    held.iter().for_each(|delivery| world.settle(delivery, complete()));
                    completed += held.len();
                }
            }
            let dead = world.listed(list("q", State::Dead));
            assert_eq!(
                (completed, dead.as_str()),
                (20, "poison"),
                "{order:?} {max_attempts} {place}"
            );
        }
    }
}

#[test]
fn the_messages_of_a_killed_pod_all_return_at_once_with_no_attempt_used() {
    let mut world = World::new([with!(queue("q", Order::BestEffort), max_attempts: 1)]);
    world.send("q", "one two three");
    world.take(by("killed", "q"));
    world.pass(60.0);
    let again = world.take(by("next", "q"));
    assert_eq!(texts(&again), "one two three");
    assert!(again.iter().all(|delivery| (delivery.attempt, delivery.max_attempts) == (2, 2)));
    assert!(world.recounted("q").iter().all(|entry| entry.attempts_used == 0 && !entry.suspect));
}

#[test]
fn a_consumer_holds_one_suspect_across_queues_and_other_work_goes_on() {
    let mut world = World::new(["a", "b"].map(|name| queue(name, Order::BestEffort)));
    world.send("a", "one two");
    world.send("b", "three");
    for _ in 0..2 {
        world.take(by("worker", "a"));
        world.take(by("worker", "b"));
        world.pass(60.0);
    }
    world.send("a", "fresh");
    let held = world.take(by("worker", "a"));
    assert_eq!(texts(&held), "one fresh");
    assert_eq!(world.available(by("worker", "b")), Some(0));
    assert_eq!(texts(&world.take(by("another", "a"))), "two");
    world.settle(&held[0], complete());
    assert!(world.last.woken.contains(&"b".into()));
    assert_eq!(texts(&world.take(by("worker", "b"))), "three");
}
