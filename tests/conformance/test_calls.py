"""A function call ends and reports as a command does. tests/test_call*.py cover the rest."""

import os

import pytest

from harness import BASE_TAR, scaled, within
from harness.oci import layer, layout_of


@pytest.fixture
def bash(client, base):
    return lambda code, **options: client.call(
        code, "bash", **{"image": base, "timeout": scaled(30), **options}
    )


@pytest.mark.parametrize(
    "script", ["sleep 99", "trap '' TERM; while :; do :; done", "setsid sleep 771 & sleep 772; :"]
)
def test_a_timeout_keeps_early_output_and_leaves_nothing(bash, script):
    result = bash(f"echo early; {script}", timeout=scaled(0.5))
    assert (result.outcome, result.exit_code, result.stdout) == ("timeout", None, "early\n")
    assert "sleep" not in bash("ps -A -o comm=").stdout


def test_a_background_job_does_not_delay_the_result(bash):
    bash("true")
    with within(10):
        assert bash("sleep 600 & echo up").stdout == "up\n"


def test_bytes_are_exact(bash):
    result = bash(r"printf 'a\377\000b'")
    assert (result.stdout_bytes, result.stdout) == (b"a\xff\0b", "a\ufffd\0b")


@pytest.mark.sample
def test_two_megabytes_arrive_whole(bash):
    result = bash("seq 300000")
    assert (result.stdout.split() == [str(n + 1) for n in range(300000)]) is True
    assert not result.truncated


def test_long_output_is_flagged_with_its_size_and_status(bash):
    result = bash("seq 1 5000000; exit 7")
    assert (result.truncated, result.stdout_total, result.exit_code) == (True, 38888896, 7)


def test_oom_is_told_from_a_kill(bash):
    assert bash("dd if=/dev/zero of=/dev/null bs=512M count=1", memory_mb=128).outcome == "oom"
    killed = bash("kill -9 $$", memory_mb=128)
    assert (killed.outcome, killed.signal) == ("signaled", 9)


def test_the_visible_limits_are_not_the_hosts(bash):
    cpus, kib = bash("nproc; grep -Po 'MemTotal: *\\K\\d+' /proc/meminfo").stdout.split()
    assert cpus == "1"
    assert int(kib) * 1024 < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2


def test_the_images_settings_and_deletions_apply(client, bash, tmp_path):
    files = {"opt/kit/tool": "#!/bin/sh\necho found\n", "usr/bin/.wh.yes": ""}
    settings = {"User": "nobody", "Env": ["A=image", "B=image", "PATH=/opt/kit:/usr/bin"]}
    folder = layout_of(tmp_path, [BASE_TAR.read_bytes(), layer(files)], settings)
    image = client.images.import_(folder, "conformance/call").name
    script = "echo $(id -un) $A $B $(tool) $(ls -A /usr/bin | grep -c 'yes$')"
    assert bash(script, image=image, env={"B": "call"}).stdout == "nobody image call found 0\n"
