use inorder_proto::v1;
use inorder_testkit::{eventually, queueset, signal, until, within};
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::support::{Ended, Site, assert_says, numbered_lines};

/// Also ends once the test's directory has gone, so that a failed test leaves nothing running.
const AWAIT_GO: &str = "while [ ! -e go ] && [ -e queueset.yaml ]; do sleep 0.02; done";

pub fn worker(site: &Site, arguments: &str, script: &str) -> Child {
    site.inorder(&format!("work {arguments} -- sh -c {}", shlex::try_quote(script).unwrap()))
        .spawn()
}

pub async fn stop(worker: Child) -> Ended {
    signal(&worker, Signal::TERM);
    Ended::of(worker).await.with(0)
}

async fn drained(site: &Site) {
    until("the queue to drain", async || site.count("q").await.total == 0).await;
}

/// Returns once the worker has written a note with `phrase`.
async fn await_note(worker: &mut Child, phrase: &str) {
    let mut notes = BufReader::new(worker.stderr.as_mut().unwrap()).lines();
    let mut next = async || within(phrase, notes.next_line()).await.unwrap();
    while !next().await.expect("the worker ended").contains(phrase) {}
}

/// Waits until the process whose id is in the file `name` has ended.
async fn await_end(site: &Site, name: &str) {
    let stat = format!("/proc/{}/stat", site.read(name).trim().parse::<u32>().unwrap());
    let has_ended = || std::fs::read_to_string(&stat).ok().is_none_or(|it| it.contains(") Z "));
    until("the process to end", async || has_ended()).await;
}

/// Returns once the worker has said that it is stopping.
async fn ask_to_stop(worker: &mut Child) {
    signal(worker, Signal::TERM);
    let mut notes = BufReader::new(worker.stderr.as_mut().unwrap()).lines();
    assert_says(&within("a note", notes.next_line()).await.unwrap().unwrap(), "Stopping");
}

#[tokio::test]
async fn the_command_gets_the_body_and_the_details_with_no_shell_between() {
    let site = Site::dev("queues: [{name: q, order: PerKey}]").await;
    let id =
        site.send("q '$(touch body)' --key '; touch key' -p order-id='`touch property`'").await;
    let script = r#"printf "%s|" "$(cat)" "$INORDER_QUEUE" "$INORDER_ID" "$INORDER_KEY" "$INORDER_ATTEMPT" \
        "$INORDER_PROPERTY_ORDER_ID" "$INORDER_PROPERTIES" "${INORDER_PROPERTY_STALE-unset}" "$0""#;
    let mut run = site.inorder(&format!("work q -- sh -c '{script}' '$HOME *'"));
    run.command.env("INORDER_PROPERTY_STALE", "an outer worker's");
    let worker = run.spawn();
    drained(&site).await;

    let expected = format!(
        r#"$(touch body)|q|{id}|; touch key|1|`touch property`|{{"order-id":"`touch property`"}}|unset|$HOME *|"#
    );
    assert_eq!(stop(worker).await.stdout, expected);
    assert!(!["body", "key", "property"].iter().any(|name| site.file(name).exists()));
}

#[tokio::test]
async fn of_several_addresses_the_command_gets_the_one_in_use() {
    let site = Site::dev("queues: [{name: q}]").await;
    site.send("q body").await;
    let (silent, live) = (inorder_testkit::free_address(), site.node(0).address);
    let worker = worker(&site, &format!("q --addr {silent},{live}"), "printf %s $INORDER_ADDR");
    drained(&site).await;
    assert_eq!(stop(worker).await.stdout, live.to_string());
}

