use std::time::Duration;

use inorder_testkit::{until, within};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::{Ended, Site, assert_says, numbered_lines};

#[tokio::test]
async fn flags_reach_the_stored_message() {
    let site = Site::dev("queues: [{name: q, order: PerKey}]").await;
    let id = site.send("q hello --key k -p a=1 -p b=x=y --dedup-id once --delay 1h").await;
    let entry = site.inorder(&format!("get q {id}")).json().await;
    assert_eq!(
        [&entry["body"], &entry["key"], &entry["state"], &entry["properties"]],
        [&json!("hello"), &json!("k"), &json!("delayed"), &json!({ "a": "1", "b": "x=y" })]
    );
    let repeat = site.inorder("send q again --key k --dedup-id once").json().await;
    assert_eq!([&repeat["id"], &repeat["duplicate"]], [&json!(id), &json!(true)]);

    site.send("q later --key k --at 2100-01-01T00:00:00Z").await;
    site.send("q brief --key k --ttl 1ms").await;
    until("the ttl", async || site.count("q").await.dead == 1).await;
    assert_eq!(site.count("q").await.delayed, 2);
}

#[tokio::test]
async fn a_binary_body_survives_every_way_out() {
    let site = Site::dev("queues: [{name: q}]").await;
    let body: Vec<u8> = (0..=255).collect();
    std::fs::write(site.file("body"), &body).unwrap();
    let id = site.send("q --file body").await;
    site.inorder("send q --file -").input(&body).ok().await;

    assert_eq!(site.inorder(&format!("get q {id} --body")).end().await.bytes, body);
    assert_eq!(site.inorder("receive q --no-newline").end().await.bytes, body);
    let encoded = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &body);
    assert_eq!(site.inorder("receive q").json().await["body_base64"], encoded);
}

#[tokio::test]
async fn lines_mean_the_same_however_they_were_saved() {
    let site = Site::dev("queues: [{name: q, order: Strict}]").await;
    for saved in
        ["a\n é \nc\n", "a\r\n é \r\nc\r\n", "\u{feff}a\n é \nc", "\na\r\n \t\r\n é \nc\n\n"]
    {
        assert_eq!(site.inorder("send q").input(saved).ok().await.lines().count(), 3);
        assert_eq!(site.inorder("receive q --all").ok().await, "a\n é \nc\n", "{saved:?}");
    }
}

#[tokio::test]
async fn a_bad_line_is_named_and_only_those_before_it_are_stored() {
    let site = Site::dev("queues: [{name: q}]").await;
    let too_long = "x".repeat((1 << 20) + 1);
    for (line, cause) in [
        (&b"caf\xe9"[..], "not UTF-8"),
        (b"a\0b\0", "not UTF-8"),
        (b"old\rmac", "carriage return"),
        (too_long.as_bytes(), "1 MiB"),
    ] {
        let error =
            site.inorder("send q").input([b"good\n", line, b"\nafter\n"].concat()).fails(1).await;
        assert_says(&error, "stopped at line 2");
        assert_says(&error, cause);
        assert_eq!(site.inorder("receive q --all").ok().await, "good\n");
    }
    assert_says(&site.inorder("send q --file -").input(too_long).fails(1).await, "1 MiB");
    assert_says(&site.inorder("send nowhere body").fails(1).await, "nowhere");
}

#[tokio::test]
async fn many_lines_and_the_largest_are_all_stored_in_order() {
    let site = Site::dev("queues: [{name: q, order: Strict}, {name: large}]").await;
    let lines = numbered_lines(2500);
    assert_eq!(site.inorder("send q").input(&lines).ok().await.lines().count(), 2500);
    assert_eq!(site.bodies("q").await, lines.lines().collect::<Vec<_>>());

    site.inorder("send large").input(("x".repeat(1 << 20) + "\r\n").repeat(5)).ok().await;
    assert_eq!(site.count("large").await.total, 5);
}

