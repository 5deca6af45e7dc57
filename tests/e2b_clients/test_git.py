"""The client's git helpers, on repositories inside the sandbox."""

import pytest

from .clients import output

pytestmark = pytest.mark.newest


def test_work_in_a_repository(sandbox):
    git = sandbox.git
    git.configure_user("A. Tester", "tester@example.org")
    git.init("/repo", initial_branch="main")
    git.set_config("core.abbrev", "9", scope="local", path="/repo")
    assert git.get_config("core.abbrev", scope="local", path="/repo") == "9"
    assert git.get_config("no.such") is None

    sandbox.files.write("/repo/file", "one")
    assert git.status("/repo").untracked_count == 1
    git.add("/repo")
    git.commit("/repo", "It's $first")
    assert output(sandbox, "git log --format='%an: %s'", cwd="/repo") == "A. Tester: It's $first"

    git.create_branch("/repo", "side")
    assert git.branches("/repo").current_branch == "side"
    sandbox.files.write("/repo/file", "two")
    git.add("/repo", ["file"])
    git.reset("/repo", "mixed")
    assert git.status("/repo").unstaged_count == 1
    git.restore("/repo", ["file"])
    assert git.status("/repo").is_clean
    git.checkout_branch("/repo", "main")
    git.delete_branch("/repo", "side")
    assert git.branches("/repo").branches == ["main"]


@pytest.mark.slow
def test_remotes(sandbox):
    git = sandbox.git
    git.configure_user("A. Tester", "tester@example.org")
    git.init("/origin", bare=True, initial_branch="main")
    git.init("/one", initial_branch="main")
    git.remote_add("/one", "origin", "/origin")
    assert git.remote_get("/one", "origin") == "/origin"
    git.commit("/one", "first", allow_empty=True)
    git.push("/one", "origin", "main")
    git.clone("/origin", "/two")
    git.commit("/one", "second", allow_empty=True)
    git.push("/one")
    git.pull("/two")
    assert output(sandbox, "git log --format=%s", cwd="/two") == "second\nfirst"

    git.dangerously_authenticate("me", "word", host="git.example.org")
    assert sandbox.files.read(".git-credentials") == "https://me:word@git.example.org\n"
