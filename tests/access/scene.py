"""A project that has one of everything, a stranger beside it, and a way to send any row as either.

Whatever the owner names or writes ends in "-canary", so that a leak can be searched for.
"""

import base64
import contextlib
import hashlib
import json
import re
import time
from urllib.parse import quote, unquote

import dsec
from boot_sector import GREETING, boot
from harness import eventually, oci, output, scaled
from harness.api import Api, Reply

PROJECT, IMAGE, JOB = "project-canary", "image-canary", "job-canary"
FILE, CONTENT = "/folder-canary/file-canary", "content-canary"
FUNCTION, TEMPLATE = "function-canary:1", "template-canary"
LAYER = oci.layer({"layer-canary": CONTENT})
CREATE = {"op_id": "op-canary", "image": IMAGE, "job": JOB, "env": {"A": "env-canary"}}
SERVE = "while read -r line && [ ${#line} -gt 1 ]; do :; done; "
SERVE += "printf 'HTTP/1.1 200 OK\\r\\nContent-Length: 11\\r\\n\\r\\n%s' $1"
SETTINGS = {
    "languages.bash.run": ["sh", "main.sh"],
    "node.max_stall_share": 1,
    "node.spare_cells": 2,
}


def framed(message):
    """As Connect sends one in a stream."""
    text = json.dumps(message).encode()
    return b"\0" + len(text).to_bytes(4, "big") + text


def signed(method, token, until):
    operation = "read" if method == "GET" else "write"
    digest = hashlib.sha256(f"{FILE}:{operation}::{token}:{until}".encode()).digest()
    signature = "v1_" + base64.b64encode(digest).decode().rstrip("=")
    return f"&signature={quote(signature, safe='')}&signature_expiration={until}"


