"""Runs mini-swe-agent's agent and prompts with a scripted model, and reports how it ended."""

import json
import sys
from pathlib import Path

from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments import get_environment
from minisweagent.models.test_models import DeterministicModel, make_output


def main(commands, **settings):
    model = DeterministicModel(outputs=[make_output("", [{"command": c}], 0) for c in commands])
    kind = "dsec.adapters.mini_swe_agent.DsecEnvironment"
    environment = get_environment({"environment_class": kind, "pull": False, **settings})
    prompts = get_config_from_spec("default.yaml")["agent"]
    agent = DefaultAgent(model, environment, **{**prompts, "cost_limit": 0})
    try:
        agent.run("Mend it.")
    except RuntimeError as error:
        print(error)
    seen = [message["content"] for message in agent.messages[2:] if message["role"] == "user"]
    return {**agent.serialize()["info"], "seen": seen, "last": agent.messages[-1]["content"]}


Path("report.json").write_text(json.dumps(main(**json.loads(sys.argv[1]))))
