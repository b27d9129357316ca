//! A notification for very many subscriptions is stored over many batches, and nobody can tell.

use inorder_engine::limits::{COPIES_AT_ONCE_MAX, PAYMENTS_MAX};
use inorder_proto::internal::v1::call::Command;
use inorder_proto::internal::v1::{Batch, reply};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::kit::*;
use crate::with;

pub const NEWS: &[(&str, &str)] = &[("type", "news")];

impl World {
    /// Gives it a crowd of subscriptions to the news, and then `sub/last`, which takes everything.
    pub fn with_crowd(mut self, crowd: usize) -> Self {
        let crowd = (0..crowd).map(|name| subscribe(&name.to_string(), NEWS));
        let calls = crowd.chain([subscribe("last", &[])]).map(|it| numbered(0, 0, it.command()));
        self.apply(Batch { calls: calls.collect(), ..Default::default() });
        self
    }
}

fn count_of(queue: &str) -> CountRequest {
    CountRequest { queue: queue.into() }
}

#[test]
fn each_batch_stores_a_bounded_share_of_the_copies_that_the_quota_already_counts() {
    let mut world = World::new([queue("q", Order::Strict)]).with_crowd(5 * PAYMENTS_MAX - 1);
    world.store.operations.set(0);
    let receipts = world.publish(note("today", NEWS));
    assert!(world.store.operations.get() < 20);
    assert!(receipts.iter().map(|it| it.id).eq(1..=5 * PAYMENTS_MAX as u64));
    world.pass(0.0);
    let notification = with!(note("tomorrow", NEWS), dedup_id: "d".into(), key: "k".into());
    world.publish(notification.clone());
    let stored_bytes = world.engine.stored_bytes();
    for left in (0..5).rev() {
        assert_eq!(world.next_due(), Some(0));
        world.elect();
        assert_eq!(world.last.events.len(), PAYMENTS_MAX);
        assert_eq!(world.engine.owed_copies(), left * PAYMENTS_MAX);
        assert_eq!(world.engine.stored_bytes(), stored_bytes);
    }
    assert!(world.publish(notification).iter().all(|it| it.duplicate));
    assert_eq!(world.next_due(), None);
    assert_eq!([world.drain("sub/0"), world.drain("sub/last")], ["today tomorrow"; 2]);
}

#[test]
fn a_read_waits_only_for_copies_that_it_would_show() {
    let mut world = World::new([queue("q", Order::Strict)]).with_crowd(3 * PAYMENTS_MAX);
    world.publish(note("today", NEWS));
    assert_eq!(world.wait_to_ask(count_of("q")), 0);
    assert_eq!(world.wait_to_ask(count_of("sub/0")), 1);
    assert_eq!(world.counts("sub/0"), "ready=1");
    assert_eq!(world.available(receive("sub/last", 1)), None);
    assert_eq!(world.wait_to_ask(ListSubscriptionsRequest::default()), 3);
    assert_eq!(world.available(receive("sub/last", 1)), Some(1));
}

#[test]
fn a_commit_receives_what_it_has_published() {
    let mut world = World::new([]).with_crowd(COPIES_AT_ONCE_MAX);
    let (notifications, then_receive) = (vec![note("today", NEWS)], Some(receive("sub/last", 1)));
    let request = CommitRequest { notifications, then_receive, ..Default::default() };
    assert_eq!(texts(&world.call(request).unwrap().deliveries), "today");
}

#[test]
fn a_refused_publish_owes_nothing() {
    let mut world = World::new([]).with_crowd(COPIES_AT_ONCE_MAX);
    let news = || note(&"x".repeat(1000), NEWS);
    world.call(apply([], world.engine.stored_bytes() + 1_000_000)).unwrap();
    world.refuses(publish(vec![news(), news()]), Code::ResourceExhausted, "QUOTA_EXCEEDED");
    assert_eq!(world.next_due(), None);
    world.publish(news());
    let refusal = world.call(publish(vec![message("narrow"), news()])).unwrap_err();
    assert_eq!(refusal.reason, "QUOTA_EXCEEDED");
    world.pass(0.0);
    assert_eq!([world.counts("sub/0"), world.counts("sub/last")], ["ready=1"; 2]);
}

#[test]
fn a_copy_that_is_dead_on_arrival_says_so_in_its_receipt() {
    let mut world = World::new([]).with_crowd(COPIES_AT_ONCE_MAX);
    let mut request = subscribe("large", &[]);
    request.filter.as_mut().unwrap().when = when(&["cents GT 5"]);
    world.call(request).unwrap();
    let mut deaths = |cents| {
        let receipts = world.publish(note(cents, &[NEWS[0], ("cents", cents)]));
        receipts.into_iter().filter(|it| it.queue == "sub/large").map(|it| it.dead).next()
    };
    assert_eq!(["9", "1", "many"].map(&mut deaths), [Some(false), None, Some(true)]);
    world.pass(0.0);
    assert_eq!(world.counts("sub/large"), "ready=1 dead=1");
}

