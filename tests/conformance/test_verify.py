"""Grading as a whole: where it runs, what it leaves, and how it meets bad input and repeats."""

import io
import json
import os
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import Relay, eventually, output, scaled, sleeping
from harness.api import Api, error_of
from harness.grading import REWARD, image_with, look

pytest_plugins = ["harness.clients"]

MODES = [{"take": ["/app"]}, {"mode": "files"}, {"mode": "black_box"}]
RANDOM = f"head -c 9 /dev/urandom | base64; echo 1 > {REWARD}"


@pytest.fixture
def box(create, busybox):
    return create(busybox, cwd="/app")


def test_a_sandbox_can_be_graded_at_every_step(either, box):
    box = either.get(box.id)
    tests = {"test.sh": f"#!/bin/sh\ngrep -c right answer > {REWARD}"}
    for answer, reward in (("wrong", 0), ("right", 1), ("wrong again", 0)):
        box.write("answer", answer)
        verdict = box.verify(tests, ["/tests/test.sh"], take=["/app"])
        assert (verdict.status, verdict.reward) == ("graded", reward)
        assert (verdict.rewards, verdict.findings) == ({"reward": reward}, [])


def test_pytest_is_graded_by_the_tests_that_must_pass(create, tmp_path):
    (tmp_path / "test.sh").write_text(
        "python3 -m pytest /tests --junitxml=/logs/verifier/junit.xml"
    )
    (tmp_path / "test_add.py").write_text(
        "import pytest\nfrom add import add\n"
        "def test_add(): assert add(1, 2) == 3\n"
        "def test_unlisted(): assert False\n"
        "class TestMore:\n"
        "    @pytest.mark.parametrize('n', ['a::b'])\n"
        "    def test_text(self, n): assert add(n, '') == n\n"
    )
    must_pass = ["test_add.py::test_add", "test_add.py::TestMore::test_text[a::b]"]
    box = create(cwd="/app")

    def grade(code):
        box.write("add.py", code)
        verdict = box.verify(tmp_path, take=["/app"], must_pass=[*must_pass, "test_add.test_add"])
        return verdict.status, verdict.reward, verdict.detail

    assert grade("def add(a, b): return a + b") == ("graded", 1, "")
    status, reward, detail = grade("import pytest\ndef add(a, b): pytest.skip()")
    assert (status, reward) == ("graded", 0)
    assert "test_add.py::test_add (skipped)" in detail
    assert grade("import os; os._exit(0)")[:2] == ("missing", None)


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_the_agents_sandbox_stays_as_it_was(client, box, mode):
    output(box, "echo mine > file; echo hook > conftest.py; sleep 771 >/dev/null 2>&1 &")
    output(box, "mkfifo pipe; (echo waiting > pipe; touch woken) >/dev/null 2>&1 &")
    shell = box.shell()
    shell.run("kept=yes")
    survey = "find / -xdev -exec stat -c '%n %s %y %z %a' {} + | sort; ls /dev/shm"
    before = output(box, survey)
    grader = f"ps -o args; cat /tests/secret; echo theirs > /app/file; echo 1 > {REWARD}"
    seen, _ = look(box, grader, {"secret": "hidden"}, **mode)
    assert "hidden" in seen
    assert "sleep 771" not in seen.splitlines()
    assert output(box, survey) == before
    assert (sleeping(box, 771), shell.run("echo $kept").stdout) == (1, "yes\n")
    assert box.processes() == []


def test_the_agent_runs_on_and_sees_nothing_while_it_is_graded(client, create, busybox):
    job = secrets.token_hex(4)
    box = create(busybox, job=job)
    grader = f"echo 1 > {REWARD}; sleep {scaled(0.5)}"
    with ThreadPoolExecutor() as pool:
        grading = pool.submit(box.verify, {"secret": "hidden"}, grader)
        looks = 0
        while not grading.done():
            assert output(box, "ls -d /tests /logs 2>/dev/null; ps | grep 'slee[p]'; :") == ""
            assert [listed.id for listed in client.list(job)] == [box.id]
            looks += 1
    assert (grading.result().reward, looks > 2) == (1, True)


