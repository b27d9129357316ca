"""Lost, damaged and resized volumes."""

import json

import pytest

from harness import pods, runbook
from harness.load import load
from harness.namespace import Namespace
from harness.process import wait_for
from harness.queueset import QUEUES, QueueSet
from harness.release import Release

VOLUME = "/var/lib/inorder"


@pytest.mark.parametrize(
    "ordinals", [[0], pytest.param([0, 1, 2], marks=pytest.mark.long)], ids=str
)
def test_a_deleted_volume_is_replaced_under_load(shop: QueueSet, ordinals: list[int]) -> None:
    cluster = shop.status()["clusterId"]
    with load(shop):
        for pod in (f"shop-{ordinal}" for ordinal in ordinals):
            old = shop.member_ids()[pod]
            shop.restart(pod, volumes=True)
            shop.wait_replaced(pod, old)
    assert shop.status()["clusterId"] == cluster


def test_a_volume_that_comes_back_under_a_new_claim_is_rebuilt(
    namespace: Namespace, operator: Release
) -> None:
    """As after a snapshot is restored, the files are the same ones, down to their inodes.

    The webhook misses the first pods, as it may just after the operator is installed.
    """

    def require_labels(labels: dict[str, str] | None) -> None:
        webhook = {"name": "volume.inorder.dev", "objectSelector": {"matchLabels": labels}}
        target = f"mutatingwebhookconfiguration/{operator.name}"
        namespace.kubectl("patch", target, "-p", json.dumps({"webhooks": [webhook]}))

    require_labels({"absent": "true"})
    shop = QueueSet(namespace).create().wait_settled()
    require_labels(None)
    wait_for("each replica to be told its claim", lambda: shop.events().count("VolumeNamed") == 3)
    shop.deposit()
    victim = shop.followers()[0]
    old, claim = shop.member_ids()[victim], f"inorder-data-{victim}"
    name = namespace.get("pvc", claim)["spec"]["volumeName"]
    namespace.patch(f"pv/{name}", {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    twin = namespace.get("pv", name)
    twin["metadata"] = {"name": f"{name}-restored"}
    twin["spec"]["claimRef"] = {"namespace": namespace.name, "name": claim}
    namespace.create(twin)

    shop.restart(victim, volumes=True)
    shop.wait_replaced(victim, old)
    assert namespace.get("pvc", claim)["spec"]["volumeName"] == f"{name}-restored"
    assert "MemberReset" in shop.events()
    shop.assert_deposit_is_kept(victim)


@pytest.mark.isolates
def test_an_empty_ordinal_0_never_starts_alone(namespace: Namespace, shop: QueueSet) -> None:
    shop.deposit()
    old = shop.member_ids()["shop-0"]
    for pod in ("shop-1", "shop-2"):
        namespace.isolate(pod)
    shop.restart("shop-0", volumes=True)
    shop.wait_reason("Ready", "NoQuorum")

    # The answer to a new generation shows that the operator has looked at the empty replica.
    shop.change(queues=[*QUEUES, {"name": "new"}]).wait_reason("Ready", "NoQuorum")
    member = shop.client().member()
    assert (member.cluster_id, member.leader_id) == ("", 0)

    for pod in ("shop-1", "shop-2"):
        namespace.heal(pod)
    shop.wait_replaced("shop-0", old)
    shop.assert_deposit_is_kept()


@pytest.mark.usefixtures("operator")
def test_a_damaged_member_is_set_aside_and_rebuilt(namespace: Namespace) -> None:
    tools = pods.container(volumeMounts=[{"name": "inorder-data", "mountPath": VOLUME}])
    shop = QueueSet(namespace).create(podTemplate={"spec": {"containers": [tools]}}).wait_settled()
    shop.deposit()
    victim = shop.followers()[0]
    old = shop.member_ids()[victim]

    namespace.wait(f"pod/{victim}", "condition=Ready")
    damage = f"""for file in $(find {VOLUME}/data -name 'MANIFEST-*'); do
        echo damage | dd of=$file bs=1 seek=20 conv=notrunc; done"""
    namespace.exec(victim, "app", "sh", "-ec", damage)
    shop.restart(victim)
    shop.wait_replaced(victim, old)

    assert "MemberReset" in shop.events()
    namespace.wait(f"pod/{victim}", "condition=Ready")
    assert "damage" in namespace.exec(victim, "app", "sh", "-c", f"grep -rhao damage {VOLUME}")
    shop.assert_deposit_is_kept(victim)


def test_the_runbook_rebuilds_a_member_that_is_not_trusted(shop: QueueSet) -> None:
    shop.deposit()
    runbook.follow(shop, "Diverged or damaged member", 1)
    leader = shop.leader()
    old = shop.member_ids()[leader]
    runbook.follow(shop, "Diverged or damaged member", 2, MEMBER=leader)
    shop.wait_replaced(leader, old)
    shop.assert_deposit_is_kept()


def test_a_size_that_the_volume_cannot_take_is_refused_and_the_rest_goes_on(
    single: QueueSet,
) -> None:
    client = single.client()
    quota = client.list_queues().quota_bytes
    for size, reason in [("20Gi", "VolumeGrowthRefused"), ("5Gi", "VolumeShrinkRefused")]:
        queue = f"with-{size.lower()}"
        single.change(storage={"size": size}, queues=[*QUEUES, {"name": queue}])
        single.wait_reason("Degraded", reason)
        single.wait_ready()
        client.send(queue, ["works"])
        assert client.list_queues().quota_bytes <= quota
    single.change(storage={"size": "10Gi"}).wait_settled()
    assert client.list_queues().quota_bytes == quota


def test_growing_the_size_grows_the_claims_and_the_quota_with_no_outage(
    namespace: Namespace, operator: Release
) -> None:
    """These clusters cannot expand a volume, so the test reports the new size as a driver would."""
    default = namespace.items("storageclasses")[0]
    expandable = {
        name: default[name] for name in ("apiVersion", "kind", "provisioner", "volumeBindingMode")
    }
    namespace.create(
        {**expandable, "metadata": {"name": namespace.name}, "allowVolumeExpansion": True}
    )
    namespace.cleanup.callback(namespace.delete, "storageclass", namespace.name)
    shop = QueueSet(namespace).create(storage={"storageClassName": namespace.name}).wait_settled()
    client, replicas = shop.client(), shop.pod_uids()
    quota = client.list_queues().quota_bytes

    with load(shop):
        runbook.follow(shop, "Quota or disk nearly full", 1)
        runbook.follow(shop, "Quota or disk nearly full", 2, SIZE="20Gi")
        for claim in (f"pvc/inorder-data-{pod}" for pod in replicas):
            namespace.wait(claim, "jsonpath={.spec.resources.requests.storage}=20Gi")
            assert client.list_queues().quota_bytes == quota
            namespace.patch(
                claim, {"status": {"capacity": {"storage": "20Gi"}}}, "--subresource=status"
            )
        wait_for("the quota to grow", lambda: client.list_queues().quota_bytes > 1.9 * quota)
        shop.wait_settled()

    (template,) = namespace.get("statefulset/shop")["spec"]["volumeClaimTemplates"]
    assert template["spec"]["resources"]["requests"]["storage"] == "20Gi"
    assert shop.pod_uids() == replicas
