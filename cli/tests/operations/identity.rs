//! The peer port under mutual TLS: whose certificate opens which call.

use inorder_proto::internal::v1::forward_service_client::ForwardServiceClient;
use inorder_proto::internal::v1::raft_service_client::RaftServiceClient;
use inorder_proto::internal::v1::{
    self as internal, forward_response, outcome, query, reply, task,
};
use inorder_proto::role;
use inorder_proto::rpc::{Rpc, stream_path};
use inorder_proto::v1::admin_service_client::AdminServiceClient;
use inorder_proto::v1::cluster_service_client::ClusterServiceClient;
use inorder_proto::v1::*;
use inorder_testkit::{Authority, Cluster, Node, Role};
use tokio_stream::StreamExt;
use tonic::Code;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};

use crate::support::*;

fn dial(cluster: &Cluster, node: &Node, credentials: Option<(String, String)>) -> Channel {
    let ca = Certificate::from_pem(cluster.authority.as_ref().unwrap().pem());
    let mut tls = ClientTlsConfig::new().domain_name(role::MEMBER).ca_certificate(ca);
    if let Some((certificate, key)) = credentials {
        tls = tls.identity(Identity::from_pem(certificate, key));
    }
    let endpoint = Endpoint::try_from(format!("https://{}", node.peer_address)).unwrap();
    endpoint.tls_config(tls).unwrap().connect_lazy()
}

fn dial_as(cluster: &Cluster, node: &Node, role: &str) -> Channel {
    dial(cluster, node, cluster.authority.as_ref().map(|authority| authority.issue(role)))
}

async fn secured() -> Cluster {
    builder("1Gi").secured().start().await
}

/// The answers to an application, an admin, a cluster and a Raft call.
async fn codes(channel: Channel) -> [Code; 4] {
    fn code<T>(result: Result<T, tonic::Status>) -> Code {
        result.map_or_else(|status| status.code(), |_| Code::Ok)
    }
    [
        code(Queues::new(channel.clone()).count(CountRequest { queue: "backlog".into() }).await),
        code(
            AdminServiceClient::new(channel.clone())
                .list_queues(ListQueuesRequest::default())
                .await,
        ),
        code(ClusterServiceClient::new(channel.clone()).get_cluster(GetClusterRequest {}).await),
        code(
            RaftServiceClient::new(channel)
                .request_vote(internal::RequestVoteRequest::default())
                .await,
        ),
    ]
}

#[tokio::test]
async fn each_role_opens_its_own_calls_and_a_stranger_opens_none() {
    use Code::{InvalidArgument, Ok, PermissionDenied as Denied};
    let cluster = secured().await;
    let node = cluster.leader().await;
    let as_role = |role| codes(dial_as(&cluster, &node, role));

    assert_eq!(as_role(role::CLIENT).await, [Ok, Denied, Denied, Denied]);
    assert_eq!(as_role(role::OPERATOR).await, [Ok, Ok, Ok, Denied]);
    // Let in, and then refused for naming no recipient.
    assert_eq!(as_role(role::MEMBER).await, [Ok, Denied, Denied, InvalidArgument]);
    assert_eq!(as_role("*.inorder.dev").await, [Denied; 4]);

    let plain = Endpoint::try_from(format!("http://{}", node.peer_address)).unwrap().connect_lazy();
    let foreign = Authority::default().issue(role::OPERATOR);
    for stranger in [plain, dial(&cluster, &node, None), dial(&cluster, &node, Some(foreign))] {
        let codes = codes(stranger).await;
        assert!(codes.iter().all(|code| ![Ok, InvalidArgument].contains(code)), "{codes:?}");
    }
}

/// Of a stream that carries one empty request.
async fn stream_code<R: Rpc + Default>(channel: Channel) -> Code {
    let (mut grpc, path) = (tonic::client::Grpc::new(channel), stream_path(R::PATH));
    grpc.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::<R, R::Response>::default();
    let answer = grpc.unary(tonic::Request::new(R::default()), path.try_into().unwrap(), codec);
    answer.await.map_or_else(|status| status.code(), |_| Code::Ok)
}

#[tokio::test]
async fn a_stream_is_open_to_those_who_may_make_its_call() {
    use Code::{InvalidArgument, Ok, PermissionDenied as Denied, Unimplemented};
    let cluster = secured().await;
    let (node, proxy) = (cluster.leader().await, cluster.add_proxy().await);
    for (channel, expected) in [
        (dial_as(&cluster, &node, role::OPERATOR), [InvalidArgument, Ok]),
        (dial_as(&cluster, &node, role::CLIENT), [InvalidArgument, Denied]),
        (dial_as(&cluster, &node, "*.inorder.dev"), [Denied, Denied]),
        (proxy.client().channel(), [InvalidArgument, Unimplemented]),
    ] {
        let application = stream_code::<CountRequest>(channel.clone()).await;
        assert_eq!([application, stream_code::<ListQueuesRequest>(channel).await], expected);
    }
}

#[tokio::test]
async fn a_proxys_certificate_cannot_forward_an_admin_call() {
    let cluster = secured().await;
    let channel = dial_as(&cluster, &*cluster.leader().await, role::CLIENT);
    let pause =
        internal::call::Command::SetPaused(SetPausedRequest { queue: String::new(), paused: true });
    let kinds = [
        task::Kind::Call(Box::new(internal::Call {
            session: 1,
            sequence: 1,
            command: Some(pause),
            ..Default::default()
        })),
        task::Kind::Query(Box::new(internal::Query {
            kind: Some(query::Kind::ListEntries(Default::default())),
            caller: None,
        })),
        task::Kind::RemoveMember(Default::default()),
    ];
    assert_eq!(refusals_of(channel, kinds.into()).await, ["ROLE_DENIED"; 3]);
}

