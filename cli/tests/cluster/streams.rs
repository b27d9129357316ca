//! The streams that the Rust client keeps open between calls.

use std::time::Duration;

use futures::{StreamExt, stream};
use inorder_client::{ErrorKind, v1};
use inorder_proto::reason_of;
use inorder_proto::rpc::{Rpc, stream_path};
use inorder_testkit::within;
use tonic::Request;
use tonic::client::Grpc;
use tonic_prost::ProstCodec;

use crate::support::*;

const SPEC: &str = "queues: [{name: q, order: Strict}]";

fn send(queue: &str, body: impl Into<Vec<u8>>) -> v1::SendRequest {
    let message = v1::Message { body: body.into().into(), ..Default::default() };
    v1::SendRequest { queue: queue.into(), messages: vec![message], ..Default::default() }
}

#[tokio::test]
async fn requests_are_answered_in_turn_and_none_is_read_after_a_refusal() {
    let (_cluster, client) = dev(SPEC).await;
    let refused =
        [(send("other", ""), "QUEUE_NOT_FOUND"), (send("q", vec![0; 5 << 20]), "LIMIT_EXCEEDED")];
    for (request, reason) in refused {
        let requests = stream::iter([send("q", "1"), send("q", "2"), request, send("q", "3")]);
        let path = stream_path(v1::SendRequest::PATH).try_into().unwrap();
        let mut grpc = Grpc::new(client.channel());
        grpc.ready().await.unwrap();
        let codec = ProstCodec::<_, v1::SendResponse>::default();
        let call = grpc.streaming(Request::new(requests.chain(stream::pending())), path, codec);
        let mut responses = call.await.unwrap().into_inner();
        for _ in 0..2 {
            assert_eq!(responses.message().await.unwrap().unwrap().receipts.len(), 1);
        }
        assert_eq!(reason_of(&responses.message().await.unwrap_err()).unwrap(), reason);
        assert_eq!(drain(&client, "q").await, ["1", "2"]);
    }
}

#[tokio::test]
async fn idle_streams_hold_up_no_stop_and_fail_no_call_after_it() {
    let (cluster, client) = dev(SPEC).await;
    let (node, client) = (cluster.node(0), client.retry_window(Duration::ZERO));
    client.send("q", "1").await.unwrap();
    assert!(node.terminate().await.success());
    assert!(!node.log().contains("stopping with calls unanswered"), "{}", node.log());
    node.start().await;
    node.wait_ready().await;
    client.send("q", "2").await.unwrap();
    assert_eq!(drain(&client, "q").await, ["1", "2"]);
}

/// HTTP/2 closes a connection on which a thousand frames have come for streams that are gone.
#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_refusals_leaves_the_connection_whole() {
    let (_cluster, client) = dev(SPEC).await;
    let client = client.retry_window(Duration::ZERO);
    let refused = async |_| {
        assert_eq!(client.count("").await.unwrap_err().kind(), ErrorKind::Invalid);
    };
    within("the refusals", stream::iter(0..10_000).for_each_concurrent(50, refused)).await;
}
