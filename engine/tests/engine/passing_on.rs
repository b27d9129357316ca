//! Deliveries that are sent on, and repeats of what was cancelled.

use inorder_proto::v1::cancel_response::Outcome;
use inorder_proto::v1::repair_request::Target;

use crate::kit::*;
use crate::with;

fn once(text: &str) -> Message {
    with!(message(text), dedup_id: text.into())
}

fn receipt(world: &mut World, queue: &str, message: Message) -> Receipt {
    world.call(send(queue, vec![message])).unwrap().receipts.remove(0)
}

fn forward(world: &mut World, delivery: &Delivery, queue: &str, message: Message) {
    let sends = vec![SendBatch { queue: queue.into(), messages: vec![message] }];
    world.call(commit(vec![on(delivery, complete())], sends)).unwrap();
}

#[test]
fn a_delivery_that_is_passed_on_comes_back_even_from_a_client_that_drops_its_origin() {
    for keeps_origin in [true, false] {
        let mut world = World::new(["a", "b"].map(|name| queue(name, Order::BestEffort)));
        let first = receipt(&mut world, "a", once("poll"));
        for (from, to) in [("a", "a"), ("a", "a"), ("a", "b"), ("b", "a"), ("a", "b")] {
            let delivery = world.expect(from, "poll");
            let mut again =
                with!(delivery.message.clone().unwrap(), schedule: delayed("", 5.0).schedule);
            again.origin.truncate(if keeps_origin { usize::MAX } else { 0 });
            forward(&mut world, &delivery, to, again);
            world.pass(5.0);
        }
        assert_eq!(receipt(&mut world, "a", once("poll")), with!(first, duplicate: true));
        assert_eq!((world.drain("a"), world.drain("b")), ("".into(), "poll".into()));
    }
}

#[test]
fn outside_a_commit_it_repeats_only_an_earlier_attempt_of_the_same_delivery() {
    let mut world =
        World::new([with!(queue("q", Order::BestEffort), filter: filter(&[("t", "x")]))]);
    world.publish(with!(once("one"), properties: properties(&[("t", "x")])));
    let first = world.handle("q", "one", abandon_for(0.0)).message.unwrap();
    let second = world.handle("q", "one", complete()).message.unwrap();
    assert!(!world.publish(first)[0].duplicate);
    assert!(receipt(&mut world, "q", second.clone()).duplicate);
    receipt(&mut world, "q", once("two"));
    assert!(receipt(&mut world, "q", with!(second, dedup_id: "two".into())).duplicate);
    assert_eq!(world.drain("q"), "one two");
}

#[test]
fn timers_belong_to_one_send() {
    let flow = workflow("w", Order::Strict, vec![wait_step("go", "", None), step("a")], vec![]);
    let mut world = World::new([flow, queue("q", Order::Strict)]);
    world.send_one("w", with!(delayed("trigger", 50.0), ttl: seconds(9.0)));
    world.publish(
        with!(delayed("note", 50.0), ttl: seconds(9.0), properties: properties(&[("type", "go")])),
    );
    world.pass(50.0);
    let delivery = world.expect("w", "trigger");
    world.send_one("q", delivery.progress.clone().unwrap().notifications["go"].clone());
    forward(&mut world, &delivery, "q", delivery.message.clone().unwrap());
    assert_eq!(world.counts("q"), "ready=1 waiting=1");
    world.pass(1000.0);
    assert_eq!(world.drain("q"), "note trigger");
}

#[test]
fn a_repeat_of_what_was_withdrawn_says_so_and_forget_frees_its_id() {
    let withdrawals: [fn(&mut World, u64); 4] = [
        |world, id| assert_eq!(world.call(cancel("q", id)).unwrap().outcome(), Outcome::Withdrawn),
        |world, id| drop(world.repair(repair("q", RepairAction::Discard, Target::Id(id)))),
        |world, _| drop(world.repair(repair("q", RepairAction::Purge, Target::All(true)))),
        |world, id| {
            world.take(with!(receive("q", 1), lock_duration: seconds(1.0)));
            assert_eq!(world.call(cancel("q", id)).unwrap().outcome(), Outcome::WhenLockEnds);
        },
    ];
    for definition in
        [queue("q", Order::Strict), workflow("q", Order::Strict, vec![step("a")], vec![])]
    {
        for withdraw in withdrawals {
            let mut world = World::new([definition.clone()]);
            let id = receipt(&mut world, "q", once("remind")).id;
            assert!(!receipt(&mut world, "q", once("remind")).cancelled);
            withdraw(&mut world, id);
            for _ in ["at once", "once any lock has ended"] {
                let repeat = receipt(&mut world, "q", once("remind"));
                assert!(repeat.duplicate && repeat.cancelled && repeat.id == id);
                world.pass(10.0);
            }
            world.expect_nothing("q");
            let forget = with!(cancel("q", id), forget: true);
            let response = world.call(forget.clone()).unwrap();
            assert_eq!((response.outcome(), response.forgotten), (Outcome::AlreadyCancelled, true));
            assert!(!receipt(&mut world, "q", once("remind")).duplicate);
            assert!(!world.call(forget).unwrap().forgotten, "the id is the new message's now");
            assert!(receipt(&mut world, "q", once("remind")).duplicate);
        }
    }
}

#[test]
fn a_receipt_tells_of_a_dead_copy_and_an_overridden_key_and_a_cancel_of_what_it_did() {
    let flow = workflow("w", Order::PerKey, vec![step("a"), step("b")], vec![step("undo")]);
    let mut world =
        World::new([with!(flow, order_by: "order".into(), filter: filter(&[("t", "x")]))]);
    assert!(world.publish(note("keyless", &[("t", "x")]))[0].dead);
    assert!(!receipt(&mut world, "w", note("A1", &[("order", "A")])).key_overridden);
    let other = receipt(&mut world, "w", note("B1", &[("order", "A")]));
    assert!(other.key_overridden && !other.dead);
    let started = world.handle("w", "A1", complete()).id;
    let outcomes =
        [other.id, started, started].map(|id| world.call(cancel("w", id)).unwrap().outcome());
    assert_eq!(outcomes, [Outcome::Withdrawn, Outcome::RunsOnFailure, Outcome::AlreadyFailing]);
}

#[test]
fn an_unsubscribe_with_a_request_id_removes_nothing_the_second_time() {
    let mut world = World::new([]);
    for _ in 0..2 {
        world.call(subscribe("s", &[])).unwrap();
        world.call(with!(unsubscribe("sub/s", true), request_id: "u".into())).unwrap();
    }
    assert_eq!(world.count("sub/s").total, 0);
}

#[test]
fn a_new_message_that_carries_the_dedup_id_forward_is_still_stored_once() {
    let mut world = World::new(["a", "charges"].map(|name| queue(name, Order::BestEffort)));
    world.send_one("a", once("order"));
    let charge = with!(message("charge"), dedup_id: "order".into());
    world.send_one("charges", charge.clone());
    let delivery = world.expect("a", "order");
    for _ in 0..2 {
        let sends = vec![SendBatch {
            queue: "charges".into(),
            messages: vec![delivery.message.clone().unwrap()],
        }];
        world.call(commit(vec![on(&delivery, renew(None))], sends)).unwrap();
    }
    forward(&mut world, &delivery, "charges", charge);
    assert_eq!(world.drain("charges"), "charge order");
}
