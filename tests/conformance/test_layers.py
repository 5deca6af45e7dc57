"""Images are placed under paths, stacked at create time, and add to the environment."""

import io
import struct
import tarfile
import uuid

import pytest

import dsec
from harness.oci import Layout, digest_of, layer, layout_of

TOOL = "#!/bin/sh\necho found\n"
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@pytest.fixture
def imported(client, tmp_path):
    """Imports {path: text}, a tar's bytes or a folder under a new name, and returns the name."""

    def make(source, name=None, **options):
        name = name or f"layer-{uuid.uuid4().hex[:8]}"
        if isinstance(source, dict | bytes):
            (tmp_path / "tar").write_bytes(layer(source) if isinstance(source, dict) else source)
            source = tmp_path / "tar"
        client.images.import_(source, name, **options)
        return name

    return make


def run(box, command):
    result = box.exec(command)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout.splitlines()


def directory(path, mode, uid, headers=None):
    """A tar of one directory."""
    entry = tarfile.TarInfo(path)
    entry.type, entry.mode, entry.uid, entry.pax_headers = tarfile.DIRTYPE, mode, uid, headers or {}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        tar.addfile(entry)
    return buffer.getvalue()


def test_later_layers_win_and_a_moved_tag_spares_a_live_sandbox(create, busybox, imported):
    repo = imported({"app/a": "repo", "app/b": "repo"})
    imported({"app/b": "old"}, "moved-tools", env={"TOOLS": "old"})
    old = create(busybox, layers=[repo, "moved-tools"])
    imported({"app/b": "new"}, "moved-tools", env={"TOOLS": "new"})
    show = 'echo "$(cat /app/a) $(cat /app/b) $TOOLS"'
    assert run(create(busybox, layers=[repo, "moved-tools"]), show) == ["repo new new"]
    assert run(create(busybox, layers=["moved-tools", repo]), show) == ["repo repo new"]
    assert run(old, show) == ["repo old old"]


def test_placing_leaves_the_directories_beneath_as_they_are(create, imported):
    home = imported(directory("home/user", 0o750, 1000, {"SCHILY.xattr.user.note": "mine"}))
    kit = {"./": "", "tool": TOOL}  # Its root is open to all.
    places = ["/tmp/x", "/root/x", "/home/user/app", "/var/tmp", "/new/deep", "/"]
    box = create(layers=[home, *(imported(kit, at=at) for at in places)])
    assert run(box, "stat -c '%a %u' / /tmp /root /home/user /var/tmp /new /new/deep") == [
        "755 0",
        "1777 0",
        "700 0",
        "750 1000",
        "1777 0",
        "755 0",
        "777 0",
    ]
    list_xattrs = "import os; print(*os.listxattr('/home/user'))"
    assert run(box, ["python3", "-c", list_xattrs]) == ["user.note"]
    assert run(box, "; ".join(f"{at}/tool" for at in places)) == ["found"] * len(places)


@pytest.mark.core
def test_a_layer_follows_the_links_of_a_merged_usr(create, imported):
    layers = [
        imported({"run": TOOL}, at="/bin/kit"),
        imported({"x": "library\n"}, at="/lib/kit"),
        imported({"sbin/": "", "sbin/one": TOOL, "usr/sbin/two": TOOL, "bin/.wh.yes": ""}),
    ]
    box = create(layers=layers)
    assert run(box, "readlink /bin /lib /sbin") == ["usr/bin", "usr/lib", "usr/sbin"]
    assert run(box, "/bin/kit/run; one; two; cat /lib/kit/x") == [*["found"] * 3, "library"]
    assert run(box, "stat -c %a /usr/sbin; test ! -e /usr/bin/yes") == ["755"]


def test_one_toolkit_suits_bases_that_differ(create, busybox, imported):
    kit = imported({"run": TOOL}, at="/bin/kit")
    show = "stat -c %F /bin; /bin/kit/run"
    for _ in range(2):
        assert run(create(busybox, layers=[kit]), show) == ["directory", "found"]
        assert run(create(layers=[kit]), show) == ["symbolic link", "found"]


