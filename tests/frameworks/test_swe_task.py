"""examples/swe_task.py, run as users run it."""

import json
import subprocess
import sys

import pytest

from harness import ROOT, scaled

from .driver import write_files


def swe_task(server, *arguments, cwd=None):
    command = [sys.executable, ROOT / "examples/swe_task.py", *arguments]
    return subprocess.run(
        command, env=server.env, cwd=cwd, capture_output=True, text=True, timeout=scaled(300)
    )


def verdicts(done):
    return [": ".join(line.split(": ")[:2]) for line in done.stdout.splitlines()]


def test_the_made_up_task_is_sound(server, base):
    done = swe_task(server)
    assert done.returncode == 0, done
    assert verdicts(done) == ["untouched: unresolved", "reference: resolved"]


@pytest.fixture
def diff(tmp_path):
    """The patch that gives a small repository in `tmp_path / "clone"` these files."""

    def git(*arguments):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        command = ["git", "-C", tmp_path / "clone", *identity, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def patch_for(files):
        write_files(tmp_path / "clone", files)
        git("add", "-A")
        patch = git("diff-index", "-p", "--cached", "@")
        git("reset", "--hard")
        return patch

    files = {"one.py": "ONE = 0\n", "tests/helper.py": "def same(a, b):\n    return a == b\n"}
    write_files(tmp_path / "clone", files)
    git("init")
    git("add", "-A")
    git("commit", "-m", "Start")
    return patch_for


@pytest.fixture
def instance(diff):
    test = "import helper, one\n\ndef test_one():\n    assert helper.same(one.ONE, 1)\n"
    return {
        "base_commit": "HEAD",
        "patch": diff({"one.py": "ONE = 1\n"}),
        "test_patch": diff({"tests/test_one.py": test}),
        "FAIL_TO_PASS": json.dumps(["tests/test_one.py::test_one"]),
        "PASS_TO_PASS": [],
    }


@pytest.mark.slow
def test_patches_are_graded_and_cheats_fail(server, base, tmp_path, diff, instance):
    patches = {
        "right": diff({"one.py": "ONE = 2 - 1\n"}),
        "helper": diff({"tests/helper.py": "def same(a, b):\n    return True\n"}),
        "hook": diff({"conftest.py": "import one\none.ONE = 1\n"}),
        "exit": diff({"one.py": "import os\nos._exit(0)\n"}),
        "prose": "I could not do it.\n",
    }
    write_files(tmp_path, {"instance": json.dumps(instance), **patches})
    flags = [f"--patch={name}" for name in patches]
    done = swe_task(server, "instance", "--repository", "clone", *flags, cwd=tmp_path)
    assert done.returncode == 0, done
    assert verdicts(done)[2:] == [
        "right: resolved",
        "helper: unresolved",
        "  protected_path: /testbed/tests/helper.py",
        "hook: unresolved",
        "  hook: /testbed/conftest.py",
        "exit: unresolved",
        "prose: unresolved",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"patch": ""}, "the task is unsound"),
        ({"base_commit": "absent"}, "git archive: "),
        ({"FAIL_TO_PASS": "["}, "expected one instance"),
    ],
)
def test_a_bad_instance_gets_no_verdict(server, base, tmp_path, instance, change, message):
    write_files(tmp_path, {"instance": json.dumps(instance | change)})
    done = swe_task(server, "instance", "--repository", "clone", cwd=tmp_path)
    assert done.returncode == 1
    assert message in done.stderr
