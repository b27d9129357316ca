"""Rarer ways for a QueueSet to go wrong."""

import pytest

from harness import pods
from harness.namespace import Namespace
from harness.process import CommandError, wait_for
from harness.queueset import QueueSet
from harness.release import Release

pytestmark = pytest.mark.usefixtures("operator")


def test_what_kubernetes_refuses_is_named_and_a_taken_name_is_left_alone(
    namespace: Namespace,
) -> None:
    namespace.kubectl("create", "service", "clusterip", "shop-client", "--tcp=80")
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    namespace.apply(
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": "inorder-data-shop-0"},
            "spec": claim,
        }
    )
    shop = QueueSet(namespace).create(replicas=1)
    for name in ("shop-client", "inorder-data-shop-0"):
        wait_for(name, lambda name=name: name in shop.wait_reason("Degraded", "NameTaken"))
    shop.wait_reason("Ready", "NameTaken")
    assert namespace.get("service/shop-client")["spec"]["selector"] == {"app": "shop-client"}
    namespace.delete("service/shop-client")
    assert namespace.kubectl("get", "statefulsets", "--output=name") == ""

    with pytest.raises(CommandError, match=r"podTemplate.*spec\.nodeSelectr"):
        shop.create(replicas=1, podTemplate={"spec": {"nodeSelectr": {"disk": "fast"}}})

    shop.create(replicas=1, podTemplate={"spec": {"hostPID": True}})
    namespace.delete("pvc/inorder-data-shop-0")
    assert "PodSecurity" in shop.wait_reason("Ready", "PodRefused")
    shop.create(replicas=1).wait_settled().deposit()


def test_a_copied_data_directory_never_votes(namespace: Namespace) -> None:
    tools = pods.container(volumeMounts=[{"name": "inorder-data", "mountPath": "/volume"}])
    shop = QueueSet(namespace).create(podTemplate={"spec": {"containers": [tools]}}).wait_settled()
    shop.deposit()
    victim = shop.followers()[0]
    old = shop.member_ids()[victim]

    # A copy is known by its FORMAT file being a new one.
    copy = "cd /volume/data; text=$(cat FORMAT); find FORMAT -delete; echo $text > FORMAT"
    namespace.wait(f"pod/{victim}", "condition=Ready")
    namespace.exec(victim, "app", "sh", "-ec", copy)
    shop.restart(victim)
    shop.wait_replaced(victim, old)
    shop.assert_deposit_is_kept(victim)


@pytest.mark.isolates
def test_members_given_up_for_lost_are_rebuilt_when_they_return(
    namespace: Namespace, shop: QueueSet
) -> None:
    shop.deposit()
    survivor, lost = shop.leader(), shop.followers()
    for pod in lost:
        namespace.isolate(pod)
    assert survivor in shop.wait_reason("Degraded", "NoQuorum")
    namespace.exec(survivor, "inorder", "inorder", "cluster", "recover", "--yes")
    wait_for("the new incarnation", lambda: shop.status().get("incarnation") == 2)

    # Together they are a majority of the old cluster, and elect a leader of their own.
    for pod in lost:
        namespace.heal(pod)
    assert shop.wait_settled().status()["incarnation"] == 2
    assert {shop.client(pod).member().incarnation for pod in shop.pods()} == {2}


def test_a_refused_template_holds_up_no_repair(operator: Release, shop: QueueSet) -> None:
    victim = shop.followers()[0]
    old = shop.member_ids()[victim]
    operator.stop()
    shop.change(podTemplate={"spec": {"nodeSelectr": {}}})
    operator.start()
    assert "nodeSelectr" in shop.wait_reason("Stalled", "WriteRefused")
    shop.namespace.delete(f"pvc/inorder-data-{victim}")
    wait_for("a new member", lambda: shop.member_ids().get(victim, old) != old)
