//! `spec.access`: what each right opens, and that all else is refused with nothing changed.

use inorder_proto::internal::v1::{Account, Call};

use crate::kit::*;
use crate::wide::NEWS;
use crate::with;

fn queues() -> Vec<QueueDefinition> {
    let heard =
        |name: &str| with!(queue(name, Order::BestEffort), filter: filter(&[(name, "yes")]));
    vec![queue("in", Order::Strict), queue("out", Order::Strict), heard("mine"), heard("theirs")]
}

/// From `NAMESPACE/NAME`, and the queues for send, receive and admin.
fn grant(account: &str, [send, receive, admin]: [&str; 3]) -> AccessGrant {
    let (namespace, name) = account.split_once('/').unwrap();
    let names = |list: &str| list.split_whitespace().map(str::to_owned).collect();
    AccessGrant {
        namespace: namespace.into(),
        service_account: name.into(),
        send: names(send),
        receive: names(receive),
        admin: names(admin),
    }
}

impl World {
    fn granting(grants: Vec<AccessGrant>) -> Self {
        let mut world = Self::new(queues());
        world.grant(Some(grants));
        world
    }

    fn grant(&mut self, grants: Option<Vec<AccessGrant>>) {
        let mut request = apply(queues(), 0);
        request.definitions.as_mut().unwrap().access = grants.map(|grants| Access { grants });
        let caller = self.caller.take();
        self.call(request).unwrap();
        self.caller = caller;
    }

    fn be(&mut self, account: &str) -> &mut Self {
        let account = account.split_once('/');
        self.caller = account
            .map(|(namespace, name)| Account { namespace: namespace.into(), name: name.into() });
        self
    }

    #[track_caller]
    fn denies(&mut self, request: impl Request) -> String {
        self.refuses(request, Code::PermissionDenied, "ACCESS_DENIED")
    }

    fn hides(&self, question: impl Question) -> bool {
        self.ask(question).is_err_and(|refusal| refusal.reason == "ACCESS_DENIED")
    }
}

fn one(queue: &str) -> SendRequest {
    send(queue, vec![message("x")])
}

#[test]
fn each_right_opens_its_own_calls_on_its_own_queues() {
    let rights = [("web/s", ["in", "", ""]), ("web/r", ["", "in", ""]), ("web/a", ["", "", "i*"])];
    let mut world = World::granting(rights.map(|(account, lists)| grant(account, lists)).into());
    let id = world.send_one("in", message("first"));
    let opened = |world: &mut World, account, queue: &str| {
        let queue = || queue.to_owned();
        let denied = |refusal: Option<inorder_proto::internal::v1::Refusal>| {
            refusal.is_some_and(|it| it.reason == "ACCESS_DENIED")
        };
        let world = world.be(account);
        let closed = [
            ("send", denied(world.call(one(&queue())).err())),
            ("receive", denied(world.call(receive(&queue(), 1)).err())),
            ("count", world.hides(CountRequest { queue: queue() })),
            ("get", world.hides(GetRequest { queue: queue(), id, wait: None })),
            ("cancel", denied(world.call(cancel(&queue(), id)).err())),
            ("entries", world.hides(list(&queue(), State::Unspecified))),
            ("keys", world.hides(ListKeysRequest { queue: queue(), ..Default::default() })),
            ("why", world.hides(ExplainRequest { queue: queue(), id })),
            ("states", world.hides(ListKeyStatesRequest { queue: queue(), ..Default::default() })),
            (
                "repair",
                denied(
                    world
                        .call(repair(&queue(), RepairAction::Retry, repair_request::Target::Id(id)))
                        .err(),
                ),
            ),
            ("pause", denied(world.call(SetPausedRequest { queue: queue(), paused: false }).err())),
            ("pause-all", denied(world.call(SetPausedRequest::default()).err())),
            ("apply", denied(world.call(apply(queues(), 0)).err())),
            ("definitions", world.hides(GetDefinitionsRequest {})),
        ];
        Vec::from_iter(closed.iter().filter(|it| !it.1).map(|it| it.0)).join(" ")
    };
    assert_eq!(opened(&mut world, "web/s", "in"), "send count");
    assert_eq!(opened(&mut world, "web/r", "in"), "receive count get");
    let all = "send receive count get cancel entries keys why states repair pause";
    assert_eq!(opened(&mut world, "web/a", "in"), all);
    for (account, queue) in
        [("web/s", "out"), ("web/a", "out"), ("web/x", "in"), ("/s", "in"), ("/", "in")]
    {
        assert_eq!(opened(&mut world, account, queue), "", "{account}");
    }
    let listed = world.be("web/a").queues().queues;
    assert_eq!(Vec::from_iter(listed.into_iter().map(|it| it.definition.unwrap().name)), ["in"]);

    world.grant(None);
    assert_eq!(opened(&mut world, "/s", "out"), "send receive count get cancel");
    assert_eq!(opened(&mut world, "web/a", "in"), "");
}

