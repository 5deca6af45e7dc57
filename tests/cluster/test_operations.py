"""The procedures of docs/operations.md: moving from `dsec serve`, new keys, and backups."""

import contextlib
import secrets
import shutil
import signal
import subprocess

import pytest

import dsec
from harness import BASE_TAR, BINARY, Server, eventually, output, scaled
from harness.cluster import toml


def migrate(server, cluster):
    settings = server.folder / "node.toml"
    settings.write_text(toml(cluster.settings | {"store.location": cluster.store}))
    command = [BINARY, "migrate", "--data-dir", server.data_dir, "--config", settings]
    return subprocess.run(command, capture_output=True, text=True, timeout=scaled(60), check=False)


def test_keys_images_functions_and_live_sandboxes_come_along(private_cluster, busybox_archive):
    cluster = private_cluster(0, 0)
    with Server() as old, old.client() as client:
        client.images.import_(BASE_TAR, "base")
        client.functions.register("double:v1", "def f(a): return 2 * a", entry="f")
        client.projects.create("team", sandboxes=2)
        key, revoked = (client.keys.create(name, project="team").key for name in ("ann", "bob"))
        client.keys.revoke("bob", project="team")
        with dsec.Client(old.url, key) as ann:
            ann.images.import_(busybox_archive, "busybox")
            box = ann.create("busybox")
            box.shell(op_id="shell").run("word=kept")
        history = client.audit()

        assert migrate(old, cluster).returncode != 0, "the server is still running"
        old.stop(signal.SIGTERM)
        shutil.copytree(old.data_dir / "store", cluster.store)
        done = migrate(old, cluster)
        assert done.returncode == 0, done.stderr

        cluster.api_key = old.api_key
        gateway, heir = cluster.add_gateway(), cluster.new_node({"node.first_uid": 1 << 29})
        assert not (gateway.data_dir / "admin.key").exists()
        heir.data_dir = old.data_dir
        try:
            cluster.join(heir)
            fresh = cluster.add_node()
            with dsec.Client(gateway.url, key, retry_for=scaled(20)) as ann:
                assert ann.get(box.id).shell(op_id="shell").run("echo $word").stdout == "kept\n"
                assert output(ann.create("busybox", node_labels=fresh.labels), "echo new") == "new"
                with pytest.raises(dsec.QuotaExceededError):
                    ann.create("busybox")
            assert gateway.request("GET", "/v1/me", key=revoked)[0] == 401
            with gateway.client() as admin:
                assert admin.functions.call("double:v1", {"a": 21}).value == 42
                assert admin.audit()[: len(history)] == history
        finally:
            if heir.process:
                heir.stop()


def test_a_cluster_is_not_overwritten(private_cluster):
    cluster = private_cluster(0, 1)
    before = cluster.etcd.entries()
    with Server() as old:
        old.stop()
        done = migrate(old, cluster)
    assert done.returncode != 0
    assert "cluster" in done.stderr
    assert cluster.etcd.entries() == before


def test_a_lost_admin_key_is_replaced_from_a_file(private_cluster, tmp_path):
    cluster, new = private_cluster(0, 1), f"dsec_{secrets.token_hex(16)}"
    (tmp_path / "key").write_text(new + "\n")
    gateway = cluster.new_gateway({"cluster.admin_key_file": tmp_path / "key"}).start()
    assert gateway.api("GET", "me", key=new)["name"] == "admin"
    assert gateway.request("GET", "/v1/me")[0] == 401
    assert cluster.gateways[0].api("GET", "me", key=new)["name"] == "admin"


@pytest.mark.slow
def test_etcd_is_restored_from_a_backup_beneath_running_sandboxes(private_cluster, tmp_path):
    cluster = private_cluster(1, 1)
    (member,), (node,) = cluster.etcd.members, cluster.nodes
    with cluster.client(retry_for=scaled(60)) as client:
        early = client.keys.create("early").key
        with member.killed():
            shutil.copytree(member.data_dir, tmp_path / "backup")
        late, box = client.keys.create("late").key, client.create("busybox")
        with member.killed():
            shutil.rmtree(member.data_dir)
            shutil.copytree(tmp_path / "backup", member.data_dir)
        cluster.etcd.wait()
        for part in (*cluster.gateways, node):
            part.restart(signal.SIGTERM)
        cluster.settle()
        assert output(box, "echo alive") == "alive"
        assert client.create("busybox").node == node.name
    gateway = cluster.gateways[0]
    assert [gateway.request("GET", "/v1/me", key=key)[0] for key in (early, late)] == [200, 401]


def test_the_secret_is_changed_beneath_running_sandboxes(private_cluster):
    cluster = private_cluster(1, 1)
    with cluster.client() as client:
        box = client.create("busybox")
        cluster.settings["cluster.secret_file"].write_text(secrets.token_hex(32))
        for part in (*cluster.nodes, *cluster.gateways):
            part.restart(signal.SIGTERM)
        assert output(box, "echo alive") == "alive"


def test_the_store_is_restored_from_a_copy(private_cluster, tmp_path):
    cluster = private_cluster(1, 1)
    shutil.copytree(cluster.store, tmp_path / "backup")
    with cluster.nodes[0].killed():
        shutil.rmtree(cluster.store)
        shutil.copytree(tmp_path / "backup", cluster.store)
    fresh = cluster.add_node()
    with cluster.client() as client:
        assert client.images.check().damage == []
        assert output(client.create("busybox", node_labels=fresh.labels), "echo read") == "read"


@pytest.mark.slow
def test_nodes_compact_the_history_that_their_reports_leave(private_cluster):
    cluster = private_cluster(1, 1, settings={"cluster.lease_ttl": 2})

    def has_lost_its_start():
        try:
            cluster.etcd.members[0].call("kv/range", key="YQ==", revision=2)
        except ConnectionError as error:
            return "compacted" in str(error)
        return False

    assert not has_lost_its_start()
    eventually(has_lost_its_start, 90, "etcd to be compacted")


def test_a_restarted_node_needs_no_other_for_the_creates_that_it_owns(private_cluster):
    cluster = private_cluster(2, 1)
    first, second = cluster.nodes
    with cluster.client(retry_for=0) as client:
        client.create_many(16, "busybox", memory_mb=32)  # Both have gathered their claims.
        second.kill()
        first.restart()
        cluster.wait_for(first, "ready")
        made = 0
        for _ in range(24):
            with contextlib.suppress(dsec.UnavailableError):
                made += client.create("busybox", memory_mb=32).node == first.name
        assert 0 < made < 24
