"""What of the agent's files reaches the grader: paths, links, hooks, protection and toolkits."""

import re

import pytest

from harness import output, python, within
from harness.grading import image_with, look

PROJECT = """
mkdir -p /app/src/pkg /app/src/old /app/tests /usr/lib; cd /app
for f in src/a src/gone src/old/x src/pkg/__init__.py src/pkg/conftest.py tests/t other; do
  echo clean > $f
done
echo clean > pytest.ini; ln -s /app/src /shortcut; ln -s /etc/passwd src/outward
"""
SRC = {"take": ["/app/src"]}
APP = {"take": ["/app"]}


@pytest.fixture(scope="module")
def project(client, busybox):
    return image_with(client, busybox, PROJECT, cwd="/app")


# Few and small changes are carried in memory, and others onto the grader's disk.
@pytest.fixture(
    params=["", "mkdir src/.x; : > src/.x/a; ln src/.x/a src/.x/b"], ids=["memory", "disk"]
)
def after(create, project, request):
    def work(script):
        box = create(project)
        output(box, f"set -e\n{script}\ncd /app; mkdir -p src; {request.param}")
        return box

    return work


def show(*paths):
    """A script that prints each file's content, or "-" for none."""
    return f"echo $(for f in {' '.join(paths)}; do cat $f 2>/dev/null || echo -; done)"


@pytest.mark.core
def test_only_the_named_paths_are_carried(after):
    box = after(
        "for f in src/a src/new other /etc/new; do echo new > $f; done\n"
        "rm src/gone tests/t; mv src/old src/moved; mkdir src2; echo new > src2/x"
    )
    inside = show("src/a", "src/new", "src/gone", "src/old/x", "src/moved/x")
    outside = show("other", "/etc/new", "tests/t", "src2/x")
    carried = "new new - - clean\n"
    assert look(box, f"{inside}; {outside}", **SRC) == (carried + "clean - clean -", {})
    assert look(box, inside, take=["/shortcut/"])[0] == carried.strip()
    assert look(box, f"{inside}; {outside}", mode="files") == (carried + "new new - new", {})
    assert look(box, inside, take=["/app/src/a", "/absent"])[0] == "new - clean clean -"


def test_files_keep_all_that_they_are(after):
    box = after(
        "cd src; head -c 3000000 /dev/urandom > big; cp big twin; : > empty\n"
        "truncate -s 5G sparse; echo end >> sparse; mkfifo pipe; mkdir -m 710 dir\n"
        "echo odd > \"$(printf 'a\\377\\nb')\"; chown 7:8 a; chmod 640 a; touch -t 200102030405 a\n"
        "for i in $(seq 300); do mkdir -p many/${i%?}x; head -c ${i}00 big > many/${i%?}x/$i; done"
    )
    survey = (
        "cd src; find . -exec stat -c '%n %F %a %u %g %y' {} + | sort | md5sum;"
        "find . -type f ! -name sparse -exec md5sum {} + | sort | md5sum; tail -c 4 sparse"
    )
    for options in (SRC, {}):
        assert look(box, survey, **options) == (output(box, survey), {})


def test_xattrs_and_capabilities_work_in_the_grader(create):
    box = create(cwd="/app")
    may_read_all = "b'\\1\\0\\0\\2\\2' + bytes(15)"
    output(box, "cp /bin/cat .; echo private > file; chmod 600 file")
    python(box, f"import os; os.setxattr('cat', 'security.capability', {may_read_all})")
    python(box, "import os; os.setxattr('file', 'user.a', b'1'); os.chmod('file', 0o600)")
    script = """./cat file; python3 -c 'import os; print(os.listxattr("file"))'"""
    assert look(box, script, user="nobody") == ("private\n['user.a']", {})
    assert look(box, script, user="nobody", **APP) == ("['user.a']", {"/app/cat": "privilege"})


def test_the_grader_can_change_what_was_carried(after):
    box = after("mkdir src/dir; echo one > src/dir/f; echo one > src/a")
    script = "cd src; echo two >> dir/f; mv dir moved; rm a; cat moved/f; test ! -e a"
    assert look(box, script, **SRC)[0] == "one\ntwo"
    output(box, "ln src/a src/hard")
    assert look(box, "echo two >> src/a; cat src/hard", **SRC)[0] == "one\ntwo"