#[tokio::test]
async fn a_line_is_sent_before_the_next_one_comes() {
    let site = Site::dev("queues: [{name: q}]").await;
    let mut sender = site.inorder("send q").spawn();
    let mut ids = BufReader::new(sender.stdout.take().unwrap()).lines();
    for (stored, typed) in [(1, "first\nhalf a li"), (2, "ne\n\n")] {
        sender.stdin.as_mut().unwrap().write_all(typed.as_bytes()).await.unwrap();
        within("an id", ids.next_line()).await.unwrap().unwrap();
        assert_eq!(site.count("q").await.total, stored);
    }
    Ended::of(sender).await.with(0);
    assert_eq!(site.bodies("q").await, ["first", "half a line"]);
}

#[tokio::test]
async fn input_that_filled_a_queue_can_be_sent_again_without_duplicates() {
    let site = Site::dev("queues: [{name: q, order: Strict, maxMessages: 7}]").await;
    let send = || site.inorder("send q --dedup-id import").input(numbered_lines(10));
    assert_says(&send().fails(1).await, "stopped at line 8");
    let mut received = site.inorder("receive q --all").ok().await;
    assert_says(&send().end().await.with(0).stderr, "7 duplicates");
    received += &site.inorder("receive q --all").ok().await;
    assert_eq!(received, numbered_lines(10));
}

#[tokio::test]
async fn edited_input_sent_again_stores_each_line_once() {
    let site = Site::dev("queues: [{name: q, order: Strict}]").await;
    let send = |id: &str, lines| site.inorder(&format!("send q --dedup-id {id}")).input(lines);
    send("import", "a\ntwin\ntwin\nz\n").ok().await;
    let again = send("import", "a\r\n\r\nnew\r\ntwin\r\nz\r\ntwin\r\ntwin").end().await.with(0);
    assert_says(&again.stderr, "4 duplicates");
    assert_eq!(site.inorder("receive q --all").ok().await, "a\ntwin\ntwin\nz\nnew\ntwin\n");

    for last in ["1", "2"] {
        send(&("é".repeat(125) + last), "a\n").ok().await;
    }
    assert_eq!(site.bodies("q").await, ["a", "a"], "long ids that differ only at their end");
}

#[tokio::test]
async fn a_document_of_several_lines_is_refused_with_nothing_stored() {
    let site = Site::dev("queues: [{name: q, filter: {type: x}}]").await;
    for document in [
        "{\n  \"a\": 1\n}\n",
        "\u{feff}\r\n[\r\n\t{\"a\": 1},\r\n\t{\"a\": 2}\r\n]",
        "[\n{\"a\": 1},\n{\"a\": 2}\n]\n",
        "{\"a\": {\"b\": 1}\n\n,\"c\": 2}\n",
        "{\n  // a comment\n  a: 1,\n}\n",
        "{}\n{\n  \"a\": 1\n}\n",
        "<?xml version=\"1.0\"?>\n<payment/>\n",
    ] {
        for command in ["send q", "publish -p type=x"] {
            let error = site.inorder(command).input(document).fails(1).await;
            assert_says(&error, "with nothing sent");
            assert_says(&error, "--file -");
        }
    }
    assert_says(&site.inorder("send q").input(b"{\n \"caf\xe9\": 1}").fails(1).await, "line 2");
    assert_eq!(site.count("q").await.total, 0);

    let document = "{\n  \"a\": 1\n}\n";
    site.inorder("send q --file -").input(document).ok().await;
    site.inorder("send q --lines").input(document).ok().await;
    assert_eq!(site.bodies("q").await, [document, "{", "  \"a\": 1", "}"]);
}

#[tokio::test]
async fn lines_that_only_resemble_a_document_are_messages() {
    let site = Site::dev("queues: [{name: q, order: Strict}]").await;
    let lines = "{\"a\": 1}\n  [1, 2]\n[INFO] up\n  and on\n{\nint x;\n{\"cut\n[1\n[2\n";
    site.inorder("send q").input(lines).ok().await;
    assert_eq!(site.inorder("receive q --all").ok().await, lines);
}

