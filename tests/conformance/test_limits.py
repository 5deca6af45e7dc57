"""Limits hold, are visible, and leave a sandbox that still answers."""

import pytest

import dsec
from harness import eventually, output, python, scaled, sleeping, within

MIB = 1 << 20
TOUCH_512_MIB = "dd if=/dev/zero of=/dev/null bs=512M count=1"


@pytest.mark.core
@pytest.mark.sample
def test_oom_is_told_from_a_kill(create):
    box = create(memory_mb=128)
    result = box.exec(TOUCH_512_MIB)
    assert (result.outcome, result.exit_code) == ("oom", None)
    killed = box.exec("kill -9 $$")
    assert (killed.outcome, killed.signal) == ("signaled", 9)
    assert box.exec("dd if=/dev/zero of=/dev/null bs=64M count=1").exit_code == 0


def test_oom_in_a_child_or_a_shell(create):
    box = create(memory_mb=128)
    assert box.exec(f"{TOUCH_512_MIB}; exit $?").outcome == "oom"
    assert box.exec(f"{TOUCH_512_MIB}; echo recovered").exit_code == 0
    shell = box.shell()
    assert shell.run(TOUCH_512_MIB).outcome == "oom"
    assert shell.run("echo fine").stdout == "fine\n"


def test_another_commands_oom_is_not_blamed_on_a_bystander(create):
    box = create(memory_mb=128)
    exits, is_killed = box.spawn("read; exit 1"), box.spawn("cat")
    assert box.exec(TOUCH_512_MIB).outcome == "oom"
    exits.send("\n")
    is_killed.kill()
    assert (exits.wait().outcome, is_killed.wait().outcome) == ("exited", "signaled")


def test_memory_is_limited_for_all_processes_together(create):
    box = create(memory_mb=128)
    hold = 'python3 -c \'import time; a = b"x" * (80 << 20); time.sleep(1); print("held")\''
    assert box.exec(hold).stdout == "held\n"
    assert box.exec(f"{hold} & {hold} & wait").stdout.count("held") < 2


def test_shared_memory_counts_and_can_be_freed(create):
    box = create(memory_mb=64)
    assert box.exec("head -c 300M /dev/zero >/dev/shm/fill").exit_code != 0
    assert box.stat("/dev/shm/fill").size <= 64 * MIB
    box.remove("/dev/shm/fill")
    assert output(box, "echo fine") == "fine"


def test_files_larger_than_memory_are_not_an_oom(create):
    assert output(create(memory_mb=64), "head -c 200M /dev/zero >/f; cat /f | wc -c") == "209715200"


@pytest.mark.alone
@pytest.mark.core
@pytest.mark.sample
def test_cpu_is_limited(create, backend):
    spin = f"timeout {scaled(1.5 if backend == 'container' else 0.5)} sh -c 'while :; do :; done'"
    box = create(cpus=0.2)
    before = box.stats().cpu_time
    result = box.exec(f"{spin} & {spin} & wait")
    assert 0.02 < (box.stats().cpu_time - before) / result.duration < 0.3
    # A guest's kernel takes the time for which it was throttled for time that it ran.
    assert backend != "container" or 0.02 < result.cpu_time / result.duration < 0.3


@pytest.mark.alone
def test_a_sandboxs_own_cpu_limit_is_not_a_stall(create):
    result = create(cpus=0.1).exec("for i in 1 2 3 4; do yes >/dev/null & done; wait", timeout=1)
    assert result.outcome == "timeout"
    assert result.stalled < 0.5


@pytest.mark.core
@pytest.mark.sample
def test_the_visible_limits_are_the_sandboxs(create, backend):
    box = create(cpus=1, memory_mb=128)
    assert output(box, "nproc; getconf _NPROCESSORS_ONLN").split() == ["1", "1"]
    assert python(box, "import os; print(os.cpu_count())") == "1"
    assert output(box, "grep -c ^processor /proc/cpuinfo") == "1"
    total = int(output(box, "grep MemTotal /proc/meminfo").split()[1])
    # A virtual machine has room for its kernel and the guest on top of the limit.
    assert 128 <= total / 1024 <= (128 if backend == "container" else 288)
    assert output(box, "free -k").splitlines()[1].split()[1] == str(total)


