import shutil
import subprocess

import pytest

from harness import ROOT


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """A folder with what ./dev package makes."""
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("Debian's packages are made on Debian, with dpkg-dev")
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(["bash", ROOT / "scripts/make_packages.sh", folder], check=True)
    return folder
