"""The command line: help, reaching the server, images, and the life of a sandbox."""

import gzip
import os
import re
import shutil
import tarfile
import tempfile
from pathlib import Path

import pytest

from cli_driver import Cli, cli_fixture  # noqa: F401
from harness import BINARY, ROOT, within

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def test_every_command_has_examples_and_is_documented():
    page = (ROOT / "docs/cli.md").read_text()
    paths = [[]]
    for path in paths:
        text = Cli({}).ok(*path, "--help")
        assert "Example" in text, path
        assert f"`{' '.join(path)}" in page
        listed = text.partition("Subcommands:\n")[2].partition("\n\n")[0]
        paths += [[*path, name] for name in re.findall(r"^  (\w+)", listed, re.MULTILINE)]
    assert ["image", "import"] in paths


def test_version():
    assert re.fullmatch(r"dsec \d+\.\d+\.\d+\n", Cli({}).ok("--version"))


def test_a_missing_key_and_a_missing_server_get_hints(dead_url):
    done = Cli({"DSEC_URL": dead_url})("ls")
    assert done.returncode == 1
    assert b"export DSEC_API_KEY=" in done.stderr
    with within(10):
        done = Cli({"DSEC_URL": dead_url, "DSEC_API_KEY": "k"})("run", "base", "--", "true")
    assert done.returncode == 125
    assert dead_url.encode() in done.stderr
    assert b"dsec serve" in done.stderr


def test_a_wrong_key_is_named(cli, busybox_archive):
    for command in (["ls"], ["image", "import", busybox_archive, cli.job]):
        done = cli(*command, env={"DSEC_API_KEY": "dsec_00"})
        assert done.returncode == 1
        assert b"check DSEC_API_KEY" in done.stderr


def test_a_proxy_does_not_capture_loopback(cli, dead_url):
    proxies = {"http_proxy": dead_url, "ALL_PROXY": dead_url, "no_proxy": "", "NO_PROXY": ""}
    assert cli.ok("image", "ls", env=proxies).startswith("NAME")


def test_images_are_imported_listed_and_removed(cli, busybox_archive):
    one, two = f"team/{cli.job}:v1", f"{cli.job}:latest"
    name, digest = cli.ok("image", "import", busybox_archive, one).split()
    assert name == one
    cli.ok("image", "import", "-", cli.job, input=gzip.compress(busybox_archive.read_bytes(), 1))
    assert cli.json("image", "inspect", two)["digest"] == digest
    assert one in cli.ok("image", "ls")

    done = cli("image", "rm", one, "absent", two)
    assert (done.returncode, done.stdout.decode().split()) == (1, [one, two])
    assert b"absent" in done.stderr
    assert not {one, two} & {image["name"] for image in cli.json("image", "ls")}


def test_a_failed_import_names_the_cause(cli, busybox_archive, tmp_path):
    done = cli("image", "import", "-", cli.job, input=busybox_archive.read_bytes()[:100_000])
    assert done.returncode == 1
    assert b"invalid_image" in done.stderr
    assert b"absent.tar" in cli("image", "import", tmp_path / "absent.tar", cli.job).stderr
    with within(20):
        done = cli("image", "import", "-", "Bad Name", input=bytes(50 << 20))
    assert b"invalid_argument" in done.stderr


def test_a_folder_keeps_owners_modes_links_and_xattrs(cli, base, tmp_path):
    file = tmp_path / "opt/é"
    file.parent.mkdir()
    file.write_text("x")
    os.chown(file, 1234, 567)
    file.chmod(0o4750)
    os.setxattr(file, "user.note", b"kept")
    os.link(file, tmp_path / "opt/twin")
    tmp_path.chmod(0o755)
    cli.ok("image", "import", tmp_path, cli.job)
    script = """stat -c '%u %g %a %h' /opt/é
        python3 -c 'import os; print(os.getxattr("/opt/twin", "user.note"))'"""
    shown = cli.ok("run", "--layer", cli.job, base, "--", "sh", "-c", script)
    assert shown == "1234 567 4750 2\nb'kept'\n"


