"""Foreground commands: how they end, what they print, and what they are given."""

import hashlib
import io
import random
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, python, scaled, sleeping, within

MIB = 1 << 20


@pytest.mark.core
@pytest.mark.sample("microvm", "vm")
def test_status_and_both_streams(box):
    result = box.exec("echo out; echo err >&2; exit 3")
    assert (result.outcome, result.exit_code, result.signal) == ("exited", 3, None)
    assert (result.stdout, result.stderr, result.truncated) == ("out\n", "err\n", False)


@pytest.mark.parametrize("status", [0, 1, 124, 126, 127, 137, 255])
def test_a_status_that_looks_like_something_else_is_still_an_exit(box, status):
    result = box.exec(f"exit {status}", timeout=scaled(30))
    assert (result.outcome, result.exit_code, result.signal) == ("exited", status, None)


@pytest.mark.parametrize("name", ["KILL", "TERM", "SEGV", "PIPE", "INT", "HUP"])
def test_a_signal_is_reported_as_one(box, name):
    result = box.exec(f"kill -{name} $$; sleep 5")
    assert (result.outcome, result.exit_code) == ("signaled", None)
    assert result.signal == signal.Signals["SIG" + name]


def test_a_list_reaches_the_program_untouched(box):
    words = ["$HOME", "a b", "", "*", "'\"", "x\ny", "; id", "é😀"]
    assert output(box, ["printf", "%s|", *words]) == "|".join(words) + "|"


def test_a_program_that_cannot_run_exits_as_in_a_shell(box):
    missing = box.exec(["no-such-program"])
    assert missing.exit_code == 127
    assert "no-such-program" in missing.stderr
    assert box.exec(["/etc/passwd"]).exit_code == 126


def test_a_script_longer_than_the_kernel_allows_an_argument(box):
    assert output(box, f"cat <<'END' | wc -c\n{'x' * 300_000}\nEND") == "300001"


def test_a_command_starts_with_a_clean_slate(box):
    assert output(box, ["ls", "/proc/self/fd"]).split() == ["0", "1", "2", "3"]
    masks = output(box, ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]).split()[1::2]
    reserved_by_libc = 0b11 << 31
    assert [int(mask, 16) & ~reserved_by_libc for mask in masks] == [0, 0]
    assert output(box, "umask") == "0022"


@pytest.mark.core
@pytest.mark.sample
def test_a_timeout_keeps_early_output(box):
    with within(10):
        result = box.exec("echo early; sleep 9999", timeout=scaled(0.5))
    assert (result.outcome, result.exit_code, result.stdout) == ("timeout", None, "early\n")
    assert result.duration >= scaled(0.45)


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(
            "setsid sleep 771 & sleep 771; :", marks=[pytest.mark.core, pytest.mark.sample]
        ),
        "trap '' TERM; sleep 771 & while :; do :; done",
        "(nohup sleep 771 >/dev/null 2>&1 &); kill -STOP $$",
        "exec >&- 2>&-; sleep 771 | sleep 771",
        "while :; do (setsid sleep 771 &); sleep 0.01; done",
        "sudo -u nobody setsid sleep 771 & yes",
    ],
)
def test_nothing_survives_a_timeout(box, script):
    assert box.exec(script, timeout=scaled(0.4)).outcome == "timeout"
    states = output(box, "exec ps -A -o stat=,comm=").splitlines()
    assert len([state for state in states if not state.startswith("Z")]) == 2, states


def test_a_timeout_spares_other_commands(box):
    output(box, "sleep 772 &")
    assert box.exec("sleep 99", timeout=0.2).outcome == "timeout"
    assert sleeping(box, 772) == 1


@pytest.mark.core
@pytest.mark.sample
def test_a_background_job_neither_delays_the_result_nor_dies(box):
    with within(5):
        assert output(box, "sleep 6000 & echo up") == "up"
    eventually(lambda: sleeping(box, 6000) == 1)


def test_a_background_job_may_keep_printing(box):
    output(box, "(sleep 0.1; seq 1 500000 && echo more >&2 && touch /done) & echo up")
    eventually(lambda: box.exec("test -e /done").exit_code == 0)
    with within(5):
        assert box.exec("yes & exit 4", max_output=100).exit_code == 4


