"""A build's life on the server: uploads, pulls, refusals, deletion and restarts."""

import json
import os
import signal

import pytest

import e2b
from e2b import Template
from harness import eventually
from harness.cluster import Cluster
from harness.oci import layout_of
from harness.registry import PASSWORD, USER, Registry

from .clients import pointed_at, request
from .templates import api, build, drain, on_base, write

pytestmark = pytest.mark.newest


def test_refusals(name):
    here = "127.0.0.1:1/image"
    refused = [
        (Template().from_aws_registry(here, "id", "secret", "region"), {}, "type 'aws'"),
        (Template().from_gcp_registry(here, {"a": "b"}), {}, "type 'gcp'"),
        (Template().from_image("--help"), {}, "not an image name"),
        (Template().from_template("mcp-gateway").add_mcp_server("a"), {}, "'mcp-gateway' not"),
        (
            Template()
            .from_template("devcontainer")
            .beta_dev_container_prebuild("/a")
            .beta_set_dev_container_start("/a"),
            {},
            "'devcontainer' not found",
        ),
        (on_base(), {"max_cpu_count": 4}, "maxCpuCount is not supported"),
        (on_base(), {"max_memory_mb": 4096}, "maxMemoryMB is not supported"),
        (on_base(), {"min_free_disk_mb": 1 << 30}, "minFreeDiskMb"),
        (on_base(), {"tags": ["a/b"]}, "not a tag"),
    ]
    for template, options, reason in refused:
        with pytest.raises(e2b.BuildException, match=reason):
            build(template, name, **options)
    for bad, reason in (("tags", "reserved"), ("a b", "not an image name")):
        with pytest.raises(e2b.BuildException, match=reason):
            build(on_base(), bad)
    assert not Template.exists(name)


def test_a_build_in_the_background_ends_with_its_template(name):
    info = Template.build_in_background(on_base().run_cmd("while echo on; do sleep .1; done"), name)
    eventually(lambda: "on" in Template.get_build_status(info).logs)
    assert not Template.exists(name)
    assert Template.get_info(name).build_status == "building"
    assert Template.delete(name)
    assert "deleted" in eventually(lambda: Template.get_build_status(info).reason).message
    lines = Template.get_build_status(info).logs
    assert Template.get_build_status(info, logs_offset=2).logs == lines[2:]


def test_uploads_are_bounded_and_removed(private_server):
    own = private_server("[image]\nmax_size_mb = 8")
    folder = own.data_dir / "e2b-builds"
    build_id = api(own, "POST", "/v3/templates", {"name": "t"})[1]["buildID"]
    status, offer = api(own, "GET", "/templates/t/files/abc")
    assert (status, offer["present"]) == (201, False)
    url = offer["url"]
    assert request(own, "PUT", url[:-1] + "x", body=b"x")[0] == 403
    assert request(own, "PUT", url, body=bytes((8 << 20) + 1))[0] == 413
    assert request(own, "PUT", url, body=b"not a tar" * 100)[0] == 200
    assert api(own, "GET", "/templates/t/files/abc")[1]["present"]
    eventually(lambda: len(os.listdir(folder)) == 1)

    step = {"type": "COPY", "args": ["a", "/a"], "filesHash": "abc"}
    recipe = {"fromImage": "busybox", "steps": [step]}
    assert api(own, "POST", f"/v2/templates/t/builds/{build_id}", recipe)[0] == 202
    path = f"/templates/t/builds/{build_id}/status"
    assert "not a tar" in eventually(lambda: api(own, "GET", path)[1].get("reason"))["message"]
    eventually(lambda: os.listdir(folder) == [])
    assert request(own, "PUT", url, body=b"x")[0] == 403


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ({"type": "ARG", "args": ["a"]}, "'ARG' is not supported"),
        ({"type": "RUN"}, "RUN takes a command"),
        ({"type": "RUN", "args": ["a\0"]}, "NUL"),
        ({"type": "ENV", "args": ["a"]}, "pairs"),
        ({"type": "COPY", "args": ["a", "b"], "filesHash": "c"}, "nothing has been uploaded"),
        ({"type": "COPY", "args": ["a", "b", "", "7 x"], "filesHash": "c"}, "octal"),
    ],
)
def test_malformed_steps(server, name, step, reason):
    build_id = api(server, "POST", "/v3/templates", {"name": name})[1]["buildID"]
    recipe = {"fromImage": "base", "steps": [step]}
    status, error = api(server, "POST", f"/v2/templates/{name}/builds/{build_id}", recipe)
    assert status == 400
    assert reason in error["message"]


