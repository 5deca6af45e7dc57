"""/metrics on each kind of process."""

import concurrent.futures
import contextlib
import http.client
import re
import ssl

import pytest

import dsec
from harness import ROOT, eventually
from harness.api import Api, error_of
from harness.authority import Authority
from harness.prometheus import promtool

from .probes import scrape

STEPS = ["image", "quota", "admission", "layers", "cell", "launch", "guest", "setup", "record"]


def growth(part):
    """Gives a function of what has been added since now."""
    before = scrape(part)
    return lambda name, **labels: scrape(part)(name, **labels) - before(name, **labels)


def test_each_step_of_a_create_is_timed_and_they_make_up_the_whole(alone):
    grown = growth(alone)
    with alone.client() as client:
        options = {"ready": "sleep 0.2", "network": ["example.org:443"], "op_id": "timed"}
        with client.create("busybox", **options) as box:
            assert client.create("busybox", **options).id == box.id
            box.fork(1)[0].stop()
            box.verify(command="true")
    steps = "dsec_create_step_duration_seconds"
    for step in [*STEPS, "network", "ready"]:
        assert grown(f"{steps}_count", step=step, backend="container") == 1, step
    assert grown("dsec_create_duration_seconds_count") == 1
    assert 0.2 <= grown(f"{steps}_sum", step="ready") < grown(f"{steps}_sum")
    assert grown(f"{steps}_sum") <= grown("dsec_create_duration_seconds_sum")
    assert grown("dsec_sandboxes_started_total") == grown("dsec_sandboxes_ended_total") == 2
    assert grown("dsec_verdicts_total", status="missing") == 1


def test_sandboxes_and_their_work_are_counted(alone):
    grown = growth(alone)
    with alone.client() as client, client.create("busybox", memory_mb=100) as box:
        with client.create("busybox", memory_mb=28) as other:
            other.pause()
            for state in ("running", "paused"):
                assert grown("dsec_sandboxes", state=state, backend="container") == 1
            assert grown("dsec_sandbox_memory_limit_bytes") == 128 << 20
        for _ in range(2):
            box.exec("dd if=/dev/zero of=/dev/shm/a bs=1M count=20", op_id="once")
        box.exec("sleep 600", timeout=0.05)
        eventually(lambda: grown("dsec_sandbox_memory_used_bytes") > 15 << 20)
        client.call("exit 3", "sh")
        assert grown("dsec_commands_total", outcome="exited") == 1
        assert grown("dsec_commands_total", outcome="timeout") == 1
        assert grown("dsec_calls_total", backend="fncall", outcome="exited") == 1
        route = {"dialect": "native", "method": "POST", "route": "/v1/sandboxes/{id}/exec"}
        assert grown("dsec_requests_total", code="200", **route) == 3

        alone.kill_guests()
        with pytest.raises(dsec.SandboxLostError):
            box.exec("true")
    assert grown("dsec_errors_total", code="sandbox_lost", fault="platform") == 1
    assert grown("dsec_sandboxes_ended_total", state="lost") == 1
    assert grown("dsec_sandboxes") == 0


def test_nothing_that_a_client_chooses_becomes_a_label(alone):
    with alone.client() as client, Api(alone) as api:
        with client.create("busybox", job="chosen", labels={"chosen": "chosen"}) as box:
            for path in ["/chosen", "/v1/jobs/chosen", "/sandboxes/chosen/chosen", "/v2/chosen"]:
                api.call("GET", path)
            api.call("GET", "/process.Process/chosen")
            api.call("POST", "/fusion/chosen/run_code")
            api.call("POST", "/v1/sandboxes", {"image": "busybox", "backend": "chosen"})
            api.call("POST", "/v1/calls", {"code": "", "backend": "chosen"})
            api.call("CHOSEN", "/v1/sandboxes")
            figures = scrape(alone)
    assert "chosen" not in figures.text.lower()
    assert box.id not in figures.text
    assert {"native", "e2b", "fusion"} <= figures.values_of("dialect", "dsec_requests_total")


def test_promtool_accepts_every_role_and_the_manual_lists_every_metric(alone, cluster, gateway):
    for front in (alone, gateway):
        with front.client() as client, client.create("busybox") as box:
            box.exec("true")
    names = set()
    for part, role in [(alone, "serve"), (gateway, "gateway")] + [
        (n, "node") for n in cluster.nodes
    ]:
        figures = scrape(part)
        promtool("check", "metrics", text=figures.text)
        assert figures("dsec_build_info", role=role) == 1
        assert ("dsec_sandboxes{" in figures.text) == (role != "gateway")
        names.update(re.findall(r"^# TYPE (\w+)", figures.text, re.MULTILINE))
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert names == set(re.findall(r"`((?:dsec|process)_\w+)`", manual))


def test_the_token_opens_the_metrics_alone_and_no_key_opens_them(alone, cluster, gateway):
    for part, key in [(alone, alone.api_key)] + [
        (p, gateway.api_key) for p in (gateway, cluster.nodes[0])
    ]:
        for wrong in (None, "", key, part.token[:-1], part.token + "0"):
            with Api(part, wrong) as api:
                refusal = error_of(api.call("GET", "/metrics"), 401, "unauthenticated")
                assert "metrics_token_file" in refusal["message"]
        with Api(part, part.token) as api:
            assert api.call("GET", "/metrics").headers["Content-Type"].startswith("text/plain")
            error_of(api.call("GET", "/v1/sandboxes"), 401, "unauthenticated")


