"""What is kept of ended sandboxes, and what looking at it costs."""

import contextlib
import sqlite3

import pytest

import dsec
from harness import eventually
from harness.api import Api


def test_a_label_filter_reads_no_record_that_it_does_not_return(private_server):
    server = private_server("[node]\nspare_cells = 0")
    client = server.client(retry_for=0)
    boxes = [client.create("busybox", labels={"task": task, "run": "1"}) for task in "ab"]
    for box in boxes:
        box.stop()
    with Api(server) as api:
        assert len(api.call("GET", "/v1/sandboxes?all=true").json()["sandboxes"]) == 2
        with contextlib.closing(sqlite3.connect(server.data_dir / "node.db")) as database, database:
            database.execute("UPDATE records SET value = '' WHERE name = ?", [boxes[0].id.encode()])
        assert api.call("GET", "/v1/sandboxes?all=true&label=run=1").status == 500
        found = api.call("GET", "/v1/sandboxes?all=true&label=run=1&label=task=b").json()
    assert [box["id"] for box in found["sandboxes"]] == [boxes[1].id]


def test_a_journal_that_made_room_counts_as_no_fault(private_server):
    server = private_server("[node]\nspare_cells = 0\nended_journals_mb = 1")
    with server.client().create("busybox") as box:
        box.write("/file", b"x" * 1_100_000)
    eventually(lambda: not any((server.data_dir / "journals").iterdir()))
    with pytest.raises(dsec.ResultExpiredError):
        box.journal()
    with Api(server) as api:
        assert api.call("GET", "/v1/activity").json()["faults"] == []
    assert "platform_fault" not in server.log()
