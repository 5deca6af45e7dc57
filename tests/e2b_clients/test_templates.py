"""Building, listing and deleting templates with E2B's clients."""

import asyncio
import json
import os
import secrets
import signal

import pytest

import dsec
import e2b
from e2b import Template
from harness import eventually, within
from harness.cluster import Cluster
from harness.oci import layout_of
from harness.registry import PASSWORD, USER, Registry

from .clients import e2b_key, output, pointed_at, request, run_with

TEXT = "a \"b\" 'c' \\ `id` $(id) $1 \\\nRUN touch /injected\n# ü <<EOF \\"


@pytest.fixture
def name(client):
    """Shaped like Harbor's. Its images end with the test."""
    chosen = f"Task__{secrets.token_hex(4)}"
    yield chosen
    for image in client.images.list():
        if chosen in image.name:
            client.images.remove(image.name)


@pytest.fixture(autouse=True)
def quick_polling(monkeypatch):
    monkeypatch.setattr(Template, "_logs_refresh_frequency", 0.02)


def build(template, name, **options):
    """Returns the lines of the log."""
    lines = []
    Template.build(
        template, alias=name, on_build_logs=lambda entry: lines.append(entry.message), **options
    )
    return lines


def on_base(context=None):
    return Template(file_context_path=context).from_base_image()


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def drain(pages):
    items = []
    while pages.has_next:
        items += pages.next_items()
    return items


def api(server, method, path, body=None):
    status, text = request(server, method, path, {"X-API-Key": e2b_key(server.api_key)}, body)
    return status, json.loads(text or "null")


def test_a_dockerfile_as_harbor_builds_it(name, spawn, tmp_path, client):
    write(tmp_path, {"app/main.sh": "echo $GREETING", "app/lib/x": ""})
    dockerfile = """FROM base
        ENV GREETING=hello PATH=/opt/bin:$PATH
        COPY app /srv/app
        RUN echo building && whoami > /builder
        CMD touch /tmp/started
    """
    template = Template(file_context_path=tmp_path).from_dockerfile(dockerfile)
    with within(15):  # The client asks for `sleep 20`.
        lines = build(template, name, cpu_count=1, memory_mb=512)
        sandbox = spawn(name)
    assert "building" in lines
    assert any(line.endswith("] RUN echo building && whoami > /builder") for line in lines)
    shown = output(sandbox, "whoami; pwd; cat /builder; sh /srv/app/main.sh; ls /srv/app/lib")
    assert shown.split() == ["user", "/home/user", "root", "hello", "x"]
    assert output(sandbox, "touch mine && echo $PATH").startswith("/opt/bin:/")
    eventually(lambda: sandbox.files.exists("/tmp/started"))
    assert (sandbox.get_info().cpu_count, sandbox.get_info().memory_mb) == (1, 512)
    with client.create(name) as native:
        assert native.exec("cat /builder").stdout == "root\n"


def test_text_stays_text(name, spawn, tmp_path):
    odd = "a \"b\" 'c' $d ü.txt"
    write(tmp_path, {odd: "odd"})
    directory = '/w "x"\nRUN touch /injected\n\\'
    template = (
        on_base(tmp_path)
        .set_envs({"TEXT": TEXT, "PRICE": "\\$HOME"})
        .set_workdir(directory)
        .copy(odd, '/to "it"\nRUN touch injected')
        .run_cmd("cat > /script <<'END'\nFROM x \\\n\nEND\n[[ -n bash ]]")
    )
    build(template, name)
    sandbox = spawn(name)
    assert output(sandbox, 'printf %s "$TEXT$PRICE"') == TEXT + "$HOME"
    assert output(sandbox, "pwd") == directory
    assert output(sandbox, "cat /to* /script") == "oddFROM x \\\n"
    assert not sandbox.files.exists("/injected")
    with pytest.raises(e2b.BuildException, match="is not a user's name"):
        build(on_base().set_user('a"; touch /injected; "'), name)


