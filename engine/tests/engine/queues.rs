//! Deduplication, schedules, ttl, capacity, Cancel and pausing.

use inorder_proto::v1::repair_request::Target;
use prost_types::Timestamp;

use crate::kit::*;
use crate::with;

fn at(text: &str, seconds: i64) -> Message {
    let time = Timestamp { seconds: (EPOCH / SECOND) as i64 + seconds, nanos: 0 };
    with!(message(text), schedule: Some(message::Schedule::DeliverTime(time)))
}

fn lasting(text: &str, ttl: f64) -> Message {
    with!(message(text), ttl: seconds(ttl))
}

fn sized(size: usize) -> Message {
    with!(message(""), body: vec![0; size].into())
}

#[test]
fn a_delivery_carries_the_message_but_not_its_timers() {
    let mut world = World::new([queue("q", Order::PerKey)]);
    world.skip(7.0);
    let sent =
        with!(note("A1", &[("traceparent", "00-1")]), dedup_id: "d".into(), ttl: seconds(9.0));
    let id = world.send_one("q", sent.clone());
    let delivery = world.take(with!(receive("q", 0), consumer: "me".into())).remove(0);
    let origin = delivery.message.clone().unwrap().origin;
    let delivered = Some(with!(sent.clone(), ttl: None, origin: origin));
    assert_eq!((delivery.queue.as_str(), delivery.id, delivery.message), ("q", id, delivered));
    assert_eq!(world.get("q", id).message, Some(sent));
    assert_eq!(delivery.enqueue_time.unwrap().seconds as u64, EPOCH / SECOND + 7);
    let entry = world.get("q", id);
    assert_eq!(
        (entry.consumer.as_str(), entry.due_time.unwrap().seconds as u64),
        ("me", EPOCH / SECOND + 67)
    );
}

#[test]
fn a_duplicate_inside_the_window_is_acknowledged_with_the_first_id_and_not_stored() {
    let mut world = World::new([
        with!(queue("q", Order::Strict), dedup_window: seconds(60.0)),
        queue("other", Order::Strict),
    ]);
    let same = |text| with!(message(text), dedup_id: "d".into());
    let receipts =
        world.call(send("q", vec![same("one"), message("two"), same("three")])).unwrap().receipts;
    assert_eq!(
        receipts.iter().map(|r| (r.id, r.duplicate)).collect::<Vec<_>>(),
        [(1, false), (2, false), (1, true)]
    );
    assert_eq!(world.drain("q"), "one two");
    world.pass(59.9);
    assert_eq!((world.send_one("q", same("four")), world.send_one("other", same("five"))), (1, 3));
    world.pass(0.1);
    world.send_one("q", same("six"));
    assert_eq!(world.drain("q"), "six");
}

#[test]
fn a_scheduled_message_joins_the_back_when_it_falls_due() {
    for order in [Order::BestEffort, Order::PerKey, Order::Strict] {
        let mut world = World::new([queue("q", order)]);
        world.send_all("q", vec![delayed("A1", 10.0), at("A2", 5), at("A3", -5), message("A4")]);
        assert_eq!(world.count("q").delayed, 2);
        world.pass(5.0);
        world.send("q", "A5");
        world.pass(5.0);
        assert_eq!(world.drain("q"), "A3 A4 A2 A5 A1");
    }
}

#[test]
fn messages_for_one_time_keep_their_order_though_the_two_clocks_jitter() {
    let mut world = World::new([queue("q", Order::Strict)]);
    for text in ["one", "two", "three"] {
        world.now.unix_micros += 300;
        world.send_one("q", at(text, 60));
    }
    world.pass(60.0);
    assert_eq!(world.drain("q"), "one two three");
}

#[test]
fn a_send_never_passes_a_scheduled_message_whose_timer_lags() {
    let mut world = World::alone([queue("q", Order::PerKey)]);
    world.send_all("q", vec![delayed("B", 1.0); 2000]);
    world.send_one("q", delayed("A1", 1.0));
    world.skip(2.0);
    world.send("q", "A2");
    assert!(world.count("q").delayed > 1000, "the timers must still lag");
    world.pass(0.0);
    assert_eq!(world.listed(with!(list("q", State::Unspecified), key: Some("A".into()))), "A1 A2");
}

