"""Commands and terminals through E2B's client."""

import hashlib
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import e2b
from e2b import CommandExitException, PtySize
from harness import eventually, within

from .clients import output, read_until, sleeping


def test_output_and_exit_code(sandbox):
    out, err = [], []
    result = sandbox.commands.run("echo é; echo no >&2", on_stdout=out.append, on_stderr=err.append)
    assert (result.stdout, result.stderr, result.exit_code) == ("é\n", "no\n", 0)
    assert ("".join(out), "".join(err)) == ("é\n", "no\n")
    assert not result.error
    with pytest.raises(CommandExitException) as failed:
        sandbox.commands.run("echo out; echo err >&2; exit 3")
    assert (failed.value.exit_code, failed.value.stdout, failed.value.stderr) == (
        3,
        "out\n",
        "err\n",
    )


def test_death_by_a_signal(sandbox):
    with pytest.raises(CommandExitException) as failed:
        sandbox.commands.run("kill -TERM $$")
    assert failed.value.exit_code == -1
    assert "signal" in failed.value.error


@pytest.mark.newest
def test_running_out_of_memory_is_the_commands_own_result(spawn):
    sandbox = spawn(memory_mb=64)
    with pytest.raises(CommandExitException):
        sandbox.commands.run("tail /dev/zero")
    assert sandbox.is_running()


def test_the_environment(spawn):
    sandbox = spawn(envs={"A": "sandbox", "B": "sandbox"})
    odd = "$(id) 'a' \"b\"\n\\é"
    assert output(sandbox, 'echo "$A $B"', envs={"B": odd}) == f"sandbox {odd}"
    assert output(sandbox, "echo $B $USER $LOGNAME $HOME") == "sandbox root root /root"
    given = output(sandbox, "echo $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID")
    assert given == f"true {sandbox.sandbox_id} base"


def test_the_working_directory(sandbox):
    assert output(sandbox, "pwd", cwd="/etc") == "/etc"
    with pytest.raises(e2b.InvalidArgumentException, match="/no/such"):
        sandbox.commands.run("pwd", cwd="/no/such")


def test_users(sandbox, alice):
    who = "echo $(id -u) $USER $HOME $PWD"
    assert output(sandbox, who) == output(sandbox, who, user="root") == "0 root /root /root"
    for user in (alice, "1234"):
        assert output(sandbox, who, user=user) == "1234 alice /home/alice /home/alice"
    assert output(sandbox, "id -u", user="4321") == "4321"
    with pytest.raises(CommandExitException, match="Permission denied"):
        sandbox.commands.run("cat /etc/shadow", user=alice)
    with pytest.raises(e2b.AuthenticationException, match="nobody-here"):
        sandbox.commands.run("true", user="nobody-here")


@pytest.mark.newest
def test_another_shell(spawn, busybox):
    sandbox = spawn(busybox)
    assert output(sandbox, "echo hello", shell=["/bin/sh", "-c"]) == "hello"
    with pytest.raises(e2b.SandboxException, match="/no/shell"):
        sandbox.commands.run("true", shell=["/no/shell"])


def test_a_background_command_is_listed_under_its_real_pid(sandbox):
    text = "echo $$; sleep 7002"
    command = sandbox.commands.run(text, background=True, cwd="/etc", envs={"A": "b"})
    assert read_until(command, "\n") == f"{command.pid}\n"
    (info,) = sandbox.commands.list()
    assert (info.pid, info.cmd, list(info.args)) == (command.pid, "/bin/bash", ["-l", "-c", text])
    assert (info.cwd, dict(info.envs)) == ("/etc", {"A": "b"})


def test_kill_ends_the_children_too(sandbox):
    command = sandbox.commands.run("sleep 7003 & sleep 7003; true", background=True)
    eventually(lambda: sleeping(sandbox, 7003) == 2)
    assert command.kill()
    with pytest.raises(CommandExitException) as killed:
        command.wait()
    assert killed.value.exit_code == -1
    eventually(lambda: sleeping(sandbox, 7003) == 0)
    assert sandbox.commands.list() == []
    assert not sandbox.commands.kill(command.pid)


def test_an_unknown_pid(sandbox):
    assert not sandbox.commands.kill(99999)
    with pytest.raises(e2b.NotFoundException):
        sandbox.commands.connect(99999)
    with pytest.raises(e2b.NotFoundException):
        sandbox.commands.send_stdin(99999, "text")


def test_a_timeout_kills_the_command(sandbox):
    with within(10), pytest.raises(e2b.TimeoutException):
        sandbox.commands.run("sleep 7004; true", timeout=0.5)
    eventually(lambda: sleeping(sandbox, 7004) == 0)
    assert output(sandbox, "echo no limit", timeout=0) == "no limit"


@pytest.mark.parametrize("job", ["setsid sleep 7005 &>/dev/null &", "sleep 7005 &"])
def test_a_job_outlives_its_command(sandbox, job):
    with within(10):
        sandbox.commands.run(job)
    eventually(lambda: sleeping(sandbox, 7005) == 1)


@pytest.mark.slow
@pytest.mark.newest
def test_a_job_outlives_its_commands_timeout(sandbox):
    sandbox.commands.run("setsid sh -c 'sleep 2.2; touch /tmp/done' &>/dev/null &", timeout=2)
    eventually(lambda: sandbox.files.exists("/tmp/done"))


def test_stdin(sandbox):
    assert output(sandbox, "cat; echo ended") == "ended"
    command = sandbox.commands.run("head -n 2", background=True, stdin=True)
    for piece in ("one\ntw", "o é\n"):
        sandbox.commands.send_stdin(command.pid, piece)
    assert command.wait().stdout == "one\ntwo é\n"


