"""Ordinary programs, builds and calls work unchanged through the relay."""

import hashlib
import subprocess
import zipfile

import pytest

import dsec
from harness import output

URL = "files.example.org"


@pytest.fixture
def trusting(create, world):
    box = create(network=[URL, "service:packages"], cwd="/tmp")
    box.write("/tmp/ca.pem", world.certificate.read_bytes())
    output(box, "cat ca.pem >> /etc/ssl/certs/ca-certificates.crt")
    return box


def test_git(trusting, world):
    script = """
        git init -q repo && cd repo && echo tracked > file && git add file
        git -c user.name=test -c user.email=test@example.org commit -qm first
        git update-server-info
    """
    subprocess.run(["sh", "-ec", script], cwd=world.files, check=True)
    assert output(trusting, f"git clone -q https://{URL}/repo/.git && cat repo/file") == "tracked"


def test_apt_through_a_service(trusting, world, tmp_path):
    control = "Package: greeting\nVersion: 1\nArchitecture: all\nDescription: a test\n"
    for path, text in (("DEBIAN/control", control), ("opt/greeting", "installed")):
        (tmp_path / path).parent.mkdir(mode=0o755)
        (tmp_path / path).write_text(text)
    package = world.files / "greeting.deb"
    subprocess.run(["dpkg-deb", "-b", tmp_path, package], capture_output=True, check=True)
    content = package.read_bytes()
    (world.files / "Packages").write_text(
        f"{control}Filename: greeting.deb\nSize: {len(content)}\n"
        f"SHA256: {hashlib.sha256(content).hexdigest()}\n"
    )
    trusting.write("/etc/apt/sources.list", "deb [trusted=yes] http://packages.example.org/ ./\n")
    output(trusting, "apt-get update && apt-get install -y greeting")
    assert trusting.read("/opt/greeting") == b"installed"


def test_pip(trusting, world):
    pip = pytest.importorskip("pip", reason="the sandbox borrows this Python's pip")
    folder = world.files / "simple/greeting"
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "greeting-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", "print('installed')")
        info = "greeting-1.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    trusting.upload(pip.__path__[0], "/tmp/pip")
    flags = f"--cert ca.pem --index-url https://{URL}/simple --target site"
    output(trusting, f"python3 -m pip install {flags} greeting")
    assert output(trusting, "python3 site/greeting.py") == "installed"


def test_a_build(client, create, busybox, tmp_path):
    fetch = f"wget -qO- http://{URL}/hello"
    (tmp_path / "Dockerfile").write_text(
        f"FROM {busybox}\nRUN {fetch} > /with || true\n"
        f"RUN --network=none {fetch} > /without || true"
    )
    # The second build must not take the steps of the first from the cache.
    for rules, fetched in (([], b""), ([URL], b"hello")):
        client.images.build(tmp_path, "built", network=rules)
        box = create("built")
        assert (box.read("/with"), box.read("/without"), box.network) == (fetched, b"", [])


CALL = """
import urllib.request
print(urllib.request.urlopen("http://inner.example.org/hello").read().decode())
"""


@pytest.mark.parametrize("env", [{}, {"COLD": "1"}])
def test_a_call_has_its_own_rules(client, base, world, env):
    for _ in range(3):
        assert client.call(CALL, network=["service:inner"], env=env).stdout == "hello\n"
        for rules in ([], ["files.example.org"]):
            assert "URLError" in client.call(CALL, network=rules, env=env).stderr
    assert len(world.connections) == 3
    with pytest.raises(dsec.InvalidArgumentError, match="service:nope"):
        client.call(CALL, image=base, network=["service:nope"])


def test_a_call_raises_if_its_service_is_down(client, base):
    with pytest.raises(dsec.NetworkUnavailableError, match="the service"):
        client.call(CALL.replace("inner", "down"), image=base, network=["service:down"])


def test_a_grader_has_only_the_rules_that_it_is_given(create, busybox):
    box = create(busybox, network=[URL])
    command = f"wget -qO- http://{URL}/hello | wc -c > /logs/verifier/reward.txt"
    assert box.verify(command=command).reward == 0
    assert box.verify(command=command, network=[URL]).reward == len("hello")
