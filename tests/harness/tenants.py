"""A pytest plugin whose fixture makes projects, with keys and clients."""

import contextlib
import secrets

import pytest

import dsec

from .timing import scaled


class Tenants:
    """Makes projects of new names, and clients of them, whose sandboxes end with the test."""

    def __init__(self, server, root, archive, stack):
        self.server, self.root, self._archive, self._stack = server, root, archive, stack

    def project(self, parent=None, **quota):
        name = f"{parent}/{secrets.token_hex(4)}" if parent else f"t{secrets.token_hex(6)}"
        return self.root.projects.create(name, **quota).name

    def key(self, project, role="admin", **options):
        return self.root.keys.create(secrets.token_hex(4), project=project, role=role, **options)

    def connect(self, key, **options):
        return self._stack.enter_context(
            dsec.Client(self.server.url, key.key, **{"retry_for": scaled(20), **options})
        )

    def admin(self, project):
        """Its project has the image "busybox"."""
        admin = self.connect(self.key(project))
        admin.images.import_(self._archive, "busybox")
        self._stack.callback(lambda: [box.stop() for box in admin.list()])
        return admin


@pytest.fixture
def tenants(server, client, busybox_archive):
    with contextlib.ExitStack() as stack:
        yield Tenants(server, client, busybox_archive, stack)
