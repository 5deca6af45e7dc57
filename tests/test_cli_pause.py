"""The commands that pause, lease, measure and recount sandboxes."""

import json
import re
import signal

import pytest

import dsec
from cli_driver import cli_fixture  # noqa: F401
from harness import eventually, scaled


@pytest.fixture
def new(cli, busybox):
    yield lambda *flags, **options: cli.ok(
        "create", "--job", cli.job, *flags, busybox, **options
    ).strip()
    cli.ok("job", "stop", cli.job)


def rows(table):
    return [re.split(r"  +", line) for line in table.splitlines()]


def test_pause_and_resume_take_several_and_go_on_after_a_failure(cli, new):
    one, two = new(), new()
    done = cli("pause", one, "absent", two)
    assert (done.returncode, b"not_found" in done.stderr) == (1, True)
    assert [row[0] for row in rows(done.stdout.decode())] == ["ID", one, two]
    for look in ("inspect", "stats", "journal", "events"):
        cli.ok(look, one)
    listing = rows(cli.ok("ls", "--all", "--job", cli.job))
    assert [(row[2], row[-1]) for row in listing[1:]] == [("paused", "caller")] * 2
    assert cli.ok("resume", one) == one + "\n"
    assert cli.states() == ["running", "paused"]
    assert cli.ok("exec", two, "--", "echo", "awake") == "awake\n"
    assert cli.states() == ["running", "running"]


def test_pause_tells_what_it_could_not_reclaim(cli, new):
    box = new("--start", "dd if=/dev/zero bs=16M count=1 | { head -c1 >/up; sleep 999; }")
    eventually(lambda: cli("exec", box, "--", "test", "-s", "/up").returncode == 0)
    done = cli("pause", box, "--json")
    [report] = json.loads(done.stdout)
    assert (done.returncode, report["sandbox"]["state"]) == (0, "paused")
    remark = report["not_reclaimed"]
    assert remark or report["swapped"] > 0
    assert done.stderr.decode() == (f"dsec: {box}: {remark}\n" if remark else "")


def test_a_running_exec_waits_out_a_pause_and_can_be_interrupted(cli, new):
    box = new()
    script = ["sh", "-c", "echo up; until [ -e /go ]; do sleep 0.02; done; rm /go; exit 3"]
    for wake, status in (
        (lambda _: cli.ok("exec", box, "--", "touch", "/go"), 3),
        (lambda process: process.send_signal(signal.SIGINT), 130),
    ):
        with cli.start("exec", box, "--", *script) as process:
            assert process.stdout.readline() == b"up\n"
            cli.ok("pause", box)
            assert (process.poll(), cli.states()) == (None, ["paused"])
            wake(process)
            assert process.wait(scaled(20)) == status


def test_create_passes_the_class_the_timer_and_the_role(cli, new):
    box = new("--qos", "latency", "--pause-after", str(scaled(0.1)), "--worker")
    eventually(lambda: cli.states() == ["paused"])
    expected = {"qos": "latency", "pause_after": scaled(0.1), "worker": True, "paused_by": "idle"}
    assert expected.items() <= cli.json("inspect", box).items()
    assert cli.ok("exec", box, "--", "sh", "-c", "echo $DSEC_URL") == "http://dsec.internal\n"


def test_a_job_is_listed_paused_resumed_and_stopped(cli, new):
    cli.job += "/a b"
    new(), new()
    assert [cli.job, "2", "0", "none"] in rows(cli.ok("job", "ls"))
    assert rows(cli.ok("job", "pause", cli.job))[1] == [cli.job, "0", "2", "none"]
    assert cli.states() == ["paused"] * 2
    assert json.loads(cli.ok("job", "inspect", cli.job)) in cli.json("job", "ls")
    assert cli.json("job", "resume", cli.job)["running"] == 2
    cli.ok("job", "lease", cli.job)
    assert cli.json("job", "stop", cli.job)["lease"] is None
    assert cli.states() == ["stopped"] * 2
    assert cli.job not in cli.ok("job", "ls")


def test_a_held_lease_is_renewed_and_lapses_once_its_holder_has_gone(cli, new):
    def lease():
        return cli.json("job", "inspect", cli.job)["lease"]

    def renewed():
        first = lease()["expires_in"]
        return lease()["expires_in"] > first

    new()
    with cli.start("job", "lease", cli.job, "--hold", "--ttl", str(scaled(0.6))) as holder:
        assert holder.stdout.readline().startswith(b"NAME")
        eventually(renewed, what="a renewal")
        holder.terminate()
        assert holder.wait(scaled(10)) == 143
    eventually(lambda: cli.states() == ["paused"])
    assert rows(cli.ok("job", "ls")).count([cli.job, "0", "1", "lapsed"]) == 1
    assert rows(cli.ok("job", "lease", cli.job, "--ttl", "630"))[1][1:] == ["1", "0", "10m left"]
    cli.ok("job", "lease", cli.job, "--release")
    assert lease() is None


