"""`dsec top`, and the route GET /v1/usage beneath it."""

import re
import resource
import signal
import uuid

import pytest

from cli_driver import Cli, cli_fixture  # noqa: F401
from harness import ExternalServer, eventually
from harness.api import Api
from harness.sanitizers import skip_if_sanitized
from shell_driver import shell_on_terminal
from top_driver import ENTER, LEAVE, Top, watching

MIB = 1 << 20


class Trio:
    """A job with a sandbox that spins, one that holds memory, and one that is paused."""

    def __init__(self, client, image):
        self.job = f"top-{uuid.uuid4().hex}"
        self.spins, self.holds, self.paused = (
            client.create(image, job=self.job, memory_mb=128, cpus=cpus) for cpus in (0.1, 1, 1)
        )
        self.spins.spawn("while :; do :; done")
        assert self.holds.exec("dd if=/dev/zero of=/dev/shm/held bs=1M count=32").exit_code == 0
        self.paused.pause()


@pytest.fixture(scope="module")
def trio(client, busybox):
    made = Trio(client, busybox)
    yield made
    client.job(made.job).stop()


def usage(server, query):
    with Api(server) as api:
        return api.call("GET", f"/v1/usage?{query}").json()


def test_usage_is_ranked_and_summed(server, trio):
    def first(sort):
        (box,) = usage(server, f"job={trio.job}&sort={sort}&limit=1")["sandboxes"]
        return box

    eventually(lambda: first("cpu")["id"] == trio.spins.id and first("cpu")["cpu_use"] > 0.01, 30)
    eventually(lambda: first("memory")["memory"] >= 32 * MIB, 30)
    assert first("memory")["id"] == trio.holds.id

    answer = usage(server, f"job={trio.job}")
    total = answer["total"]
    assert (total["running"], total["paused"], total["memory_limit"]) == (2, 1, 384 * MIB)
    assert total["memory"] == sum(box["memory"] for box in answer["sandboxes"])
    assert answer["jobs"] == [{"name": trio.job, **total}]
    assert trio.job in [job["name"] for job in usage(server, "limit=1")["jobs"]]
    assert {box["id"]: box["state"] for box in answer["sandboxes"]}[trio.paused.id] == "paused"
    for query in ("sort=disk", "limit=0"):
        assert query.split("=")[0] in usage(server, query)["error"]["message"]


def test_keys_sort_and_switch_views(cli, trio):
    with watching(cli, "--job", trio.job) as top:
        top.expect(r"^sandboxes +2 running, 1 paused")
        top.expect(r"^memory .* used of 384.0 MiB asked")
        top.expect(rf"^ID +CPUS\* .*\n{trio.spins.id} ")
        top.type("m")
        top.expect(rf" MEMORY\* .*\n{trio.holds.id} +\S+ +3\d\.\d MiB +128.0 MiB +running")
        top.type("j")
        top.expect(rf"^RUNNING .*\n2 +1 +\S+/2.1 .* {trio.job}$")
        top.type("\t")
        top.expect(r"^NODE .*\nn\w+ +ready ")
        top.type("q")
        assert top.status() == 0
        assert top.restored()


def test_it_follows_resizes_and_scrolls(cli, trio):
    with watching(cli, "--job", trio.job, "--sort", "memory", interval=3600) as top:
        top.resize(10, 90)
        top.expect(r"^ID .*\nn.*\n.*1-1 of 3\Z")
        top.type("\x1b[B" * 5)
        top.expect(r"3-3 of 3\Z")
        top.type("\x1b[5~")
        top.expect(r"2-2 of 3\Z")
        top.resize(1, 7)
        top.expect(r"\Aproject\Z")
        top.resize(40, 140)
        top.expect(rf"(?:^n.* {trio.job}\n){{3}}\n{{28}}.*\[q\]uit\Z")


