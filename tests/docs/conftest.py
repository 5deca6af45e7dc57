import importlib.util
import shutil

import pytest

from harness import BASE_TAR, Server

# The virtual machine has only Debian's packages, and runs none of these.
collect_ignore_glob = [] if importlib.util.find_spec("markdown_it") else ["*"]


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    """One with the image "base". Pages copy it by links, which is quicker than an import."""
    folder = tmp_path_factory.mktemp("store")
    with Server(f'[store]\nlocation = "{folder}"') as server, server.client() as client:
        client.images.import_(BASE_TAR, "base")
    yield folder
    shutil.rmtree(folder)