@pytest.mark.sample
def test_bytes_are_exact_and_text_replaces_only_the_bad_ones(box):
    result = box.exec(r"printf 'a\377\000b'; printf '\303\251\r\n\033[0m\355\240\200' >&2")
    assert (result.stdout_bytes, result.stdout) == (b"a\xff\0b", "a\ufffd\0b")
    assert result.stderr_bytes == b"\xc3\xa9\r\n\x1b[0m\xed\xa0\x80"


def test_long_output_keeps_head_tail_size_and_status(box):
    result = box.exec("seq 1 5000000; exit 7")
    assert (result.truncated, result.stdout_total, result.exit_code) == (True, 38888896, 7)
    assert len(result.stdout_bytes) == 16 * MIB
    assert result.stdout.startswith("1\n2\n")
    assert result.stdout.endswith("4999999\n5000000\n")


@pytest.mark.sample
def test_two_megabytes_on_each_stream_arrive_whole(box):
    result = box.exec("seq 300000 & seq 300000 >&2; wait")
    expected = "".join(f"{n}\n" for n in range(1, 300001))
    assert (result.stdout == expected, result.stderr == expected) == (True, True)
    assert not result.truncated


@pytest.mark.parametrize(("limit", "kept"), [(10, "0123456789"), (4, "0189"), (0, "")])
def test_max_output(box, limit, kept):
    result = box.exec("printf 0123456789", max_output=limit)
    assert (result.stdout, result.stdout_total, result.truncated) == (kept, 10, limit < 10)


def test_merged_streams_keep_their_order(box):
    result = box.exec("echo 1; echo 2 >&2; echo 3", merge_stderr=True)
    assert (result.stdout, result.stderr) == ("1\n2\n3\n", "")


@pytest.mark.parametrize("size", [0, 1, 70_000, 262_144, 262_145, 70 * MIB])
def test_input_of_any_size(box, size):
    data = random.Random(size).randbytes(size)
    assert output(box, "sha256sum", stdin=data).split()[0] == hashlib.sha256(data).hexdigest()


def test_input_as_text_a_file_or_a_pipe(box):
    assert output(box, "cat", stdin="é😀") == "é😀"
    file = io.BytesIO(b"skip:rest")
    file.seek(5)
    assert output(box, "cat", stdin=file) == "rest"
    with subprocess.Popen(["seq", "100000"], stdout=subprocess.PIPE) as source:
        assert output(box, "wc -l", stdin=source.stdout) == "100000"


@pytest.mark.parametrize("size", [200_000, 8 * MIB])
def test_input_that_is_echoed_ignored_or_never_read(box, size):
    data = b"x" * size
    assert box.exec("cat", stdin=data).stdout_bytes == data
    assert output(box, "head -c 3", stdin=data) == "xxx"
    with within(10):
        assert box.exec("sleep 99", stdin=data, timeout=0.3).outcome == "timeout"


def test_input_that_cannot_be_read_is_not_passed_off_as_short(box):
    class Failing(io.RawIOBase):
        def readinto(self, buffer):
            raise OSError("the disk is gone")

    with pytest.raises(dsec.LocalFileError, match="the disk is gone"):
        box.exec("cat; touch /finished", stdin=Failing())
    eventually(lambda: not any(process.running for process in box.processes()))
    assert box.exec("test -e /finished").exit_code == 1


def test_the_command_overrides_the_sandbox(create):
    box = create(env={"A": "sandbox", "B": "sandbox"}, cwd="/tmp", user="nobody")
    script = "echo $A $B $PWD $(id -un)"
    assert output(box, script) == "sandbox sandbox /tmp nobody"
    assert output(box, script, env={"B": "x"}, cwd="/etc", user="root") == "sandbox x /etc root"
    assert output(box, script) == "sandbox sandbox /tmp nobody"


def test_environment_values_stay_text(box):
    value = "a b\n$(id) `id` '\" = é"
    assert output(box, ["printenv", "V"], env={"V": value}) == value


