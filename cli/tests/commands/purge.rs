use serde_json::json;

use crate::support::{Site, assert_says, numbered_lines};

#[tokio::test]
async fn purge_takes_every_state_of_one_key_or_of_all() {
    let site = Site::dev("queues: [{name: q, order: PerKey, onExhausted: DeadLetter}]").await;
    site.send("q dead --key a").await;
    site.reject("q", 1, "poison").await;
    let locked = site.send("q locked --key a").await;
    let held = site.hold("q").await;
    site.send("q waiting --key a").await;
    site.send("q scheduled --key a --delay 1h").await;
    site.inorder("send q --key b").input(numbered_lines(2500)).ok().await;

    assert_says(&site.inorder("purge q --key a").fails(1).await, "for good 4 messages of q");
    assert_eq!(site.inorder("purge q --dry-run").json().await["count"], 2504);
    let purged = site.inorder("purge q --key a --yes").json().await;
    assert_eq!([&purged["count"], &purged["cancelled_ids"]], [&json!(4), &json!([locked])]);
    site.client().settle(held.release()).await.unwrap();
    let counts = site.count("q").await;
    assert_eq!((counts.total, counts.dead), (2500, 0));

    assert_says(&site.inorder("purge q --yes").ok().await, "Purged 2500 messages of q");
    assert_eq!(site.inorder("purge q").ok().await, "Nothing to purge in q.\n");
}

#[tokio::test]
async fn what_is_sent_while_the_question_stands_is_not_purged() {
    let site = Site::dev("queues: [{name: q}]").await;
    site.send("q shown").await;
    let mut terminal = site.inorder("purge q").on_terminal();
    terminal.await_text("[y/N] ").await;
    site.send("q unseen").await;
    terminal.type_in("y\n").await;
    terminal.ends_with(0).await;
    assert_eq!(site.bodies("q").await, ["unseen"]);
}

#[tokio::test]
async fn purge_cuts_no_clean_up_short_and_says_what_it_kept() {
    let spec = "workflows: [{name: w, steps: [{name: a}, {name: b}], onFailure: [{name: undo}]}]";
    let site = Site::dev(spec).await;
    let started = site.send("w started").await;
    site.inorder("receive w").ok().await;
    assert_says(&site.inorder("purge w --yes").ok().await, &format!("steps end: {started}."));

    let again = site.inorder("purge w --yes").end().await.with(1);
    assert_says(&again.stdout, &format!("onFailure steps still to run: {started}."));
    assert_eq!(site.inorder("receive w").json().await["progress"]["step"], "undo");
}
