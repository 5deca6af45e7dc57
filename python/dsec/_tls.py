"""What the client trusts. Import it late: `ssl` is slow to load, and seldom needed."""

from __future__ import annotations

import functools
import socket
import ssl


class _HalfClosing(ssl.SSLSocket):
    def shutdown(self, how: int) -> None:
        # SSLSocket's own drops the session, and would read the rest of a tunnel undecrypted.
        socket.socket.shutdown(self, how)


@functools.lru_cache(maxsize=16)
def context(authorities: str | None) -> ssl.SSLContext:
    """Trusts these certificates in PEM, or else the system's."""
    made = ssl.create_default_context(cadata=authorities)
    made.sslsocket_class = _HalfClosing
    return made
