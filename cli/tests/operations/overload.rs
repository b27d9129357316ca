//! Past the memory bound a caller gets a quick, retryable refusal, and settling still works.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, FuturesUnordered};
use inorder_proto::internal::v1::forward_service_client::ForwardServiceClient;
use inorder_proto::internal::v1::{
    ForwardRequest, Outcome, Query, Reply, Task, forward_response, outcome, query, reply, task,
};
use inorder_proto::reason_of;
use inorder_proto::v1::settle_result::Status::Ok as Settled;
use inorder_proto::v1::{GetRequest, ReceiveRequest, Renew, SettleRequest, Settlement, settlement};
use inorder_testkit::{until, within};
use tokio::task::JoinHandle;
use tonic::{Code, Status};

use crate::support::*;

fn assert_overloaded(refusal: &Status) {
    assert_eq!(
        (refusal.code(), reason_of(refusal).as_deref()),
        (Code::ResourceExhausted, Some("OVERLOADED"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_sends_is_refused_in_part_and_stores_only_what_was_acknowledged() {
    let cluster = builder("4Gi").replicas(1).start().await;
    let node = cluster.node(0);
    fill(&node, "backlog", 0..1, 100).await;
    let held = receive(&mut queues(&node), "backlog", 1, Duration::ZERO).await.unwrap();
    let term = cluster_view(&node).await.term;

    let messages = vec![numbered(0, 1 << 20); 3];
    let flood: Vec<_> = (0..100)
        .map(|_| {
            let (mut api, messages) = (queues(&node), messages.clone());
            tokio::spawn(async move { try_send(&mut api, "jobs", messages).await })
        })
        .collect();
    assert_eq!(complete(&mut queues(&node), &held).await, [Settled]);

    let mut accepted = 0;
    for send in flood {
        match send.await.unwrap() {
            Ok(()) => accepted += 1,
            Err(refusal) => assert_overloaded(&refusal),
        }
    }
    assert!((1..100).contains(&accepted), "{accepted} were accepted");
    assert_eq!(total(&node, "jobs").await, accepted * 3);
    assert_eq!(cluster_view(&node).await.term, term);
}

#[tokio::test(flavor = "multi_thread")]
async fn waiters_are_bounded_and_keep_no_send_or_settlement_out() {
    let cluster = builder("1Gi").dev().await;
    let node = cluster.node(0);
    fill(&node, "backlog", 0..1, 100).await;
    let mut api = queues(&node);
    let held = receive(&mut api, "backlog", 1, Duration::ZERO).await.unwrap();

    let wait = |mut api: Queues| async move {
        receive(&mut api, "jobs", 1, Duration::from_secs(60)).await
    };
    let mut waiters: FuturesUnordered<_> =
        (0..8300).map(|_| tokio::spawn(wait(api.clone()))).collect();
    assert_overloaded(&within("a refusal", waiters.next()).await.unwrap().unwrap().unwrap_err());

    // On the same connection as the waiters.
    assert_eq!(complete(&mut api, &held).await, [Settled]);
    try_send(&mut api, "jobs", vec![numbered(0, 8)]).await.unwrap();
    while within("a delivery", waiters.next()).await.unwrap().unwrap().is_err() {}

    waiters.iter().for_each(JoinHandle::abort);
    until("room again", || async {
        receive(&mut queues(&node), "jobs", 1, Duration::ZERO).await.is_ok()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn gets_that_their_callers_have_left_do_not_fill_the_link_to_the_leader() {
    let cluster = builder("1Gi").replicas(1).start().await;
    let node = cluster.node(0);
    let id = node.client().send("jobs", "never finished").await.unwrap().id;
    let get = move |tag, wait_micros| {
        let kind = Some(query::Kind::Get(GetRequest { queue: "jobs".into(), id, wait: None }));
        let kind = Some(task::Kind::Query(Query { kind, caller: None }.into()));
        ForwardRequest { tag, task: Some(Task { kind, wait_micros, repeat: false }) }
    };
    // As a proxy would send them, with one last that does not wait.
    let requests = (2..33_000).map(move |tag| get(tag, u64::MAX)).chain([get(1, 0)]);
    let link = ForwardServiceClient::connect(format!("http://{}", node.peer_address)).await;
    let requests = stream::iter(requests).chain(stream::pending());
    let mut responses = link.unwrap().forward(requests).await.unwrap().into_inner();

    let mut refused = 0;
    loop {
        let response = within("an answer", responses.message()).await.unwrap().unwrap();
        let Some(forward_response::Kind::Outcome(Outcome { kind })) = response.kind else {
            continue;
        };
        let Some(outcome::Kind::Reply(Reply { kind })) = kind else { panic!("{kind:?}") };
        match kind {
            Some(reply::Kind::Get(_)) if response.tag == 1 => break,
            Some(reply::Kind::Refusal(it)) if it.reason == "OVERLOADED" => refused += 1,
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(refused, 33_000 - 2 - 32_768);
}

#[tokio::test(flavor = "multi_thread")]
async fn replies_that_are_not_read_are_bounded() {
    let cluster = builder("4Gi").dev().await;
    let node = cluster.node(0);
    fill(&node, "jobs", 0..200, 1 << 20).await;
    // A stream window of one byte is a reader that never gets anywhere.
    let endpoint =
        tonic::transport::Endpoint::try_from(format!("http://{}", node.address)).unwrap();
    let slow = Queues::new(endpoint.initial_stream_window_size(1).connect().await.unwrap());

    let read = |mut api: Queues| async move { receive(&mut api, "jobs", 1, Duration::ZERO).await };
    let mut readers: FuturesUnordered<_> =
        (0..200).map(|_| tokio::spawn(read(slow.clone()))).collect();
    assert_overloaded(&within("a refusal", readers.next()).await.unwrap().unwrap().unwrap_err());
    // It is logged behind the receives, and may be refused while they wait for the log.
    until("a send", || async {
        try_send(&mut queues(&node), "backlog", vec![numbered(0, 8)]).await.is_ok()
    })
    .await;
    until("the refused messages to be ready again", || async {
        let counts = node.client().count("jobs").await.unwrap();
        counts.locked <= 110 && counts.total == 200
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn unread_deliveries_that_ride_on_settlements_are_bounded_and_keep_no_settlement_out() {
    let cluster = builder("4Gi").dev().await;
    let node = cluster.node(0);
    fill(&node, "jobs", 0..120, 1 << 20).await;
    fill(&node, "backlog", 0..1, 100).await;
    let held = receive(&mut queues(&node), "backlog", 1, Duration::ZERO).await.unwrap();
    let endpoint =
        tonic::transport::Endpoint::try_from(format!("http://{}", node.address)).unwrap();
    let slow = Queues::new(endpoint.initial_stream_window_size(1).connect().await.unwrap());

    let renew = Some(settlement::Action::Renew(Renew::default()));
    let request = SettleRequest {
        settlements: vec![Settlement {
            lock: held[0].lock.clone(),
            action: renew,
            in_doubt: false,
        }],
        then_receive: Some(ReceiveRequest { queue: "jobs".into(), ..Default::default() }),
        ..Default::default()
    };
    let mut readers = Vec::new();
    while readers.last().is_none_or(|last: &JoinHandle<_>| !last.is_finished()) {
        let (mut api, request) = (slow.clone(), request.clone());
        readers.push(tokio::spawn(async move { api.settle(request).await }));
        until("a delivery or a refusal", || async {
            let locked = node.client().count("jobs").await.unwrap().locked;
            locked == readers.len() as u64 || readers[readers.len() - 1].is_finished()
        })
        .await;
    }
    assert_overloaded(&readers.pop().unwrap().await.unwrap().unwrap_err());
    assert_eq!(complete(&mut queues(&node), &held).await, [Settled]);
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_that_freeze_in_their_long_polls_keep_no_other_from_receiving() {
    let cluster = builder("4Gi").dev().await;
    let node = cluster.node(0);
    let endpoint =
        tonic::transport::Endpoint::try_from(format!("http://{}", node.address)).unwrap();
    let mut polls = FuturesUnordered::new();
    for _ in 0..2 {
        let frozen =
            Queues::new(endpoint.clone().initial_stream_window_size(1).connect().await.unwrap());
        let poll = |mut api: Queues| async move {
            receive(&mut api, "jobs", 1, Duration::from_secs(60)).await
        };
        polls.extend((0..100).map(|_| tokio::spawn(poll(frozen.clone()))));
    }
    fill(&node, "jobs", 0..120, 1 << 20).await;
    // Each poll ends up with a reply that it cannot read, or with a refusal.
    for _ in 0..150 {
        assert_overloaded(&within("a refusal", polls.next()).await.unwrap().unwrap().unwrap_err());
    }
    let wait = Duration::from_secs(60);
    assert_eq!(receive(&mut queues(&node), "jobs", 1, wait).await.unwrap().len(), 1);
}
