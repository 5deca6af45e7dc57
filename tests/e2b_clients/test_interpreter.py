"""The code interpreter, through e2b-code-interpreter."""

import asyncio
import base64
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import e2b_code_interpreter
import pytest

import e2b
from harness import eventually, scaled

from .clients import run_with

PLOTTING = ["matplotlib==3.11.2", "numpy==2.4.6", "pandas==3.1.2"]


@pytest.fixture
def start(spawn):
    return lambda *args, **options: spawn(*args, kind=e2b_code_interpreter.Sandbox, **options)


@pytest.fixture
def sandbox(start):
    return start()


def printed(execution):
    assert execution.error is None, execution.error.traceback
    return "".join(execution.logs.stdout)


def test_state_counts_and_the_last_expression(sandbox):
    runs = [
        sandbox.run_code(code) for code in ("x = 20", "x += 1\nx * 2", "_ + 1", "x;", "'a'", "")
    ]
    assert [run.text for run in runs] == [None, "42", "43", None, "a", None]
    assert [run.execution_count for run in runs] == [1, 2, 3, 4, 5, 6]
    assert [run.error for run in runs] == [None] * 6


def test_output_is_streamed_and_includes_that_of_children(sandbox):
    code = (
        "import os, sys, time\nprint('first é')\n"
        "while not os.path.exists('/tmp/seen'): time.sleep(0.01)\n"
        "os.system('echo child; echo oops >&2')\nprint('unfinished', end='')"
    )
    run = sandbox.run_code(code, on_stdout=lambda _: sandbox.files.write("/tmp/seen", ""))
    assert (printed(run), run.logs.stderr) == ("first é\nchild\nunfinished", ["oops\n"])
    assert printed(sandbox.run_code("print('é' * 1_000_000)")) == "é" * 1_000_000 + "\n"
    assert printed(sandbox.run_code("import os; os.write(1, b'\\xff');")) == "\ufffd"


def test_a_background_job_is_not_blocked_between_cells(sandbox):
    sandbox.run_code("import os; os.system('(sleep 0.1; seq 200000; touch /tmp/done) &')")
    eventually(lambda: sandbox.files.exists("/tmp/done"))
    assert sandbox.run_code("1").text == "1"


def test_errors_have_a_name_a_value_and_only_the_codes_frames(sandbox):
    sandbox.run_code("def divide(n):\n    return 1 / n")
    error = sandbox.run_code("divide(0)").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / n" in error.traceback and "dsec" not in error.traceback
    for code, name in [
        ("1 +", "SyntaxError"),
        ("exit(3)", "SystemExit"),
        ("input()", "EOFError"),
        ("%timeit 1", "UsageError"),
        ("def f(): f()\nf()", "RecursionError"),
    ]:
        assert sandbox.run_code(code).error.name == name
    assert sandbox.run_code("divide(2)").text == "0.5"


def test_rich_forms_and_display(sandbox):
    run = sandbox.run_code("""
class Rich:
    def __repr__(self): return "rich"
    def _repr_html_(self): return "<b>rich</b>"
    def _repr_png_(self): return b"\\x89PNG", {}
    def _repr_latex_(self): raise ValueError("broken")
    def _repr_mimebundle_(self, **_): return {"text/markdown": "*rich*", "x/own": [1]}
display(Rich())
{"a": [1, float("nan")]}
""")
    shown, main = run.results
    assert (shown.text, shown.html, shown.markdown) == ("rich", "<b>rich</b>", "*rich*")
    assert (base64.b64decode(shown.png), shown.extra) == (b"\x89PNG", {"x/own": [1]})
    assert shown.latex is None and "broken" in "".join(run.logs.stderr)
    assert (shown.is_main_result, main.is_main_result) == (False, True)
    assert main.json == {"a": [1, None]}


def test_await_escapes_and_multiprocessing(sandbox):
    assert sandbox.run_code("import asyncio\nawait asyncio.sleep(0.01, 7)").text == "7"
    code = "%cd /tmp\nfor _ in 1, 2:\n    !pwd # it's\nprint('''\n!kept''')"
    assert printed(sandbox.run_code(code)) == "/tmp\n/tmp\n\n!kept\n"
    code = "import multiprocessing as m\ndef f(n): return -n\nm.Pool(2).map(f, [1, 2])"
    assert sandbox.run_code(code).text == "[-1, -2]"


def test_variables_last_for_one_cell(start):
    sandbox = start(envs={"A": "own"})
    code = "!echo $A $B"
    assert printed(sandbox.run_code(code, envs={"A": "cell's", "B": "b"})) == "cell's b\n"
    assert printed(sandbox.run_code(code)) == "own\n"
    with pytest.raises(e2b.SandboxException, match="env_vars"):
        sandbox.run_code(code, envs={"A=": ""})


