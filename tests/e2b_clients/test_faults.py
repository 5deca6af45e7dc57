"""Restarts and platform faults. None may arrive as a command's exit code."""

import pytest

import e2b
from e2b import CommandExitException, Sandbox
from harness import eventually

from .clients import pointed_at, request

pytestmark = pytest.mark.newest

SH = {"shell": ["/bin/sh", "-c"]}


@pytest.fixture
def own(private_server):
    server = private_server("[node]\nmax_stall_share = 1")
    with pointed_at(server):
        yield server


def fault_of(call):
    with pytest.raises(Exception) as raised:
        call()
    assert not isinstance(raised.value, (CommandExitException, AssertionError))
    return raised.value


def test_a_killed_guest_is_never_an_exit_code(own):
    sandbox = Sandbox.create("busybox")
    command = sandbox.commands.run("sleep 600", background=True, **SH)
    follower = sandbox.commands.connect(command.pid)
    own.kill_guests()
    for call in (command.wait, follower.wait, lambda: sandbox.commands.run("true", **SH)):
        assert isinstance(fault_of(call), e2b.SandboxException)
    # Neither may answer "no such file", which a grader would hold against the agent.
    for call in (sandbox.files.exists, sandbox.files.read):
        assert not isinstance(fault_of(lambda call=call: call("/bin/sh")), e2b.NotFoundException)
    assert not sandbox.is_running()


def test_a_kill_of_the_sandbox_is_not_an_exit_code(sandbox):
    command = sandbox.commands.run("sleep 600", background=True)
    sandbox.kill()
    assert isinstance(fault_of(command.wait), e2b.SandboxNotRunningException)


def test_everything_outlives_the_server(own, mark):
    sandbox = Sandbox.create("busybox", timeout=1000, metadata=mark)
    script = "echo up; read a; echo got $a; exit 3"
    command = sandbox.commands.run(
        script, background=True, stdin=True, cwd="/tmp", envs={"A": "b"}, **SH
    )
    before, url = sandbox.get_info(), sandbox.download_url("/bin/sh")
    ending = Sandbox.create("busybox")
    ending.set_timeout(2)

    own.kill()
    fault_of(command.wait)
    own.start()

    assert sandbox.get_info() == before
    assert request(own, "GET", url)[0] == 200
    (info,) = sandbox.commands.list()
    assert (info.pid, info.cmd, list(info.args)) == (command.pid, "/bin/sh", ["-c", script])
    assert (info.cwd, dict(info.envs)) == ("/tmp", {"A": "b"})
    again = sandbox.commands.connect(command.pid)
    again.send_stdin("this\n")
    with pytest.raises(CommandExitException) as ended:
        again.wait()
    assert ended.value.exit_code == 3
    assert ended.value.stdout.endswith("got this\n")
    eventually(lambda: not ending.is_running())


def test_output_that_was_dropped_fails_one_connection(private_server):
    with pointed_at(private_server("[sandbox]\nmax_output_mb = 1")):
        sandbox = Sandbox.create("busybox")
        script = "read a; seq 500000; touch /written; read a; exit 3"
        command = sandbox.commands.run(script, background=True, stdin=True, **SH)
        command.disconnect()
        sandbox.commands.send_stdin(command.pid, "\n")
        eventually(lambda: sandbox.files.exists("/written"))
        sandbox.commands.send_stdin(command.pid, "\n")
        fault = fault_of(lambda: sandbox.commands.connect(command.pid).wait())
        assert "bytes of the output were dropped" in str(fault)
        with pytest.raises(CommandExitException) as ended:
            sandbox.commands.connect(command.pid).wait()
        assert (ended.value.exit_code, ended.value.stdout[-8:]) == (3, "\n500000\n")
