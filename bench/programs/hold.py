"""hold.py objects|bytes MIB: holds seeded data. Prints its checksum, and again for each line."""

import os
import random
import sys
import zlib
from pathlib import Path

Record = dict[str, object]


def resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def records(size: int) -> list[Record]:
    """Rows as a parsed data set has them. Each has strings and numbers of its own."""
    made: list[Record] = []
    goal = resident() + size
    while resident() < goal:
        made.extend(
            {
                "id": number,
                "path": f"src/package_{random.randrange(1000)}/module_{number}.py",
                "score": random.random(),
                "lines": [random.randrange(1000, 100_000) for _ in range(3)],
            }
            for number in range(len(made), len(made) + 1000)
        )
    return made


def checksum(data: list[Record] | bytes) -> int:
    if isinstance(data, bytes):
        return zlib.crc32(data)
    total = 0
    for record in data:
        values = (tuple(value) if isinstance(value, list) else value for value in record.values())
        total = hash((total, *values))
    return total


def main() -> None:
    random.seed(0)
    size = int(sys.argv[2]) << 20
    data = records(size) if sys.argv[1] == "objects" else random.randbytes(size)
    print(checksum(data), flush=True)
    for _ in sys.stdin:
        print(checksum(data), flush=True)


if __name__ == "__main__":
    main()
