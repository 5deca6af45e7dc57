"""A job's sandboxes taken together, and the lease by which a trainer holds them."""

import secrets
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, scaled

HOLD = """
import sys, time, dsec
with dsec.Client().job(sys.argv[1]).lease(float(sys.argv[2])):
    print("held", flush=True)
    time.sleep(600)
"""


@pytest.fixture
def job(client):
    handle = client.job(f"jobs/{secrets.token_hex(8)} é")
    yield handle
    handle.stop()


def abandon(job, ttl):
    """Takes the lease and leaves it to lapse, as a trainer that fails does."""
    with pytest.raises(InterruptedError), job.lease(ttl):
        raise InterruptedError


def pausers(*boxes):
    return [box.info().paused_by for box in boxes]


def test_a_job_is_paused_resumed_and_stopped_as_one(client, create, busybox, job):
    assert job.info() == dsec.JobInfo(job.name, 0, 0, None)
    assert job.name not in [one.name for one in client.jobs()]
    boxes, outsider = client.create_many(3, busybox, job=job.name), create(busybox)
    assert job.pause().job == dsec.JobInfo(job.name, 0, 3, None)
    assert pausers(*boxes, outsider) == ["caller"] * 3 + [None]
    boxes[0].exec("true")
    assert dsec.JobInfo(job.name, 1, 2, None) in client.jobs()
    assert job.resume() == dsec.JobInfo(job.name, 3, 0, None)
    job.pause()
    abandon(job, 60)
    assert job.stop() == dsec.JobInfo(job.name, 0, 0, None)
    assert [box.state for box in (*boxes, outsider)] == ["stopped"] * 3 + ["running"]


@pytest.mark.core
def test_a_killed_trainers_job_waits_for_its_return(server, client, create, busybox, job):
    box, outsider = client.create(busybox, job=job.name, labels={"task": "7"}), create(busybox)
    set_aside = client.create(busybox, job=job.name, labels={"task": "8"})
    box.shell(op_id="shell").run("V=kept")
    set_aside.pause()
    command = [sys.executable, "-c", HOLD, job.name, str(scaled(0.5))]
    with subprocess.Popen(command, env=server.env, stdout=subprocess.PIPE) as trainer:
        try:
            assert trainer.stdout.readline() == b"held\n"
        finally:
            trainer.kill()
    eventually(lambda: box.state == "paused")
    assert job.info().lease == dsec.LeaseInfo(scaled(0.5), 0, True)
    assert pausers(box, set_aside, outsider) == ["lease", "caller", None]

    with job.lease(60):
        assert not job.info().lease.lapsed
        assert pausers(box, set_aside) == [None, "caller"]
        (found,) = job.list(labels={"task": "7"})
        assert found.shell(op_id="shell").run("echo $V").stdout == "kept\n"
    assert {"by": "lease"} in [entry.request for entry in box.journal() if entry.op == "pause"]


def test_a_lease_is_renewed_while_held_and_then_released(client, busybox, job):
    box = client.create(busybox, job=job.name)
    with job.lease(scaled(0.8)) as lease:
        time.sleep(scaled(1.2))
        assert (job.info().lease.lapsed, lease.error) == (False, None)
        with pytest.raises(dsec.InvalidArgumentError, match="already held"), lease:
            pass
    assert job.info().lease is None
    time.sleep(scaled(1))
    assert [entry.op for entry in box.journal()] == ["create"]


def test_a_forked_child_does_not_release_the_lease(server, job):
    script = (
        "import os, sys, dsec\n"
        "job = dsec.Client().job(sys.argv[1])\n"
        "with job.lease(60):\n"
        "    if os.fork() == 0:\n"
        "        sys.exit(job.info().lease is None)\n"
        "    print(os.wait()[1], int(job.info().lease.ttl))\n"
    )
    command = [sys.executable, "-W", "ignore", "-c", script, job.name]
    assert subprocess.check_output(command, env=server.env, text=True) == "0 60\n"
    assert job.info().lease is None


def test_a_lapse_holds_stop_after_but_not_max_lifetime(client, busybox, job):
    idle = client.create(busybox, job=job.name, stop_after=scaled(1))
    mortal = client.create(busybox, job=job.name, max_lifetime=scaled(2))
    idle.exec("true")
    abandon(job, 0.05)
    eventually(lambda: mortal.state == "stopped")
    assert pausers(idle) == ["lease"]
    with job.lease(60):
        eventually(lambda: idle.state == "stopped")


def test_leases_survive_a_restart_and_keep_paused_ends_the_wait(private_server):
    server = private_server(f"[node]\nspare_cells = 0\n[sandbox]\nkeep_paused = {scaled(4)}")
    with server.client() as client:
        names = ("held", "lapsed", "lapsing", "forgotten")
        held, lapsed, lapsing, forgotten = (client.create("busybox", job=name) for name in names)
        with client.job("held").lease(scaled(1)) as lease:
            for name in ("lapsed", "forgotten"):
                abandon(client.job(name), 0.05)
            eventually(lambda: pausers(lapsed, forgotten) == ["lease"] * 2)
            abandon(client.job("lapsing"), scaled(1))
            server.kill()
            assert isinstance(eventually(lambda: lease.error), dsec.UnavailableError)
            server.start()
            assert client.job("lapsed").info().lease.lapsed
            assert pausers(lapsed) == ["lease"]
            with client.job("lapsed").lease(60):
                assert lapsed.state == "running"
            eventually(lambda: pausers(lapsing) == ["lease"])
            eventually(lambda: forgotten.state == "stopped")
            assert "keep_paused" in forgotten.info().reason
            assert lease.error is None
        assert [entry.op for entry in held.journal()] == ["create"]
        assert output(lapsed, "echo fine") == "fine"


@pytest.mark.parametrize("ttl", [0, -1, float("nan"), float("inf"), "5", None, True])
def test_a_bad_ttl_is_refused(job, ttl):
    with pytest.raises(dsec.InvalidArgumentError), job.lease(ttl):
        pass
    assert job.info().lease is None


def test_a_lapse_lets_a_short_command_finish_and_reports_the_freeze_of_a_long_one(
    create, busybox, job
):
    short, long = create(busybox, job=job.name), create(busybox, job=job.name)
    ttl = scaled(1)
    with ThreadPoolExecutor() as pool:
        abandon(job, ttl)
        frozen = pool.submit(long.exec, "until test -e /go; do sleep 0.05; done")
        finished = short.exec(f"sleep {1.3 * ttl}")
        eventually(lambda: pausers(short, long) == ["lease", "lease"], what="the lapse")
        time.sleep(0.3)
        long.write("/go", b"")
        assert (finished.exit_code, finished.paused) == (0, 0)
        assert frozen.result().paused >= 0.3


def test_a_dead_trainers_frozen_requests_give_up_their_turns(private_server):
    server = private_server("[server]\nmax_requests = 1")
    client = server.client()
    box, other = client.create("busybox"), client.create("busybox")
    script = "echo once >>/runs; until test -e /go; do sleep 0.05; done; cat /runs"
    program = f"import dsec; dsec.Client().get({box.id!r}).exec({script!r}, op_id='step')"
    with subprocess.Popen([sys.executable, "-c", program], env=server.env) as trainer:
        journal = server.data_dir / "journals" / box.id
        eventually(journal.exists, what="the command to begin")
        box.pause()
        trainer.kill()
    assert output(other, "echo served") == "served"
    box.write("/go", b"")
    assert box.exec(script, op_id="step").stdout == "once\n"
