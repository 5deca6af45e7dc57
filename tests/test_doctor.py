"""What `dsec doctor` says of a host, and of one that lacks something."""

import json
import subprocess

import pytest

from harness import BINARY
from harness.memory import host_settings, needs_no_swap


def doctor(data_dir, *wrapper, flags=()):
    command = [*wrapper, BINARY, "doctor", "--json", "--data-dir", data_dir, *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    report = json.loads(done.stdout)
    assert report["ok"] == (done.returncode == 0)
    return {check["name"]: check for check in report["checks"]}


def test_it_starts_a_real_sandbox_and_leaves_nothing(tmp_path):
    checks = doctor(tmp_path / "data")
    assert checks["trial sandbox"]["status"] == checks["network rules"]["status"] == "ok"
    assert {"tasks", "terminals", "inotify", "disk pool"} <= checks.keys()
    assert checks["pressure"]["status"] == "ok"
    # A host may lack these, and can still run sandboxes.
    for name in ("swap", "page merging", "core scheduling"):
        assert checks[name]["status"] in ("ok", "warning")
    assert list(tmp_path.iterdir()) == []


def without(script):
    return ["unshare", "--mount", "sh", "-ec", script + '; exec "$@"', "sh"]


def test_it_names_a_missing_cgroup_tree_and_the_remedy(tmp_path):
    checks = doctor(tmp_path, *without("umount -l /sys/fs/cgroup"))
    assert checks["cgroups"]["status"] == "failed"
    assert "cgroup v2" in checks["cgroups"]["remedy"]
    assert "trial sandbox" not in checks


def test_it_warns_of_a_helper_for_core_dumps(tmp_path):
    for pattern, status in (("|/usr/bin/helper %p", "warning"), ("core", "ok")):
        (tmp_path / "pattern").write_text(pattern + "\n")
        cover = f"mount --bind {tmp_path}/pattern /proc/sys/kernel/core_pattern"
        checks = doctor(tmp_path, *without(cover + "; umount -l /sys/fs/cgroup"))
        assert checks["core dumps"]["status"] == status


@pytest.mark.alone
@needs_no_swap
def test_it_says_that_reclaim_needs_swap_and_names_the_setting(tmp_path, private_server):
    lacking = doctor(tmp_path)["swap"]
    assert lacking["status"] == "warning"
    assert "memory.swap" in lacking["remedy"]
    private_server('[memory]\nswap = "file"\nswap_mb = 64', busybox=False)
    assert doctor(tmp_path)["swap"]["status"] == "ok"


@pytest.mark.alone
def test_it_accepts_swap_and_merging_by_setting_and_sets_up_neither(tmp_path):
    (tmp_path / "settings.toml").write_text('[memory]\nswap = "zram"\nmerge = true')
    before = host_settings()
    checks = doctor(tmp_path / "data", flags=["--config", tmp_path / "settings.toml"])
    assert checks["swap"]["status"] == checks["page merging"]["status"] == "ok"
    assert host_settings() == before


def test_it_says_when_the_kernel_has_no_pressure_figures(tmp_path):
    hide = "mount -t tmpfs none /proc/pressure; umount -l /sys/fs/cgroup"
    lacking = doctor(tmp_path, *without(hide))["pressure"]
    assert lacking["status"] == "warning"
    assert lacking["remedy"]


def test_a_server_that_cannot_enforce_limits_does_not_start(tmp_path):
    command = [BINARY, "serve", "--data-dir", tmp_path, "--listen", "127.0.0.1:0"]
    done = subprocess.run(
        without("umount -l /sys/fs/cgroup") + command,
        capture_output=True,
        text=True,
        check=False,
        timeout=60,
    )
    assert done.returncode != 0
    assert "no cgroup v2 tree" in done.stderr
