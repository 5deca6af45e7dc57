"""Today's server, alone and in a cluster, opens what each earlier one stored."""

import contextlib
import shutil

import pytest

import dsec
from cli_driver import Cli
from eval_driver import Evals
from harness import Server, scaled
from harness.cluster import Cluster, toml
from harness.memory import MIB

from .sample import CREATE, JOB, SETTINGS, STEP, all_samples, ask


@pytest.fixture(scope="module", params=all_samples(), ids=lambda sample: sample.folder.name)
def sample(request):
    return request.param


@pytest.fixture(scope="module", params=["serve", "cluster"])
def server(request, sample):
    with contextlib.ExitStack() as stack:
        if request.param == "serve":
            alone = Server(toml(SETTINGS))
            sample.lay_out(alone.data_dir, alone.data_dir / "store")
            yield stack.enter_context(alone)
            return
        cluster = stack.enter_context(Cluster(0, 0, settings=SETTINGS))
        cluster.api_key, node = sample.keys["admin"], cluster.new_node()
        sample.lay_out(node.data_dir, cluster.store)
        sample.fill(cluster.etcd)
        gateway = cluster.add_gateway()
        cluster.join(node)
        yield gateway


@pytest.fixture(scope="module")
def client(server, sample, busybox_archive):
    with dsec.Client(server.url, sample.keys["user"], retry_for=scaled(20)) as user:
        user.images.import_(busybox_archive, "busybox")
        yield user


def as_much_as(now, then):
    """`now` without the members that answers have gained since `then`."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_much_as(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_much_as, now, then))
    return now


def test_it_answers_as_the_server_that_wrote_it(server, sample):
    """About sandboxes, journals, images, packs, functions, templates, projects, keys and audit."""
    for (who, *request), then in sample.answers:
        assert as_much_as(ask(server, sample.keys[who], *request), then) == then, request


def test_keys_keep_their_roles_and_their_ends(server, sample):
    for name, error, words in (
        ("viewer", dsec.PermissionDeniedError, "has viewer"),
        ("expired", dsec.UnauthenticatedError, "expired"),
        ("revoked", dsec.UnauthenticatedError, "does not know"),
    ):
        with dsec.Client(server.url, sample.keys[name]) as user, pytest.raises(error, match=words):
            user.create("tiny:v1")


def test_its_layers_are_sound_and_run(client):
    assert client.images.check().damage == []
    with client.create("tiny:v1", layers=["tool:v1"]) as box:
        assert box.exec(["/bin/sh"]).stdout == "hello\n"
        assert box.read("/long").split()[::50_001] == [b"0", b"1", b"2", b"3"]
        assert box.read("/opt/tool/version") == b"7\n"
        assert [entry.name for entry in box.listdir("/emptied")] == ["new"]
        assert "gone" not in [entry.name for entry in box.listdir("/")]
    with client.create("packed:v1") as box:
        assert box.read("made") == b"packed"
        assert "long" not in [entry.name for entry in box.listdir("/")]


def test_a_clean_up_keeps_what_its_names_need(server, client):
    with server.client() as root:
        root.images.gc()
    report = client.images.check()
    assert (report.images, report.damage) == (5, [])


def test_repeats_get_their_first_results(client, sample):
    ended = client.get(sample.ids["ended"])
    result = ended.exec(STEP, op_id="step-1")
    assert (result.exit_code, result.stdout, result.stderr_bytes) == (3, "7\ninput\n", b"\xff")
    assert ended.info().verdict.reward == 0.25
    with pytest.raises(dsec.ConflictError):
        ended.exec("true", op_id="step-1")
    assert client.create("busybox", op_id="rollout", **CREATE).id == ended.id
    assert client.create("tiny:v1", op_id="claimed").id == sample.ids["claimed"]


def test_a_live_sandbox_is_lost_as_after_a_reboot_and_keeps_its_results(server, client, sample):
    box = client.get(sample.ids["live"])
    assert (box.state, box.exec(["/bin/sh"], op_id="step-1").stdout) == ("lost", "hello\n")
    with pytest.raises(dsec.SandboxLostError):
        box.exec(["/bin/sh"])
    (session,) = ask(server, sample.keys["user"], "POST", f"/sandboxes/{box.id}/created")
    assert session["envdAccessToken"] == sample.token
    assert client.job(JOB).info().lease.ttl == 86400


def test_its_function_runs(client):
    assert client.functions.call("line:v1", 20).value == 43


def test_its_forecast_is_used(client):
    def expected_mib(job):
        with client.create("tiny:v1", job=job, memory_mb=256):
            return client.stats().node.memory_expected / MIB

    assert expected_mib("learned") < 32
    assert expected_mib("never seen") > 200


def test_its_template_starts_a_sandbox(server, client, sample):
    (made,) = ask(server, sample.keys["user"], "POST", "/v2/sandboxes", {"templateID": "site"})
    with client.get(made["sandboxID"]) as box:
        assert made["memoryMB"] == 96
        assert box.process("start").wait().stdout == "hello\n"


def test_its_exported_journal_replays(client, sample):
    export = sample.folder / "export.jsonl"
    report = client.replay(export, image="busybox", secrets=CREATE["secrets"])
    assert (report.difference, report.same) == (None, True)
    assert report.replayed >= 8


def test_its_evaluation_is_resumed_and_not_run_again(server, sample, tmp_path):
    shutil.copytree(sample.folder / "tasks", tmp_path / "tasks")
    results = shutil.copyfile(sample.folder / "results.jsonl", tmp_path / "results.jsonl")
    summary = Evals(Cli(server.env), tmp_path).summary("--agent", "solution")
    assert (summary["passed"], summary["mean_reward"]) == (1, 1)
    assert results.read_bytes() == (sample.folder / "results.jsonl").read_bytes()