#[tokio::test]
async fn a_document_is_refused_though_it_comes_a_line_at_a_time() {
    let site = Site::dev("queues: [{name: q}]").await;
    let mut sender = site.inorder("send q").spawn();
    let (mut input, output) = (sender.stdin.take().unwrap(), sender.stdout.take().unwrap());
    input.write_all(b"{\"whole\": 1}\n{\n").await.unwrap();
    within("an id", BufReader::new(output).lines().next_line()).await.unwrap().unwrap();
    input.write_all(b"\"a\": 1,\n").await.unwrap();
    assert_says(&Ended::of(sender).await.with(1).stderr, "line 2, with the lines before it sent");
    assert_eq!(site.count("q").await.total, 1);
}

#[tokio::test]
async fn a_line_that_would_fit_is_not_stored_behind_one_that_was_refused() {
    let site = Site::dev("queues: [{name: q, order: PerKey, maxSize: 1Ki}]").await;
    let lines = format!("open\ndeposit {}\nwithdraw\n", "0".repeat(2000));
    assert_says(&site.inorder("send q --key k").input(lines).fails(1).await, "stopped at line 2");
    assert_eq!(site.bodies("q").await, ["open"]);
}

#[tokio::test]
async fn a_copy_that_is_dead_on_arrival_is_no_success() {
    let spec =
        "queues: [{name: a, filter: {type: x}}, {name: b, filter: {type: x}, orderBy: account}]";
    let site = Site::dev(spec).await;
    let ended = site.inorder("publish -p type=x -o json").input("one\ntwo\n").end().await.with(7);
    assert_says(&ended.stdout, "\"dead\":true");
    assert_eq!(ended.stderr.matches("only as a dead letter").count(), 1);
    assert_says(&ended.stderr, "account");
    assert_says(&ended.stderr, "2 messages will not be delivered");
    assert_eq!((site.count("a").await.ready, site.count("b").await.dead), (2, 2));
}

#[tokio::test]
async fn a_key_that_order_by_overrides_is_not_dropped_silently() {
    let site = Site::dev("workflows: [{name: w, orderBy: account, filter: {type: x}}]").await;
    for command in ["send w", "run w", "publish -p type=x"] {
        let said = async |key| {
            let line = format!("{command} body -p account=a --key {key}");
            site.inorder(&line).end().await.with(0).stderr
        };
        assert_says(&said("other").await, "w takes its key from its orderBy property");
        assert_eq!(said("a").await, "");
    }
}

#[tokio::test]
async fn a_send_that_loses_its_output_says_where_it_stopped() {
    let site = Site::dev("queues: [{name: q}]").await;
    let error = site.inorder("send q").input("a\nb\n").into_closed_pipe().fails(141).await;
    assert_says(&error, "stopped at line 3");
    assert_eq!(site.count("q").await.total, 2);
}

#[tokio::test]
async fn publish_lists_each_copy_and_tells_when_nothing_matched() {
    let site =
        Site::dev("queues: [{name: a, filter: {type: x}}, {name: b, filter: {type: x}}]").await;
    let copies = site.inorder("publish -p type=x").input("one\ntwo\n").ok().await;
    let queues: Vec<_> = copies.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(queues, ["a", "b", "a", "b"]);
    let delivery = site.client().receive("b", 1, Duration::ZERO).await.unwrap().remove(0);
    assert_eq!(delivery.text(), Ok("one"));

    assert_says(
        &site.inorder("publish lost -p type=y").end().await.with(0).stderr,
        "Matched no filter",
    );
    site.inorder("publish lost -p type=y --require-match").fails(1).await;
}

#[tokio::test]
async fn everyday_commands_work_through_a_proxy_and_repairs_do_not() {
    let site = Site::of(1, "workflows: [{name: flow}]").await;
    let proxy = site.add_proxy().await;
    site.through(&proxy, "run flow body").ok().await;
    assert_eq!(site.through(&proxy, "receive flow").ok().await, "body\n");
    assert_says(&site.through(&proxy, "discard flow --all --yes").fails(1).await, "proxy");
}
