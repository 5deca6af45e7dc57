"""Draws docs/performance.png from the last runs of four benchmarks."""

import statistics
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from . import series

PICTURE = Path(__file__).resolve().parents[1] / "docs/performance.png"
POINTS = 40


def spread(axes: Axes, benchmark: str, title: str) -> None:
    samples = series.kept(benchmark)
    for name, times in samples.items():
        axes.ecdf([time * 1000 for time in times], label=name)
    # The few slowest would squeeze the rest into a corner.
    reach = max(statistics.quantiles(times, n=100)[-1] for times in samples.values())
    axes.set(title=title, xlabel="ms", ylabel="done within that time", xlim=(0, reach * 1100))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right")


def crowd(axes: Axes) -> None:
    times = series.kept("crowd")["dsec"]
    step = max(len(times) // POINTS, 1)
    ends = range(step, len(times) + 1, step)
    axes.plot(ends, [statistics.mean(times[end - step : end]) * 1000 for end in ends])
    axes.set(title="crowd: create and run", xlabel="live sandboxes", ylabel=f"ms, mean of {step}")
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def rests(axes: Axes) -> None:
    for name, held in series.kept("unruly").items():
        axes.plot(held, marker=".", label=name)
        axes.set_xticks(range(len(held)))
    axes.set(title="unruly: what dsec holds at each rest", xlabel="rounds done", yscale="log")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))


def draw() -> None:
    figure = Figure(figsize=(11, 7), layout="constrained")
    start, many, burst, soak = figure.subplots(2, 2).flat
    spread(start, "start", "start: create, run /bin/true, stop")
    crowd(many)
    spread(burst, "stampede", "stampede: a command in a latency sandbox")
    rests(soak)
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    figure.savefig(PICTURE, dpi=90, metadata={"Software": None})
    print(f"\nplot: wrote {PICTURE}")


if __name__ == "__main__":
    draw()
