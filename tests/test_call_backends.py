"""Calls that take a sandbox of another backend."""

import contextlib
import threading

import pytest

import dsec
from cli_driver import Cli
from harness import BASE_TAR, Server, eventually
from harness.languages import COMPILED

SETTINGS = f"""
[node]
max_stall_share = 1
{COMPILED}
[languages.sh]
file = "main.sh"
run = ["sh", "main.sh"]
"""


@pytest.fixture(scope="module")
def own(busybox_archive):
    with Server(SETTINGS) as server:
        with server.client() as client:
            client.images.import_(busybox_archive, "busybox")
            client.images.import_(BASE_TAR, "base")
        yield server


@pytest.fixture
def caller(own):
    with own.client() as client:
        yield client
        assert client.list() == []


def essence(result):
    return result.outcome, result.exit_code, result.signal, result.stdout, result.files, result.ran


@pytest.mark.parametrize(
    ("code", "options", "outcome"),
    [
        (
            "import os; print(os.getcwd(), sorted(os.listdir()), os.path.isfile('/dev/stdin'))",
            {"files": {"d/": "", "a/b": "x"}},
            "exited",
        ),
        (
            "import os; open('out', 'w').write(input() + open('/etc/in').read() + os.environ['A'])",
            {
                "stdin": "1",
                "files": {"/etc/in": "2"},
                "env": {"A": "3"},
                "fetch": ["out", "no", "/"],
            },
            "exited",
        ),
        ("print('a' * 50, 'z' * 50); exit(3)", {"max_output": 10}, "exited"),
        ("import os; os.killpg(0, 15)", {}, "signaled"),
        ("import time; print(1, flush=True); time.sleep(60)", {"timeout": 1}, "timeout"),
        ("import os; os.fork()\nwhile True: pass", {"cpu_timeout": 0.3, "timeout": 600}, "timeout"),
        ("b'x' * (256 << 20)", {"memory_mb": 64}, "oom"),
    ],
)
def test_a_container_gives_what_the_quickest_way_gives(caller, code, options, outcome):
    quick, boxed = (
        caller.call(code, image="base", backend=backend, **options)
        for backend in ("fncall", "container")
    )
    assert boxed.outcome == outcome
    assert essence(boxed) == essence(quick)


def test_what_a_program_leaves_running_is_killed_and_its_memory_counts(caller):
    code = """
import os, time
ready, filled = os.pipe()
if os.fork() == 0:
    os.setsid()
    held = b"x" * (100 << 20)
    os.write(filled, b".")
    time.sleep(600)
os.read(ready, 1)
"""
    result = caller.call(code, image="base", backend="container")
    assert result.exit_code == 0
    assert 100 << 20 < result.peak_memory < 150 << 20


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"backend": "jail"}, dsec.InvalidArgumentError, "no backend"),
        ({"language": "cobol"}, dsec.UnsupportedError, "no language"),
        ({"language": "python"}, dsec.UnsupportedError, "lacks the language"),
        ({"language": "c"}, dsec.UnsupportedError, "lacks the language"),
        ({"image": "absent"}, dsec.NotFoundError, "absent"),
        ({"timeout": 0}, dsec.InvalidArgumentError, "timeout"),
        ({"files": {"main.sh": ""}}, dsec.InvalidArgumentError, "where the code goes"),
        ({"files": {"a": "", "a/b": ""}}, dsec.InvalidArgumentError, "place the call's files"),
    ],
)
def test_refusals_are_those_of_the_quickest_way(caller, options, error, words):
    for backend in ("fncall", "container"):
        with pytest.raises(error, match=words):
            caller.call("", **{"language": "sh", "backend": backend, **options})


def test_judging_and_functions_compile_once_and_run_each_case_apart(caller):
    code = "test ! -e seen && touch seen && cat stamp"
    judgement = caller.judge(code, [("", "")] * 2, "stamped", backend="container")
    first, second = (case.result for case in judgement.cases)
    assert (first.exit_code, second.exit_code, len(first.stdout)) == (0, 0, 37)
    assert first.stdout == second.stdout
    broken = caller.call("if", "stamped", backend="container")
    assert (broken.ran, broken.exit_code) == (False, 2)

    code = "test -e /.dsec-call && cat"
    assert caller.functions.register("id:1", code, "sh", backend="container").backend == "container"
    assert caller.functions.call("id:1", [1]).value == [1]


def test_a_microvm_compiles_and_runs_on_a_kernel_of_its_own(caller):
    code = "cat /proc/sys/kernel/random/boot_id - >out; wc -c <stamp; while :; do :; done"
    options = {"stdin": "in", "fetch": ["out"], "cpu_timeout": 1, "compile_memory_mb": 1024}
    result = caller.call(code, "stamped", backend="microvm", timeout=600, **options)
    assert (result.outcome, result.stdout) == ("timeout", "37\n")
    with open("/proc/sys/kernel/random/boot_id", "rb") as file:
        assert result.files["out"][:37] != file.read()
    assert result.files["out"][37:] == b"in"


def test_the_command_line_calls_in_a_vm(own):
    code = "ls /lib/modules/$(uname -r)/modules.dep >/dev/null && cat && exit 7"
    done = Cli(own.env)("call", "--backend", "vm", "-l", "sh", "-c", code, input=b"in")
    assert (done.returncode, done.stdout) == (7, b"in")


def test_a_crash_of_the_server_leaves_no_sandbox(own, caller):
    def call():
        with own.client(retry_for=0) as impatient, contextlib.suppress(dsec.UnavailableError):
            impatient.call("sleep 600", "sh", backend="container", timeout=2)

    thread = threading.Thread(target=call)
    thread.start()
    [box] = eventually(lambda: caller.list(labels={"dsec.call": "sh"}))
    own.kill()
    thread.join()
    own.start()
    assert box.state == "running"
    eventually(lambda: box.state == "stopped", 20)
