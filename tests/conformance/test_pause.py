"""A paused sandbox stands still, and wakes as it was. test_swap.py covers reclaim with swap."""

import secrets
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, read_until, scaled
from harness.grading import REWARD

MIB = 1 << 20
UNTIL_GO = "until [ -e /go ]; do sleep 0.02; done"
ECHO_SERVICE = {"start": "nc -ll -p 7 -e cat", "ready": "netstat -ltn | grep -q ':7 '"}


@pytest.fixture
def box(create, busybox):
    return create(busybox)


@pytest.fixture
def pool(box):
    """Threads for calls on `box`. Stopping it first ends those that a failed test left frozen."""
    with ThreadPoolExecutor(8) as threads:
        yield threads
        box.stop()


def stands_still(box):
    before = box.stats().cpu_time
    time.sleep(scaled(0.2))
    return box.stats().cpu_time == before


def check_state_is_true(box):
    """For a sandbox whose processes are busy whenever they can run."""
    state = box.state
    # A new server completes in the background a pause that a crash cut short.
    eventually(lambda: stands_still(box) == (state == "paused"), what=f"it to be really {state}")


def echoes(connection):
    word = secrets.token_hex(4).encode()
    connection.settimeout(scaled(20))
    connection.sendall(word)
    return connection.recv(100) == word


def wait_for_marks(box, count):
    eventually(lambda: len(box.listdir("/dev/shm")) == count, what="the commands to start")


@pytest.mark.core
def test_processes_stand_still_until_it_is_resumed(create, busybox):
    box, bystander = create(busybox, cpus=0.2), create(busybox)
    box.spawn("setsid sh -c 'echo up; while :; do :; done' & wait")
    eventually(lambda: not stands_still(box))
    for _ in range(2):
        box.pause()
    info = box.info()
    assert (info.state, info.paused_by) == ("paused", "caller")
    assert info.created_at <= info.paused_at <= time.time()
    assert stands_still(box)
    assert output(bystander, "echo fine") == "fine"
    for _ in range(2):
        box.resume()
    info = box.info()
    assert (info.state, info.paused_by, info.paused_at) == ("running", None, None)
    eventually(lambda: not stands_still(box))


def test_every_use_resumes_it(create, busybox, tmp_path):
    box = create(busybox, **ECHO_SERVICE)
    shell, terminal, ended = box.shell(), box.spawn("cat", pty=True), box.spawn("echo a")
    (tmp_path / "file").write_text("a")
    uses = {
        "exec": lambda: box.exec("true"),
        "spawn": lambda: box.spawn("true"),
        "processes": box.processes,
        "stream": lambda: list(ended.stream()),
        "wait": ended.wait,
        "send": lambda: terminal.send("a\n"),
        "resize": lambda: terminal.resize(10, 10),
        "signal": terminal.kill,
        "open a shell": box.shell,
        "run in a shell": lambda: shell.run("true"),
        "close a shell": shell.close,
        "mkdir": lambda: box.mkdir("/a"),
        "write": lambda: box.write("/a/b", "c"),
        "read": lambda: box.read("/a/b"),
        "stat": lambda: box.stat("/a"),
        "listdir": lambda: box.listdir("/a"),
        "upload": lambda: box.upload(tmp_path, "/a"),
        "download": lambda: box.download("/a", tmp_path),
        "remove": lambda: box.remove("/a"),
        "connect": lambda: box.connect(7).close(),
        "set_network": lambda: box.set_network([]),
        "leaks": box.leaks,
    }
    states = {}
    for name, use in uses.items():
        box.pause()
        use()
        states[name] = box.state
    assert states == dict.fromkeys(uses, "running")


def test_looking_at_it_does_not_resume_it(client, create, busybox):
    job = client.job(secrets.token_hex(4))
    box = create(busybox, job=job.name)
    box.pause()
    before = box.info()
    assert client.get(box.id).state == "paused"
    assert [found.id for found in job.list()] == [box.id]
    assert (box.stats().paused, job.stats().paused, job.info().paused) == (1, 1, 1)
    assert client.stats().paused >= 1
    assert [entry.op for entry in box.journal()] == ["create", "pause"]
    assert box.events() == []
    assert box.info() == before


class Rollout:
    """Holds one of each kind of state, and checks after each step that none of it was lost."""

    def __init__(self, box):
        self.box, self.steps = box, 0
        self.shell = box.shell()
        self.shell.run("cd /tmp; N=0; step() { N=$((N + 1)); }; sleep 999 & JOB=$!")
        self.terminal = box.spawn(["sh", "-i"], pty=(30, 100))
        self.process = box.spawn("exec 3>/held; while read n; do echo $n; echo $n >&3; done")

    def step(self):
        self.steps += 1
        step = self.shell.run("step; kill -0 $JOB && echo $N $PWD")
        assert step.stdout == f"{self.steps} /tmp\n"
        self.terminal.send(f"echo $(({self.steps} * 1001)) $(stty size)\n")
        read_until(self.terminal.stream(), f"{self.steps * 1001} 30 100\r\n")
        self.process.send(f"{self.steps}\n")
        self.box.write(f"/steps/{self.steps}", str(self.steps))
        with self.box.connect(7) as connection:
            assert echoes(connection)

    def finish(self):
        numbers = [str(n + 1) for n in range(self.steps)]
        self.process.close_stdin()
        assert self.process.wait().stdout.split() == numbers
        assert self.box.read("/held").decode().split() == numbers
        assert [self.box.read(f"/steps/{n}").decode() for n in numbers] == numbers
        self.terminal.send("exit\n")
        screen = self.terminal.wait().stdout
        assert [n for n in numbers if f"{int(n) * 1001} 30 100" in screen] == numbers


