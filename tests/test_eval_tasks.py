"""`dsec eval`: how it reads Harbor's tasks."""

import signal

from eval_driver import SOLVE, TEST, evals_fixture  # noqa: F401
from harness import eventually
from harness.oci import layout_of
from harness.registry import Registry

REWARD = "\necho $(($? == 0)) >/logs/verifier/reward.txt\n"


def sandboxes_of(evals, count, *flags):
    """As they are while the agent runs, by task."""

    def acting():
        boxes = evals.running()
        busy = (evals.cli("exec", box["id"], "ls", "/acting").returncode == 0 for box in boxes)
        return len(boxes) == count and all(busy)

    with evals.start("-n", "16", *flags, "--", "sh", "-c", ">/acting; sleep 1000") as run:
        eventually(acting, 30)
        boxes = {box["labels"]["task"]: box for box in evals.running()}
        run.send_signal(signal.SIGINT)
        run.wait()
    evals.results.unlink()
    return boxes


def test_limits_and_network_in_new_and_old_spellings(evals):
    allow = 'network_mode = "allowlist"\nallowed_hosts = ["example.org", "*.example.org"]'
    evals.task("new", f"[environment]\ncpus = 0.5\nmemory_mb = 96\nstorage_mb = 64\n{allow}")
    old = 'cpus = "1"\nmemory = "0.25G"\nstorage = "65536K"\nallow_internet = false'
    evals.task("old", f'version = "1.0"\n[metadata]\nodd = 1\n[environment]\n{old}')
    evals.task("default")
    evals.task("phase", '[agent]\nnetwork_mode = "no-network"')
    boxes = sandboxes_of(evals, 4)
    limits = {
        name: [box[k] for k in ("cpus", "memory_mb", "disk_mb")] for name, box in boxes.items()
    }
    assert (limits["new"], limits["old"]) == ([0.5, 96, 64], [1, 256, 64])
    assert {name: box["network"] for name, box in boxes.items()} == {
        "new": ["example.org", "*.example.org"],
        "old": [],
        "default": ["*"],
        "phase": [],
    }
    boxes = sandboxes_of(evals, 4, "--public", "a.example.org", "--network", "b.example.org")
    assert boxes["default"]["network"] == ["b.example.org", "a.example.org"]
    assert boxes["old"]["network"] == ["b.example.org"]


def test_users_variables_and_the_working_directory(evals):
    toml = """
        [environment]
        docker_image = "busybox"
        workdir = "/tmp"
        env = { A = "a", B = "${MINE}", C = "${HOME:-default}" }
        [agent]
        user = 65534
        [solution.env]
        D = "d"
        [verifier]
        user = "nobody"
        env = { E = "e" }
    """
    files = {
        "environment/Dockerfile": None,
        "solution/solve.sh": "#!/bin/env sh\necho $(id -u) $PWD $A $C $D $E >/logs/agent/seen",
        "tests/test.sh": '#!/bin/sh -u\ncat /logs/agent/seen; echo $(id -u) $E; [ "$B" = hunter2 ]'
        + REWARD,
    }
    evals.task("set", toml, files)
    assert b"--pass-env MINE" in evals.run(status=3, env={"MINE": "hunter2"}).stdout
    evals.results.unlink()
    evals.run("--pass-env", "MINE", env={"MINE": "hunter2"})
    (line,) = evals.lines()
    assert line["grader_result"]["output"] == "65534 /tmp a default d\n65534 e\n"
    assert line["reward"] == 1


def test_an_entrypoint_runs_and_its_healthcheck_is_awaited(evals):
    serve = 'sleep 0.2; httpd -p 127.0.0.1:80 -h /etc; exec \\"$@\\"'
    fetch = "wget -qO- http://127.0.0.1/group"
    files = {
        "environment/Dockerfile": f'FROM busybox\nENTRYPOINT ["sh", "-c", "{serve}", "-"]\n',
        "solution/solve.sh": f"#!/bin/sh -e\n{fetch}\necho 42 >/answer",
        "tests/test.sh": f"#!/bin/sh\n{fetch} && grep 42 /answer{REWARD}",
    }
    evals.task("service", f'[environment.healthcheck]\ncommand = "{fetch}"', files)
    assert evals.summary()["passed"] == 1


