"""Worker sandboxes: their keys, and the agent loops that the client runs in them."""

import pickle
import secrets
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, scaled

pytest_plugins = ["harness.clients"]


@pytest.fixture
def worker(client, busybox, job):
    return client.create(busybox, job=job.name, worker=True)


@pytest.fixture
def key(worker):
    return output(worker, "echo $DSEC_API_KEY")


@pytest.fixture
def limited(server, key):
    with dsec.Client(server.url, key, retry_for=scaled(20)) as connected:
        yield connected


@pytest.fixture
def agent(tmp_path):
    """Saves an agent loop as agent.py."""

    def save(body):
        path = tmp_path / "agent.py"
        lines = textwrap.indent(textwrap.dedent(body), "    ")
        path.write_text(f"import os, time, dsec\ndef loop(run):\n{lines}")
        return path

    return save


@pytest.mark.core
def test_a_worker_reaches_the_api_with_a_key_of_its_own(server, client, busybox, job, worker, key):
    task = client.create(busybox, job=job.name)
    fetch = 'wget -qO- --header "Authorization: Bearer $DSEC_API_KEY" $DSEC_URL/v1/sandboxes'
    assert task.id in output(worker, fetch)
    info = worker.info()
    assert (info.worker, info.network, info.secret_names) == (
        True,
        ["service:dsec"],
        ["DSEC_API_KEY"],
    )
    assert key.startswith("dsec_") and key != server.api_key
    assert key not in repr([info, worker.journal()])
    with pytest.raises(dsec.InvalidArgumentError, match="job"):
        client.create(busybox, worker=True)


def test_the_key_drives_the_jobs_tasks_and_sees_nothing_else(
    client, create, busybox, job, worker, limited
):
    given, made = client.create(busybox, job=job.name), limited.create(busybox)
    assert made.info().job == job.name
    assert [box.id for box in limited.list()] == [given.id, made.id]
    assert output(limited.get(given.id), "echo fine") == "fine"
    assert made.verify(None, "echo 1 >/logs/verifier/reward.txt").reward == 1
    assert made.fork()[0].info().job == job.name
    assert limited.images.inspect(busybox) == client.images.inspect(busybox)
    assert limited.job(job.name).info().name == job.name

    other_job = secrets.token_hex(8)
    outsider = create(busybox, job=other_job, op_id=other_job)
    for hidden in (outsider, create(busybox), worker, create(busybox, job=job.name, worker=True)):
        with pytest.raises(dsec.NotFoundError):
            limited.get(hidden.id)
    assert other_job not in [one.name for one in limited.jobs()]
    assert outsider.id not in [box.id for box in limited.list(include_ended=True)]


def test_the_key_is_refused_all_else(client, busybox, busybox_archive, job, worker, limited):
    client.images.import_(busybox_archive, job.name)
    task, own = limited.create(busybox), limited.job(job.name)
    for forbidden in (
        lambda: limited.create(busybox, job="another"),
        lambda: limited.create(busybox, job=job.name, worker=True),
        lambda: limited.images.import_(busybox_archive, "by-a-worker"),
        lambda: limited.images.remove(job.name),
        lambda: limited.images.gc(dry_run=True),
        lambda: task.pack_diff("by-a-worker"),
        lambda: limited.call("print(1)"),
        limited.functions.list,
        limited.stats,
        own.pause,
        own.resume,
        own.stop,
        own.lease().__enter__,
    ):
        with pytest.raises(dsec.PermissionDeniedError):
            forbidden()
    with pytest.raises(dsec.CallerError, match="worker"):
        worker.fork()


def test_the_key_outlives_the_server_and_dies_with_its_worker(private_server):
    server = private_server("[node]\nspare_cells = 0")
    with server.client() as client:
        worker = client.create("busybox", job="j", worker=True)
        with dsec.Client(server.url, output(worker, "echo $DSEC_API_KEY")) as limited:
            task = limited.create("busybox")
            server.restart()
            assert output(task, "echo fine") == "fine"
            worker.stop()
            with pytest.raises(dsec.UnauthenticatedError):
                task.exec("true")
        assert client.get(task.id).state == "running"


def test_nothing_of_the_key_reaches_a_task(busybox, key, limited):
    task = limited.create(busybox)
    seen = task.exec("env; cat /proc/*/environ /proc/*/cmdline; grep -r dsec_ /etc /tmp /root")
    assert "PATH=" in seen.stdout
    assert "DSEC_" not in seen.stdout
    assert key.removeprefix("dsec_") not in repr([seen.stdout, task.info(), task.journal()])
    assert (task.info().network, task.info().secret_names) == ([], [])
    assert "bad address" in task.exec("wget -qO- http://dsec.internal/healthz").stderr


def test_a_lapse_spares_workers_and_the_commands_they_wait_for(busybox, job, worker, limited):
    idle, busy = limited.create_many(2, busybox)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(busy.exec, "until [ -e /go ]; do sleep 0.02; done; echo done")
        eventually(lambda: len(busy.journal()) == 2)
        with pytest.raises(InterruptedError), job.lease(0.05):
            raise InterruptedError
        eventually(lambda: idle.info().paused_by == "lease")
        states = worker.state, busy.state
        busy.write("/go", "")
        assert (states, call.result().stdout) == (("running", "running"), "done\n")
    assert output(idle, "echo resumed") == "resumed"
    job.pause()
    assert worker.state == "paused"


