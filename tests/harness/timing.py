"""Time bounds that tell "at once" from "hung", stretched by DSEC_TEST_SLOWDOWN under emulation."""

import contextlib
import os
import time

SLOWDOWN = float(os.environ.get("DSEC_TEST_SLOWDOWN", "1"))


def scaled(seconds):
    return seconds * SLOWDOWN


@contextlib.contextmanager
def within(seconds):
    started = time.monotonic()
    yield
    took = time.monotonic() - started
    assert took < scaled(seconds), f"took {took:.1f} s, and the bound is {scaled(seconds)} s"


def eventually(check, seconds=10, what=None):
    """Returns the first true value of `check()`."""
    deadline = time.monotonic() + scaled(seconds)
    while not (value := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or check}"
        time.sleep(scaled(0.02))
    return value


def becomes(box, state):
    """Returns the sandbox's description once it is in that state."""
    eventually(lambda: box.state == state, what=f"the sandbox to be {state}")
    return box.info()
