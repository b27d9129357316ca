"""What other people's clusters and tools ask of the chart and the operator."""

import json
import os
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import pods
from harness.namespace import TIMEOUT, Namespace
from harness.network import Ingress
from harness.process import CommandError, wait_for
from harness.queueset import QueueSet, manifest
from harness.release import METRICS_PORT, Release, render

PAUSE = "inorder.dev/pause-rollout"


def refusal_of_a_labelled_pod(namespace: Namespace) -> str:
    with pytest.raises(CommandError) as refusal:
        namespace.create(pods.pod("app", "absent"), "--dry-run=server")
    return str(refusal.value)


def test_helm_waits_until_a_queueset_is_ready_and_fails_if_it_is_stuck(
    namespace: Namespace, operator: Release, tmp_path: Path
) -> None:
    """Helm judges by the library that Flux uses."""

    def install(timeout: str, **spec: object) -> None:
        (tmp_path / "app/templates").mkdir(parents=True, exist_ok=True)
        (tmp_path / "app/Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")
        (tmp_path / "app/templates/shop.yaml").write_text(json.dumps(manifest(replicas=1, **spec)))
        operator.helm("upgrade", "--install", "app", tmp_path / "app", "--wait", timeout)

    shop = QueueSet(namespace)
    install(TIMEOUT)
    assert shop.conditions()["Ready"]["status"] == "True"
    with pytest.raises(CommandError, match="QueueSet"):
        install("--timeout=10s", image="localhost/absent:1")
    shop.wait_reason("Stalled", "ImagePullFailed")


def test_pods_name_no_ids_where_the_cluster_assigns_them(
    namespace: Namespace, release: Release
) -> None:
    """OpenShift's `restricted-v2` refuses an id outside the namespace's range, and gives one."""
    assert "--assigned-ids" not in str(render())
    assert "--assigned-ids" in str(render("--api-versions=security.openshift.io/v1"))

    release.install(assignedIds=True, proxyResources={"limits": {"memory": "96Mi"}})
    assigned = {"runAsUser": 1000680000, "fsGroup": 1000680000}
    shop = QueueSet(namespace).create(
        replicas=1, podTemplate={"spec": {"securityContext": assigned}}
    )
    shop.wait_settled()
    app = pods.start(namespace, pods.pod("app", "shop", securityContext=assigned))
    namespace.exec(app, "app", "inorder", "send", "emails", "as another user")
    assert shop.client().drain("emails") == ["as another user"]
    assert not any(
        "65532" in json.dumps(namespace.get("pod", it)["spec"]) for it in (app, "shop-0")
    )
    (proxy,) = pods.sidecars(namespace.get("pod", app))
    assert proxy["resources"]["limits"] == {"memory": "96Mi"}


def test_our_pods_have_a_priority_and_replicas_say_that_they_share_a_node(
    operator: Release, shop: QueueSet
) -> None:
    ours = shop.namespace.items("pods")
    assert [pod["spec"]["priority"] for pod in ours] == [1000000] * 4
    shop.wait_reason("Spread", "MajorityOnOneNode")
    wait_for("the gauge", lambda: operator.metric(operator.pods()[0], "majority_on_one_node") == 1)


@pytest.mark.usefixtures("operator")
def test_a_replica_and_a_proxy_request_memory_by_default(namespace: Namespace) -> None:
    QueueSet(namespace).create(replicas=1, resources=None).wait_settled()
    app = pods.start(namespace, pods.pod("app", "shop"))
    for pod, memory in [("shop-0", "256Mi"), (app, "64Mi")]:
        (sidecar,) = pods.sidecars(namespace.get("pod", pod))
        assert sidecar["resources"]["requests"]["memory"] == memory


