"""What one server does, done across nodes."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, scaled
from harness.grading import REWARD

AGENT = """
def loop(run):
    box = run.create("busybox", node_labels=run.task)
    return [box.node, box.exec("echo driven").stdout]
"""


def outputs_on_each_node(cluster, create, image, command, **options):
    boxes = [create(image, node_labels=node.labels, **options) for node in cluster.nodes]
    return {output(box, command) for box in boxes}


def test_an_image_made_on_one_node_runs_on_all(cluster, client, other, create, name, tmp_path):
    (tmp_path / "word").write_text("imported")
    client.images.import_(tmp_path, f"{name}:layer", at="/opt")
    layers = [f"{name}:layer"]
    seen = outputs_on_each_node(cluster, create, "busybox", "cat /opt/word", layers=layers)
    assert seen == {"imported"}

    (tmp_path / "Dockerfile").write_text("FROM busybox\nRUN echo built >/word\n")
    built = other.images.build(tmp_path, f"{name}:built")
    assert outputs_on_each_node(cluster, create, built.name, "cat /word") == {"built"}

    box = create("busybox")
    box.write("/word", "packed")
    packed = box.pack_diff(f"{name}:packed")
    assert outputs_on_each_node(cluster, create, packed.name, "cat /word") == {"packed"}
    assert {built.name, packed.name} <= {image.name for image in other.images.list()}


def test_gc_spares_what_any_node_uses_and_takes_the_rest(cluster, client, create, name, tmp_path):
    def layer(tag):
        (tmp_path / "data").write_text(f"{name} {tag}\n" * 50_000)
        return client.images.import_(tmp_path, f"{name}:{tag}", at="/opt").name

    layers = [layer(node.name) for node in cluster.nodes]
    boxes = [
        create("busybox", layers=[own], node_labels=node.labels)
        for own, node in zip(layers, cluster.nodes, strict=True)
    ]
    for removed in (*layers, layer("unused")):
        client.images.remove(removed)
    assert client.images.gc().layers >= 1
    for box in boxes:
        assert output(box, "uniq /opt/data") == f"{name} {box.node}"


def test_gc_runs_while_other_nodes_publish_and_read(cluster, client, other, name):
    def publish(node):
        for round_ in range(4):
            with client.create("busybox", node_labels=node.labels) as box:
                word = f"{name}-{node.name}-{round_}"
                output(box, f"yes {word} | head -n 20000 >/data")
                image = box.pack_diff(word)
            with client.create(image.name) as box:
                assert output(box, "uniq /data") == word
            client.images.remove(image.name)

    with ThreadPoolExecutor() as pool:
        publishers = [pool.submit(publish, node) for node in cluster.nodes]
        while not all(publisher.done() for publisher in publishers):
            other.images.gc()
        for publisher in publishers:
            publisher.result()
    assert other.images.check().damage == []


def test_prefetch_reaches_every_node(cluster, client, create, name, tmp_path):
    size = 2_000_000
    with open("/dev/urandom", "rb") as noise:
        (tmp_path / "data").write_bytes(noise.read(size))
    client.images.import_(tmp_path, name, at="/opt")
    client.images.prefetch(name)
    boxes = [create("busybox", layers=[name], node_labels=node.labels) for node in cluster.nodes]
    for box in boxes:
        output(box, "cat /bin/busybox >/dev/null")
    before = client.images.stats().bytes_fetched
    assert {output(box, "cat /opt/data | wc -c") for box in boxes} == {str(size)}
    assert client.images.stats().bytes_fetched == before


def test_a_job_is_paused_resumed_and_stopped_on_all_nodes(other, job, spread):
    same = other.job(job.name)
    assert dsec.JobInfo(job.name, 3, 0, None) in other.jobs()
    assert same.pause().job == dsec.JobInfo(job.name, 0, 3, None)
    assert {box.state for box in spread} == {"paused"}
    assert (same.stats().paused, job.resume().running, same.stats().running) == (3, 3, 3)
    assert other.stats().node.name == "cluster"
    assert other.stats().running >= 3
    same.stop()
    assert {box.state for box in spread} == {"stopped"}


def test_a_lapsed_lease_pauses_the_job_on_all_nodes(other, job, spread):
    with pytest.raises(InterruptedError), job.lease(0.2):
        raise InterruptedError
    eventually(lambda: {box.info().paused_by for box in spread} == {"lease"})
    assert job.info().lease.lapsed
    with other.job(job.name).lease(60):
        assert {box.state for box in spread} == {"running"}
    assert job.info().lease is None


def test_a_lease_covers_a_sandbox_that_is_made_after_it(cluster, client, job):
    with pytest.raises(InterruptedError), job.lease(scaled(2)):
        boxes = [
            client.create("busybox", job=job.name, node_labels=n.labels) for n in cluster.nodes
        ]
        raise InterruptedError
    eventually(lambda: {box.info().paused_by for box in boxes} == {"lease"})


def test_a_worker_drives_sandboxes_on_other_nodes(cluster, base, job, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    worker = job.worker(base, tmp_path / "agent.py", "agent:loop")
    for node in cluster.nodes:
        worker.submit(node.name, node.labels)
    ends = {one.name: one.value or one.error for one in worker.collect()}
    assert ends == {node.name: [node.name, "driven\n"] for node in cluster.nodes}


def test_a_workers_key_reaches_its_job_on_any_node_and_ends_with_it(
    cluster, client, create, job, spread
):
    worker = client.create("busybox", job=job.name, worker=True)
    key = output(worker, "echo $DSEC_API_KEY")
    outsiders = [create("busybox", node_labels=node.labels) for node in cluster.nodes]
    fetch = 'wget -qO- --header "Authorization: Bearer $DSEC_API_KEY" $DSEC_URL/v1/sandboxes'
    listed = json.loads(output(worker, fetch))["sandboxes"]
    assert [one["id"] for one in listed] == [box.id for box in spread]
    for box in outsiders:
        assert "404" in worker.exec(f"{fetch}/{box.id}").stderr

    gateway = cluster.gateways[1]
    assert gateway.api("GET", f"sandboxes/{spread[0].id}", key=key)["id"] == spread[0].id
    worker.stop()
    eventually(lambda: gateway.request("GET", "/v1/sandboxes", key=key)[0] == 401)


def test_pages_through_alternating_gateways_list_each_sandbox_once(cluster, client, job, spread):
    boxes = [*spread, *(client.create("busybox", job=job.name) for _ in range(8))]
    ids = [box.id for box in boxes]
    assert [box.id for box in job.list()] == ids
    seen, after = [], ""
    for turn in range(len(ids) + 1):
        page = cluster.gateways[turn % 2].api("GET", f"sandboxes?job={job.name}&limit=3{after}")
        assert len(page["sandboxes"]) <= 3
        seen += [one["id"] for one in page["sandboxes"]]
        if page["next"] is None:
            break
        after = f"&after={page['next']}"
        client.get(seen[-1]).stop()
    assert seen == ids


def test_verify_fork_and_journals_work_on_every_node(other, spread):
    for box in spread:
        same = other.get(box.id)
        box.write("/app/answer", "1")
        assert same.verify(None, f"cat /app/answer >{REWARD}", take=["/app"]).reward == 1
        copies = same.fork(2)
        assert [output(other.get(copy.id), "cat /app/answer") for copy in copies] == ["1", "1"]
        box.stop()
        operations = [entry.op for entry in same.journal()]
        assert operations == ["create", "write", "verify", "fork", "stop"]


def test_a_journal_is_replayed(other, create, tmp_path):
    box = create("busybox")
    box.write("/a", "kept")
    box.exec("cat /a")
    box.export_journal(tmp_path / "journal")
    assert other.replay(tmp_path / "journal").difference is None


def test_calls_and_judging(doors, base):
    for door in doors:
        assert door.call("print(6 * 7)").stdout == "42\n"
        results = dict(door.call_many(f"print({number})" for number in range(30)))
        assert [results[number].stdout for number in range(30)] == [f"{n}\n" for n in range(30)]
        assert door.judge("print(int(input()) * 2)", [("21", "42"), ("1", "3")]).passed == 1


def test_a_function_is_known_to_every_node_and_so_is_its_removal(client, other, base, name):
    name += ":v1"

    def answers(door):
        try:
            return {door.functions.call(name, {"a": 1}).value for _ in range(12)}
        except dsec.NotFoundError:
            return None

    client.functions.register(name, "def f(a): return a + 1", entry="f")
    assert answers(other) == {2}
    assert name in [one.name for one in other.functions.list()]
    other.functions.remove(name)
    assert answers(client) is None
    client.functions.register(name, "def f(a): return a + 2", entry="f")
    assert answers(other) == {3}


def test_run_code_takes_its_key_from_the_url(cluster, base):
    body, wrong = {"code": "print(6 * 7)", "language": "python"}, "dsec_" + "0" * 32
    for gateway in cluster.gateways:
        for path in ("/run_code?key={}", "/fusion/{}/run_code"):
            status, answer = gateway.request("POST", path.format(cluster.api_key), body, key="")
            assert (status, json.loads(answer)["run_result"]["stdout"]) == (200, "42\n")
            assert gateway.request("POST", path.format(wrong), body, key="")[0] == 401
    assert cluster.api_key not in cluster.logs(100_000)


def test_stopping_a_job_ends_its_workers_creates_on_every_node(cluster, client, job):
    worker = client.create("busybox", job=job.name, worker=True)
    key, before = output(worker, "echo $DSEC_API_KEY"), cluster.guests()
    with dsec.Client(client.url, key, retry_for=0) as limited, ThreadPoolExecutor() as pool:
        slowly = {"ready": f"sleep {scaled(3)}"}
        creates = [
            pool.submit(limited.create, "busybox", node_labels=node.labels, **slowly)
            for node in cluster.nodes
        ]
        eventually(lambda: cluster.guests() >= before + len(creates))
        job.stop()
    assert all(isinstance(create.exception(), dsec.Error) for create in creates)
    assert job.list() == []