@pytest.mark.parametrize(
    ("user", "ids"),
    [("nobody", "65534:65534"), ("1234:5678", "1234:5678"), ("daemon:mail", "1:8"), ("1", "1:1")],
)
def test_ways_to_name_a_user(box, user, ids):
    assert output(box, "echo $(id -u):$(id -g)", user=user) == ids


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"cwd": "/no/such/place"}, "/no/such/place"),
        ({"user": "stranger"}, "stranger"),
        ({"timeout": -1}, "timeout"),
        ({"timeout": float("nan")}, "timeout"),
        ({"timeout": "5"}, "timeout"),
        ({"env": {"A=B": "c"}}, "env"),
        ({"env": {"A": 1}}, "env"),
        ({"env": {"NUL": "a\0b"}}, "NUL"),
        ({"max_output": 1 << 40}, "max_output"),
        ({"op_id": "x" * 129}, "op_id"),
        ({"command": []}, "command"),
        ({"command": "echo a\0b"}, "command"),
        ({"command": b"true"}, "command"),
    ],
)
def test_a_bad_argument_is_named(box, options, named):
    with pytest.raises(dsec.CallerError, match=named):
        box.exec(**{"command": "true", **options})


def test_time_is_accounted_for(box):
    idle = box.exec(f"sleep {scaled(0.3)}")
    assert idle.duration >= scaled(0.3) > idle.cpu_time
    spin = "python3 -c 'import time\nwhile time.process_time() < 0.3: pass'"
    assert box.exec(f"{spin} | cat").cpu_time >= 0.25


@pytest.mark.sample
def test_an_op_id_runs_once(box):
    script = "echo ran >>/count; sleep 0.2; echo $RANDOM$RANDOM"
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: box.exec(script, op_id="a/b c?"), range(6)))
    results.append(box.exec(script, op_id="a/b c?"))
    assert len({result.stdout for result in results}) == 1
    assert box.read("/count") == b"ran\n"


def test_an_op_id_with_large_input_runs_once(box):
    for _ in range(2):
        assert output(box, "cat >>/all; wc -c </all", stdin=bytes(MIB), op_id="big") == str(MIB)


def test_an_op_id_does_not_answer_for_another_command(box):
    box.exec("echo first", op_id="same")
    with pytest.raises(dsec.ConflictError):
        box.exec("echo second", op_id="same")


@pytest.mark.sample
def test_busybox_falls_back_to_sh(create, busybox):
    box = create(busybox)
    assert output(box, "echo $((6 * 7))") == "42"
    shell = box.shell()
    shell.run("cd /tmp; f() { echo $PWD $1; }")
    assert shell.run("f x").stdout == "/tmp x\n"


@pytest.mark.sample
def test_an_image_with_no_shell_runs_lists(create, no_shell):
    box = create(no_shell)
    box.write("/a/b", "text")
    assert output(box, ["cat", "/a/b"]) == "text"
    for needs_a_shell in (lambda: box.exec("true"), lambda: box.shell().run("true")):
        with pytest.raises(dsec.NoShellError) as caught:
            needs_a_shell()
        assert caught.value.fault == "caller"


def test_deleting_the_shell_is_the_workloads_fault(box):
    output(box, ["rm", "/bin/bash", "/bin/sh"])
    with pytest.raises(dsec.Error) as caught:
        box.exec("true")
    assert caught.value.fault == "workload"
    assert python(box, "print(1)") == "1"


def test_a_repeat_with_streamed_input_outlives_the_guests_memory_of_it(create, busybox):
    box = create(busybox)
    data = bytes(1 << 20)

    def count(stdin):
        return box.exec("echo ran >>/count; wc -c", stdin=stdin, op_id="big").stdout

    for _ in range(2):
        assert count(data) == count(data) == "1048576\n"
        for other in (data[:-1] + b"x", data[:-1], data + b"\0"):
            with pytest.raises(dsec.ConflictError):
                count(other)
        loud = [box.spawn("head -c 16m /dev/zero") for _ in range(5)]
        for process in loud:
            list(process.stream(allow_gaps=True))
        assert "big" not in [process.id for process in box.processes()]
    assert box.read("/count") == b"ran\n"
