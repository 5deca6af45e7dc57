"""Strikes one step of an operation, restarts the server, and checks what remains."""

import contextlib
import signal

import dsec
from harness import eventually, scaled

from .rig import Rig


def _attempt(operation):
    """Returns the answer, or None for the platform's error."""
    try:
        return operation.perform()
    except dsec.Error as error:
        assert error.fault == "platform", f"the {error.fault} is blamed: {error}"
        return None


def run_trial(rig, kind, step=None, fault=None, patience=20):
    """Returns the watch, which has the steps taken, and says whether `step` was among them."""
    operation = kind(rig)
    live = len(rig.client.list()) - 1
    eventually(lambda: rig.at_rest(live), what="the scene to be set")
    with rig.injector.watching(step, fault) as watch:
        answer = _attempt(operation)
        assert answer or watch.struck_at, "it failed without a fault"
        eventually(
            lambda: watch.struck_at or rig.at_rest(operation.sandboxes), what="its background work"
        )
    if fault == "crash" and watch.struck_at:
        assert rig.server.process.wait(scaled(20)) == -signal.SIGKILL
    else:
        # A passing error needs no restart.
        answer = answer or operation.perform()
        assert rig.server.process.poll() is None, "the server has ended"

    rig.restart()
    rig.assert_no_more_cells_than_listed()
    if not answer:
        operation.check_interrupted()
        rig.assert_unharmed()
        answer = operation.perform()
    operation.check_done(answer)
    repeated = operation.perform()
    assert repeated == answer, "it ran twice"
    operation.check_done(answer)
    rig.assert_unharmed()
    rig.assert_nothing_left_over(patience)
    return watch


class Trials(contextlib.ExitStack):
    """Keeps one rig from trial to trial, and replaces it after one that fails."""

    def __init__(self, busybox_archive):
        super().__init__()
        self._archive = busybox_archive
        self._rig = None
        self._steps = {}

    @property
    def rig(self):
        self._rig = self._rig or self.enter_context(Rig(self._archive))
        return self._rig

    def run(self, kind, *arguments, **options):
        try:
            return run_trial(self.rig, kind, *arguments, **options)
        except BaseException:
            if self._rig:
                print(self._rig.server.log()[-3000:])
            self._rig = None
            self.close()
            raise

    def steps(self, kind, fault):
        """From a dry run."""
        if kind not in self._steps:
            self._steps[kind] = self.run(kind).steps
        return [step for step in self._steps[kind] if step.can_meet(fault)]
