"""Each format refuses a version that it does not know, and says which it is."""

import contextlib
import hashlib
import re
import shutil
import sqlite3
import subprocess

import pytest

import dsec
from cli_driver import Cli
from eval_driver import Evals
from harness import BINARY, Server, scaled
from harness.api import Api
from harness.cluster import toml

from .sample import PROJECT, SETTINGS, all_samples

SAMPLE = all_samples()[-1]
NEWER = "newer dsec|(cannot read|does not know|reads only)"
A_MESSAGE = b"\x01\0\0\0\x09"  # Of version 9, with no fields.


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def raised(content):
    """A message's version is its fifth byte, and any other's is its first number."""
    if content[:4] == (len(content) - 4).to_bytes(4, "little"):
        return content[:4] + b"\x09" + content[5:]
    return re.sub(rb"\d", b"9", content, count=1)


def raise_file(file):
    file.write_bytes(raised(file.read_bytes()))


def sql(file, statement, *values):
    with contextlib.closing(sqlite3.connect(file)) as connection, connection:
        connection.create_function("raised", 1, raised)
        return connection.execute(statement, values).rowcount


def raise_records(file, kind, name="%"):
    where = "CAST(kind AS TEXT) = ? AND CAST(name AS TEXT) LIKE ?"
    assert sql(file, f"UPDATE records SET value = raised(value) WHERE {where}", kind, name) > 0


def add_record(file, kind, value):
    sql(file, "INSERT INTO records VALUES (?, ?, ?, ?, NULL)", kind, b"default", b"a", value)


# What the refusal names; and the file, with how it is changed.
AT_THE_START = [
    ("state.db has schema version 9", "state.db", sql, "PRAGMA user_version = 9"),
    ("node.db has schema version 9", "node.db", sql, "PRAGMA user_version = 9"),
    ("the cluster's records", "state.db", raise_records, "revision"),
    ('the project "team"', "state.db", raise_records, "project", "team"),
    ('the key "viewer"', "state.db", raise_records, "key", "viewer"),
    ("the member", "state.db", raise_records, "member"),
    ("a sandbox's record has format 9", "node.db", raise_records, "sandbox"),
    ("a lease", "node.db", raise_records, "lease"),
    ("the record of a fork", "node.db", add_record, b"forking", b"dsec fork 9\n"),
    ("the store", "store/format", raise_file),
    ("/node is", "node", raise_file),
    ("/token-secret", "token-secret", raise_file),
    # These belong to one boot, so no sample has them.
    ("/troubles", "troubles", lambda file: file.write_bytes(A_MESSAGE)),
    ("/host-memory", "host-memory", lambda file: file.write_text("dsec host memory 9\n")),
    ("/cgroups", "cgroups", lambda file: file.write_text("dsec cgroups 9\n/dsec-a\n")),
]


@pytest.mark.parametrize("case", AT_THE_START, ids=lambda case: case[0])
def test_the_server_does_not_start(case):
    words, name, change, *arguments = case
    server = Server(toml(SETTINGS))
    file, original = server.data_dir / name, server.folder / "original"
    with contextlib.closing(server):
        SAMPLE.lay_out(server.data_dir, server.data_dir / "store")
        if file.exists():
            shutil.copyfile(file, original)
        change(file, *arguments)
        flags = ["--data-dir", server.data_dir, "--config", server.settings_file]
        command = [BINARY, "serve", "--listen", "127.0.0.1:0", *flags]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=scaled(60))
        finally:  # `dsec reset` would refuse it too.
            for part in server.data_dir.glob(f"{name}*") if name.endswith(".db") else [file]:
                part.unlink()
            if original.exists():
                shutil.copyfile(original, file)
    assert done.returncode > 0, done.stderr
    assert re.search(f"{words}.*({NEWER})", done.stderr), done.stderr


def entry_of(store, name):
    return store / "names" / sha256(PROJECT.encode()) / sha256(name.encode())


def rewrite_entry(file, old, new):
    rest = file.read_bytes().partition(b"\n")[2]
    assert old in rest
    rest = rest.replace(old, new)
    file.write_bytes(f"dsec-entry 1 {sha256(rest)}\n".encode() + rest)


def raise_top_layer(store, name):
    entry = entry_of(store, name)
    old = re.findall(rb"^sha256:(\w+)$", entry.read_bytes(), re.MULTILINE)[-1]
    index = raised((store / "layers" / old.decode()).read_bytes())
    (store / "layers" / sha256(index)).write_bytes(index)
    rewrite_entry(entry, old, sha256(index).encode())


