"""The command line: placing layers, building, packing, forking, and the store's upkeep."""

import json
import os
import re
import signal

from cli_driver import Cli, cli_fixture  # noqa: F401
from harness import eventually, scaled
from harness.oci import layer


def folder_of(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    return top


def build(cli, context, *flags, **options):
    return cli("image", "build", "--no-pull", context, "-t", cli.job, *flags, **options)


def shell(cli, script):
    return cli.ok("run", cli.job, "--", "sh", "-c", script)


def test_import_places_a_layer_and_adds_to_the_environment(cli, busybox):
    toolkit = layer({"bin/greet": '#!/bin/sh\necho "$ODD"'})
    added = {"PATH": "/opt/a &b/bin:$PATH", "ODD": "a=b&c+d %20é"}
    flags = ["--at", "/opt/a &b", "--env", f"PATH={added['PATH']}", "-e", "ODD"]
    cli.ok("image", "import", "-", cli.job, *flags, input=toolkit, env={"ODD": added["ODD"]})
    assert cli.json("image", "inspect", cli.job)["added_env"] == added
    assert cli.ok("run", "--layer", cli.job, busybox, "--", "greet") == added["ODD"] + "\n"
    assert b"--at is empty" in cli("image", "import", "-", cli.job, "--at", "").stderr


def test_build_passes_its_options_and_streams_the_log(cli, busybox, tmp_path):
    dockerfile = f"""FROM {busybox} AS first
        ARG A B
        RUN echo "$A $B" | tee /args && grep MemTotal /proc/meminfo >/memory
        FROM first
        RUN echo about to $((6 * 7)); exit 7
        """
    context = folder_of(tmp_path, {"Dockerfile": dockerfile})
    flags = ["--target", "first", "--build-arg", f"A={cli.job}", "--build-arg", "B"]
    flags += ["--memory-mb", "200", "--json"]

    def ran(*more):
        done = build(cli, context, *flags, *more, env={"B": "mine"})
        assert json.loads(done.stdout)["name"] == f"{cli.job}:latest", done.stderr
        return f"\n{cli.job} mine\n".encode() in done.stderr

    assert [ran(), ran(), ran("--no-cache")] == [True, False, True]
    assert shell(cli, "cat /args /memory").split() == [cli.job, "mine", "MemTotal:", "204800", "kB"]
    done = build(cli, context)
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr.count(b"about to 42") == 1
    assert re.search(rb"exit status 7 \(build_failed, request [\w-]+\)\n$", done.stderr)


def test_build_does_not_read_what_is_ignored(cli, busybox, tmp_path):
    files = dict.fromkeys(("kept", "data/big", "data/wanted", "cache/a"), "")
    files["ci/Dockerfile"] = f"FROM {busybox}\nCOPY . /app/\n"
    files[".dockerignore"] = "ci\ndata\n!data/wanted\ncache\n.dockerignore\n"
    context = folder_of(tmp_path / "context", files)
    # Packing a pipe would bring a warning.
    for name in ("data/pipe", "cache/pipe", "ci/pipe"):
        os.mkfifo(context / name)
    listing = "cd /app && find . -type f | sort"
    done = build(cli, ".", "-f", "ci/Dockerfile", cwd=context)
    assert (done.returncode, b"pipe" in done.stderr) == (0, False), done.stderr
    assert shell(cli, listing).split() == ["./data/wanted", "./kept"]

    outside = {"other": files["ci/Dockerfile"], "other.dockerignore": "*\n!cache/a\n"}
    assert build(cli, context, "-f", folder_of(tmp_path, outside) / "other").returncode == 0
    assert shell(cli, listing).split() == ["./cache/a"]
    assert build(cli, context, "-f", "-", input=outside["other"].encode()).returncode == 0
    assert shell(cli, listing).split() == ["./data/wanted", "./kept"]


def test_build_names_what_is_missing(cli, tmp_path):
    assert b"Dockerfile: No such file" in build(cli, tmp_path).stderr
    assert b"absent: No such file" in build(cli, tmp_path / "absent").stderr
    assert b"-t NAME" in cli("image", "build", "--no-pull", tmp_path).stderr


def test_an_interrupted_build_ends_its_step(private_server, tmp_path):
    running = private_server()
    cli = Cli(running.env)
    context = folder_of(tmp_path, {"Dockerfile": "FROM busybox\nRUN echo $((6 * 7)); sleep 600"})
    with cli.start("image", "build", "--no-pull", context, "-t", "a") as process:
        assert b"42\n" in iter(process.stderr.readline, b"")
        process.send_signal(signal.SIGINT)
        assert process.wait(scaled(10)) == 130
    eventually(lambda: not running.guest_pids(), 20, "the step's sandbox to end")
    assert cli("image", "inspect", "a").returncode == 1


def test_pack_and_fork(cli, busybox):
    box = cli.ok("create", "--job", cli.job, busybox).strip()
    cli.ok("exec", box, "--", "sh", "-c", "echo changed >/note")
    name, digest = cli.ok("pack", box, cli.job).split()
    assert cli.json("image", "inspect", name)["digest"] == digest
    assert shell(cli, "cat /note") == "changed\n"

    fork = ["fork", box, "-n", "2", "--op-id", cli.job]
    copies = cli.ok(*fork).split()
    assert [cli.ok("exec", copy, "--", "cat", "/note") for copy in copies] == ["changed\n"] * 2
    assert [copy["id"] for copy in cli.json(*fork)] == copies
    assert b"unsupported" in cli("fork", box, "--memory").stderr
    assert b"not_found" in cli("pack", "absent", cli.job).stderr

    # Copies whose ids reach nobody are stopped.
    with open("/dev/full", "wb") as full, cli.start("fork", box, stdout=full) as process:
        assert process.wait(scaled(30)) == 1
    assert cli.states() == ["running"] * 3 + ["stopped"]


def test_prefetch_gc_and_check(private_server):
    running = private_server()
    cli = Cli(running.env)
    cli.ok("image", "import", "-", "spare", input=layer({"random": os.urandom(1 << 20)}))
    cli.ok("image", "rm", "spare")
    assert cli.ok("image", "gc", "--dry-run").startswith("would remove 1 layer and ")
    assert cli.json("image", "gc")["bytes"] >= 1 << 20
    assert cli.ok("image", "gc") == "removed 0 layers and 0 chunks (0 B)\n"

    done = cli("image", "prefetch", "absent", "busybox")
    assert (done.returncode, done.stdout) == (1, b"busybox\n")
    with running.client() as client:
        size = client.images.inspect("busybox").size
        assert client.images.stats().bytes_loaded >= size / 2

    assert cli.ok("image", "check").endswith(": no damage\n")
    chunks = (path for path in (running.data_dir / "store").rglob("*") if path.is_file())
    victim = max(chunks, key=lambda path: path.stat().st_size)
    victim.write_bytes(b"damaged")
    done = cli("image", "check")
    assert done.returncode == 3
    assert victim.name.encode() in done.stdout
    assert b"busybox:latest" in done.stdout
    done = cli("image", "check", "--json")
    assert (done.returncode, len(json.loads(done.stdout)["damage"])) == (3, 1)