#[tokio::test]
async fn the_exit_status_settles_the_message() {
    let site = Site::dev("queues: [{name: q, maxAttempts: 3, backoff: {initial: 1ms}}]").await;
    let mut ids = Vec::new();
    for body in ["'exit 0'", "'exit 3'", "'exit 65'", "'kill -9 $$'"] {
        ids.push(site.send(&format!("q {body}")).await);
    }
    let worker =
        worker(&site, "q", r#"echo "$INORDER_ID"; printf 'noise\nthe cause\n' >&2; eval "$(cat)""#);
    drained(&site).await;
    let ran = stop(worker).await.stdout;

    let runs = |id: &u64| ran.lines().filter(|&line| line == id.to_string()).count();
    assert_eq!(ids.iter().map(runs).collect::<Vec<_>>(), [1, 3, 1, 3]);
    for (id, status) in ids[1..].iter().zip(["exit status: 3", "exit status: 65", "signal: 9"]) {
        let error = site.client().get("q", *id).await.unwrap().last_error;
        assert_says(&error, &format!("the cause ({status}"));
    }
}

#[tokio::test]
async fn awkward_messages_do_not_stop_the_worker() {
    let site = Site::dev("queues: [{name: q}]").await;
    let unread =
        inorder_client::Message::from(vec![b'x'; 1 << 20]).key("a\0b").property("=\0", "\0");
    site.client().send("q", unread).await.unwrap();
    let worker = worker(&site, "q", r#"echo "${INORDER_KEY-unset}""#);
    drained(&site).await;
    assert_eq!(stop(worker).await.stdout, "unset\n");
}

#[tokio::test]
async fn a_command_that_cannot_start_costs_no_attempt() {
    let site = Site::dev("queues: [{name: q, maxAttempts: 1}]").await;
    site.send("q body").await;
    assert_says(&site.inorder("work q -- ./typo").fails(1).await, "cannot run ./typo");
    assert_eq!(site.count("q").await.ready, 1);
    assert_says(&site.inorder("work nowhere -- true").fails(1).await, "nowhere");
}

#[tokio::test]
async fn commands_run_side_by_side_up_to_the_limit_and_in_order_within_a_key() {
    let site = Site::dev("queues: [{name: q, order: PerKey}]").await;
    let keys = ["a", "b", "c", "d"];
    for key in keys {
        site.inorder(&format!("send q --key {key}")).input(numbered_lines(5)).ok().await;
    }
    let script = format!(r#"echo >> started; {AWAIT_GO}; echo "$(cat)" >> "$INORDER_KEY""#);
    let worker = worker(&site, "q --concurrency 3", &script);
    until("three to start", async || site.read("started").len() == 3).await;
    assert_eq!(site.count("q").await.locked, 3);

    std::fs::write(site.file("go"), "").unwrap();
    drained(&site).await;
    stop(worker).await;
    assert_eq!(keys.map(|key| site.read(key)), keys.map(|_| numbered_lines(5)));
}

#[tokio::test]
async fn a_long_command_keeps_its_lock_and_finishes_after_sigterm() {
    let site =
        Site::dev("queues: [{name: q, order: Strict, lockDuration: 3s, maxAttempts: 1}]").await;
    let (id, _) = (site.send("q first").await, site.send("q second").await);
    let mut worker = worker(&site, "q", &format!("{AWAIT_GO}; cat"));
    let deadline = async || site.client().get("q", id).await.unwrap().due_time;
    let first = eventually("the lock", deadline).await;
    until("renewals", async || deadline().await.unwrap().seconds > first.seconds + 1).await;

    ask_to_stop(&mut worker).await;
    std::fs::write(site.file("go"), "").unwrap();
    assert_eq!(Ended::of(worker).await.with(0).stdout, "first");
    assert_eq!(site.inorder("receive q --all").ok().await, "second\n");
}

#[tokio::test]
async fn a_second_signal_ends_the_command_and_puts_its_message_back() {
    let site = Site::dev("queues: [{name: q, maxAttempts: 1}]").await;
    site.send("q body").await;
    for status in ["0", "1"] {
        let script = format!("trap 'exit {status}' TERM; touch {status}; {AWAIT_GO}");
        let mut worker = worker(&site, "q", &script);
        site.await_file(status).await;
        ask_to_stop(&mut worker).await;
        signal(&worker, Signal::TERM);
        Ended::of(worker).await.with(130);
        assert_eq!(site.count("q").await.ready, 1);
    }
}

#[tokio::test]
async fn a_closed_pipe_stops_the_worker_and_costs_no_attempt() {
    let site = Site::dev("queues: [{name: q, maxAttempts: 1}]").await;
    site.inorder("send q").input(numbered_lines(5)).ok().await;
    site.inorder("work q -- cat").into_closed_pipe().fails(141).await;
    assert_eq!(site.count("q").await.ready, 5);
}

#[tokio::test]
async fn cancelling_a_message_ends_its_command() {
    let site = Site::dev("queues: [{name: q, lockDuration: 3s}]").await;
    let id = site.send("q body").await;
    let worker =
        worker(&site, "q", &format!("trap 'touch told; exit 1' TERM; touch started; {AWAIT_GO}"));
    site.await_file("started").await;
    site.inorder(&format!("cancel q {id}")).ok().await;
    site.await_file("told").await;
    drained(&site).await;
    stop(worker).await;
    assert_eq!(site.count("q").await.dead, 0);
}

#[tokio::test]
async fn a_timeout_kills_the_command_with_all_that_it_started() {
    let site = Site::dev("queues: [{name: q, timeout: 2s, maxAttempts: 1}]").await;
    let id = site.send("q body").await;
    let script = format!(
        "trap '' TERM; echo $INORDER_TIMEOUT_SECONDS; ({AWAIT_GO}) & echo $! > child; wait"
    );
    let worker = worker(&site, "q", &script);
    drained(&site).await;
    await_end(&site, "child").await;
    let ended = stop(worker).await;
    assert_eq!(ended.stdout, "2\n");
    assert_says(&ended.stderr, "timed out");
    assert_says(&site.client().get("q", id).await.unwrap().last_error.to_lowercase(), "timed out");
}

#[tokio::test]
async fn a_forced_retry_ends_the_hung_command_and_runs_it_again_with_no_attempt_used() {
    let site = Site::dev("queues: [{name: q, lockDuration: 3s, maxAttempts: 1}]").await;
    let id = site.send("q body").await;
    let script = format!("[ -e hung ] && exec cat; trap 'exit 0' TERM; touch hung; {AWAIT_GO}");
    let worker = worker(&site, "q", &script);
    site.await_file("hung").await;
    let request = v1::RepairRequest {
        queue: "q".into(),
        action: v1::RepairAction::Retry.into(),
        target: Some(v1::repair_request::Target::Id(id)),
        force: true,
        ..Default::default()
    };
    site.node(0).admin().repair(request).await.unwrap();
    drained(&site).await;
    assert_eq!(stop(worker).await.stdout, "body");
}

#[tokio::test]
async fn a_lack_of_file_descriptors_costs_no_attempt_and_does_not_stop_the_worker() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
    let site = Site::dev("queues: [{name: q, maxAttempts: 1}]").await;
    let mut worker = site.inorder("work q -- cat").spawn();
    site.send("q 1").await;
    drained(&site).await;
    let (pid, ample) = (Pid::from_raw(worker.id().unwrap() as i32), getrlimit(Resource::Nofile));
    prlimit(pid, Resource::Nofile, Rlimit { current: Some(3), ..ample }).unwrap();
    site.send("q 2").await;
    await_note(&mut worker, "Too many open files").await;
    prlimit(pid, Resource::Nofile, ample).unwrap();
    drained(&site).await;
    assert_eq!(stop(worker).await.stdout, "12");
}

#[tokio::test]
async fn a_worker_says_that_its_queue_was_removed_and_resumes_when_it_returns() {
    let site = Site::dev("queues: [{name: q}]").await;
    let mut worker = site.inorder("work q -- cat").spawn();
    site.send("q 1").await;
    drained(&site).await;
    site.apply(&queueset("queues: [{name: other}]")).await;
    await_note(&mut worker, "the worker waits").await;
    site.apply(&queueset("queues: [{name: q}]")).await;
    site.send("q 2").await;
    drained(&site).await;
    assert_eq!(stop(worker).await.stdout, "12");
}

#[tokio::test]
async fn a_message_that_kills_its_worker_is_given_up_alone() {
    let site = Site::dev("queues: [{name: q, maxAttempts: 3, lockDuration: 2s}]").await;
    site.inorder("send q").input(numbered_lines(10)).ok().await;
    let culprit = site.send("q culprit").await;
    site.inorder("send q").input(numbered_lines(10)).ok().await;
    // Until `go` the others do not finish, so the culprit takes all of their locks with it.
    let script = r#"[ "$(cat)" = culprit ] && exec kill -9 $PPID
        while [ ! -e go ] && kill -0 $PPID 2>/dev/null; do sleep 0.1; done"#;
    let (client, mut holders) = (site.client(), std::collections::BTreeSet::new());
    for _ in 0..2 {
        until("all to be ready", async || site.count("q").await.ready == 21).await;
        within("the kill", worker(&site, "q --concurrency 21", script).wait()).await.unwrap();
        holders.insert(client.get("q", culprit).await.unwrap().consumer);
    }
    assert_eq!(holders.len(), 2, "each process has its own name");

    std::fs::write(site.file("go"), "").unwrap();
    let supervisor = async {
        for _ in 0..10 {
            worker(&site, "q --concurrency 21", script).wait().await.unwrap();
        }
    };
    tokio::select! {
        () = supervisor => panic!("the culprit was never given up"),
        () = drained(&site) => {}
    }
    assert_eq!(site.count("q").await.dead, 1);
    assert_eq!(client.get("q", culprit).await.unwrap().state(), v1::State::Dead);
}

#[tokio::test]
async fn the_commands_of_a_killed_worker_do_not_run_on() {
    let site = Site::dev("queues: [{name: q}]").await;
    site.send("q body").await;
    // The worker feeds a command only once its watchdog knows of it.
    let script = format!("cat; ({AWAIT_GO}) & echo $! > child; touch started; wait");
    let mut worker = worker(&site, "q", &script);
    site.await_file("started").await;
    worker.kill().await.unwrap();
    await_end(&site, "child").await;
}
