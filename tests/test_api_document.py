"""The OpenAPI document is valid, and the server and the manual agree with it."""

import re

import pytest

from boot_sector import GREETING, echo_disk
from harness import ROOT, eventually
from harness.api import Api, build_body, with_tar
from harness.checked_api import CheckedApi
from harness.languages import COMPILED


@pytest.fixture(scope="module")
def document(server):
    with Api(server) as api:
        return api.call("GET", "/v1/openapi.json").json()


def test_the_document_is_valid(document):
    pytest.importorskip("openapi_spec_validator").validate(document)


def test_the_manual_lists_every_error_code(document):
    rows = re.findall(r"^\| `(\w+)` \| \d{3} ", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert rows == document["components"]["schemas"]["Error"]["properties"]["code"]["enum"]


def use_processes(call):
    command = {"op_id": "one", "command": ["cat"], "stdin": "a", "stdin_encoding": "utf8"}
    options = {"timeout": 60, "cwd": "/", "env": {"A": "1"}, "user": "0", "max_output": 4096}
    assert call("exec", command | options | {"merge_stderr": True})["stdout"] == "a"

    call.names["process"] = call("spawn", {"command": "cat", "stdin_open": True})["id"]
    call("wait", {"timeout": 0.01}, fails="still_running")
    call("sendInput", b"\xff", op_id="two", close="true")
    lines = call("followOutput", stdout_offset=0, stderr_offset=0)
    assert (lines[0]["data"], lines[-1]["result"]["exit_code"]) == ("/w==", 0)

    terminal = {"command": ["sleep", "600"], "pty": {"rows": 10, "cols": 20}}
    call.names["process"] = call("spawn", terminal)["id"]
    call("resize", {"rows": 30, "cols": 100})
    assert any(process["pty"] for process in call("listProcesses")["processes"])
    call("signal", {"op_id": "three", "signal": 9})
    assert call("wait")["signal"] == 9

    call.names["shell"] = call("openShell", {"cwd": "/tmp"})["id"]
    assert call("runInShell", {"command": "pwd"})["stdout"] == "/tmp\n"
    call("closeShell")


def use_files(call):
    call("makeDirectory", path="/a", op_id="mkdir")
    call("writeFile", b"text", path="/a/b c+d", mode="600", op_id="write")
    call("writeFile", b"else", path="/a/b c+d", mode="600", op_id="write", fails="conflict")
    call("writeArchive", call("readArchive", path="/a"), path="/copy", op_id="upload")
    assert call("readFile", path="/copy/b c+d") == b"text"
    assert call("readArchive", path="/a", framed="true").startswith(b"d")
    assert call("stat", path="/a/b c+d")["mode"] == 0o600
    assert [entry["name"] for entry in call("listDirectory", path="/a")["entries"]] == ["b c+d"]
    call("move", path="/copy", target="/moved/copy", owner="0", op_id="move")
    call("remove", path="/a", op_id="remove")
    call("stat", path="/a", fails="not_found")


def use_copies(call):
    packed = call("packSandbox", {"op_id": "four", "name": "api/packed", "scrub": False})[-1][
        "image"
    ]
    assert packed["name"] == "api/packed:latest"
    copies = call("forkSandbox", {"op_id": "five", "count": 2, "memory": False})[-1]["sandboxes"]
    for copy in copies:
        assert call.api.call("DELETE", f"/v1/sandboxes/{copy['id']}").status == 200
    assert len(copies) == 2


def use_grading(call):
    call("writeFile", b"", path="/app/conftest.py")
    spec = {"op_id": "six", "mode": "paths", "command": ["sh", "/tests/t"], "take": ["/app"]}
    spec |= {"cwd": "/", "env": {}, "user": "0", "timeout": 60, "protect": ["/bin"], "layers": []}
    spec |= {"hooks": ["Makefile"], "network": [], "start": "sleep 600", "ready": "true"}
    spec |= {"ready_timeout": 60, "ports": [], "must_pass": ["a.b"]}
    call.check(spec, {"$ref": "#/components/schemas/VerifySpec"})
    report = b'<testsuite><testcase classname="a" name="b"/></testsuite>'
    script = b"echo '%b' > /logs/verifier/junit.xml" % report
    verdict = call("verifySandbox", with_tar(spec, "t", script))[-1]["verdict"]
    assert (verdict["reward"], verdict["findings"][0]["kind"]) == (1, "hook")
    assert call("getSandbox")["verdict"]["reward"] == 1
    call.names["job"] = "tour"
    assert call("jobRewards")["values"] == [{"reward": 1, "count": 1}]
    assert len(call("listChanges", path="/app", limit=9)["changes"]) == 2
    assert call("verifySandbox", b'{"command": ["absent"]}\n')[-1]["verdict"]["reward"] is None

    answer = b"The answer, which is long enough to be told from chance.\n" * 4
    call("writeFile", answer, path="/app/copy")
    findings = call("findLeaks", with_tar({}, "answer", answer))[-1]["findings"]
    assert "/app/copy" in [finding["path"] for finding in findings]
    scrubbed = with_tar({"name": "api/scrubbed", "scrub": True}, "answer", answer)
    assert call("packSandbox", scrubbed, answers="true")[-1]["type"] == "result"


def use_network(call, server):
    assert call("setNetwork", {"network": ["example.org:443"]})["network"] == ["example.org:443"]
    assert "hook" in [event["kind"] for event in call("listEvents")["events"]]
    call.names["port"] = 8000
    method, path, operation = call.operations["connectToPort"]
    call("spawn", {"command": "nc -l -p 8000"})
    upgrade = {"Connection": "Upgrade", "Upgrade": "tcp"}

    def switches():
        with Api(server) as api:
            return api.call(method, path.format(**call.names), headers=upgrade).status == 101

    eventually(switches)
    assert "101" in operation["responses"]
    call.succeeded.add("connectToPort")


def use_pausing(call):
    assert call("pauseSandbox", {})["sandbox"]["paused_by"] == "caller"
    assert call("sandboxStats")["paused"] == 1
    assert call("resumeSandbox", {})["paused_at"] is None
    assert call("setDeadline", {"seconds": 600})["deadline_at"] is not None


def use_jobs(call):
    call.names["job"] = "api%2Fjob"
    spec = {"image": "api/tour", "job": "api/job", "worker": True, "pause_after": 600}
    worker = call("createSandbox", spec | {"qos": "latency", "memory_mb": 64})
    assert (worker["worker"], worker["pause_after"], worker["qos"]) == (True, 600, "latency")
    assert call("leaseJob", {"ttl": 600})["lease"]["ttl"] == 600
    assert call("pauseJob", {})["job"]["paused"] == 1
    assert call("jobStats")["memory_limit"] == call("nodeStats")["memory_limit"] == 64 << 20
    assert len(call("rankUsage", sort="memory", limit=1)["jobs"]) == 1
    eventually(lambda: call("getActivity", since=0)["points"], 30)
    assert call("resumeJob", {})["running"] == 1
    assert call("releaseJob")["lease"] is None
    assert call("listJobs")["jobs"] == [call("getJob")]
    assert call("stopJob")["running"] == 0


def use_desktop(call, disk):
    """Returns the operations in its machine's journal."""
    call.names["name"] = "api%2Fdisk"
    call("importImage", disk.read_bytes())
    machine = call("createSandbox", {"image": "api/disk", "backend": "vm", "memory_mb": 64})
    call.names["id"] = machine["id"]
    eventually(lambda: GREETING.decode() in call("readConsole")["data"], 30)
    events = [{"x": 1, "y": 2}, {"button": "left", "down": False}]
    events += [{"key": "a", "down": down} for down in (True, False)]
    call("sendEvents", {"op_id": "seven", "events": events})
    call("writeConsole", {"op_id": "eight", "data": "Yg==", "data_encoding": "base64"})
    eventually(lambda: call("readConsole", offset=1)["data"].endswith(">ab"))
    assert call("screenshot").startswith(b"\x89PNG")
    call("stopSandbox")
    return {line["entry"]["op"] for line in call("readJournal") if line["type"] == "entry"}


def read_journal(call, other_ops):
    """The tour has used every kind of operation that the document names."""
    entries = [line["entry"] for line in call("readJournal") if line["type"] == "entry"]
    described = call.components["schemas"]["JournalEntry"]["properties"]["op"]["description"]
    used = {entry["op"] for entry in entries} | other_ops
    assert used == set(re.split(", | or ", described.split(".")[0]))
    last, end = call("readJournal", after=entries[-2]["seq"])
    assert (last["entry"], end) == (entries[-1], {"type": "result", "entries": len(entries)})
    assert any(line["entry"].get("clipped") for line in call("readJournal", clip=1)[:-1])


def use_store(call):
    spec = {"dockerfile": "Dockerfile", "args": {"A": "1"}, "target": "a", "no_cache": True}
    spec |= {"cpus": 0.5, "memory_mb": 128, "disk_mb": 64, "network": []}
    call.check(spec, {"$ref": "#/components/schemas/BuildSpec"})
    lines = call("buildImage", build_body(spec, "FROM api/tour AS a\nARG A\nRUN touch /$A"))
    assert (lines[0]["type"], len(lines[-1]["image"]["layers"])) == ("log", 2)
    assert call("prefetchImage")[-1] == {"type": "result"}
    assert call("storeStats")["cache_bytes"] > 0
    assert call("checkStore")[-1]["report"]["damage"] == []
    assert call("collectGarbage", {"dry_run": True})[-1]["type"] == "result"
    assert call("countConverted", {"diff_ids": ["sha256:" + "0" * 64]}) == {"layers": 0}


def use_calls(call):
    program = {
        "code": "cat - a b | tee out",
        "language": "stamped",
        "backend": "fncall",
        "image": "api/tour",
        "layers": [],
    }
    program |= {"files": {"a": "2", "b": {"data": "Mw==", "data_encoding": "base64"}}, "env": {}}
    program |= {"timeout": 60, "cpu_timeout": 30, "memory_mb": 64, "max_output": 4096}
    program |= {"compile_timeout": 60, "compile_memory_mb": 64, "network": []}
    result = call("call", program | {"stdin": "1", "stdin_encoding": "utf8", "fetch": ["out"]})
    assert result["files"]["out"]["data"] == "123"
    lines = call("callBatch", {"calls": [program, {"code": "", "language": "cobol"}]})
    assert sorted(line["index"] for line in lines if line["type"] == "call") == [0, 1]
    cases = [{"stdin": "1", "expected": "124"}, {"expected": "23"}]
    options = {"cases": cases, "compare": "float", "tolerance": 0.1, "stop_at_first_failure": True}
    assert call("judge", program | options)[-1]["judgement"]["cases"][1]["verdict"] == "skipped"

    call.names["function"] = "api%2Ftour:1"
    function = call("registerFunction", program | {"code": "cat", "pure": True})
    assert call("listFunctions")["functions"] == [function] == [call("getFunction")]
    assert call("callFunction", {"a": [1]})["value"] == {"a": [1]}
    call("removeFunction")


def use_batches(call):
    spec = {"op_id": "nine", "image": "api/tour", "job": "batch", "node_labels": {}}
    lines = call("createBatch", spec | {"first": 1, "count": 2})
    assert sorted(line["index"] for line in lines if "sandbox" in line) == [1, 2]
    first = call("listSandboxes", job="batch", limit=1)
    assert len(call("listSandboxes", job="batch", after=first["next"])["sandboxes"]) == 1
    assert call("createBatch", spec | {"indexes": [1, 2], "undo": True})[-1] == {"type": "result"}
    assert (
        "error"
        in call("createBatch", spec | {"count": 1, "ready": "false", "ready_timeout": 0.1})[0]
    )


def use_administration(call):
    call.names |= {"project": "api", "key": "tour", "node": call("listNodes")["nodes"][0]["name"]}
    quota = {"sandboxes": 1, "cpus": 0.5, "memory_mb": 64, "creates_per_second": None}
    assert call("createProject", {"name": "api", "quota": quota})["quota"] == quota
    assert call("setQuota", {}) == call("getProject") == call("listProjects")["projects"][1]
    key = {"op_id": "ten", "name": "tour", "project": "api", "role": "viewer", "expires_in": 60}
    assert call("createKey", key)["key"].startswith("dsec_")
    assert call("listKeys", project="api")["keys"][0]["role"] == "viewer"
    assert call("getOwnKey")["expires_at"] is None
    call("revokeKey", project="api")
    call("removeProject")
    assert (call("drainNode")["state"], call("undrainNode")["state"]) == ("draining", "ready")
    call("removeNode", fails="conflict")
    call.succeeded.add("removeNode")  # Only a cluster can lose a node.
    assert call("readAudit", after=call("readAudit", limit=1)["next"])["entries"]


def test_every_operation_answers_as_described(private_server, document, busybox_archive, tmp_path):
    server = private_server(COMPILED, busybox=False)
    with Api(server) as api:
        call = CheckedApi(api, document)
        call("health")
        call("describe")
        desktop_ops = use_desktop(call, echo_disk(tmp_path / "echo.raw"))
        call.names["name"] = "api%2Ftour"
        image = call("importImage", busybox_archive.read_bytes(), at="/", env="A=1")[-1]["image"]
        assert call("inspectImage") == image
        assert image in call("listImages")["images"]

        limits = {"cpus": 0.3, "memory_mb": 128, "disk_mb": 64, "max_tasks": 64, "stop_after": 0}
        marks = {"job": "tour", "labels": {"a": "b=c"}, "secrets": {"S": "ZZ"}, "max_lifetime": 600}
        sandbox = call("createSandbox", {"image": "api/tour"} | limits | marks)
        call.names["id"] = sandbox["id"]
        try:
            assert (sandbox["cpus"], sandbox["stop_after"]) == (0.3, None)
            assert call("getSandbox") == sandbox
            assert call("listSandboxes", job="tour", label="a=b=c")["sandboxes"] == [sandbox]
            use_processes(call)
            use_files(call)
            use_copies(call)
            use_grading(call)
            use_network(call, server)
            use_pausing(call)
        finally:
            assert call("stopSandbox")["state"] == "stopped"
        read_journal(call, desktop_ops)
        call("sandboxStats", fails="sandbox_stopped")
        use_jobs(call)
        use_store(call)
        use_calls(call)
        use_batches(call)
        use_administration(call)
        call("removeImage")
        assert call.succeeded == set(call.operations)
