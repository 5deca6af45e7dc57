"""The programs in examples/, run as users run them."""

import contextlib
import gzip
import json
import subprocess
import sys

import pytest

import dsec
from harness import BASE_TAR, ROOT, eventually, scaled

PROBLEMS = [
    {
        "task_id": f"own/{name}",
        "prompt": f"def {name}(n):\n    '''é\u2028'''\n",
        "entry_point": name,
        "canonical_solution": f"    return {factor} * n\n",
        "test": f"def check(candidate):\n    assert candidate(7) == {7 * factor}\n",
    }
    for name, factor in (("double", 2), ("triple", 3))
]
RIGHT = "    return n + n\n"


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def start(server, name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=server.env, stdout=pipe, stderr=pipe, text=True)


def finish(process):
    out, err = process.communicate(timeout=scaled(120))
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


@pytest.fixture
def humaneval(server, base, tmp_path):
    def run(*flags, problems=None, samples=None):
        path = tmp_path / "problems"
        path.write_bytes(lines(PROBLEMS).encode() if problems is None else problems)
        if samples is not None:
            records = [{"task_id": f"own/{name}", "completion": body} for name, body in samples]
            (tmp_path / "samples").write_text(lines(records))
            flags = (*flags, "--samples", tmp_path / "samples")
        return finish(start(server, "humaneval.py", path, *flags))

    return run


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
    ],
    ids=["plain", "gzip", "windows", "utf-16"],
)
def test_reference_solutions_pass(humaneval, save):
    done = humaneval(problems=save(lines(PROBLEMS)))
    assert (done.returncode, done.stdout) == (0, "passed 2 of 2\npass@1: 1.0000\n"), done.stderr


def test_only_finishing_the_tests_is_a_pass(humaneval):
    bodies = [
        "",
        "    return n\n",
        "    return (\n",
        "    exit(0)\n",
        "    import os; os._exit(0)\n",
        "    pass\nimport sys; print('passed'); sys.exit(0)\n",
        "    import atexit, os; atexit.register(os._exit, 0)\n",
        "    import os; os.kill(os.getpid(), 9)\n",
        "    import time; time.sleep(99)\n",
    ]
    done = humaneval("--timeout", str(scaled(2)), samples=[("double", body) for body in bodies])
    assert done.stdout.startswith("passed 0 of 9, 8 failed, 1 timeout\nonly 1 of the 2 problems")


def test_pass_at_k_is_the_unbiased_estimate(humaneval):
    noisy = "    print('x' * 99999)\n" + RIGHT
    samples = [("double", body) for body in (RIGHT, noisy, "", "")] + [("triple", RIGHT)] * 3
    assert humaneval("--k", "1,2,3,4", samples=samples).stdout.splitlines()[1:] == [
        "pass@1: 0.2500",
        "pass@2: 0.4167",
        "pass@3: 0.5000",
        "pass@4 needs 4 samples of each problem, and one has 3",
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"problems": b""}, "no problems"),
        ({"problems": lines(PROBLEMS).encode() + b"{oops\n"}, "problems:3: expected one JSON"),
        ({"problems": b"\n[1]\n"}, "problems:2: expected one JSON"),
        ({"problems": b'\n\n{"a": "\xe9"}'}, "problems:3: not valid utf-8"),
        ({"problems": lines(PROBLEMS * 2).encode()}, "problems:3: 'own/double' is already"),
        ({"problems": lines([{**PROBLEMS[0], "test": 1}]).encode()}, ':1: "test" must be a string'),
        ({"problems": lines([{**PROBLEMS[0], "prompt": "def\xa0f():"}]).encode()}, "valid Python"),
        ({"problems": gzip.compress(lines(PROBLEMS).encode())[:-9]}, "problems: Compressed"),
        ({"problems": b'{"task_id": "a", "completion": ""}'}, "--samples"),
        ({"samples": [("double", ""), ("other", "")]}, "samples:2: there is no problem"),
        ({"samples": [("double", None)]}, 'samples:1: "completion" must be a string'),
    ],
)
def test_a_bad_file_is_named_with_its_line(humaneval, given, message):
    done = humaneval(**given)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


def test_an_image_without_python_gives_no_score(humaneval, busybox):
    done = humaneval("--image", busybox)
    assert (done.returncode, done.stdout) == (1, "")
    assert "python3 does not run" in done.stderr


def test_a_platform_fault_is_retried_and_not_scored(private_server, tmp_path):
    server = private_server(busybox=False)
    client = server.client()
    client.images.import_(BASE_TAR, "base")
    slow = "    import time; open('/started', 'w'); time.sleep(1)\n" + RIGHT
    (tmp_path / "problems").write_text(lines([{**PROBLEMS[0], "completion": slow}]))
    grader = start(server, "humaneval.py", tmp_path / "problems")

    def started():
        with contextlib.suppress(dsec.SandboxStoppedError):  # One that the example is done with.
            return any(box.exec("ls /started").exit_code == 0 for box in client.list())

    eventually(started)
    server.kill_guests()
    done = finish(grader)
    assert "sandbox_lost" in done.stderr
    assert done.stdout == "passed 1 of 1\npass@1: 1.0000\n"


def test_rollouts_earn_their_rewards_and_leave_nothing(server, client, base):
    before = {box.id for box in client.list()}
    done = finish(start(server, "rollouts.py", "--rollouts", "8"))
    assert done.returncode == 0, done
    assert "8 of 8 rewards are the expected ones" in done.stdout
    assert {box.id for box in client.list()} <= before


def test_rollouts_fail_on_unexpected_rewards(server, busybox):
    done = finish(start(server, "rollouts.py", "--rollouts", "4", "--image", busybox))
    assert done.returncode == 1
    assert "1 of 4 rewards are the expected ones" in done.stdout