def test_a_restart_ends_builds_as_the_platforms_fault(private_server):
    own = private_server()
    with pointed_at(own):
        done = Template.build(Template().from_image("busybox"), "done", memory_mb=256)
        endless = Template().from_image("busybox").run_cmd("echo on; sleep 600")
        cut = Template.build_in_background(endless, "cut")
        eventually(lambda: "on" in Template.get_build_status(cut).logs)
    own.restart(signal.SIGKILL)
    with pointed_at(own):
        status = Template.get_build_status(cut)
        assert status.status == "error"
        assert status.reason.message.startswith("platform fault")
        assert not Template.exists("cut")
        assert Template.get_build_status(done).status == "ready"
        assert Template.get_info("done").default_build.memory_mb == 256


def test_pulling(private_server, busybox_archive, tmp_path, name):
    (tmp_path / "registry").mkdir()
    with Registry(tmp_path / "registry", password=True) as registry:
        layout = layout_of(tmp_path / "layout", [busybox_archive.read_bytes()])
        image = registry.push(layout, "team/tool:v1")
        with pytest.raises(e2b.BuildException, match=r"dsec image pull .* e2b\.registries"):
            build(Template().from_image(image, USER, PASSWORD), name)
        assert registry.downloads() == []

        own = private_server(f'[e2b]\nregistries = ["http://{registry.address}"]', busybox=False)
        with pointed_at(own):
            for login in ((), (USER, "wrong")):
                with pytest.raises(e2b.BuildException, match=r"^pull .*(unauthorized|authenti)"):
                    build(Template().from_image(image, *login), name)
            with pytest.raises(e2b.BuildException, match=r"^pull .*manifest unknown"):
                build(Template().from_image(image + "x", USER, PASSWORD), name)
            lines = build(Template().from_image(image, USER, PASSWORD).run_cmd("echo ran"), name)
            digest = json.loads((layout / "index.json").read_text())["manifests"][0]["digest"]
            pinned = registry.push(layout, "team/tool:v2", "--preserve-digests") + "@" + digest
            build(Template().from_image(pinned, USER, PASSWORD), name)
    assert "ran" in lines
    assert PASSWORD not in own.log() + "".join(lines)
    eventually(lambda: os.listdir(own.data_dir / "e2b-builds") == [])
    with pointed_at(own):
        build(Template().from_image(image), name)  # The project has it now.
        with pytest.raises(e2b.BuildException, match=r"^platform fault \(unavailable\)"):
            build(Template().from_image(f"{registry.address}/other"), name)


def test_through_a_gateway(busybox_archive, tmp_path):
    write(tmp_path, {"a": "copied"})
    with Cluster(gateways=1) as cluster, cluster.client() as client, pointed_at(cluster):
        client.images.import_(busybox_archive, "base")
        build(on_base(tmp_path).copy("a", "/a").set_start_cmd("touch /b", "test -e /b"), "t")
        with e2b.Sandbox.create("t") as sandbox:
            snapshot = sandbox.create_snapshot()
            assert drain(sandbox.list_snapshots()) == [snapshot]
        with e2b.Sandbox.create(snapshot.snapshot_id) as copy:
            assert (copy.files.read("/a"), copy.files.read("/b")) == ("copied", "")
