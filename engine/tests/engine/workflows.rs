//! Steps, failure, cancellation and history.

use inorder_proto::v1::repair_request::Target;
use inorder_proto::v1::settlement::Action;

use crate::kit::*;
use crate::with;

fn steps(names: &str) -> Vec<Step> {
    names.split_whitespace().map(step).collect()
}

fn flow(names: &str, on_failure: &str) -> QueueDefinition {
    workflow("w", Order::PerKey, steps(names), steps(on_failure))
}

fn keeping(max_age: f64, max_instances: u64) -> QueueDefinition {
    let mut definition = flow("run", "");
    definition.workflow.as_mut().unwrap().history =
        Some(History { max_age: seconds(max_age), max_instances });
    definition
}

#[test]
fn an_instance_holds_its_key_through_steps_backoffs_delays_and_waits() {
    let list = vec![step("a"), delay_step("pause", 30.0), wait_step("go", "", None), step("b")];
    let mut world = World::new([workflow("w", Order::PerKey, list, vec![])]);
    world.send("w", "A1 A2");
    world.handle("w", "A1", abandon("boom"));
    world.expect_nothing("w");
    world.pass(1.25);
    assert_eq!(world.drain("w"), "A1:a");
    world.pass(1e6);
    assert_eq!(world.counts("w"), "waiting=1 delayed=1");
    world.publish(note("", &[("type", "go")]));
    assert_eq!(world.drain("w"), "A1:b A2:a");
    world.pass(29.9);
    world.expect_nothing("w");
    world.pass(0.1);
    assert_eq!(world.drain("w"), "A2:b");
}

#[test]
fn each_step_has_its_own_attempts_and_sees_the_outputs_before_it() {
    let list =
        vec![step("a"), with!(step("b"), max_attempts: Some(2), lock_duration: seconds(5.0))];
    let mut world = World::new([workflow("w", Order::Strict, list, vec![])]);
    let id = world.send_one("w", message("one"));
    world.handle("w", "one", abandon_for(0.0));
    world.handle("w", "one", output(bytes("from a")));
    assert_eq!(world.last.events[0].step, Some("a".into()));
    let b = world.handle("w", "one", abandon_for(0.0));
    assert_eq!(
        (b.attempt, b.max_attempts, b.lock_duration, b.last_error.as_str()),
        (1, 2, seconds(5.0), "")
    );
    assert_eq!(b.progress.unwrap().outputs["a"], "from a");
    world.handle("w", "one", output(bytes("from b")));
    assert_eq!(world.last.ended, [id]);
    let entry = world.get("w", id);
    assert_eq!(entry.state(), State::Succeeded);
    assert_eq!(
        entry.progress.map(|progress| (progress.step, progress.outputs.len())),
        Some((String::new(), 2))
    );
}

#[test]
fn a_finished_step_never_runs_again_after_a_retry_or_a_redrive() {
    let mut world = World::new([flow("a b c", "")]);
    world.send("w", "A1 A2");
    world.handle("w", "A1", complete());
    world.handle("w", "A1", reject(false));
    world.repair(repair("w", RepairAction::Retry, Target::All(true)));
    assert_eq!(world.handle("w", "A1", reject(true)).progress.unwrap().step, "b");
    world.repair(repair("w", RepairAction::Redrive, Target::All(true)));
    assert_eq!(world.drain("w"), "A2:a A2:b A2:c A1:b A1:c");
}

#[test]
fn finish_skips_the_steps_that_remain() {
    let mut world = World::new([flow("a b", "undo")]);
    let ids = world.send("w", "A1");
    world.handle("w", "A1", Action::Complete(Complete { finish: true, ..Default::default() }));
    assert_eq!(
        (world.get("w", ids[0]).state(), world.info("w").completed_total),
        (State::Succeeded, 1)
    );
}

#[test]
fn a_worker_may_take_only_some_steps() {
    let mut world = World::new([flow("a b", "")]);
    world.send("w", "A1 B1 C1");
    let only = |names: &[&str]| with!(receive("w", 9), steps: names.iter().map(|name| name.to_string()).collect());
    assert_eq!(world.available(only(&["b"])), Some(0));
    let first = world.take_all("w");
    world
        .call(settle(vec![
            on(&first[0], release()),
            on(&first[1], complete()),
            on(&first[2], release()),
        ]))
        .unwrap();
    let second = world.take(only(&["b", "future"]));
    assert_eq!(texts(&second), "B1");
    world.settle(&second[0], release());
    assert_eq!(texts(&world.take_all("w")), "A1 B1 C1");
    world.refuses(only(&["misspelt"]), Code::InvalidArgument, "INVALID_ARGUMENT");
}

#[test]
fn an_instance_keeps_the_step_list_in_force_when_it_reached_the_head() {
    let mut world = World::new([flow("a b", "")]);
    let ids = world.send("w", "A1 A2");
    world.define([flow("x a", "")]).unwrap();
    assert_eq!(world.drain("w"), "A1:a A1:b A2:x A2:a");
    assert_eq!(
        ids.iter().map(|id| world.get("w", *id).progress.unwrap().revision).collect::<Vec<_>>(),
        [1, 2]
    );
}

