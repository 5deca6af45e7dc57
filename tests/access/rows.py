"""Every route, with a request that is aimed at the owner's things, and what each caller gets.

The owner sends them in this order, so what ends or removes a thing comes after its other uses.
"""

import dataclasses
import json
import re

from harness import oci
from harness.api import build_body

from .scene import CONTENT, CREATE, FILE, IMAGE, LAYER, PROJECT, TEMPLATE, framed

OK = "ok"


@dataclasses.dataclass
class Row:
    """`nobody`, `expired`, `stranger` and `owner` are each an error's status, or OK.

    A stranger who gets OK has looked at, or acted on, the stranger's own project.
    """

    route: str
    body: dict | bytes | None = None
    query: str = ""
    nobody: int | str = 401
    expired: int | str = 401
    stranger: int | str = 404
    owner: int | str = OK
    shows: str = (
        ""  # A pattern in the owner's answer, and in nobody else's unless it is open to all.
    )
    takes: str = "key"  # What opens it.
    root: bool = False  # The owner's keys are those of the project "default".
    endless: bool = False
    names: dict = dataclasses.field(default_factory=dict)  # Other values for placeholders.
    headers: dict = dataclasses.field(default_factory=dict)


def row(route, body=None, *, on=None, **fields):
    """`on` is the name, in the scene, of what the route's first placeholder stands for."""
    return Row(route, body, names={re.search(r"\{(\w+)", route)[1]: on} if on else {}, **fields)


def box(method, end, body=None, **fields):
    return row(f"{method} /v1/sandboxes/{{id}}{end}", body, **fields)


def own(route, body=None, **fields):
    return row(route, body, stranger=OK, **fields)


def roots(route, body=None, **fields):
    return row(route, body, stranger=403, root=True, **fields)


def public(route, **fields):
    return row(route, nobody=OK, expired=OK, stranger=OK, **fields)


def envd(route, body=None, port=49983, **fields):
    headers = {"E2b-Sandbox-Id": "{private}", "E2b-Sandbox-Port": str(port)}
    return row(route, body, **{"stranger": 401, "takes": "token", "headers": headers, **fields})


def lacking(route, body=None, shows=""):
    """dsec does not support it, and says so to whoever has a key."""
    return row(route, body, stranger=400, owner=400, shows=shows)


AT_FILE = f"?path={FILE}"
TAR = oci.layer({"a": "a"})
PROGRAM = {"code": "echo $0 ran", "language": "bash", "image": IMAGE}
GRADE = json.dumps({"command": "echo 1 >/logs/verifier/reward.txt"}).encode() + b"\n"
SEVERAL = '"running":[2-9]'  # The stranger has one.

OPEN = [
    public("GET /healthz", shows='"status":"ok"'),
    public("GET /v1/openapi.json", shows='"openapi": "3.1'),
    public("GET /"),
    public("GET /console/console.js"),
    public("GET /console/console.css"),
    public("GET /console/icon.svg"),
    row("GET /metrics", takes="metrics token", stranger=401, shows="dsec_build_info"),
]

LISTINGS = [
    own("GET /v1/sandboxes", query="?all=true", shows=IMAGE),
    own("GET /v1/sandboxes", query="?all=true&job={job}&order=newest", shows=IMAGE),
    own("GET /v1/jobs", query="?all=true", shows="job-canary"),
    own("GET /v1/jobs/{job}", shows='"running":1,"paused":1,"ended":1'),
    own("GET /v1/jobs/{job}/stats", shows='"running":1'),
    own("GET /v1/jobs/{job}/rewards", shows='"graded":1'),
    own("GET /v1/activity", shows=SEVERAL),
    own("GET /v1/stats", shows=SEVERAL),
    own("GET /v1/usage", shows="job-canary"),
    own("GET /v1/images", shows=IMAGE),
    own("GET /v1/functions", shows="function-canary"),
    own("GET /v1/projects", shows="child-canary"),
    own("GET /v1/keys", shows="key-canary"),
    own("GET /v1/me", shows=PROJECT),
    own("GET /v1/audit", shows="key-canary"),
    own("POST /v1/store/converted", {"diff_ids": [oci.digest_of(LAYER)]}, shows='"layers":1'),
    own("POST /v1/store/check", shows='"images":6'),
    own("GET /sandboxes", shows="label-canary"),
    own("GET /v2/sandboxes", shows="label-canary"),
    own("GET /templates", shows=IMAGE),
    own("GET /v2/templates", shows=IMAGE),
    own("GET /snapshots", shows=TEMPLATE),
]