#[test]
fn a_namespaces_grant_adds_to_an_accounts_and_covers_the_shared_certificate() {
    let mut world =
        World::granting(vec![grant("/*", ["in", "", ""]), grant("/till", ["out", "", ""])]);
    world
        .be("/till")
        .call(commit(vec![], vec![send_batch("in", "a"), send_batch("out", "b")]))
        .unwrap();
    world.be("/").send("in", "c");
    assert!(
        world
            .denies(one("out"))
            .starts_with("A pod that was made before spec.access lacks the right send on \"out\"")
    );
}

#[test]
fn every_part_of_a_commit_is_checked() {
    let mut world = World::granting(vec![grant("web/w", ["out mine", "in", ""])]);
    world.send("in", "a b");
    let held = world.be("web/w").expect("in", "a");
    let done = || commit(vec![on(&held, complete())], vec![send_batch("out", "x")]);
    world.denies(with!(done(), sends: vec![send_batch("out", "x"), send_batch("in", "y")]));
    world.denies(with!(done(), notifications: vec![note("n", &[("theirs", "yes")])]));
    world.denies(with!(done(), then_receive: Some(receive("out", 1))));
    world.denies(with!(settle(vec![]), then_receive: Some(receive("out", 1))));
    world.call(with!(done(), notifications: vec![note("n", &[("mine", "yes")])])).unwrap();
}

#[test]
fn a_publish_needs_send_for_each_copy_and_a_subscription_needs_receive() {
    let mut world = World::granting(vec![grant("web/p", ["mine", "sub/p-*", ""])]);
    world.be("web/p").publish(note("n", &[("mine", "yes")]));
    let said = world.denies(publish(vec![note("n", &[("mine", "yes"), ("theirs", "yes")])]));
    assert!(
        said.starts_with("The service account p of web lacks the right send on \"theirs\""),
        "{said}"
    );
    for name in ["", "other"] {
        world.denies(subscribe(name, &[]));
    }
    world.call(subscribe("p-1", &[("kind", "k")])).unwrap();
    world.denies(publish(vec![note("n", &[("kind", "k")])]));
    world.be("").call(subscribe("other", &[])).unwrap();
    world.be("web/p").denies(unsubscribe("sub/other", true));
    assert!(world.ask(ListSubscriptionsRequest::default()).unwrap().subscriptions.is_empty());
}

#[test]
fn a_lock_serves_only_the_account_that_received_it() {
    let lists = ["", "in", ""];
    let mut world = World::granting(vec![grant("web/*", lists), grant("far/a", ["in", "out", ""])]);
    world.send("in", "a b");
    let asked = with!(receive("in", 1), request_id: "same".into());
    let held = world.be("web/a").take(asked.clone()).remove(0);
    for other in ["web/b", "far/a"] {
        world.be(other).denies(settle(vec![on(&held, complete())]));
        world.denies(commit(vec![on(&held, release())], vec![]));
        world.denies(with!(receive("in", 1), held_locks: vec![held.lock.clone()]));
    }
    assert_eq!(world.be("web/b").take(asked.clone()), [], "another's request id is not its own");
    assert_eq!(world.be("web/a").take(asked)[0].lock, held.lock);
    world.settle(&held, complete());
}

