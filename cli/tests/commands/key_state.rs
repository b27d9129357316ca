use inorder_proto::v1::Complete;
use inorder_proto::v1::settlement::Action;
use serde_json::json;

use crate::support::{Site, assert_says, column};

impl Site {
    async fn store_state(&self, queue: &str, key: &str, state: &'static [u8]) {
        self.send(&format!("{queue} body --key {key}")).await;
        let complete = Complete { key_state: Some(state.into()), ..Default::default() };
        let done = self.hold(queue).await.settlement(Action::Complete(complete));
        self.client().settle(done).await.unwrap();
    }

    async fn keys_with_state(&self) -> Vec<String> {
        column(&self.inorder("state list q").json().await["states"], "key")
    }
}

#[tokio::test]
async fn key_state_is_listed_shown_and_deleted_and_its_messages_stay() {
    let site = Site::dev("queues: [{name: q, order: PerKey}, {name: one, order: Strict}]").await;
    for key in ["a", "b", "c"] {
        site.store_state("q", key, b"\xff\0").await;
    }
    site.store_state("one", "any", b"total").await;
    site.send("q stays --key a").await;

    let page = site.inorder("state list q --limit 2").json().await;
    assert_eq!(page["states"][1], json!({ "key": "b", "size_bytes": 2 }));
    let rest = format!("state list q --page {}", page["next_page"].as_str().unwrap());
    assert_eq!(column(&site.inorder(&rest).json().await["states"], "key"), ["c"]);
    assert_eq!(site.inorder("state get q --key a").end().await.with(0).bytes, b"\xff\0");
    assert_eq!(site.inorder("state get one").json().await["state"], "total");
    assert_says(&site.inorder("state get q --key z").fails(1).await, "has no state");

    assert_says(&site.inorder("state delete q --all").fails(1).await, "3 keys of q");
    assert_eq!(site.inorder("state delete q --all --dry-run --yes").json().await["keys"], 3);
    site.inorder("state delete q --key b --yes").ok().await;
    assert_eq!(site.keys_with_state().await, ["a", "c"]);
    assert_says(&site.inorder("state delete q --all --yes").ok().await, "2 keys of q (4 B)");
    let delivery = site.inorder("receive q").json().await;
    assert_eq!([&delivery["body"], &delivery["key_state"]], [&json!("stays"), &json!("")]);
}

#[tokio::test]
async fn a_key_that_gets_state_while_the_question_stands_keeps_it() {
    let site = Site::dev("queues: [{name: q, order: PerKey}]").await;
    site.store_state("q", "shown", b"1").await;
    let mut terminal = site.inorder("state delete q --all").on_terminal();
    assert_says(&terminal.await_text("[y/N] ").await, "\"shown\"");
    site.store_state("q", "unseen", b"2").await;
    terminal.type_in("y\n").await;
    terminal.ends_with(0).await;
    assert_eq!(site.keys_with_state().await, ["unseen"]);
}
