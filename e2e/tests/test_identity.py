"""Who may call what, and what the operator itself may do."""

import base64
from collections.abc import Callable

import grpc
import pytest

from harness import pods
from harness.client import CALL_SECONDS
from harness.namespace import Namespace
from harness.process import CommandError, wait_for
from harness.queueset import PEER_PORT, QueueSet, manifest
from harness.release import Release

APPLICATION = "/inorder.v1.QueueService/Count"
ADMIN = "/inorder.v1.AdminService/ListQueues"
CLUSTER = "/inorder.v1.ClusterService/GetCluster"
RAFT = "/inorder.internal.v1.RaftService/Vote"
COUNT_EMAILS = b"\x0a\x06emails"


def call_peer_port(namespace: Namespace, method: str, secret: str | None) -> grpc.StatusCode:
    """Calls shop-0, trusting its CA, with the certificate in `secret`."""

    def read(name: str, key: str) -> bytes:
        return base64.b64decode(namespace.get("secret", name)["data"][key])

    identity = [read(secret, "tls.key"), read(secret, "tls.crt")] if secret else []
    credentials = grpc.ssl_channel_credentials(read("shop-inorder-client", "ca.crt"), *identity)
    options = [("grpc.ssl_target_name_override", "member.inorder.dev")]
    # A refused handshake can end a port-forward, so each call has its own.
    address = namespace.forward("shop-0", PEER_PORT)
    with grpc.secure_channel(address, credentials, options) as channel:
        try:
            channel.unary_unary(method)(
                COUNT_EMAILS if method == APPLICATION else b"", CALL_SECONDS
            )
        except grpc.RpcError as error:
            return error.code()
    return grpc.StatusCode.OK


def test_the_peer_port_takes_only_this_queuesets_certificates_each_in_its_role(
    namespace: Namespace, single: QueueSet
) -> None:
    QueueSet(namespace, "other").create(replicas=1).wait_ready()
    code = grpc.StatusCode
    expected = {
        (APPLICATION, "shop-inorder-client"): code.OK,
        (ADMIN, "shop-inorder-operator"): code.OK,
        (APPLICATION, None): code.UNAVAILABLE,
        (APPLICATION, "other-inorder-client"): code.UNAVAILABLE,
        (ADMIN, "other-inorder-operator"): code.UNAVAILABLE,
        (RAFT, "other-inorder-member"): code.UNAVAILABLE,
        (ADMIN, "shop-inorder-client"): code.PERMISSION_DENIED,
        (CLUSTER, "shop-inorder-client"): code.PERMISSION_DENIED,
        (RAFT, "shop-inorder-client"): code.PERMISSION_DENIED,
        (RAFT, "shop-inorder-operator"): code.PERMISSION_DENIED,
    }
    assert {case: call_peer_port(namespace, *case) for case in expected} == expected

    with pytest.raises(grpc.RpcError) as refusal:
        single.proxy_client().list_queues()
    assert refusal.value.code() == code.PERMISSION_DENIED


def test_ports_7400_and_7403_answer_only_on_loopback(
    namespace: Namespace, single: QueueSet
) -> None:
    proxied = pods.start(namespace, pods.pod("app", "shop"))
    for pod in ("shop-0", proxied):
        namespace.http(pod, 7402, "/livez")
        for port in (7400, 7403):
            with pytest.raises(CommandError, match="connection refused"):
                namespace.http(pod, port, "/")

    # Every test's namespace enforces the restricted standard, which leaves the root writable.
    for pod_spec in (each["spec"] for each in namespace.items("pods")):
        for container in pod_spec.get("initContainers", []) + pod_spec["containers"]:
            if container["name"] != "app":
                assert container["securityContext"]["readOnlyRootFilesystem"], container["name"]


def test_rights_end_at_the_namespace(
    namespace: Namespace, new_namespace: Callable[[], Namespace], operator: Release
) -> None:
    def may(user: str, verb: str, resource: str, where: Namespace) -> bool:
        try:
            where.kubectl("auth", "can-i", verb, resource, f"--as={user}")
        except CommandError as error:
            if "\nno\n" not in str(error):
                raise
            return False
        return True

    elsewhere = new_namespace()
    robot = f"system:serviceaccount:{namespace.name}:{operator.name}-operator"
    assert may(robot, "get", "secrets", namespace)
    assert not may(robot, "get", "secrets", elsewhere)
    for verb, resource in [
        ("list", "secrets"),
        ("watch", "secrets"),
        ("delete", "pvc"),
        ("delete", "queuesets"),
        ("create", "pods"),
        ("create", "roles"),
    ]:
        assert not may(robot, verb, resource, namespace)

    namespace.kubectl("create", "rolebinding", "author", "--clusterrole=edit", "--user=author")
    wait_for("the binding to count", lambda: may("author", "create", "queuesets", namespace))
    assert not may("author", "create", "queuesets", elsewhere)

    # A template that names another namespace gets nothing made there.
    template = {"metadata": {"labels": {"team": "a"}, "namespace": elsewhere.name}}
    namespace.apply(manifest(replicas=1, podTemplate=template), "--as=author", "--validate=false")
    QueueSet(namespace).wait_ready()
    assert elsewhere.items("pods,statefulsets,secrets,services,pvc") == []
