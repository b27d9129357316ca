//! Purges, and repairs of exactly what was shown.

use inorder_proto::v1::repair_request::Target;

use crate::kit::*;
use crate::with;

fn purge(target: Target) -> RepairRequest {
    repair("q", RepairAction::Purge, target)
}

#[test]
fn a_purge_takes_every_state_and_with_a_key_only_that_key() {
    for order in [Order::BestEffort, Order::PerKey, Order::Strict] {
        let mut world =
            World::new([with!(queue("q", order), on_exhausted: OnExhausted::Block.into())]);
        world.send("q", "A1 A2 B1 A3");
        world.send_all("q", vec![delayed("A4", 50.0), delayed("B2", 50.0)]);
        world.handle("q", "A1", reject(true));
        let locked = world.take(receive("q", 1)).remove(0);
        let request = purge(Target::Key(locked.message.as_ref().unwrap().key.clone()));
        let preview = world.ask(request.clone()).unwrap();
        assert_eq!(world.call(request).unwrap(), preview);
        assert_eq!((preview.ids.len(), preview.cancelled_ids), (4, vec![locked.id]));
        world.settle(&locked, release());
        assert_eq!(world.listed(list("q", State::Unspecified)), "B1 B2");
        world.handle("q", "B1", reject(false));
        world.repair(purge(Target::All(true)));
        assert_eq!(world.queues().stored_bytes, 0);
    }
}

#[test]
fn between_the_steps_of_a_purge_no_message_passes_a_purged_one_and_later_ones_are_spared() {
    let mut world = World::new([queue("q", Order::PerKey)]);
    world.send_all("q", (0..1000).map(|number| message(&format!("A{number}"))).collect());
    let mut request = purge(Target::All(true));
    for number in 0.. {
        request.page_token = world.call(request.clone()).unwrap().next_page_token;
        world.send("q", "Alater");
        if request.page_token.is_empty() {
            break;
        }
        world.handle("q", &format!("A{number}"), complete());
    }
    assert_eq!(world.drain("q"), "Alater Alater Alater Alater");
}

#[test]
fn a_purge_never_skips_on_failure_steps_and_a_discard_says_that_it_does() {
    let mut world =
        World::new([workflow("q", Order::PerKey, vec![step("a"), step("b")], vec![step("undo")])]);
    let ids = world.send("q", "A1 B1 C1");
    world.take(receive("q", 2)).iter().for_each(|delivery| world.settle(delivery, complete()));
    let dead = world.call(repair("q", RepairAction::DeadLetter, Target::Id(ids[1]))).unwrap();
    assert!(dead.skipped_on_failure_ids == [ids[1]] && world.get("q", ids[1]).on_failure_pending);
    let purged = world.call(purge(Target::All(true))).unwrap();
    assert_eq!(
        (purged.ids.len(), purged.cancelled_ids, purged.kept_ids),
        (2, vec![ids[0]], vec![ids[1]])
    );
    assert_eq!(world.drain("q"), "A1:undo");
}

#[test]
fn a_repair_of_what_was_shown_leaves_what_has_changed_since() {
    let mut world = World::new([queue("q", Order::PerKey)]);
    let ids = world.send("q", "A1 B1 C1");
    world.take(receive("q", 2)).iter().for_each(|delivery| world.settle(delivery, reject(false)));
    let shown = world.ask(repair("q", RepairAction::DeadLetter, Target::All(true))).unwrap().ids;
    world.handle("q", "C1", reject(false));
    world.repair(repair("q", RepairAction::Retry, Target::Id(ids[0])));
    let stale = with!(repair("q", RepairAction::DeadLetter, Target::Id(ids[0])), state: State::Blocked.into());
    world.refuses(stale, Code::FailedPrecondition, "WRONG_STATE");
    let done = world
        .call(repair("q", RepairAction::DeadLetter, Target::Listed(Ids { ids: shown })))
        .unwrap();
    assert_eq!((done.ids, done.kept_ids), (vec![ids[1]], vec![ids[0]]));
    assert_eq!(world.counts("q"), "ready=1 blocked=1 dead=1");
}
