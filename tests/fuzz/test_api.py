"""Schemathesis makes requests from the OpenAPI document, valid and not, for a real server.

Each answer must match the document, and none may be a fault of the platform.
"""

import copy
import json
import urllib.parse
from random import Random

import hypothesis
import pytest
from hypothesis import strategies

from harness import ROOT, Server, scaled
from harness.api import Api, build_body
from harness.checked_api import CheckedApi
from harness.lan import Lan

DOCUMENT = json.loads((ROOT / "src/api/native/openapi.json").read_text())
OPERATIONS = CheckedApi(None, DOCUMENT).operations
SETTINGS = """
[sandbox]
ready_timeout = 0.1
[node]
max_stall_share = 1
[cpu]
max_load = 0
[call]
image = "busybox"
[languages.plain]
file = "main.sh"
run = ["sh", "main.sh"]
"""
TAR = build_body({}, "FROM busybox\nENV A=1").partition(b"\n")[2]
# Their bodies are a line of JSON and then a tar, which the document can say only in words.
HEADED = {"verifySandbox": "VerifySpec", "buildImage": "BuildSpec"}
MUST_SUCCEED = {"createSandbox", "exec", "call", "inspectImage", "stat"}
# Chance would never find these, and so would never get past the first check.
PLAUSIBLE = {
    "image": ["busybox"],
    "layers": [[], ["spare"]],
    "language": ["plain"],
    "code": ["cat"],
    "command": ["echo a"],
    "cwd": ["/tmp"],
    "user": ["nobody"],
    "path": ["/tmp", "/etc/group", "/tmp/new", "/proc/self", "/dev/null"],
    "network": [[], ["example.org:443"]],
    "name": ["made", "team/made"],
    "signal": [2, 18, 19],
    "rows": [1, 65535],
    "cols": [1, 65535],
    "dockerfile": ["Dockerfile"],
}


def with_described_bodies(document):
    document = copy.deepcopy(document)
    del document["security"]  # Or many requests would be spent on wrong keys.
    for name, (_, _, operation) in CheckedApi(None, document).operations.items():
        content = operation.get("requestBody", {}).get("content", {})
        if name in HEADED:
            content["application/json"] = {
                "schema": {"$ref": f"#/components/schemas/{HEADED[name]}"}
            }
        for kind in set(content) - {"application/json"}:
            del content[kind]
        if not content:
            operation.pop("requestBody", None)
    return document


@pytest.fixture(scope="module")
def schema():
    import schemathesis  # The virtual machine collects this file, and lacks it.

    return schemathesis.openapi.from_dict(with_described_bodies(DOCUMENT))


@pytest.fixture(scope="module")
def server(busybox_archive):
    """In a namespace with no route out, since requests name hosts of every kind."""
    with Lan(), Server(SETTINGS) as running:
        with running.client() as client:
            client.images.import_(busybox_archive, "busybox")
        yield running


@pytest.fixture
def call(server, operation_id):
    """Its `names` are things that exist, for the parameters of the operation's path."""
    with Api(server) as api:
        call = CheckedApi(api, DOCUMENT)

        def make(method, path, body=None):
            return api.call(method, path.format(**names), body).json()

        names = call.names = {"job": "job", "project": "team", "key": "key", "port": 80}
        names |= {"name": "spare", "function": "f:1"}
        names["node"] = make("GET", "/v1/nodes")["nodes"][0]["name"]
        if api.call("GET", "/v1/images/spare").status == 404:
            api.call("PUT", "/v1/images/spare", TAR)
        make("PUT", "/v1/functions/f:1", {"code": "cat", "language": "plain"})
        make("POST", "/v1/projects", {"name": "team"})
        make("POST", "/v1/keys", {"name": "key"})
        names["id"] = make("POST", "/v1/sandboxes", {"image": "busybox", "job": "job"})["id"]
        waited_for = operation_id in ("wait", "followOutput")
        process = {"command": "echo a" if waited_for else "cat", "pty": {}}
        names["process"] = make("POST", "/v1/sandboxes/{id}/processes", process)["id"]
        names["shell"] = make("POST", "/v1/sandboxes/{id}/shells", {})["id"]
        yield call
        make("DELETE", "/v1/nodes/{node}/drain")
        for sandbox in make("GET", "/v1/sandboxes")["sandboxes"]:
            make("DELETE", f"/v1/sandboxes/{sandbox['id']}")


