"""A reward for TRL's GRPOTrainer: the share of test cases that a completion's program passes.

    GRPOTrainer(model, reward_funcs=make_reward(), train_dataset=dataset)

The dataset has a column `tests`, of {"inputs": [...], "outputs": [...]} for standard input and
output. The server comes from DSEC_URL and DSEC_API_KEY.

After a platform fault the reward is None. TRL leaves a completion out of its group's baseline, and
gives it no advantage, only if every reward function returned None: beside another function's
number, None counts as 0. So give further rewards to `make_reward`, and not to the trainer.
"""

import asyncio
import logging
import re
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import dsec

Rewards = list[float | None]
Completion = str | list[dict[str, Any]]

log = logging.getLogger(__name__)


def program_in(completion: Completion) -> str:
    """The last fenced block, or else all of the text."""
    text = completion if isinstance(completion, str) else completion[-1].get("content") or ""
    blocks = re.findall(r"^```[^\n`]*\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return str(blocks[-1] if blocks else text).encode(errors="replace").decode()


def make_reward(
    *others: Callable[..., Sequence[float | None]],
    client: dsec.AsyncClient | None = None,
    attempts: int = 3,
    cpu_timeout: float = 2,
) -> Callable[..., Coroutine[Any, Any, Rewards]]:
    """`others` are plain reward functions, whose values are added to the share."""
    server = client or dsec.AsyncClient()

    async def share_passed(completion: Completion, tests: dict[str, list[str]]) -> float | None:
        cases = list(zip(tests["inputs"], tests["outputs"], strict=True))
        for _ in range(attempts):
            try:
                # A limit on CPU time, so that a busy node does not fail a right answer.
                judged = await server.judge(program_in(completion), cases, cpu_timeout=cpu_timeout)
            except dsec.PlatformError as fault:
                log.warning("dsec: %s", fault)
            else:
                return judged.passed / len(cases)
        return None

    async def tests_passed(completions: list[Completion], **columns: Any) -> Rewards:
        shares = await asyncio.gather(*map(share_passed, completions, columns["tests"]))
        if all(share is None for share in shares):
            # The trainer would go on, and learn nothing.
            raise RuntimeError("dsec judged no completion of this batch: see the warnings")
        columns["log_metric"]("dsec/faults", shares.count(None) / len(shares))
        extras = [other(completions=completions, **columns) for other in others]
        return [
            None if share is None else share + sum(value or 0 for value in values)
            for share, *values in zip(shares, *extras, strict=True)
        ]

    return tests_passed