#[test]
fn a_message_past_its_ttl_is_dead_lettered_wherever_it_stands_in_line() {
    let on_exhausted = OnExhausted::DeadLetter.into();
    let mut world = World::new([
        with!(queue("q", Order::PerKey), ttl: seconds(100.0), on_exhausted: on_exhausted),
    ]);
    let ids = world.send_all(
        "q",
        vec![lasting("A1", 5.0), lasting("A2", 500.0), lasting("A3", 5.0), message("A4")],
    );
    world.handle("q", "A1", abandon_for(50.0));
    world.pass(5.0);
    assert_eq!(
        (world.listed(list("q", State::Dead)).as_str(), world.counts("q").as_str()),
        ("A1 A3", "ready=1 waiting=1 dead=2")
    );
    assert!(world.get("q", ids[2]).last_error.contains("ttl"));
    world.pass(95.0);
    assert_eq!(world.counts("q"), "dead=4", "the queue's ttl wins where it is shorter");
}

#[test]
fn under_block_nothing_passes_a_message_that_failed_and_then_expired() {
    let failures: [fn(&mut World); 3] = [
        |world| drop(world.handle("q", "A1", abandon_for(50.0))),
        |world| drop(world.take(with!(receive("q", 2), lock_duration: seconds(1.0)))),
        |world| {
            world.handle("q", "A1", reject(false));
            world.repair(repair("q", RepairAction::Retry, Target::All(true)));
        },
    ];
    for fail in failures {
        let mut world = World::new([queue("q", Order::PerKey)]);
        let id = world.send_all("q", vec![lasting("A1", 5.0), message("A2"), message("B1")])[0];
        fail(&mut world);
        world.pass(100.0);
        assert_eq!(world.drain("q"), "B1");
        assert_eq!(world.counts("q"), "waiting=1 blocked=1");
        assert!(world.get("q", id).last_error.starts_with("Expired"));
        world.repair(repair("q", RepairAction::Retry, Target::Id(id)));
        assert_eq!(world.drain("q"), "A1 A2");
    }
}

#[test]
fn a_ttl_counts_from_when_the_message_falls_due() {
    let mut world = World::new([queue("q", Order::BestEffort)]);
    world.send_one("q", with!(delayed("one", 10.0), ttl: seconds(5.0)));
    world.pass(14.9);
    assert_eq!(world.counts("q"), "ready=1");
    world.pass(0.1);
    assert_eq!(world.counts("q"), "dead=1");
}

#[test]
fn a_ttl_spares_the_locked_and_the_blocked() {
    let mut world = World::new([with!(queue("q", Order::PerKey), ttl: seconds(5.0))]);
    world.send("q", "A1 B1 C1");
    let held = world.take_all("q");
    world.settle(&held[2], reject(false));
    world.pass(30.0);
    world.settle(&held[0], complete());
    world.settle(&held[1], release());
    assert_eq!(world.counts("q"), "blocked=1 dead=1");
    world.repair(repair("q", RepairAction::Retry, Target::All(true)));
    assert_eq!(world.drain("q"), "C1");
}

#[test]
fn an_expired_message_is_never_delivered_while_its_timer_lags() {
    for order in [Order::BestEffort, Order::Strict] {
        let mut world = World::alone([queue("q", order)]);
        world.send("q", "first");
        world.send_all("q", vec![lasting("stale", 1.0); 3000]);
        world.send("q", "last");
        world.skip(2.0);
        let mut taken = world.take(with!(receive("q", 9), max_per_key: 9));
        assert!(world.count("q").dead < 3000, "the timers must still lag");
        world.pass(0.0);
        world.settle(&taken[0], complete());
        taken.extend(world.take_all("q"));
        assert_eq!(texts(&taken), "first last");
    }
}

#[test]
fn max_messages_bounds_the_total_and_refuses_a_send_whole() {
    let mut world = World::new([with!(queue("q", Order::BestEffort), max_messages: 3)]);
    let known = with!(message("one"), dedup_id: "d".into());
    world.send_all("q", vec![known.clone(), delayed("later", 9.0)]);
    world.refuses(send("q", vec![message("x"); 2]), Code::ResourceExhausted, "QUEUE_FULL");
    world.send("q", "two");
    assert_eq!(world.send_one("q", known), 1, "a duplicate needs no room");
    world.handle("q", "one", reject(true));
    world.send("q", "three");
    let taken = world.expect("q", "two");
    world.call(commit(vec![on(&taken, complete())], vec![send_batch("q", "four")])).unwrap();
    assert_eq!(world.counts("q"), "ready=2 delayed=1 dead=1");
}

#[test]
fn max_size_bounds_the_bytes_of_messages_dead_letters_included() {
    let mut world = World::new([with!(queue("q", Order::BestEffort), max_bytes: 1000)]);
    world.send_all("q", vec![sized(600), sized(400)]);
    let held = world.take_all("q");
    world.settle(&held[0], reject(true));
    world.refuses(send("q", vec![sized(1)]), Code::ResourceExhausted, "QUEUE_FULL");
    world.settle(&held[1], complete());
    world.send_one("q", sized(400));
}

