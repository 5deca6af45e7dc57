"""The pages about grading, rollouts and other people's frameworks."""

import subprocess

import pytest

from frameworks.driver import QUIET
from harness import ROOT

from ..plan import Exempt, Page, Run, run_by
from .common import BUILD_TASK, CLIENT, DEV, SKETCH, TASK

# Runs a block as the tests of a black box.
AS_GRADER = """
id=$(dsec create base)
echo 'print(sum(map(int, input().split())))' | dsec cp - "$id":/app/add.py
echo healthy | dsec cp - "$id":/app/health
in_grader() {
  mkdir -p box
  printf 'set -eo pipefail\\n%s\\necho 1 >/logs/verifier/reward.txt\\n' "$(cat)" >box/test.sh
  dsec verify "$id" --tests box --mode black_box --port 8000 \\
    --start 'python3 -m http.server -d /app 8000' --ready 'curl -s 127.0.0.1:8000'
}
"""

GRADING = Page(
    files=TASK,
    sh=BUILD_TASK + AS_GRADER,
    python=CLIENT + "def run_agent(box): box.write('src/answer', '42')",
    rules={
        "run_agent(box)": Run(prints=r"^1(\.0)? \[\]\n"),
        "dsec-subject": Run(by='in_grader <"$BLOCK"', prints="(?m)^5$"),
        "/health": Run(by='in_grader <"$BLOCK"', prints="healthy"),
        "[top:]": SKETCH,
    },
)

LEAKS = Page(
    files=TASK,
    # A check lists every folder, so a small image is quicker.
    sh='install -D "$(command -v busybox)" small/bin/sh\ndsec image import small small',
    python=CLIENT + "[box] = client.list()",
    rules={
        "dsec leaks": Run(
            before='id=$(dsec create small)\ndsec cp solution/answer.py "$id":/app/old.py',
            status=3,
            prints="/app/old.py",
        ),
        "box.leaks(": Run(
            prints="answer /app/old.py",
            after="client.create('task:17').exec('test ! -e /app/old.py')",
        ),
    },
)

# tests/test_eval_examples.py has all the tasks.
ONE_TASK = "mv examples/tasks all-tasks\nmkdir examples/tasks\ncp -r all-tasks/awk-ledger $_\n"
BLACK_BOX = """
cp -r all-tasks/http-store black-box
cp "$BLOCK" black-box/task.toml
mv black-box/environment/{store_,}server.py
sed -i s/store_server/server/ black-box/{environment/Dockerfile,solution/solve.sh}
dsec eval black-box --json | jq -e '.mean_reward == 1'
"""

EVAL = Page(
    files={
        "my-agent/main.py": "import os\nos.environ['API_KEY']\nos.system('bash /agent/solve.sh')"
    },
    sh=ONE_TASK + "cp -r examples/tasks tasks\ncp tasks/*/solution/solve.sh my-agent\n"
    "export API_KEY=a-long-secret",
    rules={
        "own solution": Run(after="jq -se 'map(.reward) == [1]' eval-solution-*.jsonl"),
        "my-agent": Run(after="jq -se 'map(.reward) == [1, 1, 1, 1]' results.jsonl"),
        "instruction.md": Run(by='(cd tasks/* && xargs ls <"$BLOCK")'),
        "[verifier.dsec]": Run(by=BLACK_BOX),
    },
)

MODEL = """
cat >model.py <<END
import http.server, json
class Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": "echo hi"}}]}).encode())
http.server.HTTPServer(("127.0.0.1", 8000), Model).serve_forever()
END
serve 'python model.py' 'listens 8000'
"""
TRAINER = """
tests = {"test.sh": "echo 1 >/logs/verifier/reward.txt"}
tasks, saved = {"first": {"messages": [], "tests": tests}}, []
save = saved.append
"""

