"""Exact expectations, and the record of one that was not met."""

import contextlib
from dataclasses import dataclass

import dsec

CONTAINED = ("fncall", "container")
MACHINES = ("microvm", "vm")
SANDBOXES = ("container", *MACHINES)
EVERYWHERE = (*CONTAINED, *MACHINES)


class WrongOutcomeError(Exception):
    pass


@dataclass(frozen=True)
class Fault:
    backend: str
    workload: str
    kind: str  # "wrong outcome", or the code of a platform fault.
    detail: str


@contextlib.contextmanager
def noting(faults, backend, workload):
    try:
        yield
    except (dsec.Error, WrongOutcomeError) as error:
        kind = error.code if isinstance(error, dsec.PlatformError) else "wrong outcome"
        faults.append(Fault(backend, workload, kind, str(error)[:1000]))


def same(got, expected, what):
    if got != expected:
        raise WrongOutcomeError(f"{what} is {got!r:.300}, and should be {expected!r:.300}")


def ending_of(result):
    number = result.signal if result.outcome == "signaled" else result.exit_code
    return result.outcome if number is None else f"{result.outcome} {number}"


def ended(result, ending="exited 0", stdout=""):
    same((ending_of(result), result.stdout), (ending, stdout), f"the end of {result}")
    return result


@contextlib.contextmanager
def refused(code):
    """The block must raise an error with this code."""
    try:
        yield
    except (dsec.CallerError, dsec.WorkloadError) as error:
        same(error.code, code, f"the code of '{error}'")
    else:
        raise WrongOutcomeError(f"nothing raised {code}")
