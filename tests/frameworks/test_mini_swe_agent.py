"""The environment, under mini-swe-agent itself."""

import json

import pytest

from harness import eventually

from .driver import WAIT, write_files

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
BUSYBOX = {"image": "busybox", "interpreter": ["sh", "-c"]}


def test_an_agent_works_and_submits(agents, server, client, base):
    commands = [
        "echo $COLOUR >note; pwd; echo oops >&2; exit 3",
        "echo early; sleep 60",
        "echo \0",
        f"{SUBMIT}; false",
        f"{SUBMIT}; cat note",
    ]
    settings = {"cwd": "/work", "env": {"COLOUR": "red"}, "timeout": 2}
    report = agents.report(
        agents.start_program(server, "mini_agent.py", commands=commands, **settings)
    )
    assert (report["exit_status"], report["submission"]) == ("Submitted", "red\n")
    failed, late, refused, _ = report["seen"]
    assert failed == "<returncode>3</returncode>\n<output>\n/work\noops\n</output>"
    assert "timed out" in late and "early" in late
    assert "NUL" in refused
    assert client.get(report["dsec_sandbox"]).state == "stopped"


@pytest.mark.parametrize("how", ["lost", "stopped", "forgotten"])
def test_a_fault_ends_the_run_and_is_no_observation(agents, doomed, how):
    commands = [WAIT, SUBMIT]
    process = agents.start_program(doomed, "mini_agent.py", commands=commands, **BUSYBOX)
    agents.started(doomed)
    if how == "lost":
        doomed.kill_guests()
    elif how == "stopped":
        doomed.client().list()[0].stop()
    else:
        doomed.kill()
        doomed.reset()
        doomed.start()
    report = agents.report(process)
    assert (report["exit_status"], report["seen"]) == ("SandboxFaultError", []), report["last"]


@pytest.mark.slow
def test_the_swebench_runner_saves_no_prediction_after_a_fault(agents, doomed):
    client = doomed.client()
    with client.create("busybox") as box:
        box.write("/hang", "")
        box.pack_diff("hanging")
    instances = [
        {"instance_id": name, "problem_statement": "Mend it.", "image_name": image}
        for name, image in (("sound", "busybox"), ("absent", "absent"), ("lost", "hanging"))
    ]
    command = f"if [ -e /hang ]; then {WAIT}; fi; {SUBMIT}; pwd"
    turn = {"role": "assistant", "content": "", "extra": {"actions": [{"command": command}]}}
    config = {
        "environment": {"interpreter": ["sh", "-c"], "pull": False},
        "model": {"model_class": "deterministic", "model_name": "scripted", "outputs": [turn]},
    }
    files = {"data/test.jsonl": "\n".join(map(json.dumps, instances)), "a.yaml": json.dumps(config)}
    write_files(agents.folder, files)
    flags = [
        "--subset",
        "data",
        "--split",
        "test",
        "-o",
        "out",
        "-c",
        "swebench.yaml",
        "-c",
        "a.yaml",
    ]
    process = agents.start(doomed, "python", "-m", "dsec.adapters.mini_swebench", *flags)
    agents.started(doomed)
    doomed.kill_guests()
    agents.finish(process)
    predictions = json.loads((agents.folder / "out/preds.json").read_text())
    assert {name: one["model_patch"] for name, one in predictions.items()} == {
        "sound": "/testbed\n"
    }
    assert "sandbox_lost" in (agents.folder / "out/lost/lost.traj.json").read_text()
    eventually(lambda: client.list() == [])
