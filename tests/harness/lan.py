"""Places for a cluster's parts: loopback, or network namespaces on a bridge with no route out."""

import contextlib
import os
import socket

from .namespaces import OWN, entering, ip

_NOBODY = "02:00:00:00:00:00"


def free_port(address):
    with socket.create_server((address, 0)) as probe:
        return probe.getsockname()[1]


class Host:
    """Without a namespace, it is an address of the caller's own."""

    def __init__(self, address, namespace=None, number=None):
        self.address, self.namespace, self.number = address, namespace, number

    def entered(self):
        """What this thread starts or opens in the block is on this host."""
        return entering(self.namespace) if self.namespace else contextlib.nullcontext()

    def free_port(self):
        with self.entered():
            return free_port(self.address)


class Loopback(contextlib.nullcontext):
    def __enter__(self):
        return self

    def add_host(self):
        """Connections start from 127.0.0.1, so none takes this one's port during a restart."""
        return Host("127.{}.{}.{}".format(*(1 + byte % 254 for byte in os.urandom(3))))


class Lan:
    """While it is entered, this thread and those that it starts reach its hosts and no others."""

    def __init__(self):
        self._hosts = []
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        with self._stack as stack:
            stack.enter_context(entering(None))
            ip(
                "link set lo up",
                # Left to itself, a bridge changes its address as its ports come and go.
                "link add hub address 02:00:00:00:00:01 type bridge",
                "address add 203.0.113.1/24 dev hub",
                "link set hub up",
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def add_host(self):
        number = 10 + len(self._hosts)
        with entering(None):
            namespace = self._stack.enter_context(open(OWN))  # noqa: SIM115
        host = Host(f"203.0.113.{number}", namespace, number)
        there = f"/proc/{os.getpid()}/fd/{namespace.fileno()}"
        ip(
            f"link add port{number} type veth peer name wire netns {there}",
            f"link set port{number} master hub up",
        )
        with host.entered():
            ip("link set lo up", f"address add {host.address}/24 dev wire", "link set wire up")
        self._hosts.append(host)
        return host

    @contextlib.contextmanager
    def cut_off(self, host):
        """From everything, the test included."""
        ip(f"link set port{host.number} nomaster")
        try:
            yield
        finally:
            ip(f"link set port{host.number} master hub")

    @contextlib.contextmanager
    def cut_between(self, one, others):
        """Packets go to a hardware address that nobody has, so they vanish without an error."""

        def each_way(line):
            for other in others:
                for here, there in ((one, other), (other, one)):
                    with here.entered():
                        ip(line.format(there.address))

        each_way(f"neighbour replace {{}} lladdr {_NOBODY} dev wire nud permanent")
        try:
            yield
        finally:
            each_way("neighbour delete {} dev wire")
