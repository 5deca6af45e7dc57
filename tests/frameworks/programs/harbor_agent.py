"""A Harbor agent whose script is its instruction: a command a line."""

from harbor.agents.base import BaseAgent


class Scripted(BaseAgent):
    @staticmethod
    def name():
        return "scripted"

    def version(self):
        return "1"

    async def setup(self, environment):
        pass

    async def run(self, instruction, environment, context):
        """It hides the exception of a line that starts with "-", as some agents do."""
        with (self.logs_dir / "seen").open("w") as seen:
            for line in instruction.splitlines():
                try:
                    result = await environment.exec(line.removeprefix("-"))
                except Exception:
                    if not line.startswith("-"):
                        raise
                else:
                    print(result.return_code, result.stdout.strip(), file=seen, flush=True)