def test_a_docker_image_is_pulled_once_and_wins_over_the_dockerfile(
    evals, busybox_archive, tmp_path
):
    with Registry(tmp_path) as registry:
        layout = layout_of(tmp_path / "layout", [busybox_archive.read_bytes()])
        toml = f'[environment]\ndocker_image = "{registry.push(layout, "team/task:v1")}"'
        for name in ("a", "b"):
            evals.task(name, toml, {"environment/Dockerfile": "FROM busybox\nRUN echo 42 >/answer"})
        assert evals.summary("--agent", "idle", "--force-build")["passed"] == 2
        evals.results.unlink()
        assert evals.summary("--agent", "idle", status=3)["errors"] == 2
        evals.words.remove("--no-pull")
        done = evals.run("--agent", "idle", "--insecure")
    assert done.stderr.count(b"pulling 127.0.0.1:") == 1
    assert b"0 of 2 scored attempts passed" in done.stdout


def test_the_strength_decides_what_reaches_the_grader(evals):
    files = {
        "solution/solve.sh": SOLVE + "touch /other",
        "tests/test.sh": "#!/bin/sh\nls /answer /other 2>&-",
    }
    evals.task("plain", "", files)
    evals.task("paths", '[verifier.dsec]\ntake = ["/answer"]', files)
    evals.task("protected", '[verifier.dsec]\nprotect = ["/other"]', files)
    separate = 'artifacts = [{ source = "/other" }]\n[verifier]\nenvironment_mode = "separate"'
    evals.task("separate", separate, files)
    box = 'mode = "black_box"\ncommand = "ls /answer 2>&-; dsec-subject cat /answer"'
    evals.task("black_box", f"[verifier.dsec]\n{box}", {**files, "tests/test.sh": None})
    evals.run()
    lines = evals.by_task()
    assert {name: line["grader_result"]["output"].split() for name, line in lines.items()} == {
        "plain": ["/answer", "/other"],
        "paths": ["/answer"],
        "protected": ["/answer"],
        "separate": ["/other"],
        "black_box": ["42"],
    }
    assert [finding["path"] for finding in lines["protected"]["findings"]] == ["/other"]
    assert "/other" in [event["target"] for event in lines["protected"]["events"]]


def test_what_dsec_lacks_is_refused_by_name_and_not_scored(evals):
    needs = {
        "Docker Compose": ("", {"environment/docker-compose.yaml": "services: {}"}),
        "a GPU": ("[environment]\ngpus = 1", {}),
        "a TPU": ('[environment.tpu]\ntype = "v4"', {}),
        "MCP servers": ('[[environment.mcp_servers]]\nname = "a"', {}),
        "system windows": ('[environment]\nos = "windows"', {}),
        "several steps": ('[[steps]]\nname = "a"', {"instruction.md": None}),
        "an environment of its own": ('[verifier.environment]\ndocker_image = "a"', {}),
        "Terminal-Bench 1": (None, {"task.yaml": ""}),
        "memory_mb is": ("[environment]\nmemory_mb = 999_999_999", {}),
        "ONBUILD": ("", {"environment/Dockerfile": "FROM busybox\nONBUILD RUN true"}),
    }
    for name, (toml, files) in needs.items():
        evals.task(name, toml, files)
    evals.task("fine", "[environment]\ngpus = 0\nmcp_servers = []")
    summary = evals.summary(status=3)
    assert (summary["scored"], summary["mean_reward"], summary["refused"]) == (1, 1, len(needs))
    for name in needs:
        line = evals.by_task()[name]
        assert (line["status"], line["reward"], name in line["detail"]) == ("refused", None, True)
    for name in ("memory_mb is", "ONBUILD"):  # The server refuses these.
        line = evals.by_task()[name]
        assert line["request_id"] not in line["detail"]
    evals.run(status=3)
    assert len(evals.lines()) == len(needs) + 1