def test_copies(name, spawn, tmp_path):
    write(tmp_path, {"a.txt": "a", "b.txt": "b", "c.md": "c", "d/e/f.py": "f", "d/g.c": ""})
    (tmp_path / "d/link").symlink_to("e/f.py")
    (tmp_path / "d/twin").hardlink_to(tmp_path / "d/g.c")
    (tmp_path / "big").write_bytes(os.urandom(3 << 20))
    template = (
        on_base(tmp_path)
        .copy("*.txt", "/out/glob/")
        .copy("d/**/*.py", "/out/deep")
        .copy_items([{"src": "d", "dest": "/out/tree"}, {"src": "big", "dest": "/out/"}])
        .copy("c.md", "/out/owned", user="user", mode=0o640, force_upload=True)
        .set_user("bob")
        .set_workdir("/out/bob")
        .copy(".", ".")
    )
    build(template, name)
    sandbox = spawn(name)
    listed = output(sandbox, "cd /out; find glob deep tree ! -type d | sort").split()
    assert " ".join(listed) == (
        "deep/e/f.py glob/a.txt glob/b.txt tree/e/f.py tree/g.c tree/link tree/twin"
    )
    assert output(sandbox, "readlink /out/tree/link") == "e/f.py"
    assert output(sandbox, "stat -c '%U %a' /out/owned") == "user 640"
    assert output(sandbox, "stat -c %U . a.txt /out/big").split() == ["bob", "bob", "root"]
    assert sandbox.files.read("/out/big", format="bytes") == (tmp_path / "big").read_bytes()


@pytest.mark.parametrize("image", ["base", "busybox"])
def test_users(name, client, request, image):
    template = (
        Template()
        .from_image(request.getfixturevalue(image))
        .set_envs({"WHO": "carol"})
        .set_user("$WHO")
        .run_cmd("id -un > /home/carol/who")
        .run_cmd("id -u >> /home/carol/who", user="root")
        .set_user("carol")
        .run_cmd("grep -c ^carol: /etc/passwd >> /home/carol/who")
    )
    build(template, name)
    with client.create(name) as box:
        assert box.exec("cat ~/who").stdout.split() == ["carol", "0", "1"]


@pytest.mark.newest
def test_steps_that_are_commands(name, spawn):
    # A test can reach no registry of packages, so these programs only note how they were called.
    note = """printf '#!/bin/sh\\necho "${0##*/} $*" >> /calls' > /usr/local/bin/note"""
    template = on_base().run_cmd([note, "chmod +x /usr/local/bin/note"])
    template.run_cmd("cd /usr/local/bin; for p in pip npm bun apt-get git; do ln -sf note $p; done")
    template.pip_install("p").npm_install("n").bun_install("b").apt_install("a").git_clone("g")
    template.make_dir(["/m/a", "/m/b"]).rename("/m/a", "/m/c").remove("/m/b", recursive=True)
    template.make_symlink("/m/c", "/m/d")
    build(template, name)
    assert output(spawn(name), "cat /calls; ls /m").splitlines() == [
        *("pip install p", "npm install n", "bun install b"),
        *("apt-get update", "apt-get install -y a", "git clone g", "c", "d"),
    ]
    assert "RUN pip install p" in Template.to_dockerfile(template)
    assert json.loads(Template.to_json(template))["fromImage"] == "e2bdev/base"


def test_the_cache(name, spawn):
    def stamps(force_second=False, **options):
        template = on_base().run_cmd(f"date +%N > /a # {name}")
        if force_second:
            template.skip_cache()
        build(template.run_cmd("date +%N > /b"), name, **options)
        return output(spawn(name), "cat /a /b").split()

    first = stamps()
    assert stamps() == first
    a, b = stamps(force_second=True)
    assert (a == first[0], b == first[1]) == (True, False)
    assert stamps(skip_cache=True)[0] != first[0]


def test_start_and_ready(name, spawn):
    start = "sleep 0.3; exec python3 -m http.server --bind 127.0.0.1 8123"
    build(on_base().set_start_cmd(start, e2b.wait_for_port(8123)), name)
    build(Template().from_template(name).set_envs({"A": "b"}), name + "-child")
    for each in (name, name + "-child"):
        assert output(spawn(each), "exec 3<>/dev/tcp/127.0.0.1/8123 && echo up") == "up"


@pytest.mark.slow
def test_ready_alone_and_a_plain_images_command(name, spawn, client, tmp_path):
    write(tmp_path, {"Dockerfile": "FROM base\nCMD touch /started"})
    client.images.build(tmp_path, name + "-plain")
    template = Template().from_image(name + "-plain").set_ready_cmd("sleep 0.2; touch /ready")
    build(template, name)
    assert output(spawn(name), "ls /ready /started 2>/dev/null || true") == "/ready"