PREEMPTION = Page(
    files=TASK,
    sh=BUILD_TASK + MODEL,
    python=CLIENT + TRAINER,
    settings=(ROOT / "examples/preemption/dsec.toml").read_text(),
    rules={
        "def rollout(run)": Run(by='cp "$BLOCK" agent.py'),
        "job.worker(": Run(
            after="assert [one.value for one in saved] == [{'output': 'hi\\n', 'reward': 1}], saved"
        ),
        # tests/test_preemption.py runs the same programs with a quicker model.
        "dsec serve": Run(before="forget_server", until="answers", slow=True),
        "model_server.py": Run(until="listens 8000", slow=True),
        "admin.key": Run(slow=True),
        "image import": Run(slow=True),
        "trainer.py": Run(prints=r"(reward 1(\.0)?\n.*){8}", slow=True),
    },
)

AGENTS = ROOT / "build/frameworks/agents/bin"
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def compute():
    async def solve(state, generate):
        state.output.completion = (await sandbox().exec(["python3", "-c", state.input])).stdout
        return state
    return solve

parts = dict(dataset=[Sample("print(6 * 7)", target="42")], solver=compute(), scorer=includes())

@task
def sums():
    return Task(**parts)
"""
INSPECT_EVAL = """
import inspect_ai
[log] = inspect_ai.eval(task, display="none")
assert log.results.scores[0].metrics["accuracy"].value == 1, log
"""
MINI_ENVIRONMENT = """
"$AGENTS/python" - "$BLOCK" <<END
import sys, yaml
from minisweagent.environments import get_environment
environment = get_environment(yaml.safe_load(open(sys.argv[1]))["environment"])
print(environment.execute({"command": "pwd"})["output"])
END
"""
INSTANCE = """
mkdir -p clone/tests python-tools
git() { command git -C clone -c user.name=a -c user.email=a@example.org "$@"; }
echo 'ONE = 0' >clone/one.py
git init -q && git add -A && git commit -qm Start
echo 'ONE = 1' >clone/one.py
git diff >answer.diff
git checkout -q .
printf 'import one\\ndef test_one(): assert one.ONE == 1\\n' >clone/tests/test_one.py
git add -A
jq -n --rawfile patch answer.diff --rawfile test_patch <(git diff --cached) \\
  '{base_commit: "HEAD", $patch, $test_patch, PASS_TO_PASS: [],
    FAIL_TO_PASS: ["tests/test_one.py::test_one"]}' >instance.json
printf 'FROM base\\nRUN ln -s /bin/true /usr/bin/pip' >python-tools/Dockerfile
dsec image build python-tools -t python-tools
"""


def _with_agents(_, slow):
    if not slow:
        return {"AGENTS": str(AGENTS)}
    subprocess.run(["bash", ROOT / "scripts/frameworks.sh", "agents"], check=True)
    if not AGENTS.exists():
        pytest.skip("there is no Python 3.12: install micromamba")
    return QUIET | {"AGENTS": str(AGENTS), "INSPECT_EVAL_MODEL": "mockllm/model"}


FRAMEWORKS = Page(
    files=TASK | {"task.py": INSPECT_TASK},
    sh=ONE_TASK + BUILD_TASK + "dsec image build task -t python:3.12\nPATH=$AGENTS:$PATH",
    python="import runpy\nglobals().update(runpy.run_path('task.py')['parts'])",
    prepare=_with_agents,
    interpreter=str(AGENTS / "python"),
    rules={
        "harbor run": Run(
            after="jq -e '.verifier_result.rewards.reward == 1' jobs/*/*/result.json", slow=True
        ),
        "inspect eval": Run(prints=r"accuracy\s+1.0", slow=True),
        "DsecConfig": Run(after=INSPECT_EVAL, slow=True),
        "environment_class": Run(by=MINI_ENVIRONMENT, prints="/testbed", slow=True),
        "mini_swebench": Exempt("it downloads SWE-bench and its images, and calls a model"),
        "GRPOTrainer": Exempt("it needs torch: tests/frameworks/test_trainers.py does the same"),
        "main_ppo": Exempt("verl's trainer needs GPUs"),
        "makes up": run_by("tests/frameworks/test_swe_task.py", alone=True),
        "instance.json": Run(before=INSTANCE, prints="answer.diff: resolved"),
        "-m slow": DEV,
    },
)

PAGES = {
    "docs/grading.md": GRADING,
    "docs/leaks.md": LEAKS,
    "docs/eval.md": EVAL,
    "docs/preemption.md": PREEMPTION,
    "docs/frameworks.md": FRAMEWORKS,
}
