"""The samples behind a benchmark's figures, kept in build/bench for the plot."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "build/bench"


def keep(benchmark: str, samples: Mapping[str, Sequence[float]]) -> None:
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{benchmark}.json").write_text(json.dumps(samples))


def kept(benchmark: str) -> dict[str, list[float]]:
    try:
        samples: dict[str, list[float]] = json.loads((FOLDER / f"{benchmark}.json").read_text())
    except FileNotFoundError:
        raise SystemExit(f"nothing to plot yet: run ./dev bench {benchmark}") from None
    return samples