@pytest.mark.parametrize(
    ("ending", "status"),
    [("\x03", 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGABRT, -6)],
)
def test_the_terminal_is_restored(cli, ending, status):
    if ending == signal.SIGABRT:
        skip_if_sanitized("a sanitizer reports every abort")
    with watching(cli) as top:
        assert not top.restored()
        resource.prlimit(top.process.pid, resource.RLIMIT_CORE, (0, 0))
        (top.type if isinstance(ending, str) else top.process.send_signal)(ending)
        assert top.status() == status
        assert top.restored()


def test_it_steps_aside_for_ctrl_z(cli, tmp_path):
    skip_if_sanitized("under TSan the program spins where it should stop itself")
    with shell_on_terminal("bash", ":", tmp_path, cli.env) as shell:
        top = Top(shell.terminal)
        top.type("dsec top --interval 3600\r")
        top.expect(r"\[q\]uit")
        top.type("\x1a")
        top.expect("Stopped")
        assert top.written.count(LEAVE) == 1
        top.type("fg\r")
        top.until(lambda text: "Stopped" not in text and top.written.count(ENTER) == 2)
        top.type("n")
        top.expect("^NODE ")
        top.type("q")
        top.until(lambda _: top.written.count(LEAVE) == 2)


def test_names_cannot_steer_the_terminal(cli, create, busybox):
    job = f"{cli.job[:12]}\x1b]0;title\x07\n\u202e" + "日" * 70
    create(busybox, job=job)
    with watching(cli, "--job", job) as top:
        top.type("j")
        top.expect(r"^1 +0 .*\\x1b\]0;title\\x07\\n\\xe2\\x80\\xae日+\n\n")
        assert top.screen.title == ""
    assert not re.search("[\x1b\x07\u202e]", cli.ok("top", "--job", job))


def test_without_a_terminal_it_prints_once(cli, trio):
    text = cli.ok("top", "--job", trio.job, "--limit", "2")
    assert [part.split()[0] for part in text.split("\n\n")][:4] == [
        *("project", "NODE", "RUNNING", "ID")
    ]
    assert len(text.split("\n\n")[3].splitlines()) == 3
    with cli.on_terminal("top", "--once", "--job", trio.job) as terminal:
        terminal.expect("project")
        terminal.expect(trio.paused.id)
        assert terminal.process.wait() == 0


@pytest.mark.parametrize("wrong", ["--sort=disk", "--interval=0", "--limit=0"])
def test_wrong_options_are_named(cli, wrong):
    done = cli("top", wrong)
    assert done.returncode == 1
    assert wrong.split("=")[0].encode() in done.stderr


@pytest.mark.usefixtures("trio")
def test_a_viewer_sees_its_project_until_its_key_ends(server, cli):
    cli.ok("project", "create", cli.job)
    key = cli.ok("key", "create", "eyes", "--project", cli.job, "--role", "viewer").strip()
    with watching(Cli(ExternalServer(server.url, key).env)) as top:
        top.expect(r"^sandboxes +0 running, 0 paused")
        top.expect(r"^no sandboxes")
        top.type("n")
        top.expect(r"^only an admin key")
        cli.ok("project", "rm", cli.job)
        assert top.status() == 1
        assert top.restored()
        assert top.written.rfind(b"DSEC_API_KEY") > top.written.rfind(LEAVE)


def test_it_counts_and_outlasts_the_server(private_server):
    server = private_server()
    cli = Cli(server.env)
    with watching(cli) as top:
        box = cli.ok("create", "busybox").strip()
        assert cli("inspect", "nothing").returncode == 1
        top.expect(r"^creates +1 in \d+s, [\d.]+/s, p50 <= [\d.]+ m?s, p99 <= ")
        top.expect(r"^failures +0 platform, 0 workload, 1 caller")

        server.kill()
        top.expect(rf"^figures are \d+s old: (?s:.*)^{box} ")
        done = cli("top")
        assert (done.returncode, done.stdout) == (1, b"")
        server.start()
        top.until(lambda text: "figures are" not in text and box in text)

        server.process.send_signal(signal.SIGSTOP)
        try:
            top.type("m")
            top.expect(r"MEMORY\*")
            top.type("q")
            assert top.status() == 0
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert top.written.count(ENTER) == 1
