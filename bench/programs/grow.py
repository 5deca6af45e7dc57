"""grow.py MIB WAIT RISE HOLD: waits, grows evenly to MIB, holds that, and prints what it held."""

import os
import sys
import time


def main() -> None:
    mib = int(sys.argv[1])
    wait, rise, hold = map(float, sys.argv[2:])
    time.sleep(wait)
    held = []
    for _ in range(mib):
        held.append(os.urandom(4096) * 256)
        time.sleep(rise / mib)
    time.sleep(hold)
    print(sum(map(len, held)) >> 20)


if __name__ == "__main__":
    main()
