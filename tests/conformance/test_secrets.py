"""Secrets reach commands, and no file, log or listing."""

import os
import secrets

import pytest

import dsec
from harness import output


def holders(folder, value):
    """The files in which `value` occurs. Skips holes, because the disk pool is vast and sparse."""
    found = []
    for path in folder.rglob("*"):
        if path.is_symlink() or not path.is_file():
            continue
        with path.open("rb", buffering=0) as file:
            end = 0
            while True:
                try:
                    start = os.lseek(file.fileno(), end, os.SEEK_DATA)
                except OSError:  # Only a hole is left.
                    break
                end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
                if value.encode() in os.pread(file.fileno(), end - start, start):
                    found.append(path.name)
    return found


def test_secrets_reach_every_kind_of_command(create, busybox):
    box = create(busybox, secrets={"TOKEN": "a b$'"}, start="echo $TOKEN", ready='test "$TOKEN"')
    results = [
        box.exec(["sh", "-c", "echo $TOKEN"], user="nobody"),
        box.shell().run("echo $TOKEN"),
        box.spawn("echo $TOKEN").wait(),
        box.process("start").wait(),
    ]
    assert [result.stdout for result in results] == ["a b$'\n"] * 4


def test_a_secret_is_stored_nowhere_even_when_printed(private_server):
    server = private_server('[server]\nlog_level = "debug"')
    secret, public = secrets.token_hex(16), secrets.token_hex(16)
    with server.client() as client:
        box = client.create("busybox", secrets={"TOKEN": secret}, labels={"public": public})
        assert secret in output(box, "env; echo $TOKEN >&2")
        box.shell().run("echo $TOKEN")
        box.spawn(f"echo {secret} $TOKEN", pty=True).wait()
        box.exec(["echo", secret], env={"COPY": secret}, stdin=secret)
        assert box.info().secret_names == ["TOKEN"]
        assert secret not in repr([box.info(), box.processes(), client.list()[0].info()])

        with pytest.raises(dsec.NotReadyError) as caught:
            client.create("busybox", secrets={"T": secret}, start="echo $T; false", ready="false")
        assert secret not in str(caught.value)
        with pytest.raises(dsec.InvalidArgumentError) as caught:
            client.create("busybox", secrets={"T": secret + "\0"})
        assert secret not in str(caught.value)

        server.restart()
        assert output(box, "echo $TOKEN") == secret
        assert holders(server.folder, public), "the search finds nothing at all"
        assert holders(server.folder, secret) == []
        box.stop()
    server.stop()
    assert holders(server.folder, secret) == []
    assert holders(server.folder, server.api_key.removeprefix("dsec_")) == ["admin.key"]


def test_a_secret_in_the_name_of_a_reward_is_masked(private_server):
    server = private_server()
    value = secrets.token_hex(16)
    box = server.client().create("busybox", secrets={"TOKEN": value})
    verdict = box.verify(None, """echo "{\\"$TOKEN\\": 1}" >/logs/verifier/reward.json""")
    assert verdict.rewards == {"*" * len(value): 1}
    assert not holders(server.data_dir / "journals", value)
