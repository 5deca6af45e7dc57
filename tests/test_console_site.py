"""The console's files, and the headers that keep a sandbox's bytes from acting as the console."""

import gzip
import re

import pytest

from harness import eventually, output
from harness.api import Api, error_of
from harness.origins import OVERREACHING, assert_confined, fetch, policy_of

FILES = {"console.js": "text/javascript", "console.css": "text/css", "icon.svg": "image/svg+xml"}
PAGE = b"<script>sessionStorage.clear()</script>"
LOOSE = {"Cache-Control": "max-age=999", "Content-Security-Policy": "script-src *"}


@pytest.fixture
def web(create, busybox):
    """Answers every request with PAGE: on port 8000 with a length, and on 8001 as a stream."""
    box = create(busybox, labels={"e2b.public": "true"})
    headers = {"Content-Type": "text/html", "X-Own": "kept", **OVERREACHING, **LOOSE}
    head = "HTTP/1.1 200 OK\r\n" + "".join(f"{name}: {text}\r\n" for name, text in headers.items())
    box.write("/8000", f"{head}Content-Length: {len(PAGE)}\r\n\r\n".encode() + PAGE)
    box.write("/8001", f"{head}\r\n".encode() + PAGE)
    box.write("/answer", 'while read -r line && [ ${#line} -gt 1 ]; do :; done; cat "/$1"')
    for port in ("8000", "8001"):
        box.spawn(["nc", "-ll", "-p", port, "-e", "sh", "/answer", port])
    eventually(lambda: output(box, "netstat -ltn").count(":800") == 2)
    return box


def test_the_page_needs_no_key_and_has_a_strict_policy(server):
    first, second = fetch(server, "/"), fetch(server, "/?any=query")
    assert (first.status, first.headers.get_content_type()) == (200, "text/html")
    policy = policy_of(first)
    own, nonce = policy.pop("style-src")
    assert policy == {
        **{name: ["'none'"] for name in ("default-src", "base-uri", "form-action")},
        **{name: [own] for name in ("script-src", "connect-src")},
        "frame-ancestors": ["'none'"],
        "img-src": ["'self'", "blob:"],
        "require-trusted-types-for": ["'script'"],
    }
    assert re.fullmatch("'nonce-([0-9a-f]{32})'", nonce)[1].encode() in first.body
    assert nonce not in policy_of(second)["style-src"]
    assert first.headers["Cache-Control"] == "no-store"
    assert first.headers["Cross-Origin-Opener-Policy"] == "same-origin"
    assert set(re.findall(r"console/([\w.]+)", first.body.decode())) == set(FILES)


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_compressed_and_revalidated(server, name):
    with Api(server, None) as api:

        def get(method="GET", **headers):
            named = {name.replace("_", "-"): text for name, text in headers.items()}
            return api.call(method, f"/console/{name}", headers=named)

        plain, packed = get(), get(Accept_Encoding="br, gzip;q=0.5")
        assert (plain.status, plain.headers.get_content_type()) == (200, FILES[name])
        assert plain.headers["X-Content-Type-Options"] == "nosniff"
        assert gzip.decompress(packed.body) == plain.body == get(Accept_Encoding="gzip;q=0").body
        assert packed.headers["Content-Encoding"] == "gzip"
        assert get(If_None_Match=f'"old", W/{plain.headers["ETag"]}').status == 304
        assert get(If_None_Match=packed.headers["ETag"], Accept_Encoding="gzip").status == 304
        assert get(If_None_Match=packed.headers["ETag"]).body == plain.body
        assert int(get("HEAD").headers["Content-Length"]) == len(plain.body)


def test_nothing_else_is_served_without_a_key(server):
    for path in ("/console/", "/console/absent.js", "/console/../v1/me", "/console/%2e%2e/v1/me"):
        error_of(fetch(server, path), 404, "not_found")
    error_of(fetch(server, "/", method="POST"), 400, "unsupported")
    error_of(fetch(server, "/v1/me"), 401, "unauthenticated")


def test_a_sandboxs_host_name_never_has_the_console(server, web):
    for path in ("/", "/console/console.js", "/v1/me"):
        own = fetch(server, path, {"Host": f"8000-{web.id}.localhost"})
        assert (own.body, own.headers["Set-Cookie"]) == (PAGE, "a=b")
        assert policy_of(own) == {"script-src": ["*"]}
        # A closed port, envd's, one that cannot be, and a sandbox that never was.
        for label in (f"9-{web.id}", f"49983-{web.id}", f"x-{web.id}", f"8000-n{'0' * 30}"):
            refused = fetch(server, path, {"Host": f"{label}.localhost"})
            assert refused.status >= 400 and "message" in refused.json()


def test_a_sandbox_that_answers_on_the_apis_origin_is_confined(server, web):
    for port in ("8000", "8001"):
        for path in ("/", "/console/console.js"):
            reply = fetch(server, path, {"E2b-Sandbox-Id": web.id, "E2b-Sandbox-Port": port})
            assert (reply.body, reply.headers["X-Own"]) == (PAGE, "kept")
            assert_confined(reply)
    for route in ("files?path=/8000", "archive?path=/tmp", "journal", "changes", "files?path=/<b>"):
        reply = fetch(server, f"/v1/sandboxes/{web.id}/{route}", key=server.api_key)
        assert reply.headers.get_content_type().startswith("application/")
        assert_confined(reply)


def test_no_other_origin_is_given_leave_to_call(server, web):
    asked = {
        "Origin": f"http://8000-{web.id}.localhost",
        "Access-Control-Request-Method": "GET",
        "Access-Control-Request-Headers": "authorization,e2b-sandbox-id,e2b-sandbox-port",
    }
    for path in ("/", "/v1/me", "/files", "/sandboxes", "/run_code"):
        reply = fetch(server, path, asked, "OPTIONS")
        assert reply.status >= 400
        assert_confined(reply)
