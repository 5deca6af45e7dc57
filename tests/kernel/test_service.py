"""deploy/dsec.service under a real systemd."""

import shutil
import subprocess
from pathlib import Path

import pytest

import dsec
from harness import BINARY, ROOT, ExternalServer, eventually, scaled

pytestmark = pytest.mark.core

DATA_DIR = Path("/var/lib/dsec")


def systemctl(*arguments):
    return subprocess.check_output(["systemctl", *arguments], text=True).strip()


def main_pid():
    return int(systemctl("show", "--value", "--property=MainPID", "dsec"))


def scopes():
    listing = systemctl("list-units", "--type=scope", "--all", "--plain", "--no-legend")
    return {line.split()[0] for line in listing.splitlines()}


def stop_and_reset():
    systemctl("stop", "dsec")
    subprocess.run([BINARY, "reset"], check=True)


def assert_memory_is_limited(box):
    fill = ["dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1"]
    assert box.exec(fill).outcome == "oom"


def crashes():
    """Restart= would hide them."""
    log = subprocess.check_output(["journalctl", "--unit=dsec", "--output=cat"], text=True)
    ends = [line for line in log.splitlines() if "Main process exited" in line]
    return [line for line in ends if "status=9/KILL" not in line]


@pytest.fixture(scope="module")
def other_scopes():
    return scopes()


@pytest.fixture(scope="module")
def installed(other_scopes, busybox_archive):
    assert ROOT.as_posix() == "/checkout", "this installs a service: run it with ./dev vm"
    shutil.copy(BINARY, "/usr/local/bin/dsec")
    shutil.copy(ROOT / "deploy/dsec.service", "/etc/systemd/system/")
    Path("/etc/dsec").mkdir(exist_ok=True)
    shutil.copy(ROOT / "deploy/dsec.toml", "/etc/dsec/")
    systemctl("enable", "--now", "dsec")
    try:
        url = (DATA_DIR / "url").read_text().strip()
        with ExternalServer(url, (DATA_DIR / "admin.key").read_text().strip()).client() as client:
            client.images.import_(busybox_archive, "busybox")
            yield client
    finally:
        stop_and_reset()


@pytest.fixture
def service(installed):
    """A client of the running service, which has no sandboxes."""
    yield installed
    for box in installed.list():
        box.stop()
    assert crashes() == []


@pytest.mark.parametrize(
    "how",
    [["restart"], ["kill", "--signal=KILL"]],
    ids=["restart", "kill-9"],
)
def test_work_outlives_the_service(service, how):
    box = service.create("busybox")
    box.write("/tmp/kept", b"file")
    shell = box.shell()
    shell.run("cd /tmp; word=variable")
    running = box.spawn("echo before; read line; echo $line; exit 7")
    old_pid, old_scopes = main_pid(), scopes()

    systemctl(*how, "dsec")
    eventually(lambda: main_pid() not in (0, old_pid), what="systemd to start a new server")

    assert [found.id for found in service.list()] == [box.id]
    assert shell.run("echo $word $(cat kept)").stdout == "variable file\n"
    assert scopes() == old_scopes, "the data process was started anew"
    running.send(b"after\n")
    result = running.wait(scaled(10))
    assert (result.exit_code, result.stdout) == (7, "before\nafter\n")
    # The new server must be able to set limits too.
    with service.create("busybox", memory_mb=32) as fresh:
        assert_memory_is_limited(fresh)


def test_limits_outlive_a_reload_of_systemd(service):
    box = service.create("busybox", memory_mb=32)
    systemctl("daemon-reload")
    assert_memory_is_limited(box)


def test_reset_leaves_no_cgroup_or_scope(service, other_scopes):
    box = service.create("busybox")
    box.spawn(["sleep", "3600"])
    cgroups = [Path(line) for line in (DATA_DIR / "cgroups").read_text().splitlines()[1:]]
    pids = {
        pid
        for top in cgroups
        for members in top.rglob("cgroup.procs")
        for pid in members.read_text().split()
    }
    assert len(pids) >= 2, "the guest and its command"
    ours = scopes() - other_scopes
    (data_scope,) = (name for name in ours if name.startswith("dsec-data-"))
    (scope,) = ours - {data_scope}
    assert all(scope in top.parts for top in cgroups)

    stop_and_reset()

    assert not [top for top in cgroups if top.exists()]
    eventually(lambda: not ours & scopes(), what="the scopes to go")
    assert not [path for name in ours for path in Path("/sys/fs/cgroup").rglob(name)]
    eventually(lambda: not any(Path("/proc", pid).exists() for pid in pids), what="the processes")

    systemctl("start", "dsec")
    assert service.list() == []
    with pytest.raises(dsec.Error) as refusal:
        box.exec(["true"])
    assert refusal.value.code in ("not_found", "sandbox_stopped", "sandbox_lost")
