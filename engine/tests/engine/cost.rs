//! No batch or query costs more as the backlog grows. Cost is counted in store operations.

use inorder_engine::{Engine, Replies};
use inorder_proto::internal::v1::Batch;
use inorder_proto::v1::repair_request::Target;

use crate::kit::*;
use crate::with;

fn cost(world: &mut World, act: impl FnOnce(&mut World)) -> usize {
    world.store.operations.set(0);
    act(world);
    world.store.operations.get()
}

/// `act` must cost the same on a backlog and on one three times as large.
#[track_caller]
fn flat(prepare: impl Fn(usize) -> World, act: impl Fn(&mut World)) {
    let [small, large] = [1200, 3600].map(|size| cost(&mut prepare(size), &act));
    assert_eq!(small, large);
}

fn keyed(size: usize, message: Message) -> Vec<Message> {
    (0..size).map(|n| with!(message.clone(), key: n.to_string())).collect()
}

fn filled(definition: QueueDefinition, messages: Vec<Message>) -> World {
    let mut world = World::alone([definition, queue("other", Order::Strict)]);
    world.send_all("q", messages);
    world
}

fn round_trip(world: &mut World, messages: Vec<Message>) {
    let count = messages.len() as u32;
    world.call_in(1, 1, send("q", messages)).unwrap();
    let taken = world.call_in(1, 2, receive("q", count)).unwrap().deliveries;
    assert_eq!(taken.len() as u32, count);
    world
        .call_in(1, 3, settle(taken.iter().map(|delivery| on(delivery, complete())).collect()))
        .unwrap();
}

#[test]
fn a_message_costs_a_few_operations_and_no_scan_from_send_to_complete() {
    for (order, backlog, most) in
        [(Order::BestEffort, 1000, 15), (Order::PerKey, 0, 18), (Order::PerKey, 1000, 23)]
    {
        let mut world = filled(queue("q", order), keyed(backlog, message("")));
        world.store.scans.set(0);
        let operations = cost(&mut world, |world| round_trip(world, keyed(1000, message(""))));
        assert_eq!(
            (operations / 1000, world.store.scans.get()),
            (most, 0),
            "{order:?} behind {backlog}"
        );
    }
}

#[test]
fn sending_receiving_and_counting_cost_the_same_behind_any_backlog() {
    let act = |world: &mut World| {
        assert_eq!(
            cost(world, |world| drop((world.count("q"), world.queues(), world.next_due()))),
            0
        );
        round_trip(world, vec![with!(message(""), key: "0".into())]);
    };
    flat(|size| filled(queue("q", Order::PerKey), keyed(size, message(""))), act);
    flat(|size| filled(queue("q", Order::Strict), vec![message(""); size]), act);
}

#[test]
fn a_storm_of_timers_is_spread_over_batches_and_delays_no_other_timer() {
    for storm in [delayed("", 60.0), with!(message(""), ttl: seconds(60.0))] {
        let prepare = |size| {
            let mut world = filled(queue("q", Order::PerKey), vec![message("A")]);
            world.send("other", "locked");
            world.skip(1.0);
            world.take(with!(receive("q", 1), lock_duration: seconds(61.0)));
            world.take(with!(receive("other", 1), lock_duration: seconds(61.0)));
            world.send_all("q", keyed(size, storm.clone()));
            world.skip(70.0);
            world
        };
        flat(prepare, |world| {
            world.tick();
            assert_eq!((world.count("q").locked, world.count("other").locked), (0, 0));
            assert!(world.next_due().is_some_and(|due| due <= world.now.time_micros));
        });
    }
}

#[test]
fn queues_take_turns_when_too_many_have_timers_due_for_one_batch() {
    let names = || (0..50).map(|n| n.to_string());
    let mut world = World::alone(names().map(|name| queue(&name, Order::BestEffort)));
    for name in names() {
        world.send_all(&name, vec![delayed("", 1.0); 30]);
    }
    world.skip(1.0);
    world.tick();
    assert!(names().any(|name| world.count(&name).ready == 0));
    world.tick();
    assert!(names().all(|name| world.count(&name).ready > 0));
}

#[test]
fn a_notification_costs_only_as_much_as_the_instances_that_it_is_for() {
    let waiting = |size| {
        let instances = (0..size).map(|n: usize| note("", &[("order", &n.to_string())])).collect();
        filled(
            workflow("q", Order::BestEffort, vec![wait_step("go", "order", None)], vec![]),
            instances,
        )
    };
    flat(waiting, |world| {
        assert_eq!(world.publish(note("", &[("type", "go"), ("order", "7")])).len(), 1)
    });
}

#[test]
fn a_notification_for_too_many_instances_is_refused_at_a_bounded_cost() {
    let mut world = filled(
        workflow("q", Order::BestEffort, vec![wait_step("go", "", None)], vec![]),
        vec![message(""); 12_000],
    );
    let refused = |world: &mut World| {
        assert!(world.call(publish(vec![note("", &[("type", "go")])])).is_err())
    };
    assert!(cost(&mut world, refused) < 10_100);
}

