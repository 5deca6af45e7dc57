"""Scores programs with examples/verl_reward.py, through verl's settings and reward managers."""

import asyncio
import json
import sys
from pathlib import Path

import hydra
import numpy
import tiny_model
import torch
import verl
import verl_reward
from verl.trainer.ppo.reward import load_reward_manager

import dsec


def rollout(tokenizer, program):
    prompt, response = (torch.tensor([tokenizer.encode(text)]) for text in ("double", program))
    tensors = {"prompts": prompt, "responses": response, "attention_mask": torch.ones(1, 2).long()}
    columns = {"data_source": "own", "reward_model": {"ground_truth": json.dumps(tiny_model.TESTS)}}
    arrays = {name: numpy.array([value], dtype=object) for name, value in columns.items()}
    return verl.DataProto.from_dict(tensors, arrays)


async def scores(manager, attempts):
    overrides = [
        f"reward.reward_manager.name={manager}",
        f"reward.custom_reward_function.path={verl_reward.__file__}",
        f"+reward.custom_reward_function.reward_kwargs={{attempts:{attempts},retry_for:0}}",
    ]
    with hydra.initialize_config_module("verl.trainer.config", version_base=None):
        config = hydra.compose("ppo_trainer", overrides)
    tokenizer = tiny_model.tokenizer()
    loaded = load_reward_manager(config, tokenizer)
    found = []
    for program in tiny_model.SHARES:
        try:
            found.append((await loaded.run_single(rollout(tokenizer, program)))["reward_score"])
        except dsec.PlatformError as fault:
            found.append(fault.code)
    return found


async def main(managers, attempts):
    return {manager: await scores(manager, attempts) for manager in managers}


Path("report.json").write_text(json.dumps(asyncio.run(main(**json.loads(sys.argv[1])))))
