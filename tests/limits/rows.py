"""The limits of docs/limits.md, each with a request of any size."""

import dataclasses
import json
import tarfile
from collections.abc import Callable

from harness.api import build_body
from harness.builds import tar_of

KIB, MIB = 1 << 10, 1 << 20
BOX = "/v1/sandboxes/{box}"


@dataclasses.dataclass
class Limit:
    """`request(n)` gives a method, a path, and perhaps a body and headers."""

    name: str
    most: int
    request: Callable
    words: str = ""  # That name the limit; by default its figure.
    far: int = 0  # By default 20 times the limit.
    cheap: bool = True  # Whether a request at the limit is.


def text(n):
    return "a" * n


def words(n, pattern="w{}"):
    return [pattern.format(i) for i in range(n)]


def pairs(n):
    return dict.fromkeys(words(n), "")


def path(n):
    return ("/" + text(199)) * ((n - 2) // 200) + "/" + text((n - 2) % 200 + 1)


def host(n):
    return (text(49) + ".") * ((n - 1) // 50) + text((n - 1) % 50 + 1)


def environment(n):
    """Of n bytes in all."""
    sizes = [64 * KIB] * (n // (64 * KIB) - 1) + [64 * KIB + n % (64 * KIB)]
    return {f"V{i:04}": text(size - 5) for i, size in enumerate(sizes)}


def create(**fields):
    return "POST", "/v1/sandboxes", {"image": "busybox", **fields}


def run(**fields):
    return "POST", f"{BOX}/exec", {"command": ["true"], **fields}


def call(route="/v1/calls", method="POST", **fields):
    return method, route, {"code": "", "language": "sh", "image": "busybox", **fields}


def verify(**fields):
    return "POST", f"{BOX}/verify", json.dumps({"command": "true", **fields}).encode() + b"\n"


def build(dockerfile):
    return "POST", "/v1/images/built/build", build_body({}, dockerfile)


def dockerfile_of(n):
    return "FROM busybox\n#".ljust(n, "a")


def nested(n):
    return "FROM busybox\nENV A=" + "${B:-" * n + "x" + "}" * n


def doubling(n):
    return "FROM busybox\nENV A=aaaaaaaa\n" + "ENV A=$A$A\n" * n


def import_(entries=None, name="made", query=""):
    return "PUT", f"/v1/images/{name}{query}", tar_of(entries or {"file": b""})


def link(target):
    return {"type": tarfile.SYMTYPE, "linkname": target}


def chain(n):
    """A file that is reached through n links."""
    links = {f"l{i}": link(f"l{i + 1}") for i in range(n)}
    return {f"l{n}": {"type": tarfile.DIRTYPE}, **links, "l0/file": b""}


def values(n):
    """What stands in a string, or between empty brackets, is no value."""
    head = b'{"code": "", "language": "sh", "x": ["\\\\\\",\\\\\\\\", [ ], {}'
    return "POST", "/run_code?image=busybox", head + b",0" * (n - 6) + b"]}"


def depth(n):
    head = b'{"code": "", "language": "sh", "x": '
    return "POST", "/run_code?image=busybox", head + b"[" * (n - 1) + b"]" * (n - 1) + b"}"


def head(n):
    return "GET", "/v1/me", None, {"X-Long": text(n - 256)}


def rpc(method, message):
    body = json.dumps(message).encode()
    framed = b"\0" + len(body).to_bytes(4, "big") + body
    return "POST", method, framed, {"Content-Type": "application/connect+json"}


def form(n):
    part = f'Content-Disposition: form-data; name="file"; filename="/f"\r\nX: {text(n)}'
    body = f"--b\r\n{part}\r\n\r\ndata\r\n--b--\r\n".encode()
    return "POST", "/files", body, {"Content-Type": "multipart/form-data; boundary=b"}


def recipe(**fields):
    return "POST", "/v2/templates/t/builds/{build}", {"fromImage": "busybox", **fields}


def steps(n, command="true"):
    return [{"type": "RUN", "args": [command]}] * n


CASE = {"expected": ""}

LIMITS = [
    # Requests
    Limit("headers", 64, lambda n: head(n * KIB), "64 KiB"),
    Limit("JSON values", 1_000_000, values, far=30_000_000),
    Limit("JSON depth", 64, depth, "max_json_depth", far=10_000_000),
    Limit("op_id", 128, lambda n: run(op_id=text(n))),
    Limit("page", 10_000, lambda n: ("GET", f"/v1/sandboxes?limit={n}"), far=10**30),
    # Sandboxes
    Limit("labels", 64, lambda n: create(labels=pairs(n)), far=100_000),
    Limit("label name", 256, lambda n: create(labels={text(n): ""}), far=10 * MIB),
    Limit("label value", 4096, lambda n: create(labels={"a": text(n)}), far=10 * MIB),
    Limit("job", 256, lambda n: create(job=text(n))),
    Limit("variables", 4096, lambda n: run(env=pairs(n))),
    Limit("secrets", 4096, lambda n: create(secrets=pairs(n))),
    Limit("variable", 128 * KIB - 2, lambda n: run(env={"A": text(n - 1)})),
    Limit("environment", MIB, lambda n: run(env=environment(n))),
    Limit("argument", 128 * KIB - 1, lambda n: run(command=["true", text(n)]), "128 KiB"),
    Limit("cwd", 4095, lambda n: run(cwd="/" * n)),
    Limit("user", 256, lambda n: run(user=text(n)), cheap=False),
    Limit("path", 4095, lambda n: ("GET", f"{BOX}/files/stat?path={'/' * n}"), far=60_000),
    Limit("terminal", 65_535, lambda n: run(pty={"rows": n})),
    Limit("max_output", 16 * MIB, lambda n: run(max_output=n), "max_output_mb", far=1 << 62),
    Limit("layers named", 1000, lambda n: create(layers=["busybox"] * n), far=500_000),
    Limit("rules", 1000, lambda n: create(network=words(n, "w{}.example.org")), far=200_000),
    Limit("host in a rule", 253, lambda n: create(network=[host(n)])),
    Limit("forks", 1000, lambda n: ("POST", f"{BOX}/fork", {"count": n}), cheap=False),
    Limit(
        "batch",
        32_768,
        lambda n: ("POST", "/v1/sandboxes/batch", {"image": "busybox", "count": n}),
        far=1 << 62,
        cheap=False,
    ),
    # Grading
    Limit("take", 1000, lambda n: verify(take=words(n, "/{}"))),
    Limit("protect", 1000, lambda n: verify(protect=words(n, "/{}"))),
    Limit("path taken", 4095, lambda n: verify(take=[path(n)])),
    Limit("ports", 64, lambda n: verify(mode="black_box", ports=[*range(2000, 2000 + n)])),
    Limit("hook", 1024, lambda n: verify(hooks=[("a/" * n)[: n - 1] + "a"]), far=MIB),
    Limit("hooks", 64 * KIB, lambda n: verify(hooks=["a"] * n), far=500_000),
    Limit("toolkits", 1000, lambda n: verify(layers=["busybox"] * n)),
    # Calls
    Limit("call's variables", 4096, lambda n: call(env=pairs(n))),
    Limit("call's environment", MIB, lambda n: call(env=environment(n))),
    Limit("call's path", 4095, lambda n: call(fetch=[path(n)])),
    Limit("call's layers", 1000, lambda n: call(layers=["busybox"] * n)),
    Limit("call's timeout", 86_400, lambda n: call(timeout=n)),
    Limit("calls", 10_000, lambda n: ("POST", "/v1/calls/batch", {"calls": [{}] * n}), cheap=False),
    Limit("cases", 10_000, lambda n: call("/v1/judge", cases=[CASE] * n), cheap=False),
    Limit("function's name", 128, lambda n: call(f"/v1/functions/{text(n)}:1", "PUT")),
    Limit(
        "function",
        8,
        lambda n: call("/v1/functions/big:1", "PUT", code=text(n * MIB - KIB)),
        "8 MiB",
        far=24,
    ),
    # Images
    Limit("image's name", 255, lambda n: import_(name=text(n))),
    Limit("tag", 128, lambda n: import_(name=f"a:{text(n)}")),
    Limit("file's name", 255, lambda n: import_({text(n): b""})),
    Limit("link's target", 4095, lambda n: import_({"a": link(text(n))})),
    Limit("folders deep", 2048, lambda n: import_({"a/" * n + "f": b""})),
    Limit("links followed", 40, lambda n: import_(chain(n))),
    Limit(
        "xattr",
        65_535,
        lambda n: import_({"a": {"pax_headers": {"SCHILY.xattr.user.a": text(n)}}}),
        far=500_000,
    ),
    Limit("at", 4095, lambda n: import_(query=f"?at={path(n)}"), far=60_000),
    Limit("added variable", 255, lambda n: import_(query=f"?env={text(n)}%3D1")),
    Limit(
        "diff_ids",
        1000,
        lambda n: ("POST", "/v1/store/converted", {"diff_ids": ["sha256:" + "0" * 64] * n}),
    ),
    # Dockerfiles
    Limit("Dockerfile", 4 * MIB, lambda n: build(dockerfile_of(n)), "4 MiB", far=40 * MIB),
    Limit("stages", 1000, lambda n: build("FROM busybox\n" * n)),
    Limit("nested variables", 32, lambda n: build(nested(n)), far=100_000),
    Limit("expansion", 22, lambda n: build(doubling(n)), "64 MiB", cheap=False),
    # Projects
    Limit("project's name", 63, lambda n: ("POST", "/v1/projects", {"name": text(n)})),
    Limit("key's name", 63, lambda n: ("POST", "/v1/keys", {"name": text(n)})),
    Limit("quota", 10**9, lambda n: ("PUT", "/v1/projects/default/quota", {"cpus": n}), "1e9"),
    Limit(
        "key's life", 10**10, lambda n: ("POST", "/v1/keys", {"name": "k", "expires_in": n}), "1e10"
    ),
    # E2B's API
    Limit(
        "E2B tag",
        75,
        lambda n: rpc("/process.Process/Start", {"process": {"cmd": "true"}, "tag": text(n)}),
    ),
    Limit("E2B part's headers", 32, lambda n: form(n * KIB - 256), "32 KiB", far=10_000),
    Limit("E2B tags", 100, lambda n: ("POST", "/v3/templates", {"name": "t", "tags": words(n)})),
    Limit("E2B hash", 128, lambda n: ("GET", f"/templates/t/files/{text(n)}")),
    Limit("E2B steps", 1000, lambda n: recipe(steps=steps(n)), cheap=False),
    Limit("E2B steps' text", MIB, lambda n: recipe(steps=steps(1, text(n))), "1 MiB", cheap=False),
    Limit("E2B start", 8 * KIB, lambda n: recipe(startCmd=text(n)), "8 KiB", cheap=False),
]
