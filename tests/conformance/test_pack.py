"""pack_diff names an image that has exactly the sandbox's files."""

import concurrent.futures
import secrets

import pytest

import dsec
from harness import output, python, scaled
from harness.loading import content, hidden
from harness.trees import scramble, tree


@pytest.fixture
def name():
    return f"packed/{secrets.token_hex(4)}:v1"


@pytest.fixture
def packed(create, name):
    """A new sandbox from a sandbox's pack."""
    return lambda box: create(box.pack_diff(name).name)


@pytest.mark.parametrize("seed", [pytest.param(2, marks=pytest.mark.core), 3])
def test_random_changes_survive_packs_and_forks(box, packed, seed):
    for generation in range(3):
        scramble(box, "/work", seed * 10 + generation, 150)
        expected = tree(box, "/work", links="near")
        assert len(expected) > 5
        with box.fork()[0] as copy:
            assert tree(copy, "/work", links="near") == expected
            box = packed(copy if generation == 1 else box)
        assert tree(box, "/work", links="near") == expected


@pytest.mark.sample
def test_a_container_can_use_the_layer(box, create, name):
    output(box, "mkdir /w; echo new >/w/a; ln /w/a /w/b; ln -s a /w/c; chown 7:8 /w/a; rm /bin/yes")
    expected = tree(box, "/w")
    container = create(box.pack_diff(name).name, backend="container")
    assert tree(container, "/w") == expected
    assert container.exec("test -e /bin/yes").exit_code == 1


def test_deleted_and_renamed_directories(box, packed):
    output(
        box,
        """set -e
        mkdir -p /w/{gone,emptied,old/in/deep,swap1,swap2,back,shadow} && cd /w
        for d in gone emptied old old/in old/in/deep swap1 swap2 back shadow; do
            echo $d > $d/f; echo $d > $d/only-${d##*/}
        done""",
    )
    box = packed(box)
    output(box, "rm /w/old/in/only-in; echo second > /w/old/second")
    box = packed(box)
    python(
        box,
        """
        import os, shutil, socket
        os.chdir("/w")
        shutil.rmtree("gone"); shutil.rmtree("emptied"); os.mkdir("emptied")
        os.rename("old", "new"); os.unlink("new/f"); os.rename("new/in/deep", "emptied/deep")
        os.rename("swap1", "t"); os.rename("swap2", "swap1"); os.rename("t", "swap2")
        os.rename("back", "away"); os.rename("away", "back")
        os.rename("/etc/apt", "apt")
        os.unlink("shadow/f"); socket.socket(socket.AF_UNIX).bind("shadow/f")
        """,
    )
    expected = tree(box, "/w", "/etc/apt")
    del expected["/w/shadow/f"]
    expected["/w/shadow"]["names"].remove("f")
    assert tree(packed(box), "/w", "/etc/apt") == expected
    assert expected["/w/new"]["names"] == ["in", "only-old", "second"]


@pytest.mark.core
def test_links_owners_xattrs_capabilities_and_acls(box, packed):
    python(
        box,
        """
        import os, shutil, struct
        os.makedirs("/w/d"); os.chdir("/w")
        os.link("/etc/debian_version", "d/linked")
        shutil.copy("/bin/cat", "cat"); os.link("cat", "d/cat")
        os.setxattr("cat", "security.capability", struct.pack("<5I", 0x2000001, 2, 0, 0, 0))
        open("private", "w").write("for 1234")
        os.chown("private", 70000, 5); os.chmod("private", 0)
        rules = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (8, 4, 99), (16, 4, -1), (32, 0, -1)]
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *rule) for rule in rules)
        os.setxattr("private", "system.posix_acl_access", acl)
        os.setxattr("d", "system.posix_acl_default", acl)
        for name in (b"user.a=b %41", b"user.\\xff", b"user.overlay.opaque", b"user.empty"):
            os.setxattr("d", name, b"" if name == b"user.empty" else b"y\\0\\n")
        os.utime("private", ns=(0, 1_234_567_890_123_456_789)); os.utime("cat", (0, -86400))
        """,
    )
    expected = tree(box, "/w", "/etc/debian_version")
    assert expected["/w/d/linked"]["same_as"] == "/etc/debian_version"
    with box.fork()[0] as copy:
        for other in (copy, packed(box)):
            assert tree(other, "/w", "/etc/debian_version") == expected
            assert output(other, "cat /w/private", user="1234:1234") == "for 1234"
            assert other.exec("cat /w/private", user="nobody").exit_code == 1
            assert output(other, "/w/cat /w/private", user="nobody") == "for 1234"


def test_sparse_files_stay_small(create, name):
    box = create(disk_mb=32)
    output(box, "truncate -s 8G /hole /é; echo mid | dd of=/é bs=1 seek=5G conv=notrunc")
    long = "/" + "n" * 200
    output(box, f"mkdir {long}; truncate -s 1M {long}/{long}")
    other = create(box.pack_diff(name).name)
    assert tree(other, long) == tree(box, long)
    assert output(other, "stat -c %s /hole /é").split() == [str(8 << 30)] * 2
    assert output(other, "dd if=/é bs=1 skip=5G count=5") == "mid\n\0"
    assert output(other, "tail -c 2 /hole") == "\0\0"