def test_input_for_a_command_without_stdin_is_refused(sandbox):
    command = sandbox.commands.run("sleep 600", background=True)
    with pytest.raises(e2b.SandboxException):
        sandbox.commands.send_stdin(command.pid, "text")


@pytest.mark.newest
def test_streamed_input_and_its_end(sandbox):
    data = random.randbytes(6 << 20)
    command = sandbox.commands.run("sha256sum", background=True, stdin=True)
    command.send_stdin(data[: 2 << 20])
    pieces = (data[at : at + (1 << 18)] for at in range(2 << 20, len(data), 1 << 18))
    sandbox.commands.stream_input(command.pid, pieces)
    command.close_stdin()
    assert command.wait().stdout.split()[0] == hashlib.sha256(data).hexdigest()
    with pytest.raises(e2b.NotFoundException):
        sandbox.commands.stream_input(99999, ["text"])
    with pytest.raises(e2b.NotFoundException):
        sandbox.commands.close_stdin(99999)


@pytest.mark.newest
def test_streamed_input_arrives_before_its_stream_ends(sandbox):
    command = sandbox.commands.run("cat > /tmp/got", background=True, stdin=True)
    eventually(lambda: sandbox.files.exists("/tmp/got"))

    def pieces():
        yield "first"
        eventually(lambda: sandbox.files.read("/tmp/got") == "first")
        yield " second"

    sandbox.commands.stream_input(command.pid, pieces())
    sandbox.commands.close_stdin(command.pid)
    command.wait()
    assert sandbox.files.read("/tmp/got") == "first second"


def test_a_command_runs_on_without_its_client(sandbox):
    first = sandbox.commands.run("echo up; read a; echo got $a", background=True, stdin=True)
    read_until(first, "up\n")
    first.disconnect()
    other = e2b.Sandbox.connect(sandbox.sandbox_id)
    followers = [other.commands.connect(first.pid) for _ in range(2)]
    other.commands.send_stdin(first.pid, "this\n")
    for follower in followers:
        assert follower.pid == first.pid
        assert follower.wait().stdout.endswith("got this\n")


def test_large_output_is_whole(sandbox):
    result = sandbox.commands.run("seq 700000; seq 100000 >&2")
    for text, count in ((result.stdout, 700000), (result.stderr, 100000)):
        is_whole = text == "\n".join(map(str, range(1, count + 1))) + "\n"
        assert is_whole, f"got {len(text)} characters"


@pytest.mark.slow
@pytest.mark.newest
def test_output_beyond_what_a_sandbox_keeps_is_whole(sandbox):
    sizes = []
    command = "head -c 200M /dev/zero"
    sandbox.commands.run(
        command, on_stdout=lambda text: sizes.append(len(text)), retain_output=False, timeout=0
    )
    assert sum(sizes) == 200 << 20


@pytest.mark.slow
@pytest.mark.newest
def test_output_waits_for_a_slow_reader(sandbox):
    sizes = []
    command = sandbox.commands.run("head -c 100M /dev/zero", background=True, retain_output=False)
    time.sleep(3)
    command.wait(on_stdout=lambda text: sizes.append(len(text)))
    assert sum(sizes) == 100 << 20


@pytest.mark.slow
def test_a_silent_command_keeps_its_stream(sandbox):
    assert output(sandbox, "sleep 70; echo done", timeout=0) == "done"


def test_commands_at_once(sandbox):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: output(sandbox, f"echo {n}"), range(24)))
    assert answers == [str(n) for n in range(24)]


def test_a_terminal(sandbox, alice):
    terminal = sandbox.pty.create(PtySize(24, 80), user=alice, cwd="/etc", envs={"A": "b"})
    sandbox.pty.send_stdin(terminal.pid, b"echo $(stty size) $(whoami) $PWD $A $TERM\n")
    eventually(lambda: sandbox.commands.list()[0].pid == terminal.pid)
    sandbox.pty.send_stdin(terminal.pid, b"touch /tmp/measured\n")
    eventually(lambda: sandbox.files.exists("/tmp/measured"))
    sandbox.pty.resize(terminal.pid, PtySize(30, 100))
    sandbox.pty.send_stdin(terminal.pid, b"stty size; exit 4\n")
    shown = []
    with pytest.raises(CommandExitException) as ended:
        terminal.wait(on_pty=shown.append)
    assert ended.value.exit_code == 4
    assert b"24 80 alice /etc b xterm" in b"".join(shown)
    assert b"30 100\r\n" in b"".join(shown)


def test_a_terminal_takes_an_interrupt_and_a_kill(sandbox):
    terminal = sandbox.pty.create(PtySize(24, 80))
    sandbox.pty.send_stdin(terminal.pid, b"sleep 7006\n")
    eventually(lambda: sleeping(sandbox, 7006) == 1)
    sandbox.pty.send_stdin(terminal.pid, b"\x03")
    eventually(lambda: sleeping(sandbox, 7006) == 0)
    assert sandbox.pty.kill(terminal.pid)
    with pytest.raises(CommandExitException):
        terminal.wait()
    assert not sandbox.pty.kill(terminal.pid)


@pytest.mark.newest
def test_a_terminal_can_be_joined_again(sandbox):
    first = sandbox.pty.create(PtySize(24, 80))
    sandbox.pty.send_stdin(first.pid, b"a=6\n")
    first.disconnect()
    again = sandbox.pty.connect(first.pid)
    sandbox.pty.stream_input(first.pid, [b"echo is $((a", b" * 7))\n"])
    assert "is 42" in read_until(again, "is 42")