def test_a_failure_names_its_step_and_keeps_the_old_template(name, spawn):
    build(on_base().set_envs({"AGE": "old"}), name)
    failing = [
        (on_base().set_workdir("/w").run_cmd("echo why; exit 3"), r"step 2 \(RUN .*status 3:\nwhy"),
        (on_base().run_cmd("true", user="nobody-else"), "step 1 .*nobody-else"),
        (on_base().set_start_cmd("echo why; exit 4", "false"), "start command .* 4: why"),
        (on_base().set_start_cmd("echo why; exit 5", "sleep 20"), "start command .* 5: why"),
        (Template().from_template("absent"), "template 'absent' not found"),
    ]
    for template, reason in failing:
        with pytest.raises(e2b.BuildException, match=reason) as raised:
            build(template, name)
        assert "platform" not in str(raised.value)
    assert output(spawn(name), "echo $AGE") == "old"


@pytest.mark.newest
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


@pytest.mark.newest
def test_named_bases_are_the_projects_images(name):
    kinds = ("debian", "ubuntu", "fedora", "alpine", "python", "node")
    for kind, image in {**{k: k for k in kinds}, "arch": "archlinux", "bun": "oven/bun"}.items():
        build(on_base(), f"{image}:{name}")
        assert f"FROM {image}:{name}" in build(
            getattr(Template(), f"from_{kind}_image")(name), name
        )


@pytest.mark.newest
def test_tags_and_listings(name, spawn, client):
    assert not Template.exists(name)
    old = Template.build(on_base().set_envs({"V": "1"}), f"{name}:v1", tags=["default"])
    new = Template.build(on_base().set_envs({"V": "2"}), name, tags=["v2"], memory_mb=256)
    assert (old.tags, new.tags) == (["v1", "default"], ["v2"])
    assert Template.exists(name)
    assert Template.alias_exists(f"{name}:v2")
    assert not Template.exists(f"{name}:v3")
    assert Template.get_info(name).default_build.build_id == old.build_id

    assert Template.assign_tags(f"{name}:v2", ["default", "stable"]).build_id == new.build_id
    assert [output(spawn(name + tag), "echo $V") for tag in ("", ":v1", ":stable")] == list("212")
    assert client.images.inspect(f"{name}:latest")
    Template.remove_tags(name, "v2")
    tags = {tag.tag: tag.build_id for tag in Template.get_tags(name)}
    assert tags == {"v1": old.build_id, "default": new.build_id, "stable": new.build_id}
    builds = drain(Template.list_builds(name, limit=1))
    assert [each.build_id for each in builds] == [new.build_id, old.build_id]
    assert [each.tags for each in drain(Template.list_builds(name, tags=["v1"]))] == [["v1"]]
    assert drain(Template.list_builds(name, statuses=["error"])) == []
    listed = {each.template_id: each for each in drain(Template.list(limit=1))}
    assert (listed[name].memory_mb, listed[name].build_count) == (256, 2)
    assert "base" in listed

    assert Template.delete(name)
    assert not Template.delete(name)
    with pytest.raises(e2b.TemplateNotFoundException):
        Template.get_info(name)
    with pytest.raises(dsec.NotFoundError):
        client.images.inspect(f"{name}:v1")


@pytest.mark.newest
def test_a_builds_id_stands_for_a_tag(name, spawn):
    def version(info):
        return output(spawn(f"{name}:{info.build_id}"), "echo $V")

    old = Template.build(on_base().set_envs({"V": "1"}), f"{name}:v")
    assert [version(old), version(old)] == ["1", "1"]
    new = Template.build(on_base().set_envs({"V": "2"}), f"{name}:v")
    assert [version(old), version(new)] == ["1", "2"]
    assert Template.assign_tags(f"{name}:{old.build_id}", "back").build_id == old.build_id
    running = Template.build_in_background(on_base().run_cmd("sleep 600"), name)
    with pytest.raises(e2b.SandboxException, match="does not exist"):
        version(running)
    Template.delete(name)
    with pytest.raises(e2b.SandboxException, match="does not exist"):
        version(old)


@pytest.mark.newest
def test_a_build_in_the_background_ends_with_its_template(name):
    info = Template.build_in_background(on_base().run_cmd("while echo on; do sleep .1; done"), name)
    eventually(lambda: "on" in Template.get_build_status(info).logs)
    assert not Template.exists(name)
    assert Template.get_info(name).build_status == "building"
    assert Template.delete(name)
    assert "deleted" in eventually(lambda: Template.get_build_status(info).reason).message
    lines = Template.get_build_status(info).logs
    assert Template.get_build_status(info, logs_offset=2).logs == lines[2:]


