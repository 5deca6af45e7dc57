"""What a template's steps and commands do."""

import asyncio
import json
import os

import pytest

import e2b
from e2b import Template
from harness import eventually, within

from .clients import output, run_with
from .templates import build, on_base, write

TEXT = "a \"b\" 'c' \\ `id` $(id) $1 \\\nRUN touch /injected\n# ü <<EOF \\"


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


def test_builds_of_one_name_at_once(name, spawn, tmp_path):
    write(tmp_path, {"a": name})

    async def build_all():
        template = e2b.AsyncTemplate(file_context_path=tmp_path).from_base_image().copy("a", "/a")
        await asyncio.gather(*(e2b.AsyncTemplate.build(template, alias=name) for _ in range(4)))

    asyncio.run(build_all())
    assert spawn(name).files.read("/a") == name


def test_the_interpreters_template_is_base(spawn):
    assert output(spawn("code-interpreter-v1"), "echo up") == "up"


@pytest.mark.newest
@pytest.mark.slow
def test_the_oldest_client(server):
    run_with("oldest", server, __file__)
