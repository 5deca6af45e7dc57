"""Each kind of input is imported, and then looked at from inside a sandbox."""

import json
import os
import struct
import subprocess
import sys
import tarfile

import pytest

from harness import BASE_TAR, BINARY
from harness.oci import ARCHITECTURE, Layout, layer, layout_of, skopeo_copy

DESCRIBE = """
import hashlib, json, os, stat, sys
os.chdir(sys.argv[1])
found, first_names = {}, {}
for path in sorted(os.path.join(top, n) for top, ds, fs in os.walk(b".") for n in ds + fs):
    s = os.lstat(path)
    names = os.listxattr(path, follow_symlinks=False)
    found[repr(path)] = {
        "stat": [oct(s.st_mode), s.st_uid, s.st_gid, int(s.st_mtime), s.st_nlink],
        "same as": repr(first_names.setdefault((s.st_dev, s.st_ino), path)),
        "xattrs": {n: os.getxattr(path, n).hex() for n in names if n != "security.selinux"},
        "link": stat.S_ISLNK(s.st_mode) and repr(os.readlink(path)),
        "data": stat.S_ISREG(s.st_mode) and hashlib.sha256(open(path, "rb").read()).hexdigest(),
    }
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def varied_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("varied")
    top = root / "varied"
    (top / "shared").mkdir(parents=True)
    for name in ("setuid", "capable", "acl", "e\u0301 \u00e9\n", os.fsdecode(b"\xff"), "n" * 255):
        (top / name).write_bytes(os.urandom(5000))
    with (top / "sparse").open("wb") as sparse:
        sparse.seek(1 << 20)
        sparse.write(b"middle")
        sparse.truncate(2 << 20)
    (top / "empty").touch()
    (top / "shared/link").hardlink_to(top / "setuid")
    (top / "dangling").symlink_to(os.fsdecode(b"/nowhere/\xfe"))
    os.mkfifo(top / "fifo")
    os.chown(top / "setuid", 1234, 4321)
    (top / "setuid").chmod(0o6751)
    (top / "shared").chmod(0o1777)
    os.utime(top / "empty", (0, 1_000_000_000))
    os.setxattr(top / "empty", "user.note", b"\0\xff")
    bind_low_ports = struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0)
    os.setxattr(top / "capable", "security.capability", bind_low_ports)
    # user::rw-, user:1234:rwx, group::r--, mask::rwx, other::---
    rules = [(1, 6, -1), (2, 7, 1234), (4, 4, -1), (0x10, 7, -1), (0x20, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *rule) for rule in rules)
    os.setxattr(top / "acl", "system.posix_acl_access", acl)
    os.setxattr(top / "shared", "system.posix_acl_default", acl)
    return root


@pytest.mark.parametrize(
    "form",
    [
        pytest.param("tar --acls", marks=pytest.mark.core),
        "tar --gzip",
        "tar --xz",
        "tar --zstd",
        "folder by SDK",
        "folder by CLI",
    ],
)
def test_a_root_file_system_keeps_everything(server, client, create, varied_root, tmp_path, form):
    name = "varied:" + form.split()[-1].strip("-")
    if form == "folder by CLI":
        subprocess.run([BINARY, "image", "import", varied_root, name], env=server.env, check=True)
    elif form == "folder by SDK":
        client.images.import_(varied_root, name)
    else:
        flags = ["--xattrs", "--sparse", "-C", varied_root, "-cf", tmp_path / "root", "."]
        subprocess.run([*form.split(), *flags], check=True)
        client.images.import_(tmp_path / "root", name)

    box = create(layers=[name])
    inside = box.exec(["python3", "-c", DESCRIBE, "/varied"])
    outside = subprocess.check_output([sys.executable, "-c", DESCRIBE, varied_root / "varied"])
    assert inside.stderr == ""
    # Linux 6.1 enforces an ACL through an idmapped overlay, but reports the ids in it as -1.
    named, unmapped = (struct.pack("<HHi", 2, 7, uid).hex() for uid in (1234, -1))
    assert json.loads(inside.stdout.replace(unmapped, named)) == json.loads(outside)
    readers = [box.exec("wc -c < /varied/acl", user=f"{uid}:{uid}") for uid in (1234, 1235)]
    assert [reader.stdout for reader in readers] == ["5000\n", ""]
    assert "Permission denied" in readers[1].stderr


@pytest.fixture(scope="module")
def layered(tmp_path_factory, busybox_archive):
    lower = {"app/gone": "1", "app/kept": "1", "app/changed": "1", "cache/old": "1"}
    upper = {"app/.wh.gone": "", "app/changed": "2", "cache/.wh..wh..opq": "", "cache/new": "2"}
    layers = [busybox_archive.read_bytes(), layer(lower), layer({**upper, "tmp/x": ""})]
    # `docker save` writes a repeated layer as a link to the first.
    layers += [layer({}), layer({})]
    settings = {"Env": ["A=b=c"], "Entrypoint": ["sh", "-c"], "Cmd": ["true"]}
    return layout_of(tmp_path_factory.mktemp("layered"), layers, settings)


def as_new_docker_save(folder, path):
    """Docker 25 and later write an OCI layout with a manifest.json beside it."""

    def blob(descriptor):
        return "blobs/" + descriptor["digest"].replace(":", "/")

    (descriptor,) = json.loads((folder / "index.json").read_text())["manifests"]
    manifest = json.loads((folder / blob(descriptor)).read_text())
    saved = [{"Config": blob(manifest["config"]), "Layers": list(map(blob, manifest["layers"]))}]
    path.with_name("manifest.json").write_text(json.dumps(saved))
    with tarfile.open(path, "w:gz") as tar:
        tar.add(folder, ".")
        tar.add(path.with_name("manifest.json"), "./manifest.json")


def as_old_docker_save(folder, path):
    """Names each layer by "ID/layer.tar", which is a symbolic link in skopeo's archives."""
    skopeo_copy(folder, f"docker-archive:{path}.tar")
    path.mkdir()
    subprocess.run(["tar", "-C", path, "-xf", f"{path}.tar"], check=True)
    links = {link.resolve().name: str(link.relative_to(path)) for link in path.glob("*/layer.tar")}
    (saved,) = json.loads((path / "manifest.json").read_text())
    saved["Layers"] = [links[name] for name in saved["Layers"]]
    (path / "manifest.json").write_text(json.dumps([saved]))


