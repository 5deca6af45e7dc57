"""Adds a sample of what the present build stores. The older ones stay as they are.

cd tests && sudo ../build/venv/bin/python -m formats.make
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import dsec
from cli_driver import Cli
from eval_driver import Evals
from harness import BINARY, ROOT, Server, busybox_tar, eventually, oci
from harness.cluster import Cluster, toml

from .sample import CREATE, FOLDER, JOB, PROJECT, SETTINGS, STEP, ask, dump

# It stands in for a shell, since a real one is larger than all the rest.
PROGRAM = """
    .globl _start
_start:
    mov $1, %eax
    mov $1, %edi
    lea text(%rip), %rsi
    mov $6, %edx
    syscall
    mov $60, %eax
    xor %edi, %edi
    syscall
text:
    .ascii "hello\\n"
"""
# A node's id starts with its host's name.
ON_ANOTHER_HOST = ["unshare", "--uts", "sh", "-c", 'hostname sample && exec "$@"', "-"]


def import_images(client, scratch):
    subprocess.run(["as", "-o", scratch / "sh.o"], input=PROGRAM.encode(), check=True)
    subprocess.run(["ld", "-s", "-o", scratch / "sh", scratch / "sh.o"], check=True)
    lower = {"bin/sh": (scratch / "sh").read_bytes(), "gone": "", "emptied/old": "", "root/": ""}
    lower |= {"long": "".join(f"{number % 1000}\n" for number in range(200_000)), "tmp/": ""}
    upper = {".wh.gone": "", "emptied/.wh..wh..opq": "", "emptied/new": "new"}
    layers = [oci.layer(lower), oci.layer(upper)]
    settings = {"Env": ["LANG=C"], "WorkingDir": "/app", "Cmd": ["/bin/sh"]}
    client.images.import_(oci.layout_of(scratch / "tiny", layers, settings), "tiny:v1")
    (scratch / "tool.tar").write_bytes(oci.layer({"version": "7\n"}))
    path = {"PATH": "/opt/tool:$PATH"}
    client.images.import_(scratch / "tool.tar", "tool:v1", at="/opt/tool", env=path)
    return [oci.digest_of(layer) for layer in layers]


def roll_out(client, export):
    """Its image, busybox, is left out of the sample."""
    with client.create("busybox", op_id="rollout", **CREATE) as box:
        box.write("/app/in", "input\n")
        box.exec(STEP, op_id="step-1")
        box.exec("echo $TOKEN")
        box.exec("mount -t tmpfs none /tmp")
        box.shell().run("cd /app && ls")
        box.spawn("echo background").wait()
        box.read("/app/in")
        box.verify({"test.sh": "echo 0.25 >/logs/verifier/reward.txt"}, "sh /tests/test.sh")
        box.pause()
    box.export_journal(export)
    return box.id


def teach_forecast(client):
    for box in client.create_many(8, "tiny:v1", job="learned", memory_mb=256):
        time.sleep(1)
        box.stop()


def build_template(server, key):
    (build,) = ask(server, key, "POST", "/v3/templates", {"name": "site", "memoryMB": 96})
    path = f"/templates/site/builds/{build['buildID']}"
    steps = [{"type": "ENV", "args": ["SITE", "1"]}]
    ask(
        server, key, "POST", f"/v2{path}", {"fromImage": "tiny:v1", "steps": steps, "startCmd": "s"}
    )

    def status():
        (report,) = ask(server, key, "GET", f"{path}/status")
        assert report["status"] != "error", report
        return report["status"]

    eventually(lambda: status() == "ready", 60)


def administer(root):
    root.projects.create("team", sandboxes=100, cpus=64.5)
    root.projects.create(PROJECT, memory_mb=65536)
    root.projects.create("removed")
    root.projects.remove("removed")
    orders = {"user": {}, "viewer": {"role": "viewer", "expires_in": 1e10}}
    orders |= {"expired": {"expires_in": 0.01}, "revoked": {}}
    keys = {name: root.keys.create(name, project=PROJECT, **orders[name]).key for name in orders}
    root.keys.revoke("revoked", project=PROJECT)
    return keys


def use_alone(server, scratch, out):
    """Returns the facts. The sandbox "live" stays, as if the host had then been restarted."""
    archive = busybox_tar(scratch / "busybox.tar")
    with server.client() as root, contextlib.ExitStack() as stack:
        keys = administer(root) | {"admin": server.api_key}
        client = stack.enter_context(dsec.Client(server.url, keys["user"]))
        for owner in (root, client):
            owner.images.import_(archive, "busybox")
        evals = Evals(Cli(server.env), out)
        evals.task("answer")
        evals.run("--agent", "solution")
        diff_ids = import_images(client, scratch)
        ids = {"ended": roll_out(client, out / "export.jsonl")}
        options = {"env": {"N": "2"}, "files": {"more": "3"}, "memory_mb": 64, "pure": True}
        code = "echo $(($(cat) * $N + $(cat more)))"
        client.functions.register("line:v1", code, "bash", "busybox", **options)
        for image in root.images.list():
            root.images.remove(image.name)
        client.images.remove("busybox")
        eventually(lambda: root.images.gc() and size_of(server.store) < 100_000, 60)

        live = client.create("tiny:v1", job=JOB, stop_after=None, op_id="live")
        live.write("/app/made", "packed")
        live.remove("/long")
        live.exec(["/bin/sh"], op_id="step-1")
        live.pack_diff("packed:v1", op_id="pack")
        ids["live"] = live.id
        teach_forecast(client)
        build_template(server, keys["user"])
        ask(server, keys["user"], "PUT", f"/v1/jobs/{JOB}/lease", {"ttl": 86400})
        audited = len(root.audit())

    box, quota = f"/v1/sandboxes/{ids['ended']}", "/v1/projects/team"
    questions = [("user", "GET", f"{box}{end}") for end in ("", "/journal", "/events")]
    questions += [("user", "GET", f"/v1/{end}") for end in (f"jobs/{JOB}/rewards", "me")]
    questions += [("user", "GET", f"/v1/images/{name}") for name in ("tiny:v1", "tool:v1", "site")]
    questions += [("user", "GET", path) for path in ("/v1/functions", "/templates/aliases/site")]
    questions += [("user", "POST", "/v1/store/converted", {"diff_ids": diff_ids})]
    pack = {"name": "packed:v1", "op_id": "pack"}
    questions += [("user", "POST", f"/v1/sandboxes/{live.id}/pack", pack)]
    questions += [("admin", "GET", path) for path in ("/v1/keys", f"/v1/audit?limit={audited - 1}")]
    questions += [("viewer", "GET", "/v1/me")]
    answers = [[one, ask(server, keys[one[0]], *one[1:])] for one in questions]
    (project,) = ask(server, keys["admin"], "GET", quota)
    answers.append([["admin", "GET", quota], [{"quota": project["quota"]}]])
    (session,) = ask(server, keys["user"], "POST", f"/sandboxes/{live.id}/connect")
    return {"keys": keys, "ids": ids, "token": session["envdAccessToken"], "answers": answers}


def use_as_node(server, cluster, facts):
    """Moves it into the cluster, where a create leaves a claim."""
    settings = server.folder / "node.toml"
    settings.write_text(toml(cluster.settings | {"store.location": cluster.store}))
    command = [BINARY, "migrate", "--data-dir", server.data_dir, "--config", settings]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    cluster.api_key = server.api_key
    gateway, node = cluster.add_gateway(), cluster.new_node({"node.first_uid": 1 << 29})
    node.data_dir = server.data_dir
    cluster.join(node)
    with dsec.Client(gateway.url, facts["keys"]["user"]) as client:
        with client.create("tiny:v1", op_id="claimed") as box:
            facts["ids"]["claimed"] = box.id
    node.stop()


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def keep(server, cluster, out):
    data = out / "data"
    shutil.copytree(server.data_dir / "journals", data / "journals")
    shutil.copytree(cluster.store, out / "store")
    for name in ("admin.key", "token-secret"):
        shutil.copyfile(server.data_dir / name, data / name)
    node = (server.data_dir / "node").read_text()
    (data / "node").write_text(node.replace(str(cluster.store), "/var/lib/dsec/store"))
    for name in ("state", "node"):
        (data / f"{name}.sql").write_text(dump(server.data_dir / f"{name}.db"))
    # A report lasts only as long as its node's lease.
    entries = {
        key: value for key, value in cluster.etcd.entries().items() if b"/report/" not in key
    }
    texts = {key.decode("latin-1"): value.decode("latin-1") for key, value in entries.items()}
    (out / "etcd.json").write_text(json.dumps(texts, indent=0) + "\n")


def finish(out, private):
    for file in (file for file in out.rglob("*") if file.is_file()):
        file.chmod(0o644)
        for word in (str(word).encode() for word in private):
            for form in (word, word.hex().upper().encode()):
                assert form not in file.read_bytes(), f"{file} names {word}"
    for folder in sorted((folder for folder in out.rglob("*") if folder.is_dir()), reverse=True):
        folder.chmod(0o755)
        if not os.listdir(folder):
            folder.rmdir()  # Git keeps none.


def main():
    with tempfile.TemporaryDirectory() as temporary, Cluster(0, 0, settings=SETTINGS) as cluster:
        scratch = Path(temporary)
        (out := scratch / "sample").mkdir()
        settings = toml(SETTINGS | {"store.location": cluster.store, "store.unmount_after": 0})
        with Server(settings, ON_ANOTHER_HOST) as server:
            server.store = cluster.store
            facts = use_alone(server, scratch, out)
            server.stop()
            use_as_node(server, cluster, facts)
            keep(server, cluster, out)
        (out / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")
        finish(out, [ROOT, scratch, server.folder, cluster.folder, f"{socket.gethostname()}-"])
        FOLDER.mkdir(exist_ok=True)
        print(shutil.move(out, FOLDER / str(len(os.listdir(FOLDER)) + 1)))


if __name__ == "__main__":
    main()
