"""The sandbox provider, under Inspect itself."""

import pytest

from harness import eventually

from .driver import WAIT, write_files

slow = pytest.mark.slow


def evaluate(agents, server, samples, **options):
    return agents.report(
        agents.start_program(server, "inspect_eval.py", samples=samples, **options)
    )


def bash(*commands, **fields):
    return {"calls": [["bash", command] for command in commands], **fields}


def test_every_check_of_self_check_passes(agents, server, base):
    # Root would pass through the permissions that some checks expect to stop it.
    process = agents.start_program(
        server, "inspect_checks.py", user="nobody", cwd="/tmp", pull=False
    )
    failures = agents.report(process)
    assert len(failures) == 50
    assert {name: text for name, text in failures.items() if text} == {}


def test_an_eval_scores_samples_and_not_faults(agents, doomed):
    # Enough of Bash for Inspect's tool, and far quicker to import than Debian.
    with doomed.client() as client, client.create("busybox") as box:
        box.write("/bin/bash", '#!/bin/sh\nshift\nexec sh "$@"\n', 0o755)
        box.pack_diff("small")
    config = {"image": "small", "pull": False}
    samples = {
        "right": bash("cat /tmp/gift; touch /tmp/done", files={"/tmp/gift": "a present"}),
        "wrong": bash("echo \0", "exit 3"),
        "lost": bash(WAIT),
        "caught": {"calls": [["careless", WAIT]]},
    }
    process = agents.start_program(
        doomed, "inspect_eval.py", samples=samples, config=config, max_samples=2
    )
    agents.started(doomed, 2)
    doomed.kill_guests()
    report = agents.report(process)
    right, wrong, lost, caught = (report["samples"][name] for name in samples)
    assert right == {"error": None, "score": 1, "seen": ["a present"]}
    assert (wrong["error"], wrong["score"]) == (None, 0)
    assert "NUL" in wrong["seen"][0]
    for sample in (lost, caught):
        assert "sandbox_lost" in sample["error"]
        assert sample["score"] is None
    assert not any(lost["seen"])
    assert report["scored"] == 2
    assert doomed.client().list() == []


@slow
def test_a_caught_fault_marks_a_sample_whose_scorer_needs_no_sandbox(agents, doomed):
    samples = {"caught": {"calls": [["careless", WAIT]], "blind": True}}
    config = {"image": "busybox", "pull": False}
    process = agents.start_program(doomed, "inspect_eval.py", samples=samples, config=config)
    agents.started(doomed)
    doomed.kill_guests()
    report = agents.report(process)
    assert "sandbox_lost" in report["samples"]["caught"]["error"]


@slow
def test_inspect_retries_a_fault(agents, doomed_debian):
    server, samples = doomed_debian, {"lost": bash(f"{WAIT}; touch /tmp/done")}
    options = {"config": {"pull": False}, "retry_on_error": 1}
    process = agents.start_program(server, "inspect_eval.py", samples=samples, **options)
    agents.started(server)
    server.kill_guests()
    eventually(lambda: server.client().list(include_ended=True)[1:], 60)
    agents.started(server)
    server.client().list()[0].exec("kill $(pgrep -x sleep)")
    sample = agents.report(process)["samples"]["lost"]
    assert (sample["error"], sample["score"]) == (None, 1)


@slow
def test_dockerfiles_and_compose_files(agents, server, base, tmp_path):
    compose = """\
services:
  default:
    build: .
    init: true
    command: sh -c 'echo up >/tmp/service; exec tail -f /dev/null'
    working_dir: /srv
    environment: [COLOUR=red]
    user: nobody
    mem_limit: 0.25gb
    cpus: 0.5
    network_mode: none
"""
    files = {"Dockerfile": "FROM base\nCOPY note /\n", "note": "built\n", "compose.yaml": compose}
    folder = write_files(tmp_path / "task", files)
    look = "until [ -s /tmp/service ]; do sleep 0.1; done; echo $(cat /note) $PWD $COLOUR $(id -un)"
    samples = {
        "dockerfile": bash("cat /note", config=str(folder / "Dockerfile")),
        "compose": bash(look, config=str(folder / "compose.yaml")),
        "image": bash("sleep 60", "yes | head -c 20000000", config="base"),
    }
    seen = evaluate(agents, server, samples, timeout=10)["samples"]
    assert seen["dockerfile"]["seen"] == ["built\n"]
    assert seen["compose"]["seen"] == ["built /srv red nobody\n"]
    assert seen["image"]["seen"] == ["timeout", "limit"]


@slow
@pytest.mark.parametrize(
    ("services", "name"),
    [
        ("{a: {image: base}, b: {image: base}}", "2 services"),
        ("{a: {image: base, volumes: ['.:/x']}}", "'volumes'"),
        ("{a: {image: '${IMAGE}'}}", "variables"),
    ],
)
def test_what_compose_asks_beyond_that_is_refused(agents, server, tmp_path, services, name):
    path = (
        write_files(tmp_path / "task", {"compose.yaml": f"services: {services}"}) / "compose.yaml"
    )
    process = agents.start_program(
        server, "inspect_eval.py", samples={"a": bash()}, config=str(path)
    )
    said = agents.output() if process.wait() else agents.report(process)["error"]
    assert f"dsec does not support {name}" in said


@slow
def test_kept_sandboxes_are_stopped_by_inspects_command(agents, doomed):
    client = doomed.client()
    bystander = client.create("busybox")
    config = {"image": "busybox", "pull": False}
    evaluate(agents, doomed, {"a": bash()}, config=config, sandbox_cleanup=False)
    assert len(client.list(job="inspect")) == 1
    agents.run(doomed, "inspect", "sandbox", "cleanup", "dsec")
    assert [box.id for box in client.list()] == [bystander.id]


@slow
def test_a_tool_that_inspect_injects_works(agents, server, base):
    create = {"command": "create", "path": "/tmp/done", "file_text": "edited"}
    samples = {"a": {"calls": [["text_editor", create], ["bash", "cat /tmp/done"]]}}
    sample = evaluate(agents, server, samples, config={"pull": False})["samples"]["a"]
    assert (sample["error"], sample["score"], sample["seen"][-1:]) == (None, 1, ["edited"])