SANDBOXES = [
    row("POST /v1/sandboxes", CREATE, shows="{id}"),
    row("POST /v1/sandboxes/batch", {"image": IMAGE, "count": 1}),
    box("GET", "", shows="env-canary"),
    box("GET", "", on="graded", shows="stopped"),
    box("GET", "/journal", shows=CONTENT),
    box("GET", "/journal", on="graded", shows="verify"),
    box("GET", "/stats", shows='"running":1'),
    box("GET", "/changes", shows=FILE),
    box("GET", "/events"),
    box("GET", "/ports/{port}", headers={"Connection": "Upgrade", "Upgrade": "tcp"}),
    box("POST", "/exec", {"command": "echo $A"}, shows="env-canary"),
    box("GET", "/processes", shows="output-canary"),
    box("POST", "/processes", {"command": "true"}),
    Row("GET /v1/sandboxes/{id}/processes/{process}/output", names={"process": "ended"}),
    Row("POST /v1/sandboxes/{id}/processes/{process}/wait", names={"process": "ended"}),
    box("POST", "/processes/{process}/input", b"a\n"),
    box("POST", "/processes/{process}/resize", {"rows": 9, "cols": 9}),
    box("POST", "/processes/{process}/signal", {"signal": 9}),
    box("POST", "/shells"),
    box("POST", "/shells/{shell}/run", {"command": "echo $A"}, shows="env-canary"),
    box("DELETE", "/shells/{shell}"),
    box("GET", "/files", query=AT_FILE, shows=CONTENT),
    box("GET", "/files/stat", query=AT_FILE, shows=f'"size":{len(CONTENT)}'),
    box("GET", "/directories", query="?path=/folder-canary", shows="file-canary"),
    box("GET", "/archive", query="?path=/folder-canary", shows=CONTENT),
    box("PUT", "/files", b"else", query=AT_FILE),
    box("DELETE", "/files", query=AT_FILE),
    box("POST", "/files/move", query="?path=/tmp/moved-canary&target=/moved"),
    box("PUT", "/directories", query="?path=/made"),
    box("PUT", "/archive", TAR, query="?path=/unpacked"),
    box("PUT", "/network", {"network": []}),
    box("PUT", "/deadline", {"seconds": 3000}),
    box("POST", "/pack", {"name": "packed"}),
    box("POST", "/fork"),
    box("POST", "/verify", GRADE, shows='"graded"'),
    box("POST", "/leaks", b"{}\n" + TAR),
    box("POST", "/resume", on="paused", shows='"running"'),
    box("POST", "/pause", shows='"paused"'),
    box("DELETE", "", shows='"stopped"'),
    box("GET", "/screenshot", on="vm", shows="PNG"),
    box("GET", "/console", on="vm", shows="hello"),
    box("POST", "/console", {"data": "a"}, on="vm"),
    box("POST", "/press", {"events": [{"x": 1, "y": 1}]}, on="vm"),
    box("DELETE", "", on="vm", shows='"stopped"'),
    own("POST /v1/jobs/{job}/pause", shows='"paused":[1-9]'),
    own("POST /v1/jobs/{job}/resume", shows='"running":[1-9]'),
    own("PUT /v1/jobs/{job}/lease", {"ttl": 3000}, shows='"running":[1-9]'),
    own("DELETE /v1/jobs/{job}/lease", shows='"running":[1-9]'),
    own("DELETE /v1/jobs/{job}", shows='"ended":[1-9]'),
]

CALLS = [
    row("POST /v1/calls", PROGRAM, shows="main.sh ran"),
    row("POST /v1/calls/batch", {"calls": [PROGRAM]}, shows="main.sh ran"),
    row("POST /v1/judge", PROGRAM | {"cases": [{"expected": "main.sh ran"}]}, shows="accepted"),
    row("GET /v1/functions/{function}", shows="value-canary"),
    row("POST /v1/functions/{function}/call", shows="value-canary"),
    row("DELETE /v1/functions/{function}"),
    own("PUT /v1/functions/{function}", PROGRAM | {"image": "own"}),
    *(
        row(route, {"code": "echo $0 ran", "language": "bash"}, shows="main.sh ran", **fields)
        for route, fields in (
            ("POST /run_code", {"query": "?image={name}"}),
            ("POST /run_code", {"query": "?image={name}&key={api_key}", "takes": "key in the URL"}),
            (
                "POST /fusion/{api_key}/run_code",
                {"query": "?image={name}", "takes": "key in the URL"},
            ),
        )
    ),
]