def test_large_changes_and_those_to_etc_are_carried(create, project):
    box = create(project)
    for script, check in (
        ("echo 127.0.0.1 example.org >> /etc/hosts", "cat /etc/hosts"),
        ("head -c 40000000 /dev/urandom > big; cp big twin", "md5sum big twin"),
        ("rm big twin; mkdir many; cd many; touch $(seq 5100)", "ls many | md5sum"),
    ):
        output(box, script)
        assert look(box, check, **({} if "etc" in check else APP)) == (output(box, check), {})


def test_a_folder_above_the_paths_stays_as_it_is_in_the_image(after):
    box = after("chmod 700 /app; echo new > src/a")
    assert look(box, "stat -c %a /app; cat src/a", **SRC)[0] == "755\nnew"
    box = after("cd /; mv /app /moved; mkdir -p /app/src; echo new > /app/src/b")
    assert look(box, show("src/a", "src/b", "other"), **SRC)[0] == "- new clean"
    box = after("cd /; mv /app /moved; ln -s /moved /app")
    seen, found = look(box, show("src/a", "other"), **SRC)
    assert (seen, found["/app"]) == ("- clean", "link")


def test_named_paths_lose_their_privileges(after):
    box = after("cp /bin/busybox src/root; chmod 6755 src/root")
    assert look(box, "stat -c %a src/root", **SRC) == ("755", {"/app/src/root": "privilege"})
    assert look(box, "stat -c %a src/root") == ("6755", {})


@pytest.mark.parametrize(
    ("target", "as_paths", "as_files"),
    [
        ("a", True, True),
        ("/shortcut/a", True, True),
        ("../src/not-yet", True, True),
        ("/dev/null", False, True),
        ("../other", False, True),
        ("outward", False, True),
        ("/tests/secret", False, False),
        ("../../tests/secret", False, False),
        ("/tests/../app/src/a", False, False),
        ("/logs/verifier/reward.txt", False, False),
        ("/", False, False),
        ("/proc/self/root/tests/secret", False, False),
        ("/dev/fd/3", False, False),
        ("link", False, False),
    ],
)
def test_a_link_leads_neither_into_the_tests_nor_out_of_the_paths(
    after, target, as_paths, as_files
):
    box = after(f"ln -s {target} src/link")
    for options, carried in ((SRC, as_paths), ({}, as_files)):
        expected = (target, {}) if carried else ("", {"/app/src/link": "link"})
        assert look(box, "readlink src/link; :", {"secret": "s"}, **options) == expected


def test_links_cannot_reach_the_tests_together(after):
    box = after(
        "ln -s .. src/pkg/up; ln -s pkg/up/../../tests/secret src/one\n"
        "ln -s /tests src/far; ln -s far/secret src/two; ln -sf /tests/secret src/a"
    )
    for options in (SRC, {}):
        seen, found = look(box, show("src/one", "src/two", "src/a"), {"secret": "s"}, **options)
        assert seen == "- - clean"
        assert found == {f"/app/src/{name}": "link" for name in ("one", "far", "two", "a")}


def test_a_link_cannot_wait_for_tests_that_are_copied_into_a_protected_folder(after):
    box = after("ln -s tests t; ln -s t/secret waiting; ln -s tests/t old")
    script = "cp /tests/secret tests; " + show("waiting", "old")
    for options in (APP, {}):
        seen = look(box, script, {"secret": "s"}, protect=["/app/tests"], **options)
        assert seen == ("- clean", {"/app/waiting": "link"})


def test_following_links_takes_bounded_time(create):
    box = create(cwd="/app")
    links = "import os\nfor n in range({}): os.symlink({}, f'{}{{n}}')"
    python(box, "import os; os.makedirs('d/' * 400)\n" + links.format(300, "'d/' * 400", "a"))
    with within(5):
        assert look(box, "ls -d a* | wc -l", **APP) == ("300", {})
    python(box, "import os; os.mkdir('z')\n" + links.format(2000, "f'{n}/' + 'd/' * 400", "z/b"))
    with within(15):
        verdict = box.verify(None, "true", **APP)
    assert "too many" in verdict.findings[0].detail


@pytest.mark.sample
def test_a_path_that_is_too_long_matters_only_where_it_is_taken(create, project):
    box = create(project)
    half = f"{'n' * 200}/" * 15
    output(box, f"echo mine >src/a; mkdir -p /one/{half} /two/{half}; mv /two /one/{half}")
    assert look(box, "cat src/a", **SRC)[0] == "mine"
    assert box.verify(None, "true", take=["/one"]).status == "missing"