#[test]
fn retry_settings_are_always_the_current_ones() {
    let mut world = World::new([flow("a b", "")]);
    world.send("w", "A1");
    let changed = workflow(
        "w",
        Order::PerKey,
        vec![step("new"), with!(step("a"), max_attempts: Some(2))],
        vec![],
    );
    world.define([with!(changed, max_attempts: 7)]).unwrap();
    assert_eq!(world.handle("w", "A1", complete()).max_attempts, 2);
    assert_eq!(world.expect("w", "A1").max_attempts, 7);
}

#[test]
fn an_exhausted_instance_runs_its_on_failure_steps_holding_its_key_and_ends_failed() {
    let mut world = World::new([with!(flow("a b", "undo tell"), max_attempts: 1)]);
    let ids = world.send("w", "A1 A2");
    world.handle("w", "A1", output(bytes("reserved")));
    world.handle("w", "A1", abandon("declined"));
    let progress = world.handle("w", "A1", complete()).progress.unwrap();
    assert_eq!(
        (&*progress.step, &*progress.failed_step, &*progress.failure),
        ("undo", "b", "declined")
    );
    assert_eq!(progress.outputs["a"], "reserved");
    assert_eq!(world.drain("w"), "A1:tell A2:a A2:b");
    assert_eq!(world.get("w", ids[0]).state(), State::Failed);
    world.refuses(cancel("w", ids[0]), Code::FailedPrecondition, "ALREADY_FINISHED");
}

#[test]
fn if_an_on_failure_step_is_exhausted_on_exhausted_applies() {
    let mut world = World::new([flow("a", "undo")]);
    let ids = world.send("w", "A1 A2");
    world.handle("w", "A1", reject(true));
    world.handle("w", "A1", reject(false));
    assert_eq!(world.counts("w"), "waiting=1 blocked=1");
    world.refuses(cancel("w", ids[0]), Code::FailedPrecondition, "ON_FAILURE_PENDING");
    world.repair(repair("w", RepairAction::Retry, Target::All(true)));
    assert_eq!(world.drain("w"), "A1:undo A2:a");
}

#[test]
fn only_a_started_instance_runs_its_on_failure_steps_when_cancelled() {
    let mut world = World::new([flow("a b", "undo")]);
    let ids = world.send("w", "A1 A2 B1");
    world.handle("w", "A1", complete());
    for id in ids.iter().chain(&ids) {
        world.call(cancel("w", *id)).unwrap();
    }
    assert_eq!(world.drain("w"), "A1:undo");
    assert_eq!(world.listed(list("w", State::Cancelled)), "A1 A2 B1");
}

#[test]
fn a_cancel_waits_for_the_lock_and_loses_to_the_last_step() {
    let mut world = World::new([flow("a b", "undo")]);
    let ids = world.send("w", "A1 B1");
    world.handle("w", "A1", complete());
    for held in world.take_all("w") {
        world.call(cancel("w", held.id)).unwrap();
        assert!(world.try_settle(&held, output(bytes("kept"))).cancel_requested);
    }
    assert_eq!(world.handle("w", "B1", complete()).progress.unwrap().outputs["a"], "kept");
    assert_eq!(
        (world.get("w", ids[0]).state(), world.get("w", ids[1]).state()),
        (State::Succeeded, State::Cancelled)
    );
}

#[test]
fn a_redriven_instance_that_is_cancelled_cleans_up_only_once_it_has_its_key() {
    let mut world = World::new([flow("a b", "undo")]);
    let ids = world.send("w", "A1 A2");
    world.handle("w", "A1", complete());
    world.repair(repair("w", RepairAction::DeadLetter, Target::Id(ids[0])));
    world.refuses(cancel("w", ids[0]), Code::FailedPrecondition, "ON_FAILURE_PENDING");
    world.repair(repair("w", RepairAction::Redrive, Target::Id(ids[0])));
    world.call(cancel("w", ids[0])).unwrap();
    assert_eq!(world.drain("w"), "A2:a A2:b A1:undo");
}

#[test]
fn a_ttl_spares_a_started_instance() {
    let mut world = World::new([with!(flow("a b", ""), ttl: seconds(5.0))]);
    world.send("w", "A1 A2 B1");
    world.handle("w", "A1", complete());
    world.pass(100.0);
    assert_eq!(
        (world.drain("w").as_str(), world.listed(list("w", State::Dead)).as_str()),
        ("A1:b", "A2 B1")
    );
}

#[test]
fn history_keeps_the_newest_instances_for_a_bounded_time() {
    let mut world = World::new([keeping(100.0, 3)]);
    for text in ["A1", "A2", "A3", "A4"] {
        world.send("w", text);
        world.drain("w");
        world.pass(10.0);
    }
    assert_eq!(
        (world.listed(list("w", State::Succeeded)).as_str(), world.counts("w").as_str()),
        ("A2 A3 A4", "")
    );
    world.pass(70.0);
    assert_eq!(world.listed(list("w", State::Succeeded)), "A3 A4");
    world.define([keeping(100.0, 1)]).unwrap();
    world.pass(0.0);
    assert_eq!(world.listed(list("w", State::Succeeded)), "A4");
}

#[test]
fn a_history_of_zero_keeps_none() {
    for definition in [keeping(0.0, 5), keeping(5.0, 0)] {
        let mut world = World::new([definition]);
        let ids = world.send("w", "A1");
        world.handle("w", "A1", output(bytes("out")));
        assert_eq!(
            (world.find("w", ids[0]), &world.last.ended, world.queues().stored_bytes),
            (None, &ids, 0)
        );
    }
}
