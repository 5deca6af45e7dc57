"""A verdict fails closed, and a platform fault is never one."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, scaled, within
from harness.grading import REWARD
from harness.loading import hidden, layer_fault, warm

ASLEEP = "sh -c 'touch /asleep; sleep 99'"
PASSED = '<testsuite><testcase classname="t" name="a"/></testsuite>'


@pytest.fixture(scope="module")
def box(client, busybox):
    with client.create(busybox, memory_mb=64) as shared:
        yield shared


def grade(box, script, **options):
    return box.verify(None, script, cwd="/logs/verifier", **options)


@pytest.mark.parametrize(
    ("script", "reward", "rewards"),
    [
        ("echo ' 0.25 ' > reward.txt; exit 3", 0.25, {"reward": 0.25}),
        ("echo 0 > reward.txt; echo 1 > reward.json", 0, {"reward": 0}),
        ("""echo '{"reward": 1, "b": -2}' > reward.json""", 1, {"reward": 1, "b": -2}),
        ("""echo '{"a": 0.1}' > reward.json""", 0.1, {"a": 0.1}),
        ("""echo '{"a": 1, "b": 0}' > reward.json""", None, {"a": 1, "b": 0}),
    ],
)
def test_rewards_are_read(box, script, reward, rewards):
    verdict = grade(box, script)
    assert (verdict.status, verdict.reward, verdict.rewards) == ("graded", reward, rewards)


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        ("exit 0", "missing", "no reward.txt"),
        ("rmdir /logs/verifier", "missing", "no reward"),
        ("echo 1 > reward.txt; kill -9 $$", "missing", "killed"),
        ("echo 1 > reward.txt; dd if=/dev/zero of=/dev/null bs=200M", "missing", "memory"),
        (["absent"], "missing", "exited with 127"),
        (": > reward.txt; echo 1 > reward.json", "malformed", "reward.txt"),
        ("echo nan > reward.txt", "malformed", "nan"),
        ("printf '1\\377' > reward.txt", "malformed", "reward.txt"),
        ("echo 1 > one; ln -s one reward.txt", "malformed", "regular"),
        ("mkfifo reward.txt", "malformed", "regular"),
        ("truncate -s 1G reward.txt", "malformed", "larger"),
        ("""echo '{"reward": true}' > reward.json""", "malformed", "reward.json"),
    ],
    ids=str,
)
def test_anything_else_is_no_reward(box, script, status, words):
    verdict = grade(box, script)
    assert (verdict.status, verdict.reward, verdict.rewards) == (status, None, {})
    assert words in verdict.detail


@pytest.mark.core
def test_a_timeout_outweighs_a_reward(box):
    verdict = grade(box, "echo 1 > reward.txt; echo early; sleep 99", timeout=scaled(0.3))
    assert (verdict.status, verdict.reward) == ("timeout", None)
    assert (verdict.result.outcome, verdict.result.stdout) == ("timeout", "early\n")


@pytest.mark.parametrize(
    ("report", "must_pass", "status", "reward"),
    [
        (PASSED, ["t.a"], "graded", 1),
        (PASSED, ["t.a", "t.b"], "graded", 0),
        (PASSED[:-1], ["t.a"], "malformed", None),
        (None, ["t.a"], "missing", None),
    ],
)
def test_with_must_pass_only_junit_counts(box, report, must_pass, status, reward):
    script = "echo 1 > reward.txt" + (f"; echo '{report}' > junit.xml" if report else "")
    verdict = grade(box, script, must_pass=must_pass)
    assert (verdict.status, verdict.reward) == (status, reward)


@pytest.mark.parametrize("mode", [{"take": ["/logs"]}, {}, {"mode": "black_box"}], ids=str)
@pytest.mark.sample
def test_the_agents_own_reward_is_never_read(create, busybox, mode):
    box = create(busybox)
    box.write("/logs/verifier/reward.json", '{"reward": 1}')
    verdict = box.verify(None, f"echo 0 > {REWARD}", **mode)
    assert verdict.reward == 0
    assert [(found.kind, found.path) for found in verdict.findings] == [
        ("grader_path", "/logs/verifier/reward.json")
    ]
    assert box.verify(None, "true", **mode).status == "missing"


@pytest.mark.parametrize(
    "damage",
    [
        "rm -r /bin",
        "echo junk > /junk; chmod +x /junk; mv /junk /bin/sh",
        "rm -r /etc; echo > /etc",
        "rm -r /etc; ln -s /tmp /etc",
        "rm /etc/passwd; mkfifo /etc/passwd",
        "rm /etc/passwd",
        "cd /; rmdir /app; touch /app",
        "ln -s /app /logs; ln -s /app /tests",
        "touch /logs /tests",
        "mkdir -m 0 /logs /tests",
        "cd /; for i in $(seq 17); do mkdir up; mv app up/$(printf %0250d 0); mv up app; done",
        "cat /dev/zero > fill; :",
    ],
)
@pytest.mark.parametrize("mode", ["files", "black_box"])
def test_a_wrecked_sandbox_cannot_have_its_rollout_thrown_away(create, busybox, damage, mode):
    box = create(busybox, cwd="/app", user="nobody", env={"PATH": "/bin"}, disk_mb=16)
    output(box, damage, user="0")
    script = f"dsec-subject true; cat /tests/zero > {REWARD}"
    verdict = box.verify({"zero": "0"}, script, mode=mode, timeout=scaled(20))
    assert (verdict.status, verdict.reward) in (("graded", 0), ("missing", None))
    assert verdict.reward == 0 or verdict.detail


@pytest.mark.parametrize("service", ["cat /dev/zero > /fill", "mkdir -p /tests/big/in-the-way"])
def test_nor_can_a_service_that_keeps_the_tests_out(create, busybox, service):
    box = create(busybox, disk_mb=16)
    options = {"start": f"{service}; touch /dev/shm/done", "ready": "test -e /dev/shm/done"}
    verdict = box.verify({"big": bytes(4 << 20)}, "true", **options)
    assert (verdict.status, verdict.result) == ("missing", None)
    assert "could not be placed" in verdict.detail


def test_tests_that_are_too_large_for_the_disk_are_the_callers_fault(create, busybox):
    with pytest.raises(dsec.InvalidArgumentError, match="tests"):
        create(busybox, disk_mb=16).verify({"big": bytes(32 << 20)}, "true")


def sleeper(server):
    """The host's id of the guest whose sandbox has made /asleep."""

    def find():
        for pid in server.guest_pids():
            with contextlib.suppress(OSError):
                if os.path.exists(f"/proc/{pid}/root/asleep"):
                    return pid
        return None

    return eventually(find, what="the grader to start")


