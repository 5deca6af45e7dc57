"""An Inspect eval whose mockllm makes each sample's tool calls. It scores 1 if /tmp/done exists."""

import json
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, text_editor, tool
from inspect_ai.util import SandboxEnvironmentSpec, sandbox


@tool
def careless():
    async def execute(command: str):
        """Runs a command, and hides any exception.

        Args:
            command: The command.
        """
        try:
            return (await sandbox().exec(["sh", "-c", command])).stdout
        except Exception:
            return "it failed"

    return execute


@scorer(metrics=[mean()])
def done():
    async def score(state, target):
        if state.metadata.get("blind"):
            return Score(value=0)
        return Score(value=int((await sandbox().exec(["ls", "/tmp/done"])).success))

    return score


def answer(messages, *_):
    calls = json.loads(messages[0].text)
    turn = sum(message.role == "assistant" for message in messages)
    if turn < len(calls):
        name, given = calls[turn]
        arguments = given if isinstance(given, dict) else {"command": given}
        output = ModelOutput.for_tool_call("mockllm", name, arguments)
    else:
        output = ModelOutput.from_content("mockllm", "That is all.")
    output.usage = ModelUsage()  # Or it would download a tokenizer to count them.
    return output


def main(samples, config=None, **options):
    task = inspect_ai.Task(
        dataset=[
            Sample(
                json.dumps(sample["calls"]),
                id=name,
                files=sample.get("files"),
                metadata=sample,
                sandbox=("dsec", sample["config"]) if "config" in sample else None,
            )
            for name, sample in samples.items()
        ],
        solver=[
            use_tools(bash(timeout=options.pop("timeout", 300)), careless(), text_editor()),
            generate(),
        ],
        scorer=done(),
        sandbox=SandboxEnvironmentSpec.model_validate({"type": "dsec", "config": config}),
    )
    model = get_model("mockllm/model", custom_outputs=answer)
    [log] = inspect_ai.eval(task, model, display="none", fail_on_error=False, **options)
    log = inspect_ai.log.read_eval_log(log.location)
    return {
        "error": log.error and log.error.message,
        "scored": log.results and sum(score.scored_samples or 0 for score in log.results.scores),
        "samples": {
            sample.id: {
                "error": sample.error and sample.error.message,
                "score": sample.scores["done"].value if sample.scores else None,
                "seen": [
                    message.error.type if message.error else message.text
                    for message in sample.messages
                    if message.role == "tool"
                ],
            }
            for sample in log.samples or []
        },
    }


Path("report.json").write_text(json.dumps(main(**json.loads(sys.argv[1]))))