def test_the_webhook_suits_private_gke_and_aks(
    namespace: Namespace, new_namespace: Callable[[], Namespace], operator: Release
) -> None:
    # GKE's firewall lets the control plane reach pods on these two ports only.
    service = f"kubernetes.io/service-name={operator.name}-webhook"
    (port,) = {it["port"] for it in namespace.items("endpointslices", service)[0]["ports"]}
    assert port in (443, 10250)
    ingress, stranger = Ingress(namespace, operator.pods()[0]), new_namespace()
    assert ingress.admits(port, None, {})
    assert ingress.admits(METRICS_PORT, stranger, {"app.kubernetes.io/name": "prometheus"})
    assert not ingress.admits(METRICS_PORT, stranger, {})

    # AKS leaves a configuration with this annotation alone, and adds to the selectors of any other.
    target = f"mutatingwebhookconfiguration/{operator.name}"
    annotations = namespace.get(target)["metadata"]["annotations"]
    assert annotations["admissions.enforcer/disabled"] == "true"

    operator.install(webhook={"port": 9443})
    assert Ingress(namespace, operator.pods()[0]).admits(9443, None, {})
    wait_for(
        "the new pod alone to serve",
        lambda: (
            {
                each["port"]
                for it in namespace.items("endpointslices", service)
                for each in it["ports"] or []
            }
            == {9443}
        ),
    )
    wait_for("its answer", lambda: "QueueSet" in refusal_of_a_labelled_pod(namespace))


def test_a_new_image_stops_at_the_first_failure_and_spares_a_paused_queueset(
    namespace: Namespace, release: Release
) -> None:
    release.install(upgradesAtOnce=1)
    gate = pods.container(
        env=[{"name": "A", "valueFrom": {"secretKeyRef": {"name": "gate", "key": "a"}}}]
    )
    namespace.kubectl("create", "secret", "generic", "gate", "--from-literal=a=1")
    first = QueueSet(namespace, "first").create(
        replicas=1, podTemplate={"spec": {"containers": [gate]}}
    )
    second = QueueSet(namespace, "second").create(replicas=1)
    namespace.kubectl("annotate", second.target, f"{PAUSE}=true")
    first.wait_settled()
    namespace.wait("pod/first-0", "condition=Ready")
    before = second.wait_settled().pod_uids()

    # Without its Secret, the first's pod does not come back.
    namespace.delete("secret/gate")
    repository, tag = os.environ["INORDER_WORKER_IMAGE"].rsplit(":", 1)
    release.install(image={"repository": repository, "tag": tag})
    first.wait_reason("Stalled", "ContainerFailing")
    second.wait_reason("Progressing", "RolloutPaused")
    namespace.kubectl("annotate", second.target, f"{PAUSE}-")
    second.wait_reason("Progressing", "WaitingToRollOut")
    assert second.pod_uids() == before

    namespace.kubectl("create", "secret", "generic", "gate", "--from-literal=a=1")
    assert second.wait_settled().pod_uids() != before


@pytest.mark.isolates
def test_an_operator_that_is_cut_off_stops_leading(namespace: Namespace, operator: Release) -> None:
    (pod,) = wait_for("an operator to lead", operator.leaders)
    namespace.isolate(pod)
    wait_for("it to give up", lambda: "no longer leading" in namespace.kubectl("logs", pod))
    namespace.heal(pod)
    wait_for("it to lead again", operator.leaders)


def test_a_pod_starts_though_a_mesh_sends_its_probes_to_a_proxy_that_is_not_up(
    namespace: Namespace, single: QueueSet
) -> None:
    """Istio points every probe but an `exec` at its agent, which may start after our sidecar."""
    pod = namespace.create(pods.pod("app", "shop"), "--dry-run=server")
    (sidecar,) = pods.sidecars(pod)
    for name in ("startupProbe", "livenessProbe"):
        for kind in sidecar[name].keys() & {"httpGet", "tcpSocket", "grpc"}:
            sidecar[name][kind]["port"] = 15020
    single.client(pods.start(namespace, pod)).send("emails", ["it started"])

    bare = pods.start(namespace, pods.pod("bare", None))
    with pytest.raises(CommandError, match="refused"):
        namespace.exec(bare, "app", *sidecar["startupProbe"]["exec"]["command"])