def test_everything_is_as_it_was_after_many_pauses(create, busybox):
    box = create(busybox, **ECHO_SERVICE)
    rollout = Rollout(box)
    with box.connect(7) as connection:
        for _ in range(20):
            box.pause()
            rollout.step()
            assert echoes(connection)
    rollout.finish()


def test_a_shell_keeps_its_history(create):
    box = create()
    shell = box.shell()
    for word in ("first", "second"):
        shell.run(f"echo {word}")
        box.pause()
    history = shell.run("history").stdout
    assert history.index("echo first") < history.index("echo second")


@pytest.mark.parametrize(
    "how", [pytest.param(signal.SIGKILL, marks=pytest.mark.core), signal.SIGTERM]
)
def test_it_stays_paused_and_whole_across_a_restart(private_server, how):
    server = private_server("[node]\nspare_cells = 0")
    with server.client() as client:
        box = client.create("busybox", cpus=0.5, **ECHO_SERVICE)
        rollout = Rollout(box)
        box.spawn("while :; do sleep 0.02; done")
        for _ in range(2):
            rollout.step()
            box.pause()
            info, used = box.info(), box.stats().cpu_time
            server.stop(how)
            time.sleep(scaled(0.2))
            server.start()
            assert (box.info(), box.stats().cpu_time) == (info, used)
        rollout.step()
        server.restart(how)
        assert box.state == "running"
        rollout.finish()


def test_its_network_rules_hold_after_pauses_and_restarts(private_server, mirror):
    server, fetch = private_server(mirror), "wget -qO- http://mirror.example.org/answer"
    with server.client() as client:
        box = client.create("busybox", network=["service:mirror"])
        for how in (None, signal.SIGKILL, signal.SIGTERM, None):
            box.pause()
            if how:
                server.restart(how)
            assert output(box, fetch) == "42"
        box.pause()
        box.set_network([])
        assert box.exec(fetch).exit_code == 1


def test_a_stream_goes_on_and_can_be_attached_again(server, box):
    process = box.spawn(f"seq 50; {UNTIL_GO}; for n in $(seq 51 100); do echo $n; sleep 0.01; done")
    stream = process.stream()
    seen = read_until(stream, "50\n")
    box.write("/go", "")
    for _ in range(5):
        box.pause()
        assert box.state == "paused"
        box.resume()
    box.pause()
    with server.client() as other:
        again = other.get(box.id).process(process.id).stream(stdout_offset=len(seen))
        rest = "".join(piece.text for piece in again)
    assert (seen + rest).split() == [str(n) for n in range(1, 101)]
    assert "".join(piece.text for piece in stream) == rest


def test_paused_time_is_in_no_timeout_or_duration(box, pool):
    limit = scaled(2)
    runners = [
        box.exec,
        lambda *arguments: box.shell().run(*arguments),
        lambda *arguments: box.spawn(*arguments).wait(),
    ]

    def timed(run, script):
        started = time.monotonic()
        result = run(f"mktemp -p /dev/shm; {script}", limit)
        return result, time.monotonic() - started

    finishing = [pool.submit(timed, run, UNTIL_GO) for run in runners]
    overrunning = [pool.submit(timed, run, "sleep 999") for run in runners]
    wait_for_marks(box, 6)
    time.sleep(scaled(0.2))  # A wait that came after the pause would resume it.
    box.pause()
    time.sleep(limit)
    assert box.state == "paused"
    assert not any(call.done() for call in finishing + overrunning)
    box.write("/go", "")
    for result, took in (call.result() for call in finishing):
        assert (result.outcome, result.exit_code) == ("exited", 0)
        assert result.duration <= took - limit
        assert result.stalled <= result.duration
    for result, took in (call.result() for call in overrunning):
        assert result.outcome == "timeout"
        assert limit <= result.duration <= took - limit


def test_a_timeout_stands_still_while_the_server_is_down(private_server):
    server = private_server("[node]\nspare_cells = 0")
    with server.client() as client:
        box, limit = client.create("busybox"), scaled(1)
        process = box.spawn(UNTIL_GO, limit)
        box.pause()
        server.kill()
        time.sleep(limit)
        server.start()
        box.write("/go", "")
        result = process.wait()
    assert (result.outcome, result.exit_code) == ("exited", 0)
    assert result.duration < limit