def test_a_fitted_layer_survives_packing_and_clean_up(private_server, tmp_path):
    (tmp_path / "kit").write_bytes(layer({"tool": TOOL}))
    show = "stat -c %a /tmp; tool"
    with private_server().client() as client:
        client.images.import_(tmp_path / "kit", "kit", at="/tmp/x", env={"PATH": "/tmp/x:$PATH"})
        for _ in range(2):
            with client.create("busybox", layers=["kit"]) as box:
                client.images.gc()
                assert run(box, show) == ["1777", "found"]
            client.images.gc()
        with client.create("busybox", layers=["kit"]) as box:
            box.pack_diff("packed")
        client.images.remove("kit")
        client.images.gc()
        with client.create("packed") as box:
            assert run(box, show) == ["1777", "found"]
        assert client.images.check().damage == []


def test_a_place_that_is_a_file_beneath_is_refused(create, busybox, imported):
    kit = imported({"a": ""}, at="/etc/passwd/x")
    with pytest.raises(dsec.InvalidArgumentError, match=f'{kit}.*"/etc/passwd".*a file'):
        create(busybox, layers=[kit])


def test_an_image_can_be_placed(create, busybox, imported, tmp_path):
    layers = [layer({"bin/tool": TOOL, "gone": ""}), layer({".wh.gone": ""})]
    folder = layout_of(tmp_path / "oci", layers, {"Env": ["A=1"], "WorkingDir": "/work"})
    imported(folder)
    box = create(busybox, layers=[imported(folder, at="/tmp/kit")])
    assert run(box, 'stat -c %a /tmp; ls /tmp/kit; /tmp/kit/bin/tool; echo "[$A]"') == [
        "1777",
        "bin",
        "found",
        "[]",
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"at": "opt"}, "must start with"),
        ({"at": "/../x"}, "leaves the root"),
        ({"at": "/dev/shm/x"}, "its own /dev"),
        ({"env": {"A": "${B:-c}"}}, r'"A".*\$NAME'),
        ({"env": {"A": "5$"}}, r'"A".*\$\$'),
    ],
)
@pytest.mark.containers_only("it starts no sandbox")
def test_bad_options(imported, options, words):
    with pytest.raises(dsec.InvalidArgumentError, match=words):
        imported({"a": ""}, **options)


def test_layers_add_to_the_environment_in_order(client, create, imported):
    added = {"PATH": "/opt/a:$PATH", "LIBS": "/opt/a:$LIBS", "A": "one", "B": "$$1 [$A]"}
    first = imported({"tool": TOOL}, at="/opt/a", env=added)
    second = imported({"b": ""}, env={"PATH": "${PATH}:/opt/b", "LIBS": "$LIBS:/b", "A": "${A}2"})
    assert client.images.inspect(first).added_env == added
    box = create(layers=[first, second])
    assert run(box, "printenv PATH LIBS A B") == [
        f"/opt/a:{DEFAULT_PATH}:/opt/b",
        "/opt/a:/b",
        "one2",
        "$1 []",
    ]
    assert run(box, ["tool"]) == run(box, ["bash", "-lc", "tool"]) == ["found"]
    assert run(create(layers=[first], env={"A": "$own"}), "printenv A") == ["$own"]


def test_an_environment_that_explodes_is_refused(create, busybox, imported):
    doubling = imported({"a": ""}, env={"PATH": "$PATH" * 64})
    with pytest.raises(dsec.LimitExceededError, match=f"PATH of {doubling}"):
        create(busybox, layers=[doubling] * 9)


def test_a_stacked_image_brings_its_env_and_only_its_own_folders(
    create, busybox_archive, imported, tmp_path
):
    def image(name, tar, **settings):
        return imported(layout_of(tmp_path / name, [tar], settings))

    base = image("base", busybox_archive.read_bytes(), Env=["PATH=/conda:/bin", "A=base", "B=base"])
    own = [f"PATH=/kit:{DEFAULT_PATH}", "B=$kit"]
    kit = image("kit", layer({"kit/": ""}), Env=own, User="nobody", WorkingDir="/kit")
    show = 'echo "$PATH $A $B $(pwd) $(id -u)"'
    assert run(create(base, layers=[kit]), show) == ["/kit:/conda:/bin base $kit / 0"]


