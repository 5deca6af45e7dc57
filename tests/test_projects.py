"""Projects, their keys and quotas, the audit log, and draining."""

import contextlib
import http.client
import secrets
import time
from urllib.parse import urlsplit

import pytest

import dsec
from harness import Relay, eventually, output, scaled
from harness.tenants import Tenants

pytest_plugins = ["harness.clients"]

SMALL = {"cpus": 0.25, "memory_mb": 64}


def raises(kind, call, *args, **options):
    try:
        call(*args, **options)
    except kind:
        return True
    return False


def test_a_tour(either):
    top = f"t{secrets.token_hex(6)}"
    made = either.projects.create(top, sandboxes=10, cpus=2.5)
    assert (made.parent, made.quota) == ("default", dsec.Quota(sandboxes=10, cpus=2.5))
    assert made.usage == dsec.Usage(0, 0, 0)
    assert made == either.projects.get(top) == either.projects.create(top, sandboxes=10, cpus=2.5)
    assert either.projects.set_quota(top, memory_mb=512).quota == dsec.Quota(memory_mb=512)
    assert either.projects.list()[0].parent is None

    key = either.keys.create("ci", project=top, expires_in=600)
    assert (key.role, key.project, key.key[:5]) == ("user", top, "dsec_")
    assert key.expires_at - key.created_at == pytest.approx(600, abs=5)
    assert key.key not in repr(key)
    assert [one.name for one in either.keys.list(top)] == ["ci"]
    assert (either.me().project, either.me().role) == ("default", "admin")
    assert either.nodes.list()[0].max_sandboxes > 0

    either.keys.revoke("ci", project=top)
    assert raises(dsec.NotFoundError, either.keys.revoke, "ci", project=top)
    either.projects.remove(top)
    assert raises(dsec.NotFoundError, either.projects.remove, top)
    assert either.audit()[-1].action == "project.remove"


def test_projects_nest_and_an_admin_manages_only_what_is_beneath(tenants):
    top, other = tenants.project(), tenants.project()
    admin = tenants.connect(tenants.key(top))
    chain = [top + "/a" * depth for depth in range(8)]
    assert [admin.projects.create(name).parent for name in chain[1:]] == chain[:-1]
    assert [project.name for project in admin.projects.list()] == chain
    deep = tenants.connect(admin.keys.create("deep", project=chain[-1]))
    assert (deep.me().project, [one.name for one in deep.projects.list()]) == (
        chain[-1],
        chain[-1:],
    )
    assert {key.project for key in admin.keys.list()} == {top, chain[-1]}

    lookalike = tenants.root.projects.create(top + "x").name
    for outside in (other, lookalike, "default"):
        for call in (admin.projects.get, admin.projects.remove, admin.keys.list):
            assert raises(dsec.NotFoundError, call, outside), (call, outside)
        assert raises(dsec.NotFoundError, admin.projects.set_quota, outside)
        assert raises(dsec.NotFoundError, admin.keys.create, "k", project=outside)
    for name in (other + "/a", "t" + secrets.token_hex(6), top + "/absent/a"):
        assert raises((dsec.NotFoundError, dsec.PermissionDeniedError), admin.projects.create, name)
    assert raises(dsec.AlreadyExistsError, admin.projects.create, chain[1], sandboxes=1)


def test_bad_names_and_values_are_refused(tenants):
    root, top = tenants.root, tenants.project()
    for name in ("", "A", "-a", "a b", "a" * 64, f"{top}/", f"/{top}", f"{top}//a", f"{top}/.."):
        assert raises(dsec.InvalidArgumentError, root.projects.create, name), name
    for quota in ({"sandboxes": -1}, {"sandboxes": 1.5}, {"cpus": "1"}, {"memory_mb": -1}):
        assert raises(dsec.InvalidArgumentError, root.projects.set_quota, top, **quota), quota
    for options in ({"role": "owner"}, {"expires_in": -1}, {"expires_in": 0}, {"project": ""}):
        options = {"project": top, **options}
        assert raises(dsec.InvalidArgumentError, root.keys.create, "k", **options), options
    assert raises(dsec.InvalidArgumentError, root.keys.create, "", project=top)
    assert raises(dsec.CallerError, root.projects.remove, "default")
    assert raises(dsec.CallerError, root.keys.revoke, "admin")


