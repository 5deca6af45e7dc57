#!/usr/bin/env python3
"""A trainer that may be killed at any moment: run it again, and it collects the same rollouts.

The server comes from DSEC_URL and DSEC_API_KEY, and needs the service of dsec.toml, with
model_server.py behind it. Exits with 1 if a rollout failed.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import dsec

AGENT = Path(__file__).with_name("agent.py")


def task(index: int, image: str) -> dict[str, Any]:
    numbers = range(index, index + 5)
    passed = f'[ "$(cat /app/answer)" = {sum(numbers)} ]'
    return {
        "image": image,
        "prompt": "Write the sum of /app/numbers to /app/answer.",
        "files": {"/app/numbers": "".join(f"{number}\n" for number in numbers)},
        "test": f"({passed} && echo 1 || echo 0) >/logs/verifier/reward.txt",
    }


def collect(job: dsec.Job, count: int, image: str, ttl: float) -> dict[str, dsec.Trajectory]:
    """Every step is safe to repeat, so a first run and a return are the same code."""
    names = [f"sum-{index}" for index in range(count)]
    with job.lease(ttl):
        worker = job.worker(image, AGENT, "agent:rollout", network=["service:model"])
        for index, name in enumerate(names):
            worker.submit(name, task(index, image))
        print(f"{len(worker.pending())} of {count} rollouts are under way", flush=True)
        found = {trajectory.name: trajectory for trajectory in worker.collect(names)}
    return {name: found[name] for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", default="preemption", help="default: preemption")
    parser.add_argument("--rollouts", type=int, default=8, help="default: 8")
    parser.add_argument("--image", default="base", help="with bash and python3 (default: base)")
    parser.add_argument("--lease", type=float, default=5, help="in seconds (default: 5)")
    parser.add_argument("--out", type=Path, help="a file for the trajectories, as JSON")
    options = parser.parse_args()
    try:
        with dsec.Client() as client:
            job = client.job(options.job)
            found = collect(job, options.rollouts, options.image, options.lease)
            if options.out:
                options.out.write_text(json.dumps({k: v.value for k, v in found.items()}, indent=1))
            job.stop()  # Only now: until they are saved, the worker has the only copy.
    except (dsec.Error, OSError) as error:
        sys.exit(f"trainer: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    for name, one in found.items():
        print(f"{name}: reward {one.value['reward']}" if one.ok else f"{name}: {one.error}")
    sys.exit(0 if all(one.ok for one in found.values()) else 1)


if __name__ == "__main__":
    main()
