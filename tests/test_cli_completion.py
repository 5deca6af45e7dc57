"""Completion, by pressing Tab in the real bash, zsh and fish, and the manual page."""

import re
import socket
import subprocess
import urllib.parse
import uuid

import pytest

from cli_driver import Cli
from harness import ExternalServer, within
from harness.api import Api
from shell_driver import needs, shell_on_terminal

COMPINIT = "bindkey -e; autoload compinit; compinit -uD"
SETUPS = {
    "bash": "source <(dsec completion bash)",
    "zsh": f"{COMPINIT}; source <(dsec completion zsh)",
    "fish": "fish_default_key_bindings; dsec completion fish | source",
}
# Each is the only one that starts with its first two characters.
ODD_JOBS = [
    "a1 $(touch ran) `touch ran` ;touch ran",
    'a2 it\'s "quoted" \\ !! * ? [x] {a,b} #',
    "a3:b=c@d é 日本",
    "a4'",
]


class World:
    """A project of its own, so that what is unique in it stays so."""

    def __init__(self, server, archive):
        self.admin = Cli(server.env)
        self.project = f"tab-{uuid.uuid4().hex}"
        self.admin.ok("project", "create", self.project)
        key = self.admin.ok("key", "create", "own", "--project", self.project, "--role", "admin")
        self.env = {"DSEC_URL": server.url, "DSEC_API_KEY": key.strip()}
        self.cli = cli = Cli(self.env)
        cli.ok("project", "create", f"{self.project}/beneath")
        cli.ok("key", "create", "theirs", "--project", f"{self.project}/beneath")
        cli.ok("image", "import", archive, "small")
        cli.ok("image", "import", archive, "team/tools:v7")
        self.ended, self.paused = (cli.ok("create", "small").strip() for _ in range(2))
        cli.ok("stop", self.ended)
        cli.ok("pause", self.paused)
        with Api(ExternalServer(server.url, key.strip())) as api:
            for job in [*ODD_JOBS, "b\x1b[2J\nb", "--all", "~root"]:
                path = f"/v1/jobs/{urllib.parse.quote(job, safe='')}/lease"
                assert api.call("PUT", path, {"ttl": 600}).status == 200

    def offers(self, line, **options):
        kind, *lines = self.cli.ok("__complete", "fish", line, **options).splitlines()
        return [one.split("\t")[0] for one in lines] if kind in {"words", "beginnings"} else kind


@pytest.fixture(scope="module")
def world(server, busybox_archive):
    made = World(server, busybox_archive)
    yield made
    made.cli.ok("stop", made.paused)


