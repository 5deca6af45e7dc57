import contextlib
import importlib.util
import secrets

import pytest

from harness import ExternalServer, scaled

# The virtual machine has only Debian's packages, and runs none of these.
collect_ignore_glob = [] if importlib.util.find_spec("playwright") else ["*"]


@pytest.fixture(scope="package")
def browser():
    """It ends with this folder's tests, since others need the thread for their own event loops."""
    from playwright.sync_api import expect

    from harness.browser import chromium

    expect.set_options(timeout=scaled(40_000))
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser, request):
    """Opens the console in a new profile. At the end, no tab may have a complaint."""
    from .tab import Tab

    # Tabs must close before what they look at is gone.
    for name in {"team", "private_server"} & set(request.fixturenames):
        request.getfixturevalue(name)
    tabs = []
    with contextlib.ExitStack() as stack:

        def open_tab(server, place="", **options):
            profile = stack.enter_context(
                browser.new_context(viewport={"width": 1280, "height": 900})
            )
            tabs.append(Tab(profile.new_page(), server.url))
            return tabs[-1].open(server.api_key, place, **options)

        yield open_tab
    assert [complaint for tab in tabs for complaint in tab.complaints] == []


class Team(ExternalServer):
    """A project of one test's own, as its admin sees the server."""

    def __init__(self, server, root):
        self.name = f"team-{secrets.token_hex(4)}"
        root.projects.create(self.name)
        super().__init__(server.url, root.keys.create("lead", project=self.name, role="admin").key)
        self.sdk = self.client()

    def member(self, role, **options):
        return ExternalServer(self.url, self.sdk.keys.create(role, role=role, **options).key)

    def create(self, **options):
        return self.sdk.create("busybox", **options)


@pytest.fixture
def team(server, client, busybox_archive):
    made = Team(server, client)
    with made.sdk:
        made.sdk.images.import_(busybox_archive, "busybox")
        yield made
        for box in made.sdk.list():
            box.stop()
