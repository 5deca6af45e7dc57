"""What dsec lacks is refused by name, and changes nothing."""

import pytest

import e2b
from e2b import Sandbox

pytestmark = pytest.mark.newest

TOKEN = {"audience": "example.org", "token_type": "JWT-SVID"}
EGRESS = {
    "denyOut": {"deny_out": ["203.0.113.0/24"]},
    "rules": {"rules": {"example.org": [{"transform": {"headers": {"A": "b"}}}]}},
    "egressProxy": {"egress_proxy": {"address": "proxy.example.org:1080"}},
    "dnsServers": {"dns_servers": ["203.0.113.53"]},
}
AT_CREATE = {
    "mcp": {"template": "base", "mcp": {"fetch": {}}},
    "iam": {"iam": {"tokens": {"name": TOKEN}}},
    "volumeMounts": {"volume_mounts": {"/data": "name"}},
    "pausedRetention": {"lifecycle": {"on_timeout": "pause", "paused_retention": 3600}},
    "autoPauseMemory": {"lifecycle": {"on_timeout": {"action": "pause", "mode": "filesystem"}}},
    "httpsPorts": {"network": {"https_ports": [8443]}},
    "exposeLocalhostPorts": {"network": {"expose_localhost_ports": False}},
    **{name: {"network": network} for name, network in EGRESS.items()},
}


@pytest.mark.parametrize("name", AT_CREATE)
def test_at_create(spawn, mark, name):
    with pytest.raises(e2b.SandboxException, match=f"400: .*{name}"):
        spawn(metadata=mark, **AT_CREATE[name])
    assert Sandbox.list(e2b.SandboxQuery(mark)).next_items() == []


def test_the_default_template_of_mcp_is_not_what_is_blamed(spawn):
    with pytest.raises(e2b.SandboxException, match=r"400: .*mcp"):
        spawn(mcp={"fetch": {}})


def test_in_a_network_update(sandbox):
    for name, network in EGRESS.items():
        with pytest.raises(e2b.SandboxException, match=f"400: .*{name}"):
            sandbox.update_network(network)


def test_pauses_and_snapshots(sandbox):
    with pytest.raises(e2b.SandboxException, match="memory"):
        sandbox.pause(mode="filesystem")
    with pytest.raises(e2b.SandboxException, match="memory"):
        sandbox.create_snapshot(mode="full")
    with pytest.raises(e2b.SandboxException, match=r"(?i)retention"):
        sandbox.set_paused_retention(3600)
    assert sandbox.is_running()

    sandbox.pause()
    for how, name in (
        ("reboot", "memory"),
        ({"memory_mb": 4096}, "memoryMB"),
        ({"cpu_count": 4}, "cpuCount"),
    ):
        with pytest.raises(e2b.SandboxException, match=name):
            sandbox.connect(on_resume=how)
    assert sandbox.get_info().state == e2b.SandboxState.PAUSED


def test_volumes_and_secrets():
    for name, calls in {
        "volumes": [
            lambda: e2b.Volume.create("name"),
            lambda: e2b.Volume.connect("id"),
            lambda: e2b.Volume.get_info("id"),
            lambda: e2b.Volume.destroy("id"),
            e2b.Volume.list,
        ],
        "secrets": [
            lambda: e2b.Secret.create("name", "value"),
            lambda: e2b.Secret.update("name", "value"),
            lambda: e2b.Secret.get_info("name"),
            lambda: e2b.Secret.exists("name"),
            lambda: e2b.Secret.destroy("name"),
            lambda: e2b.Secret.list().next_items(),
        ],
    }.items():
        for call in calls:
            with pytest.raises(Exception, match=f"(?i)(400|501): .*{name}"):
                call()


def test_the_client_itself_refuses_what_needs_a_later_envd(sandbox):
    with pytest.raises(e2b.TemplateException, match="metadata"):
        sandbox.files.write("/tmp/file", "text", metadata={"a": "b"})
    for option in ("include_entry", "allow_network_mounts"):
        with pytest.raises(e2b.TemplateException):
            sandbox.files.watch_dir("/tmp", **{option: True})


def test_there_is_no_mcp_gateway(sandbox):
    assert sandbox.get_host(50005) in sandbox.get_mcp_url()
    with pytest.raises(e2b.FileNotFoundException):
        sandbox.get_mcp_token()
