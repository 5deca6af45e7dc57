"""Snapshots of sandboxes, which are templates too."""

import pytest

import e2b
from e2b import Template
from harness import eventually

from .clients import output
from .templates import build, drain, on_base

pytestmark = pytest.mark.newest


def test_snapshots(name, spawn):
    build(on_base().set_start_cmd("echo >> /starts", "test -s /starts"), name, memory_mb=256)
    sandbox, other = spawn(name), spawn()
    sandbox.files.write("/state", "one")
    first = sandbox.create_snapshot()
    sandbox.files.write("/state", "two")
    second = e2b.Sandbox.create_snapshot(sandbox.sandbox_id, name=f"{name}-saved:v1")
    third = other.create_snapshot(name=f"{name}-saved")
    assert second.names == [f"{name}-saved:v1"]

    copy = spawn(first.snapshot_id)
    assert (copy.files.read("/state"), copy.get_info().memory_mb) == ("one", 256)
    assert output(copy, "echo $E2B_TEMPLATE_ID") == first.snapshot_id
    eventually(lambda: copy.files.read("/starts") == "\n\n")
    assert spawn(second.snapshot_id).files.read("/state") == "two"
    assert drain(sandbox.list_snapshots(limit=1)) == [second, first]
    assert drain(e2b.Sandbox.list_snapshots(name=f"{name}-saved")) == [third, second]
    assert drain(e2b.Sandbox.list_snapshots(name=second.snapshot_id)) == [second]
    assert f"{name}-saved" not in [each.template_id for each in drain(Template.list())]

    assert e2b.Sandbox.delete_snapshot(first.snapshot_id)
    assert not e2b.Sandbox.delete_snapshot(first.snapshot_id)
    assert drain(sandbox.list_snapshots()) == [second]
    assert copy.files.read("/state") == "one"


def test_snapshots_that_are_refused(sandbox):
    with pytest.raises(e2b.SandboxException, match="memory is not supported"):
        sandbox.create_snapshot(mode="full")
    sandbox.pause()
    with pytest.raises(e2b.SandboxException, match="is paused"):
        sandbox.create_snapshot()
    sandbox.kill()
    with pytest.raises(e2b.SandboxNotFoundException):
        sandbox.create_snapshot()
