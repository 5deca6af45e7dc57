"""The virtual machine is the kind of host that it stands for, and dsec accepts it."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import output

pytestmark = pytest.mark.core


def test_kernel_is_the_oldest_supported():
    assert os.uname().release.startswith("6.1.")


def test_cgroups_are_pure_v2():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    cgroups = [(kind, path) for _, path, kind, *_ in mounts if kind.startswith("cgroup")]
    assert cgroups == [("cgroup2", "/sys/fs/cgroup")]


def test_tests_run_in_a_login_session():
    cgroup = Path("/proc/self/cgroup").read_text()
    assert re.fullmatch(r"0::/user\.slice/user-0\.slice/session-\w+\.scope\n", cgroup)


def test_doctor_accepts_the_host():
    doctor = subprocess.run(["dsec", "doctor"], capture_output=True, text=True)
    assert doctor.returncode == 0, doctor.stdout + doctor.stderr


def test_merging_needs_a_newer_kernel_and_sandboxes_run_without_it(host_before, private_server):
    server = private_server("[memory]\nmerge = true")
    assert output(server.client().create("busybox"), "echo runs") == "runs"
    assert Path("/sys/kernel/mm/ksm/run").read_text() == "0\n"
    command = ["dsec", "doctor", "--json", "--config", server.settings_file]
    checks = json.loads(subprocess.check_output(command))["checks"]
    assert [c["status"] for c in checks if c["name"] == "page merging"] == ["warning"]
