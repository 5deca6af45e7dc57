"""Function calls: their results, limits and pools."""

import contextlib
import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import BASE_TAR, eventually, scaled
from harness.oci import layer, layout_of

pytestmark = pytest.mark.usefixtures("base")


@pytest.mark.core
def test_a_call_takes_input_and_files_and_returns_files(client):
    code = """
import os, sys
print(sys.stdin.buffer.read()[::-1], open("data/a.bin", "rb").read(), open("/etc/b").read())
open("out.bin", "wb").write(bytes(range(256)))
os.mkfifo("fifo")
os.symlink("/proc/1/status", "link")
print("careful", file=sys.stderr)
sys.exit(3)
"""
    files = {"data/a.bin": b"\0\xff", "/etc/b": "text"}
    fetch = ["out.bin", "/etc/b", "absent", "fifo", "data", "link"]
    result = client.call(code, stdin=b"\xfe\0", files=files, fetch=fetch)
    assert (result.outcome, result.exit_code, result.compile) == ("exited", 3, None)
    assert result.stdout == "b'\\x00\\xfe' b'\\x00\\xff' text\n"
    assert result.stderr == "careful\n"
    assert result.files == {"out.bin": bytes(range(256)), "/etc/b": b"text"}


def test_large_output_and_input_arrive_whole(client):
    data = bytes(range(256)) * 8192
    result = client.call("import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())", stdin=data)
    assert (result.stdout_bytes == data, result.truncated) == (True, False)


def test_output_past_the_limit_keeps_its_head_and_tail(client):
    result = client.call("print('a' * 5000 + 'z' * 5000, end='')", max_output=100)
    assert (result.stdout, result.truncated) == ("a" * 50 + "z" * 50, True)


def test_cpu_time_and_peak_memory_are_those_of_this_call(client):
    code = "import time\nx = b'x' * (100 << 20)\nwhile time.process_time() < 0.3: pass"
    busy, idle = client.call(code), client.call("import time; time.sleep(0.1)")
    assert busy.cpu_time > 0.29 and 100 << 20 < busy.peak_memory < 200 << 20
    assert idle.cpu_time < scaled(0.1) and 0 < idle.peak_memory < 50 << 20
    assert idle.duration >= 0.1


@pytest.mark.core
@pytest.mark.parametrize(
    ("code", "limits", "outcome"),
    [
        ("while True: pass", {"timeout": 0.2}, "timeout"),
        ("import os; os.kill(os.getpid(), 19)", {"timeout": 0.2}, "timeout"),
        ("import os; os.fork()\nwhile True: pass", {"cpu_timeout": 0.2}, "timeout"),
        ("x = b'x' * (200 << 20)", {"memory_mb": 32}, "oom"),
        ("f = open('/tmp/f', 'wb')\nwhile True: f.write(b'x' * 99999)", {"memory_mb": 32}, "oom"),
    ],
)
def test_a_limit_ends_the_call_and_not_the_next(client, code, limits, outcome):
    result = client.call(f"print('began', flush=True)\n{code}", **{"timeout": scaled(20), **limits})
    assert (result.outcome, result.exit_code, result.stdout) == (outcome, None, "began\n")
    assert client.call("print(len(b'x' * (64 << 20)))").stdout == f"{64 << 20}\n"


def test_waiting_does_not_count_as_cpu_time(client):
    assert client.call("import time; time.sleep(0.5)", cpu_timeout=0.3).exit_code == 0


@pytest.mark.parametrize("language", ["python", "bash"])
def test_what_a_call_leaves_running_does_not_hold_it_up(client, language):
    code = "setsid sleep 600 & echo left"
    if language == "python":
        code = f"import os; os.system({code!r})"
    result = client.call(code, language=language, timeout=scaled(20))
    assert (result.exit_code, result.stdout) == (0, "left\n")


def test_a_fork_bomb_and_a_kill_of_everything_are_the_calls_own(client):
    bomb = (
        "import os, time\ntry:\n  while os.fork(): pass\n  time.sleep(99)\nexcept OSError: print(1)"
    )
    assert client.call(bomb, timeout=scaled(20)).stdout == "1\n"
    result = client.call("kill -9 -1; kill -9 1; kill -9 $$", language="bash")
    assert (result.outcome, result.signal) == ("signaled", signal.SIGKILL)


