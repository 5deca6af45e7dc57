"""Where a server is, and what it takes to talk to it."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from ._wire import Path
from .errors import InvalidArgumentError, LocalFileError, UnavailableError

_DEFAULT_URL = "http://127.0.0.1:7437"
_DEFAULT_DATA_DIR = "/var/lib/dsec"


@dataclass(frozen=True)
class Endpoint:
    url: str
    host: str
    port: int
    tls: bool
    authority: str
    prefix: str
    api_key: str = field(repr=False)
    has_peers: bool = False  # So it is better to leave it than to wait for it.
    ca_file: str | None = None
    # That file's content, since a pickle may go to a machine that lacks it.
    trusted: str | None = field(default=None, repr=False)

    @property
    def connect_timeout(self) -> float:
        return 4.0 if self.has_peers else 10.0


def endpoints_of(
    url: str | Sequence[str] | None, api_key: str | None, ca_file: Path | None
) -> list[Endpoint]:
    """Checks a client's arguments, and takes those that are missing from the environment."""
    if url is None or url == "":
        url = os.environ.get("DSEC_URL")
        if not url and api_key is None and not os.environ.get("DSEC_API_KEY", "").strip():
            url, api_key = _this_machines_server()
        url = url or _DEFAULT_URL
    urls = [part for part in url.split(",") if part.strip()] if isinstance(url, str) else url
    if not isinstance(urls, Sequence) or not urls or not all(isinstance(u, str) for u in urls):
        raise InvalidArgumentError(f"url takes a URL, or a list of at least one, not {url!r}")
    api_key = (os.environ.get("DSEC_API_KEY", "") if api_key is None else api_key).strip()
    if not _fits_header(api_key):
        raise InvalidArgumentError("the API key has a space or an unprintable character in it")
    found = list(dict.fromkeys(_parse(one, api_key) for one in urls))
    ca_file = ca_file or os.environ.get("DSEC_CA_FILE")
    path = os.path.abspath(ca_file) if ca_file and any(one.tls for one in found) else None
    trusted = path and _read_certificates(path)
    return [replace(one, has_peers=len(found) > 1, ca_file=path, trusted=trusted) for one in found]


def joined(endpoints: Sequence[Endpoint]) -> str:
    """In the form of DSEC_URL."""
    return ",".join(endpoint.url for endpoint in endpoints)


def untrusted(endpoint: Endpoint, cause: Exception) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{endpoint.url} is not trusted; check ca_file or DSEC_CA_FILE: {cause}"
    )


def _this_machines_server() -> tuple[str, str] | tuple[None, None]:
    """Its URL and admin key, which only root can read. That key goes to no other URL."""
    key = _read_own("admin.key")
    if not key:
        return None, None
    # There is no URL while the server restarts.
    deadline = time.monotonic() + 5
    while not (url := _read_own("url")):
        if time.monotonic() > deadline:
            raise UnavailableError("this machine's server is not up; see 'systemctl status dsec'")
        time.sleep(0.05)
    return url, key


def _read_own(name: str) -> str:
    try:
        with open(f"{_DEFAULT_DATA_DIR}/{name}", encoding="ascii") as file:
            return file.read().strip()
    except (OSError, UnicodeError):
        return ""


def _parse(url: str, api_key: str) -> Endpoint:
    url = (url.strip() if "://" in url else "http://" + url.strip()).rstrip("/")
    wrong = InvalidArgumentError(f"{url!r} is not a URL like {_DEFAULT_URL}")
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise wrong from None
    if parts.scheme not in ("http", "https") or not parts.hostname or not _fits_header(url):
        raise wrong
    if parts.query or parts.fragment or parts.username or "," in url:
        raise wrong
    tls = parts.scheme == "https"
    port = port or (443 if tls else 80)
    return Endpoint(url, parts.hostname, port, tls, parts.netloc, parts.path, api_key)


def _fits_header(text: str) -> bool:
    return all("!" <= character <= "~" for character in text)


def _read_certificates(path: str) -> str:
    from . import _tls

    try:
        with open(path, encoding="ascii", errors="ignore") as file:
            text = file.read()
    except OSError as error:
        raise LocalFileError(f"the CA file cannot be read: {error}") from error
    try:
        if text:  # An empty one would mean the system's.
            _tls.context(text)
            return text
    except (OSError, ValueError):
        pass
    raise InvalidArgumentError(f"the CA file {path} holds no certificate in PEM")