TAGGED, PTY = {"process": {"tag": "tag-canary"}}, {"process": {"tag": "pty-canary"}}
PRIVATE_PORT = {"nobody": 403, "expired": 403, "stranger": 403, "shows": "port-canary"}
ENVD = [
    envd("GET /health"),
    envd("GET /files", query=AT_FILE, shows=CONTENT),
    envd("GET /files", query=AT_FILE, shows=CONTENT, headers={"Host": "49983-{private}.localhost"}),
    envd("GET /files", query=AT_FILE, shows=CONTENT, takes="signature"),
    # Without an id, the stranger's token or signature leads to the stranger's sandbox.
    envd("GET /files", query=AT_FILE, shows=CONTENT, headers={}, stranger=404),
    envd("GET /files", query=AT_FILE, shows=CONTENT, headers={}, stranger=404, takes="signature"),
    envd("POST /files", b"else", query=AT_FILE),
    envd("POST /files", b"else", query=AT_FILE, takes="signature"),
    envd("POST /filesystem.Filesystem/Stat", {"path": FILE}, shows="FILE_TYPE_FILE"),
    envd("POST /filesystem.Filesystem/ListDir", {"path": "/folder-canary"}, shows="file-canary"),
    envd("POST /filesystem.Filesystem/MakeDir", {"path": "/made"}),
    envd("POST /filesystem.Filesystem/Move", {"source": "/tmp/moved-canary", "destination": "/b"}),
    envd("POST /filesystem.Filesystem/Remove", {"path": FILE}),
    envd("POST /filesystem.Filesystem/WatchDir", framed({"path": "/"}), endless=True),
    envd("POST /filesystem.Filesystem/CreateWatcher", {"path": "/"}),
    envd("POST /filesystem.Filesystem/GetWatcherEvents", {"watcherId": "{watcher}"}),
    envd("POST /filesystem.Filesystem/RemoveWatcher", {"watcherId": "{watcher}"}),
    envd("POST /process.Process/List", b"{}", shows="tag-canary"),
    envd("POST /process.Process/Start", framed({"process": {"cmd": "true"}}), shows="status 0"),
    envd("POST /process.Process/Connect", framed(TAGGED), endless=True, shows="pid"),
    envd("POST /process.Process/SendInput", TAGGED | {"input": {"stdin": "YQ=="}}),
    envd("POST /process.Process/StreamInput", framed({"start": TAGGED})),
    envd("POST /process.Process/CloseStdin", TAGGED),
    envd("POST /process.Process/Update", PTY | {"pty": {"size": {"rows": 8, "cols": 8}}}),
    envd("POST /process.Process/SendSignal", TAGGED | {"signal": "SIGNAL_SIGKILL"}),
    envd("GET /any", port=8000, **PRIVATE_PORT),
    envd("GET /any", headers={"Host": "8000-{private}.localhost"}, **PRIVATE_PORT),
    public("GET /any", headers={"Host": "8000-{public}.localhost"}, shows="open-to-all"),
    # The interpreter is never public. The owner gets as far as finding no Python.
    envd(
        "POST /execute", headers={"Host": "49999-{private}.localhost"}, owner=400, shows="python3"
    ),
    Row(
        "POST /execute",
        headers={"Host": "49999-{public}.localhost"},
        takes="token",
        names={"id": "public"},
        stranger=401,
        owner=400,
        shows="python3",
    ),
]

