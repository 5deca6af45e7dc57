"""Watches at their edges: new and moved folders, pauses, floods, and a folder that goes away."""

import pytest

import e2b
from e2b import FilesystemEventType as Event
from harness import eventually


def taken(sandbox, watch):
    """The events so far, which a last one marks the end of."""
    seen = []

    def has_all():
        seen.extend((event.type, event.name) for event in watch.get_new_events())
        return (Event.REMOVE, "mark") in seen

    sandbox.commands.run("mkdir /w/mark; rmdir /w/mark")
    eventually(has_all, what=seen)
    return [event for event in seen if event[1] != "mark"]


def fails(watch, match):
    with pytest.raises(e2b.SandboxException, match=match):
        eventually(lambda: watch.get_new_events() is None)


@pytest.fixture(params=["container", pytest.param("microvm", marks=pytest.mark.slow)])
def sandbox(request, spawn):
    made = spawn(metadata={"dsec.backend": request.param}, request_timeout=300)
    made.files.make_dir("/w")
    return made


def test_a_tree_that_arrives_is_reported_once_and_followed(sandbox):
    watch = sandbox.files.watch_dir("/w", recursive=True)
    sandbox.commands.run("cd /w; mkdir -p a/b/c; echo >a/b/c/f; ln -s /tmp a/link")
    created = [name for kind, name in taken(sandbox, watch) if kind == Event.CREATE]
    assert sorted(created) == ["a", "a/b", "a/b/c", "a/b/c/f", "a/link"]
    sandbox.files.rename("/w/a/b", "/w/moved")
    assert (Event.RENAME, "a/b") in taken(sandbox, watch)
    sandbox.commands.run("echo >>/w/moved/c/f; mv /w/moved /out; echo >>/out/c/f; touch /tmp/x")
    assert taken(sandbox, watch) == [(Event.WRITE, "moved/c/f"), (Event.RENAME, "moved")]


def test_only_the_first_upload_creates_and_a_pause_loses_nothing(client, sandbox):
    watch = sandbox.files.watch_dir("/w")
    sandbox.files.write("/w/f", "one")
    client.get(sandbox.sandbox_id).pause()
    sandbox.connect(request_timeout=300)
    sandbox.files.write("/w/f", "two")
    assert taken(sandbox, watch) == [(Event.CREATE, "f"), (Event.WRITE, "f"), (Event.WRITE, "f")]


def test_a_watch_fails_when_its_folder_goes(sandbox):
    watch = sandbox.files.watch_dir("/w")
    sandbox.files.remove("/w")
    fails(watch, "removed or moved")


def test_a_stopped_watch_leaves_no_process(sandbox):
    count = "set -- /proc/[0-9]*; echo $#"
    before = sandbox.commands.run(count).stdout
    watch = sandbox.files.watch_dir("/w")
    assert sandbox.commands.run(count).stdout != before
    watch.stop()
    eventually(lambda: sandbox.commands.run(count).stdout == before)


@pytest.mark.parametrize("sandbox", ["container"], indirect=True)
def test_lost_events_are_an_error(sandbox):
    watch = sandbox.files.watch_dir("/w")
    sandbox.commands.run(
        "cd /w; exec 3>$(printf %0250d 1) 4>$(printf %0250d 2)\n"
        "for i in $(seq $(cat /proc/sys/fs/inotify/max_queued_events)); do echo >&3; echo >&4; done"
    )
    fails(watch, "some are lost")
