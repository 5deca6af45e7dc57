"""Runs a real cluster on this machine: etcd, gateways, and nodes that share one store folder.

Settings are dictionaries with dotted keys, such as {"node.max_sandboxes": 5}.
"""

import contextlib
import http.client
import json
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import dsec

from .etcd import Etcd
from .lan import Lan, Loopback
from .parts import Part
from .server import BINARY, ExternalServer, Server
from .timing import eventually, scaled

_FIRST_UID = 1 << 29
_UIDS_OF_A_NODE = 1 << 26  # For 1,024 sandboxes.


def toml(settings):
    return "".join(f"{key} = {json.dumps(value, default=str)}\n" for key, value in settings.items())


class _Role(Server, Part):
    """A `Server` that runs another command, at an address that stays its own."""

    command = None

    def __init__(self, cluster, settings):
        self.settings = {**cluster.settings, **settings}
        super().__init__(toml(self.settings))
        self.cluster, self.lan = cluster, cluster.lan
        self.host = self.lan.add_host()
        self.address = f"{self.host.address}:{self.host.free_port()}"
        self.binary = BINARY

    def change(self, settings):
        """For its next start."""
        self.settings.update(settings)
        self.configure(toml(self.settings))

    def launch(self):
        assert self.process is None, f"the {self.command} is already running"
        (self.data_dir / "url").unlink(missing_ok=True)
        flags = ["--data-dir", self.data_dir, "--listen", self.address]
        command = [*self.wrapper, self.binary, self.command, *flags, "--config", self.settings_file]
        with self.log_file.open("ab") as log, self.host.entered():
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def announced(self):
        """The URL that it has written, if any."""
        with contextlib.suppress(FileNotFoundError):
            return (self.data_dir / "url").read_text().strip()
        return None

    def wait(self):
        def listening():
            assert self.process.poll() is None, f"the {self.command} ended:\n{self.log()[-4000:]}"
            return self.announced()

        self.url = eventually(listening, 60, f"the {self.command} to listen")
        return self

    def start(self):
        self.launch()
        return self.wait()

    def request(self, method, path, body=None, key=None):
        """One request in plain HTTP, without retries. Returns the status and the body."""
        key = self.cluster.api_key if key is None else key
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        connection = http.client.HTTPConnection(self.address, timeout=scaled(60))
        with contextlib.closing(connection):
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read()

    def reset(self):
        if (self.data_dir / "lock").exists():
            super().reset()

    def refusal(self):
        """Starts one that must end with an error, and returns its log."""
        self.launch()
        eventually(lambda: self.process.poll() is not None, 30, f"the {self.command} to end")
        process, self.process = self.process, None
        assert process.returncode > 0, f"it ended with {process.returncode}:\n{self.log()}"
        return self.log()


class Gateway(_Role):
    command = "gateway"

    def wait(self):
        super().wait()
        with contextlib.suppress(FileNotFoundError):
            self.cluster.api_key = (self.data_dir / "admin.key").read_text().strip()
        self.api_key = self.cluster.api_key
        return self

    def api(self, method, path, body=None, key=None):
        """A request beneath /v1, answered in JSON. An error is raised."""
        status, answer = self.request(method, f"/v1/{path}", body, key)
        if status >= 400:
            raise dsec.errors.from_wire(json.loads(answer)["error"])
        return json.loads(answer or "null")

    def record_of(self, node):
        """What this gateway knows of a node: nothing, until it has joined."""
        nodes = self.api("GET", "nodes")["nodes"]
        return next((one for one in nodes if node.labels.items() <= one["labels"].items()), {})

    def state_of(self, node):
        with contextlib.suppress(dsec.UnavailableError):
            return self.record_of(node).get("state")
        return None


