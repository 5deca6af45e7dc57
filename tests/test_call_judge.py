"""Judging a program against its cases."""

import pytest

import dsec
from harness.languages import COMPILED

pytest_plugins = ["harness.clients"]
pytestmark = pytest.mark.usefixtures("base")
RUN_INPUT = "import sys; exec(sys.stdin.read())"


def verdicts(judgement):
    return [case.verdict for case in judgement.cases]


def test_each_case_gets_its_verdict(either):
    cases = [
        ("accepted", "print(42); print('x' * 5000, file=sys.stderr)"),
        ("wrong_answer", "print(41)"),
        ("runtime_error", "print(42); exit(1)"),
        ("runtime_error", "import os; print(42, flush=True); os.abort()"),
        ("time_limit", "print(42, flush=True)\nwhile True: pass"),
        ("memory_limit", "print(42, flush=True); x = b'x' * (256 << 20)"),
        ("output_limit", "print(42, ' ' * 5000)"),
        ("output_limit", "while True: print(42)"),
    ]
    limits = {"cpu_timeout": 0.5, "timeout": 60, "memory_mb": 64, "max_output": 1000}
    judgement = either.judge(RUN_INPUT, [(code, "42") for _, code in cases], **limits)
    assert verdicts(judgement) == [verdict for verdict, _ in cases]
    assert (judgement.verdict, judgement.passed, judgement.compile) == ("wrong_answer", 1, None)
    assert judgement.cases[1].result.stdout == "41\n"


def test_waiting_does_not_count_as_cpu_time(client):
    judgement = client.judge(
        "import time; time.sleep(0.8)", [("", "")], cpu_timeout=0.5, timeout=60
    )
    assert judgement.verdict == "accepted"


@pytest.mark.parametrize(
    ("options", "passed"),
    [({"compare": "exact"}, 1), ({}, 2), ({"compare": "float"}, 3), ({"tolerance": 0.1}, 4)],
)
def test_the_comparison_is_the_callers_choice(client, options, passed):
    expected = [b"\xff 0.5\n", b"\xff\n0.5", b"\xff 0.5000001", b"\xff 0.55", b"\xfe 0.5\n"]
    code = r"import sys; sys.stdout.buffer.write(b'\xff 0.5\n')"
    judgement = client.judge(code, [{"expected": text} for text in expected], **options)
    assert verdicts(judgement) == ["accepted"] * passed + ["wrong_answer"] * (5 - passed)


def test_a_long_output_is_compared_whole_and_shown_short(client):
    right = "a" * 1_000_000 + "b" + "a" * 1_000_000
    code = "print('a' * 1_000_000 + input() + 'a' * 1_000_000)"
    judgement = client.judge(code, [("b", right), ("c", right)])
    assert verdicts(judgement) == ["accepted", "wrong_answer"]
    shown = judgement.cases[0].result
    assert (len(shown.stdout), shown.truncated, shown.stdout_total) == (4096, True, 2_000_002)


def test_what_follows_the_first_failure_is_skipped_however_soon_it_ended(client):
    cases = [("print(1)", "1"), ("import time; time.sleep(0.3)", "1"), ("exit(1)", "1")]
    cases += [("print(1)", "1")] * 5000
    judgement = client.judge(RUN_INPUT, cases, stop_at_first_failure=True)
    assert verdicts(judgement) == ["accepted", "wrong_answer"] + ["skipped"] * 5001
    assert (judgement.passed, judgement.cases[2].result) == (1, None)


def test_a_program_finds_no_expected_output_around_it(client):
    code = """
import glob, os, re, sys
found = sys.stdin.buffer.read() + str([os.environ, sys.argv]).encode()
for path in glob.glob("**", recursive=True, include_hidden=True) + glob.glob("/tmp/*"):
    found += open(path, "rb").read() if os.path.isfile(path) else b""
print(re.search(rb"answer-[0-9]+", found)[0].decode())
"""
    judgement = client.judge(code, [("answer-1", "answer-1"), ("", "answer-2")])
    assert verdicts(judgement) == ["accepted", "runtime_error"]


def test_a_program_is_compiled_once_or_not_run_at_all(private_server):
    with private_server(COMPILED).client() as client:
        judgement = client.judge("cat stamp", [("", "")] * 5, "stamped")
        [stamp] = {case.result.stdout for case in judgement.cases}
        assert (len(stamp), judgement.compile.exit_code) == (37, 0)

        judgement = client.judge("if", [("", "")] * 2, "stamped")
        assert [judgement.verdict, *verdicts(judgement)] == ["compile_error"] * 3
        assert "syntax error" in judgement.compile.stderr

        result = client.call("if", "stamped")
        assert (result.ran, result.exit_code, result.stderr) == (False, 2, result.compile.stderr)


@pytest.mark.parametrize(
    ("cases", "options", "complaint"),
    [
        ([], {}, "at least one case"),
        (["12"], {}, "must be a pair"),
        ([("1", None)], {}, "must be bytes or str"),
        ([{"input": "1", "expected": "1"}], {}, "must be a pair"),
        ([("", "")] * 10_001, {}, "10000 allowed"),
        ([("", "long")], {"max_output": 3}, "expects 4 bytes"),
        ([("", "")], {"compare": "near"}, '"compare" must be'),
        ([("", "")], {"compare": "exact", "tolerance": 1}, '"tolerance" needs'),
        ([("", "")], {"tolerance": -1}, "negative"),
        ([("", "")], {"stdin": "1"}, 'unknown field "stdin'),
        ([("", "")], {"language": "cpp"}, "g\\+\\+"),
    ],
)
def test_the_callers_mistake_is_never_a_verdict(client, cases, options, complaint):
    with pytest.raises(dsec.CallerError, match=complaint):
        client.judge("", cases, **options)