def test_the_images_user_environment_and_layers_apply(client, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/tool.py").write_text("NAME = 'tool'")
    client.images.import_(tmp_path / "lib", "call-tool", at="/opt/t", env={"PYTHONPATH": "/opt/t"})
    settings = {"User": "nobody", "Env": ["A=image", "B=image"]}
    layers = [BASE_TAR.read_bytes(), layer({"x": ""})]
    client.images.import_(layout_of(tmp_path / "image", layers, settings), "call-nobody")
    code = """
import os, tool
open("mine", "w"), open("/dev/stdout", "w"), open("/dev/stdin")
rights = [line.split()[1] for line in open("/proc/self/status") if line[:6] in "CapPrm CapAmb"]
print(os.getuid(), os.environ["A"], os.environ["B"], tool.NAME, {int(r, 16) for r in rights})
"""
    where = {"image": "call-nobody", "layers": ["call-tool"]}
    assert client.call(code, **where).stdout == "65534 image image tool {0}\n"
    assert client.call(code, **where, env={"B": "call"}).stdout == "65534 image call tool {0}\n"


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"language": "cobol"}, dsec.UnsupportedError, "cobol.*bash, c, cpp"),
        ({"language": "rust"}, dsec.UnsupportedError, 'lacks the language "rust".*rustc'),
        ({"language": "javascript"}, dsec.UnsupportedError, "lacks the language.*node"),
        ({"image": "busybox"}, dsec.UnsupportedError, "busybox lacks.*python3"),
        ({"image": "absent"}, dsec.NotFoundError, "absent"),
        ({"timeout": 0}, dsec.InvalidArgumentError, "timeout"),
        ({"memory_mb": 1}, dsec.InvalidArgumentError, "memory_mb"),
        ({"compile_memory_mb": 1 << 40}, dsec.LimitExceededError, "compile_memory_mb"),
        ({"env": {"A=B": ""}}, dsec.InvalidArgumentError, "env"),
        ({"fetch": [""]}, dsec.InvalidArgumentError, "fetch"),
        ({"files": {"./main.py": ""}}, dsec.InvalidArgumentError, "where the code goes"),
        ({"files": {"/etc": ""}}, dsec.InvalidArgumentError, "/etc"),
        ({"files": {"/proc/1/mem": ""}}, dsec.InvalidArgumentError, "/proc/1/mem"),
    ],
)
def test_the_callers_mistake_is_an_error_that_names_it(client, busybox, options, error, words):
    with pytest.raises(error, match=words) as raised:
        client.call("pass", **options)
    assert raised.value.fault == "caller"


def test_a_huge_file_asked_for_is_the_workloads_fault(client):
    with pytest.raises(dsec.WorkloadError, match="max_files_mb"):
        client.call("open('f', 'w').truncate(1 << 40)", fetch=["f"])


SHELL = '[call]\nimage = "busybox"\n{}\n[languages.sh]\nfile = "a.sh"\nrun = ["sh", "a.sh"]'


def lanes(server):
    return list(server.cgroups()[0].glob("*/call-*"))


def test_pools_grow_with_demand_and_shrink_when_idle(private_server):
    server = private_server(SHELL.format("max_running = 6\nkeep_warm = 1"))
    with server.client() as client, ThreadPoolExecutor(6) as pool:
        client.call("true", language="sh")
        assert len(lanes(server)) == 1
        list(pool.map(lambda _: client.call("sleep 0.5", language="sh"), range(6)))
        assert len(lanes(server)) >= 4
        eventually(lambda: not lanes(server), 20, "the pool to empty")
        assert client.call("echo back", language="sh").stdout == "back\n"