def test_the_journal_reads_as_a_timeline(cli, client, new):
    box = client.get(new("--secret", "TOKEN", env={"TOKEN": "hunter2"}))
    box.write("/a b", "the file's text")
    box.exec("cat; seq 100; echo hunter2 >&2; exit 3", stdin=b"fed\n")
    box.pause()
    box.stop()
    brief = cli.ok("journal", box.id)
    entries = re.findall(r"^(\d+) +[-\d]+ [:.\d]+  (\w+) +(.*)", brief, re.MULTILINE)
    assert [(int(seq), op) for seq, op, _ in entries] == list(
        enumerate(["create", "write", "exec", "pause", "stop"])
    )
    assert entries[1][2] == "/a b (15 B)"
    assert entries[2][2].startswith("cat; seq 100; echo <secret TOKEN> >&2; exit 3 -> exit 3 in ")
    for line in ("stdin | fed", "stdout : 95 more lines", "stdout | 100", "stderr | *******"):
        assert f" {line}\n" in brief
    full = cli.ok("journal", box.id, "--full")
    for line in ("stdout | 50\n", "file | the file's text\n"):
        assert (line in brief, line in full) == (False, True)
    assert "hunter2" not in full
    assert cli.ok("journal", box.id, "--after", "2") == "".join(brief.splitlines(True)[-2:])


def test_the_journal_says_what_it_lacks(cli, client, new):
    box = client.get(new())
    cli.ok("exec", box.id, "--", "echo", "streamed")
    box.exec("seq 1000", max_output=100)
    with pytest.raises(dsec.NotFoundError):
        box.read("/absent")
    shown = cli.ok("journal", box.id)
    for ending in (", output not kept\n", ", output truncated\n"):
        assert shown.count(ending) == 1
    assert re.search(r"read +/absent -> not_found: ", shown)


def test_the_journal_is_safe_on_a_terminal_and_exports_as_the_sdk_does(cli, client, new, tmp_path):
    box = client.get(new())
    nasty = "é\x1b[2J\x9b\r\u2028\u202e\n9    2026-01-01 00:00:00.000  forged"
    box.exec(["echo", nasty])
    box.exec(["cat"], stdin=nasty.encode() + b"\xff")
    box.write("/" + nasty, bytes(range(256)) * 4096)
    for flags in ([], ["--full"], ["--json"]):
        shown = cli.ok("journal", box.id, *flags)
        assert "[2J" in shown
        assert shown.replace("\n", "").isprintable()
        assert len(re.findall(r"^\S", shown, re.MULTILINE)) == 4
    box.export_journal(tmp_path / "export")
    exported = (tmp_path / "export").read_text().splitlines()
    assert list(map(json.loads, shown.splitlines())) == list(map(json.loads, exported))


def test_stats_measures_a_sandbox_a_job_or_the_node(cli, new):
    box = new("--cpus", "0.5", "--memory-mb", "100", "--disk-mb", "2048")
    cli.ok("pause", new("--memory-mb", "200"))
    own = rows(cli.ok("stats", box))
    assert [(row[0], row[2]) for row in own[1:4]] == [
        ("cpu", "0.5"),
        ("memory", "100.0 MiB"),
        ("disk", "2.0 GiB"),
    ]
    assert ["sandboxes", "1 running, 1 paused"] in rows(cli.ok("stats", "--job", cli.job))
    assert cli.json("stats", "--job", cli.job)["memory_limit"] == 300 << 20
    node = ["node", cli.json("inspect", box)["node"]]
    assert (node in own, node in rows(cli.ok("stats"))) == (False, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["pause"], "name the sandboxes"),
        (["resume", ""], "id is empty"),
        (["job", "stop", ""], "name is empty"),
        (["job", "lease", "a", "--ttl", "0"], "ttl"),
        (["job", "lease", "a", "--release", "--hold"], "--release"),
        (["journal", "absent"], "not_found"),
        (["journal", "absent", "--after=-1"], "--after"),
        (["stats", ""], "id is empty"),
        (["stats", "a", "--job", "b"], "not both"),
        (["create", "--worker", "busybox"], "job"),
        (["create", "--qos", "fast", "busybox"], "qos"),
    ],
)
def test_mistakes_are_named(cli, busybox, words, cause):
    done = cli(*words)
    assert (done.returncode, done.stdout) == (1, b"")
    assert cause in done.stderr.decode()