class Scene:
    """`names` has what the rows' placeholders stand for, and `tokens` each sandbox's token."""

    def __init__(self, server, archive, disk, folder):
        self.server, self.tokens = server, {}
        with server.client() as root:
            self.names = {"node": root.nodes.list()[0].name, "port": "8000", "hash": "hash-canary"}
            self.keys = {"root": server.api_key}
            for who, project in (("owner", PROJECT), ("stranger", "other")):
                root.projects.create(project)
                self.keys[who] = root.keys.create(who, project=project, role="admin").key
            for who, project in (("expired", PROJECT), ("expired root", "default")):
                key = root.keys.create("old", project=project, role="admin", expires_in=0.01)
                self.keys[who] = key.key
        with dsec.Client(server.url, self.keys["stranger"]) as stranger:
            stranger.images.import_(archive, "own")
            self._create_through_e2b("stranger", "theirs", templateID="own")
        with dsec.Client(server.url, self.keys["owner"], retry_for=scaled(20)) as owner:
            self._fill_catalog(owner, archive, disk, folder)
            self._fill_job(owner)
            self._fill_e2b(owner)
        self.names["metrics_token"] = (server.data_dir / "metrics.token").read_text().strip()

    def ask(self, who, method, path, body=None):
        """For setting up and looking. It must succeed."""
        with Api(self.server, self.keys[who]) as api:
            reply = api.call(method, path, body, {"X-API-Key": self.keys[who]})
        assert reply.status < 300, (path, reply.body)
        return [json.loads(line) for line in reply.body.splitlines()]

    def _create_through_e2b(self, who, name, **fields):
        (made,) = self.ask(who, "POST", "/sandboxes", {"timeout": 3600, **fields})
        self.names[name] = made["sandboxID"]
        self.tokens[name] = made["envdAccessToken"]

    def _fill_catalog(self, owner, archive, disk, folder):
        for name in (IMAGE, "own"):
            owner.images.import_(archive, name)
        owner.images.import_(oci.layout_of(folder, [LAYER]), "layer-canary")
        owner.images.import_(disk, "disk-canary")
        owner.functions.register(FUNCTION, "echo '\"value-canary\"'", "bash", IMAGE)
        owner.projects.create(f"{PROJECT}/child-canary")
        owner.keys.create("key-canary")
        self.names |= {"name": IMAGE, "layer": "layer-canary", "function": FUNCTION, "job": JOB}
        self.names |= {"project": PROJECT, "child": f"{PROJECT}%2Fchild-canary"}
        self.names |= {"key": "key-canary", "template": TEMPLATE, "new": "new-canary"}

    def _fill_job(self, owner):
        box = owner.create(**CREATE)
        box.write(FILE, CONTENT)
        box.write("/tmp/moved-canary", CONTENT)
        self._serve(box, 8000, "port-canary")
        ended = box.spawn(["echo", "output-canary"])
        ended.wait()
        paused, graded = owner.create_many(2, IMAGE, job=JOB)
        paused.pause()
        assert graded.verify(None, "echo 1 >/logs/verifier/reward.txt").reward == 1
        graded.stop()
        self.ask("owner", "PUT", f"/v1/jobs/{JOB}/lease", {"ttl": 3600})
        (shell,) = self.ask("owner", "POST", f"/v1/sandboxes/{box.id}/shells", {})
        self.names |= {"id": box.id, "paused": paused.id, "graded": graded.id, "ended": ended.id}
        self.names |= {"process": box.spawn(["cat"], pty=True).id, "shell": shell["id"]}
        self.names["vm"] = boot(owner, "disk-canary").id

    def _serve(self, box, port, word):
        box.spawn(["nc", "-ll", "-p", str(port), "-e", "sh", "-c", SERVE, "-", word])
        eventually(lambda: f":{port} " in output(box, "netstat -ltn"))

    def _fill_e2b(self, owner):
        for name, public in (("private", False), ("public", True)):
            fields = {"templateID": IMAGE, "network": {"allowPublicTraffic": public}}
            self._create_through_e2b("owner", name, metadata={"a": "label-canary"}, **fields)
            self._serve(
                owner.get(self.names[name]), 8000, "open-to-all" if public else "port-canary"
            )
        box = owner.get(self.names["private"])
        box.write(FILE, CONTENT)
        box.write("/tmp/moved-canary", CONTENT)
        for tag, pty in (("tag-canary", None), ("pty-canary", {"size": {"rows": 9, "cols": 9}})):
            start = {"process": {"cmd": "sleep", "args": ["3600"]}, "tag": tag, "pty": pty}
            self._call_envd("/process.Process/Start", framed(start))
        watcher = self._call_envd("/filesystem.Filesystem/CreateWatcher", {"path": "/tmp"})
        self.names["watcher"] = json.loads(watcher)["watcherId"]
        self.ask("owner", "POST", f"/sandboxes/{box.id}/snapshots", {"name": TEMPLATE})
        self.ask("owner", "POST", "/templates/tags", {"target": TEMPLATE, "tags": ["tag-canary"]})
        (build,) = self.ask("owner", "POST", "/v3/templates", {"name": TEMPLATE})
        (offer,) = self.ask("owner", "GET", f"/templates/{TEMPLATE}/files/hash-canary")
        self.names |= {"build": build["buildID"], "upload": offer["url"].rpartition("/")[2]}
        self.names["builder"] = offer["url"].split("/")[-2]

    def _call_envd(self, path, body):
        headers = {"X-Access-Token": self.tokens["private"]}
        reply = self._exchange("POST", path, body, headers, endless=True)
        assert reply.status == 200, reply.body
        return reply.body

    def await_activity(self):
        """Until a step has ended, there is nothing that could leak."""

        def running():
            points = self.ask("owner", "GET", "/v1/activity")[0]["points"]
            return max((point["running"] for point in points), default=0)

        eventually(lambda: running() > 1, 30)

    def belongings(self):
        """All that the owner can see without changing any of it."""
        paths = ["/v1/sandboxes?all=true", "/v1/images", "/v1/functions", "/v1/projects"]
        paths += ["/v1/keys", "/v1/audit", "/v2/sandboxes", "/snapshots"]
        paths += [f"/templates/{TEMPLATE}/builds", f"/templates/{TEMPLATE}/tags"]
        for name in ("id", "paused", "graded", "vm", "private", "public"):
            paths.append(f"/v1/sandboxes/{self.names[name]}/journal")
        for name in ("id", "private"):
            paths += [f"/v1/sandboxes/{self.names[name]}/{end}" for end in ("changes", "processes")]
        seen = {path: self.ask("owner", "GET", path) for path in paths}
        jobs = self.ask("owner", "GET", "/v1/jobs?all=true")[0]["jobs"]
        seen["jobs"] = [job | {"lease": job["lease"] and job["lease"]["ttl"]} for job in jobs]
        nodes = self.ask("root", "GET", "/v1/nodes")[0]["nodes"]
        return seen | {"nodes": [(node["name"], node["state"]) for node in nodes]}

    def _ids(self):
        names = ("id", "paused", "graded", "vm", "private", "public", "build", "watcher", "upload")
        return [self.names[name].encode() for name in names]

    def private_in(self, text):
        exact = [
            *self._ids(),
            GREETING,
            *(self.keys[who][5:].encode() for who in ("owner", "root")),
        ]
        return {*re.findall(rb"\b[a-z]+-canary", text), *(one for one in exact if one in text)}

    def absent(self, text):
        """The same text, about things that never were. An id still names its node."""
        for one in self._ids():
            text = text.replace(one, one[:-8] + b"0" * 8)
        return text.replace(b"-canary", b"-absent")

    def _credentials(self, row, who):
        """The headers, the query, and the placeholders that carry them."""
        holder = {"owner": "root", "expired": "expired root"}.get(who, who) if row.root else who
        key, box = self.keys.get(holder, ""), row.names.get("id", "private")
        token = {"owner": self.tokens.get(box), "stranger": self.tokens["theirs"]}.get(who, key)
        names = {"api_key": key, "upload": self.names["upload"] if who == "owner" else key[5:]}
        headers = {"Authorization": f"Bearer {key}", "X-API-Key": key} if key else {}
        query = ""
        if row.takes == "key in the URL":
            headers = {}
        elif row.takes == "metrics token" and who == "owner":
            headers = {"Authorization": f"Bearer {self.names['metrics_token']}"}
        elif row.takes == "token" and key:
            headers |= {"X-Access-Token": token, "E2B-Traffic-Access-Token": token}
        elif row.takes == "signature" and key:
            until = int(time.time()) + (-60 if who == "expired" else 3600)
            signer = token if who == "stranger" else self.tokens[box]
            query = signed(row.route.split()[0], signer, until)
        return headers, query, names

    def send(self, row, who, rewrite=bytes):
        """Returns all that was sent, and the reply. `who` may be "nobody"."""
        headers, query, own = self._credentials(row, who)
        names = self.names | own | {name: self.names[value] for name, value in row.names.items()}

        def fill(text):
            text = text if isinstance(text, bytes) else text.encode()
            return rewrite(re.sub(rb"\{([a-z_]+)\}", lambda m: names[m[1].decode()].encode(), text))

        method, path = row.route.split()
        path = fill(path + row.query + query).decode()
        headers |= {name: fill(value).decode() for name, value in row.headers.items()}
        body = row.body and fill(json.dumps(row.body) if isinstance(row.body, dict) else row.body)
        headers["X-Request-Id"] = "access"
        reply = self._exchange(method, path, body, headers, row.endless)
        return f"{unquote(path)} {headers} ".encode() + (body or b""), reply

    def _exchange(self, method, path, body, headers, endless):
        """Of an endless answer only the first piece is read."""
        stream = isinstance(body, bytes) and body.startswith(b"\0")
        kind = "application/connect+json" if stream else "application/json"
        with Api(self.server, None) as api:
            api.send(method, path, body, {"Content-Type": kind, **headers})
            with contextlib.closing(api.connection.getresponse()) as response:
                content = response.read1() if endless else response.read()
                return Reply(response.status, response.headers, content)