#[tokio::test]
async fn a_newer_proxys_call_is_refused_as_unknown() {
    let cluster = secured().await;
    let channel = dial_as(&cluster, &*cluster.leader().await, role::CLIENT);
    let kinds = vec![task::Kind::Call(Default::default()), task::Kind::Query(Default::default())];
    assert_eq!(refusals_of(channel, kinds).await, ["UNKNOWN_CALL"; 2]);
}

const GRANTS: &str = "queues: [{name: backlog, order: Strict}, {name: jobs}]
access: [{namespace: web, serviceAccount: cart, send: [jobs], admin: [backlog]}]";
const CART: &str = "inorder-account:web/cart";

#[tokio::test]
async fn a_service_account_is_held_to_its_grants_by_every_way_in() {
    use Code::{Ok, PermissionDenied as Denied};
    let cluster = secured().await;
    let (leader, follower) = (cluster.leader().await, cluster.follower().await);
    let proxy = cluster.add_proxy_as(CART, vec![follower.peer_address]).await;
    let ways = [
        proxy.client().channel(),
        dial_as(&cluster, &leader, CART),
        dial_as(&cluster, &follower, CART),
    ];
    let check = async |expected: [Code; 3]| {
        for way in &ways {
            assert_eq!(codes(way.clone()).await[..3], expected);
            let receive = ReceiveRequest { queue: "jobs".into(), ..Default::default() };
            assert_eq!(Queues::new(way.clone()).receive(receive).await.unwrap_err().code(), Denied);
        }
    };
    check([Denied; 3]).await;
    cluster.apply(&inorder_testkit::queueset(GRANTS)).await;
    check([Ok, Ok, Denied]).await;
    fill(&proxy, "jobs", 0..1, 100).await;
    assert_eq!(codes(dial_as(&cluster, &follower, role::CLIENT)).await, [Denied; 4]);
    cluster
        .apply(&inorder_testkit::queueset(
            "queues: [{name: backlog, order: Strict}, {name: jobs}]\naccess: []",
        ))
        .await;
    check([Denied; 3]).await;
}

#[tokio::test]
async fn a_proxy_cannot_name_its_own_caller() {
    let cluster = secured().await;
    cluster.apply(&inorder_testkit::queueset(GRANTS)).await;
    let count = Some(query::Kind::Count(CountRequest { queue: "jobs".into() }));
    let claims = [None, internal::Account::from_uri(CART)];
    let kinds = claims
        .map(|caller| task::Kind::Query(internal::Query { kind: count.clone(), caller }.into()));
    let channel = dial_as(&cluster, &*cluster.leader().await, "inorder-account:web/other");
    assert_eq!(refusals_of(channel.clone(), kinds.into()).await, ["ACCESS_DENIED"; 2]);
    assert_eq!(
        refusals_of(channel, vec![task::Kind::RemoveMember(Default::default())]).await,
        ["ROLE_DENIED"]
    );
}

async fn refusals_of(channel: Channel, kinds: Vec<task::Kind>) -> Vec<String> {
    let count = kinds.len();
    let requests = kinds.into_iter().map(|kind| internal::ForwardRequest {
        tag: 1,
        task: Some(internal::Task { kind: Some(kind), ..Default::default() }),
    });
    let requests = tokio_stream::iter(requests).chain(tokio_stream::pending());
    let responses =
        ForwardServiceClient::new(channel).forward(requests).await.unwrap().into_inner();

    let kinds = responses.map(|response| response.unwrap().kind);
    let outcomes = kinds.filter(|kind| !matches!(kind, Some(forward_response::Kind::Greeting(_))));
    let reasons = outcomes.take(count).map(|kind| {
        let Some(forward_response::Kind::Outcome(internal::Outcome {
            kind:
                Some(outcome::Kind::Reply(internal::Reply {
                    kind: Some(reply::Kind::Refusal(refusal)),
                })),
        })) = kind
        else {
            panic!("it was not refused")
        };
        refusal.reason
    });
    reasons.collect().await
}

#[tokio::test]
async fn a_new_authority_takes_effect_with_no_restart() {
    let (cluster, renewed) = (secured().await, Authority::default());
    for role in [role::MEMBER, role::CLIENT] {
        renewed.tls_dir(cluster.dir(), role);
    }
    let proxy = cluster.prepare_node(Role::Proxy(vec![cluster.node(0).peer_address]));
    proxy.start().await;

    fill(&proxy, "backlog", 0..5, 100).await;
    cluster.kill_leader().await;
    assert_drains(&proxy, "backlog", 0..5).await;
    assert_eq!(
        proxy.admin().list_queues(ListQueuesRequest::default()).await.unwrap_err().code(),
        Code::PermissionDenied
    );
}

#[tokio::test]
async fn a_peer_port_beyond_loopback_needs_tls_or_an_explicit_insecure() {
    let temp = tempfile::tempdir().unwrap();
    let mut sidecar = tokio::process::Command::new(binary());
    sidecar
        .args(["sidecar", "--peer-listen", "0.0.0.0:0", "--data-dir"])
        .arg(temp.path())
        .kill_on_drop(true);
    let output = inorder_testkit::within("a refusal", sidecar.output()).await.unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("--insecure"));
}