def make_plausible(members, random):
    if not isinstance(members, dict):
        return
    # Among many arbitrary members one is always refused, which hides the others.
    optional = sorted(members.keys() - {"image", "command", "code", "cases", "path"})
    for name in random.sample(optional, max(0, len(optional) - 3)):
        del members[name]
    if "code" in members:
        members.setdefault("language", "plain")
    for name in sorted(PLAUSIBLE.keys() & members.keys()):
        if random.random() < 0.85:
            members[name] = random.choice(PLAUSIBLE[name])
    for inner in members["calls"] if isinstance(members.get("calls"), list) else []:
        make_plausible(inner, random)


def make_cheap(body):
    """Leaves out what is valid and only takes long: machines, crowds and waiting."""
    if not isinstance(body, dict):
        return
    if body.get("backend") in ("microvm", "vm"):
        body["backend"] = "container"
    if isinstance(body.get("count"), int | float) and 2 < body["count"] <= 32768:
        body["count"] = 2
    if "ready" in body or body.get("ports"):
        body["ready_timeout"] = 0.1
    for inner in body["calls"] if isinstance(body.get("calls"), list) else []:
        make_cheap(inner)


def request_for(case, operation_id, call, random):
    for name in sorted(case.path_parameters):
        if random.random() < 0.85:
            case.path_parameters[name] = urllib.parse.quote(str(call.names[name]))
    make_plausible(case.query, random)
    make_plausible(case.body, random)
    make_cheap(case.body)
    request = case.as_transport_kwargs(call.url, call.api.headers)
    content = OPERATIONS[operation_id][2].get("requestBody", {}).get("content", {})
    if content and "application/json" not in content:
        head = json.dumps(request.pop("json", {})).encode() + b"\n"
        tar = random.choice([TAR, TAR, TAR[:700], b"", random.randbytes(600)])
        request["data"] = head + tar if operation_id in (*HEADED, "findLeaks") else tar
    return request


def check_answer(case, response, operation_id, call):
    from schemathesis import checks

    assert response.status_code < 500, response.text
    described = ("status_code", "content_type", "response_headers", "response_schema")
    case.validate_response(response, [getattr(checks, f"{name}_conformance") for name in described])
    if response.headers.get("Content-Type") == "application/x-ndjson":
        content = OPERATIONS[operation_id][2]["responses"]["200"]["content"]
        for line in map(json.loads, response.content.splitlines()):
            call.check(line, content["application/x-ndjson"]["schema"])
            assert line.get("error", {}).get("fault") != "platform", line


@pytest.mark.parametrize("examples", [6, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("operation_id", OPERATIONS)
def test_no_request_is_the_platforms_fault(schema, server, call, operation_id, examples):
    import requests
    from schemathesis import GenerationMode

    method, path, _ = OPERATIONS[operation_id]
    operation = schema[path][method]
    valid = operation.as_strategy(GenerationMode.POSITIVE)
    call.url = server.url

    @hypothesis.seed(operation_id)
    @hypothesis.settings(
        max_examples=examples,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(
        valid | operation.as_strategy(GenerationMode.NEGATIVE), strategies.integers(0, 2**32)
    )
    def draw(case, seed):
        drawn.append((case, seed))

    # Requests change the server, so they are sent outside Hypothesis, which would repeat them.
    drawn = []
    draw()
    statuses = []
    with requests.Session() as session:
        session.trust_env = False
        for case, seed in drawn:
            request = request_for(case, operation_id, call, Random(seed))
            print(str({**request, "headers": None})[:2000].encode(errors="backslashreplace"))
            response = session.request(**request, timeout=scaled(60))
            check_answer(case, response, operation_id, call)
            statuses.append(response.status_code)
    print(operation_id, "was answered with", statuses)
    # Or the requests no longer get past the first checks.
    assert min(statuses) < 300 or operation_id not in MUST_SUCCEED