#[test]
fn instances_that_need_no_worker_do_not_finish_a_whole_line_in_one_batch() {
    let prepare = |size| {
        let mut world = filled(
            workflow("q", Order::Strict, vec![wait_step("go", "order", None)], vec![]),
            vec![note("", &[("order", "head")])],
        );
        world.send_all("q", vec![note("", &[("order", "rest")]); size]);
        world.publish(note("", &[("type", "go"), ("order", "rest")]));
        world
    };
    flat(prepare, |world| {
        world.publish(note("", &[("type", "go"), ("order", "head")]));
        world.tick();
        assert!(world.info("q").completed_total > 1);
    });
}

#[test]
fn a_new_step_list_reaches_waiting_instances_in_bounded_steps() {
    let flow = |steps| workflow("q", Order::Strict, steps, vec![]);
    let change =
        |world: &mut World| drop(world.define([flow(vec![wait_step("go", "", None)])]).unwrap());
    let prepare = |size| filled(flow(vec![step("run")]), vec![message(""); size]);
    flat(prepare, change);
    let mut world = prepare(2000);
    change(&mut world);
    world.pass(0.0);
    assert_eq!(world.publish(note("", &[("type", "go")])).len(), 1999);
}

#[test]
fn a_subscriptions_backlog_is_removed_in_bounded_steps() {
    let prepare = |size| {
        let mut world = World::alone([]);
        world.call(subscribe("s", &[])).unwrap();
        world.send_all("sub/s", vec![message(""); size]);
        world
    };
    flat(prepare, |world| {
        world.call(unsubscribe("sub/s", true)).unwrap();
        world.tick();
    });
}

#[test]
fn a_repair_step_costs_the_same_however_many_are_dead() {
    let prepare = |size| {
        let mut world =
            filled(with!(queue("q", Order::PerKey), ttl: seconds(1.0)), vec![message("A"); size]);
        world.pass(1.0);
        world
    };
    flat(prepare, |world| {
        for (action, target) in [
            (RepairAction::Redrive, Target::Key("A".into())),
            (RepairAction::Discard, Target::All(true)),
        ] {
            assert_eq!(world.call(repair("q", action, target)).unwrap().ids.len(), 256);
        }
    });
}

#[test]
fn the_blocked_the_dead_and_one_key_are_found_without_reading_the_backlog() {
    let prepare = |size| {
        let mut world = filled(queue("q", Order::PerKey), keyed(size, message("")));
        let ids = world.send("q", "A1 A2");
        world.repair(repair("q", RepairAction::DeadLetter, Target::Id(ids[0])));
        world.handle("q", "", reject(false));
        world
    };
    flat(prepare, |world| {
        assert_eq!(world.listed(list("q", State::Dead)), "A1");
        assert_eq!(world.entries(list("q", State::Blocked)).len(), 1);
        assert_eq!(
            world.listed(with!(list("q", State::Unspecified), key: Some("A".into()))),
            "A2 A1"
        );
        let keys = ListKeysRequest {
            queue: "q".into(),
            state: State::Blocked.into(),
            ..Default::default()
        };
        assert_eq!(world.ask(keys).unwrap().keys.len(), 1);
    });
}

#[test]
fn loading_reads_no_message() {
    flat(
        |size| filled(queue("q", Order::PerKey), keyed(size, delayed("", 9.0))),
        |world| drop(Engine::load(&world.store)),
    );
}

#[test]
fn a_follower_reads_no_body() {
    let mut world = filled(
        queue("q", Order::BestEffort),
        vec![with!(message(""), body: vec![0; 100_000].into()); 2],
    );
    let done = commit(vec![on(&world.take(receive("q", 1))[0], complete())], vec![]);
    let calls = vec![numbered(1, 1, with!(done, then_receive: Some(receive("q", 1))).command())];
    world.store.bytes_read.set(0);
    world.engine.apply(&mut world.store, Batch { calls, ..Default::default() }, Replies::Skipped);
    assert!(world.counts("q") == "locked=1" && world.store.bytes_read.get() < 1000);
}

#[test]
fn no_stored_value_pins_the_buffer_that_a_request_came_in() {
    let buffer = bytes::Bytes::from(vec![1; 1000]);
    let mut world = filled(
        workflow("q", Order::Strict, vec![step("a"), wait_step("go", "", None)], vec![]),
        vec![],
    );
    world.send_one("q", with!(message(""), body: buffer.slice(..10)));
    let held = world.take_all("q").remove(0);
    let done = Complete {
        output: buffer.slice(..10),
        key_state: Some(buffer.slice(..10)),
        ..Default::default()
    };
    world.settle(&held, settlement::Action::Complete(done));
    world.publish(with!(note("", &[("type", "go")]), body: buffer.slice(..10)));
    assert!(buffer.is_unique());
}
