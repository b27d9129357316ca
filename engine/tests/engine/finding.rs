//! Find, with an index and without.

use crate::kit::*;
use crate::with;

fn indexed(order: Order) -> QueueDefinition {
    with!(queue("q", order), index_by: vec!["order".into(), "shop".into()], history: history(1e6, false))
}

fn orders(count: usize) -> Vec<Message> {
    let one = |n: usize| {
        let sent = note("", &[("order", &n.to_string()), ("shop", "s"), ("other", &n.to_string())]);
        with!(sent, key: format!("k{n}"), dedup_id: format!("d{n}"))
    };
    (0..count).map(one).collect()
}

#[test]
fn it_finds_waiting_dead_and_finished_messages_by_all_that_is_asked() {
    for order in [Order::BestEffort, Order::PerKey, Order::Strict] {
        let mut world = World::new([indexed(order)]);
        let ids = world.send_all("q", orders(3));
        world.handle("q", "", complete());
        world.handle("q", "", reject(true));
        for (n, id) in ids.iter().enumerate() {
            let (text, any) = (n.to_string(), find("q", &[]));
            assert_eq!(
                world.found(find("q", &[("order", &text), ("shop", "s")])),
                (vec![*id], false)
            );
            assert_eq!(world.found(with!(any.clone(), key: format!("k{n}"))), (vec![*id], false));
            assert_eq!(world.found(with!(any, dedup_id: format!("d{n}"))), (vec![*id], false));
            assert_eq!(world.found(find("q", &[("other", &text)])), (vec![*id], true));
        }
        assert_eq!(world.found(with!(find("q", &[("shop", "s")]), page_size: 1)).0, ids);
        assert_eq!(world.found(with!(find("q", &[("order", "1")]), key: "k2".into())).0, [0; 0]);
        assert_eq!(world.ask(find("q", &[])).unwrap_err().reason, "INVALID_ARGUMENT");
    }
}

#[test]
fn it_costs_the_same_however_many_are_stored() {
    let costs = [200, 3000].map(|count| {
        let mut world = World::alone([indexed(Order::BestEffort)]);
        world.send_all("q", orders(count));
        world.store.operations.set(0);
        assert_eq!(world.found(find("q", &[("order", "77"), ("shop", "s")])).0, [78]);
        world.store.operations.get()
    });
    assert_eq!(costs[0], costs[1]);
}

#[test]
fn an_index_that_comes_later_covers_what_is_stored_in_bounded_steps_and_misses_nothing_meanwhile() {
    let mut world = World::new([queue("q", Order::BestEffort)]);
    let (ids, plain) = (world.send_all("q", orders(1500)), world.info("q").stored_bytes);
    world.define([indexed(Order::BestEffort)]).unwrap();
    let (last, mut batches) = (find("q", &[("order", "1499")]), 0);
    while world.info("q").indexing {
        assert_eq!(world.found(last.clone()), (vec![ids[1499]], true));
        world.elect();
        batches += 1;
    }
    assert_eq!((batches, world.found(last)), (6, (vec![ids[1499]], false)));
    world.define([queue("q", Order::BestEffort)]).unwrap();
    world.pass(0.0);
    assert_eq!(world.info("q").stored_bytes, plain);
}