def test_contexts_are_apart_and_can_be_restarted_and_removed(sandbox):
    sandbox.files.write("/tmp/work/mine.py", "name = 'mine'")
    sandbox.files.write("/tmp/work/json.py", "raise ImportError")
    context = sandbox.create_code_context(cwd="/tmp/work")
    assert (context.language, context.cwd) == ("python", "/tmp/work")
    assert sandbox.run_code("import mine; mine.name", context=context).text == "mine"
    assert sandbox.run_code("mine").error.name == "NameError"
    assert context.id in [listed.id for listed in sandbox.list_code_contexts()]
    sandbox.restart_code_context(context)
    run = sandbox.run_code("mine", context=context)
    assert (run.error.name, run.execution_count) == ("NameError", 1)
    sandbox.remove_code_context(context)
    assert len(sandbox.list_code_contexts()) == 1
    with pytest.raises(e2b.NotFoundException, match=context.id):
        sandbox.run_code("1", context=context)
    with pytest.raises(e2b.SandboxException, match="/absent"):
        sandbox.create_code_context(cwd="/absent")


@pytest.mark.parametrize(
    ("language", "begin", "endless", "show"),
    [
        ("python", "x = 5", "while True: pass", "print(x)"),
        ("python", "import asyncio; x = 5", "await asyncio.sleep(600)", "print(x)"),
        ("bash", "x=5", "while :; do sleep 600; done", "echo $x"),
    ],
)
def test_a_timeout_interrupts_the_cell_and_keeps_the_state(sandbox, language, begin, endless, show):
    sandbox.run_code(begin, language=language)
    with pytest.raises(e2b.TimeoutException):
        sandbox.run_code(endless, language=language, timeout=0.3)
    assert printed(sandbox.run_code(show, language=language, timeout=scaled(10))) == "5\n"


def test_a_restart_ends_a_running_cell(sandbox):
    context = sandbox.create_code_context()
    run = sandbox.run_code(
        "print('begun')\nwhile True: pass",
        context=context,
        on_stdout=lambda _: sandbox.restart_code_context(context),
    )
    assert run.error.name == "ContextRestarted"


def test_a_context_that_dies_says_so_and_starts_afresh(sandbox):
    run = sandbox.run_code(
        "import os\nif os.fork(): print('last'); os._exit(3)\nimport time; time.sleep(600)"
    )
    assert (run.error.name, run.logs.stdout) == ("ContextDied", ["last\n"])
    assert "status 3" in run.error.value
    pid = sandbox.run_code("import os; os.getpid()").text
    sandbox.commands.run(f"kill -9 {pid}")
    time.sleep(0.05)
    assert "before this code could run" in sandbox.run_code("1").error.value
    assert sandbox.run_code("os").error.name == "NameError"


def test_bash_keeps_its_state_and_other_languages_are_refused(sandbox):
    sandbox.run_code('cd /tmp; declare v="it\'s"; f() { echo $v $E $PWD; }', language="bash")
    assert (
        printed(sandbox.run_code("cat; f", language="bash", envs={"E": "$e"})) == "it's $e /tmp\n"
    )
    run = sandbox.run_code("f; (exit 4)", language="bash")
    assert (run.logs.stdout, run.error.value) == (["it's /tmp\n"], "4")
    with pytest.raises(e2b.SandboxException, match="javascript"):
        sandbox.run_code("1", language="javascript")


def test_first_calls_at_once_share_one_interpreter(sandbox):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(sandbox.run_code, ["1"] * 4))
    assert sorted(run.execution_count for run in runs) == [1, 2, 3, 4]


def test_state_outlives_a_pause(client, sandbox):
    sandbox.run_code("x = 5")
    client.get(sandbox.sandbox_id).pause()
    sandbox.connect()
    assert sandbox.run_code("x").text == "5"


def test_the_asynchronous_client():
    async def use():
        async with await e2b_code_interpreter.AsyncSandbox.create() as sandbox:
            context = await sandbox.create_code_context()
            return await sandbox.run_code("6 * 7", context=context)

    assert asyncio.run(use()).text == "42"


def test_an_image_without_python_says_so(start, busybox):
    with pytest.raises(e2b.SandboxException, match="needs python3"):
        start(busybox).run_code("1")


@pytest.mark.newest
def test_the_oldest_client(server):
    run_with("oldest-interpreter", server, __file__)


@pytest.mark.slow
def test_plots_and_data_frames(start, client, create, tmp_path):
    target = tmp_path / "usr/local/lib/python3.11/dist-packages"
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--only-binary=:all:"]
    subprocess.run([*pip, "--python-version=3.11", f"--target={target}", *PLOTTING], check=True)
    client.images.import_(tmp_path, "plotting-layer")
    create(layers=["plotting-layer"]).pack_diff("plotting")
    sandbox = start("plotting")

    run = sandbox.run_code(
        "%matplotlib inline\nimport matplotlib.pyplot as plt\n"
        "plt.plot([1, 2]); plt.show(); display('between'); plt.figure(); plt.bar([1], [2]);"
    )
    first, between, last = run.results
    assert between.text == "between" and first.png != last.png
    assert {base64.b64decode(shown.png)[:4] for shown in (first, last)} == {b"\x89PNG"}
    assert sandbox.run_code("plt.plot([1]); plt.savefig('/tmp/a.png'); plt.close()").results == []
    assert printed(sandbox.run_code("!python3 -c 'import pylab; pylab.plot(); print(1)'")) == "1\n"

    (frame,) = sandbox.run_code("import pandas; pandas.DataFrame({'a': [1, None]})").results
    assert frame.data == {"a": [1, None]} and "<table" in frame.html
