//! The quota bounds all that is stored, and there is always a way out from under it.

use inorder_proto::v1::delete_key_states_request::Target;

use crate::kit::*;
use crate::with;

const KIB: usize = 1024;
const QUOTA: u64 = 1 << 20;

fn limited(queues: impl IntoIterator<Item = QueueDefinition>) -> World {
    let mut world = World::alone([]);
    world.call(apply(queues, QUOTA)).unwrap();
    world
}

fn keyed(count: usize) -> Vec<Message> {
    (0..count).map(|key| with!(message("x"), key: format!("{key:03}"))).collect()
}

fn delete(queue: &str, target: Target) -> DeleteKeyStatesRequest {
    DeleteKeyStatesRequest { queue: queue.into(), target: Some(target), ..Default::default() }
}

#[test]
fn key_state_stops_near_the_quota_and_the_refusal_leads_to_its_deletion() {
    let mut world = limited([queue("q", Order::PerKey)]);
    world.send_all("q", keyed(192));
    let (held, large) = (world.take_all("q"), || key_state(vec![0; 256 * KIB].into()));
    let refused = held.iter().filter(|delivery| world.try_settle(delivery, large()).full).count();
    assert_eq!(refused, 187);
    assert!(world.queues().stored_bytes < QUOTA + QUOTA / 2);
    world.refuses(
        commit(vec![on(&held[5], large())], vec![]),
        Code::ResourceExhausted,
        "QUOTA_EXCEEDED",
    );
    held[6..].iter().for_each(|delivery| world.settle(delivery, complete()));

    let said = world.refuses(send("q", keyed(1)), Code::ResourceExhausted, "QUOTA_EXCEEDED");
    assert!(said.contains("\"q\"") && said.contains("keys with key state: 5"), "{said}");
    assert_eq!(world.call(delete("q", Target::Key("000".into()))).unwrap().keys, 1);
    world.settle(&held[5], large());
    let deleted = world.call(delete("q", Target::All(true))).unwrap();
    assert_eq!((deleted.keys, deleted.size_bytes), (5, 5 * 256 * KIB as u64));
    assert_eq!(world.queues().stored_bytes, 0);
}

#[test]
fn key_state_is_listed_and_deleted_in_pages() {
    let mut world = World::alone([queue("q", Order::PerKey)]);
    world.send_all("q", keyed(300));
    world
        .take_all("q")
        .iter()
        .for_each(|delivery| world.settle(delivery, key_state(bytes("state"))));
    let mut request =
        ListKeyStatesRequest { queue: "q".into(), page_size: 70, ..Default::default() };
    let one = world.ask(with!(request.clone(), key: Some("007".into()))).unwrap().key_states;
    assert_eq!(one, [KeyState { key: "007".into(), size_bytes: 5, state: bytes("state") }]);
    let mut keys = Vec::new();
    for _ in 0..5 {
        let page = world.ask(request.clone()).unwrap();
        keys.extend(page.key_states.into_iter().map(|state| state.key));
        request.page_token = page.next_page_token;
    }
    assert!(
        request.page_token.is_empty()
            && keys.into_iter().eq(keyed(300).into_iter().map(|it| it.key))
    );
    let first = world.call(delete("q", Target::All(true))).unwrap();
    let second = world
        .call(with!(delete("q", Target::All(true)), page_token: first.next_page_token))
        .unwrap();
    assert_eq!((first.keys, second.keys, world.info("q").key_states), (256, 44, 0));
}

#[test]
fn outputs_stay_near_the_quota_while_every_instance_finishes_and_history_gives_way() {
    let mut world = limited([workflow("w", Order::PerKey, vec![step("a"), step("b")], vec![])]);
    let ids = world.send_all("w", keyed(192));
    let at = |step: &str| with!(receive("w", 1), steps: vec![step.into()]);
    // The worker would rather begin an instance than finish one.
    while let Some(delivery) = world.take(at("a")).pop().or_else(|| world.take(at("b")).pop()) {
        world.settle(&delivery, output(vec![0; 128 * KIB].into()));
        assert!(world.queues().stored_bytes < 3 * QUOTA);
    }
    assert_eq!((world.count("w").total, world.info("w").completed_total), (0, 192));
    world.send_one("w", with!(message("A1"), body: vec![0; 512 * KIB].into()));
    assert!(world.find("w", ids[0]).is_none() && world.find("w", ids[191]).is_some());
}

