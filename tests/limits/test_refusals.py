"""Each limit admits what is at it, and refuses more by name, under caps on memory and time."""

import re

import pytest

from harness import Server, within
from harness.api import Api

from .rows import LIMITS, MIB, build, text
from .watch import cap_memory, peak_within

SETTINGS = """
[node]
max_stall_share = 1
[languages.sh]
file = "main.sh"
run = ["sh", "main.sh"]
"""


class Capped:
    """A server with a sandbox that both dialects know."""

    def __init__(self, server):
        self.server = server
        with Api(server) as api:
            keyed = {"X-API-Key": server.api_key}
            wish = {"templateID": "busybox", "timeout": 3600}
            made = api.call("POST", "/sandboxes", wish, keyed).json()
        self.box = made["sandboxID"]
        self.envd = {"E2b-Sandbox-Id": self.box, "X-Access-Token": made["envdAccessToken"]}

    def ask(self, method, path, body=None, headers=()):
        """The whole of the answer, which in every dialect names the fault if there is one."""
        headers = {"X-API-Key": self.server.api_key, **dict(headers)}
        if path.startswith(("/process.", "/files")):
            headers |= self.envd
        with Api(self.server) as api:
            if "{build}" in path or "/templates/t/files/" in path:
                build = api.call("POST", "/v3/templates", {"name": "t"}, headers).json()
                path = path.replace("{build}", build["buildID"])
            reply = api.call(method, path.replace("{box}", self.box), body, headers)
        return reply.status, reply.body.decode(errors="replace")


def fault_in(answer):
    found = re.search(r'"fault":"(\w+)"|(\w{6,8}) fault, request', answer)
    return found and (found[1] or found[2])


@pytest.fixture(scope="module")
def capped(busybox_archive):
    with Server(SETTINGS) as server:
        with server.client() as client:
            client.images.import_(busybox_archive, "busybox")
        cap_memory(server, 1024)
        yield Capped(server)


@pytest.mark.parametrize("limit", LIMITS, ids=lambda limit: limit.name)
def test_a_limit_is_exact_and_its_refusal_names_it(capped, limit):
    if limit.cheap:
        status, answer = capped.ask(*limit.request(limit.most))
        assert (status < 300, fault_in(answer)) == (True, None), answer[-500:]
    for size in (limit.most + 1, limit.far or 20 * limit.most):
        request = limit.request(size)
        with peak_within(capped.server, 256), within(20):
            _, answer = capped.ask(*request)
        assert fault_in(answer) == "caller", answer[-500:]
        assert (limit.words or str(limit.most)) in answer.rpartition("request")[0]
        assert len(answer) < 4096


def test_a_batch_does_not_multiply_a_large_request(capped):
    batch = {"image": "absent", "count": 128, "start": text(16 * MIB)}
    with peak_within(capped.server, 256):
        _, answer = capped.ask("POST", "/v1/sandboxes/batch", batch)
    assert "not_found" in answer


def test_a_dockerfile_may_name_as_many_images_as_it_has_room_for(capped):
    copies = "".join(f"COPY --from=image{i:06} a b\n" for i in range(140_000))
    with within(10):
        _, answer = capped.ask(*build("FROM busybox\n" + copies))
    assert "line 2" in answer