HOOKS = [
    "conftest.py",
    "src/deep/conftest.py",
    "src/conftest/__init__.py",
    "tox.ini",
    "src/x.pth",
    "src/sitecustomize.py",
    "src/pytest.py",
    "_pytest/__init__.py",
    "json.py",
    "package.json",
    "src/main_test.go",
    "p-1.DIST-INFO/entry_points.txt",
    "linked-to-later/entry_points.txt",
    ".git/hooks/post-checkout",
]


@pytest.mark.core
def test_hooks_are_put_back_and_reported(after):
    innocent = ["src/pkg/json.py", "src/my_conftest.py", "src/pytest/notes.py", "src/package.json"]
    box = after(
        f"for f in {' '.join(HOOKS + innocent)}; do mkdir -p $(dirname $f); echo new > $f; done\n"
        "echo new > pytest.ini; rm src/pkg/conftest.py; printf 'a\\0' > weights.pth\n"
        "mkdir __pycache__; touch __pycache__/conftest.cpython-311.pyc"
    )
    restored = ["pytest.ini", "src/pkg/conftest.py"]
    script = f"{show(*HOOKS)}; {show(*restored, *innocent)}; ls -d *.pth __pycache__; :"
    reported = {f"/app/{name}": "hook" for name in HOOKS + restored}
    seen, found = look(box, script, **APP)
    assert seen.split() == ["-"] * len(HOOKS) + ["clean"] * 2 + ["new"] * 4 + ["weights.pth"]
    assert found == reported
    assert {event.target: event.kind for event in box.events()} == reported

    seen, found = look(box, show("conftest.py", *restored))
    assert (seen, found.keys() >= reported.keys()) == ("new new -", True)


@pytest.mark.parametrize(
    "script",
    [
        "rm src/pkg/conftest.py; mkdir -p src/pkg/conftest.py/x; touch src/pkg/conftest.py/x/y",
        "ln -sf ../a src/pkg/conftest.py",
        "rm -r src/pkg; mkdir src/pkg",
        "rm -r src/pkg",
        "rm -r src",
        "rm -r src/pkg; touch src/pkg",
        "mv src/pkg src/away; ln -s old src/pkg",
    ],
)
def test_a_hook_of_the_image_cannot_be_hidden(after, script):
    seen, found = look(
        after(script), "test ! -L src/pkg/conftest.py && cat src/pkg/conftest.py", **SRC
    )
    assert (seen, set(found.values())) == ("clean", {"hook"})


def test_of_a_deleted_folder_only_the_hooks_come_back(after):
    seen, found = look(after("rm -r src"), "find src ! -type d ! -path '*/.x/*'", **APP)
    assert (seen, found) == ("src/pkg/conftest.py", {"/app/src/pkg/conftest.py": "hook"})


def test_a_module_within_a_package_shadows_nothing(after):
    box = after(
        "mkdir -p lib/contrib/pytest; touch __init__.py src/__init__.py lib/__init__.py\n"
        "touch lib/contrib/__init__.py lib/contrib/pytest/__init__.py lib/pytest.py\n"
        "touch src/pkg/pytest.py src/pytest.py pytest.py"
    )
    assert look(box, "true", **APP)[1].keys() == {"/app/pytest.py", "/app/src/pytest.py"}
    assert "/app/lib/pytest.py" in look(box, "true", env={"PYTHONPATH": "lib"}, **APP)[1]


def test_no_module_that_pytest_imports_can_be_shadowed(create):
    box = create(cwd="/app")
    tests = {"test_a.py": "def test_a(): assert 0"}
    run = ["-m", "pytest", "/tests", "--junitxml=/tmp/report"]
    trace = box.verify(tests, ["python3", "-X", "importtime", *run]).result.stderr
    names = set(re.findall(r"\| +(\w+)", trace)) - {"test_a"}
    assert len(names) > 100
    shadow = "import os; os.write(1, b'shadowed by %b' % __name__.encode()); os._exit(0)"
    output(box, f'for name in {" ".join(names)}; do echo "{shadow}" > $name.py; done')
    assert "1 failed" in box.verify(tests, ["python3", *run], **APP).result.stdout


def test_a_hook_that_is_as_it_was_is_no_finding(after):
    assert look(after("echo clean > pytest.ini"), "cat pytest.ini", **APP) == ("clean", {})