@pytest.mark.core
def test_tasks_are_limited(create):
    script = """
        import threading, time
        count = 0
        try:
            while count < 200:
                threading.Thread(target=time.sleep, args=(999,), daemon=True).start()
                count += 1
        except RuntimeError:
            print(count)
    """
    assert 20 <= int(python(create(max_tasks=32), script)) < 32


@pytest.mark.core
def test_the_guest_answers_after_a_fork_bomb(create):
    box, neighbour = create(max_tasks=40), create()
    # Bounded at 2 ** 9 processes, so that a limit that fails does not take the host with it.
    bomb = box.spawn("b() { (($1)) && { b $(($1 - 1)) & b $(($1 - 1)) & }; sleep 999; }; b 8")
    assert "fork" in next(piece for piece in bomb.stream() if piece.stream == "stderr").text
    with within(10):
        assert output(neighbour, "echo fine") == "fine"
        assert box.read("/etc/passwd").startswith(b"root:")
        bomb.kill()
        bomb.wait()
        assert output(box, "echo fine") == "fine"


def test_at_the_task_limit_nothing_forks_and_the_platform_is_not_blamed(create, busybox):
    box = create(busybox, max_tasks=8)
    box.exec("for i in $(seq 20); do sleep 999 & done")
    try:
        box.spawn(["sleep", "999"])
        assert "fork" in box.exec("/bin/true; :").stderr
    except dsec.Error as error:  # With cgroup v2 the kernel may refuse the first process too.
        assert error.fault == "workload"


@pytest.mark.core
@pytest.mark.sample
def test_the_disk_is_limited_and_deleting_frees_it(create):
    box = create(disk_mb=16)
    assert box.exec("head -c 64M /dev/zero >/fill").exit_code == 1
    assert 8 * MIB <= box.stat("/fill").size <= 16 * MIB
    assert output(box, "echo fine") == "fine"
    with pytest.raises(dsec.DiskFullError) as caught:
        box.write("/more", bytes(8 * MIB))
    assert caught.value.fault == "workload"
    output(box, "rm -f /fill /more")
    eventually(lambda: box.exec("head -c 4M /dev/zero >/again").exit_code == 0)


@pytest.mark.parametrize(
    "script",
    [
        "yes >/tmp/fill",
        "yes >/var/tmp/fill",
        "fallocate -l 100M /fill",
        "for i in $(seq 100); do head -c 1M /dev/zero >/f$i || exit; done",
    ],
)
def test_no_way_of_writing_escapes_the_disk_limit(create, script):
    result = create(disk_mb=16).exec(f"ulimit -f 200000; {script}", timeout=scaled(30))
    assert result.exit_code == 1
    assert "quota" in result.stderr or "No space" in result.stderr


@pytest.mark.core
def test_the_guest_answers_after_everything_is_killed(box):
    shell = box.shell()
    shell.run("sleep 7790 &")
    process = box.spawn("sleep 7790")
    box.exec("kill -9 -1")
    assert process.wait().signal == 9
    assert sleeping(box, 7790) == 0
    assert shell.run("echo fine").stdout == "fine\n"


def test_the_guest_answers_after_every_file_is_deleted(create, busybox):
    box = create(busybox)
    program = box.read("/bin/busybox")
    box.exec("rm -rf /bin /etc /root /tmp")
    box.write("/echo", program, mode=0o755)
    assert output(box, ["/echo", "fine"]) == "fine"


@pytest.mark.parametrize("name", ["cpus", "memory_mb", "disk_mb", "max_tasks"])
def test_a_limit_that_cannot_be_met_is_refused_by_name(create, busybox, name):
    for value in (0, -1):
        with pytest.raises(dsec.InvalidArgumentError, match=name):
            create(busybox, **{name: value})
    with pytest.raises(dsec.LimitExceededError, match=name):
        create(busybox, **{name: 1 << 40})