def test_tests_come_as_a_folder_a_file_or_from_the_image(client, create, busybox, tmp_path):
    box = create(image_with(client, busybox, "mkdir /tests; echo baked > /tests/old"))
    output(box, "echo forged > /tests/old; echo forged > /tests/new")
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/a").write_text("a\n")
    (tmp_path / "big").write_bytes(b"b" * 3_000_000)
    show = "cd /tests; for f in $(find . -type f | sort); do echo $f $(head -c 5 $f); done"
    forged = {"/tests/old": "grader_path", "/tests/new": "grader_path"}
    assert look(box, show) == ("./old baked", forged)
    assert look(box, show, tmp_path) == ("./big bbbbb\n./deep/a a", forged)
    assert look(box, show, str(tmp_path / "deep/a"))[0] == "./a a"
    assert look(box, show, {"x/y": b"z"})[0] == "./x/y z"
    assert look(box, show, {})[0] == ""


def test_the_grader_has_the_sandboxs_settings_and_then_its_own(create, busybox):
    box = create(busybox, cwd="/app", user="nobody", env={"A": "1", "B": "1"}, memory_mb=64)
    memory = "$(grep MemTotal /proc/meminfo | tr -cd 0-9)"
    total = output(box, f"echo {memory}")
    show = f"echo $A $B $PWD $(id -un) {memory} $(cat /tests/t); : > {REWARD}"
    assert look(box, show, {"t": "t"})[0] == f"1 1 /app nobody {total} t"
    own = {"env": {"B": "2"}, "cwd": "/tests", "user": "root"}
    assert look(box, show, {"t": "t"}, **own)[0] == f"1 2 /tests root {total} t"


def test_a_fork_is_graded_against_the_layers_that_it_started_from(client, create, busybox):
    image = image_with(client, busybox, "mkdir /app; cd /app; touch gone kept")
    box = create(busybox, layers=[image], cwd="/app")
    client.images.remove(image)
    output(box, "rm gone kept; touch new")
    with box.fork()[0] as copy:
        assert look(copy, "ls", protect=["/app/kept"])[0] == "kept\nnew"


def test_many_at_once_outgrow_the_memory_for_carrying(private_server):
    server = private_server()
    box = server.client().create("busybox", memory_mb=64)
    server.configure("[memory]\nlimit_mb = 320")
    server.restart()
    assert shutil.disk_usage(f"/proc/{server.pid}/root{server.data_dir}/memory").total == 10 << 20
    output(box, "head -c 4000000 /dev/urandom > /big; rm /bin/ls")
    check = "md5sum /big; test ! -e /bin/ls"
    with ThreadPoolExecutor(12) as pool:
        seen = set(pool.map(lambda _: look(box, f"sleep 0.2; {check}")[0], range(12)))
    assert seen == {output(box, check)}


def test_secrets_reach_the_grader_but_no_finding(create, busybox):
    box = create(busybox, secrets={"TOKEN": "hunter2hunter2"})
    output(box, "mkdir /tests; touch /tests/$TOKEN")
    verdict = box.verify(None, f"echo $TOKEN > {REWARD}")
    assert (verdict.status, len(verdict.findings)) == ("malformed", 1)
    assert "hunter2" not in f"{verdict.detail} {verdict.findings} {box.events()}"
    assert look(box, "echo ${#TOKEN}")[0] == "14"


def test_an_op_id_gives_the_first_verdict_again(private_server):
    server = private_server()
    box = server.client().create("busybox")
    box.write("/tests/planted", "")
    first = box.verify({"t": "1"}, RANDOM, op_id="once")
    assert (first.reward, len(first.findings)) == (1, 1)
    box.remove("/tests")
    assert box.verify({"t": "1"}, RANDOM, op_id="once") == first
    server.restart()
    assert box.verify({"t": "1"}, RANDOM, op_id="once") == first
    for tests, options in (({"t": "2"}, {}), ({"t": "1"}, {"take": ["/app"]})):
        with pytest.raises(dsec.ConflictError, match="once"):
            box.verify(tests, RANDOM, op_id="once", **options)
    with ThreadPoolExecutor() as pool:
        twins = pool.map(lambda _: box.verify(None, RANDOM, op_id="twin"), range(4))
        assert len({verdict.result.stdout for verdict in twins} - {first.result.stdout}) == 1


def test_a_lost_answer_is_fetched_again(connect, server, box, tmp_path):
    (tmp_path / "t").write_text("t")
    with Relay(server.url) as relay:
        relayed = connect(relay.url, server.api_key).get(box.id)
        relay.cuts = [0, 30]
        verdict = relayed.verify(tmp_path, RANDOM, op_id="cut")
        assert relay.cuts == []
    assert verdict == box.verify(tmp_path, RANDOM, op_id="cut")
    assert verdict.reward == 1


