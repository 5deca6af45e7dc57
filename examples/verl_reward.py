"""A reward for verl: the share of test cases that a response's program passes.

    reward.custom_reward_function.path=examples/verl_reward.py

A row's `reward_model.ground_truth` is {"inputs": [...], "outputs": [...]} for standard input and
output, or that as JSON. The server comes from DSEC_URL and DSEC_API_KEY, in Ray's workers too.

verl has no value for "no reward": None leaves a trajectory without the scores that the trainer
reads, and NaN spreads to the advantages of the whole group. So a platform fault that outlasts the
attempts is raised. Use the reward manager `naive` or `dapo`: `rate_limited` and `prime` turn an
exception into 0.
"""

import functools
import json
import logging
import re
from typing import Any

import dsec

log = logging.getLogger(__name__)


@functools.cache
def client(retry_for: float) -> dsec.AsyncClient:
    return dsec.AsyncClient(retry_for=retry_for)


def program_in(response: str) -> str:
    """The last fenced block, or else all of the text."""
    blocks = re.findall(r"^```[^\n`]*\n(.*?)^```", response, re.DOTALL | re.MULTILINE)
    return str(blocks[-1] if blocks else response).encode(errors="replace").decode()


async def compute_score(
    solution_str: str,
    ground_truth: str | dict[str, Any],
    attempts: int = 3,
    retry_for: float = 300,
    cpu_timeout: float = 2,
    **_: Any,
) -> dict[str, float]:
    """`attempts`, `retry_for` and `cpu_timeout` can be set in `reward_kwargs`."""
    tests = json.loads(ground_truth) if isinstance(ground_truth, str) else ground_truth
    cases = list(zip(tests["inputs"], tests["outputs"], strict=True))
    faults = 0
    while True:
        try:
            # A limit on CPU time, so that a busy node does not fail a right answer.
            judged = await client(retry_for).judge(
                program_in(solution_str), cases, cpu_timeout=cpu_timeout
            )
        except dsec.PlatformError as fault:
            faults += 1
            if faults >= attempts:
                raise
            log.warning("dsec: %s", fault)
        else:
            share = judged.passed / len(cases)
            return {"score": share, "acc": float(share == 1), "dsec_faults": faults}
