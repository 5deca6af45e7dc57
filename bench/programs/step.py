"""step.py LOOPS STEPS GAP: prints how long each step took from when it was due, in seconds."""

import sys
import time


def main() -> None:
    loops, steps, gap = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
    times = []
    for _ in range(steps):
        # From when it is due: a clock started on waking would miss the wait for a CPU.
        due = time.perf_counter() + gap
        time.sleep(gap)
        total = 0
        for number in range(loops):
            total += number
        times.append(time.perf_counter() - due)
    print(*times)


if __name__ == "__main__":
    main()
