"""One `dsec serve` and one cluster, which a real Prometheus scrapes as the manual says."""

import json
import re
import secrets
import shutil

import pytest

from harness import ROOT, Server
from harness.cluster import Cluster, toml
from harness.prometheus import prometheus

SETTINGS = {
    "call.image": "busybox",
    "languages.sh.file": "main.sh",
    "languages.sh.run": ["sh", "main.sh"],
    "node.max_stall_share": 1,
    "node.spare_cells": 2,
    "sandbox.memory_mb": 128,
}


@pytest.fixture(scope="package")
def token_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("prometheus") / "metrics.token"
    file.write_text(secrets.token_hex(32) + "\n")
    return file


@pytest.fixture(scope="package")
def alone(token_file, busybox_archive):
    with Server(toml(SETTINGS | {"server.metrics_token_file": token_file})) as server:
        with server.client() as client:
            client.images.import_(busybox_archive, "busybox")
        server.token = token_file.read_text().strip()
        yield server


@pytest.fixture(scope="package")
def cluster(token_file, busybox_archive):
    """Each node has room for two sandboxes, and refuses a third at once."""
    own = {"server.metrics_token_file": token_file, "node.max_sandboxes": 2}
    own["node.create_queue_timeout"] = 0
    with Cluster(nodes=2, gateways=1, settings=SETTINGS | own) as running:
        with running.client() as client:
            client.images.import_(busybox_archive, "busybox")
        for part in (*running.gateways, *running.nodes):
            part.token = token_file.read_text().strip()
        yield running


@pytest.fixture(scope="package")
def gateway(cluster):
    return cluster.gateways[0]


# It looks for its targets only after five seconds, which pass during other tests.
@pytest.fixture(scope="package")
def query(token_file, alone, cluster):
    targets = [p.url.removeprefix("http://") for p in (alone, *cluster.gateways, *cluster.nodes)]
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/monitoring.md").read_text(), re.DOTALL)
    config = token_file.with_name("prometheus.yml")
    config.write_text(
        "global: {scrape_interval: 1s}\n"
        + re.sub(r"targets: .*", f"targets: {json.dumps(targets)}", example[1])
    )
    shutil.copy(ROOT / "deploy/prometheus/alerts.yml", config.parent)
    with prometheus(config) as ask:
        yield ask
