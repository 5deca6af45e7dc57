"""Ways to look at one process."""

import json

from harness import eventually
from harness.api import Api
from harness.prometheus import Figures


def scrape(part):
    with Api(part, part.token) as api:
        reply = api.call("GET", "/metrics")
    assert reply.status == 200, reply.body
    return Figures(reply.body.decode())


def activity(part, key=..., since=0):
    with Api(part, key) as api:
        reply = api.call("GET", f"/v1/activity?since={since}")
    assert reply.status == 200, reply.body
    return reply.json()


def logged(part, request_id, event):
    """Waits for that line of its log."""

    def find():
        lines = (json.loads(line) for line in part.log().split("\n")[:-1] if request_id in line)
        return [one for one in lines if (one["request_id"], one["event"]) == (request_id, event)]

    return eventually(find, what=f"{event} for {request_id}")[0]
