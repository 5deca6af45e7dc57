"""Dockerfiles: steps, the cache, and failures."""

import concurrent.futures
import os
import subprocess
import sys
import uuid

import pytest

import dsec
from harness import eventually
from harness.builds import Project

RANDOM = "cat /proc/sys/kernel/random/uuid"


@pytest.fixture
def project(client, busybox, tmp_path):
    made = Project(client, tmp_path / "context")
    yield made
    assert made.sandboxes() == []


def test_settings_reach_steps_and_the_image(project):
    image = project.build(
        """
        ARG BASE=nothing
        FROM $BASE
        ARG WHO=world
        ENV GREETING="hello $WHO" PATH=/opt/bin:$PATH
        USER nobody
        WORKDIR /srv
        WORKDIR app
        SHELL ["/bin/sh", "-ec"]
        RUN echo "$GREETING, $WHO, $(id -un), $PWD, $-" > note; printf 'said aloud'
        EXPOSE 80
        ENTRYPOINT ["cat"]
        CMD ["note"]
        """,
        args={"BASE": "busybox", "WHO": "you", "SPARE": "x"},
    )
    assert sorted(image.env) == ["GREETING", "PATH"]
    assert (list(image.entrypoint), list(image.cmd)) == (["cat"], ["note"])
    assert list(image.shell) == ["/bin/sh", "-ec"]
    note, rest = project.lines('cat note; echo "$(id -un) $PWD ${WHO-unset} ${PATH%%:*}"')
    assert note.startswith("hello you, you, nobody, /srv/app, ")
    assert "e" in note.split()[-1]
    assert rest == "nobody /srv/app unset /opt/bin"
    assert "\nsaid aloud\nStep 9/11: EXPOSE 80\n  (EXPOSE has no effect here)\n" in project.log
    assert '"SPARE"' in project.log


def test_a_copy_onto_a_sandboxs_own_file_is_remarked_on(project):
    project.write({"hosts": f"192.0.2.1 {project.name}\n"})
    project.build("FROM busybox\nCOPY hosts /etc/hosts")
    assert "(/etc/hosts has no effect" in project.log
    assert project.name not in "".join(project.lines("cat /etc/hosts"))


def test_heredocs(project):
    project.build(
        """
        FROM busybox
        ARG WORD=built
        WORKDIR /out
        RUN <<EOF
        # A script.
        echo $WORD > 1
        EOF
        RUN cat <<-ONE > 2 && cat <<'TWO' > 3
        \t$WORD
        \tONE
        $WORD
        TWO
        RUN <<EOF
        #!/bin/awk -f
        BEGIN { print 6 * 7 > "4" }
        EOF
        COPY <<EOF 5
        "$WORD" \\$WORD
        EOF
        COPY --chmod=755 <<"6" <<7 ./
        $WORD
        6
        7
        """
    )
    assert project.files("/out") == list("1234567")
    assert project.lines("cat *; stat -c %a 5 6") == [
        *("built", "built", "$WORD", "42", '"built" $WORD', "$WORD", "644", "755")
    ]


def test_stages_and_targets(project):
    project.write({"data": "from the context\n"})
    project.build(
        """
        FROM busybox AS Maker
        RUN echo made > /made && rm /bin/vi
        FROM absent AS unused
        RUN false
        FROM maker AS child
        RUN test ! -e /bin/vi && echo again >> /made
        FROM scratch
        COPY --from=busybox /bin/busybox /bin/cat
        COPY --from=0 /made /first
        COPY --from=child made /second
        WORKDIR /app
        COPY data .
        RUN ["/bin/cat", "/first"]
        """
    )
    assert project.log.endswith("made\n")
    assert project.lines(["cat", "/first", "/second", "data"]) == [
        *("made", "made", "again", "from the context")
    ]
    project.build(target="maker")
    assert project.lines("cat /made; ls /bin/vi 2>/dev/null; true") == ["made"]
    with pytest.raises(dsec.NotFoundError, match=r"line 3: .*absent"):
        project.build(target="unused")


def test_scratch_alone_is_an_image(project):
    project.build("FROM scratch\nENV A=b")
    assert project.lines("echo $A", layers=["busybox"]) == ["b"]


