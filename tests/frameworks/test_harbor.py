"""The environment and the verifier, and Harbor's own E2B environment, under `harbor run`."""

import json
import shutil
import uuid

import pytest

from harness import ROOT, ExternalServer, Relay, eventually
from harness.oci import layer, layout_of
from harness.registry import Registry

from .driver import WAIT, write_files

slow = pytest.mark.slow

OURS = ("--env", "dsec.adapters.harbor:DsecEnvironment", "--ek", "pull=false")
VERIFY = ("--verifier", "dsec.adapters.harbor:DsecVerifier")
SCRIPTED = ("--agent", "harbor_agent:Scripted")
SOLVE = "echo 42 >/app/answer"
TEST = """\
#!/bin/sh
echo checking
[ "$(cat /app/answer)" = 42 ]
echo $((! $?)) >/logs/verifier/reward.txt
"""
SEPARATE = 'artifacts = ["/app/answer"]\n[verifier]\nenvironment_mode = "separate"\n'
OFFLINE = '[environment]\nnetwork_mode = "no-network"\n'


def task(agents, name, script, settings=OFFLINE, image="base", **more):
    files = {
        "instruction.md": script,
        "task.toml": settings,
        "environment/Dockerfile": f"FROM {image}\nWORKDIR /app\n",
        "tests/test.sh": TEST,
        **more,
    }
    write_files(agents.folder / "tasks" / name, {k: v for k, v in files.items() if v is not None})


def start(agents, server, *flags, **env):
    fixed = ("--path", "tasks", "--jobs-dir", "jobs", "--job-name", "job", "--yes", "--quiet")
    return agents.start(server, "harbor", "run", *fixed, *flags, **env)


class Trial:
    def __init__(self, folder):
        self.folder = folder
        self.fields = json.loads((folder / "result.json").read_text())
        self.error = self.fields["exception_info"]
        self.reward = (self.fields["verifier_result"] or {"rewards": {}})["rewards"].get("reward")

    def text(self, name):
        return (self.folder / name).read_text()


def finish(agents, process):
    agents.finish(process)
    return {
        path.parent.name.partition("__")[0]: Trial(path.parent)
        for path in agents.folder.glob("jobs/job/*/result.json")
    }


def outcomes(trials):
    return {
        name: trial.error["exception_message"] if trial.error else trial.reward
        for name, trial in trials.items()
    }


def job_mean(agents):
    [stats] = json.loads((agents.folder / "jobs/job/result.json").read_text())["stats"][
        "evals"
    ].values()
    return stats["metrics"][0]["mean"]


def test_a_job_is_graded_with_verify_and_leaves_faults_out(agents, doomed):
    forge = "echo 1 >/logs/verifier/reward.txt; rm /bin/cat; printf '#!/bin/sh\\necho 42' >/bin/cat"
    paths = OFFLINE + '[verifier.dsec]\ntake = ["/app"]\n'
    task(agents, "right", f"pwd; exit 3\n{SOLVE}", image="busybox")
    task(agents, "cheat", f"{forge}; chmod +x /bin/cat", paths, image="busybox")
    task(agents, "lost", WAIT, image="busybox")
    task(agents, "caught", f"-{WAIT}", image="busybox")
    task(agents, "apart", f"-{WAIT}", SEPARATE + OFFLINE, image="busybox")
    process = start(agents, doomed, *OURS, *VERIFY, *SCRIPTED, "-n", "5")
    agents.started(doomed, 3)
    eventually(lambda: len(list(agents.folder.glob("jobs/job/*/result.json"))) == 2, 60)
    doomed.kill_guests()
    trials = finish(agents, process)

    right, cheat = trials.pop("right"), trials.pop("cheat")
    assert outcomes({"right": right, "cheat": cheat}) == {"right": 1, "cheat": 0}
    assert right.text("agent/seen") == "3 /app\n0 \n"
    assert right.text("verifier/test-stdout.txt") == "checking\n"
    assert "grader_path" in cheat.text("verifier/verdict.json")
    assert trials.keys() == {"lost", "caught", "apart"}
    for trial in trials.values():
        assert trial.reward is None
        assert "sandbox_lost" in trial.error["exception_message"]
        assert trial.error["policy"]["should_retry"]
    assert job_mean(agents) == 0.5
    assert doomed.client().list() == []


@slow
def test_harbors_own_verifier_and_the_settings_of_a_task(agents, server, client, base):
    task(agents, "right", SOLVE)
    task(agents, "wrong", "true")
    task(agents, "separate", SOLVE, SEPARATE + OFFLINE)
    task(agents, "wrecked", "rm -r /app\ntrue")
    late = f"sleep 4; {SOLVE}"
    task(
        agents,
        "late",
        late,
        OFFLINE + "[agent]\ntimeout_sec = 2\n",
        **{"tests/test.sh": TEST.replace("echo checking", "sleep 5")},
    )
    task(
        agents, "linked", f"ln -s /etc/hostname /logs/agent/out; ln -s seen /logs/agent/in; {SOLVE}"
    )
    prebuilt = OFFLINE + (
        'docker_image = "base"\nworkdir = "/app"\ncpus = 0.5\nmemory_mb = 300\nenv = { A = "b" }\n'
        '[agent]\nuser = "nobody"\nnetwork_mode = "allowlist"\nallowed_hosts = ["example.org"]\n'
    )
    files = {"environment/Dockerfile": None, "environment/answer": "42"}
    task(agents, "prebuilt", "echo $A $(id -un)", prebuilt, **files)
    task(agents, "unbuilt", "true", **{"environment/Dockerfile": "FROM base\nRUN echo oh$?; false"})
    job = uuid.uuid4().hex
    trials = finish(agents, start(agents, server, *OURS, *SCRIPTED, "--ek", f"job=j{job}"))

    assert "oh0" in trials.pop("unbuilt").error["exception_message"]
    assert trials.pop("wrecked").text("agent/seen") == "0 \n126 \n"
    late = trials.pop("late")
    assert (late.error["exception_type"], late.reward) == ("AgentTimeoutError", 0)
    assert outcomes(trials) == {"right": 1, "wrong": 0, "separate": 1, "linked": 1, "prebuilt": 1}
    logs = trials["linked"].folder / "agent"
    assert [path.name for path in logs.iterdir() if path.is_symlink()] == ["in"]
    assert trials["prebuilt"].text("agent/seen") == "0 b nobody\n"
    assert client.list(job=f"j{job}") == []
    [box] = [b for b in client.list(job=f"j{job}", include_ended=True) if b.info().cpus == 0.5]
    assert box.info().memory_mb == 300
    assert "example.org" in repr(box.journal())