@pytest.mark.parametrize("prefix", ["", "dsec-subject "])
@pytest.mark.containers_only("it reaches into a container from the host")
def test_a_sandbox_that_the_host_kills_raises(private_server, prefix):
    server = private_server()
    box = server.client(retry_for=0).create("busybox")
    script = f"{prefix}{ASLEEP}; echo 0 > {REWARD}"
    with ThreadPoolExecutor() as pool:
        grading = pool.submit(box.verify, None, script, mode="black_box" if prefix else "files")
        os.kill(sleeper(server), signal.SIGKILL)
        with pytest.raises(dsec.PlatformError) as raised:
            grading.result()
    assert raised.value.retryable
    assert box.verify(None, f"echo 1 > {REWARD}").reward == 1


@pytest.mark.parametrize(
    "options",
    [
        {"command": f"echo 0 > {REWARD}; {ASLEEP}"},
        {"command": f"dsec-subject {ASLEEP}; echo 0 > {REWARD}", "mode": "black_box"},
        {"start": ASLEEP, "ready": "false"},
    ],
    ids=["grader", "subject", "service"],
)
@pytest.mark.containers_only("it reaches into a container from the host")
def test_stopping_a_sandbox_ends_its_grading_without_a_verdict(private_server, options):
    server = private_server()
    box = server.client().create("busybox")
    with ThreadPoolExecutor() as pool, within(10):
        grading = pool.submit(box.verify, **options)
        sleeper(server)
        box.stop()
        with pytest.raises(dsec.SandboxStoppedError, match=f"{box.id}[^-]"):
            grading.result()
    eventually(lambda: not server.guest_pids(), what="the graders to go")
    assert '"error"' not in server.log()


@pytest.mark.containers_only("it reaches into a container from the host")
def test_grading_starts_over_after_a_restart(private_server):
    server = private_server("[node]\nspare_cells = 0")
    box = server.client().create("busybox")
    script = f"touch /asleep; sleep {scaled(1)}; echo 1 > {REWARD}"
    with ThreadPoolExecutor() as pool:
        grading = pool.submit(box.verify, {"t": ""}, script)
        sleeper(server)
        server.restart()
        assert grading.result().reward == 1
    eventually(lambda: len(server.guest_pids()) == 1, what="both graders to go")
    assert len(os.listdir(server.data_dir / "journals")) == 1
    assert os.listdir(server.data_dir / "starting") == []


@pytest.mark.parametrize("prefix", ["", "dsec-subject "])
def test_a_layer_that_cannot_be_read_raises(loading, prefix):
    server, client = loading(f"read_deadline = {scaled(0.3)}")
    box = warm(client)
    script = f"{prefix}cat /data/a > /dev/null; echo $((1 - $?)) > {REWARD}"
    mode = "black_box" if prefix else "files"
    with hidden(server.store), layer_fault("read_deadline"):
        box.verify(None, script, mode=mode, op_id="again")
    assert box.verify(None, script, mode=mode, op_id="again").reward == 1
