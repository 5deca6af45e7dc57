"""Background processes, their streams, and terminals."""

import hashlib
import os
import signal
import time

import pytest

import dsec
from harness import eventually, read_until, sleeping, within


def test_output_arrives_while_the_process_runs(box):
    process = box.spawn("echo first; read line; echo got $line >&2; exit 2")
    stream = process.stream()
    assert read_until(stream, "\n") == "first\n"
    assert [(p.id, p.running) for p in box.processes()] == [(process.id, True)]
    process.send("it\n")
    assert [(piece.stream, piece.text) for piece in stream] == [("stderr", "got it\n")]
    result = process.wait()
    assert (result.exit_code, result.stdout, result.stderr) == (2, "first\n", "got it\n")
    assert [p.running for p in box.processes()] == [False]


def test_another_client_attaches_at_an_offset(server, box):
    process = box.spawn("printf abc; cat")
    read_until(process.stream(), "abc")
    process.send(b"def")
    process.close_stdin()
    with server.client() as other:
        again = other.get(box.id).process(process.id)
        assert b"".join(piece.data for piece in again.stream(stdout_offset=2)) == b"cdef"
        assert b"".join(piece.data for piece in again.stream()) == b"abcdef"


def test_a_slow_reader_loses_nothing(box):
    process = box.spawn("echo ready; read; seq 3000000", max_output=1000)
    stream = process.stream()
    read_until(stream, "ready\n")
    process.send("\n")
    time.sleep(0.5)
    digest = hashlib.sha256(b"".join(piece.data for piece in stream)).hexdigest()
    assert digest == box.exec("seq 3000000 | sha256sum").stdout.split()[0]


def test_a_reader_that_leaves_does_not_hold_the_process(box):
    process = box.spawn("echo ready; read; head -c 100M /dev/zero", max_output=1000)
    stream = process.stream()
    read_until(stream, "ready\n")
    process.send("\n")
    stream.close()
    assert process.wait(timeout=30).exit_code == 0


def test_a_gap_is_reported(box):
    process = box.spawn("seq 1000000", max_output=1000)
    total = process.wait().stdout_total
    with pytest.raises(dsec.OutputGapError, match="stdout"):
        list(process.stream())
    pieces = list(process.stream(allow_gaps=True))
    assert sum(piece.skipped + len(piece.data) for piece in pieces) == total
    assert pieces[-1].text.endswith("1000000\n")


def test_a_character_split_between_pieces_stays_whole(box):
    process = box.spawn(r"printf 'a\303'; read; printf '\251\303'")
    stream = process.stream()
    assert next(stream).text == "a"
    process.send("\n")
    assert "".join(piece.text for piece in stream) == "é\ufffd"


@pytest.mark.core
@pytest.mark.sample
def test_kill_ends_the_whole_tree(box):
    process = box.spawn("setsid sleep 7760 & (sleep 7760 &); bash -c 'sleep 7760; :'; :")
    eventually(lambda: sleeping(box, 7760) == 3)
    process.kill()
    result = process.wait()
    assert (result.outcome, result.signal) == ("signaled", signal.SIGKILL)
    assert sleeping(box, 7760) == 0
    process.kill()


@pytest.mark.parametrize("name", [signal.SIGUSR1, int(signal.SIGUSR1), "USR1", "sigusr1"])
def test_a_signal_can_be_handled(box, name):
    process = box.spawn("trap 'echo caught; exit 5' USR1; echo ready; while :; do sleep 0.05; done")
    read_until(process.stream(), "ready")
    process.signal(name)
    result = process.wait()
    assert (result.exit_code, result.stdout) == (5, "ready\ncaught\n")


def test_waiting_with_a_timeout_kills_nothing(box):
    process = box.spawn("cat")
    with pytest.raises(dsec.StillRunningError), within(5):
        process.wait(timeout=0.1)
    process.send("still here", close=True)
    assert process.wait().stdout == "still here"


def test_a_background_process_can_time_out(box):
    assert box.spawn("sleep 99", timeout=0.2).wait().outcome == "timeout"


def test_mistakes_are_the_callers(box):
    ended = box.spawn("true")
    ended.wait()
    with pytest.raises(dsec.ProcessEndedError):
        ended.send("late")
    with pytest.raises(dsec.NotFoundError):
        box.process("unknown").wait()
    with pytest.raises(dsec.NotFoundError):
        list(box.process("unknown").stream())
    running = box.spawn("cat")
    for wrong in (999, -1, "NOPE"):
        with pytest.raises(dsec.InvalidArgumentError):
            running.signal(wrong)
    with pytest.raises(dsec.CallerError):
        running.resize(10, 10)


def test_an_op_id_spawns_once(box):
    assert {box.spawn("sleep 777", op_id="service").id for _ in range(3)} == {"service"}
    eventually(lambda: sleeping(box, 777) == 1)


@pytest.mark.core
@pytest.mark.sample
def test_a_terminal_has_a_size_that_can_change(box):
    process = box.spawn("test -t 0 -a -t 2 && stty size </dev/tty; read; stty size", pty=(30, 100))
    read_until(process.stream(), "30 100\r\n")
    process.resize(50, 132)
    process.send("\n")
    assert process.wait().stdout.endswith("50 132\r\n")


def test_an_interactive_python(box):
    process = box.spawn("python3 -i", pty=True, user="nobody")
    stream = process.stream()
    read_until(stream, ">>> ")
    process.send("print(6 * 7, flush=True); __import__('time').sleep(99)\n")
    read_until(stream, "42")
    time.sleep(0.1)  # Python misses a signal that comes just before it sleeps.
    process.send(b"\x03")
    read_until(stream, "KeyboardInterrupt\r\n>>> ")
    process.send(b"pass\n")  # Or Python would end by raising the signal again.
    read_until(stream, ">>> ")
    process.send(b"\x04")
    assert process.wait(timeout=10).exit_code == 0


def test_job_control_in_a_terminal(box):
    process = box.spawn(["bash", "--norc", "-i"], pty=True)
    process.send("sleep 778\n")
    eventually(lambda: sleeping(box, 778) == 1)
    process.send(b"\x1a")
    assert "no job control" not in read_until(process.stream(), "Stopped")


def test_a_terminals_last_output_is_not_lost(box):
    for _ in range(20):
        assert box.spawn("seq 2000", pty=True).wait().stdout.endswith("1999\r\n2000\r\n")


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
@pytest.mark.containers_only("a virtual machine has only its own CPUs")
def test_background_processes_take_turns_among_the_cpus(private_server):
    box = private_server().client().create("busybox", cpus=1)
    where = "grep Cpus_allowed_list /proc/self/status"
    first = box.spawn(where).wait().stdout
    for _ in range(len(os.sched_getaffinity(0)) - 1):
        box.exec("true")
    assert box.spawn(where).wait().stdout != first


def test_a_lossless_process_waits_for_a_late_reader(box):
    process = box.spawn("head -c 8M /dev/zero", max_output=1 << 20, lossless=True)
    box.exec("sleep 0.3")
    assert [info.running for info in box.processes()] == [True]
    assert sum(len(piece.data) for piece in process.stream()) == 8 << 20
