"""Registered functions: their versions, their values and the cache of pure ones."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness.api import Api, error_of
from harness.languages import COMPILED

pytest_plugins = ["harness.clients"]
pytestmark = pytest.mark.usefixtures("base")
ECHO = "def f(*args, **kwargs):\n    print('noise')\n    return [args, kwargs]"
RANDOM = (
    "import os\ndef f(**kwargs):\n    assert 'fail' not in kwargs\n    return os.urandom(8).hex()"
)


@pytest.fixture
def name():
    return f"tools/{secrets.token_hex(4)}:v1"


def test_a_tour(either, name):
    functions = either.functions
    function = functions.register(name, ECHO, entry="f", timeout=30.1)
    assert (
        function == functions.get(name) == functions.register(name, ECHO, entry="f", timeout=30.1)
    )
    assert function in functions.list()
    with pytest.raises(dsec.ConflictError, match="never changes"):
        functions.register(name, ECHO, entry="f", timeout=30)

    answer = functions.call(name, {"b": 1, "a": None})
    assert (answer.ok, answer.cached, answer.result.stdout) == (True, False, "noise\n")
    assert list(answer.value[1].items()) == [("b", 1), ("a", None)]
    for arguments, args in [(None, []), ([1, "a"], [1, "a"]), (0, [0]), ("", [""])]:
        assert functions.call(name, arguments).value == [args, {}]

    functions.remove(name)
    for gone in [functions.get, functions.call, functions.remove]:
        with pytest.raises(dsec.NotFoundError):
            gone(name)


@pytest.mark.parametrize("pure", [False, True])
def test_numbers_and_text_arrive_exactly(client, name, pure):
    client.functions.register(name, ECHO, entry="f", pure=pure)
    values = [10**40 + 1, 0.1 + 0.2, 0.3, 1.0, -0.0, 5e-324, "é\0\n😀\u2028", {"": []}]
    assert repr(client.functions.call(name, values).value[0]) == repr(values)


def test_a_function_may_use_its_files_wait_and_wander(client, name):
    code = """
import asyncio, os, helper
if __name__ == "__main__":
    exit(1)
async def f():
    os.chdir("/")
    return await asyncio.sleep(0, helper.VALUE + os.environ["B"])
"""
    files = {"helper.py": "VALUE = 'a'"}
    client.functions.register(name, code, entry="f", files=files, env={"B": "b"})
    assert client.functions.call(name).value == "ab"


@pytest.mark.parametrize(
    ("code", "entry", "failure"),
    [
        ("def f(): return 1 / 0", "f", "ZeroDivisionError"),
        ("def f(): exit(0)", "f", "before it returned"),
        ("def f(): return float('nan')", "f", "JSON"),
        ("def g(): pass", "f", "no attribute 'f'"),
        ("def f():\n    while True: pass", "f", "timed out"),
        ("def f():\n    open('.dsec-value', 'w').truncate(300 << 20); exit(0)", "f", "too much"),
        ("print(1); exit(3)", None, "exited with 3"),
        ("print('noise', 1)", None, "not JSON"),
        ("print('1' * 9000)", None, "max_output"),
        ("print('1' * 4301)", None, "out of range"),
    ],
)
def test_a_function_that_fails_is_a_result(client, name, code, entry, failure):
    client.functions.register(name, code, entry=entry, cpu_timeout=0.3, max_output=8000)
    answer = client.functions.call(name)
    assert (answer.ok, answer.value) == (False, None)
    assert failure in answer.failure


def test_only_the_values_of_pure_functions_are_cached(client, name):
    functions = client.functions
    functions.register(name, RANDOM, entry="f", pure=True)
    first = functions.call(name, {"a": {"x": 1, "y": 2}, "b": name})
    again = functions.call(name, {"b": name, "a": {"y": 2, "x": 1}})
    assert (first.cached, again.cached, again.value) == (False, True, first.value)
    assert not functions.call(name, {"a": {"x": 1.0, "y": 2}, "b": name}).cached
    assert [functions.call(name, {"fail": 1}).cached for _ in range(2)] == [False, False]

    functions.remove(name)
    functions.register(name, RANDOM, entry="f")
    arguments = {"a": {"x": 1, "y": 2}, "b": name}
    assert len({first.value, *(functions.call(name, arguments).value for _ in range(2))}) == 3


def test_a_compiled_function_follows_its_images_and_outlives_the_server(private_server, tmp_path):
    server = private_server(COMPILED)

    def publish(version):
        (tmp_path / "version").write_text(version)
        client.images.import_(tmp_path, "data")

    with server.client() as client, ThreadPoolExecutor(4) as pool:
        publish("1")
        code = 'echo "[$(cat), $(cat /version), \\"$(cat stamp)\\"]"'
        client.functions.register("f:1", code, "stamped", layers=["data"], pure=True)
        server.restart()
        values = list(pool.map(lambda n: client.functions.call("f:1", n).value, range(4)))
        stamp = values[0][2]
        assert values == [[n, 1, stamp] for n in range(4)]
        publish("2")
        assert client.functions.call("f:1", 0).value[:2] == [0, 2]
        with pytest.raises(dsec.InvalidArgumentError, match="syntax error"):
            client.functions.register("f:2", "if", "stamped")
        assert [function.name for function in client.functions.list()] == ["f:1"]


def test_of_rival_registrations_one_wins(client, name):
    def register(n):
        try:
            return client.functions.register(name, f"print({n})").code
        except dsec.ConflictError:
            return None

    with ThreadPoolExecutor(8) as pool:
        [winner] = filter(None, pool.map(register, range(8)))
    assert client.functions.get(name).code == winner


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"name": "unversioned"}, "NAME:VERSION"),
        ({"name": "a b:1"}, "NAME:VERSION"),
        ({"entry": "f'); print('"}, "entry must be"),
        ({"entry": "f", "language": "bash"}, "entry is for Python"),
        ({"entry": "f", "files": {"dsec_function.py": ""}}, "is taken"),
        ({"language": "cobol"}, "cobol"),
        ({"image": "nowhere"}, "nowhere"),
        ({"timeout": -1}, "timeout"),
        ({"files": {"big": bytes(9 << 20)}}, "8 MiB"),
    ],
)
def test_a_bad_function_is_refused(client, name, options, complaint):
    with pytest.raises(dsec.CallerError, match=complaint):
        client.functions.register(**{"name": name, "code": "", **options})
    with pytest.raises(dsec.NotFoundError):
        client.functions.get(name)


def test_arguments_must_be_json(server, client):
    client.functions.register("echo:1", ECHO, entry="f")
    with pytest.raises(dsec.InvalidArgumentError, match="arguments"):
        client.functions.call("echo:1", {"a": b"bytes"})
    with Api(server) as api:
        for body in [b"{", b"1 2", b"[" * 100_000]:
            reply = api.call("POST", "/v1/functions/echo:1/call", body)
            assert "not valid JSON" in error_of(reply, 400, "invalid_argument")["message"]
