"""Moving files and directories inside a sandbox."""

import pytest

import dsec
from harness import output


@pytest.mark.sample
def test_a_move_makes_parents_and_replaces_a_file(create, busybox):
    box = create(busybox, cwd="/tmp")
    box.write("a b", "new")
    box.write("/old", "old")
    box.rename("a b", "deep/er/é&")
    box.rename("/tmp/deep/", "/moved/")
    box.rename("/moved/er/é&", "/old")
    assert (box.read("/old"), box.listdir("/tmp"), box.listdir("/moved/er")) == (b"new", [], [])


def test_a_directory_of_the_image_moves_whole(box):
    tree = "cd {}; find . -printf '%p %y %m %U %G %l\\n' | sort"
    before = output(box, tree.format("/var/lib"))
    box.rename("/var/lib", "/elsewhere")
    assert output(box, tree.format("/elsewhere")) == before
    assert "lib" not in [entry.name for entry in box.listdir("/var")]


def test_a_move_that_cannot_be_made_changes_nothing(create, busybox):
    box = create(busybox)
    output(box, "mkdir -p /w/full /w/dir; touch /w/full/x /w/file")
    before = output(box, "find /w /etc | sort")
    for path, target, user, error in [
        ("/w/absent", "/w/new/name", None, dsec.NotFoundError),
        ("/w/dir", "/w/full", None, dsec.AlreadyExistsError),
        ("/etc", "/w/full", None, dsec.AlreadyExistsError),
        ("/w/file", "/w/dir", None, dsec.InvalidArgumentError),
        ("/w/dir", "/w/dir/inside", None, dsec.InvalidArgumentError),
        ("/w/file", "/w/new/", None, dsec.InvalidArgumentError),
        ("/w/file", "/etc/passwd/below", None, dsec.InvalidArgumentError),
        ("/w/file", "", None, dsec.InvalidArgumentError),
        ("/w/file", "/w/other", "nobody", dsec.PermissionDeniedError),
    ]:
        with pytest.raises(error):
            box.rename(path, target, user=user)
    assert output(box, "find /w /etc | sort") == before


def test_a_move_is_made_once_and_replayed(client, create, busybox):
    box = create(busybox)
    box.write("/a", "text")
    for _ in range(2):
        box.rename("/a", "/b", op_id="move")
    with pytest.raises(dsec.ConflictError):
        box.rename("/a", "/c", op_id="move")
    box.read("/b")
    assert [entry.request["target"] for entry in box.journal() if entry.op == "move"] == ["/b"]
    report = client.replay(box)
    assert (report.same, report.replayed) == (True, 4)