@pytest.mark.parametrize("relation", ["parent", "child"])
def test_a_project_sees_nothing_of_another(tenants, relation):
    first = tenants.project()
    second = tenants.project(first)
    owner, stranger = map(
        tenants.admin, (second, first) if relation == "parent" else (first, second)
    )
    box = owner.create("busybox", job="j", op_id="same")
    box.write("/secret", "mine")
    box.pack_diff("private")
    owner.functions.register("f:v1", "mine", image="busybox")

    owner.create("busybox", job="j").stop()
    assert (stranger.list(include_ended=True), stranger.jobs(include_ended=True)) == ([], [])
    assert (stranger.job("j").rewards().ungraded, stranger.job("j").info().ended) == (0, 0)
    assert (stranger.stats().running, stranger.job("j").stats().running) == (0, 0)
    assert [image.name for image in stranger.images.list()] == ["busybox:latest"]
    assert stranger.functions.list() == []
    stolen = dsec.Sandbox(dsec.AsyncSandbox(stranger._twin._api, box._twin._fields))
    for call, *args in (
        (stranger.get, box.id),
        (stolen.exec, "true"),
        (stolen.changes,),
        (stolen.read, "/secret"),
        (stolen.journal,),
        (stolen.events,),
        (stolen.stats,),
        (stolen.pause,),
        (stolen.fork,),
        (stolen.connect, 80),
        (stolen.pack_diff, "loot"),
        (stranger.create, "private"),
        (stranger.images.inspect, "private"),
        (stranger.images.remove, "private"),
        (stranger.functions.call, "f:v1"),
    ):
        assert raises(dsec.NotFoundError, call, *args), call
    stolen.stop()

    twin = stranger.create("busybox", job="j", op_id="same")
    assert twin.id != box.id
    twin.write("/secret", "theirs")
    twin.pack_diff("private")
    stranger.functions.register("f:v1", "theirs", image="busybox")
    stranger.job("j").pause()
    assert box.state == "running"
    stranger.job("j").stop()
    assert [one.id for one in owner.list()] == [box.id]
    assert owner.create("private").read("/secret") == b"mine"
    assert owner.functions.get("f:v1").code == "mine"
    box.stop()
    assert raises(dsec.NotFoundError, stolen.journal)


def test_each_role_stops_where_it_should(tenants):
    top = tenants.project()
    admin = tenants.admin(top)
    viewer, user = (tenants.connect(tenants.key(top, role)) for role in ("viewer", "user"))
    box = viewer.get(user.create("busybox", job="j").id)
    assert (len(viewer.list()), len(viewer.jobs()), len(viewer.images.list())) == (1, 1, 1)
    assert (box.journal()[0].op, box.events(), box.stats().running) == ("create", [], 1)
    assert (box.changes().changes, viewer.job("j").rewards().ungraded) == ([], 1)
    assert (viewer.me().role, viewer.projects.get(top).name) == ("viewer", top)

    def denied(*calls):
        for call, *args in calls:
            assert raises(dsec.PermissionDeniedError, call, *args), call

    denied(
        (viewer.create, "busybox"),
        (viewer.create_many, 2, "busybox"),
        (viewer.call, "1"),
        (viewer.images.remove, "busybox"),
        (viewer.functions.register, "f:v1", "1"),
        (viewer.job("j").stop,),
        (box.exec, "true"),
        (box.read, "/etc/passwd"),
        (box.write, "/a", ""),
        (box.connect, 80),
        (box.pause,),
        (box.fork,),
        (box.stop,),
    )
    for lesser in (viewer, user):
        denied((lesser.projects.create, f"{top}/a"), (lesser.projects.remove, top))
        denied((lesser.keys.create, "k"), (lesser.keys.list,), (lesser.audit,))
        denied((lesser.keys.revoke, admin.me().name), (lesser.projects.set_quota, top))
    denied((admin.nodes.list,), (admin.nodes.drain, box.node), (admin.nodes.remove, box.node))
    denied((admin.images.gc,), (admin.images.stats,))
    assert box.state == "running"


