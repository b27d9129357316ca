//! Stored bytes are an API. If this changes, old data and old replicas must be provided for.

use std::collections::BTreeSet;

use bytes::Bytes;
use inorder_engine::Key;

use crate::kit::*;
use crate::wide::NEWS;
use crate::with;

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn lines(entries: &[(Key, Bytes)]) -> String {
    let lines = entries.iter().map(|(key, value)| format!("{} ={}", hex(key), hex(value)));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn every_kind_of_key_and_record_keeps_its_bytes() {
    let steps = vec![step("a"), wait_step("go", "order", seconds(100.0))];
    let queues = [
        with!(queue("q", Order::PerKey), ttl: seconds(900.0)),
        workflow("w", Order::Strict, steps, vec![step("undo")]),
        workflow(
            "p",
            Order::Strict,
            vec![undone("a"), parallel("all", vec![undone("b"), step("c")])],
            vec![],
        ),
        with!(
            queue("g", Order::BestEffort),
            groups: groups(0, rate(9, 1.0)),
            rate: rate(9, 1.0),
            priority_by: "priority".into(),
            index_by: vec!["tenant".into()],
            history: history(60.0, false),
        ),
    ];
    let mut world = World::new([]);
    world.call(with_schedules(apply(queues, 0), vec![schedule("tick", "g")])).unwrap();
    world.skip(1.0);
    world.call(with!(subscribe("s", &[("type", "go")]), idle_timeout: seconds(60.0))).unwrap();
    world.send("q", "A1 B1 C1 A2 A3 A4");
    world.send_one("q", with!(delayed("D1", 5.0), dedup_id: "d".into()));
    world.handle("q", "A1", key_state(bytes("state")));
    world.handle("q", "B1", reject(true));
    world.handle("q", "C1", reject(false));
    world.call_in(1, 1, with!(receive("q", 2), max_per_key: 2, request_id: "r".into())).unwrap();
    world.send_all("w", vec![note("one", &[("order", "7")]), note("two", &[("order", "8")])]);
    world.publish(with!(note("yes", &[("type", "go"), ("order", "7")]), dedup_id: "n".into()));
    world.handle("w", "one", output(bytes("out")));
    world.handle("w", "two", complete());
    let cancelled = world.send_one("q", with!(message("E1"), dedup_id: "e".into()));
    world.call(cancel("q", cancelled)).unwrap();
    world.send("q", "F1");
    world.handle("q", "F1", renew_after_working(1.0));
    world.call_in(2, 1, cancel("q", 99)).unwrap_err();
    world.send("p", "parent");
    world.work("p", "a", set(&[("order", "9")]));
    let children =
        vec![SendBatch { queue: "w".into(), messages: vec![note("child", &[("order", "9")])] }];
    world.work("p", "b", settlement::Action::Complete(Complete { children, ..Default::default() }));
    let ids = world.send_all("g", vec![note("g", &[("tenant", "t"), ("priority", "3")]); 2]);
    world.handle("g", "g", reject(false));
    world.handle("g", "g", complete());
    world.repair(correct("g", ids[0], Some("h"), &[]));
    world.log(numbered(0, 0, schedule_due("tick", &[1]))).unwrap();
    let time = prost_types::Timestamp { seconds: 1_900_000_000, nanos: 0 };
    world.send_one("g", with!(message("i"), schedule: Some(message::Schedule::DeliverTime(time))));

    let entries = world.store.entries();
    let tags: BTreeSet<u8> = entries.iter().map(|(key, _)| key[0]).collect();
    assert!(tags.into_iter().eq(1..=29));
    insta::assert_snapshot!(lines(&entries));
}

#[test]
fn a_debt_keeps_its_bytes() {
    let mut world = World::new([]).with_crowd(512);
    world.publish(with!(note("today", NEWS), dedup_id: "d".into()));
    world.tick();
    let mut entries = world.store.entries();
    // The engine's record, the first tally and the debt.
    entries.dedup_by_key(|(key, _)| key[0]);
    entries.retain(|(key, _)| [1, 4, 30].contains(&key[0]));
    insta::assert_snapshot!(lines(&entries));
}
