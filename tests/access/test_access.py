"""Every route of every dialect, without a key, with an expired one, and with another project's."""

import contextlib
import http.client
import re

import pytest

from boot_sector import echo_disk
from harness import Server
from harness.cluster import Cluster, toml

from . import sources
from .rows import OK, ROWS
from .scene import SETTINGS, Scene


def test_every_route_has_a_row():
    routes = {row.route for row in ROWS}
    for find in (sources.documented, sources.tabled, sources.procedures):
        assert find() and find() - routes == set(), "add these to rows.py"
    paths = [route.split()[1] + "/" for route in routes]
    unused = {piece for piece in sources.pieces() if not any(piece in path for path in paths)}
    assert sources.pieces() and unused == set(), "add rows that use these to rows.py"


@pytest.fixture(scope="module")
def scenes(busybox_archive, tmp_path_factory):
    """Both at once, so that they wait together for a step of activity."""
    folder = tmp_path_factory.mktemp("access")
    disk = echo_disk(folder / "echo.raw")
    with contextlib.ExitStack() as stack:
        alone = stack.enter_context(Server(toml(SETTINGS)))
        cluster = stack.enter_context(Cluster(nodes=2, gateways=1, settings=SETTINGS))
        fronts = {"serve": alone, "gateway": cluster.gateways[0]}
        yield {
            name: Scene(front, busybox_archive, disk, folder / name)
            for name, front in fronts.items()
        }


def outcome_of(reply):
    if reply.status >= 300:
        return reply.status
    error = re.search(rb'"error":\{"code":"(\w+)"', reply.body)
    # A stream that has begun has its error in a line.
    return {b"not_found": 404}.get(error[1], error[1]) if error else OK


def complaints(scene, row, who):
    try:
        sent, reply = scene.send(row, who)
    except (OSError, http.client.HTTPException) as error:
        log = scene.server.log()[-2000:]
        raise AssertionError(f"{row.route}: {who} got no answer\n{log}") from error
    answer = f"{reply.headers}".encode() + reply.body
    if outcome_of(reply) != getattr(row, who):
        yield f"got {outcome_of(reply)}, not {getattr(row, who)}: {reply.body[:300]}"
    pattern = re.sub(r"\{(\w+)\}", lambda name: scene.names[name[1]], row.shows).encode()
    entitled = who == "owner" or row.nobody == OK
    if pattern and bool(re.search(pattern, reply.body)) != entitled:
        yield f"should {'' if entitled else 'not '}see {row.shows}: {reply.body[:300]}"
    if who == "owner":
        return
    if leaked := scene.private_in(answer) - scene.private_in(sent):
        yield f"learned {leaked}"
    if row.takes.startswith("key") and outcome_of(reply) != OK:
        if who == "expired" and b"has expired" not in reply.body:
            yield f"was refused for another reason: {reply.body}"
        _, other = scene.send(row, who, scene.absent)
        if (other.status, other.body) != (reply.status, scene.absent(reply.body)):
            yield f"can tell that it exists: {reply.body[:300]}, but {other.body[:300]}"


def sweep(scene, rows, callers):
    return [
        f"{row.route}{row.query}: {who} {complaint}"
        for row in rows
        for who in callers
        for complaint in complaints(scene, row, who)
    ]


@pytest.mark.parametrize("front", ["serve", "gateway"])
def test_only_the_owner_gets_through(scenes, front):
    scene = scenes[front]
    scene.await_activity()
    before = scene.belongings()
    # Last come those by which the stranger may make things under the owner's names.
    rows = sorted(ROWS, key=lambda row: row.stranger == OK and not row.route.startswith("GET"))
    wrong = sweep(scene, rows, ["nobody", "expired", "stranger"])
    after = scene.belongings()
    # The same requests work for the owner, so none was refused for being wrong.
    wrong += sweep(scene, ROWS, ["owner"])
    assert not wrong, "\n".join(wrong)
    assert after == before
