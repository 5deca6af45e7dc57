"""Shells that keep their state."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, read_until, scaled, sleeping, within


@pytest.fixture
def shell(box):
    return box.shell()


def run(shell, script, **options):
    result = shell.run(script, timeout=scaled(10), **options)
    assert result.outcome != "timeout", result
    return result


@pytest.mark.core
def test_state_is_kept(shell):
    run(shell, "cd /tmp; plain=1; export shared=2; declare -A map=([k]=3); f() { echo f$1; }")
    run(shell, "umask 077")
    result = run(shell, "echo $PWD $plain $(printenv shared) ${map[k]} $(f 4) $(umask); (exit 5)")
    assert (result.stdout, result.exit_code) == ("/tmp 1 2 3 f4 0077\n", 5)
    assert not result.shell_exited


def test_the_last_status_and_the_history_are_kept(shell):
    run(shell, "(exit 9) # remember me")
    assert run(shell, "echo $?").stdout == "9\n"
    assert "remember me" in run(shell, "history").stdout


def test_shells_are_independent(box):
    first, second = box.shell(), box.shell(cwd="/tmp", env={"X": "own"}, user="nobody")
    run(first, "cd /etc; X=first")
    assert run(second, "echo $PWD $X $(id -un)").stdout == "/tmp own nobody\n"
    assert box.exec("echo -n $X").stdout == ""


@pytest.mark.parametrize(
    "text",
    ["a $b `c` \\n 'd' \"e\" !!", "\ttab\n\n  spaces  ", "é😀\x03\x04\x1b[A", "x" * 200_000],
    ids=["quotes", "blanks", "controls", "long"],
)
def test_a_heredoc_without_a_final_newline(box, shell, text):
    assert run(shell, f"cat >/file <<'END'\n{text}\nEND").exit_code == 0
    assert run(shell, "echo next").stdout == "next\n"
    assert box.read("/file").decode() == text + "\n"


@pytest.mark.sample
def test_errexit_ends_the_shell_and_a_new_one_follows(shell):
    assert run(shell, "set -euo pipefail").exit_code == 0
    assert run(shell, "echo a").stdout == "a\n"
    failed = run(shell, "false")
    assert (failed.exit_code, failed.shell_exited) == (1, True)
    after = run(shell, "echo b")
    assert (after.stdout, after.shell_exited) == ("b\n", False)


@pytest.mark.parametrize("image", ["base", "busybox"])
def test_errexit_spares_what_a_plain_shell_spares(create, request, image):
    shell = create(request.getfixturevalue(image)).shell()
    run(shell, "set -e")
    for script in ("[ -f /nope ] && echo y", "! true"):
        result = run(shell, script)
        assert (result.exit_code, result.shell_exited) == (1, False)
    failed = run(shell, "false; echo went on")
    assert (failed.stdout, failed.shell_exited) == ("", True)


def test_a_shell_that_died_between_commands_says_so(box, shell):
    pid = run(shell, "X=old; echo $$").stdout.strip()
    box.exec(f"kill -9 {pid}; while [ -e /proc/{pid} ]; do sleep 0.01; done")
    result = run(shell, "echo ${X-new}")
    assert (result.stdout, result.shell_exited) == ("new\n", True)
    assert not run(shell, "true").shell_exited


def test_a_shell_that_is_still_dying_does_not_take_the_next_command_along(box, shell):
    for _ in range(5):
        # Its memory makes it slow to end.
        pid = run(shell, "printf -v X %40000000s; echo $$").stdout.strip()
        box.exec(f"kill -9 {pid}")
        result = run(shell, "echo ${#X}")
        assert (result.exit_code, result.stdout, result.shell_exited) == (0, "0\n", True)


def test_a_workload_that_stops_every_process_hangs_nothing(box):
    # A long file of users keeps each new process in the guest's code for long enough to be hit.
    box.exec("yes u:x:9:9::/:/bin/sh | head -n 40000 >>/etc/passwd")
    script = "import os, time\nprint(flush=True)\nwhile 1:\n time.sleep(0.002)\n"
    script += " try: os.kill(-1, 19)\n except OSError: pass"
    next(box.spawn(["python3", "-c", script]).stream())
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(lambda: box.shell().run("sleep 9", timeout=0.1)) for _ in range(3)]
        spawned = pool.submit(box.spawn, "true")
        try:
            assert {call.result(scaled(20)).outcome for call in calls} == {"timeout"}
            assert spawned.result(scaled(20))
        finally:
            box.stop()


def test_a_timeout_counts_while_a_new_shell_cannot_start(box, shell):
    run(shell, "exit")
    box.exec("touch /bin/bash")  # A lease needs the sandbox's own copy.
    script = """if 1:
        import fcntl, os, signal, time
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        fcntl.fcntl(os.open("/bin/bash", os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_WRLCK)
        print("held", flush=True)
        time.sleep(999)
    """
    holder = box.spawn(["python3", "-c", script])
    read_until(holder.stream(), "held")
    with within(20):
        assert shell.run("true", timeout=0.2).outcome == "timeout"
    holder.kill()
    assert run(shell, "echo fine").stdout == "fine\n"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
@pytest.mark.containers_only("a virtual machine has only its own CPUs")
def test_a_shell_moves_off_a_busy_cpu(private_server):
    box = private_server().client().create("busybox", cpus=1)
    where = "grep Cpus_allowed_list /proc/self/status"
    shell = box.shell()
    used = set()
    for _ in os.sched_getaffinity(0):
        busy = box.spawn(f"{where}; cat")
        stream = busy.stream()
        taken = read_until(stream, "\n")
        places = {run(shell, where).stdout for _ in range(3)}
        assert taken not in places
        used |= places
        busy.kill()
        list(stream)
    assert len(used) > 1


@pytest.mark.parametrize(
    ("script", "ending"),
    [("exit 7", (7, None)), ("exec sh -c 'exit 4'", (4, None)), ("kill -9 $$", (None, 9))],
)
def test_a_shell_that_ends_says_so(shell, script, ending):
    result = run(shell, f"X=old; echo last; {script}")
    assert (result.exit_code, result.signal) == ending
    assert (result.stdout, result.shell_exited) == ("last\n", True)
    assert run(shell, "echo ${X-new}").stdout == "new\n"


@pytest.mark.parametrize(
    "script",
    [
        "echo 'unclosed",
        "if true; then",
        "cat <<END",
        "echo trailing \\",
        ")",
        "",
        "# only a comment",
        "cat",
        "read line",
        "exec </dev/null",
        "exec 3>/dev/null 4>&3 5>&3 6>&3 7>&3 8>&3 9>&3",
        "PATH=; IFS=x; PS1=; PROMPT_COMMAND='echo noise'",
        "printf() { :; }; eval() { :; }; read() { :; }",
        "set -u; set -o noclobber; set -f",
        "printf 'no newline'",
    ],
)
def test_no_script_confuses_the_next_run(shell, script):
    run(shell, script)
    result = run(shell, "echo fine")
    assert (result.stdout, result.stderr, result.exit_code) == ("fine\n", "", 0)


@pytest.mark.core
def test_a_timeout_ends_the_command_and_keeps_the_shell(box, shell):
    run(shell, "cd /tmp; sleep 7730 &")
    result = shell.run("echo early; setsid sleep 7740 & sleep 7740", timeout=scaled(0.5))
    assert (result.outcome, result.stdout) == ("timeout", "early\n")
    assert (sleeping(box, 7730), sleeping(box, 7740)) == (1, 0)
    assert run(shell, "pwd").stdout == "/tmp\n"


def test_the_rest_of_a_script_does_not_run_after_a_timeout(box, shell):
    assert shell.run("sleep 99; echo >/late", timeout=0.3).outcome == "timeout"
    assert run(shell, "test -e /late").exit_code == 1


@pytest.mark.parametrize("script", ["while :; do :; done", "trap '' INT TERM; while :; do :; done"])
def test_a_timeout_in_the_shell_itself(shell, script):
    with within(10):
        assert shell.run(script, timeout=0.3).outcome == "timeout"
    assert run(shell, "echo fine").stdout == "fine\n"


def test_jobs_live_until_the_shell_is_closed(box):
    with box.shell() as shell:
        assert run(shell, "sleep 775 & echo up").stdout == "up\n"
        assert "sleep 775" in run(shell, "jobs").stdout
        eventually(lambda: sleeping(box, 775) == 1)
    eventually(lambda: sleeping(box, 775) == 0)
    shell.close()
    with pytest.raises(dsec.CallerError):
        shell.run("true")


def test_output_is_exact_separate_and_bounded(shell):
    result = run(shell, r"printf 'a\377\000b'; echo err >&2")
    assert (result.stdout_bytes, result.stderr) == (b"a\xff\0b", "err\n")
    assert run(shell, "echo 1; echo 2 >&2; echo 3", merge_stderr=True).stdout == "1\n2\n3\n"
    result = run(shell, "seq 100000", max_output=100)
    assert (result.truncated, result.stdout_total) == (True, 588895)


def test_concurrent_runs_take_turns(shell):
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda i: run(shell, f"n=$((n + 1)); echo {i} $n"), range(40))
        pairs = [tuple(map(int, result.stdout.split())) for result in results]
    assert [i for i, _ in pairs] == list(range(40))
    assert sorted(n for _, n in pairs) == list(range(1, 41))


def test_op_ids_find_the_shell_and_the_result_again(box):
    run(box.shell(op_id="mine"), "n=0")
    for _ in range(2):
        assert run(box.shell(op_id="mine"), "echo $((++n))", op_id="step").stdout == "1\n"