def test_create_passes_its_options(cli, busybox):
    flags = """--cpus 0.5 --memory-mb 200 --disk-mb 300 --max-tasks 40 --stop-after 500
        --max-lifetime 600 --label a=b=c -e A=1,2 -e MINE --secret TOKEN --cwd /tmp -u nobody"""
    service = ["--start", "sleep 0.2; touch up; sleep 99", "--ready", "test -e up"]
    arguments = ["create", *flags.split(), *service, "--job", cli.job, "--op-id", cli.job, busybox]
    mine = {"MINE": "mine", "TOKEN": "hunter2"}
    box = cli.ok(*arguments, env=mine).strip()
    assert cli.ok(*arguments, env=mine).strip() == box

    expected = {"cpus": 0.5, "memory_mb": 200, "disk_mb": 300, "max_tasks": 40, "stop_after": 500}
    expected |= {"max_lifetime": 600, "labels": {"a": "b=c"}, "secret_names": ["TOKEN"]}
    assert expected.items() <= cli.json("inspect", box).items()
    assert "hunter2" not in cli.ok("inspect", box)
    shown = cli.ok("exec", box, "--", "sh", "-c", "echo $A $MINE $TOKEN $PWD $(whoami) *")
    assert shown == "1,2 mine hunter2 /tmp nobody up\n"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--secret", "TOKEN=hunter2"], b"only the name"),
        (["--secret", "DSEC_UNSET"], b"DSEC_UNSET"),
        (["--label", "bare"], b"KEY=VALUE"),
        (["--backend", "jail"], b"no backend"),
        (["--memory-mb", "1G"], b"whole number"),
    ],
)
def test_create_refuses(cli, busybox, flags, cause):
    done = cli("create", "--job", cli.job, *flags, busybox)
    assert done.returncode != 0
    assert cause in done.stderr
    assert b"hunter2" not in done.stderr
    assert cli.states() == []


def test_ls_filters_and_stop_takes_ids_or_a_job(cli, busybox):
    ids = [
        cli.ok("create", "--job", cli.job, "--label", f"n={n} &+", busybox).strip()
        for n in range(3)
    ]
    assert cli.ok("ls", "-q", "--job", cli.job).split() == ids
    assert cli.ok("ls", "-q", "--job", cli.job, "--label", "n=1 &+").split() == [ids[1]]
    for unset in (["--job", ""], [""], []):
        assert cli("stop", *unset).returncode == 1
    assert cli.states() == ["running"] * 3
    assert cli("stop", "absent", ids[0]).returncode == 1
    assert cli.ok("stop", "--job", cli.job).split() == ids[1:]
    assert cli.states() == ["stopped"] * 3


def test_control_characters_never_reach_the_terminal(cli, busybox):
    nasty = "x\x1b[2J\x9b\x07\x7f"
    box = cli.ok("create", "--job", cli.job, "-e", f"A={nasty}", busybox).strip()
    assert cli.json("inspect", box)["env"] == {"A": nasty}
    for command in (["inspect", box], ["cp", f"{box}:/{nasty}", "-"], ["stop", "--job", nasty]):
        done = cli(*command)
        shown = (done.stdout + done.stderr).decode()
        assert "[2J" in shown
        assert shown.replace("\n", "").isprintable()


def test_the_client_needs_no_root(cli, busybox_archive):
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, 65534, 65534)
        user = {"binary": shutil.copy(BINARY, home), "cwd": home, **NOBODY}
        with tarfile.open(busybox_archive) as tar:
            tar.extractall(Path(home, "root"))
        cli.ok("image", "import", "root", cli.job, **user)
        box = cli.ok("create", "--job", cli.job, cli.job, **user).strip()
        assert cli.ok("exec", box, "--", "id", "-u", **user) == "0\n"
        cli.ok("cp", f"{box}:/etc", "etc", **user)
        assert Path(home, "etc/passwd").stat().st_uid == 65534

        Path(home, "root/etc/group").chmod(0o600)
        done = cli("image", "import", "root", cli.job, **user)
        assert done.returncode == 1
        assert b"etc/group: Permission denied" in done.stderr
