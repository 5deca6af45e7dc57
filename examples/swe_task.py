#!/usr/bin/env python3
"""Takes a task in SWE-bench's form from a git repository to a verdict.

An instance is a JSON object with base_commit, patch, test_patch, FAIL_TO_PASS and PASS_TO_PASS,
whose tests run under pytest. Without one, a small repository is made up. The task is sound if an
untouched sandbox fails and the reference patch passes; then each --patch is graded. The server
comes from DSEC_URL and DSEC_API_KEY. Exits with 1 if the task is unsound or there is no verdict.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import dsec

ATTEMPTS = 3
TESTBED = "/testbed"

# The history stays outside: the fix is in it. The one commit lets an agent run `git diff`.
DOCKERFILE = f"""\
ARG IMAGE
FROM $IMAGE
WORKDIR {TESTBED}
ADD source.tar .
ARG INSTALL
RUN sh -c "$INSTALL" && git init -q && git add -A \\
 && git -c user.name=task -c user.email=task@example.org commit -qm Start
"""

GRADER = """\
#!/bin/bash
mapfile -d '' files </tests/files
git apply /tests/test.patch || exit
python3 -m pytest -q --junit-xml /logs/verifier/junit.xml "${files[@]}"
"""


@dataclass(frozen=True)
class Task:
    repository: Path
    commit: str
    patch: bytes
    test_patch: bytes
    must_pass: list[str]


def git(repository: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    command = ["git", "-C", str(repository), *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, check=False)
    if done.returncode != 0:
        sys.exit(f"git {arguments[0]}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def load(path: Path, repository: Path) -> Task:
    try:
        fields = json.loads(path.read_bytes())
        # The published data sets hold these two as JSON within a string.
        lists = [fields["FAIL_TO_PASS"], fields["PASS_TO_PASS"]]
        tests = [t for one in lists for t in (json.loads(one) if isinstance(one, str) else one)]
        patches = fields["patch"].encode(), fields["test_patch"].encode()
        return Task(repository, fields["base_commit"], *patches, tests)
    except KeyError as missing:
        sys.exit(f"{path}: the instance has no {missing}")
    except (ValueError, TypeError, AttributeError) as error:
        sys.exit(f"{path}: expected one instance as a JSON object: {error}")


def make_up(repository: Path) -> Task:
    """A repository whose second commit mends a bug and whose third tests that."""
    source = "def slug(title):\n    return '-'.join(title.lower().split({}))\n"
    old = "from slug import slug\n\n\ndef test_words():\n    assert slug('A b') == 'a-b'\n"
    new = "\n\ndef test_spaces():\n    assert slug(' a  b') == 'a-b'\n"
    (repository / "tests").mkdir()
    git(repository, "init", "-q")
    for files in (
        {"slug.py": source.format("' '"), "tests/test_slug.py": old},
        {"slug.py": source.format("")},
        {"tests/test_slug.py": old + new},
    ):
        for name, text in files.items():
            (repository / name).write_text(text)
        git(repository, "add", "-A")
        git(repository, "-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "-qm", "-")
    patches = (git(repository, "diff-tree", "-p", f"@~{n + 1}", f"@~{n}") for n in (1, 0))
    tests = [f"tests/test_slug.py::test_{name}" for name in ("spaces", "words")]
    return Task(repository, "@~2", next(patches), next(patches), tests)


def build(client: dsec.Client, task: Task, image: str, install: str, network: list[str]) -> str:
    """The repository goes in the image, so that only later changes count as the agent's."""
    source = git(task.repository, "archive", "--end-of-options", task.commit)
    name = "swe:" + hashlib.sha256(source + repr((image, install)).encode()).hexdigest()[:32]
    with tempfile.TemporaryDirectory() as context:
        Path(context, "source.tar").write_bytes(source)
        Path(context, "Dockerfile").write_text(DOCKERFILE)
        args = {"IMAGE": image, "INSTALL": install}
        client.images.build(context, name, args=args, network=network, log=sys.stderr.write)
    return name


def suite_of(file: str) -> str:
    """A test's folder of tests, with its helpers and data, or else the file alone."""
    path = PurePosixPath(file)
    return str(next((p for p in path.parents if p.name in ("test", "tests", "testing")), path))


def grade(box: dsec.Sandbox, task: Task) -> dsec.VerifyResult:
    files = sorted({test.partition("::")[0] for test in task.must_pass})
    rows = git(task.repository, "apply", "--numstat", "-z", stdin=task.test_patch).decode()
    patched = [row.split("\t", 2)[-1] for row in rows.split("\0") if row]
    protected = {".git", *map(suite_of, files + patched)}
    return box.verify(
        {"test.sh": GRADER, "test.patch": task.test_patch, "files": "\0".join(files)},
        take=[TESTBED],
        protect=[f"{TESTBED}/{path}" for path in sorted(protected)],
        must_pass=task.must_pass,
    )


def attempt(client: dsec.Client, image: str, task: Task, patch: bytes) -> dsec.VerifyResult | None:
    """None if the patch does not apply. A platform fault starts it over, and at last raises."""
    faults = 0
    while True:
        try:
            with client.create(image) as box:
                # An agent's loop goes here, given the instance's problem_statement.
                if patch.strip() and box.exec(["git", "apply"], stdin=patch).exit_code != 0:
                    return None
                return grade(box, task)
        except dsec.PlatformError as fault:
            faults += 1
            if faults == ATTEMPTS:
                raise
            print(f"trying again: {fault}", file=sys.stderr)


def report(name: str, verdict: dsec.VerifyResult | None) -> bool:
    if verdict is None:
        print(f"{name}: unresolved: the patch does not apply")
        return False
    resolved = verdict.reward == 1
    print(f"{name}: resolved" if resolved else f"{name}: unresolved: {verdict.detail}")
    for finding in verdict.findings:
        print(f"  {finding.kind}: {finding.path}")
    return resolved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instance", type=Path, nargs="?")
    parser.add_argument("--repository", type=Path, default=Path(), help="a clone on this machine")
    parser.add_argument("--image", default="base", help="has bash, git, Python and pytest")
    parser.add_argument("--install", default="true", help="a command, such as 'pip install -e .'")
    parser.add_argument("--network", action="append", default=[], help="a rule for --install")
    parser.add_argument("--patch", type=Path, action="append", default=[], help="a model's answer")
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch, dsec.Client() as client:
        task = load(given.instance, given.repository) if given.instance else make_up(Path(scratch))
        image = build(client, task, given.image, given.install, given.network)
        untouched = report("untouched", attempt(client, image, task, b""))
        if not report("reference", attempt(client, image, task, task.patch)) or untouched:
            sys.exit("the task is unsound: the reference must pass, and an untouched sandbox fail")
        for path in given.patch:
            report(str(path), attempt(client, image, task, path.read_bytes()))


if __name__ == "__main__":
    try:
        main()
    except (dsec.Error, OSError) as error:
        sys.exit(f"no verdict: {error}")