def test_calls_wait_their_turn_without_losing_time(private_server):
    server = private_server(SHELL.format("max_running = 1"))
    with server.client() as client, ThreadPoolExecutor(6) as pool:
        started = time.monotonic()
        results = pool.map(lambda _: client.call("sleep 0.2", language="sh", timeout=1), range(6))
        assert [result.exit_code for result in results] == [0] * 6
        assert time.monotonic() - started > 1.2


@pytest.mark.core
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_call_cut_off_by_a_restart_runs_again(private_server, how):
    server = private_server(SHELL.format(""))
    with server.client() as client:
        client.call("true", language="sh")
        [old] = lanes(server)
        restart = threading.Timer(0.3, server.restart, [how])
        restart.start()
        result = client.call("sleep 1; echo done", language="sh", timeout=scaled(20))
        restart.join()
    assert (result.exit_code, result.stdout) == (0, "done\n")
    eventually(lambda: not old.exists(), what="the old lane to be swept")


def test_a_lane_that_the_host_kills_is_never_the_calls_result(private_server):
    server = private_server(SHELL.format(""))

    def kill_lanes():
        for lane in lanes(server):
            (lane / "cgroup.kill").write_text("1")

    with server.client() as client:
        client.call("true", language="sh")
        kill_lanes()
        assert client.call("echo a", language="sh").stdout == "a\n"
        for _ in range(3):
            threading.Timer(0.1, kill_lanes).start()
            assert client.call("sleep 0.4; echo b", language="sh").stdout == "b\n"


def test_a_call_does_not_inherit_a_cgroup_that_has_just_run_out(private_server):
    """The earlier call's kill would explain one by the host."""
    server = private_server(SHELL.format(""))
    hog = "exec dd if=/dev/zero of=/dev/null bs=200M"
    assert server.client().call(hog, language="sh", memory_mb=32).outcome == "oom"

    def kills():
        with contextlib.suppress(OSError):  # A cgroup went meanwhile.
            texts = [
                file.read_text()
                for top in server.cgroups()
                for name in ("memory.oom_control", "memory.events.local")
                for file in top.glob(f"*/call-*/**/{name}")
            ]
            return set(re.findall(r"oom_kill (\d+)", "".join(texts)))

    eventually(lambda: kills() == {"0"}, what="a new cgroup")


def test_mixed_calls_leave_nothing_behind(private_server):
    server = private_server(SHELL.format("keep_warm = 0.5"))
    kinds = [
        ("echo ok", {}, "exited"),
        ("setsid sleep 99 &", {}, "exited"),
        ("sleep 99", {"timeout": 0.02}, "timeout"),
        ("exec cat /dev/zero >/big", {"memory_mb": 16}, "oom"),
    ]

    def settled():
        eventually(lambda: not lanes(server), 20, "the pool to empty")
        return server.descriptors(), len(server.sandbox_pids()), server.cgroup_count()

    with server.client() as client:
        client.call("true", language="sh")
        before = settled()
        for code, limits, outcome in kinds * 25:
            assert client.call(code, language="sh", **limits).outcome == outcome
        assert settled() == before


@pytest.mark.alone
def test_a_crowded_node_fails_no_right_answer(private_server):
    crowd = min(8 * len(os.sched_getaffinity(0)), 256)
    server = private_server(SHELL.format(f"max_running = {crowd}"))
    work = "i=0; while [ $i -lt 40000 ]; do i=$((i+1)); done"
    with server.client() as client, ThreadPoolExecutor(crowd) as pool:
        limit = 4 * client.call(work, language="sh").cpu_time
        results = pool.map(lambda _: client.call(work, language="sh", timeout=limit), range(crowd))
        assert {result.outcome for result in results} == {"exited"}


def test_placing_the_files_takes_none_of_the_calls_time(client):
    files = {f"d/{number}": b"" for number in range(30_000)}
    assert client.call("true", language="bash", files=files, timeout=0.1).outcome == "exited"


def test_a_compiler_that_leaves_too_much_has_failed(private_server):
    settings = SHELL.format("max_files_mb = 1") + '\ncompile = ["sh", "a.sh"]'
    with private_server(settings).client() as client:
        result = client.call("truncate -s 2M big", language="sh")
    assert not result.ran and "max_files_mb" in result.compile.stderr
