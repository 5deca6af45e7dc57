"""backend="vm" on an ordinary image: root has the kernel."""

import pytest

import dsec
from harness import ROOT, eventually, output, scaled

from .probes import check_nftables


def loaded(box):
    return {line.split()[0] for line in output(box, "cat /proc/modules").splitlines()}


def test_modules_load_by_name_and_on_demand(create, busybox):
    box = create(busybox, backend="vm")
    assert not {"dummy", "loop"} & loaded(box)
    output(box, "modprobe loop && ip link add extra type dummy")
    assert {"dummy", "loop"} <= loaded(box)


def test_a_microvm_has_no_modules_to_load(create, busybox):
    assert create(busybox, backend="microvm").exec("ip link add extra type dummy").exit_code != 0


@pytest.mark.parametrize(
    "command",
    ["reboot -f", pytest.param("sync; echo b >/proc/sysrq-trigger", marks=pytest.mark.slow)],
)
def test_a_reboot_ends_the_processes_and_keeps_the_files(create, busybox, command):
    box = create(busybox, backend="vm")
    boot_id, shell = "cat /proc/sys/kernel/random/boot_id", box.shell()
    first = shell.run(f"V=old; echo kept >/file; {boot_id}").stdout
    assert box.exec(command, timeout=scaled(30)).signal == 9
    assert box.exec(boot_id).stdout not in ("", first)
    assert shell.run("echo ${V-new}; cat /file").stdout == "new\nkept\n"


def test_a_restored_machine_reboots_and_invents_no_result(create, busybox):
    box = create(busybox, backend="vm")
    seen, unseen = box.spawn("echo out; exit 3"), box.spawn("exit 4")
    assert seen.wait().exit_code == 3
    box.pause()
    assert box.exec("reboot -f", timeout=scaled(30)).signal == 9
    assert (seen.wait().exit_code, seen.wait().stdout) == (3, "out\n")
    with pytest.raises(dsec.SandboxBrokenError, match="restarted"):
        unseen.wait()


@pytest.fixture(scope="module")
def docker(client, slow_images):
    return client.images.import_(ROOT / "build/docker.tar", "machines/docker").name


@pytest.mark.slow
def test_nftables(create, docker):
    check_nftables(create(docker, backend="vm"))


@pytest.mark.slow
def test_docker_runs_a_container(create, docker, busybox_archive):
    box = create(docker, backend="vm")
    daemon = box.spawn("dockerd")

    def is_up():
        assert box.processes()[0].running, daemon.wait().stderr
        return box.exec("docker version").exit_code == 0

    eventually(is_up, 60, "Docker to start")
    box.write("/busybox.tar", busybox_archive.read_bytes())
    output(box, "docker import /busybox.tar inner")
    script = "echo $$; test -e /usr/bin/docker || echo apart; ip route | cut -c1-7 | head -n1"
    command = ["docker", "run", "--pull=never", "--rm", "inner", "sh", "-c", script]
    assert output(box, command).split() == ["1", "apart", "default"]
