"""Loaded by every framework's Python: refuses and records traffic that would leave loopback."""

import os
import sys


def _watch(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        with open(os.environ["REFUSED_HOSTS"], "a") as record:
            print(host, file=record)
        raise OSError(f"a test may not reach {host}")


sys.addaudithook(_watch)
