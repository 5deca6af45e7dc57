"""The list of what a container has changed."""

import pytest

import dsec
from harness import output
from harness.grading import image_with

containers_only = pytest.mark.containers_only("the host does not read a machine's disk")


def changes(box, *args, **options):
    listing = box.changes(*args, **options)
    assert not listing.truncated
    return {one.path: (one.change, one.type, one.size) for one in listing.changes}


@pytest.mark.sample
def test_a_new_container_has_none_and_a_machine_refuses(create, busybox):
    box = create(busybox, cwd="/tmp")
    if (backend := box.info().backend) == "container":
        assert changes(box) == {}
    else:
        with pytest.raises(dsec.UnsupportedError, match=backend):
            box.changes()


@containers_only
@pytest.mark.core
def test_each_kind_of_change(client, create, busybox):
    before = """
        mkdir -p /app/gone/deep /app/anew /app/old /app/closed /app/given; cd /app
        echo 1 | tee same edited deleted replaced gone/deep/a anew/a anew/b old/a
        chown 7:7 closed
    """
    box = create(image_with(client, busybox, before))
    output(
        box,
        """set -e; cd /app; cat same; echo 2 >>edited; rm -r deleted replaced gone anew
        mkdir anew replaced; echo 333 >anew/b; mv old new; chmod 700 closed; chown 7 given
        ln edited linked; ln -s /etc link; mkfifo pipe; touch /app-2 /tmp/brief; rm /tmp/brief""",
    )
    within = {
        "/app/anew/a": ("removed", "file", 0),
        "/app/anew/b": ("modified", "file", 4),
        "/app/closed": ("modified", "directory", 0),
        "/app/deleted": ("removed", "file", 0),
        "/app/edited": ("modified", "file", 4),
        "/app/given": ("modified", "directory", 0),
        "/app/gone": ("removed", "directory", 0),
        "/app/link": ("added", "symlink", 4),
        "/app/linked": ("added", "file", 4),
        "/app/new": ("added", "directory", 0),
        "/app/new/a": ("added", "file", 2),
        "/app/old": ("removed", "directory", 0),
        "/app/pipe": ("added", "other", 0),
        "/app/replaced": ("modified", "directory", 0),
    }
    assert list(changes(box).items()) == [("/app-2", ("added", "file", 0)), *within.items()]
    assert changes(box, "/app/") == changes(box, "/app", limit=len(within)) == within
    assert list(changes(box, "/app/new")) == ["/app/new", "/app/new/a"]
    assert changes(box, "/app/link/passwd") == changes(box, "/absent") == {}
    short = box.changes("/app", limit=3)
    assert (len(short.changes), short.truncated) == (3, True)


@containers_only
def test_a_folder_of_another_user_is_not_changed_by_what_is_in_it(client, create, busybox):
    box = create(image_with(client, busybox, "mkdir /own; chown 7:8 /own"))
    output(box, "touch /own/file")
    assert list(changes(box)) == ["/own/file"]


@containers_only
def test_it_leaves_a_sandbox_paused_and_shows_no_secret(create, busybox):
    box = create(busybox, secrets={"TOKEN": "hunter2"})
    output(box, r"touch /a-$TOKEN $(printf '/b\377')")
    box.pause()
    assert list(changes(box)) == ["/a-*******", "/b\ufffd"]
    assert box.state == "paused"
    box.stop()
    with pytest.raises(dsec.SandboxStoppedError):
        box.changes()


@containers_only
def test_a_tree_that_is_too_deep_cuts_only_itself_short(box):
    dig = "import os\nfor _ in range(30): os.mkdir('d' * 200); os.chdir('d' * 200)"
    output(box, ["python3", "-Bc", dig], cwd="/tmp")
    output(box, "touch /tmp/later")
    listing = box.changes("/tmp")
    assert listing.truncated
    assert (len(listing.changes), listing.changes[-1].path) == (21, "/tmp/later")


@containers_only
def test_a_folder_that_keeps_turning_into_a_link_is_never_followed(create, busybox):
    box = create(busybox)
    box.spawn("while :; do mkdir /d; touch /d/1 /d/2; rm -r /d; ln -s / /d; rm /d; done")
    seen = set()
    for _ in range(200):
        seen |= set(changes(box))
    assert seen <= {"/d", "/d/1", "/d/2"}


@containers_only
@pytest.mark.slow
def test_a_huge_folder_is_not_read_whole(box):
    output(box, "mkdir /many; cd /many; seq 150000 | xargs touch", timeout=600)
    listing = box.changes(limit=10_000)
    assert listing.truncated and 1 < len(listing.changes) <= 10_000
    output(box, "mkdir /work; touch /work/answer")
    assert list(changes(box, "/work")) == ["/work", "/work/answer"]