@pytest.fixture(scope="module", params=SETUPS)
def shell(request, world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shell")
    with shell_on_terminal(request.param, SETUPS[request.param], folder, world.env) as running:
        yield running


def test_commands_options_and_fixed_values(shell):
    assert shell.words("dsec ima\timp\t") == ["image", "import"]
    assert shell.words("dsec create --mem\t64 --qos l\t") == [
        *("create", "--memory-mb", "64"),
        *("--qos", "latency"),
    ]
    assert shell.last("dsec create --backend=mi\t") == "--backend=microvm"
    assert shell.last("~/bin/dsec create --work\t") == "--worker"


def test_the_servers_names(shell, world):
    assert shell.words("dsec exec --cwd /app \t") == ["exec", "--cwd", "/app", world.paused]
    assert shell.last("dsec run sm\t") == "small"
    assert shell.last("dsec run te\t") == "team/tools:v7"
    assert shell.last("dsec run team/tools:\t") == "team/tools:v7"
    assert shell.last("dsec create --layer=team/tools:v\t") == "--layer=team/tools:v7"
    assert shell.last("dsec cp n\t/app") == f"{world.paused}:/app"


@pytest.mark.parametrize("quote", ["", "'", '"'])
def test_names_stay_text(shell, quote):
    for job in ODD_JOBS:
        assert shell.words(f"dsec job stop {quote}{job[:2]}\t") == ["job", "stop", job]
    assert not (shell.folder / "ran").exists()


def test_a_name_is_continued_after_its_odd_parts(shell):
    assert shell.last("dsec ls --job a2\\ it\\'\t") == ODD_JOBS[1]
    assert shell.last("dsec ls --job=a3:b=c@d\\ é\t") == f"--job={ODD_JOBS[2]}"


def test_local_paths(shell):
    (shell.folder / "my settings.toml").touch()
    (shell.folder / "data").mkdir()
    (shell.folder / "data.txt").touch()
    assert shell.last("dsec serve --config my\t") == "my settings.toml"
    assert shell.last("dsec serve --config=my\t") == "--config=my settings.toml"
    assert shell.last("dsec serve --data-dir da\t").rstrip("/") == "data"
    assert shell.last("dsec serve --data-dir=da\t").rstrip("/") == "--data-dir=data"
    assert shell.last("dsec cp my\t") == "my settings.toml"
    assert shell.last("dsec exec --cwd my\t") == "my"


def test_zsh_loads_it_from_its_path_too(world, tmp_path):
    (tmp_path / "_dsec").write_text(world.cli.ok("completion", "zsh"))
    setup = f"fpath=({tmp_path} $fpath); {COMPINIT}"
    with shell_on_terminal("zsh", setup, tmp_path, world.env) as zsh:
        assert zsh.words("dsec ima\tinsp\tsm\t") == ["image", "inspect", "small"]


def test_each_place_gets_its_own_kind(world):
    images = ["small", "team/tools:v7"]
    expected = {
        "journal ": sorted([world.ended, world.paused]),
        "resume ": [world.paused],
        f"stop {world.paused} ": [],
        f"exec {world.paused} ": [],
        f"cp {world.paused}:/": [],
        "shell ": [world.paused, *images],
        "run small:": ["small:latest"],
        "run small -- ls -": [],
        "run --job image -e A=1 --worker ": images,
        "image rm small ": images[1:],
        "image prefetch ": images,
        "image import ": "files",
        "image import a.tar ": [],
        "image build ": "folders",
        "job pause ": ODD_JOBS,
        "job pause '~": ["~root"],
        "project rm ": [world.project, f"{world.project}/beneath"],
        "project create ": [],
        "key ls --project ": [world.project, f"{world.project}/beneath"],
        "key revoke ": ["own"],
        f"key revoke --project={world.project}/beneath ": ["theirs"],
        "nodes drain ": [],
        "call --backend f": ["fncall"],
        "call -l r": ["rust"],
        "create --backend f": [],
        "pack $(dsec create small) --scr": ["--scrub"],
    }
    found = {line: world.offers(f"dsec {line}") for line in expected}
    assert {line: sorted(x) if isinstance(x, list) else x for line, x in found.items()} == expected
    nodes = [node["name"] for node in world.admin.json("nodes")]
    assert world.offers("time dsec nodes drain ", env=world.admin.env) == nodes
    assert world.cli.json("inspect", world.paused)["state"] == "paused"


@pytest.fixture(scope="module")
def helps():
    """The help of every command."""
    found, paths = {}, ["dsec"]
    for path in paths:
        found[path] = Cli({}).ok(*path.split()[1:], "--help")
        paths += [f"{path} {name}" for name in subcommands_in(found[path])]
    return found


def subcommands_in(text):
    listed = text.partition("Subcommands:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  (\w+)", listed, re.MULTILINE)


def options_in(text):
    return re.findall(r"^  (?:-\w,)?(--[\w-]+)", text, re.MULTILINE)


def test_it_offers_what_the_help_lists(world, helps):
    for path, text in helps.items():
        assert sorted(world.offers(f"{path} -")) == sorted(options_in(text))
        if subcommands_in(text):
            assert world.offers(f"{path} ") == subcommands_in(text)
    fixed = (
        "call --backend,run --backend,run --qos,serve --log-level,key create --role,verify --mode"
    )
    for place in f"{fixed},image pull --arch,eval --agent,top --sort".split(","):
        path, option = f"dsec {place}".rsplit(" ", 1)
        described = re.search(rf"{option} \w+\s+(.*)", helps[path])[1]
        offered = world.offers(f"dsec {place} ")
        assert len(offered) > 1
        assert set(offered) <= set(re.findall(r"\w+", described)), place


@pytest.mark.parametrize("trouble", ["no key", "wrong key", "away", "silent"])
def test_it_is_quiet_without_a_server(world, trouble):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if trouble == "silent":
            port.listen()
        url = f"http://127.0.0.1:{port.getsockname()[1]}"
        keys = {"no key": "", "wrong key": "dsec_00"}
        env = {"DSEC_API_KEY": keys[trouble]} if trouble in keys else {"DSEC_URL": url}
        with within(20):
            done = world.cli("__complete", "bash", "dsec shell ", "", env=env)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"words\n", b"")


def test_another_shell_is_refused():
    done = Cli({})("completion", "tcsh")
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"bash, zsh or fish, not 'tcsh'" in done.stderr


def test_the_manual_is_sound_and_complete(helps):
    needs("mandoc")
    page = Cli({}).ok("manual")

    def mandoc(*options):
        return subprocess.run(
            ["mandoc", *options], input=page, capture_output=True, text=True, check=False
        ).stdout

    # With a date, two builds of one version would differ.
    assert [x for x in mandoc("-Tlint", "-Wwarning").splitlines() if "missing date" not in x] == []
    text = re.sub(".\b", "", mandoc("-Tutf8"))
    sections = dict(re.findall(r"^   (dsec .*)\n((?:\n| {4}.*\n)*)", text, re.MULTILINE))
    for path, help_text in helps.items():
        if subcommands_in(help_text) and path not in sections:
            continue
        for option in options_in(help_text):
            assert option == "--help" or option in sections[path]
        for example in help_text.rpartition("Example")[2].splitlines()[1:]:
            assert example.strip() in sections[path]
    for part in ("125", "DSEC_API_KEY", "/var/lib/dsec/admin.key", "-c 'print(6 * 7)'"):
        assert part in text[text.index("EXIT STATUS") :]