def test_a_wrong_task_is_named_with_its_cause_and_the_others_run(evals):
    slow = {"environment/Dockerfile": "FROM busybox\nRUN sleep 0.3; echo a; sleep 100"}
    wrong = [
        ("task.toml:2: Error while parsing", "\n[agent", {}),
        ("task.toml:2: agent.timeout_sec must be a number", '[agent]\ntimeout_sec = "1h"', {}),
        ("environment.memory must be a size", '[environment]\nmemory = "lots"', {}),
        ("contradicts memory_mb", '[environment]\nmemory = "1G"\nmemory_mb = 5', {}),
        ("network_mode must be", '[environment]\nnetwork_mode = "none"', {}),
        ("needs network_mode", '[environment]\nallowed_hosts = ["example.org"]', {}),
        ("is unknown; did you mean 'protect'", '[verifier.dsec]\nprotec = ["/usr"]', {}),
        ("belongs in [verifier.dsec]", '[dsec]\nmode = "paths"', {}),
        ("take must be a list", '[verifier.dsec]\ntake = "/app"', {}),
        ("take names no path", "[verifier.dsec]\ntake = []", {}),
        ("stranger", '[verifier]\nuser = "stranger"', {}),
        ("instruction.md is empty", "", {"instruction.md": "\n"}),
        ("test.sh is empty", "", {"tests/test.sh": ""}),
        ("needs take", '[verifier.dsec]\nmode = "paths"', {}),
        ("task.toml: No such file", None, {}),
        ("test.sh: No such file", "", {"tests/test.sh": None}),
        ("solve.sh: No such file", "", {"solution/solve.sh": None}),
        ("neither environment/Dockerfile", "", {"environment/Dockerfile": None}),
        ("Windows line ends", "", {"tests/test.sh": TEST.replace("\n", "\r\n")}),
        ("instruction.md:2: this is not UTF-8", "", {"instruction.md": b"a\ncaf\xe9"}),
        ("no luck", "", {"environment/Dockerfile": "FROM busybox\nRUN echo no' 'luck; false"}),
        ("took longer than 0.1 s", "[environment]\nbuild_timeout_sec = 0.1", slow),
    ]
    for index, (_, toml, files) in enumerate(wrong):
        evals.task(str(index), toml, files)
    evals.task("fine", "[agent]\ntimeout_secs = 1")
    done = evals.run(status=3)
    assert b"timeout_secs is ignored; did you mean 'timeout_sec'" in done.stderr
    assert b"1 of 1 scored attempts passed" in done.stdout
    for index, (cause, _, _) in enumerate(wrong):
        line = evals.by_task()[str(index)]
        assert line["status"] == "error" and cause in line["detail"], line


def test_a_link_that_would_dangle_in_the_sandbox_is_the_tasks_error(evals, tmp_path):
    (tmp_path / "shared.sh").write_text(TEST)
    links = {
        "script": ("tests/test.sh", "../../../shared.sh"),
        "absolute": ("tests/test.sh", tmp_path / "shared.sh"),
        "data": ("tests/data", "../instruction.md"),
        "solution": ("solution/solve.sh", "../../../shared.sh"),
        "fine within": ("tests/test.sh", "real.sh"),
        "fine for the sandbox": ("tests/shell", "/bin/sh"),
    }
    for name, (link, target) in links.items():
        evals.task(name, files={"tests/real.sh": TEST, "solution/notes": "", link: None})
        (evals.tasks / name / link).symlink_to(target)
    summary = evals.summary(status=3)
    assert (summary["scored"], summary["passed"], summary["errors"]) == (2, 2, 4)
    assert "data/tests/data is a link to ../instruction.md" in evals.by_task()["data"]["detail"]


def test_files_saved_on_windows_read_the_same(evals):
    toml = '[solution]\r\nenv = { A = "é" }\r\n'
    files = {"solution/solve.sh": '#!/bin/sh\n[ "$A" = é ] && echo 42 >/answer'}
    for encoding in ("utf-8-sig", "utf-16"):
        evals.task(encoding, toml.encode(encoding), files)
    assert evals.summary()["passed"] == 2


def test_a_folder_without_tasks_and_two_tasks_of_one_name_are_errors(evals):
    evals.tasks.mkdir()
    assert b"has a task.toml" in evals.run(status=125).stderr
    evals.task("one")
    assert b"two tasks are named one" in evals.run(evals.tasks / "one", status=125).stderr
