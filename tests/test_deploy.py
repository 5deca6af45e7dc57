"""The systemd units and the Helm chart. Neither is run here by systemd or by a kubelet."""

import base64
import contextlib
import re
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest

import dsec
from harness import BINARY, ROOT, ExternalServer, Server, eventually, output, scaled
from harness.api import Api
from harness.authority import Authority
from harness.etcd import Etcd
from harness.kubernetes import ApiServer, helm
from harness.lan import Lan

CHART = ROOT / "deploy/helm/dsec"
REQUIRED = {
    "image": {"repository": "registry.example.org/dsec", "tag": "1"},
    "secret": "5" * 64,
    "adminKey": "dsec_" + "a" * 64,
    "etcd": {"urls": ["http://etcd.example.org:2379"]},
    "store": {"location": "/shared/dsec", "volume": {"persistentVolumeClaim": {"claimName": "a"}}},
}


def verify_unit(text, folder):
    """What systemd has against it."""
    if not shutil.which("systemd-analyze"):
        pytest.skip("there is no systemd-analyze: install the package systemd")
    unit = folder / "under-test.service"
    unit.write_text(text.replace("/usr/local/bin/dsec", str(BINARY)))
    command = ["systemd-analyze", "verify", "--recursive-errors=no", "--man=no", unit]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode, done.stderr


@pytest.mark.parametrize("role", ["node", "gateway"])
def test_systemd_and_dsec_understand_the_unit(role, tmp_path):
    text = (ROOT / f"deploy/dsec-{role}.service").read_text()
    assert verify_unit(text, tmp_path) == (0, "")
    assert "Restrat" in verify_unit(text.replace("Restart=", "Restrat="), tmp_path)[1]
    arguments = re.search(r"^ExecStart=\S+ (.*)", text, re.MULTILINE)[1].split()
    usage = subprocess.check_output([BINARY, role, "--help"], text=True)
    assert arguments[0] == role
    assert [flag for flag in arguments if flag.startswith("--") and flag not in usage] == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": {"tag": "1"}}, "set image.repository"),
        ({"etcd": {}}, "set etcd.urls"),
        ({"etcd": {"urls": "http://etcd.example.org:2379"}}, "set etcd.urls to a list"),
        ({"secret": "short"}, "set secret to at least 32"),
        ({"adminKey": "dsec_" + "A" * 64}, "set adminKey"),
        ({"existingSecret": "mine"}, "leave those empty"),
        ({"store": {}}, "set store.location"),
        ({"store": {"location": "/var/lib/dsec/store"}}, "beneath /shared"),
        ({"store": {"location": "/shared/dsec"}}, "set store.volume"),
        ({"store": {"location": "s3://bucket/dsec"}}, "set store.credentialsSecret"),
    ],
)
def test_the_chart_names_a_value_that_is_missing_or_wrong(change, message, tmp_path):
    done = helm(tmp_path, "template", CHART, values=REQUIRED | change)
    assert done.returncode != 0
    assert message in done.stderr


def test_the_chart_passes_lint(tmp_path):
    done = helm(tmp_path, "lint", "--strict", CHART, values=REQUIRED)
    assert done.returncode == 0, done.stdout + done.stderr


class Namespace:
    def __init__(self, api, standard="privileged"):
        self.api, self.name = api, f"test-{secrets.token_hex(4)}"
        metadata = {"name": self.name, "labels": {"pod-security.kubernetes.io/enforce": standard}}
        assert api.create("/api/v1/namespaces", {"metadata": metadata}) is None

    def helm(self, action, values, chart=CHART):
        return helm(self.api.folder, action, "dsec", chart, "--namespace", self.name, values=values)

    def install(self, values, action="install"):
        done = self.helm(action, values)
        assert done.returncode == 0, done.stderr

    def get(self, path, group="api/v1"):
        return self.api.get(f"/{group}/namespaces/{self.name}/{path}")

    def create(self, kind, name, **fields):
        path = f"/api/v1/namespaces/{self.name}/{kind}"
        return self.api.create(path, {"metadata": {"name": name}, **fields})

    def add_secret(self, name, files):
        assert self.create("secrets", name, stringData=files) is None

    def workload(self, role):
        kind = {"gateway": "deployments", "node": "daemonsets"}[role]
        return self.get(f"{kind}/dsec-{role}", "apis/apps/v1")["spec"]

    def pod(self, role):
        return self.workload(role)["template"]["spec"]

    def files(self, role):
        """What a kubelet would make of the pod's secrets: the text of each file, by its path."""
        pod, files = self.pod(role), {}
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        for mount in pod["containers"][0]["volumeMounts"]:
            if secret := volumes[mount["name"]].get("secret"):
                data = self.get(f"secrets/{secret['secretName']}")["data"]
                for item in secret.get("items") or [{"key": key, "path": key} for key in data]:
                    text = base64.b64decode(data[item["key"]]).decode()
                    files[f"{mount['mountPath']}/{item['path']}"] = text
        return files