def test_pauses_that_race_with_work_lose_and_repeat_nothing(box, pool, backend):
    done, stepped = threading.Event(), threading.Event()

    def disturb():
        pauses = 0
        while not done.is_set():
            box.pause()
            box.resume()
            pauses += 1
            # A machine's guest is stopped with it, so pauses without a break would starve the work.
            if backend != "container":
                stepped.clear()
                stepped.wait(scaled(1))
        return pauses

    def work(name):
        shell = box.shell()
        for n in map(str, range(15)):
            box.write(f"/{name}.next", n + "\n")
            assert output(box, f"tee -a /{name} </{name}.next") == n
            assert shell.run(f"tail -n1 /{name}", scaled(60)).stdout == n + "\n"
            stepped.set()
        return box.read(f"/{name}").decode().split()

    pausers = [pool.submit(disturb) for _ in range(2)]
    try:
        written = list(pool.map(work, "abc", timeout=scaled(60)))
    finally:
        done.set()
    assert all(pauser.result() > 0 for pauser in pausers)
    assert written == [[str(n) for n in range(15)]] * 3
    assert box.state == "running"


def test_pauses_that_race_with_forks_leave_the_true_state(box, pool):
    box.spawn("n=0; while :; do n=$((n + 1)); echo $n >/a; mv /a /b; done")
    eventually(lambda: box.exec("test -e /b").exit_code == 0)
    for n in range(6):
        forking = pool.submit(box.fork)
        time.sleep(scaled(0.003 * n))
        box.pause()
        if n % 2:
            box.resume()
        with forking.result(scaled(20))[0] as copy:
            assert int(copy.read("/b")) > 0
        check_state_is_true(box)


def test_a_server_killed_amid_pauses_finds_each_sandbox_as_it_is(private_server):
    server = private_server("[node]\nspare_cells = 0")
    with server.client() as client, server.client(retry_for=0) as impatient:
        ticking = "while :; do sleep 0.02; done"
        boxes = client.create_many(6, "busybox", start=ticking)

        def toggle(box):
            with pytest.raises(dsec.UnavailableError):
                while True:
                    box.pause()
                    box.resume()

        with ThreadPoolExecutor(len(boxes)) as pool:
            toggling = pool.map(toggle, [impatient.get(box.id) for box in boxes])
            time.sleep(scaled(0.2))
            server.kill()
            list(toggling)
            server.start()
            list(pool.map(check_state_is_true, boxes))
        assert [output(box, "echo awake") for box in boxes] == ["awake"] * len(boxes)


def test_a_paused_sandbox_can_be_forked_packed_and_graded(create, box):
    process = box.spawn("echo unsynced >/answer; echo written; cat")
    read_until(process.stream(), "written")
    box.pause()
    with box.fork()[0] as copy:
        assert (copy.state, copy.read("/answer")) == ("running", b"unsynced\n")
    assert box.state == "running"
    box.pause()
    image = box.pack_diff("paused/" + secrets.token_hex(4))
    assert (box.state, create(image.name).read("/answer")) == ("running", b"unsynced\n")
    box.pause()
    assert box.verify(command=f"grep -c unsynced /answer >{REWARD}").reward == 1
    assert box.state == "running"
    process.send("alive", close=True)
    assert process.wait().stdout == "written\nalive"


def test_stopping_a_paused_sandbox_ends_its_calls(box, pool):
    calls = [
        pool.submit(run, "mktemp -p /dev/shm; sleep 999") for run in (box.exec, box.shell().run)
    ]
    wait_for_marks(box, 2)
    box.pause()
    box.stop()
    assert [type(call.exception(scaled(10))) for call in calls] == [dsec.SandboxStoppedError] * 2
    info = box.info()
    assert (info.state, info.paused_by, info.paused_at) == ("stopped", None, None)
    for change in (box.pause, box.resume):
        with pytest.raises(dsec.SandboxStoppedError):
            change()


@pytest.mark.core
def test_stop_and_reset_leave_no_frozen_process(private_server):
    server = private_server("[node]\nspare_cells = 0")
    with server.client() as client:
        boxes = client.create_many(2, "busybox", start="sleep 999")
        for box in boxes:
            box.pause()
        boxes[0].stop()
        eventually(lambda: len(server.guest_pids()) == 1)
    cgroups = server.cgroups()
    server.kill()
    server.reset()
    assert [folder for folder in cgroups if folder.exists()] == []


@pytest.mark.containers_only("a paused virtual machine needs no swap")
def test_without_swap_files_are_reclaimed_and_the_rest_is_named(client, box):
    if client.stats().node.swap_total:
        pytest.skip("absent hardware: a host without swap")
    holder = box.spawn("dd if=/dev/zero bs=48M count=1 | { head -c1; sleep 999; }")
    next(holder.stream())
    digest = output(box, "yes | head -c 100000000 | tee /unsynced | md5sum")
    before = box.stats()
    report = box.pause()
    assert "memory.swap" in report.not_reclaimed
    assert report.swapped == 0
    assert report.reclaimed > 48 * MIB
    assert 48 * MIB < report.left < before.memory - 48 * MIB
    assert output(box, "md5sum </unsynced") == digest
