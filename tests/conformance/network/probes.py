"""What a sandbox can reach, seen from within."""

from harness import read_until, scaled
from harness.hosts import ECHO_PORT


def fetches(box, host):
    """Whether plain HTTP gets through. Works in the images "base" and "busybox"."""
    url = f"http://{host}/hello"
    result = box.exec(f"curl -sf {url} || wget -qO- {url}", timeout=scaled(30))
    assert result.outcome == "exited"
    return result.stdout == "hello"


def events(box, kind):
    return {event.target: event.detail for event in box.events() if event.kind == kind}


class Conversation:
    """An open connection from a BusyBox sandbox to a test host's echo."""

    def __init__(self, box, host):
        self.process = box.spawn(["nc", host, str(ECHO_PORT)])
        self.turn = 0
        self.talk()

    def talk(self):
        self.turn += 1
        self.process.send(f"turn {self.turn}\n")
        read_until(self.process.stream(), f"turn {self.turn}\n")
