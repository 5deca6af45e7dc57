"""The headers that keep a sandbox's bytes from acting as the console."""

from .api import Api

# Each would reach beyond its own response, or undo the confinement.
OVERREACHING = {
    "Access-Control-Allow-Origin": "*",
    "Alt-Svc": 'h2="example.org:443"',
    "CDN-Cache-Control": "max-age=999",
    "Clear-Site-Data": '"storage"',
    "Expires": "Thu, 01 Jan 2099 00:00:00 GMT",
    "NEL": "{}",
    "Refresh": "0; url=/",
    "Report-To": "{}",
    "Service-Worker-Allowed": "/",
    "sET-cOOKIE": "a=b",
    "Strict-Transport-Security": "max-age=0",
    "X-Accel-Expires": "999",
}


def fetch(server, path, headers=None, method="GET", key=None):
    with Api(server, key) as api:
        return api.call(method, path, headers=headers)


def policy_of(reply):
    (policy,) = reply.headers.get_all("Content-Security-Policy")
    return {name: values for name, *values in map(str.split, policy.split(";"))}


def assert_confined(reply):
    assert policy_of(reply) == {
        "sandbox": [],
        "default-src": ["'none'"],
        "frame-ancestors": ["'none'"],
    }
    assert reply.headers.get_all("X-Content-Type-Options") == ["nosniff"]
    assert reply.headers.get_all("Cache-Control") == ["no-store"]
    assert [name for name in OVERREACHING if name in reply.headers] == []