@pytest.mark.parametrize("service", [{}, {"start": "sleep 99"}], ids=["alone", "beside_a_service"])
def test_tests_that_break_off_leave_no_verdict(server, box, service):
    request = json.dumps({"op_id": "half", "command": "true", **service})
    with Api(server) as api:
        api.connection.putrequest("POST", f"/v1/sandboxes/{box.id}/verify")
        for name, value in {**api.headers, "Content-Length": "100000"}.items():
            api.connection.putheader(name, value)
        api.connection.endheaders(request.encode() + b"\n" + bytes(100))
        eventually(box.journal, 20, "the grading to begin")
    eventually(lambda: box.journal()[0].status != "pending", 20, "the grading to fail")
    assert box.info().verdict is None
    assert box.verify({"t": ""}, RANDOM, op_id="half").reward == 1


def test_nothing_is_left_behind(private_server):
    server = private_server("[node]\nspare_cells = 0")
    box = server.client().create("busybox")
    box.write("/app/file", io.BytesIO(bytes(100_000)))

    def grade_in_every_way():
        for mode in MODES:
            box.verify({"t": ""}, RANDOM + "; sleep 99 &", start="sleep 99", **mode)
            box.verify(None, ["absent"], **mode)
            box.verify(None, "true", start="false", ready="false", **mode)
        box.verify(None, "dsec-subject sleep 99 & nc 127.0.0.1 80", mode="black_box", ports=[80])

    def holdings():
        names = ("pool", "memory", "guests", "journals", "starting")
        folders = [f"/proc/{server.pid}/root{server.data_dir}/{name}" for name in names]
        return (
            # Without those of commands, one of which a guest keeps for a while.
            sum("/work/" not in group for top in server.cgroups() for group, *_ in os.walk(top)),
            len(server.sandbox_pids()),
            [sorted(os.listdir(f)) for f in folders if os.path.exists(f)],
        )

    box.verify(None, "true")
    # A cell's socket is the last of it to go.
    eventually(lambda: len(os.listdir(server.data_dir / "guests")) == 1)
    before, descriptors = holdings(), server.descriptors()
    grade_in_every_way()
    eventually(lambda: holdings() == before and server.descriptors() <= descriptors)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mode": "strict"}, "mode must be"),
        ({"mode": "paths"}, "needs take"),
        ({"take": []}, "take"),
        ({"mode": "files", "take": ["/app"]}, "cannot have take"),
        ({"take": "/app"}, "take"),
        ({"take": ["app"]}, "absolute"),
        ({"take": ["/app/../etc"]}, "absolute"),
        ({"take": ["//."]}, "below"),
        ({"take": ["/logs/verifier/reward.txt"]}, "/logs/verifier"),
        ({"protect": ["tests"]}, "protect"),
        ({"must_pass": []}, "names no test"),
        ({"must_pass": [""]}, "must_pass"),
        ({"hooks": ["/conftest.py"]}, "hook"),
        ({"hooks": ["deep:x"]}, "deep:x"),
        ({"ports": [80]}, "black_box"),
        ({"mode": "black_box", "ports": [0]}, "ports"),
        ({"timeout": -1}, "timeout"),
        ({"command": []}, "command"),
        ({"network": ["not a rule"]}, "not a rule"),
        ({"start": True}, "start"),
        ({"tests": 7}, "tests"),
        ({"tests": {"../out": ""}}, "relative"),
        ({"tests": {"a": 7}}, "bytes or str"),
    ],
    ids=str,
)
def test_bad_input_is_refused_by_name(box, options, words):
    with pytest.raises(dsec.InvalidArgumentError, match=words):
        box.verify(**options)


def test_what_is_absent_raises(server, box, tmp_path):
    with pytest.raises(dsec.LocalFileError, match="absent"):
        box.verify(tmp_path / "absent")
    with pytest.raises(dsec.NotFoundError, match="absent"):
        box.verify(layers=["absent"])
    for body, words in ((b"{}\n" + b"not a tar" * 99, "tests"), (b'{"taek": []}\n', "taek")):
        with Api(server) as api:
            reply = api.call("POST", f"/v1/sandboxes/{box.id}/verify", body)
        assert words in error_of(reply, 400, "invalid_argument")["message"]
    box.stop()
    with pytest.raises(dsec.SandboxStoppedError):
        box.verify()