#[test]
fn at_the_quota_a_pipeline_drains_and_waiting_instances_are_notified() {
    let flow = workflow("w", Order::Strict, vec![wait_step("go", "", None), step("a")], vec![]);
    let mut world = limited([queue("in", Order::Strict), queue("out", Order::Strict), flow]);
    world.send("w", "waits");
    let sized = |bytes| vec![with!(message(""), body: vec![0; bytes].into())];
    while world.call(send("in", sized(10 * KIB))).is_ok() {}
    while world.call(send("in", sized(0))).is_ok() {}
    assert_eq!(world.publish(note("", &[("type", "go")])).len(), 1);
    while let Some(delivery) = world.take(receive("in", 1)).pop() {
        let messages = sized(delivery.message.as_ref().unwrap().body.len() + KIB);
        world
            .call(commit(
                vec![on(&delivery, complete())],
                vec![SendBatch { queue: "out".into(), messages }],
            ))
            .unwrap();
    }
    world.refuses(send("in", sized(0)), Code::ResourceExhausted, "QUOTA_EXCEEDED");
}

#[test]
fn answers_count_until_they_expire_and_the_refusal_says_so() {
    let mut world = limited([queue("q", Order::Strict)]);
    for number in 0..2000 {
        world.call(with!(settle(vec![]), request_id: format!("{number:0256}"))).unwrap();
    }
    let said = world.refuses(send("q", keyed(1)), Code::ResourceExhausted, "QUOTA_EXCEEDED");
    assert!(said.contains("answers to recent calls") && !said.contains("\"q\""), "{said}");
    world.pass(120.0);
    world.send_one("q", with!(message(""), body: vec![0; 900 * KIB].into()));
}

#[test]
fn an_answer_that_gives_way_to_its_own_successor_is_counted_once() {
    let mut world = limited([queue("q", Order::Strict)]);
    let named = |name: u32| with!(send("q", keyed(1)), request_id: format!("{name:0256}"));
    (0..600).for_each(|name| drop(world.call_in(name.into(), 1, named(name)).unwrap()));
    let quota = world.queues().stored_bytes / 3;
    world.call(apply([queue("q", Order::Strict)], quota)).unwrap();
    world.skip(700.0);
    for name in 590..600 {
        world.call_in(name.into(), 2, named(name)).unwrap();
    }
    world.skip(700.0);
    (0..9).for_each(|_| world.tick());
    assert_eq!(world.queues().stored_bytes, world.info("q").stored_bytes);
}

#[test]
fn past_the_ceiling_the_instances_that_hold_the_outputs_can_always_finish() {
    let steps = vec![step("a"), wait_step("go", "order", None), step("b")];
    let mut world =
        limited([workflow("w", Order::PerKey, steps, vec![]), queue("out", Order::Strict)]);
    let with_order = |it: Message| with!(it.clone(), properties: properties(&[("order", &it.key), ("type", "go")]));
    world.send_all("w", keyed(30).into_iter().map(with_order).collect());
    let committed = |world: &mut World, delivery: &Delivery, action, sends| {
        world.call(commit(vec![on(delivery, action)], sends)).unwrap();
    };
    for _ in 0..5 {
        let mut begun = Vec::new();
        while let Some(delivery) = world.take(receive("w", 1)).pop() {
            committed(&mut world, &delivery, output(vec![0; 100 * KIB].into()), vec![]);
            begun.extend(delivery.message);
        }
        begun.into_iter().for_each(|trigger| assert_eq!(world.publish(trigger).len(), 1));
        let last_step = with!(receive("w", 30), steps: vec!["b".into()]);
        for delivery in world.take(last_step.clone()) {
            committed(&mut world, &delivery, abandon_for(0.0), vec![]);
        }
        for delivery in world.take(last_step) {
            committed(&mut world, &delivery, complete(), vec![send_batch("out", "done")]);
        }
        world.pass(0.0);
        assert!(world.count("w").total == 0 || world.available(receive("w", 1)) > Some(0));
    }
    assert_eq!((world.count("w").total, world.count("out").total), (0, 30));
}

#[test]
fn on_a_nearly_full_volume_outputs_stop_growing_whatever_the_quota() {
    let flow = |name, steps: &[&str]| {
        workflow(name, Order::PerKey, steps.iter().copied().map(step).collect(), vec![])
    };
    let mut world = World::new([flow("short", &["a"]), flow("long", &["a", "b"])]);
    world.send_all("short", keyed(50));
    world.send_all("long", keyed(3));
    world.disk_full = true;
    let large = || output(vec![0; 100 * KIB].into());
    for _ in 0..50 {
        world.handle("short", "x", large());
        assert_eq!(world.engine.next_due(), Some(0));
        world.tick();
        assert!(world.queues().stored_bytes < 50 * KIB as u64);
    }
    world.handle("long", "x", large());
    let first_step = with!(receive("long", 9), steps: vec!["a".into()]);
    assert_eq!(world.take(first_step.clone()), []);
    world.disk_full = false;
    world.tick();
    assert!(world.last.woken.contains(&"long".into()));
    assert_eq!(world.take(first_step).len(), 2);
}
