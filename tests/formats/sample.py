"""A sample is what one release of dsec left on disk, and what it answered about it.

data/           the data directory, with each database as a dump in SQL
store/          the store
etcd.json       etcd's keys and values, in Latin-1
facts.json      keys, ids and answers. The keys open nothing but this sample.
export.jsonl    an exported journal
tasks/, results.jsonl    a task, and what `dsec eval` made of it
"""

import base64
import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

from harness.api import Api

FOLDER = Path(__file__).with_name("samples")
PROJECT, JOB = "team/a", "run-1"
# The longest that the settings allow, 31 years.
SETTINGS = {
    "node.keep_ended": 1e9,
    "cluster.keep_claims": 1e9,
    "node.spare_cells": 0,
    "node.max_stall_share": 1,
    "languages.bash.run": ["sh", "main.sh"],
}
STEP = "cat /opt/tool/version /app/in; printf '\\377' >&2; exit 3"
CREATE = {"layers": ["tool:v1"], "job": JOB, "memory_mb": 256, "stop_after": None}
CREATE |= {"labels": {"task": "one"}, "env": {"A": "1"}, "secrets": {"TOKEN": "not-stored"}}


def ask(server, key, method, path, body=None):
    """The lines of an answer that must be a success."""
    with Api(server, key) as api:
        reply = api.call(method, path, body, {"X-API-Key": key})
    assert reply.status < 300, (path, reply.body)
    return reply.lines()


def dump(database):
    with contextlib.closing(sqlite3.connect(database)) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        return "\n".join([*connection.iterdump(), f"PRAGMA user_version = {version};", ""])


class Sample:
    def __init__(self, folder):
        self.folder = folder
        facts = json.loads((folder / "facts.json").read_text())
        self.keys, self.ids, self.answers = facts["keys"], facts["ids"], facts["answers"]
        self.token = facts["token"]

    def lay_out(self, data_dir, store):
        """The copies are new, and so no journal is too old."""
        shutil.copytree(self.folder / "data", data_dir, copy_function=shutil.copyfile)
        data_dir.chmod(0o700)
        shutil.copytree(self.folder / "store", store)
        for script in list(data_dir.glob("*.sql")):
            with contextlib.closing(sqlite3.connect(script.with_suffix(".db"))) as connection:
                connection.executescript(script.read_text())
            script.unlink()

    def fill(self, etcd):
        for entry in json.loads((self.folder / "etcd.json").read_text()).items():
            key, value = (base64.b64encode(text.encode("latin-1")).decode() for text in entry)
            etcd.members[0].call("kv/put", key=key, value=value)


def all_samples():
    """Oldest first."""
    return [Sample(folder) for folder in sorted(FOLDER.iterdir(), key=lambda one: int(one.name))]
