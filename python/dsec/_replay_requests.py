"""Sends a journal's operation to another sandbox, and gives its result in the journal's form."""

from __future__ import annotations

import hashlib

from . import _body, _wire
from ._frames import Frames
from ._op_ids import new_op_id
from ._replay_plan import Step
from ._sandbox import AsyncSandbox
from ._transport import Response
from ._wire import Json

_LEAST_PATIENCE = 60.0
_SLOWEST = 10  # Times the original's duration.
_CHANGES = {
    "write": ("PUT", "/files"),
    "upload": ("PUT", "/archive"),
    "mkdir": ("PUT", "/directories"),
    "move": ("POST", "/files/move"),
    "remove": ("DELETE", "/files"),
}


def _patience(step: Step) -> float:
    """For what had no timeout, and may never end now that something differs."""
    took = (step.entry.result or {}).get("duration")
    return max(_LEAST_PATIENCE, _SLOWEST * took if isinstance(took, int | float) else 0)


async def _digest(response: Response) -> Json:
    content, size, digest = Frames(response), 0, hashlib.sha256()
    while piece := await content.read():
        size += len(piece)
        digest.update(piece)
    return {"size": size, "sha256": digest.hexdigest()}


async def _on_file(box: AsyncSandbox, step: Step) -> Json:
    op, path, user = step.entry.op, step.request["path"], step.request["user"]
    if op == "read":
        target = box._at("/files", path, user) + "&framed=true"
        return await box._api.request("GET", target, b"", _digest)
    method, route = _CHANGES[op]
    more = {name: step.request.get(name) for name in ("owner", "target")}
    url = box._at(route, path, user, step.request.get("mode"), new_op_id(), **more)
    await box._api.call(method, url, _body.from_data(step.content))
    return {}


async def _on_process(box: AsyncSandbox, step: Step, op_id: str) -> Json:
    op, request = step.entry.op, step.request
    process = box.process(request["process"])
    if op == "wait":
        return await box._api.call("POST", process._url + "/wait", {"timeout": _patience(step)})
    if op == "input":
        await process._input(_body.from_data(step.content), op_id, close=bool(request["close"]))
    elif op == "signal":
        await process.signal(request["signal"])
    else:
        await process.resize(request["rows"], request["cols"])
    return {}


async def send(box: AsyncSandbox, step: Step) -> Json:
    op, api, url = step.entry.op, box._api, box._url
    # Later entries name a process or a shell by its id, which is the op_id that made it.
    op_id = step.entry.op_id or (step.entry.result or {}).get("id") or new_op_id()
    if "path" in step.request:
        return await _on_file(box, step)
    if "process" in step.request:
        return await _on_process(box, step, op_id)
    if op == "set_network":
        return await api.call("PUT", url + "/network", step.request)
    fields = {**step.request, "op_id": op_id}
    if op == "verify":
        body = _body.from_data(_wire.encode(fields) + b"\n" + step.content)
        verdict: Json = (await api.follow("POST", url + "/verify", body))["verdict"]
        return verdict
    if op == "shell_open":
        return await api.call("POST", url + "/shells", fields)
    if op in ("exec", "shell_run") and fields["timeout"] is None:
        fields["timeout"] = _patience(step)
    if op in ("exec", "spawn"):
        fields.update(_wire.bytes_fields("stdin", step.content))
        return await api.call("POST", url + ("/exec" if op == "exec" else "/processes"), fields)
    url += "/shells/" + _wire.segment(fields.pop("shell"), "a shell id")
    if op == "shell_close":
        return await api.call("DELETE", url)
    return await api.call("POST", url + "/run", fields)