@slow
@pytest.mark.parametrize(("agent", "reward"), [("oracle", 1), ("nop", 0)])
def test_the_example_tasks(agents, server, base, agent, reward):
    shutil.copytree(ROOT / "examples/tasks", agents.folder / "tasks")
    trials = finish(agents, start(agents, server, *OURS, *VERIFY, "--agent", agent))
    assert outcomes(trials) == {path.name: reward for path in (agents.folder / "tasks").iterdir()}


@slow
def test_verify_with_steps_a_separate_verifier_and_no_reward(agents, server, base):
    steps = {
        "instruction.md": None,
        "steps/one/instruction.md": SOLVE,
        "steps/two/instruction.md": "true",
        "steps/two/tests/test.sh": "#!/bin/sh\necho 0.5 >/logs/verifier/reward.txt\n",
    }
    task(
        agents, "steps", "", OFFLINE + '[[steps]]\nname = "one"\n[[steps]]\nname = "two"\n', **steps
    )
    task(agents, "separate", SOLVE, SEPARATE + OFFLINE)
    task(agents, "wrecked", f"{SOLVE}; rm /bin/sh")
    task(agents, "misspelt", SOLVE, OFFLINE + "[verifier.dsec]\ntaek = []\n")
    found = outcomes(finish(agents, start(agents, server, *OURS, *VERIFY, *SCRIPTED)))
    assert "has no key 'taek'" in found.pop("misspelt")
    assert found == {"steps": 0.75, "separate": 1, "wrecked": 0}


@slow
def test_a_fault_that_passes_still_voids_the_trial(agents, doomed):
    task(agents, "caught", f"-{WAIT}", image="busybox")
    with Relay(doomed.url) as relay:
        through = ExternalServer(relay.url, doomed.api_key)
        process = start(agents, through, *OURS, *SCRIPTED, "--ek", "retry_for=0")
        agents.started(doomed)
        [box] = doomed.client().list()
        relay.cuts.append(0)
        box.exec("kill $(pidof sleep)")
        [trial] = finish(agents, process).values()
    assert trial.reward is None
    assert "unavailable" in json.dumps(trial.error)


@slow
def test_harbor_retries_a_fault(agents, doomed):
    task(agents, "lost", f"{WAIT}\n{SOLVE}", image="busybox")
    process = start(agents, doomed, *OURS, *SCRIPTED, "--max-retries", "1")
    agents.started(doomed)
    doomed.kill_guests()
    eventually(lambda: doomed.client().list(job="harbor", include_ended=True)[1:])
    agents.started(doomed)
    doomed.client().list()[0].exec("kill $(pidof sleep)")
    assert outcomes(finish(agents, process)) == {"lost": 1}


@slow
def test_missing_images_are_pulled(agents, server, busybox_archive, tmp_path):
    (tmp_path / "registry").mkdir()
    with Registry(tmp_path / "registry") as registry:
        layout = layout_of(tmp_path / "oci", [busybox_archive.read_bytes(), layer({"/app/": ""})])
        first, second = (registry.push(layout, f"team/{name}:v1") for name in "ab")
        trust = f'[[registry]]\nlocation = "{registry.address}"\ninsecure = true\n'
        write_files(tmp_path, {".config/containers/registries.conf": trust})
        task(agents, "from", SOLVE, image=first)
        named = f'{OFFLINE}docker_image = "{second}"\n'
        task(agents, "named", SOLVE, named, **{"environment/Dockerfile": None, "environment/a": ""})
        trials = finish(agents, start(agents, server, *OURS[:2], *SCRIPTED))
    assert outcomes(trials) == {"from": 1, "named": 1}


def test_harbors_e2b_environment_works_unchanged(agents, server, client, base):
    task(agents, "right", SOLVE)
    task(agents, "wrong", "true", "")
    shutil.copytree(ROOT / "examples/tasks/python-intervals", agents.folder / "tasks/intervals")
    write_files(agents.folder / "tasks", {"right/solution/solve.sh": f"#!/bin/sh\n{SOLVE}\n"})
    write_files(agents.folder / "tasks", {"wrong/solution/solve.sh": "#!/bin/sh\n"})
    variables = {
        "E2B_API_URL": server.url,
        "E2B_SANDBOX_URL": server.url,
        "E2B_API_KEY": "e2b_" + server.api_key.removeprefix("dsec_"),
    }
    trials = finish(agents, start(agents, server, "--env", "e2b", "--agent", "oracle", **variables))
    assert outcomes(trials) == {"right": 1, "wrong": 0, "intervals": 1}
    ours = client.list(labels={"environment_name": "intervals"}, include_ended=True)
    assert {box.state for box in ours} == {"stopped"}