#[test]
fn at_the_quota_or_on_a_full_disk_sends_are_refused_and_consuming_goes_on() {
    for reason in ["QUOTA_EXCEEDED", "DISK_FULL"] {
        let flow = with!(workflow("w", Order::Strict, vec![step("a"), step("b")], vec![]), filter: filter(&[("t", "w")]));
        let mut world = World::new([flow.clone()]);
        world.send("w", "one");
        world.disk_full = reason == "DISK_FULL";
        world
            .call(apply([flow], if world.disk_full { 0 } else { world.queues().stored_bytes }))
            .unwrap();
        world.refuses(send("w", vec![message("x")]), Code::ResourceExhausted, reason);
        world.refuses(publish(vec![note("x", &[("t", "w")])]), Code::ResourceExhausted, reason);
        world.refuses(subscribe("s", &[]), Code::ResourceExhausted, reason);
        world.handle("w", "one", output(vec![0; 5000].into()));
        world.handle("w", "one", complete());
    }
}

#[test]
fn the_quota_counts_dead_letters_history_key_state_and_dedup_ids_until_they_go() {
    let mut world = World::new([workflow("w", Order::PerKey, vec![step("run")], vec![])]);
    let ids = world.send_all("w", vec![message("A1"), with!(message("B1"), dedup_id: "d".into())]);
    world.handle("w", "A1", key_state(vec![0; 1000].into()));
    world.handle("w", "B1", reject(true));
    let mut stored = vec![world.queues().stored_bytes];
    for id in ids {
        world.repair(repair("w", RepairAction::Discard, Target::Id(id)));
        stored.push(world.queues().stored_bytes);
    }
    world.pass(600.0);
    world.tick();
    stored.push(world.queues().stored_bytes);
    assert!(stored.is_sorted_by(|before, after| before > after) && stored[3] > 1000, "{stored:?}");
    let id = world.send_one("w", message("A2"));
    world.handle("w", "A2", key_state(bytes("")));
    world.repair(repair("w", RepairAction::Discard, Target::Id(id)));
    assert_eq!(world.queues().stored_bytes, 0);
}

#[test]
fn cancel_withdraws_a_message_from_anywhere_in_its_line() {
    let mut world = World::new([queue("q", Order::Strict)]);
    let mut ids = world.send("q", "a b c d e");
    ids.push(world.send_one("q", delayed("f", 1.0)));
    for id in [ids[2], ids[0], ids[4], ids[5]] {
        world.call(cancel("q", id)).unwrap();
        assert_eq!((world.find("q", id), &world.last.ended[..]), (None, &[id][..]));
    }
    world.refuses(cancel("q", ids[0]), Code::NotFound, "MESSAGE_NOT_FOUND");
    world.send("q", "g");
    world.pass(1.0);
    assert_eq!(world.drain("q"), "b d g");
}

#[test]
fn a_locked_message_is_withdrawn_when_its_lock_ends() {
    for ending in [Some(abandon("x")), Some(release()), Some(reject(false)), Some(complete()), None]
    {
        let mut world = World::new([queue("q", Order::Strict)]);
        let ids = world.send("q", "one two");
        let held = world.expect("q", "one");
        assert!(!world.try_settle(&held, renew(None)).cancel_requested);
        world.call(cancel("q", ids[0])).unwrap();
        world.expect_nothing("q");
        assert!(world.try_settle(&held, renew(None)).cancel_requested);
        match ending {
            Some(action) => world.settle(&held, action),
            None => world.pass(60.0),
        }
        assert_eq!((world.drain("q").as_str(), world.counts("q").as_str()), ("two", ""));
    }
}

#[test]
fn a_paused_queue_takes_sends_and_settlements_and_delivers_nothing() {
    for scope in ["q", ""] {
        let mut world = World::new([queue("q", Order::BestEffort)]);
        world.send("q", "one");
        let held = world.expect("q", "one");
        world.pause(scope, true);
        world.send("q", "two");
        world.settle(&held, complete());
        world.expect_nothing("q");
        assert_eq!(
            (world.info("q").paused, world.info("q").runnable, world.engine.is_paused()),
            (true, 0, scope.is_empty())
        );
        world.pause(scope, false);
        assert_eq!(world.last.woken, ["q".into()]);
        assert_eq!(world.drain("q"), "two");
    }
}

#[test]
fn an_idle_engine_asks_for_no_batch() {
    let mut world = World::new([with!(queue("q", Order::PerKey), ttl: seconds(5.0))]);
    let request =
        with!(send("q", vec![with!(message("A1"), dedup_id: "d".into())]), request_id: "r".into());
    world.call_in(1, 1, request).unwrap();
    world.drain("q");
    assert_eq!(
        (world.next_due(), world.available(with!(receive("q", 1), wait: seconds(60.0)))),
        (None, Some(0))
    );
}