def test_a_server_makes_its_own_token_and_is_scraped_past_a_full_queue(private_server):
    server = private_server("[server]\nmax_requests = 1", busybox=False)
    file = server.data_dir / "metrics.token"
    assert file.stat().st_mode & 0o777 == 0o600
    server.token = file.read_text().strip()
    server.restart()
    with Api(server) as holder, Api(server) as waiter:
        holder.send("POST", "/v1/sandboxes", headers={"Content-Length": "2"})
        eventually(lambda: scrape(server)("dsec_requests_in_flight") == 2)
        waiter.send("GET", "/v1/sandboxes")
        eventually(lambda: scrape(server)("dsec_queue_length", queue="requests") == 1)
        holder.connection.send(b"{}")
        assert waiter.receive().status == 200
    assert scrape(server)("dsec_queue_length") == 0


def test_a_create_that_waits_for_a_place_shows_in_its_queue(private_server):
    server = private_server("[node]\nmax_sandboxes = 1")
    server.token = (server.data_dir / "metrics.token").read_text().strip()
    with server.client() as client, concurrent.futures.ThreadPoolExecutor() as pool:
        with client.create("busybox"):
            second = pool.submit(client.create, "busybox")
            eventually(lambda: scrape(server)("dsec_queue_length", queue="places") == 1)
        second.result()
    assert scrape(server)("dsec_queue_length") == 0


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(None, "cannot read the metrics token"), ("\n", "32 or more"), ("a b" * 20, "one word")],
)
def test_a_bad_token_file_stops_the_start(cluster, tmp_path, content, complaint):
    if content:
        (tmp_path / "token").write_text(content)
    assert (
        complaint
        in cluster.new_gateway({"server.metrics_token_file": tmp_path / "token"}).refusal()
    )


def test_with_a_certificate_the_token_is_taken_only_over_tls(cluster, gateway, tmp_path):
    authority, secure = Authority(tmp_path), cluster.new_gateway()
    certificate, key = authority.issue("gateway", secure.host.address)
    secure.change({"server.tls_cert": certificate, "server.tls_key": key})
    secure.start()
    status, body = secure.request("GET", "/metrics", key=gateway.token)
    assert status == 401 and b"only over TLS" in body
    context = ssl.create_default_context(cafile=authority.certificate)
    with contextlib.closing(http.client.HTTPSConnection(secure.address, context=context)) as tls:
        tls.request("GET", "/metrics", headers={"Authorization": f"Bearer {gateway.token}"})
        assert b"dsec_nodes" in tls.getresponse().read()
    secure.stop()


@pytest.mark.parametrize("front", ["alone", "gateway"])
def test_a_sandboxs_port_keeps_the_path(front, request):
    front = request.getfixturevalue(front)
    with front.client() as client, Api(front, None) as api:
        made = api.call(
            "POST", "/sandboxes", {"templateID": "busybox"}, {"X-API-Key": front.api_key}
        )
        with client.get(made.json()["sandboxID"]) as box:
            box.write("/www/metrics", "the sandbox's own")
            box.spawn("httpd -f -p 8000 -h /www")
            for headers in [
                {"Host": f"8000-{box.id}.localhost"},
                {"E2b-Sandbox-Id": box.id, "E2b-Sandbox-Port": "8000"},
            ]:
                eventually(lambda h=headers: api.call("GET", "/metrics", None, h).status == 200)
                assert api.call("GET", "/metrics", None, headers).body == b"the sandbox's own"
            box.stop()
    assert scrape(front)("dsec_requests_total", route="port", code="2xx") == 4


def test_a_cluster_counts_each_error_once(cluster, gateway):
    parts = [growth(part) for part in (gateway, *cluster.nodes)]
    with Api(gateway) as api:
        api.call("GET", f"/v1/sandboxes/{cluster.nodes[0].name}{'0' * 24}")  # Relayed.
        api.call("GET", "/v1/sandboxes/nowhere")  # The gateway's own.
        api.call("POST", "/v1/sandboxes", {"image": "absent"})  # In the cluster's messages.
        api.call("POST", "/sandboxes", {"templateID": "absent"}, {"X-API-Key": gateway.api_key})
    assert sum(grown("dsec_errors_total", code="not_found") for grown in parts) == 4
    assert sum(grown("dsec_errors_total") for grown in parts) == 4


def test_a_gateway_shows_its_nodes_and_etcd(cluster, gateway):
    with gateway.client() as client:
        client.nodes.drain(cluster.nodes[0].name)
        figures = scrape(gateway)
        client.nodes.undrain(cluster.nodes[0].name)
    assert figures("dsec_nodes", state="ready") == figures("dsec_nodes", state="draining") == 1
    assert figures("dsec_etcd_up") == 1
    with cluster.etcd.members[0].killed():
        for part in (gateway, *cluster.nodes):
            eventually(lambda part=part: scrape(part)("dsec_etcd_up") == 0, 30)
    cluster.settle()
    eventually(lambda: scrape(gateway)("dsec_etcd_up") == 1, 30)