def test_requests_with_its_key_count_as_a_workers_use(server, client, busybox, job):
    worker = client.create(busybox, job=job.name, worker=True, stop_after=scaled(1))
    with dsec.Client(server.url, output(worker, "echo $DSEC_API_KEY")) as limited:
        limited.create(busybox).exec(["sleep", str(scaled(1.5))])
    assert worker.state == "running"
    eventually(lambda: worker.state == "stopped")


def test_an_agent_loop_runs_each_task_once(either, base, busybox, job, agent):
    code = agent("""
        box = run.create(run.task["image"])
        return [run.name, box.exec(["echo", run.task["word"]]).stdout, box.id]
    """)
    names = ["a/é 1", "..", "c"]
    worker = either.job(job.name).worker(base, code, "agent:loop", concurrency=2)
    for name in names * 2:
        worker.submit(name, {"image": busybox, "word": name})
    first = {one.name: one for one in worker.collect()}
    assert [first[name].value[:2] for name in names] == [[name, name + "\n"] for name in names]
    assert [box.id for box in job.list()] == [worker.sandbox.id]
    assert len(job.list(include_ended=True)) == 4

    again = pickle.loads(pickle.dumps(job.worker(base, code, "agent:loop")))
    assert (again.sandbox.id, again.pending()) == (worker.sandbox.id, [])
    assert list(again.collect(["c"])) == [first["c"]]
    with pytest.raises(dsec.ConflictError, match="another task"):
        worker.submit("c", {})
    worker.forget("c")
    with pytest.raises(dsec.NotFoundError):
        list(worker.collect(["c"]))
    worker.submit("c", {"image": busybox, "word": "anew"})
    assert next(worker.collect(["c"])).value[1] == "anew\n"


def test_a_loop_that_dies_goes_on_and_repeats_nothing(client, base, busybox, job, agent):
    code = agent("""
        def die_once(place):
            if not os.path.exists(place):
                os.mkdir(place)
                os.kill(os.getppid(), 9) if place == "/with-runner" else None
                os.kill(os.getpid(), 9)

        box = run.create(run.task)
        box.write("/log", "")
        word = run.once(lambda: os.urandom(4).hex() + box.read("/log").decode())
        box.shell().run(f"echo {word} >>/log")
        die_once("/alone")
        box.exec("echo second >>/log")
        die_once("/with-runner")
        log = run.once(lambda: box.exec("cat /log").stdout)
        box.stop()
        die_once("/stopped")
        return [word, log, box.id]
    """)
    worker = job.worker(base, code, "agent:loop")
    worker.submit("only", busybox)
    (trajectory,) = worker.collect()
    assert trajectory.ok, trajectory.error
    word, log, box_id = trajectory.value
    assert (len(word), log) == (8, f"{word}\nsecond\n")
    ops = [entry.op for entry in client.get(box_id).journal()]
    assert ops == ["create", "write", "read", "shell_open", "shell_run", "exec", "exec", "stop"]
    assert output(worker.sandbox, "ls -d /alone /with-runner /stopped | wc -l") == "3"


def test_a_failure_is_reported_with_its_fault(base, busybox, job, agent):
    code = agent("""
        box = run.create(run.task)
        if run.name == "raises":
            raise KeyError("oops")
        if run.name == "dies":
            os._exit(0)
        if run.name == "workload":
            box.connect(9)
        if run.name == "no rule":
            run.chat("http://model.internal/v1", messages=[])
        if run.name == "waits":
            time.sleep(600)
        return box
    """)
    expected = {
        "raises": ("exception", "caller", "KeyError: 'oops'"),
        "dies": ("died", "caller", "3 times"),
        "workload": ("not_ready", "workload", "agent.py"),
        "no rule": ("invalid_argument", "caller", "no network rule"),
        "not JSON": ("invalid_argument", "caller", "what the loop returns"),
    }
    worker = job.worker(base, code, "agent:loop")
    for name in ("waits", *expected):
        worker.submit(name, busybox)
    for one in worker.collect(expected):
        code, fault, words = expected[one.name]
        assert (one.ok, one.value, one.code, one.fault) == (False, None, code, fault), one.error
        assert words in one.error
    assert worker.pending() == ["waits"]
    with pytest.raises(dsec.ConflictError, match="has not ended"):
        worker.forget("waits")
    assert {box.info().labels.get("dsec.rollout") for box in job.list()} <= {None, "waits"}


def test_code_that_does_not_load_leaves_no_worker(base, busybox, job, agent):
    with pytest.raises(dsec.NotReadyError, match="SyntaxError"):
        job.worker(base, agent("return ("), "agent:loop")
    with pytest.raises(dsec.NotReadyError, match="python3"):
        job.worker(busybox, agent("return 1"), "agent:loop")
    assert job.list() == []
    worker = job.worker(base, agent("return 1").parent, "agent:loop", user="nobody")
    worker.submit("one")
    assert next(worker.collect()).value == 1
    with pytest.raises(dsec.ConflictError, match="other code"):
        job.worker(base, agent("return 2").parent, "agent:loop")
    with pytest.raises(dsec.InvalidArgumentError, match="agent:rollout"):
        job.worker(base, agent("return 2"), "agent.loop")
    for name in ("", "a\nb", "x" * 201, 7):
        with pytest.raises(dsec.InvalidArgumentError):
            worker.submit(name)