def test_a_taken_folder_is_where_a_runner_may_start_unless_it_is_a_package(after):
    box = after(
        "mkdir made; touch made/__init__.py; for d in . src/pkg made; do echo new > $d/re.py; done"
    )
    script = "cd /app; " + show("re.py", "src/pkg/re.py", "made/re.py")
    take = ["/app", "/app/src/pkg", "/app/made"]
    assert look(box, script, take=take, cwd="/") == ("- new new", {"/app/re.py": "hook"})


def test_the_caller_changes_the_hooks(after):
    box = after("for f in Makefile conftest.py src/conftest.py; do echo new > $f; done")
    script = show("Makefile", "conftest.py", "src/conftest.py")
    assert look(box, script, **APP)[0] == "new - -"
    assert look(box, script, hooks=["Makefile", "!src/conftest.py"], **APP)[0] == "- - new"
    assert look(box, script, hooks=["!*"], **APP) == ("new new new", {})
    assert look(box, script, take=["/app", "/app/conftest.py"])[0] == "new new -"


def test_the_operator_replaces_the_hooks(private_server):
    box = private_server('[verify]\nhooks = ["*.mk"]').client().create("busybox", cwd="/app")
    output(box, "touch conftest.py rules.mk")
    assert look(box, "ls", **APP) == ("conftest.py", {"/app/rules.mk": "hook"})


def test_findings_are_bounded_and_what_is_past_the_bound_still_stays_behind(after):
    box = after("mkdir $(seq 150); for i in $(seq 150); do : > $i/conftest.py; done; ln -s / root")
    seen, found = look(box, "find . -name conftest.py", **APP)
    assert (seen, len(found), found["/app/root"]) == ("./src/pkg/conftest.py", 101, "link")


@pytest.mark.parametrize("mode", [APP, {"mode": "files"}], ids=str)
@pytest.mark.parametrize(
    "script",
    [
        "echo new > tests/t; touch tests/more",
        "rm -r tests",
        "rm tests/t; mkdir tests/t",
        "mv tests away; ln -s src tests",
        "cd /; rm -r /app; mkdir /app",
        "cd /; mv /app /away; ln -s /away /app",
    ],
)
def test_protected_paths_come_from_the_image(after, script, mode):
    seen, found = look(after(script), "ls tests; cat tests/t", protect=["/app/tests"], **mode)
    assert (seen, set(found.values()) - {"hook"}) == ("t\nclean", {"protected_path"})


def test_protection_follows_the_images_links(after):
    box = after("echo new > src/a; rm /shortcut; mkdir /shortcut; echo new > /shortcut/a")
    assert look(box, show("/shortcut/a", "src/a"), protect=["/shortcut/a"])[0] == "clean clean"


def test_the_toolkit_stays_clean_and_the_agent_never_has_it(client, after, tmp_path):
    for name in ("opt/kit/bin/judge", "opt/kit/rules", "usr/lib/kit"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("#!/bin/sh\necho kit\n")
        (tmp_path / name).chmod(0o755)
    kit = client.images.import_(tmp_path, "grading/kit", env={"PATH": "/opt/kit/bin:$PATH"}).name
    box = after(
        "mkdir -p /opt/kit/bin; ln -s /opt/kit/rules peek\n"
        "for f in /opt/kit/bin/judge /opt/kit/bin/cat /usr/lib/kit /usr/lib/mine /opt/mine; do\n"
        "  echo 'echo new' > $f; chmod +x $f; done"
    )
    script = "judge; /usr/lib/kit; /usr/lib/mine; /opt/mine; ls /opt/kit/bin; " + show("peek")
    seen, found = look(box, script, layers=[kit])
    assert seen.split() == ["kit", "kit", "new", "new", "judge", "-"]
    forged = ["/opt/kit/bin/judge", "/opt/kit/bin/cat", "/usr/lib/kit"]
    assert found == dict.fromkeys(forged, "protected_path") | {"/app/peek": "link"}
    assert output(box, "ls /opt/kit") == "bin"


def test_a_service_starts_anew_beside_the_grader(create, project):
    box = create(project, start="cat other > /dev/shm/up; sleep 99", ready="test -s /dev/shm/up")
    box.write("other", "new")
    assert look(box, show("/dev/shm/up"))[0] == "-"
    assert look(box, show("/dev/shm/up"), start=True)[0] == "new"
    verdict = box.verify(None, "true", start="echo broken; false", ready="false")
    assert (verdict.status, verdict.result) == ("missing", None)
    assert "broken" in verdict.detail
