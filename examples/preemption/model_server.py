#!/usr/bin/env python3
"""A scripted model on loopback that speaks the OpenAI chat API. A reply depends only on its turn.

It prints its address, and then a line for each request.
"""

import argparse
import contextlib
import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

# Each command adds a line to a ledger, so one that ran twice would show in the trajectory.
COMMANDS = [
    "cd /app && step() { echo $((++steps)) $1 >>ledger; } && step look && cat numbers",
    "step add && total=$(($(paste -sd+ numbers))) && echo $total",
    "step save && echo $total >answer",
    "step check && cat answer ledger",
]


def completion(model: str, turn: int) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": "The sum is in /app/answer."}
    if turn < len(COMMANDS):
        function = {"name": "bash", "arguments": json.dumps({"command": COMMANDS[turn]})}
        call = {"id": f"call_{turn}", "type": "function", "function": function}
        message.update(content=None, tool_calls=[call])
    reason = "tool_calls" if turn < len(COMMANDS) else "stop"
    return {
        "id": f"chatcmpl-{os.urandom(8).hex()}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
    }


class Handler(BaseHTTPRequestHandler):
    delay = 0.0
    hang_at: int | None = None

    def do_POST(self) -> None:
        if self.path != "/v1/chat/completions":
            self.answer(404, {"error": {"message": f"there is no route {self.path}"}})
            return
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            turn = sum(message["role"] == "assistant" for message in request["messages"])
            reply = completion(request["model"], turn)
        except (ValueError, TypeError, KeyError) as error:
            self.answer(400, {"error": {"message": f"not a chat request: {error!r}"}})
            return
        print(f"turn {turn}\n", end="", flush=True)
        threading.Event().wait(None if turn == self.hang_at else self.delay)
        self.answer(200, reply)

    def answer(self, status: int, fields: dict[str, Any]) -> None:
        body = json.dumps(fields).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """The turn's line says enough."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="0 for a free one (default: 8000)")
    parser.add_argument("--delay", type=float, default=2, help="seconds a reply (default: 2)")
    parser.add_argument("--hang-at", type=int, metavar="TURN", help="never answer at this turn")
    options = parser.parse_args()
    Handler.delay, Handler.hang_at = options.delay, options.hang_at
    ThreadingHTTPServer.request_queue_size = 1024
    with ThreadingHTTPServer(("127.0.0.1", options.port), Handler) as server:
        print(f"127.0.0.1:{server.server_port}", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    main()
