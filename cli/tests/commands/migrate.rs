use inorder_testkit::queueset;
use serde_json::json;

use crate::support::{Site, assert_says, inorder};

fn spec(steps: &[&str]) -> String {
    let steps: Vec<_> = steps.iter().map(|name| format!("{{name: {name}}}")).collect();
    format!("workflows: [{{name: w, steps: [{}]}}]", steps.join(", "))
}

/// An instance has done `reserve` and is ready at `charge`.
async fn at_second_step() -> (Site, u64) {
    let site = Site::dev(&spec(&["reserve", "charge"])).await;
    let id = site.send("w order").await;
    site.inorder("receive w").ok().await;
    (site, id)
}

#[tokio::test]
async fn a_renamed_step_shows_everywhere_until_the_command_that_apply_names_is_run() {
    let (site, id) = at_second_step().await;
    let apply = || site.inorder("apply -f -").input(queueset(&spec(&["reserve", "bill"])));
    let warning = apply().end().await.with(0).stderr;
    assert_says(&warning, "charge (1 ready)");
    assert_eq!(apply().json().await["retired_steps"], json!({ "w": { "charge": 1 } }));
    assert_eq!(site.inorder("queues").end().await.with(0).stderr, warning);
    assert_says(&site.inorder("instances w").ok().await, "retired step");
    let why = site.inorder(&format!("why w {id}")).ok().await;
    assert_says(&why, &format!("inorder migrate w --id {id}"));

    let remedy = warning.trim_end().split_once(": inorder ").unwrap().1;
    assert_eq!(inorder(remedy).ok().await, format!("Migrated 1 instance of w: {id}.\n"));
    assert_eq!(apply().end().await.with(0).stderr, "");
    assert_eq!(site.inorder("receive w").json().await["progress"]["step"], "bill");
}

#[tokio::test]
async fn an_instance_whose_step_cannot_be_told_stays_until_the_rename_is_given() {
    let (site, id) = at_second_step().await;
    site.apply(&queueset(&spec(&["reserve"]))).await;
    assert_eq!(site.inorder("migrate w --dry-run").json().await["kept_ids"], json!([id]));
    assert_says(&site.inorder("migrate w").fails(1).await, "--rename OLD=NEW");

    site.apply(&queueset(&spec(&["reserve", "check", "bill"]))).await;
    assert_says(&site.inorder("migrate w --rename charge=typo").fails(1).await, "typo");
    site.inorder("migrate w --rename charge=bill").ok().await;
    assert_eq!(site.inorder("receive w").json().await["progress"]["step"], "bill");
}