def test_a_workers_key_administers_nothing(tenants):
    admin = tenants.admin(top := tenants.project(sandboxes=2))
    key = output(admin.create("busybox", job="j", worker=True), "echo $DSEC_API_KEY")
    with dsec.Client(tenants.server.url, key) as worker:
        assert raises(dsec.PermissionDeniedError, worker.keys.create, "k")
        assert raises(dsec.PermissionDeniedError, worker.projects.create, f"{top}/a")
        assert worker.create("busybox").info().project == top
        eventually(lambda: admin.projects.get(top).usage.sandboxes == 2)
        assert raises(dsec.QuotaExceededError, worker.create, "busybox")


def test_nobody_grants_what_they_lack(tenants):
    top = tenants.project(sandboxes=4, cpus=2)
    own = tenants.key(top, expires_in=600)
    admin = tenants.connect(own)
    assert admin.keys.create("heir", role="admin").expires_at == own.expires_at
    with contextlib.suppress(dsec.PermissionDeniedError, dsec.InvalidArgumentError):
        admin.keys.create("elder", expires_in=6000)
    assert max(key.expires_at for key in admin.keys.list()) == own.expires_at

    assert raises(dsec.PermissionDeniedError, admin.projects.set_quota, top, sandboxes=5)
    assert raises(dsec.PermissionDeniedError, admin.projects.remove, top)
    assert raises(dsec.InvalidArgumentError, admin.projects.create, f"{top}/a", sandboxes=5)
    admin.projects.create(f"{top}/a")
    assert raises(dsec.InvalidArgumentError, admin.projects.create, f"{top}/a/b", cpus=3)
    assert raises(dsec.InvalidArgumentError, admin.projects.set_quota, f"{top}/a", cpus=3)
    assert admin.projects.set_quota(f"{top}/a", cpus=2).quota.cpus == 2


def test_keys_expire_and_are_revoked_but_sandboxes_live_on(tenants):
    admin = tenants.admin(top := tenants.project())
    brief = tenants.connect(tenants.key(top, expires_in=scaled(1)))
    assert brief.list() == []
    revoked = tenants.connect(admin.keys.create("gone"))
    box = revoked.create("busybox")
    assert raises(dsec.AlreadyExistsError, admin.keys.create, "gone")
    admin.keys.revoke("gone")
    successor = tenants.connect(admin.keys.create("gone"))
    for ended in (brief, revoked):
        eventually(lambda: raises(dsec.UnauthenticatedError, ended.list))  # noqa: B023
    assert output(successor.get(box.id), "echo alive") == "alive"


def test_lost_answers_do_not_fail_administration(tenants, server):
    name = f"t{secrets.token_hex(6)}"
    with Relay(server.url) as relay, dsec.Client(relay.url, server.api_key) as root:

        def unreliably(call, *args, **options):
            relay.cuts = [0]
            value = call(*args, **options)
            assert relay.cuts == []
            return value

        unreliably(root.projects.create, name, sandboxes=1)
        key = unreliably(root.keys.create, "k", project=name)
        assert tenants.connect(key).me().name == "k"
        unreliably(root.keys.revoke, "k", project=name)
        unreliably(root.projects.remove, name)