@pytest.fixture(scope="module")
def lan():
    with Lan() as entered:
        yield entered


@pytest.fixture(scope="module")
def api(lan, tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kubernetes")) as running:
        yield running


@pytest.fixture
def namespace(api):
    return Namespace(api)


def test_the_chart_installs_and_an_upgrade_replaces_only_gateways(namespace):
    namespace.install(REQUIRED)
    gateway, node = (namespace.workload(role)["template"] for role in ("gateway", "node"))
    selector = namespace.get("services/dsec")["spec"]["selector"].items()
    assert selector <= gateway["metadata"]["labels"].items()
    assert not selector <= node["metadata"]["labels"].items()
    assert not any(REQUIRED["adminKey"] in text for text in namespace.files("node").values())

    namespace.install(REQUIRED | {"settings": {"sandbox": {"cpus": 2}}}, "upgrade")
    assert namespace.workload("gateway")["template"] != gateway
    # Whatever ends a node's container ends its sandboxes.
    assert namespace.workload("node")["updateStrategy"]["type"] == "OnDelete"
    assert "livenessProbe" not in node["spec"]["containers"][0]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("shareProcessNamespace", "shareProcesNamespace", "shareProcesNamespace"),
        ("{name: dev, mountPath", "{name: devices, mountPath", "Not found"),
    ],
)
def test_a_broken_manifest_is_refused(namespace, right, wrong, message, tmp_path):
    manifest = shutil.copytree(CHART, tmp_path / "chart") / "templates/node.yaml"
    manifest.write_text(manifest.read_text().replace(right, wrong))
    done = namespace.helm("install", REQUIRED, tmp_path / "chart")
    assert done.returncode != 0
    assert message in done.stderr


def test_only_nodes_need_privileges(api, namespace):
    namespace.install(REQUIRED)
    restricted = Namespace(api, "restricted")
    assert restricted.create("pods", "gateway", spec=namespace.pod("gateway")) is None
    assert "privileged" in restricted.create("pods", "node", spec=namespace.pod("node"))
    assert namespace.create("pods", "node", spec=namespace.pod("node")) is None


def test_a_bucket_and_a_secret_of_ones_own(namespace):
    store = {
        "location": "s3://images/dsec",
        "s3Endpoint": "https://s3.example.org",
        "s3Region": "north",
        "credentialsSecret": "s3",
    }
    namespace.add_secret("mine", {"secret": "6" * 64, "admin-key": "dsec_" + "b" * 64})
    own = {"secret": "", "adminKey": "", "existingSecret": "mine", "store": store}
    namespace.install(REQUIRED | own)
    files = namespace.files("node")
    assert files["/etc/dsec/secrets/secret"] == "6" * 64
    assert 'store.s3_endpoint = "https://s3.example.org"' in files["/etc/dsec/settings/node.toml"]
    assert namespace.pod("node")["containers"][0]["envFrom"] == [{"secretRef": {"name": "s3"}}]
    assert "envFrom" not in namespace.pod("gateway")["containers"][0]


