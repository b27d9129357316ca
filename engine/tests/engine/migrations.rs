//! Instances and a step list that changes under them.

use inorder_proto::v1::repair_request::Target;

use crate::kit::*;
use crate::with;

fn flow(names: &str) -> [QueueDefinition; 1] {
    let step = |name| if name == "go" { wait_step(name, "order", None) } else { step(name) };
    [workflow("w", Order::PerKey, names.split(' ').map(step).collect(), vec![])]
}

fn migrate(target: Target, renames: &[(&str, &str)]) -> RepairRequest {
    with!(repair("w", RepairAction::Migrate, target), renames: properties(renames))
}

/// Instance 1 has done `a`, and is ready at `b`.
fn half_way(then: &str) -> World {
    let mut world = World::new(flow("a b c"));
    world.send("w", "A1");
    world.handle("w", "A1", output(bytes("of a")));
    world.define(flow(then)).unwrap();
    world
}

#[test]
fn an_instance_at_a_renamed_step_is_seen_and_moves_with_its_outputs() {
    let mut world = half_way("first second c");
    assert_eq!(world.info("w").retired_steps, [("a".into(), 0), ("b".into(), 1)].into());
    let why = world.ask(ExplainRequest { queue: "w".into(), id: 1 }).unwrap();
    assert!(why.explanation.contains("no longer has") && why.entry.unwrap().step_retired);
    assert_eq!(why.remedies[0].kind, Some(remedy::Kind::Repair(RepairAction::Migrate.into())));
    assert_eq!(world.repair(migrate(Target::All(true), &[])), [1]);
    assert!(world.last.woken.contains(&"w".into()) && world.info("w").retired_steps.is_empty());
    let progress = world.handle("w", "A1", complete()).progress.unwrap();
    assert_eq!(
        (progress.step.as_str(), progress.outputs),
        ("second", [("first".into(), bytes("of a"))].into())
    );
    assert_eq!(world.drain("w"), "A1:c");
}

#[test]
fn a_migration_guesses_no_step_and_never_repeats_or_skips_one() {
    for then in ["b a c", "a c b", "a c", "a check x c", "new a x c"] {
        let mut world = half_way(then);
        world.refuses(migrate(Target::Id(1), &[]), Code::FailedPrecondition, "NOT_MIGRATABLE");
        assert_eq!(world.call(migrate(Target::All(true), &[])).unwrap().kept_ids, [1]);
        assert_eq!(world.drain("w"), "A1:b A1:c");
    }
    let mut world = half_way("new a x c");
    world.refuses(
        migrate(Target::Id(1), &[("b", "typo")]),
        Code::InvalidArgument,
        "INVALID_ARGUMENT",
    );
    world.repair(migrate(Target::Id(1), &[("b", "x")]));
    assert_eq!(world.drain("w"), "A1:x A1:c");
}

#[test]
fn a_wait_that_is_added_while_many_are_in_line_misses_no_notification() {
    let mut world = World::alone(flow("a"));
    let trigger = |number: u32| note(&format!("A{number}"), &[("order", &number.to_string())]);
    let ids = world.send_all("w", (0..3000).map(trigger).collect());
    world.repair(repair("w", RepairAction::DeadLetter, Target::Id(ids[2998])));
    world.define(flow("go a")).unwrap();
    for number in [2999, 2998] {
        let request = publish(vec![note("", &[("type", "go"), ("order", &number.to_string())])]);
        let mut answers = std::iter::repeat_with(|| world.call(request.clone())).take(20);
        let taken = answers.find(|it| !it.as_ref().is_err_and(|it| it.reason == "STEPS_CHANGING"));
        assert_eq!(taken.unwrap().unwrap().results[0].receipts[0].id, ids[number]);
    }
}

#[test]
fn an_instance_that_is_moved_past_the_first_step_keeps_its_list() {
    let mut world = World::new(flow("a"));
    world.send("w", "A1");
    let held = world.expect("w", "A1");
    world.define(flow("x a")).unwrap();
    world.repair(migrate(Target::Id(1), &[]));
    world.settle(&held, release());
    world.repair(repair("w", RepairAction::DeadLetter, Target::Id(1)));
    world.define(flow("a")).unwrap();
    world.repair(repair("w", RepairAction::Redrive, Target::Id(1)));
    assert_eq!(world.drain("w"), "A1:a");
}

#[test]
fn a_rename_leaves_alone_a_list_that_already_had_the_new_name() {
    let mut world = half_way("a b c d");
    assert_eq!(world.repair(migrate(Target::All(true), &[("older", "b")])), [1]);
    assert_eq!(world.drain("w"), "A1:b A1:c A1:d");
}
