"""Here `client`, and so `create`, lead to a cluster."""

import contextlib
import secrets

import pytest

from harness import BASE_TAR
from harness.cluster import Cluster


def _with_busybox(cluster, archive):
    if cluster.nodes:
        with cluster.client() as client:
            client.images.import_(archive, "busybox")
    return cluster


@pytest.fixture(scope="package")
def cluster(busybox_archive):
    """Shared, so no test may harm a part or count on being alone. Its etcd demands TLS."""
    with Cluster(nodes=3, gateways=2, tls=True) as running:
        yield _with_busybox(running, busybox_archive)


@pytest.fixture(scope="package")
def doors(cluster):
    """A client of each gateway alone."""
    with cluster.gateways[0].client() as first, cluster.gateways[1].client() as second:
        yield first, second


@pytest.fixture(scope="package")
def client(doors):
    return doors[0]


@pytest.fixture(scope="package")
def other(doors):
    return doors[1]


@pytest.fixture(scope="package")
def busybox(cluster):
    return "busybox"


@pytest.fixture(scope="package")
def base(client):
    client.images.import_(BASE_TAR, "base")
    return "base"


@pytest.fixture
def name():
    return f"test-{secrets.token_hex(4)}"


@pytest.fixture
def job(client, name):
    handle = client.job(name)
    yield handle
    handle.stop()


@pytest.fixture
def spread(cluster, client, job):
    """A sandbox of the job on each node."""
    return [client.create("busybox", job=job.name, node_labels=n.labels) for n in cluster.nodes]


@pytest.fixture
def private_cluster(busybox_archive):
    """Starts clusters that end with the test. One with nodes has the image "busybox"."""
    with contextlib.ExitStack() as stack:

        def start(*counts, **options):
            return _with_busybox(stack.enter_context(Cluster(*counts, **options)), busybox_archive)

        yield start


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        for value in getattr(item, "funcargs", {}).values():
            if isinstance(value, Cluster) and report.when == "call":
                report.sections.append(("The cluster's logs", value.logs()))