def test_only_an_empty_project_is_removed_and_its_keys_go_with_it(tenants, busybox_archive):
    root, top = tenants.root, tenants.project()
    admin = tenants.connect(tenants.key(top))
    admin.images.import_(busybox_archive, "busybox")
    assert raises(dsec.ConflictError, root.projects.remove, top)
    box = admin.create("busybox")
    admin.images.remove("busybox")
    assert raises(dsec.ConflictError, root.projects.remove, top)
    box.stop()
    child = tenants.project(top)
    assert raises(dsec.ConflictError, root.projects.remove, top)
    root.projects.remove(child)
    admin.images.import_(busybox_archive, "busybox")
    admin.functions.register("f:v1", "1", image="busybox")
    admin.images.remove("busybox")
    assert raises(dsec.ConflictError, root.projects.remove, top)
    admin.functions.remove("f:v1")
    eventually(lambda: not raises(dsec.ConflictError, root.projects.remove, top))
    eventually(lambda: raises(dsec.UnauthenticatedError, admin.list))
    assert top not in {key.project for key in root.keys.list()}
    with pytest.raises(dsec.ConflictError, match="journals or jobs of an earlier project"):
        root.projects.create(top)


@pytest.mark.parametrize("quota", [{"sandboxes": 2}, {"cpus": 0.5}, {"memory_mb": 128}], ids=str)
def test_a_full_quota_refuses_until_something_stops(tenants, quota):
    admin = tenants.admin(top := tenants.project(**quota))
    first, last = admin.create("busybox", **SMALL), admin.create("busybox", op_id="a", **SMALL)
    with pytest.raises(dsec.QuotaExceededError, match=top) as caught:
        admin.create("busybox", **SMALL)
    assert (caught.value.fault, caught.value.retryable) == ("caller", False)
    assert admin.create("busybox", op_id="a", **SMALL).id == last.id
    eventually(lambda: admin.projects.get(top).usage == dsec.Usage(2, 0.5, 128))
    for _ in range(3):
        first.stop()
        first = admin.create("busybox", **SMALL)
    assert raises(dsec.QuotaExceededError, admin.create, "busybox", **SMALL)


def test_a_create_that_fails_gives_its_share_back(tenants):
    admin = tenants.admin(tenants.project(sandboxes=1))
    assert raises(dsec.NotFoundError, admin.create, "absent")
    assert raises(dsec.NotReadyError, admin.create, "busybox", ready="false", ready_timeout=0.1)
    admin.create("busybox")


def test_children_share_their_parents_quota(tenants):
    top = tenants.project(sandboxes=3)
    one, two = (tenants.admin(tenants.project(top, sandboxes=2)) for _ in range(2))
    one.create_many(2, "busybox")
    two.create("busybox")
    assert raises(dsec.QuotaExceededError, two.create, "busybox")
    eventually(lambda: tenants.root.projects.get(top).usage.sandboxes == 3)
    tenants.root.projects.set_quota(top, sandboxes=4)
    two.create("busybox")


def test_forks_count(tenants):
    admin = tenants.admin(top := tenants.project(sandboxes=3))
    box = admin.create("busybox")
    assert raises(dsec.QuotaExceededError, box.fork, 3)
    assert len(admin.list()) == 1
    copies = [copy.id for copy in box.fork(2, op_id="a")]
    assert [copy.id for copy in box.fork(2, op_id="a")] == copies
    eventually(lambda: admin.projects.get(top).usage.sandboxes == 3)
    assert raises(dsec.QuotaExceededError, admin.create, "busybox")


def test_the_rate_refuses_at_once_and_a_client_waits_it_out(tenants):
    admin = tenants.admin(top := tenants.project(creates_per_second=1))
    impatient = tenants.connect(tenants.key(top), retry_for=0)
    with pytest.raises(dsec.RateLimitedError) as caught:
        for _ in range(20):
            impatient.create("busybox")
    assert (caught.value.fault, caught.value.retryable) == ("caller", True)
    admin.create("busybox")


