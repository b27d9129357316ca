"""A stock gRPC client. It never retries, so a test sees every call that fails."""

from collections.abc import Iterable
from typing import Any

import grpc

queue_messages, queue_services = grpc.protos_and_services("inorder/v1/queue.proto")
admin_messages, admin_services = grpc.protos_and_services("inorder/v1/admin.proto")
cluster_messages, cluster_services = grpc.protos_and_services("inorder/v1/cluster.proto")

CALL_SECONDS = 60


class Client:
    def __init__(self, address: str) -> None:
        channel = grpc.insecure_channel(address, options=[("grpc.enable_retries", 0)])
        self.queues = queue_services.QueueServiceStub(channel)
        self.notifications = queue_services.NotificationServiceStub(channel)
        self.admin = admin_services.AdminServiceStub(channel)
        self.cluster = cluster_services.ClusterServiceStub(channel)

    def send(self, queue: str, bodies: Iterable[str], key: str = "") -> list[int]:
        return self.send_keyed(queue, [(key, body) for body in bodies])

    def send_keyed(self, queue: str, messages: Iterable[tuple[str, str]]) -> list[int]:
        request = queue_messages.SendRequest(
            queue=queue, messages=[{"key": key, "body": body.encode()} for key, body in messages]
        )
        return [receipt.id for receipt in self.queues.Send(request, CALL_SECONDS).receipts]

    def publish(self, bodies: Iterable[str], **properties: str) -> None:
        notifications = [{"body": body.encode(), "properties": properties} for body in bodies]
        request = queue_messages.PublishRequest(notifications=notifications, require_match=True)
        self.notifications.Publish(request, CALL_SECONDS)

    def receive(self, queue: str) -> list[Any]:
        request = queue_messages.ReceiveRequest(queue=queue, max_messages=1000)
        return list(self.queues.Receive(request, CALL_SECONDS).deliveries)

    def settle(self, deliveries: list[Any], action: str, **fields: Any) -> None:
        settlements = [{"lock": delivery.lock, action: fields} for delivery in deliveries]
        request = queue_messages.SettleRequest(settlements=settlements)
        for result in self.queues.Settle(request, CALL_SECONDS).results:
            assert result.status == result.STATUS_OK, result

    def drain(self, queue: str) -> list[str]:
        """Completes all that can be received, and returns the bodies in the order they came."""
        bodies = []
        while deliveries := self.receive(queue):
            bodies += [delivery.message.body.decode() for delivery in deliveries]
            self.settle(deliveries, "complete")
        return bodies

    def count(self, queue: str) -> Any:
        return self.queues.Count(queue_messages.CountRequest(queue=queue), CALL_SECONDS)

    def list_queues(self) -> Any:
        """With the queues of every page."""
        listed = page = self.admin.ListQueues(admin_messages.ListQueuesRequest(), CALL_SECONDS)
        while page.next_page_token:
            request = admin_messages.ListQueuesRequest(page_token=page.next_page_token)
            page = self.admin.ListQueues(request, CALL_SECONDS)
            listed.queues.extend(page.queues)
        return listed

    def member(self) -> Any:
        return self.cluster.GetMember(cluster_messages.GetMemberRequest(), CALL_SECONDS)

    def membership(self) -> Any:
        return self.cluster.GetCluster(cluster_messages.GetClusterRequest(), CALL_SECONDS)
