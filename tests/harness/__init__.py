"""What the black-box tests share: a real server, small images, and time bounds."""

from .images import busybox_tar, no_shell_tar
from .inside import output, python, read_until, sleeping
from .relay import Relay
from .server import BASE_TAR, BINARY, ROOT, ExternalServer, Server
from .timing import SLOWDOWN, becomes, eventually, scaled, within

__all__ = [
    "BASE_TAR",
    "BINARY",
    "ROOT",
    "SLOWDOWN",
    "ExternalServer",
    "Relay",
    "Server",
    "becomes",
    "busybox_tar",
    "eventually",
    "no_shell_tar",
    "output",
    "python",
    "read_until",
    "scaled",
    "sleeping",
    "within",
]