def test_the_audit_log_has_who_did_what_in_a_project_and_beneath(tenants):
    top, _ = tenants.project(), tenants.project()
    own = tenants.key(top)
    admin, child = tenants.connect(own), f"{top}/a"
    admin.projects.create(child)
    admin.projects.set_quota(child, sandboxes=1)
    key = admin.keys.create("k", project=child)
    assert raises(dsec.AlreadyExistsError, admin.keys.create, "k", project=child)
    admin.keys.revoke("k", project=child)
    admin.projects.remove(child)

    log = admin.audit()
    actions = ["project.create", "project.quota", "key.create", "key.revoke", "project.remove"]
    assert [entry.action for entry in log] == ["project.create", "key.create", *actions]
    assert {(e.actor_project, e.actor, e.project) for e in log[2:]} == {(top, own.name, child)}
    assert (log[0].actor_project, log[4].target) == ("default", "k")
    assert all(entry.request_id and abs(entry.time - time.time()) < 600 for entry in log)
    assert key.key.removeprefix("dsec_") not in repr(log)
    assert admin.audit(after=log[1].seq, limit=3) == log[2:5]
    assert admin.audit(after=log[-1].seq) == []


def test_all_of_it_outlasts_a_restart(private_server, busybox_archive):
    server = private_server(busybox=False)
    with server.client() as root, contextlib.ExitStack() as stack:
        tenants = Tenants(server, root, busybox_archive, stack)
        admin = tenants.admin(child := tenants.project(tenants.project(sandboxes=1)))
        box = admin.create("busybox")
        revoked, viewer = admin.keys.create("revoked"), admin.keys.create("v", role="viewer")
        root.keys.revoke("revoked", project=child)
        before = root.projects.list(), root.keys.list(), root.audit()
        server.restart()
        assert (root.projects.list(), root.keys.list(), root.audit()) == before
        assert raises(dsec.QuotaExceededError, admin.create, "busybox")
        assert raises(dsec.UnauthenticatedError, tenants.connect(revoked).list)
        assert output(box, "echo alive") == "alive"
        stored = b"".join(path.read_bytes() for path in server.data_dir.glob("*.db*"))
        assert child.encode() in stored
        assert viewer.key.removeprefix("dsec_").encode() not in stored


def test_a_node_has_labels_and_drains(private_server):
    server = private_server('[cluster]\nlabels = ["zone=a"]')
    with server.client(retry_for=0) as root:
        box = root.create("busybox", node_labels={"zone": "a"})
        assert raises(dsec.UnsupportedError, root.create, "busybox", node_labels={"zone": "b"})
        (node,) = root.nodes.list()
        assert (node.name, node.state, node.labels) == (box.node, "ready", {"zone": "a"})
        assert root.nodes.drain(node.name).state == "draining"
        server.restart()
        assert [(node.state, node.sandboxes) for node in root.nodes.list()] == [("draining", 1)]
        assert raises(dsec.UnavailableError, root.create, "busybox")
        assert output(box, "echo alive") == "alive"
        assert raises(dsec.ConflictError, root.nodes.remove, node.name)
        assert raises(dsec.NotFoundError, root.nodes.drain, "n000000")
        assert root.nodes.undrain(node.name).state == "ready"
        root.create("busybox")
        assert [entry.action for entry in root.audit()][-2:] == ["node.drain", "node.undrain"]


def test_a_request_held_back_until_its_key_was_replaced_is_refused(tenants, server):
    project, body = tenants.project(), b'{"name": "late", "role": "admin"}'
    key = tenants.key(project)
    address = urlsplit(server.url.split(",")[0]).netloc
    with contextlib.closing(http.client.HTTPConnection(address, timeout=scaled(20))) as connection:
        connection.putrequest("POST", "/v1/keys")
        connection.putheader("Authorization", f"Bearer {key.key}")
        connection.putheader("Content-Length", len(body))
        connection.putheader("Expect", "100-continue")
        connection.endheaders()
        assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")
        tenants.root.keys.revoke(key.name, project=project)
        tenants.root.keys.create(key.name, project=project, role="admin")
        connection.send(body)
        assert connection.getresponse().status == 401


def test_a_project_does_not_see_the_audit_log_of_an_earlier_namesake(tenants):
    project = tenants.project()
    tenants.key(project)
    tenants.root.projects.remove(project)
    tenants.root.projects.create(project)
    entries = tenants.connect(tenants.key(project)).audit()
    assert [entry.action for entry in entries] == ["project.create", "key.create"]