#[test]
fn a_sender_gets_and_cancels_only_what_it_sent() {
    let mut world = World::granting(vec![grant("web/*", ["in", "", ""])]);
    let id = world.be("web/a").send_one("in", message("secret"));
    assert!(world.be("web/b").hides(GetRequest { queue: "in".into(), id, wait: None }));
    world.denies(cancel("in", id));
    assert_eq!(text(&world.be("web/a").get("in", id).message), "secret");
    world.call(cancel("in", id)).unwrap();
    world.be("web/b").denies(with!(cancel("in", id), forget: true));
}

#[test]
fn a_withdrawn_grant_ends_waits_and_locks_but_a_repeat_still_hears_what_happened() {
    let mut world = World::granting(vec![grant("web/w", ["in", "in out", ""])]);
    let first = world.be("web/w").call_in(7, 1, one("in")).unwrap();
    let held = world.expect("in", "x");
    assert_eq!(world.available(receive("out", 1)), Some(0));
    world.grant(Some(vec![]));
    world.elect();

    assert_eq!(
        world.available(receive("out", 1)),
        None,
        "a waiting Receive must be logged, and refused"
    );
    world.denies(settle(vec![on(&held, complete())]));
    let admits = |sequence| {
        let call =
            Call { caller: world.caller.clone(), ..numbered(7, sequence, one("in").command()) };
        world.engine.admit(&world.store, &call).is_ok()
    };
    assert_eq!([1, 2].map(admits), [true, false]);
    assert_eq!(world.call_in(7, 1, one("in")), Ok(first));
}

#[test]
fn a_run_time_queue_needs_admin_and_its_dead_letter_queue_send() {
    let grants = vec![grant("a/app", ["in", "", "app-*"]), grant("a/other", ["", "out", ""])];
    let mut request = with_runtime_queues(apply(queues(), 0));
    request.definitions.as_mut().unwrap().access = Some(Access { grants });
    let mut world = World::new([]);
    world.call(request).unwrap();
    let feeding = |name: &str| with!(queue("app-1", Order::Strict), dead_letter_queue: name.into());
    world.be("a/app").denies(create(queue("elsewhere", Order::Strict)));
    world.denies(create(feeding("out")));
    world.call(create(feeding("in"))).unwrap();
    let shown = world.ask(DescribeRequest::default()).unwrap().queues;
    assert_eq!(
        Vec::from_iter(shown.into_iter().map(|it| it.definition.unwrap().name)),
        ["app-1", "in"]
    );

    world.send("app-1", "one");
    let ended = world.take(with!(receive("app-1", 1), lenient: true)).remove(0);
    world.settle(&ended, release());
    world.be("a/other").denies(settle(vec![on(&ended, complete())]));
    world.denies(delete_queue("app-1"));
}

#[test]
fn a_copy_that_is_still_owed_is_its_publishers_to_cancel() {
    let rights = [("web/a", ["sub/*", "", ""]), ("web/b", ["sub/*", "", ""])];
    let grants = rights.map(|(account, lists)| grant(account, lists));
    let mut world = World::granting(grants.into()).with_crowd(1000);
    let id = world.be("web/a").publish(note("today", NEWS)).last().unwrap().id;
    let request = with!(cancel("sub/last", id), forget: true);
    let call = Call { caller: world.caller.clone(), ..numbered(1, 1, request.clone().command()) };
    assert_eq!(world.engine.admit(&world.store, &call), Ok(()));
    assert_eq!(world.be("web/b").call(request.clone()).unwrap_err().reason, "ACCESS_DENIED");
    world.be("web/a").call(request).unwrap();
}