def test_the_cache_follows_content_and_not_times(project):
    project.write({"used": uuid.uuid4().hex, "other": "1"})
    first = project.build(
        f"""
        FROM busybox
        RUN {RANDOM} > /early # {project.name}
        COPY used /
        ARG FLAVOUR
        RUN {RANDOM} > /late
        """
    )
    assert "(cached)" not in project.log
    os.utime(project.folder / "used", (1, 1))
    project.write({"other": "2"})
    assert project.build().digest == first.digest
    assert project.log.count("(cached)") == 3

    project.build(args={"FLAVOUR": "x"})
    assert project.log.count("(cached)") == 2
    (project.folder / "used").chmod(0o600)
    project.build()
    assert project.log.count("(cached)") == 1
    project.write({"used": uuid.uuid4().hex})
    project.build()
    assert project.log.count("(cached)") == 1

    early = project.lines("cat /early")
    fresh = project.build(no_cache=True)
    assert project.lines("cat /early") != early
    assert project.build().digest == fresh.digest
    assert not [i for i in project.client.images.list() if i.name.startswith("build-cache/")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows_build_the_same(project, encoding):
    files = {
        "Dockerfile": f"FROM busybox\nENV A=é \\\n B=2\nRUN <<E\n{RANDOM} > /a\nE\nCOPY . /c\n",
        ".dockerignore": "Dockerfile\n.dockerignore\n*.log\n",
    }
    project.write({**files, "kept": "", "a.log": ""})
    expected = project.build()
    project.write({k: text.replace("\n", "\r\n").encode(encoding) for k, text in files.items()})
    assert project.build().digest == expected.digest
    assert project.files("/c") == ["kept"]


def test_what_a_step_leaves_running_ends_with_it(project):
    project.build(
        """
        FROM busybox
        RUN setsid sh -c 'while :; do echo x >> /grows; done' & until [ -s /grows ]; do :; done
        RUN a=$(wc -c < /grows); sleep 0.1; test $a = $(wc -c < /grows)
        """
    )
    assert project.sandboxes() == []


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        ("RUN seq 9999; echo why >&2; exit 3", {}, r"(?s)exit status 3:\n9\d{3}\n.*9999\nwhy"),
        ("RUN kill -9 $$", {}, "signal 9"),
        ("RUN echo 'Could not resolve host: example.org'; false", {}, "has none by default"),
        ("RUN exec tail /dev/zero", {"memory_mb": 16}, "out of memory.*memory_mb"),
        ("RUN dd if=/dev/urandom of=/big bs=1M count=64", {"disk_mb": 8}, "disk_mb"),
        ('RUN ["absent"]', {}, "(?s)status 127.*absent"),
        ("COPY absent /", {}, '"absent" is not in the context'),
    ],
)
def test_a_failed_step_names_its_line_and_leaves_the_name(project, step, options, message):
    before = project.build("FROM busybox")
    with pytest.raises(dsec.BuildFailedError, match=message) as caught:
        project.build(f"FROM busybox\n\n{step}\nRUN echo beyond", **options)
    assert "Dockerfile line 3: " in str(caught.value)
    assert "beyond" not in project.log
    assert project.client.images.inspect(project.name).digest == before.digest


def test_no_image_is_named_whose_record_could_not_be_read(project):
    with pytest.raises(dsec.InvalidArgumentError, match="NUL"):
        project.build("FROM busybox\nARG A\nENV B=$A", args={"A": "a\0b"})
    with pytest.raises(dsec.NotFoundError):
        project.client.images.inspect(project.name)


def test_an_unknown_user_fails_the_step_that_needs_it(project):
    with pytest.raises(dsec.BuildFailedError, match=r'line 3: .*"ghost"'):
        project.build("FROM busybox\nUSER ghost\nRUN true")