def test_deep_and_wide_trees(box, packed, client):
    nest = "import os, sys\nos.chdir('/')\nfor _ in range(int(sys.argv[1])):\n"
    nest += "    os.makedirs('d', exist_ok=True); os.chdir('d')\nopen('end', 'w')"
    python(box, nest, 1100)
    output(box, "mkdir /wide && cd /wide && seq 3000 | xargs touch")
    other = packed(box)
    assert output(other, f"ls {'/d' * 1100}; ls /wide | wc -l") == "end\n3000"
    python(box, nest, 2100)
    with pytest.raises(dsec.LimitExceededError, match=r"/d/d/d.*path of more than 4096 bytes"):
        box.pack_diff("too-deep")
    with box.fork()[0] as copy:
        assert output(copy, "find /d -name end | wc -l") == "2"


def test_nothing_of_the_platform_is_packed(create, busybox, client, name):
    box = create(busybox, env={"PATH": "/bin:/mine"})
    before = client.images.inspect(busybox).layers
    assert box.pack_diff(name).layers == before
    output(box, "for f in /etc/hosts /etc/resolv.conf /etc/profile.d/*; do echo '#' >> $f; done")
    output(box, "echo x > /dev/shm/x; printf 1234567 > /mine")
    assert box.pack_diff(name).layers[-1].size == 7


def test_the_image_has_the_sandboxs_settings(private_server, busybox_archive):
    server = private_server()
    with server.client() as client:
        client.images.import_(
            busybox_archive, "tool", at="/opt/t", env={"PATH": "/opt/t/bin:$PATH"}
        )
        box = client.create(
            "busybox", layers=["tool"], env={"A": "$1"}, secrets={"KEY": "hush-hush"},
            user="nobody", cwd="/tmp/app",
        )  # fmt: skip
        show = "echo $PATH $A $(id -un) $PWD; cat f; ls /opt/t/bin/busybox"
        expected = output(box, "echo mine > f; " + show)
        client.images.remove("tool")
        client.images.remove("busybox")
        client.images.gc()
        server.restart()
        image = box.pack_diff("env:v1")
        assert image == client.images.inspect("env:v1")
        assert len(image.layers) == 3
        other = client.create("env:v1")
        assert output(other, show) == expected
        assert output(other, "echo ${KEY-unset}") == "unset"

        output(box, "echo $KEY > leak")
        with pytest.raises(dsec.PermissionDeniedError, match=r"/tmp/app/leak.*secret KEY"):
            box.pack_diff("env:v1")
        assert client.images.inspect("env:v1") == image


@pytest.mark.parametrize(
    ("leak", "where"),
    [
        ("open('/f', 'wb').write(b'x' * (2**20 - 5) + key.encode())", "/f: .* content"),
        ("f = open('/f', 'w'); f.seek(2**30); f.write(key); f.close()", "/f: .* content"),
        ("os.mkdir('/tmp/a' + key)", r"/tmp/a\*+: .* path"),
        ("os.symlink(key, '/f')", "/f: .* target"),
        ("os.setxattr('/tmp', 'user.k', key.encode())", "/tmp: .* xattrs"),
    ],
)
def test_a_secret_is_refused_by_name_and_path(create, client, name, leak, where):
    value = secrets.token_hex(8)
    box = create(secrets={"EMPTY": "", "KEY": value})
    python(box, f"import os; key = os.environ['KEY']\n{leak}")
    with pytest.raises(dsec.PermissionDeniedError, match=where) as refusal:
        box.pack_diff(name)
    assert "KEY" in str(refusal.value)
    assert value not in str(refusal.value)
    with pytest.raises(dsec.NotFoundError):
        client.images.inspect(name)


def test_a_secret_in_a_variable_is_refused(create, busybox, name):
    box = create(busybox, secrets={"KEY": "hush-hush"}, env={"URL": "me:hush-hush@example.org"})
    with pytest.raises(dsec.PermissionDeniedError, match=r"secret KEY .* variable URL"):
        box.pack_diff(name)


def test_a_repeat_returns_the_first_image(create, busybox, name):
    box = create(busybox)
    output(box, "echo 1 > /f")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: box.pack_diff(name, op_id="once"), range(2))
    assert first == second
    output(box, "echo 2 > /f")
    with pytest.raises(dsec.ConflictError):
        box.pack_diff("another", op_id="once")
    with pytest.raises(dsec.InvalidArgumentError, match="not an image name"):
        box.pack_diff("no good")
    box.stop()
    assert box.pack_diff(name, op_id="once") == first
    with pytest.raises(dsec.SandboxStoppedError):
        box.pack_diff(name)


def test_too_many_layers(private_server):
    with private_server("[image]\nmax_layers = 2").client() as client:
        box = client.create("busybox")
        output(box, "touch /one")
        box = client.create(box.pack_diff("two").name)
        output(box, "touch /two")
        with pytest.raises(dsec.LimitExceededError, match=r"image\.max_layers is 2"):
            box.pack_diff("three")


@pytest.mark.containers_only("a machine is not trusted again after a failed read of its layer")
def test_a_renamed_directory_that_cannot_be_read_is_the_platforms_fault(loading):
    server, client = loading(f"read_deadline = {scaled(0.3)}")
    box = client.create("data")
    output(box, "mv /data /moved")
    with hidden(server.store / "chunks"), pytest.raises(dsec.LayerUnavailableError, match="/moved"):
        box.pack_diff("moved")
    assert client.create(box.pack_diff("moved").name).read("/moved/big") == content("big")