#[test]
fn a_subscription_that_goes_idle_while_it_is_owed_a_copy_leaves_nothing_charged() {
    let [lazy, eager] = [false, true].map(|pays_first| {
        let mut world = World::new([]).with_crowd(3 * PAYMENTS_MAX);
        world.call(with!(subscribe("last", &[]), idle_timeout: seconds(1.0))).unwrap();
        world.publish(note("today", NEWS));
        if pays_first {
            world.pass(0.0);
        }
        world.skip(2.0);
        world.pass(0.0);
        world.engine.stored_bytes()
    });
    assert_eq!(lazy, eager);
}

#[test]
fn the_first_engine_version_owes_nothing() {
    let mut world = World::at_version(1, []).with_crowd(COPIES_AT_ONCE_MAX);
    world.publish(note("today", NEWS));
    assert_eq!((world.counts("sub/last").as_str(), world.next_due()), ("ready=1", None));
}

/// What callers have learnt of `sub/last`.
#[derive(Default)]
struct Known {
    ids: Vec<u64>,
    held: Vec<Delivery>,
}

impl Known {
    fn learn(&mut self, reply: &reply::Kind) {
        match reply {
            reply::Kind::Publish(PublishResponse { results }) => {
                self.ids.extend(results.iter().filter_map(|it| Some(it.receipts.last()?.id)));
            }
            reply::Kind::Receive(ReceiveResponse { deliveries })
            | reply::Kind::Settle(SettleResponse { deliveries, .. })
            | reply::Kind::Commit(CommitResponse { deliveries, .. }) => {
                self.held.extend(deliveries.iter().cloned());
            }
            _ => {}
        }
    }

    fn any_command(&mut self, random: &mut StdRng, text: &str) -> Command {
        let news = with!(
            note(text, NEWS),
            dedup_id: ["", "", "", "a", "b"].choose(random).unwrap().to_string(),
            schedule: seconds(1.5).map(message::Schedule::Delay).filter(|_| random.random_ratio(1, 5)),
            ttl: seconds(2.5).filter(|_| random.random_ratio(1, 5)),
        );
        let narrow = with!(news.clone(), properties: Default::default());
        let receive = with!(receive("sub/last", 3), max_per_key: 3, lock_duration: seconds(2.0));
        let settlements = Vec::from_iter(self.held.iter().map(|it| on(it, complete())));
        let then_receive = Some(receive.clone());
        match random.random_range(0..14) {
            0..4 => publish(vec![news]).command(),
            4 => publish(vec![news.clone(), narrow, news]).command(),
            5 => publish(vec![narrow]).command(),
            6 => send("sub/last", vec![narrow]).command(),
            7 => receive.command(),
            8 if !settlements.is_empty() => {
                self.held.clear();
                with!(settle(settlements), then_receive: then_receive).command()
            }
            9 => {
                let passed_on = self.held.drain(..).filter_map(|it| it.message).collect();
                with!(commit(settlements, vec![]), notifications: passed_on).command()
            }
            10 => with!(cancel("sub/last", *self.ids.last().unwrap_or(&1)), forget: true).command(),
            11 => unsubscribe("sub/last", random.random_ratio(1, 4)).command(),
            _ => with!(subscribe("last", &[]), idle_timeout: seconds(4.0)).command(),
        }
    }
}

#[test]
fn callers_hear_the_same_as_when_all_copies_are_stored_before_the_next_call() {
    for_seeds(12, |seed| {
        let (mut random, mut known) = (StdRng::seed_from_u64(seed), Known::default());
        let mut worlds = [(); 2].map(|()| World::alone([]).with_crowd(3 * PAYMENTS_MAX));
        for round in 0..30 {
            let command = known.any_command(&mut random, &round.to_string());
            let pause = if random.random_ratio(1, 4) { 1.0 } else { 0.0 };
            worlds.iter_mut().for_each(|world| world.skip(pause));
            // How far timers lag depends on how many batches there are.
            if worlds[1].next_due().is_some_and(|due| due <= worlds[1].now.time_micros) {
                worlds.iter_mut().for_each(|world| world.pass(0.0));
            }
            let [lazy, eager] = worlds.each_mut().map(|it| it.log(numbered(0, 0, command.clone())));
            assert!(lazy == eager, "{command:?} gave\n{lazy:?}\nand not\n{eager:?}");
            lazy.iter().for_each(|reply| known.learn(reply));
            worlds[1].pass(0.0);
        }
        let [lazy, eager] = worlds.each_mut().map(|world| {
            world.pass(2.0);
            let is_there = |queue: &&str| world.ask(count_of(queue)).is_ok();
            let queues = Vec::from_iter(["sub/0", "sub/last"].into_iter().filter(is_there));
            Vec::from_iter(queues.into_iter().map(|it| (world.drain(it), world.counts(it))))
        });
        assert_eq!(lazy, eager);
    });
}