@pytest.fixture(scope="module")
def server():
    """All that it reads only when it is asked is of a newer version."""
    newer = Server(toml(SETTINGS))
    data, store = newer.data_dir, newer.data_dir / "store"
    SAMPLE.lay_out(data, store)
    for kind in ("function", "audit"):
        raise_records(data / "state.db", kind)
    for kind, name in (("ended", SAMPLE.ids["claimed"]), ("packed", "%"), ("forecast", "%")):
        raise_records(data / "node.db", kind, name)
    raise_file(data / "journals" / SAMPLE.ids["ended"])
    raise_file(entry_of(store, "tool:v1"))
    rewrite_entry(entry_of(store, "tiny:v1"), b'{"version":1', b'{"version":9')
    rewrite_entry(entry_of(store, "site:latest"), b'{\\"version\\":1', b'{\\"version\\":9')
    raise_top_layer(store, "packed:v1")
    with newer:
        yield newer


ENDED, LIVE = (f"/v1/sandboxes/{SAMPLE.ids[name]}" for name in ("ended", "live"))
WHEN_ASKED = [
    ("function line:v1", "GET", "/v1/functions/line:v1"),
    ("the audit", "GET", "/v1/audit"),
    ("a sandbox's record has format 9", "GET", f"/v1/sandboxes/{SAMPLE.ids['claimed']}"),
    ("a pack's record", "POST", f"{LIVE}/pack", {"name": "packed:v1", "op_id": "pack"}),
    ("the journal", "GET", f"{ENDED}/journal"),
    ("image tool:v1", "GET", "/v1/images/tool:v1"),
    ("tiny:v1", "GET", "/v1/images/tiny:v1"),
    (r"layer sha256:\w+: its index", "POST", "/v1/sandboxes", {"image": "packed:v1"}),
    ("site", "POST", "/v2/sandboxes", {"templateID": "site"}),
]


@pytest.mark.parametrize("case", WHEN_ASKED, ids=lambda case: case[0])
def test_a_request_for_it_fails(server, case):
    words, method, path, *body = case
    key = SAMPLE.keys["admin" if "audit" in path else "user"]
    with Api(server, key) as api:
        answer = api.call(method, path, *body, headers={"X-API-Key": key}).body.decode()
    assert re.search(f'"message":"[^"]*{words}.*({NEWER})', answer), answer
    assert "read_deadline" not in answer, "it was tried again, as if the store were down"


def test_a_check_tells_it_from_damage_and_a_listing_goes_on_without_it(server):
    store = server.data_dir / "store"
    with dsec.Client(server.url, SAMPLE.keys["user"]) as client:
        found = {each.object: (each.problem, *each.images) for each in client.images.check().damage}
        listed = {image.name for image in client.images.list()}
    for name, known in (("tool:v1", ()), ("tiny:v1", ("tiny:v1",))):
        assert found.pop(str(entry_of(store, name).relative_to(store))) == ("newer format", *known)
        assert name not in listed
    assert list(found.values()) == [("newer format", "packed:v1")]
    assert "packed:v1" in listed
    done = Cli(server.env | {"DSEC_API_KEY": SAMPLE.keys["user"]})("image", "check")
    assert done.returncode == 3
    assert b"3 objects from a newer dsec" in done.stderr and b"damaged" not in done.stderr


def test_a_clean_up_removes_nothing_that_a_newer_name_may_need(server):
    def objects():
        return sorted((server.data_dir / "store/chunks").rglob("*"))

    before = objects()
    with server.client(retry_for=0) as root, pytest.raises(dsec.PlatformError, match=NEWER):
        root.images.gc()
    assert objects() == before


def test_a_forecast_is_passed_over_with_a_warning(server):
    assert "a forecast is damaged, or from a newer dsec" in server.log()


def test_an_exported_journal_is_refused(tmp_path):
    raise_file(export := shutil.copyfile(SAMPLE.folder / "export.jsonl", tmp_path / "export"))
    with pytest.raises(dsec.UnsupportedError, match="journal has format 9"):
        dsec.read_journal(export)


def test_the_results_of_an_evaluation_are_refused_and_left_alone(server, tmp_path):
    evals = Evals(Cli(server.env), tmp_path)
    evals.task("answer")
    evals.results.write_bytes(newer := raised((SAMPLE.folder / "results.jsonl").read_bytes()))
    done = evals.cli(*evals.words, "--agent", "solution")
    assert done.returncode > 0 and b"format 9 is that of a newer dsec" in done.stderr
    assert evals.results.read_bytes() == newer
