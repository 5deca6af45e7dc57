"""Runs Debian's etcd, with one member or several."""

import base64
import contextlib
import http.client
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from .authority import Authority
from .lan import Loopback
from .parts import Part
from .server import ROOT
from .timing import eventually, scaled

PROGRAM = ROOT / "build/tools/etcd"


def _encoded(data):
    return base64.b64encode(data).decode()


class Member(Part):
    def __init__(self, etcd, name):
        self.etcd, self.name, self.lan = etcd, name, etcd.lan
        self.host = self.lan.add_host()
        self.port = peer_port = self.host.free_port()
        while peer_port == self.port:
            peer_port = self.host.free_port()
        self.url = f"{'https' if etcd.authority else 'http'}://{self.host.address}:{self.port}"
        self.peer_url = f"http://{self.host.address}:{peer_port}"
        self.data_dir = etcd.folder / name
        self.log_file = etcd.folder / f"{name}.log"
        self.process = None

    def start(self):
        """Does not wait, since a member answers only once most have started."""
        assert self.process is None, "the member is already running"
        flags = {
            "name": self.name,
            "data-dir": self.data_dir,
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": self.peer_url,
            "initial-advertise-peer-urls": self.peer_url,
            "initial-cluster": ",".join(f"{m.name}={m.peer_url}" for m in self.etcd.members),
            # Otherwise a member that returns unseats the leader.
            "pre-vote": "true",
            # No test cuts the power, and other work on this disk must not end leases.
            "unsafe-no-fsync": "true",
        }
        if authority := self.etcd.authority:
            flags["cert-file"], flags["key-file"] = authority.issue(self.name, self.host.address)
            flags |= {"client-cert-auth": "true", "trusted-ca-file": authority.certificate}
        command = [PROGRAM, *(f"--{name}={value}" for name, value in flags.items())]
        with self.log_file.open("ab") as log, self.host.entered():
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def kill(self):
        process, self.process = self.process, None
        process.kill()
        process.wait()

    def call(self, path, **fields):
        place = {"host": self.host.address, "port": self.port, "timeout": scaled(5)}
        if self.etcd.authority:
            context = self.etcd.authority.trust()
            context.load_cert_chain(*self.etcd.client_files)
            connection = http.client.HTTPSConnection(**place, context=context)
        else:
            connection = http.client.HTTPConnection(**place)
        with contextlib.closing(connection):
            connection.request("POST", f"/v3/{path}", json.dumps(fields))
            response = connection.getresponse()
            if response.status != 200:
                raise ConnectionError(f"etcd answered {response.status}: {response.read()}")
            return json.load(response)

    def answers(self):
        assert self.process.poll() is None, f"etcd ended:\n{self.log_file.read_text()[-3000:]}"
        with contextlib.suppress(OSError, http.client.HTTPException):
            return self.call("kv/range", key=_encoded(b"health"))
        return None


class Etcd:
    """With `tls` it demands a client's certificate. Use it in a `with` block."""

    def __init__(self, members=1, *, tls=False, lan=None):
        assert PROGRAM.exists(), "there is no etcd: run scripts/tools.sh"
        self.lan = lan or Loopback()
        self.folder = Path(tempfile.mkdtemp(prefix="dsec-etcd-"))
        self.authority = Authority(self.folder) if tls else None
        self.client_files = self.authority.issue("client") if tls else None
        self.members = [Member(self, f"member{number}") for number in range(members)]
        self.urls = [member.url for member in self.members]

    def __enter__(self):
        try:
            for member in self.members:
                member.start()
            self.wait()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for member in self.members:
            if member.process:
                member.kill()
        shutil.rmtree(self.folder)

    @property
    def settings(self):
        """What dsec needs to reach it."""
        settings = {"cluster.etcd": self.urls}
        if self.authority:
            settings["cluster.etcd_ca"] = self.authority.certificate
            settings["cluster.etcd_cert"], settings["cluster.etcd_key"] = self.client_files
        return settings

    def wait(self):
        for member in self.members:
            eventually(member.answers, 60, f"etcd's {member.name} to answer")

    def leader(self):
        def find():
            statuses = {member: member.call("maintenance/status") for member in self.members}
            return [m for m, s in statuses.items() if s.get("leader") == s["header"]["member_id"]]

        return eventually(find, 30, "etcd to have a leader")[0]

    def entries(self):
        """Every key, with its value."""
        found = self.members[0].call("kv/range", key=_encoded(b"\0"), range_end=_encoded(b"\0"))
        return {
            base64.b64decode(entry["key"]): base64.b64decode(entry.get("value", ""))
            for entry in found.get("kvs", [])
        }

    def revision(self):
        """It grows by one with each write."""
        return int(self.members[0].call("kv/range", key=_encoded(b"health"))["header"]["revision"])
