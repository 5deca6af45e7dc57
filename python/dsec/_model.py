"""Asks a model server that speaks the OpenAI chat API, and waits for it while it is away."""

from __future__ import annotations

import http.client
import json
import random
import socket
import time
from urllib.parse import urlsplit

from ._wire import Json, encode
from .errors import InvalidArgumentError, ModelRefusedError, ModelUnavailableError

_AWAY = (408, 429, 502, 503, 504)
# A server that is going down answers 500 for a moment. One that goes on does so for this request.
_MAX_SERVER_ERRORS = 5
_LONGEST_PAUSE = 2.0
_JITTER = random.SystemRandom()


def _post(base_url: str, api_key: str | None, body: bytes, timeout: float) -> tuple[int, bytes]:
    parts = urlsplit(base_url)
    kind = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
    headers = {"Content-Type": "application/json"}
    if api_key:
        headers["Authorization"] = f"Bearer {api_key}"
    try:
        connection = kind[parts.scheme](parts.hostname or "", parts.port, timeout=timeout)
    except (KeyError, ValueError, http.client.InvalidURL):
        raise InvalidArgumentError(f"{base_url!r} is not a URL like http://model/v1") from None
    try:
        connection.request("POST", parts.path.rstrip("/") + "/chat/completions", body, headers)
        response = connection.getresponse()
        return response.status, response.read()
    except socket.gaierror as error:
        if error.errno == socket.EAI_AGAIN:
            raise
        raise InvalidArgumentError(
            f"no network rule of the worker allows the host of {base_url}"
        ) from error
    finally:
        connection.close()


def chat(
    base_url: str, request: Json, api_key: str | None, timeout: float, retry_for: float
) -> Json:
    if request.get("stream"):
        raise InvalidArgumentError("chat returns a whole reply, so it does not take stream")
    body, pause, server_errors, deadline = encode(request), 0.05, 0, None
    while True:
        try:
            status, answer = _post(base_url, api_key, body, timeout)
            cause = f"HTTP status {status}: {answer[:500].decode(errors='replace')}"
            if status == 200:
                reply = json.loads(answer)
                if not isinstance(reply, dict):
                    raise ValueError("its answer is not a JSON object")
                return reply
            if status not in _AWAY and status < 500:
                raise ModelRefusedError(f"the model server at {base_url} answered {cause}")
            server_errors += status not in _AWAY
        except ValueError as error:  # A body that ends with its connection may be cut short.
            cause = str(error)
            server_errors += 1
        except (OSError, http.client.HTTPException) as error:
            cause = str(error) or type(error).__name__
        deadline = deadline or time.monotonic() + retry_for
        if server_errors >= _MAX_SERVER_ERRORS or time.monotonic() >= deadline:
            raise ModelUnavailableError(f"no reply from the model server at {base_url}: {cause}")
        time.sleep(pause * _JITTER.uniform(0.5, 1))
        pause = min(2 * pause, _LONGEST_PAUSE)
