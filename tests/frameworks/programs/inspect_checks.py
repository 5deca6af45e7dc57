"""Runs Inspect's self_check, each check in a sandbox of its own, and reports the failures."""

import asyncio
import json
import sys
import traceback
from pathlib import Path

from inspect_ai.util._sandbox import self_check
from inspect_ai.util._sandbox.registry import registry_find_sandboxenv


async def main(**settings):
    provider = registry_find_sandboxenv("dsec")  # Before any import of it: by the entry point.
    config = provider.config_deserialize(settings)
    turns = asyncio.Semaphore(8)

    async def check(name):
        async with turns:
            environments = await provider.sample_init("self_check", config, {})
            try:
                await getattr(self_check, name)(environments["default"])
            except Exception:
                return name, traceback.format_exc()
            finally:
                await provider.sample_cleanup("self_check", config, environments, False)
            return name, None

    await provider.task_init("self_check", config)
    # Those that sleep go first.
    names = sorted(self_check.__all__, key=lambda name: "timeout" not in name)
    return dict(await asyncio.gather(*map(check, names)))


Path("report.json").write_text(json.dumps(asyncio.run(main(**json.loads(sys.argv[1])))))
