"""Finding what gives a task's answer away, and packing an image without it."""

import contextlib
import json
import shutil
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import dsec
from cli_driver import cli_fixture  # noqa: F401
from harness import output, within
from harness.api import Api, error_of

FIX = "def add(a, b):\n    return a + b  # The whole answer.\n"
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 2) == 4\n"
GIT = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "dev"), ("EMAIL", "dev@example.org"))
}
# Two commits, the first of them tagged.
REPOSITORY = """
set -e
git init -q -b main /app && cd /app
echo one >calc.py && git add . && git commit -qm one && git tag -am first v1
echo two >calc.py && git commit -qam two
fix() { echo SPOILER >calc.py && git commit -qam 'the SPOILER'; }
forget() { rm -rf .git/logs .git/ORIG_HEAD .git/COMMIT_EDITMSG; }
"""
# Everything that git or grep can still read.
EVERYTHING = "git cat-file --batch-all-objects --batch; grep -ra SPOILER .git || true"


@pytest.fixture
def answers(tmp_path):
    for name, text in (("tests/test_calc.py", TEST), ("tests/__init__.py", ""), ("fix.py", FIX)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return [tmp_path / "tests", tmp_path / "fix.py"]


@pytest.fixture
def name(client):
    chosen = f"scrubbed:{uuid.uuid4().hex}"
    yield chosen
    with contextlib.suppress(dsec.NotFoundError):
        client.images.remove(chosen)


def found(box, answers=None):
    return {(finding.kind, finding.path) for finding in box.leaks(answers)}


def test_an_ordinary_repository_on_the_base_image_is_clean(box, answers):
    steps = "git branch older HEAD~1; echo staged >new.py; git add new.py; echo edited >calc.py"
    output(box, REPOSITORY + steps, env=GIT)
    assert box.leaks(answers) == []


HIDING_PLACES = {
    "branch": ("git checkout -qb next; fix; git checkout -q main; forget", "refs/heads/next"),
    "packed-tag": (
        "fix; git tag -am x v2; git reset -q --hard @~; forget; git gc -q",
        "refs/tags/v2",
    ),
    "blob-tag": ("git tag note $(echo SPOILER | git hash-object -w --stdin)", "refs/tags/note"),
    "stash": ("echo SPOILER >calc.py; git stash -q", "refs/stash"),
    "reflog": ("fix; git reset -q --hard @~", "logs/HEAD"),
    "loose": ("fix; git reset -q --hard @~; forget", "objects"),
    "kept-pack": (
        "fix; git gc -q; git reset -q --hard @~; forget\n"
        "for pack in .git/objects/pack/*.pack; do touch ${pack%pack}keep; done",
        "objects",
    ),
    "message": (
        "fix; git reset -q --hard @~; rm -r .git/logs .git/ORIG_HEAD; git prune",
        "COMMIT_EDITMSG",
    ),
    "picked": (
        "git checkout -qb next; fix; git checkout -q main; git cherry-pick -n next\n"
        "git checkout -q HEAD -- .; git branch -qD next; forget",
        "MERGE_MSG",
    ),
    "detached-clone": (
        "fix; cd /; mv /app /tmp/up; git clone -q file:///tmp/up /app; rm -rf /tmp/up\n"
        "cd /app; git checkout -q @~",
        "refs/remotes/origin/HEAD",
    ),
    "half-a-pack": ("echo SPOILER >.git/objects/pack/tmp_pack_a", "objects"),
    "remote": (
        "git clone -q . /tmp/up; (cd /tmp/up; fix); git remote add up /tmp/up; git fetch -q up\n"
        "rm -rf /tmp/up",
        "refs/remotes/up/main",
    ),
    "borrowed": (
        "git clone -q . /lender; (cd /lender; fix; git reset -q --hard @~)\n"
        "echo /lender/.git/objects >.git/objects/info/alternates",
        "objects",
    ),
}


def test_what_lies_beyond_head_is_found_and_scrubbed_wherever_it_hides(create, box, name):
    # One sandbox for all, since each check walks the whole image.
    for place, (steps, _) in HIDING_PLACES.items():
        output(box, (REPOSITORY + steps).replace("/app", f"/{place}"), env=GIT)
    paths = {path for _, path in found(box)}
    assert paths >= {f"/{place}/.git/{path}" for place, (_, path) in HIDING_PLACES.items()}

    box.pack_diff(name, scrub=True)
    clean = create(name)
    for place in HIDING_PLACES:
        assert "SPOILER" in box.exec(EVERYTHING, cwd=f"/{place}").stdout, place
        assert "SPOILER" not in output(clean, EVERYTHING, cwd=f"/{place}"), place
        state = "git fsck --strict && git log --format=%s && git describe --abbrev=0"
        assert output(clean, state, cwd=f"/{place}") == "two\none\nv1", place


def test_other_shapes_of_repository_still_work_after_a_scrub(create, box, name):
    steps = """
        git init -q /unborn; (cd /unborn; echo a >a; git add a)
        git init -q --bare /bare.git
        git init -q --object-format=sha256 /wide
        (cd /wide; >calc.py; git add .; git commit -qm a; fix; git reset -q --hard @~)
        git clone -q --depth 1 file:///app /shallow; (cd /shallow; fix; git reset -q --hard @~)
        git worktree add -q --detach /linked; (cd /linked; echo staged >new; git add new)
        git init -q /super; cd /super
        git -c protocol.file.allow=always submodule -q add /app sub; git commit -qm a
        cd sub; fix; git reset -q --hard @~
    """
    output(box, REPOSITORY + steps, env=GIT)
    places = ["/unborn", "/wide", "/shallow", "/linked", "/super", "/super/sub"]
    state = "git fsck --no-dangling && git status --short --branch && git diff --cached"
    before = [output(box, state, cwd=place) for place in places]
    box.pack_diff(name, scrub=True)
    clean = create(name)
    assert [output(clean, state, cwd=place) for place in places] == before
    for place in places:
        assert "SPOILER" not in output(clean, EVERYTHING, cwd=place), place


def test_a_working_tree_on_a_later_branch_is_found_and_refused(box, name):
    output(box, REPOSITORY + "git worktree add -qb next /next; cd /next; fix", env=GIT)
    assert ("git_clone", "/app/.git/worktrees/next/HEAD") in found(box)
    with pytest.raises(dsec.ConflictError, match="worktrees/next"):
        box.pack_diff(name, scrub=True)


def test_a_scrub_keeps_uncommitted_work_and_the_owner_even_over_a_lower_layer(create, box, name):
    # With BusyBox's tools, as on Alpine.
    box.write("/usr/local/bin/busybox", Path(shutil.which("busybox")).read_bytes(), mode=0o755)
    output(
        box, "for t in sh awk find sort uniq mktemp chown; do ln -s busybox /usr/local/bin/$t; done"
    )
    box.exec("useradd -m dev && install -d -o dev -g dev /app")
    work = (
        "fix; git reset -q --hard @~; echo staged >new.py; git add .; echo edited >calc.py; >loose"
    )
    output(box, REPOSITORY + work, env=GIT, user="dev")
    box.pack_diff(name)
    leaking = create(name, user="dev", cwd="/app", env=GIT)
    state = "git status --short; git diff HEAD; git rev-parse HEAD"
    before = output(leaking, state)

    leaking.pack_diff(name, scrub=True)
    clean = create(name)
    assert (output(clean, state), clean.leaks()) == (before, [])
    assert "SPOILER" not in output(clean, EVERYTHING)
    assert output(clean, "git commit -qam three && git gc -q && git log --format=%s -1") == "three"


def test_copies_histories_and_caches_are_found_and_scrubbed(create, box, answers, name):
    leaks = {
        "/opt/odd\nname $(x)": ("answer", FIX),
        "/srv/old/check.py": ("answer", TEST),
        "/root/.bash_history": ("history", "vi calc.py\n"),
        "/root/.cache/pip/wheels/calc.whl": ("cache", "PK"),
        "/app/__pycache__/calc.cpython-311.pyc": ("cache", "x"),
        "/usr/lib/python3/dist-packages/__pycache__/gone.cpython-311.pyc": ("cache", "x"),
        "/usr/lib/python3/calc.py": ("answer", FIX),
        "/usr/lib/python3/__pycache__/calc.cpython-311.pyc": ("cache", "x"),
        "/var/cache/apt/archives/calc_2.deb": ("cache", "x"),
    }
    innocent = {"/app/__init__.py": "", "/app/near.py": FIX.upper(), "/home/.bash_history": ""}
    for path, text in {**{path: text for path, (_, text) in leaks.items()}, **innocent}.items():
        box.write(path, text.encode())
    findings = box.leaks(answers)
    assert len(findings) == len(leaks)
    for path, (kind, _) in leaks.items():
        assert any(path.startswith(each.path) and each.kind == kind for each in findings), path
    assert "tests/test_calc.py" in next(f.detail for f in findings if f.path.startswith("/srv"))

    box.pack_diff(name, scrub=True, answers=answers)
    clean = create(name)
    for path in (*leaks, *innocent):
        assert (clean.exec(["test", "-e", path]).exit_code == 0) == (path in innocent), path
        assert box.exec(["test", "-e", path]).exit_code == 0


def test_what_cannot_be_scrubbed_makes_no_image(client, box, answers, name):
    box.write("/fix", FIX.encode())
    steps = """
        git clone -q . /committed; git clone -q . /damaged; git clone -q . /later
        cd /committed; mv /fix calc.py; git commit -qam fix; git revert --no-edit @
        rm /damaged/.git/HEAD; cd /later; fix
    """
    output(box, REPOSITORY + steps, env=GIT)
    stuck = {"/committed": "git_history", "/damaged": "unchecked", "/later": "git_clone"}
    assert found(box, answers) >= {(kind, f"{path}/.git") for path, kind in stuck.items()}
    for path, kind in stuck.items():
        with pytest.raises(dsec.ConflictError, match=f"cannot scrub {path}/.git.*{kind}"):
            box.pack_diff(name, scrub=True, answers=answers)
        output(box, f"rm -r {path}")
    with pytest.raises(dsec.NotFoundError):
        client.images.inspect(name)


def test_a_repository_without_git_is_not_called_clean(create, busybox):
    box = create(busybox)
    assert box.leaks() == []
    output(box, "mkdir -p /app/.git/objects")
    (finding,) = box.leaks()
    assert (finding.kind, finding.path) == ("unchecked", "/app/.git")
    assert "the image has no git" in finding.detail


def test_files_are_checked_and_scrubbed_without_a_shell(create, no_shell, answers, name):
    box = create(no_shell)
    box.write("/a/b", FIX.encode())
    assert found(box, answers) == {("answer", "/a/b")}
    box.pack_diff(name, scrub=True, answers=answers)
    assert create(name).leaks(answers) == []


def test_findings_are_bounded_and_a_scrub_is_not(create, busybox, name):
    box = create(busybox)
    output(box, "for i in $(seq 250); do mkdir /$i; echo ls >/$i/.ash_history; done")
    findings = box.leaks()
    assert (len(findings), findings[-1].detail) == (201, "and 49 more of this kind")
    box.pack_diff(name, scrub=True)
    assert create(name).leaks() == []


def test_a_repeated_scrub_returns_the_first_image_and_no_copy_stays(client, create, busybox, name):
    job = uuid.uuid4().hex
    box = create(busybox, job=job, start="sleep 1000")
    box.write("/root/.ash_history", b"ls\n")
    first = box.pack_diff(name, scrub=True, op_id="once")
    box.write("/later", b"")
    with ThreadPoolExecutor() as pool:
        again = pool.map(lambda _: box.pack_diff(name, scrub=True, op_id="once"), range(3))
        assert {image.digest for image in again} == {first.digest}
    with pytest.raises(dsec.ConflictError):
        box.pack_diff("another", scrub=True, op_id="once")
    assert box.pack_diff(name, scrub=True).digest != first.digest
    assert len(box.leaks()) == 1
    assert [each.id for each in client.list(job=job)] == [box.id]


def test_a_scrub_leaves_no_failed_signal_in_its_copys_journal(create, busybox, job, name):
    create(busybox, job=job.name).pack_diff(name, scrub=True)
    _, copy = job.list(include_ended=True)
    assert "signal" not in [entry.op for entry in copy.journal()]


def test_the_command_line(cli, create, busybox, answers, name):
    box = create(busybox)
    flags = [word for path in answers for word in ("--answer", path)]
    assert cli.ok("leaks", box.id, *flags) == ""
    box.write("/a", FIX.encode())
    box.write("/b\x1b", TEST.encode())
    done = cli("leaks", box.id, *flags)
    assert done.returncode == 3
    assert rb"/b\x1b  a copy of tests/test_calc.py" in done.stdout
    assert [f["path"] for f in json.loads(cli("leaks", box.id, *flags, "--json").stdout)] == [
        "/a",
        "/b\x1b",
    ]
    assert b"only for --scrub" in cli("pack", box.id, name, *flags).stderr
    assert b"nowhere" in cli("leaks", box.id, "--answer", "nowhere").stderr
    cli.ok("pack", box.id, name, "--scrub", *flags)
    assert create(name).leaks(answers) == []


def test_answers_that_are_no_tar_are_refused(api, create, busybox):
    path = f"/v1/sandboxes/{create(busybox).id}/leaks"
    reply = api.call("POST", path, b"{}\n" + b"not a tar" * 100)
    assert "not a whole, plain tar" in error_of(reply, 400, "invalid_argument")["message"]


def test_sparse_answers_of_a_client_that_leaves_hold_nothing_up(server, create, busybox, tmp_path):
    for name in "abcd":
        with (tmp_path / name).open("wb") as file:
            file.seek(15 << 30)
            file.write(b"end")
    tar = subprocess.check_output(["tar", "--sparse", "-cC", tmp_path, *"abcd"])
    box = create(busybox)
    with Api(server) as api:
        api.send(
            "POST", f"/v1/sandboxes/{box.id}/leaks", b"{}\n" + tar, {"Content-Length": 1 << 20}
        )
        time.sleep(0.3)
    time.sleep(0.2)  # For the server to notice.
    with within(5):
        assert output(box, "echo served") == "served"
