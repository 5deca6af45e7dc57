"""One call and many, through the API and both forms of the Python client."""

import itertools
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import dsec
from harness import Relay, eventually, scaled
from harness.api import Api, error_of

pytest_plugins = ["harness.clients"]
pytestmark = pytest.mark.usefixtures("base")
SH = '[languages.sh]\nfile = "main.sh"\nrun = ["sh", "main.sh"]\n'
ECHO = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())"


def test_bytes_travel_exactly_both_ways(either):
    code = (
        "import sys; open('out', 'wb').write(open('a/in', 'rb').read() + sys.stdin.buffer.read())"
    )
    files = {"a/in": b"\xff\0", "empty": "", "text": "é"}
    result = either.call(code, files=files, stdin=b"\xfe", fetch=["out", "empty", "text", "none"])
    assert result.files == {"out": b"\xff\0\xfe", "empty": b"", "text": "é".encode()}
    assert (result.exit_code, result.ran, result.compile) == (0, True, None)
    assert result.peak_memory > 1 << 20
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize(
    ("path", "body", "complaint"),
    [
        ("calls", {}, '"code" is required'),
        ("calls", {"code": "", "files": []}, '"files" must be an object'),
        ("calls", {"code": "", "files": {"a": 1}}, '"files.a" must be a string'),
        ("calls", {"code": "", "files": {"a": {"data": "?", "data_encoding": "base64"}}}, "base64"),
        ("calls", {"code": "", "stdin_encoding": "hex"}, '"stdin_encoding" must be'),
        ("calls", {"code": "", "fetch": "a"}, '"fetch" must be an array'),
        ("calls/batch", {}, '"calls" is required'),
        ("calls/batch", {"calls": {}}, '"calls" must be an array'),
        ("judge", {"code": "", "cases": [{"stdin": "1"}]}, '"cases[0].expected" is required'),
        ("judge", {"code": "", "cases": ["1"]}, '"cases[0]" must be an object'),
    ],
)
def test_a_bad_body_is_named(server, path, body, complaint):
    with Api(server) as api:
        reply = api.call("POST", f"/v1/{path}", body)
    assert complaint in error_of(reply, 400, "invalid_argument")["message"]


def test_results_come_as_they_finish(either):
    answers = either.call_many(["import time; time.sleep(1)", {"code": ECHO, "stdin": "b"}])
    assert [(index, result.stdout) for index, result in answers] == [(1, "b"), (0, "")]


def test_a_bad_call_fails_alone(either):
    calls = [{"language": "cobol"}, {"stdin": 5}, {"speed": 1}, {}, {"stdin": "own"}, "exit(3)"]
    answers = dict(either.call_many(calls, code=ECHO, stdin="shared"))
    codes = [answers[index].code for index in range(3)]
    assert codes == ["unsupported", "invalid_argument", "invalid_argument"]
    assert (answers[3].stdout, answers[4].stdout, answers[5].exit_code) == ("shared", "own", 3)


def test_code_that_is_not_unicode_fails_alone(client):
    answers = dict(client.call_many(["#\ud83d", "print('😀')"]))
    assert "surrogate" in answers[0].message
    assert answers[1].stdout == "😀\n"


def test_a_call_past_the_limit_on_bodies_fails_alone(client):
    answers = dict(client.call_many(["", "#" * (65 << 20), ""]))
    assert isinstance(answers.pop(1), dsec.LimitExceededError)
    assert [answer.exit_code for answer in answers.values()] == [0, 0]


def test_one_call_is_not_taken_for_a_batch_of_letters(client):
    assert list(client.call_many([])) == []
    with pytest.raises(dsec.InvalidArgumentError, match="iterable of calls"):
        next(client.call_many("print(1)"))


def test_an_endless_iterable_is_sent_in_pieces(either, monkeypatch):
    monkeypatch.setattr("dsec._calls._PIECE_CALLS", 7)
    answers = either.call_many(f"print({n})" for n in itertools.count())
    first = {index: result.stdout for index, result in itertools.islice(answers, 21)}
    assert first == {n: f"{n}\n" for n in range(21)}


def test_each_call_is_answered_once_across_broken_connections(connect, server):
    with Relay(server.url) as relay:
        relay.cuts += [0, 1500, 3000]
        answers = connect(relay.url, server.api_key).call_many(f"print({n})" for n in range(30))
        printed = sorted((index, result.stdout) for index, result in answers)
        assert relay.cuts == []
    assert printed == [(n, f"{n}\n") for n in range(30)]


def test_a_batch_stops_when_its_client_has_gone(private_server):
    server = private_server(SH + '[server]\nlog_level = "debug"\n[call]\nmax_running = 2')
    calls = [{"code": "sleep 0.2", "language": "sh", "image": "busybox"}] * 5000
    with Api(server) as api:
        api.send("POST", "/v1/calls/batch", {"calls": calls})
        with api.connection.getresponse() as response:
            assert json.loads(response.readline())["result"]["exit_code"] == 0
    eventually(lambda: "/v1/calls/batch" in server.log(), 20, "the request to end")


def test_a_full_node_is_waited_for_or_reported_but_never_judged(private_server):
    server = private_server(SH + '[call]\nimage = "busybox"\nmax_running = 1\nmax_queued = 0')
    with server.client() as patient, server.client(retry_for=0) as hasty:
        with ThreadPoolExecutor(1) as pool:
            hog = pool.submit(patient.call, f"sleep {scaled(2)}", "sh", timeout=600)

            def refused():
                [(_, answer)] = hasty.call_many([":"], language="sh")
                return isinstance(answer, dsec.OverloadedError)

            eventually(refused, 20, "the only place to be taken")
            with pytest.raises(dsec.OverloadedError):
                hasty.judge(":", [("", "")], "sh")
            answers = dict(patient.call_many(["echo a", "echo b"], language="sh"))
            assert (answers[0].stdout, answers[1].stdout) == ("a\n", "b\n")
            assert hog.result().exit_code == 0


def test_queued_work_is_dropped_when_its_client_has_gone(private_server):
    settings = '[server]\nlog_level = "debug"\n[call]\nimage = "busybox"\nmax_running = 1'
    server = private_server(SH + settings)
    slow = {"code": "sleep 600", "language": "sh", "timeout": 600}
    backlog = {
        "/v1/calls": slow,
        "/v1/judge": slow | {"cases": [{"expected": ""}]},
        "/v1/functions/slow:1/call": {},
    }
    with server.client() as client:
        client.functions.register("slow:1", **slow)
        hog = client.call_many([":", f"sleep {scaled(1)}"], language="sh", timeout=600)
        next(hog)
        for path, body in backlog.items():
            with Api(server) as api:
                api.send("POST", path, body)
        assert next(hog)[1].exit_code == 0

    def all_ended():
        return all(f'"{path}"' in server.log() for path in backlog)

    eventually(all_ended, 20, "the abandoned requests to end")
