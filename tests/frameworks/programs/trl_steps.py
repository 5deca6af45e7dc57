"""Trains for two steps with examples/trl_reward.py, and reports what the trainer made of it."""

import json
import math
import sys
from pathlib import Path

import tiny_model
import transformers
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer
from trl_reward import make_reward

import dsec


def bonus(completions, **_):
    return [10.0] * len(completions)


class Watched(GRPOTrainer):
    def _generate_and_score_completions(self, inputs):
        batch = super()._generate_and_score_completions(inputs)
        texts = self.processing_class.batch_decode(
            batch["completion_ids"], skip_special_tokens=True
        )
        rewards = list(self._logs["rewards"]["tests_passed"])[-len(texts) :]
        steps.append(
            [
                {
                    "share": tiny_model.SHARES.get(text, 0),
                    "reward": None if math.isnan(reward) else reward,
                    "advantage": advantage,
                }
                for text, reward, advantage in zip(
                    texts, rewards, batch["advantages"].tolist(), strict=True
                )
            ]
        )
        return batch


steps = []
transformers.set_seed(0)
trainer = Watched(
    tiny_model.model(),
    reward_funcs=make_reward(
        bonus, client=dsec.AsyncClient(retry_for=0), **json.loads(sys.argv[1])
    ),
    processing_class=tiny_model.tokenizer(),
    train_dataset=Dataset.from_list([{"prompt": "double", "tests": tiny_model.TESTS}] * 2),
    args=GRPOConfig(
        "out",
        use_cpu=True,
        bf16=False,
        max_steps=2,
        learning_rate=0.01,
        per_device_train_batch_size=8,
        num_generations=8,
        max_completion_length=1,
        scale_rewards="none",
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    ),
)
before = [weights.clone() for weights in trainer.model.parameters()]
trainer.train()
after = list(trainer.model.parameters())
report = {
    "steps": steps,
    "faults": [entry["dsec/faults"] for entry in trainer.state.log_history[:2]],
    "finite": all(weights.isfinite().all() for weights in after),
    "moved": any(not old.equal(new) for old, new in zip(before, after, strict=True)),
}
Path("report.json").write_text(json.dumps(report))
