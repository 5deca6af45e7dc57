"""cmake --install, pip, and the packages' contents. Nothing is installed on the host."""

import os
import shutil
import subprocess
import sys

import pytest

from harness import BINARY, ROOT


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(stage, prefix):
    try:
        environment = {**os.environ, "DESTDIR": str(stage)}
        run("cmake", "--install", ROOT / "build", "--prefix", prefix, env=environment)
    finally:
        (ROOT / "build/install_manifest.txt").unlink(missing_ok=True)  # It is root's.
    return stage / prefix.lstrip("/")


@pytest.fixture(scope="module")
def version():
    return run(BINARY, "--version").split()[1]


@pytest.mark.parametrize(
    ("prefix", "settings"), [("/usr/local", "/etc/dsec"), ("/opt/dsec", "/opt/dsec/etc/dsec")]
)
def test_cmake_installs_units_that_fit_the_prefix(prefix, settings, version, tmp_path):
    tree = install(tmp_path, prefix)
    assert run(tree / "bin/dsec", "--version").split()[1] == version
    for unit, role in (("dsec", "serve"), ("dsec-node", "node"), ("dsec-gateway", "gateway")):
        text = (tree / f"lib/systemd/system/{unit}.service").read_text()
        assert f"ExecStart={prefix}/bin/dsec {role} --config {settings}/" in text

    generated = {
        "man/man1/dsec.1": ["manual"],
        "bash-completion/completions/dsec": ["completion", "bash"],
        "zsh/site-functions/_dsec": ["completion", "zsh"],
        "fish/vendor_completions.d/dsec.fish": ["completion", "fish"],
    }
    for path, arguments in generated.items():
        assert (tree / "share" / path).read_text() == run(BINARY, *arguments)
    assert (tree / "share/doc/dsec/LICENSE").exists()

    own = tmp_path / settings.lstrip("/") / "dsec.toml"
    assert f"--config {settings}/dsec.toml" in own.read_text()
    own.write_text("# Mine.\n")
    install(tmp_path, prefix)
    assert own.read_text() == "# Mine.\n"


def test_the_product_alone_needs_no_googletest(tmp_path):
    without = ["-DBUILD_TESTING=OFF", "-DCMAKE_DISABLE_FIND_PACKAGE_GTest=ON"]
    run("cmake", "-G", "Ninja", "-S", ROOT, "-B", tmp_path, *without)
    commands = run("ninja", "-C", tmp_path, "-t", "commands", "all")
    assert "-o bin/dsec " in commands
    assert not [word for word in ("_test.cc", "gtest", "gmock") if word in commands]


def test_all_packages_have_the_programs_version(dist, version):
    assert {path.name for path in dist.iterdir()} == {
        f"dsec_{version}_amd64.deb",
        f"python3-dsec_{version}_all.deb",
        f"dsec_client-{version}-py3-none-any.whl",
    }


def test_the_program_is_stripped_and_the_settings_are_a_conffile(dist, tmp_path):
    run("dpkg-deb", "--raw-extract", next(dist.glob("dsec_*.deb")), tmp_path)
    assert ".symtab" not in run("readelf", "--sections", tmp_path / "usr/bin/dsec")
    assert (tmp_path / "DEBIAN/conffiles").read_text() == "/etc/dsec/dsec.toml\n"


def assert_pip_installs(requirement, target, version):
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--no-compile"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", target, requirement)

    def files(folder):
        found = (path for path in (folder / "dsec").rglob("*") if path.is_file())
        return {path.relative_to(folder) for path in found if path.suffix != ".pyc"}

    assert files(target) == files(ROOT / "python")
    assert list(target.glob(f"dsec_client-{version}.dist-info/**/LICENSE"))
    # Without site-packages, where the checkout's own SDK is.
    run(sys.executable, "-S", "-c", "import dsec; dsec.Client('example.org', 'key')", cwd=target)


def test_pip_installs_the_wheel(dist, version, tmp_path):
    assert_pip_installs(next(dist.glob("*.whl")), tmp_path, version)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the working tree, so that changes are tested before they are committed."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("python", "scripts"):
        made = shutil.ignore_patterns("build", "__pycache__", "*.egg-info")
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=made)
    for name in ("pyproject.toml", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
        run(*git, *arguments)
    return folder


@pytest.mark.parametrize("fragment", ["", "#subdirectory=python"])
def test_pip_installs_from_a_git_url(fragment, repository, version, tmp_path):
    assert_pip_installs(f"git+file://{repository}{fragment}", tmp_path, version)
