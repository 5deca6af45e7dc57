"""The command line's projects, keys, audit log and nodes."""

import re
import subprocess

import pytest

from cli_driver import Cli, cli_fixture  # noqa: F401
from harness import Relay, scaled


def test_projects_are_made_limited_and_removed(cli):
    top, child = cli.job, f"{cli.job}/a"
    made = cli.json("project", "create", top, "--sandboxes", "8", "--memory-mb", "2048")
    assert made == cli.json("project", "inspect", top) == cli.json("project", "quota", top)
    cli.ok("project", "create", child)
    assert {top, child} <= {project["name"] for project in cli.json("project", "ls")}

    quota = cli.json("project", "quota", top, "--cpus", "1.5", "--creates-per-second", "9")["quota"]
    assert quota == {"sandboxes": 8, "cpus": 1.5, "memory_mb": 2048, "creates_per_second": 9}
    assert re.search(f"{top} +0 / 8 +0 / 1.5 +0 B / 2.0 GiB +9\n", cli.ok("project", "ls"))
    quota = cli.json("project", "quota", top, "--clear", "--cpus", "2")["quota"]
    assert [name for name, limit in quota.items() if limit is not None] == ["cpus"]

    assert b"conflict" in cli("project", "rm", top).stderr
    for unset in (["rm"], ["rm", ""], ["inspect", ""], ["quota", "", "--clear"]):
        assert cli("project", *unset).returncode == 1
    assert cli.ok("project", "rm", child, top).split() == [child, top]


def test_a_key_is_printed_once_and_its_life_is_audited(cli):
    cli.ok("project", "create", cli.job)
    project = ["--project", cli.job]
    key = cli.ok("key", "create", "boss", *project, "--role", "admin", "--expires-in", "7300")
    assert re.fullmatch(r"dsec_[0-9a-f]+\n", key)
    boss = Cli({**cli.env, "DSEC_API_KEY": key})
    assert boss.json("key", "create", "ci")["role"] == "user"
    assert re.search(f"boss +{cli.job} +admin +\\d+s +in 2h", boss.ok("key", "ls"))
    assert boss.json("key", "ls") == cli.json("key", "ls", *project)
    assert cli("key", "create", cli.job, "--project", "").returncode == 1
    assert b"permission_denied" in boss("nodes").stderr

    assert boss.ok("key", "revoke", "ci") == "ci\n"
    assert b"not_found" in boss("key", "revoke", "ci").stderr
    log = boss.json("audit")
    assert [entry["action"] for entry in log][1:] == ["key.create", "key.create", "key.revoke"]
    assert boss.json("audit", "--after", str(log[1]["seq"])) == log[2:]
    assert re.search(f"boss@{cli.job} +key.revoke +{cli.job} +ci", boss.ok("audit"))


def test_a_removal_whose_answer_is_lost_succeeds(cli, server):
    cli.ok("project", "create", cli.job)
    with Relay(server.url) as relay:
        relay.cuts = [0]
        cli.ok("project", "rm", cli.job, env={"DSEC_URL": relay.url})


def test_nodes_are_listed_chosen_and_drained(private_server):
    cli = Cli(private_server('[cluster]\nlabels = ["zone=a"]').env)
    box = cli.ok("create", "--node-label", "zone=a", "busybox").strip()
    assert b"unsupported" in cli("create", "--node-label", "zone=b", "busybox").stderr
    assert b"--node-label takes" in cli("create", "--node-label", "zone", "busybox").stderr
    name = cli.json("nodes")[0]["name"]
    assert re.search(f"{name} .* ready +1 / .*container.* zone=a\n", cli.ok("nodes"))

    with cli.start("nodes", "drain", name, "--wait") as draining:
        assert b"waiting" in draining.stderr.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            draining.wait(0.1)
        cli.ok("stop", box)
        assert draining.wait(scaled(10)) == 0
    assert cli.json("nodes")[0]["state"] == "draining"
    assert b"conflict" in cli("nodes", "rm", name).stderr
    assert cli.ok("nodes", "undrain", name) == f"{name}\n"
    assert cli.json("nodes")[0]["state"] == "ready"