@pytest.mark.core
def test_128_layers_run_as_one_image_and_as_stacked_names(
    create, busybox, busybox_archive, imported, tmp_path
):
    layers = [layer({f"each/{n}": "", "top": str(n)}) for n in range(127)]
    tall = imported(layout_of(tmp_path / "oci", [busybox_archive.read_bytes(), *layers]))
    names = [imported(tar) for tar in layers]
    for box in create(tall), create(busybox, layers=names):
        assert run(box, "ls /each | wc -l; cat /top") == ["127", "126"]
    with pytest.raises(dsec.LimitExceededError, match="129 layers"):
        create(tall, layers=[imported({"more": ""})])


def test_a_layer_in_the_store_is_not_converted_again(private_server, busybox_archive, tmp_path):
    lower = [busybox_archive.read_bytes(), layer({"app/a": "1"})]
    layout = Layout(tmp_path / "thin")
    thin = layout.finish(layout.image([*lower, layer({"tmp/b": "2"})]))
    for tar in lower:
        layout.path_of(layout.layer(tar)).unlink()

    with private_server(busybox=False).client() as client:
        client.images.import_(layout_of(tmp_path / "first", lower), "first")
        events = []
        client.images.import_(thin, "second", progress=events.append)
        assert {e.step for e in events if e.step.startswith(("skipping", "converting"))} == {
            "skipping layer 1 of 3: it is in the store",
            "skipping layer 2 of 3: it is in the store",
            "converting layer 3 of 3",
        }
        client.images.remove("first")
        client.images.gc()
        with client.create("second") as box:
            assert run(box, "stat -c %a /tmp; cat /app/a /tmp/b") == ["1777", "12"]

    with private_server(busybox=False).client() as client:
        client.images.import_(layout_of(tmp_path / "again", lower), "first")
        client.images.remove("first")
        client.images.gc()
        with pytest.raises(dsec.NotFoundError, match=r"layer 1 of 3.*pull again"):
            client.images.import_(thin, "second")


def test_a_false_diff_id_is_not_remembered(create, busybox, imported, tmp_path):
    honest = layer({"which": "honest"})
    claim = {"diff_ids": [digest_of(honest)]}
    with pytest.raises(dsec.InvalidImageError, match="diff_id"):
        imported(layout_of(tmp_path / "a", [layer({"which": "forged"})], rootfs=claim))
    box = create(busybox, layers=[imported(layout_of(tmp_path / "b", [honest]))])
    assert box.read("/which") == b"honest"


@pytest.mark.core
def test_etc_has_the_attributes_of_the_image(create, busybox, imported):
    profiles = imported(directory("etc/profile.d", 0o710, 7))
    # user:1000:rwx, in the kernel's form.
    entries = [(1, 7, -1), (2, 7, 1000), (4, 5, -1), (16, 7, -1), (32, 1, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    header = {"SCHILY.xattr.system.posix_acl_access": acl.decode(errors="surrogateescape")}
    layers = [profiles, imported(directory("etc", 0o771, 5, header)), imported({"x": ""})]
    box = create(busybox, layers=layers, env={"PATH": "/bin"})
    show = "stat -c '%a %u' /etc /etc/profile.d; cat /etc/hostname /etc/profile.d/*"
    assert run(box, show)[:3] == ["771 5", "710 7", "sandbox"]
    assert box.exec("touch /etc/x", user="1000").exit_code == 0
    assert box.exec("touch /etc/y", user="1001").exit_code == 1


def test_a_call_sees_the_etc_of_the_image(client, base, imported):
    layers = [imported(directory("etc", 0o755, 5))]
    called = client.call("import os; print(os.stat('/etc').st_uid)", image=base, layers=layers)
    assert called.stdout == "5\n"


@pytest.mark.parametrize("path", ["/etc", "/etc/profile.d"])
def test_a_link_in_place_of_etc_stays(create, busybox, path):
    box = create(busybox, env={"PATH": "/bin"})
    run(box, f"mv {path} /moved; echo kept > /moved/x; ln -s /moved {path}")
    packed = create(box.pack_diff(f"linked-{uuid.uuid4().hex[:8]}").name)
    assert run(packed, f"readlink {path}; cat {path}/x") == ["/moved", "kept"]