def test_builds_of_one_name_at_once(name, spawn, tmp_path):
    write(tmp_path, {"a": name})

    async def build_all():
        template = e2b.AsyncTemplate(file_context_path=tmp_path).from_base_image().copy("a", "/a")
        await asyncio.gather(*(e2b.AsyncTemplate.build(template, alias=name) for _ in range(4)))

    asyncio.run(build_all())
    assert spawn(name).files.read("/a") == name


@pytest.mark.newest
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


@pytest.mark.newest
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


@pytest.mark.newest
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


@pytest.mark.newest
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


@pytest.mark.newest
def test_other_projects_and_viewers(server, client, name):
    def key(project, role):
        return client.keys.create(secrets.token_hex(4), project=project, role=role).key

    info = Template.build(on_base(), name)
    api(server, "POST", "/v3/templates", {"name": name})
    with pointed_at(server, key(client.projects.create(f"t{secrets.token_hex(6)}").name, "user")):
        assert not Template.exists(name)
        assert not Template.delete(name)
        assert Template.get_build_status(info).status == "error"
        assert drain(Template.list()) == []
    viewer = key("default", "viewer")
    offer = request(server, "GET", f"/templates/{name}/files/a", {"X-API-Key": e2b_key(viewer)})
    assert offer[0] == 403
    with pointed_at(server, viewer), pytest.raises(e2b.TemplateException, match="403"):
        Template.delete(name)
    assert Template.delete(name)


@pytest.mark.newest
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


def test_the_interpreters_template_is_base(spawn):
    assert output(spawn("code-interpreter-v1"), "echo up") == "up"


@pytest.mark.newest
def test_snapshots(name, spawn):
    build(on_base().set_start_cmd("echo >> /starts", "test -s /starts"), name, memory_mb=256)
    sandbox, other = spawn(name), spawn()
    sandbox.files.write("/state", "one")
    first = sandbox.create_snapshot()
    sandbox.files.write("/state", "two")
    second = e2b.Sandbox.create_snapshot(sandbox.sandbox_id, name=f"{name}-saved:v1")
    third = other.create_snapshot(name=f"{name}-saved")
    assert second.names == [f"{name}-saved:v1"]

    copy = spawn(first.snapshot_id)
    assert (copy.files.read("/state"), copy.get_info().memory_mb) == ("one", 256)
    assert output(copy, "echo $E2B_TEMPLATE_ID") == first.snapshot_id
    eventually(lambda: copy.files.read("/starts") == "\n\n")
    assert spawn(second.snapshot_id).files.read("/state") == "two"
    assert drain(sandbox.list_snapshots(limit=1)) == [second, first]
    assert drain(e2b.Sandbox.list_snapshots(name=f"{name}-saved")) == [third, second]
    assert drain(e2b.Sandbox.list_snapshots(name=second.snapshot_id)) == [second]
    assert f"{name}-saved" not in [each.template_id for each in drain(Template.list())]

    assert e2b.Sandbox.delete_snapshot(first.snapshot_id)
    assert not e2b.Sandbox.delete_snapshot(first.snapshot_id)
    assert drain(sandbox.list_snapshots()) == [second]
    assert copy.files.read("/state") == "one"


@pytest.mark.newest
def test_snapshots_that_are_refused(sandbox):
    with pytest.raises(e2b.SandboxException, match="memory is not supported"):
        sandbox.create_snapshot(mode="full")
    sandbox.pause()
    with pytest.raises(e2b.SandboxException, match="is paused"):
        sandbox.create_snapshot()
    sandbox.kill()
    with pytest.raises(e2b.SandboxNotFoundException):
        sandbox.create_snapshot()


@pytest.mark.newest
def test_a_record_of_a_later_version_is_refused(name, client, tmp_path, spawn):
    write(tmp_path, {"Dockerfile": """FROM base\nENV DSEC_E2B_TEMPLATE='{"version":2}'"""})
    client.images.build(tmp_path, name)
    with pytest.raises(e2b.SandboxException, match="only version 1"):
        spawn(name)
    assert Template.delete(name)


@pytest.mark.newest
@pytest.mark.slow
def test_the_oldest_client(server):
    run_with("oldest", server, __file__)
