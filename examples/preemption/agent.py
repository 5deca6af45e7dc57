"""The agent loop. trainer.py sends this file to a worker sandbox, where it runs."""

import json
from typing import Any

import dsec

MODEL = "http://model.internal/v1"
MAX_TURNS = 20
STEP_TIMEOUT = 300

BASH = {
    "type": "function",
    "function": {
        "name": "bash",
        "description": "Runs a command in a shell that keeps its state.",
        "parameters": {
            "type": "object",
            "properties": {"command": {"type": "string"}},
            "required": ["command"],
        },
    },
}


def rollout(run: dsec.Rollout) -> dict[str, Any]:
    """The model's commands run in `box`, which has neither the key nor a network."""
    box = run.create(run.task["image"], memory_mb=256)
    for path, content in run.task["files"].items():
        box.write(path, content)
    shell = box.shell()
    messages = [{"role": "user", "content": run.task["prompt"]}]
    for _ in range(MAX_TURNS):
        reply = run.chat(MODEL, model="policy", messages=messages, tools=[BASH])
        message = reply["choices"][0]["message"]
        messages.append(message)
        if not message.get("tool_calls"):
            break
        for call in message["tool_calls"]:
            command = json.loads(call["function"]["arguments"])["command"]
            result = shell.run(command, STEP_TIMEOUT, max_output=1 << 16, merge_stderr=True)
            said = f"{result.stdout}[{result.outcome} {result.exit_code}]"
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": said})
    verdict = box.verify({"test.sh": run.task["test"]}, take=["/app"])
    return {"messages": messages, "reward": verdict.reward}