WRAPPINGS = {
    "oci": lambda folder, path: skopeo_copy(folder, f"oci:{path}:v1"),
    "oci-zstd": lambda folder, path: skopeo_copy(
        folder, f"oci:{path}:v1", "--dest-compress-format=zstd"
    ),
    "oci-archive": lambda folder, path: skopeo_copy(folder, f"oci-archive:{path}"),
    "docker-archive": lambda folder, path: skopeo_copy(folder, f"docker-archive:{path}:app:v1"),
    "docker-old": as_old_docker_save,
    "docker-new": as_new_docker_save,
}


@pytest.mark.parametrize("form", WRAPPINGS)
@pytest.mark.containers_only("it starts no sandbox")
def test_every_wrapping_gives_the_same_image(client, layered, tmp_path, form):
    WRAPPINGS[form](layered, tmp_path / "image")
    image = client.images.import_(tmp_path / "image", f"layered:{form}")
    assert image.digest == client.images.import_(layered, "layered").digest
    assert (image.env, image.entrypoint, image.cmd) == ({"A": "b=c"}, ["sh", "-c"], ["true"])


@pytest.mark.core
@pytest.mark.sample
def test_deleted_files_stay_deleted_and_no_marker_shows(client, create, layered):
    client.images.import_(layered, "layered")
    box = create("layered")
    listing = box.exec("find /app /cache -type f | sort; cat /app/changed")
    assert (listing.stdout, listing.stderr) == ("/app/changed\n/app/kept\n/cache/new\n2", "")
    assert box.exec("stat -c %a /tmp").stdout == "1777\n"
    assert box.exec("echo 3 > /app/gone && rm -r /app /cache").exit_code == 0


@pytest.mark.core
def test_a_layer_deletes_from_whatever_it_is_stacked_on(client, create, busybox, tmp_path):
    (tmp_path / "patch").write_bytes(layer({"bin/.wh.vi": "", "new/.wh.nothing": ""}))
    client.images.import_(tmp_path / "patch", "patch")
    listing = create(busybox, layers=["patch"]).exec("test ! -e /bin/vi && ls -A /new")
    assert (listing.exit_code, listing.stdout, listing.stderr) == (0, "", "")


@pytest.mark.sample
def test_settings_apply_image_then_sandbox_then_command(client, create, busybox_archive, tmp_path):
    settings = {
        "Env": ["A=image", "B=image", "C=image"],
        "WorkingDir": "/srv/app",
        "User": "nobody",
    }
    client.images.import_(layout_of(tmp_path, [busybox_archive.read_bytes()], settings), "settings")
    show = 'echo "$A $B $C $(pwd) $(id -u)"'
    assert create("settings").exec(show).stdout == "image image image /srv/app 65534\n"
    box = create("settings", env={"B": "box", "C": "box"}, cwd="/tmp", user="1234")
    assert box.exec(show).stdout == "image box box /tmp 1234\n"
    own = box.exec(show, env={"C": "command"}, cwd="/etc", user="root")
    assert own.stdout == "image box command /etc 0\n"


def test_a_login_shell_keeps_the_path_of_the_image(client, create, tmp_path):
    layers = [BASE_TAR.read_bytes(), layer({"opt/kit/bin/tool": "#!/bin/sh\necho found\n"})]
    folder = layout_of(tmp_path, layers, {"Env": ["PATH=/opt/kit/bin:/usr/bin:/bin"]})
    client.images.import_(folder, "with-path")
    box = create("with-path")
    assert box.exec(["tool"]).stdout == "found\n"
    assert box.exec(["bash", "-lc", "tool"]).stdout == "found\n"


@pytest.mark.containers_only("it starts no sandbox")
def test_takes_this_platform_from_nested_indexes(client, tmp_path):
    layout = Layout(tmp_path)

    def built_for(label, **platform):
        image = layout.image([layer({"f": label})], {"Env": [f"IS={label}"]}, **platform)
        return {**image, "platform": {"os": "linux", "architecture": ARCHITECTURE, **platform}}

    absent = built_for("foreign", architecture="s390x")
    layout.path_of(absent).unlink()
    attestation = {
        **layout.image([b"{}"]),
        "annotations": {"vnd.docker.reference.type": "attestation-manifest"},
    }
    platforms = [absent, built_for("windows", os="windows"), built_for("ours"), attestation]
    folder = layout.finish(layout.index(layout.index(*platforms, built_for("v3", variant="v3"))))
    assert client.images.import_(folder, "platforms").env == {"IS": "ours"}


@pytest.mark.containers_only("it starts no sandbox")
def test_takes_the_image_whose_tag_is_the_name(client, tmp_path):
    layout = Layout(tmp_path)
    tagged = [
        {
            **layout.image([layer({"f": ""})], {"User": tag}),
            "annotations": {"org.opencontainers.image.ref.name": tag},
        }
        for tag in ("v1", "v2", "example.org/several:v3")
    ]
    folder = layout.finish(*tagged)
    for tag in ("v1", "v2", "v3"):
        assert client.images.import_(folder, f"several:{tag}").user.endswith(tag)