TEMPLATES = [
    row("POST /sandboxes/{id}/snapshots", on="private"),
    row("GET /templates/aliases/{name}"),
    row("GET /templates/{id}", on="template", shows="{build}"),
    row("GET /v2/templates/{id}", on="template", shows="{build}"),
    row("GET /templates/{id}/builds", on="template", shows="{build}"),
    row("GET /templates/{id}/tags", on="template", shows="tag-canary"),
    row("GET /templates/{id}/files/{hash}", on="template", shows="/uploads/"),
    row(
        "PUT /templates/uploads/{builder}/{upload}",
        TAR,
        takes="URL",
        nobody=403,
        expired=403,
        stranger=403,
    ),
    # A node cannot tell a build of another project from one that it has forgotten.
    own("GET /templates/{id}/builds/{build}/status", on="template", shows="waiting"),
    row(
        "POST /v2/templates/{id}/builds/{build}", {"fromImage": IMAGE}, on="template", stranger=500
    ),
    row("POST /templates/tags", {"target": TEMPLATE, "tags": ["more"]}),
    row("DELETE /templates/tags", {"name": TEMPLATE, "tags": ["tag-canary"]}),
    row("DELETE /templates/{id}", on="template"),
    own("POST /v2/templates", {"name": TEMPLATE}),
    own("POST /v3/templates", {"name": TEMPLATE}),
    row("PATCH /templates/{id}", on="name", stranger=400, owner=400),
    row("PATCH /v2/templates/{id}", on="name", stranger=400, owner=400),
    *(lacking(f"GET /{top}") for top in ("default-templates", "volumes", "secrets", "unstable")),
]

CONTROL = [
    one
    for start, on in (("/sandboxes", "private"), ("/v2/sandboxes", "public"))
    for one in (
        row(f"POST {start}", {"templateID": IMAGE}, shows="envdAccessToken"),
        row(f"GET {start}/{{id}}", on=on, shows="label-canary"),
        row(f"GET {start}/{{id}}/metrics", on=on, shows="memUsed"),
        row(f"POST {start}/{{id}}/created", on=on, shows="envdAccessToken"),
        row(f"POST {start}/{{id}}/connect", on=on, shows="envdAccessToken"),
        row(f"POST {start}/{{id}}/timeout", {"timeout": 3000}, on=on),
        row(f"PUT {start}/{{id}}/network", on=on),
        row(f"POST {start}/{{id}}/fork", on=on, shows="envdAccessToken"),
        row(f"POST {start}/{{id}}/pause", on=on),
        row(f"POST {start}/{{id}}/resume", on=on, shows="envdAccessToken"),
        row(f"DELETE {start}/{{id}}", on=on),
    )
]

IMAGES = [
    row("GET /v1/images/{name}", shows="sha256"),
    row("POST /v1/images/{name}/prefetch"),
    row(
        "POST /v1/images/{name}/build",
        build_body({}, f"FROM {IMAGE}\nENV A=1"),
        on="new",
        shows='"digest"',
    ),
    row("DELETE /v1/images/{name}", on="layer"),
    own("PUT /v1/images/{name}", TAR),
    roots("GET /v1/store", shows="cache_bytes"),
    roots("POST /v1/store/gc", {"dry_run": True}, shows="collected"),
]

ADMINISTRATION = [
    row("GET /v1/projects/{project}", shows="quota"),
    row("POST /v1/projects", {"name": f"{PROJECT}/made"}),
    row("PUT /v1/projects/{project}/quota", {"sandboxes": 1}, on="child"),
    row("DELETE /v1/projects/{project}", on="child"),
    row("GET /v1/keys", query="?project={project}", shows="key-canary"),
    row("POST /v1/keys", {"name": "made", "project": PROJECT}, shows="dsec_"),
    row("DELETE /v1/keys/{key}", query="?project={project}"),
    roots("GET /v1/nodes", shows="{node}"),
    # Only a lost node can be removed.
    roots("DELETE /v1/nodes/{node}", owner=409, shows="lost"),
    roots("PUT /v1/nodes/{node}/drain", shows="draining"),
    roots("DELETE /v1/nodes/{node}/drain", shows="ready"),
]

# What gateways and nodes ask each other, which no key opens. The rows above use them all.
BETWEEN_PEERS = [
    row(route, root=True, owner=404)
    for route in (
        "POST /node/prompt",
        "POST /node/create",
        "GET /e2b/passed/v2/sandboxes",
        "POST /e2b/plan/sandboxes",
        "GET /e2b/list/sandboxes",
        "GET /e2b/signer/GET",
    )
]

ROWS = [
    *OPEN,
    *LISTINGS,
    *SANDBOXES,
    *CALLS,
    *ENVD,
    *TEMPLATES,
    *CONTROL,
    *IMAGES,
    *ADMINISTRATION,
    *BETWEEN_PEERS,
]
