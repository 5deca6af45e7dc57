"""Runs clang-tidy on the given C++ files, skipping those that have passed as they are.

A pass is remembered under a hash of all that decides it: the file, everything it includes, its
flags, the settings and the tool's version. The checkout's own path is left out, so a fresh clone
reuses the passes of another.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tidy_batch import Batch, batches

ROOT = Path(__file__).resolve().parent.parent
DATABASE = ROOT / "build/lint/compile_commands.json"
TIDY = [
    # Earlier versions check the libraries' headers too, and take twice as long.
    "clang-tidy-22",
    "--quiet",
    # The compiler's warnings are g++'s job.
    "--extra-arg=-w",
]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def portable(text: str) -> str:
    return text.replace(str(ROOT), "<root>")


@functools.cache
def fingerprint(path: str) -> str:
    # Folders include each other through links under build/include.
    file = Path(path).resolve()
    return f"{portable(str(file))} {hashlib.sha256(file.read_bytes()).hexdigest()}"


def compile_flags() -> dict[Path, tuple[str, ...]]:
    """Each file's command, up to where it names its output and itself."""
    flags = {}
    for entry in json.loads(DATABASE.read_text()):
        words = shlex.split(entry["command"])
        flags[Path(entry["file"]).resolve()] = tuple(words[: words.index("-o")])
    return flags


def includes() -> dict[Path, set[str]]:
    """Maps each file to all that it reads. One that does not preprocess is left out."""
    scan = subprocess.run(
        ["clang-scan-deps-22", f"-compilation-database={DATABASE}", "-format=experimental-full"],
        capture_output=True,
        text=True,
    )
    found = defaultdict(set)
    for unit in json.loads(scan.stdout)["translation-units"]:
        for command in unit["commands"]:
            found[Path(command["input-file"]).resolve()].update(command["file-deps"])
    return found


def settings_for(file: Path) -> list[str]:
    candidates = (folder / ".clang-tidy" for folder in file.parents if folder.is_relative_to(ROOT))
    return [str(path) for path in candidates if path.exists()]


def complaints(batch: Batch) -> str:
    with tempfile.TemporaryDirectory(dir=DATABASE.parent) as folder:
        unit = Path(folder, "batch.cc")
        unit.write_text(batch.source())
        command = [*TIDY, str(unit), "--", *batch.flags[1:]]
        run = subprocess.run(command, cwd=DATABASE.parent, capture_output=True, text=True)
    return "" if run.returncode == 0 else run.stdout or run.stderr or "clang-tidy crashed"


def passing(batch: Batch) -> list[Path]:
    found = complaints(batch)
    if not found:
        return batch.files
    if "clang-diagnostic-error" in found and len(batch.files) > 1:
        # They may fail to compile only because they are together.
        half = len(batch.files) // 2
        parts = (batch.files[:half], batch.files[half:])
        print(f"clang-tidy: splitting a batch: {found.splitlines()[0]}", flush=True)
        return [file for part in parts for file in passing(Batch(batch.flags, part))]
    print(found, flush=True)
    return []


def main() -> int:
    files = [Path(name).resolve() for name in sys.argv[1:]]
    flags = compile_flags()
    if unbuilt := [str(file) for file in files if file not in flags]:
        sys.exit(f"clang-tidy: no target builds {', '.join(unbuilt)}")

    cache = Path(os.environ["DSEC_DEV_CACHE"], "tidy")
    cache.mkdir(exist_ok=True)
    # Later lines of --version name the host's processor.
    tool = [*TIDY, output_of(TIDY[0], "--version").strip().splitlines()[0]]
    read_by = includes()

    def record_of(file: Path) -> Path | None:
        if file not in read_by:
            return None
        inputs = sorted({fingerprint(path) for path in [*read_by[file], *settings_for(file)]})
        key = "\n".join([*tool, *map(portable, flags[file]), *inputs])
        return cache / hashlib.sha256(key.encode()).hexdigest()

    records = {file: record_of(file) for file in files}
    stale = {file: record for file, record in records.items() if not (record and record.exists())}
    print(f"clang-tidy: checking {len(stale)} of {len(files)} files", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for passed in pool.map(passing, batches({file: flags[file] for file in stale})):
            for file in passed:
                if record := stale.pop(file):
                    record.touch()
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main())
