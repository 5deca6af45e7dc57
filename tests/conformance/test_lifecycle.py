"""Creating, finding and ending sandboxes, and the services that start with them."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, read_until, scaled, within


@pytest.fixture
def job(client):
    name = f"job {secrets.token_hex(4)}&é"
    yield name
    client.job(name).stop()


def test_defaults_and_settings_are_reported(create, backend):
    info = create().info()
    assert (info.cpus, info.memory_mb, info.disk_mb, info.max_tasks) == (1, 1024, 10240, 1024)
    assert (info.state, info.backend, info.stop_after) == ("running", backend, 3600)
    assert info.accelerator in ([""] if backend == "container" else ["kvm", "emulation"])
    assert bool(info.accelerator_reason) == bool(info.accelerator)
    assert abs(info.created_at - time.time()) < 60
    info = create(cpus=0.5, memory_mb=99, stop_after=None, labels={"a": "b"}).info()
    assert (info.cpus, info.memory_mb, info.stop_after, info.labels) == (0.5, 99, None, {"a": "b"})


@pytest.mark.sample("microvm", "vm")
def test_root_may_mount_only_under_a_kernel_of_its_own(box, backend):
    assert box.info().backend == backend
    assert (box.exec("mount -t tmpfs none /mnt").exit_code == 0) == (backend != "container")


def test_leaving_the_block_stops_it_and_closing_the_client_does_not(server, client, busybox):
    with server.client() as other:
        made = other.create(busybox)
    with client.get(made.id) as box:
        assert (box.state, box.node) == ("running", made.node)
    assert (box.state, made.state) == ("stopped", "stopped")
    box.stop()
    for use in (lambda: box.exec("true"), lambda: box.read("/etc/passwd"), box.shell):
        with pytest.raises(dsec.SandboxStoppedError):
            use()


def test_stopping_is_not_reported_as_a_commands_result(box):
    with ThreadPoolExecutor() as pool:
        calls = [
            pool.submit(box.exec, "touch /a; sleep 99"),
            pool.submit(box.shell().run, "touch /b; sleep 99"),
            pool.submit(box.spawn("sleep 99").wait),
            pool.submit(list, box.spawn("sleep 99").stream()),
        ]
        eventually(lambda: box.exec("test -e /a -a -e /b").exit_code == 0)
        box.stop()
        for call in calls:
            with pytest.raises(dsec.SandboxStoppedError):
                call.result(scaled(10))


def test_listing_and_stopping_by_job(client, create, busybox, job):
    bystander = create(busybox)
    boxes = [create(busybox, job=job, labels={"n": f"{n}=&", "all": ""}) for n in range(3)]
    ids = [box.id for box in boxes]
    assert [box.id for box in client.list(job=job)] == ids
    assert [box.id for box in client.list(job, labels={"n": "1=&", "all": ""})] == ids[1:2]
    client.job(job).stop()
    assert client.list(job) == []
    assert [box.state for box in client.list(job, include_ended=True)] == ["stopped"] * 3
    assert bystander.state == "running"


@pytest.mark.parametrize("name", ["unknown", "../images", "..", "a b?c#d"])
@pytest.mark.containers_only("it starts no sandbox")
def test_an_unknown_id_is_the_callers_fault(client, name):
    with pytest.raises(dsec.CallerError):
        client.get(name)


@pytest.mark.parametrize(
    ("options", "error", "named"),
    [
        ({"image": "absent"}, dsec.NotFoundError, "absent"),
        ({"layers": ["absent"]}, dsec.NotFoundError, "absent"),
        ({"user": "stranger"}, dsec.CallerError, "stranger"),
        ({"backend": "emulator"}, dsec.CallerError, "microvm"),
        ({"network": ["a b"]}, dsec.InvalidArgumentError, "network"),
        ({"pause_after": -5}, dsec.InvalidArgumentError, "pause_after"),
        ({"qos": "urgent"}, dsec.InvalidArgumentError, "latency"),
        ({"stop_after": 0}, dsec.InvalidArgumentError, "stop_after"),
        ({"stop_after": -1}, dsec.InvalidArgumentError, "stop_after"),
        ({"max_lifetime": -1}, dsec.InvalidArgumentError, "max_lifetime"),
        ({"memory_mb": "1G"}, dsec.InvalidArgumentError, "memory_mb"),
        ({"layers": "one"}, dsec.InvalidArgumentError, "layers"),
        ({"start": True}, dsec.CallerError, "start"),
    ],
)
def test_a_refused_create_names_the_cause_and_leaves_nothing(
    client, busybox, job, options, error, named
):
    with pytest.raises(error, match=named):
        client.create(**{"image": busybox, "job": job, **options})
    assert client.list(job) == []


def test_a_repeated_create_makes_one_sandbox(client, busybox, job):
    op_id = secrets.token_hex(8)
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: client.create(busybox, job=job, op_id=op_id).id, range(16)))
    assert [box.id for box in client.list(job)] == list(ids)
    client.job(job).stop()
    assert client.create(busybox, job=job, op_id=op_id).id in ids
    assert client.list(job) == []


def test_create_returns_once_the_service_is_ready(create):
    box = create(
        start="sleep 0.3; exec python3 -um http.server 80 -d /etc", ready="curl -sf localhost"
    )
    assert output(box, "curl -sf localhost/passwd").startswith("root:")
    read_until(box.process("start").stream(), "GET /passwd")


@pytest.mark.parametrize("ready", ["echo not yet; false", "sleep 99"])
def test_a_service_that_is_never_ready(client, busybox, job, ready):
    with pytest.raises(dsec.NotReadyError) as caught, within(10):
        client.create(busybox, job=job, start="sleep 99", ready=ready, ready_timeout=0.4)
    assert caught.value.fault == "workload"
    assert client.list(job) == []


def test_a_service_that_fails_is_reported_at_once_with_its_words(client, busybox, job):
    with pytest.raises(dsec.NotReadyError, match="bad config"), within(10):
        client.create(busybox, job=job, start="echo bad config >&2; exit 1", ready="false")


def test_a_service_may_put_itself_in_the_background(create, busybox):
    box = create(busybox, start="(sleep 0.3; touch /up) &", ready=["test", "-e", "/up"])
    assert box.stat("/up").type == "file"


def test_stop_after_counts_idle_time_only(client, create, busybox):
    box = create(busybox, stop_after=scaled(0.8))
    assert box.exec(f"sleep {scaled(1.2)}").exit_code == 0
    for _ in range(4):
        time.sleep(scaled(0.3))
        box.stat("/")
    box.spawn("sleep 999")
    # Neither a background process nor this polling counts as use.
    eventually(lambda: client.list() is not None and box.state == "stopped")
    with pytest.raises(dsec.SandboxStoppedError, match=r"idle|stop_after"):
        box.exec("true")


def test_max_lifetime_ends_a_busy_sandbox(create, busybox):
    box = create(busybox, max_lifetime=scaled(0.5))
    with pytest.raises(dsec.SandboxStoppedError, match="lifetime"), within(10):
        box.exec("sleep 999")
    assert box.info().ended_at - box.info().created_at >= scaled(0.45)
