"""One label gives any pod the queues on localhost."""

from collections.abc import Callable

import grpc
import pytest

from harness import examples, pods
from harness.namespace import Namespace
from harness.process import CommandError, wait_for
from harness.queueset import QueueSet
from harness.release import Release


def test_scaling_workers_from_0_to_20_and_back_never_touches_raft(
    namespace: Namespace, operator: Release
) -> None:
    examples.apply(namespace, "shop.yaml")
    shop = QueueSet(namespace).wait_settled()
    client = shop.client()
    before = (client.membership().membership_index, shop.member_ids(), shop.pod_uids())

    def scale(replicas: int) -> None:
        """The Deployment's status leaves out pods that are going, but their logs are asked for."""
        namespace.kubectl("scale", "deployment/mailer", f"--replicas={replicas}")
        wait_for(f"{replicas} workers and no others", lambda: readiness() == [True] * replicas)

    def readiness() -> list[bool]:
        return [pods.is_ready(pod) for pod in namespace.items("pods", "app=mailer")]

    examples.apply(namespace, "workers.yaml")
    wait_for("the first workers", lambda: len(readiness()) == 2)
    scale(0)
    scale(20)
    bodies = [f"mail-{number}" for number in range(100)]
    client.send("emails", bodies)
    wait_for("the workers to finish", lambda: client.count("emails").total == 0)
    logs = namespace.kubectl("logs", "--selector=app=mailer", "-cmailer", "--tail=-1")
    mailed = [line.split()[1] for line in logs.splitlines() if line.startswith("mailed ")]
    assert sorted(mailed) == sorted(bodies)

    scale(0)
    assert (client.membership().membership_index, shop.member_ids(), shop.pod_uids()) == before


def test_a_job_ends_when_its_worker_does(namespace: Namespace, single: QueueSet) -> None:
    # The proxy is up before even the pod's own init containers.
    first = pods.container("inorder send emails first", name="first")
    second = pods.container("inorder send emails second")
    template = pods.template("shop", second, restartPolicy="Never", initContainers=[first])
    spec = {"backoffLimit": 0, "template": template}
    namespace.create(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": spec}
    )
    namespace.wait("job/job", "condition=Complete")
    assert single.client().drain("emails") == ["first", "second"]


def test_a_pod_deleted_during_a_20_s_handler_still_completes_its_message(
    namespace: Namespace, single: QueueSet
) -> None:
    worker = pods.container("exec inorder work emails -- sleep 20")
    pods.start(namespace, pods.pod("worker", "shop", worker, terminationGracePeriodSeconds=120))
    client = single.client()
    client.send("emails", ["slow"])
    wait_for("the handler to start", lambda: client.count("emails").locked == 1, every=0.2)

    namespace.delete("pod", "worker")
    assert client.count("emails").locked == 1, "the handler ended before its pod was deleted"
    namespace.wait("pod/worker", "delete")
    emails = client.list_queues().queues[0]
    assert (emails.counts.total, emails.completed_total, emails.retries_total) == (0, 1, 0)


def test_a_worker_that_starts_before_there_is_a_quorum_gets_a_retryable_error(
    namespace: Namespace, operator: Release
) -> None:
    gated = {"spec": {"nodeSelector": {"no-such": "node"}}}
    shop = QueueSet(namespace).create(replicas=1, podTemplate=gated)
    shop.wait_reason("Degraded", "Unschedulable")
    client = shop.proxy_client()
    with pytest.raises(grpc.RpcError) as refusal:
        client.send("emails", ["early"])
    assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
    assert "quorum" in refusal.value.details() or "leader" in refusal.value.details()

    shop.change(podTemplate=None).wait_ready()
    client.send("emails", ["later"])
    assert client.drain("emails") == ["later"]


def test_the_webhook_injects_once_and_only_where_it_is_asked_to(
    namespace: Namespace,
    new_namespace: Callable[[], Namespace],
    operator: Release,
    single: QueueSet,
) -> None:
    dry_run = "--dry-run=server"
    injected = namespace.create(pods.pod("a", "shop"), dry_run)
    (proxy,) = pods.sidecars(injected)
    assert proxy["restartPolicy"] == "Always"
    assert proxy["securityContext"]["readOnlyRootFilesystem"]
    assert namespace.create(injected, dry_run)["spec"] == injected["spec"]

    with pytest.raises(CommandError, match=r"QueueSet.*shpo|shpo.*QueueSet"):
        namespace.create(pods.pod("a", "shpo"), dry_run)

    # Were the webhook called for either of these, it could not answer.
    operator.stop()
    assert not pods.sidecars(namespace.create(pods.pod("a", None), dry_run))
    assert not pods.sidecars(new_namespace().create(pods.pod("a", "shop"), dry_run))
    with pytest.raises(CommandError, match=r"inject\.inorder\.dev"):
        namespace.create(pods.pod("a", "shop"), dry_run)


def test_the_scaling_figure_counts_only_work_that_can_run(single: QueueSet) -> None:
    def runnable() -> float:
        return single.metric("shop-0", "inorder_runnable_messages", 'queue="ledger"')

    client = single.client()
    client.send("ledger", ["work"] * 620, key="0")
    wait_for("one key to ask for one worker", lambda: runnable() == 1)
    client.send_keyed("ledger", [(str(key), "work") for key in range(1, 620)])
    wait_for("620 keys to ask for 620", lambda: runnable() == 620)
    client.settle(client.receive("ledger"), "reject", error="poison")
    wait_for("blocked keys to ask for none", lambda: runnable() == 0)
    assert client.count("ledger").blocked == 620
