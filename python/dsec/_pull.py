"""Pulls from a registry by running the dsec command, which has the user's credentials."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Sequence

from . import _body, _wire, errors
from ._endpoint import Endpoint, joined
from ._wire import Json


def pull(endpoints: Sequence[Endpoint], ref: str, name: str | None, insecure: bool) -> Json:
    words = [ref] if name is None else [ref, name]
    for word in words:
        if not isinstance(word, str) or word[:1] in ("", "-") or "\0" in word:
            raise errors.InvalidArgumentError(f"{word!r} is not an image's reference or name")
    program = shutil.which("dsec")
    if program is None:
        raise errors.LocalFileError("pull runs the dsec command, which is not on the PATH")
    server = {
        "DSEC_URL": joined(endpoints),
        "DSEC_API_KEY": endpoints[0].api_key,
        "DSEC_CA_FILE": endpoints[0].ca_file or "",
    }
    with _body.local_errors():
        done = subprocess.run(
            [program, "image", "pull", "--json", *(["--insecure"] if insecure else []), *words],
            env={**os.environ, **server},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    if not done.stdout.startswith(b"{"):
        complaint = done.stderr.decode(errors="replace").strip()
        raise errors.InternalError(f"{program} ended with status {done.returncode}: {complaint}")
    fields = _wire.decode(done.stdout)
    if "error" in fields:
        raise errors.from_wire(fields["error"])
    return fields
