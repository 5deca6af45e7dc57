"""Runs a real kube-apiserver on loopback. It has no kubelet and no controller, so no pod starts."""

import contextlib
import http.client
import json
import secrets
import subprocess

import pytest

from .authority import Authority
from .etcd import Etcd
from .lan import free_port
from .server import ROOT
from .timing import eventually, scaled

TOOLS = ROOT / "build/tools"


def tool(name):
    if not (TOOLS / name).exists():
        pytest.skip(f"there is no {name}: install micromamba, and run scripts/tools.sh")
    return TOOLS / name


def helm(folder, *arguments, values=()):
    """It knows only the cluster that `folder` has a kubeconfig for, if any."""
    (folder / "values.json").write_text(json.dumps(dict(values)))
    return subprocess.run(
        [tool("helm"), *arguments, "--values", folder / "values.json"],
        env={"HOME": folder, "KUBECONFIG": folder / "kubeconfig"},
        capture_output=True,
        text=True,
        timeout=scaled(120),
        check=False,
    )


class ApiServer:
    """Keeps its files, and a kubeconfig, in `folder`. Use it in a `with` block."""

    def __init__(self, folder):
        self.folder = folder
        self._authority, self._token = Authority(folder), secrets.token_hex(16)
        self._port = free_port("127.0.0.1")
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        program, log_file = tool("kube-apiserver"), self.folder / "apiserver.log"
        with self._stack as stack, log_file.open("wb") as log:
            flags = self._flags(stack.enter_context(Etcd()))
            process = stack.enter_context(
                subprocess.Popen([program, *flags], stdout=log, stderr=log)
            )
            stack.callback(process.kill)

            def ready():
                assert process.poll() is None, f"it ended:\n{log_file.read_text()[-3000:]}"
                with contextlib.suppress(OSError):
                    return self._request("GET", "/readyz")[0] == 200
                return False

            eventually(ready, 120, "kube-apiserver to be ready")
            self._write_kubeconfig()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def get(self, path):
        status, answer = self._request("GET", path)
        assert status == 200, answer
        return json.loads(answer)

    def create(self, path, manifest):
        """Returns why it was refused, or None."""
        status, answer = self._request("POST", f"{path}?fieldValidation=Strict", manifest)
        return None if status == 201 else json.loads(answer)["message"]

    def _request(self, method, path, manifest=None):
        context = self._authority.trust()
        connection = http.client.HTTPSConnection("127.0.0.1", self._port, context=context)
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        with contextlib.closing(connection):
            connection.request(method, path, manifest and json.dumps(manifest), headers)
            response = connection.getresponse()
            return response.status, response.read()

    def _flags(self, etcd):
        certificate, key = self._authority.issue("apiserver", "127.0.0.1")
        (self.folder / "tokens").write_text(f"{self._token},admin,admin,system:masters\n")
        flags = {
            "etcd-servers": etcd.urls[0],
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self._port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
            "token-auth-file": self.folder / "tokens",
            "service-account-issuer": "https://example.org",
            "service-account-key-file": certificate,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "192.0.2.0/24",
            "allow-privileged": "true",
            # No controller makes the default service accounts.
            "disable-admission-plugins": "ServiceAccount",
        }
        return [f"--{name}={value}" for name, value in flags.items()]

    def _write_kubeconfig(self):
        cluster = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority": str(self._authority.certificate),
        }
        kubeconfig = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "kubeconfig").write_text(json.dumps(kubeconfig))
