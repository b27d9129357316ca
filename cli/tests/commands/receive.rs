use std::process::Stdio;

use inorder_testkit::{eventually, signal, until, within};
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::support::{Ended, Site, assert_says, column, numbered_lines};

#[tokio::test]
async fn receive_takes_as_many_as_asked_and_exits_with_4_on_none() {
    let site = Site::dev("queues: [{name: q, order: Strict}]").await;
    site.inorder("send q").input(numbered_lines(5)).ok().await;
    assert_eq!(site.inorder("receive q").ok().await, "1\n");
    assert_eq!(site.inorder("receive q -n 2").ok().await, "2\n3\n");
    assert_eq!(site.inorder("receive q -n 9").ok().await, "4\n5\n");
    assert_says(&site.inorder("receive q --wait 50ms").fails(4).await, "no message");
    assert_eq!(site.count("q").await.total, 0);
}

#[tokio::test]
async fn a_message_that_could_not_be_written_goes_back_uncharged() {
    let site = Site::dev("queues: [{name: q, maxAttempts: 1}]").await;
    site.inorder("send q").input("a\nb\n").ok().await;
    assert_eq!(site.inorder("receive q --all").into_closed_pipe().fails(141).await, "");
    let mut onto_full_disk = site.inorder("receive q --all");
    onto_full_disk.command.stdout(std::fs::File::create("/dev/full").unwrap());
    assert_says(&onto_full_disk.fails(1).await, "No space left");

    let left = &site.inorder("peek q --state ready").json().await["messages"];
    assert_eq!(column(left, "attempts_used"), ["0", "0"]);
}

#[tokio::test]
async fn a_reader_that_stops_early_leaves_the_rest_in_the_queue() {
    let site = Site::dev("queues: [{name: q, order: Strict}]").await;
    site.inorder("send q").input(numbered_lines(5)).ok().await;
    let mut receiver = site.inorder("receive q --all").spawn();
    let pipe: Stdio = receiver.stdout.take().unwrap().try_into().unwrap();
    let head = Command::new("head").arg("-2").stdin(pipe).output();
    assert_eq!(head.await.unwrap().stdout, b"1\n2\n");
    assert_eq!(receiver.wait().await.unwrap().code(), Some(141));
    assert_eq!(site.bodies("q").await, ["3", "4", "5"]);
}

#[tokio::test]
async fn a_slow_reader_keeps_its_lock() {
    let site = Site::dev("queues: [{name: q, lockDuration: 3s}]").await;
    let sent = site.inorder("send q --file -").input(vec![b'x'; 1 << 20]).json().await;
    let id = sent["id"].as_u64().unwrap();
    let receiver = site.inorder("receive q").spawn();
    let deadline = async || site.client().get("q", id).await.unwrap().due_time;
    let first = eventually("the lock", deadline).await;
    until("a renewal", async || deadline().await.unwrap().seconds > first.seconds).await;

    assert_eq!(Ended::of(receiver).await.with(0).bytes.len(), (1 << 20) + 1);
    assert_eq!(site.count("q").await.total, 0);
}

#[tokio::test]
async fn follow_outlasts_a_restart_and_stops_cleanly() {
    let site = Site::dev("queues: [{name: q, order: Strict}]").await;
    let mut receiver = site.inorder("receive q --follow").spawn();
    let mut lines = BufReader::new(receiver.stdout.take().unwrap()).lines();
    for body in ["before", "after"] {
        site.send(&format!("q {body}")).await;
        assert_eq!(within(body, lines.next_line()).await.unwrap().unwrap(), body);
        if body == "before" {
            site.node(0).restart().await;
        }
    }
    until("its completion", async || site.count("q").await.total == 0).await;
    signal(&receiver, Signal::TERM);
    Ended::of(receiver).await.with(0);
}

#[tokio::test]
async fn the_one_shot_form_misses_what_a_handle_keeps_and_leaves_nothing_behind() {
    let site = Site::dev("queues: []").await;
    assert_eq!(site.inorder("subscribe --name all --filter type=x").ok().await, "sub/all\n");
    let handles =
        async || column(&site.inorder("subscriptions").json().await["subscriptions"], "name");
    site.inorder("publish early -p type=x").ok().await;

    let one_shot = site.inorder("receive --filter type=x").spawn();
    until("its subscription", async || handles().await.len() == 2).await;
    site.inorder("publish other -p type=y").ok().await;
    site.inorder("publish -p type=x").input("next\nlate\n").ok().await;
    assert_eq!(Ended::of(one_shot).await.with(0).stdout, "next\n");
    assert_eq!(site.inorder("receive sub/all --all").ok().await, "early\nnext\nlate\n");

    site.inorder("receive --filter type=x --wait 10ms").fails(4).await;
    let interrupted = site.inorder("receive --filter type=x").spawn();
    until("its subscription", async || handles().await.len() == 2).await;
    signal(&interrupted, Signal::INT);
    Ended::of(interrupted).await.with(130);
    assert_eq!(handles().await, ["sub/all"]);
}

#[tokio::test]
async fn a_subscription_with_a_backlog_goes_only_on_purpose() {
    let site = Site::dev("queues: []").await;
    for name in ["empty --filter a=b --idle-timeout 1h", "full"] {
        site.inorder(&format!("subscribe --name {name}")).ok().await;
    }
    site.inorder("publish body").ok().await;
    let table = site.inorder("subscriptions").ok().await;
    for shown in ["sub/empty", "1h0m", "a=b", "(everything)"] {
        assert_says(&table, shown);
    }

    site.inorder("unsubscribe sub/empty").ok().await;
    site.inorder("unsubscribe sub/empty").fails(1).await;
    assert_says(&site.inorder("unsubscribe sub/full").fails(1).await, "the 1 message in sub/full");
    assert_eq!(site.bodies("sub/full").await, ["body"]);
    site.inorder("unsubscribe sub/full --yes").ok().await;
    assert_eq!(site.inorder("subscriptions").json().await["subscriptions"], json!([]));
}