class Container(Server):
    """Runs a pod's arguments with its files, as its user, in network and PID namespaces of its own.

    The paths that it mounts are moved beneath `folder`.
    """

    def __init__(self, namespace, role):
        super().__init__()
        pod = namespace.pod(role)
        self.data_dir = self.folder / "var/lib/dsec"
        for folder in (self.data_dir, self.folder / "shared"):
            folder.mkdir(parents=True)
        for path, text in namespace.files(role).items():
            Path(self._moved(path)).parent.mkdir(parents=True, exist_ok=True)
            Path(self._moved(path)).write_text(self._moved(text) if ".toml" in path else text)
        user = pod["securityContext"].get("runAsUser", 0)
        binary = shutil.copy(BINARY, self.folder)
        subprocess.run(["chown", "-R", f"{user}:{user}", self.folder], check=True)
        self.command = ["unshare", "--pid", "--mount-proc", "--kill-child", "setpriv"]
        self.command += [f"--reuid={user}", f"--regid={user}", "--clear-groups", "--pdeathsig=keep"]
        self.command += [binary, *map(self._moved, pod["containers"][0]["args"])]
        self.port = pod["containers"][0]["ports"][0]["containerPort"]

    def _moved(self, text):
        return re.sub(r"/(etc/dsec|var/lib/dsec|shared)\b", rf"{self.folder}/\1", text)

    def run_on(self, host):
        (self.data_dir / "url").unlink(missing_ok=True)
        with host.entered(), self.log_file.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)

        def listening():
            assert self.process.poll() is None, f"it ended:\n{self.log()[-4000:]}"
            return (self.data_dir / "url").exists()

        eventually(listening, 60, "the container to listen")

    def end(self):
        if self.process and self.process.poll() is None:
            children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
            self.kill()
            eventually(lambda: not any(map(is_running, children)), 60, "the container to end")

    def close(self):
        self.end()
        if (self.data_dir / "lock").exists():
            self.reset()
        shutil.rmtree(self.folder)


def is_running(pid):
    with contextlib.suppress(OSError):
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    return False


def tls_files(certificate, key):
    return {"tls.crt": certificate.read_text(), "tls.key": key.read_text()}


def test_the_pods_form_a_cluster_and_a_new_pod_reports_its_sandboxes_lost(
    lan, namespace, busybox_archive, tmp_path
):
    front, authority = lan.add_host(), Authority(tmp_path)
    with contextlib.ExitStack() as stack:
        etcd = stack.enter_context(Etcd(tls=True, lan=lan))
        trust = {"ca.crt": etcd.authority.certificate.read_text()}
        namespace.add_secret("etcd", trust | tls_files(*etcd.client_files))
        namespace.add_secret("tls", tls_files(*authority.issue("gateway", front.address)))
        namespace.add_secret("metrics", {"token": "7" * 64})
        more = {
            "metricsSecret": "metrics",
            "etcd": {"urls": etcd.urls, "tlsSecret": "etcd"},
            "tlsSecret": "tls",
            "node": {"labels": {"zone": "a", "rack": 7}},
            "settings": {
                "sandbox": {"memory_mb": 200, "cpus": 0.5},
                "node": {"first_uid": 600_000_000, "spare_cells": 0},
                "services": {"pip": {"hosts": ["pip.example.org:80"], "address": "192.0.2.1:80"}},
            },
        }
        namespace.install(REQUIRED | more)
        gateway, node = (Container(namespace, role) for role in ("gateway", "node"))
        stack.callback(gateway.close)
        stack.callback(node.close)
        gateway.run_on(front)
        host = lan.add_host()
        node.run_on(host)
        with Api(ExternalServer(f"http://{host.address}:{node.port}", "7" * 64)) as scraper:
            assert scraper.call("GET", "/metrics").status == 200

        url = f"https://{front.address}:{gateway.port}"
        options = {"retry_for": scaled(60), "ca_file": authority.certificate}
        client = stack.enter_context(dsec.Client(url, REQUIRED["adminKey"], **options))
        client.images.import_(busybox_archive, "busybox")
        first = client.create("busybox", node_labels={"zone": "a", "rack": "7"})
        assert output(first, "echo hello") == "hello"
        assert (first.info().memory_mb, first.info().cpus) == (200, 0.5)

        node.end()
        node.run_on(lan.add_host())
        with pytest.raises(dsec.SandboxLostError):
            first.exec("true")
        assert client.create("busybox").node == first.node
