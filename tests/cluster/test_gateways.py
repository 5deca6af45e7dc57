"""Any gateway serves any request, and remembers nothing."""

import hashlib
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import eventually, output, read_until, scaled
from harness.sanitizers import skip_if_sanitized


def test_one_gateway_goes_on_where_the_other_left_off(other, spread):
    for box in spread:
        same = other.get(box.id)
        box.write("/tmp/a", box.id)
        assert same.read("/tmp/a").decode() == box.id
        box.shell(op_id="shell").run("cd /etc")
        assert same.shell(op_id="shell").run("pwd").stdout == "/etc\n"
        for handle in (box, same):
            assert output(handle, "echo once >>/tmp/b; cat /tmp/b", op_id="step") == "once"
        same.stop()
        with pytest.raises(dsec.SandboxStoppedError):
            box.exec("true")


def test_output_is_streamed_while_input_comes_through_the_other_gateway(create, other):
    box = create("busybox")
    process = box.spawn("cat")
    same, stream = other.get(box.id).process(process.id), process.stream()
    for word in ("one\n", "two\n"):
        same.send(word)
        assert read_until(stream, word) == word
    same.close_stdin()
    assert list(stream) == []
    assert same.wait().exit_code == 0


def test_a_command_may_be_silent_for_longer_than_a_lease(private_cluster):
    cluster = private_cluster(1, 1, settings={"cluster.lease_ttl": 2})
    with cluster.client() as client, cluster.client(retry_for=0) as hasty:
        box = hasty.get(client.create("busybox").id)
        assert output(box, "sleep 5; echo awake") == "awake"


def test_big_transfers_pass_through_in_flat_memory(cluster, create, other, tmp_path):
    megabytes, box = 200, create("busybox")
    block, digest = os.urandom(1 << 20), hashlib.sha256()
    with (tmp_path / "sent").open("wb") as file:
        for number in range(megabytes):
            piece = number.to_bytes(4, "big") + block[4:]
            file.write(piece)
            digest.update(piece)

    def transfer():
        box.upload(tmp_path / "sent", "/big")
        other.get(box.id).download("/big", tmp_path / "received")

    before = peak = sum(gateway.memory_mb() for gateway in cluster.gateways)
    with ThreadPoolExecutor() as pool:
        moving = pool.submit(transfer)
        while not moving.done():
            peak = max(peak, sum(gateway.memory_mb() for gateway in cluster.gateways))
            time.sleep(0.01)
        moving.result()
    assert hashlib.sha256((tmp_path / "received").read_bytes()).digest() == digest.digest()
    skip_if_sanitized()
    assert peak - before < megabytes / 4


def test_a_port_is_reached_through_either_gateway(doors, create):
    box = create("busybox", start="nc -ll -p 7000 -e cat", ready="netstat -ltn | grep -q 7000")
    sent = os.urandom(4 << 20)
    for door in doors:
        with door.get(box.id).connect(7000) as tunnel, ThreadPoolExecutor() as pool:
            tunnel.settimeout(scaled(30))
            pool.submit(tunnel.sendall, sent)
            assert tunnel.makefile("rb").read(len(sent)) == sent
        with pytest.raises(dsec.NotReadyError):
            door.get(box.id).connect(7001)


def test_an_id_of_no_node_or_of_no_sandbox_is_not_found(client, create):
    real = create("busybox").id
    for made_up in ("n000000" + real[7:], real[:7] + "0" * len(real[7:]), "x"):
        with pytest.raises(dsec.NotFoundError):
            client.get(made_up)


def test_nothing_is_written_to_etcd_for_a_sandbox(cluster, client, job):
    etcd, started = cluster.etcd, time.monotonic()
    keys, revision = etcd.entries().keys(), etcd.revision()
    boxes = client.create_many(60, "busybox", job=job.name)
    for box in boxes:
        box.exec("true")
    entries = etcd.entries()
    job.stop()
    writes = etcd.revision() - revision
    assert writes <= len(cluster.nodes) * (time.monotonic() - started + 2), "more than the reports"
    assert entries.keys() == keys
    assert [box.id for box in boxes if box.id in repr(entries)] == []


def test_a_batch_is_one_request_and_its_undo_reaches_every_node(cluster, job, name):
    def lines(gateway, **more):
        body = {"image": "busybox", "job": job.name, "op_id": name, "count": 20, **more}
        status, answer = gateway.request("POST", "/v1/sandboxes/batch", body)
        assert status == 200, answer
        *found, last = map(json.loads, answer.splitlines())
        assert last["type"] == "result"
        return {one["index"]: one["sandbox"]["id"] for one in found if one["type"] == "sandbox"}

    first, second = cluster.gateways
    made = lines(first)
    assert sorted(made) == list(range(20))
    assert lines(second) == made
    assert {box.id for box in job.list()} == set(made.values())
    assert lines(second, undo=True) == {}
    assert job.list() == []


def test_a_client_goes_on_through_the_next_gateway(private_cluster):
    cluster = private_cluster(1, 2)
    with cluster.client() as client, ThreadPoolExecutor() as pool:
        box = client.create("busybox")
        script = "echo ran >>/log; until [ -e /go ]; do sleep 0.02; done; cat /log"
        command = pool.submit(output, box, script)
        eventually(lambda: box.exec("test -e /log").exit_code == 0)
        with cluster.gateways[0].killed():
            box.write("/go", "")
            assert command.result() == "ran"
            assert output(client.create("busybox"), "echo new") == "new"


def test_a_gateway_that_starts_later_serves_what_came_before(private_cluster):
    cluster = private_cluster(1, 1)
    with cluster.client() as client:
        box = client.create("busybox")
    cluster.gateways[0].stop()
    later = cluster.new_gateway().start()
    assert not (later.data_dir / "admin.key").exists()
    with later.client(retry_for=0) as client:
        assert output(client.get(box.id), "echo here") == "here"