@pytest.mark.parametrize(
    ("rest", "error", "message"),
    [
        ("ADD https://example.org/a /", dsec.UnsupportedError, "line 3: ADD of a URL"),
        ("RUN --mount=type=ssh true", dsec.UnsupportedError, "line 3: RUN --mount=type=ssh"),
        ("FORM busybox", dsec.InvalidArgumentError, 'line 3: .*"FORM"'),
        (r'CMD ["\u0000"]', dsec.InvalidArgumentError, "line 3: no argument can hold"),
        ("COPY --from=absent a b", dsec.NotFoundError, "line 3: .*absent"),
        ("RUN true\n" * 127, dsec.LimitExceededError, "line 129: .*max_layers is 128"),
    ],
    ids=["url", "mount", "typo", "nul", "image", "layers"],
)
def test_refusals_come_before_any_step(project, rest, error, message):
    with pytest.raises(error, match=message):
        project.build(f"FROM busybox\nRUN echo started\n{rest}")
    assert project.log == ""


@pytest.mark.parametrize("no_cache", [False, True])
def test_six_clients_build_one_name_at_once(project, server, no_cache):
    text = f"FROM busybox\nRUN {RANDOM} > /a # {project.name}\nRUN sleep 0.2; cp /a /b\nENV DONE=1"
    project.write({"Dockerfile": text})

    def build():
        with server.client() as client:
            return client.images.build(project.folder, project.name, no_cache=no_cache).digest

    seen = set()
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        builds = [pool.submit(build) for _ in range(6)]
        while concurrent.futures.wait(builds, 0.02).not_done:
            seen.update(
                i.digest for i in project.client.images.list() if i.name.startswith(project.name)
            )
    digests = {done.result() for done in builds}
    assert len(digests) == (6 if no_cache else 1)
    assert seen <= digests
    assert project.lines("cmp /a /b && echo $DONE") == ["1"]


def test_a_clean_up_spares_a_running_build(private_server, tmp_path):
    with private_server().client() as client, concurrent.futures.ThreadPoolExecutor() as pool:
        project = Project(client, tmp_path / "context")
        build = pool.submit(
            project.build,
            """
            FROM busybox AS first
            RUN echo early > /early
            FROM busybox
            RUN touch /waiting; until [ -e /go ]; do sleep 0.05; done
            COPY --from=first /early /
            """,
        )
        box = eventually(lambda: waiting_sandbox(project), 20, "the step to wait")
        client.images.remove("busybox")
        assert client.images.gc().layers == 0
        box.write("/go", "")
        build.result()
        assert client.images.gc().layers == 1
        assert project.lines("cat /early") == ["early"]


def waiting_sandbox(project):
    for box in project.sandboxes():
        try:
            box.stat("/waiting")
        except dsec.CallerError:
            continue
        return box
    return None


ENDLESS = "FROM busybox\nRUN touch /waiting; while :; do echo tick; sleep 0.05; done"


def test_a_lost_sandbox_is_a_platform_fault(private_server, tmp_path):
    server = private_server()
    with server.client() as client, concurrent.futures.ThreadPoolExecutor() as pool:
        project = Project(client, tmp_path / "context")
        build = pool.submit(project.build, ENDLESS)
        eventually(lambda: waiting_sandbox(project), 20, "the step to run")
        server.kill_guests()
        with pytest.raises(dsec.SandboxLostError, match="line 2"):
            build.result()


@pytest.mark.parametrize("server_dies", [False, True])
def test_nothing_outlives_an_interrupted_build(private_server, tmp_path, server_dies):
    server = private_server()
    with server.client() as client:
        project = Project(client, tmp_path / "context")
        project.write({"Dockerfile": ENDLESS})
        code = "import dsec, sys; dsec.Client().images.build(*sys.argv[1:])"
        argv = [sys.executable, "-c", code, project.folder, project.name]
        with subprocess.Popen(argv, env=server.env, stderr=subprocess.DEVNULL) as builder:
            try:
                eventually(lambda: waiting_sandbox(project), 20, "the step to run")
                if server_dies:
                    server.kill()
            finally:
                builder.kill()
        if server_dies:
            server.start()
            assert [box.info().stop_after for box in project.sandboxes()] == [60]
        else:
            eventually(lambda: not project.sandboxes(), 20, "the sandbox to stop")
        assert not list(server.data_dir.glob("spool*"))
        with pytest.raises(dsec.NotFoundError):
            client.images.inspect(project.name)
