"""What can befall any process of a cluster. Each fault lasts for a `with` block."""

import contextlib
import signal


class Part:
    """For a class with `lan`, `host`, `process`, `start` and `kill`."""

    @contextlib.contextmanager
    def killed(self):
        self.kill()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def stalled(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def cut_off(self):
        return self.lan.cut_off(self.host)

    def cut_from(self, *others):
        return self.lan.cut_between(self.host, [other.host for other in others])


@contextlib.contextmanager
def together(faults):
    with contextlib.ExitStack() as stack:
        for fault in faults:
            stack.enter_context(fault)
        yield
