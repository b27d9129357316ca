"""The Argo CD health check, run by a real Lua."""

import json

import pytest
import yaml

from harness import REPOSITORY, run


def lua(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {lua(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ", ".join(map(lua, value)) + "}"
    return json.dumps(value)


def status(generation=2, paused=False, **holding):
    conditions = [
        {"type": name, "status": str(holding.get(name, False)), "message": f"about {name}"}
        for name in ("Ready", "Progressing", "Degraded", "Reconciling")
    ]
    return {
        "status": {"observedGeneration": generation, "paused": paused, "conditions": conditions}
    }


@pytest.mark.parametrize(
    ("resource", "expected"),
    [
        ({}, "Progressing Waiting for the operator"),
        (status(generation=1, Ready=True), "Progressing Waiting for the operator"),
        (status(), "Progressing about Ready"),
        (status(Ready=True, Progressing=True), "Progressing about Progressing"),
        (status(Ready=True, Degraded=True), "Degraded about Degraded"),
        (status(Degraded=True, Reconciling=True), "Progressing about Reconciling"),
        (status(Ready=True, paused=True), "Suspended Paused"),
        (status(Ready=True), "Healthy about Ready"),
    ],
)
def test_health_follows_the_conditions(resource, expected):
    (check,) = yaml.safe_load((REPOSITORY / "examples/argocd/health.yaml").read_text())[
        "data"
    ].values()
    script = f"""
        obj = {lua({"metadata": {"generation": 2}, **resource})}
        local health = (function() {check} end)()
        print(health.status .. " " .. health.message)
    """
    assert run("lua", "-", input=script).startswith(expected)