class Node(_Role):
    """Pass its `labels` as `node_labels` to put a sandbox on it."""

    command = "node"

    def __init__(self, cluster, number, settings, labels):
        self.labels = {"number": str(number)}
        self.name = None
        own = {
            "cluster.labels": [f"{key}={value}" for key, value in (self.labels | labels).items()],
            "store.location": cluster.store,
            "node.first_uid": _FIRST_UID + (number + 1) * _UIDS_OF_A_NODE,
        }
        super().__init__(cluster, own | settings)


class Cluster(ExternalServer):
    """Its clients know every gateway. Use it in a `with` block.

    With `isolated`, each part has a network namespace and can be cut off; see `Lan`.
    """

    def __init__(self, nodes=2, gateways=2, members=1, *, settings=(), tls=False, isolated=False):
        super().__init__(url=None, api_key=None)
        self.lan = Lan() if isolated else Loopback()
        self.nodes, self.gateways = [], []
        self.settings = {
            "cluster.lease_ttl": int(scaled(10)),
            "cluster.lost_after": scaled(120),
            # Other work on this machine must not turn the tests' short timeouts into stalls.
            "node.max_stall_share": 1,
            "node.max_sandboxes": 1000,
            "node.spare_cells": 2,
            **dict(settings),
        }
        self._plan = nodes, gateways, members, tls
        self._stack = contextlib.ExitStack()
        self._nodes_made = 0

    def __enter__(self):
        nodes, gateways, members, tls = self._plan
        with self._stack as stack:
            self.folder = Path(tempfile.mkdtemp(prefix="dsec-cluster-"))
            stack.callback(shutil.rmtree, self.folder)
            self.store, self.secret = self.folder / "store", secrets.token_hex(32)
            (self.folder / "secret").write_text(self.secret + "\n")
            stack.enter_context(self.lan)
            self.etcd = stack.enter_context(Etcd(members, tls=tls, lan=self.lan))
            self.settings |= {"cluster.secret_file": self.folder / "secret", **self.etcd.settings}
            for _ in range(gateways):
                self.add_gateway()
            self.join(*(self.new_node() for _ in range(nodes)))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def new_gateway(self, settings=()):
        """One that is not started. It ends with the cluster."""
        return self._keep(Gateway(self, dict(settings)))

    def new_node(self, settings=(), labels=()):
        """One that is not started. It ends with the cluster."""
        self._nodes_made += 1
        return self._keep(Node(self, self._nodes_made - 1, dict(settings), dict(labels)))

    def add_gateway(self, settings=()):
        self.gateways.append(self.new_gateway(settings).start())
        self.url = ",".join(gateway.url for gateway in self.gateways)
        return self.gateways[-1]

    def add_node(self, settings=(), labels=()):
        return self.join(self.new_node(settings, labels))[0]

    def join(self, *nodes):
        """Starts the nodes side by side, and waits until every gateway can use them."""
        for node in nodes:
            node.launch()
        for node in nodes:
            self.nodes.append(node.wait())
        for node in nodes:
            self.wait_for(node, "ready")
            node.name = self.gateways[0].record_of(node)["name"]
        return nodes

    def wait_for(self, node, state, gateways=None):
        for gateway in gateways or self.gateways:
            with contextlib.suppress(AssertionError):
                eventually(lambda gateway=gateway: gateway.state_of(node) == state, 60)
                continue
            seen = gateway.request("GET", "/v1/nodes")
            raise AssertionError(f"{node.address} is not {state}: {seen}\n{self.logs(15)}")

    def settle(self):
        """Waits until all is well again after a fault."""
        self.etcd.wait()
        for node in self.nodes:
            self.wait_for(node, "ready")

    def guests(self):
        """How many sandboxes really run, by what the kernel says."""
        return sum(len(node.guest_pids()) for node in self.nodes)

    def logs(self, lines=40):
        """The end of each, for the report of a test that failed."""
        return "\n".join(
            "\n".join([f"== {part.command} at {part.address}", *part.log().splitlines()[-lines:]])
            for part in (*self.gateways, *self.nodes)
        )

    def _keep(self, part):
        self._stack.callback(part.close)
        return part
