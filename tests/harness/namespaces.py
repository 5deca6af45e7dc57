"""Making and entering network namespaces, and configuring their links."""

import contextlib
import ctypes
import os
import subprocess

_CLONE_NEWNET = 0x40000000
OWN = "/proc/thread-self/ns/net"
_libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def entering(namespace):
    """Moves this thread, and so what it opens and starts, there or to a new namespace."""
    with open(OWN) as home:
        if namespace is None:
            status = _libc.unshare(_CLONE_NEWNET)
        else:
            status = _libc.setns(namespace.fileno(), _CLONE_NEWNET)
        assert status == 0, os.strerror(ctypes.get_errno())
        try:
            yield
        finally:
            assert _libc.setns(home.fileno(), _CLONE_NEWNET) == 0


def ip(*lines):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)
