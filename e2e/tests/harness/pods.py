"""Applications' pods, as a user would write them."""

import os
from typing import Any

from .namespace import Namespace, Object

INJECT = "inorder.dev/inject"


def container(script: str = "trap exit TERM; sleep 3600 & wait", **fields: Any) -> Object:
    """Runs a shell script, which can call `inorder`."""
    return {
        "name": "app",
        "image": os.environ["INORDER_WORKER_IMAGE"],
        "command": ["sh", "-c", script],
        "securityContext": {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        **fields,
    }


def template(queueset: str | None, app: Object, **spec: Any) -> Object:
    labels = {"app": "worker"} | ({INJECT: queueset} if queueset else {})
    return {"metadata": {"labels": labels}, "spec": {"containers": [app], **spec}}


def pod(name: str, queueset: str | None, app: Object | None = None, **spec: Any) -> Object:
    manifest = template(queueset, app or container(), **spec)
    manifest["metadata"]["name"] = name
    return {"apiVersion": "v1", "kind": "Pod", **manifest}


def start(namespace: Namespace, manifest: Object) -> str:
    """Creates a pod and returns its name once the application runs, ready or not."""
    name = str(namespace.create(manifest)["metadata"]["name"])
    namespace.wait(f"pod/{name}", "jsonpath={.status.containerStatuses[0].started}=true")
    return name


def is_ready(pod: Object) -> bool:
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def sidecars(manifest: Object) -> list[Object]:
    return [
        each for each in manifest["spec"].get("initContainers", []) if each["name"] == "inorder"
    ]
