"""A call forked from the warm interpreter does what a new `python3 main.py` does."""

import pytest

pytestmark = pytest.mark.usefixtures("base")

PROGRAMS = {
    "main": """
import sys, os, __main__
print(__name__, __file__, __doc__, __spec__, __package__, __cached__, type(__loader__), dir())
print(sys.argv, sys.orig_argv, sys.path, sys.flags, os.getcwd(), dict(os.environ), __builtins__)
print(vars(__main__) is globals(), sys.executable, sys.getrecursionlimit(), os.umask(0))
""",
    "process": """
import gc, os, resource, signal
print(sorted(os.listdir("/proc/self/fd")), os.getsid(0) == os.getpid())
print([signal.getsignal(number) for number in range(1, 32)], gc.isenabled(), os.cpu_count())
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
kept = ("Cap", "SigBlk", "SigIgn", "SigCgt", "Seccomp", "Uid", "Gid", "Groups", "NoNew", "Threads")
print({name: value for name, value in status.items() if name.startswith(kept)})
print([resource.getrlimit(number) for number in range(16)])
""",
    "streams": """
import sys
for stream in (sys.stdin, sys.stdout, sys.stderr):
    print(stream, stream.errors, stream.line_buffering, stream.seekable(), stream.isatty())
print(input(), open(0).read(), file=open("/dev/stderr", "w"))
""",
    "annotations": "def f(x: int): pass\ny: str\nprint(f.__annotations__, __annotations__)",
    "traceback": "def f():\n    return 1 / 0\ntry:\n    f()\nexcept Exception:\n    {}['key']",
    "exception group": "raise ExceptionGroup('g', [ValueError(1)])",
    "recursion": "def f(): f()\ntry: f()\nexcept RecursionError as e: print(e)",
    "own hook": "import sys\nsys.excepthook = lambda k, e, t: print(t.tb_lineno) or sys.exit(9)\nx",
    "interrupt": "raise KeyboardInterrupt",
    "syntax error": "print(1)\ndef (",
    "null byte": "print(1)\0",
    "warning": "import warnings\nwarnings.warn('w', DeprecationWarning)\nprint(1 is 1)",
    "exit with a number": "print('a', end=''); exit(7)",
    "exit with text": "raise SystemExit('why')",
    "exit past a byte": "raise SystemExit(256 + 5)",
    "exit with true": "raise SystemExit(True)",
    "hard exit": "import os; print('lost'); os._exit(4)",
    "alarm": "import signal, time; signal.setitimer(0, 0.01); time.sleep(9)",
    "abort": "import os; os.abort()",
    "atexit": "import atexit; atexit.register(print, 1); atexit.register(print, 2); 1 / 0",
    "thread": """
import threading, time
threading.Thread(target=lambda: time.sleep(0.05) or print("late")).start()
threading.Thread(target=time.sleep, args=[99], daemon=True).start()
print(threading.current_thread().name)
""",
    "finalizers": """
class A:
    def __del__(self): print("gone")
def g():
    try: yield
    finally: print("closed")
a, running = A(), g()
next(running)
""",
    "unclosed file": "f = open('out', 'w'); f.write('kept')",
    "frozen file": "import gc; out = open(1, 'w'); out.write('42'); gc.freeze()",
    "replaced stdout": "import sys; print(1); sys.stdout = open('out', 'w'); print(2)",
    "closed stdout": "import os; print(1); os.close(1)",
    "c stream": "import ctypes; ctypes.CDLL(None).puts(b'from c')",
    "thread id": """
import ctypes, os, signal, threading, time
main = threading.main_thread()
print(main.native_id == os.getpid(), time.clock_gettime(time.pthread_getcpuclockid(main.ident)) > 0)
signal.signal(10, lambda *_: print("signalled"))
other = threading.Thread(target=signal.pthread_kill, args=[main.ident, 10])
other.start(), other.join()
""",
    "fork": "import os\nif os.fork() == 0: print('child')\nelse: print(os.wait()[1])",
    "subprocess": "import subprocess; print(subprocess.run('exit 5', shell=True).returncode)",
    "multiprocessing": """
import multiprocessing
def square(x): return x * x
if __name__ == "__main__":
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(square, range(4)))
""",
    "unittest": """
import unittest, sys
class T(unittest.TestCase):
    def test(self): self.assertEqual(1, 2)
unittest.main(testRunner=unittest.TextTestRunner(open("/dev/null", "w")))
""",
    "source": "import inspect, pickle\ndef f(): pass\nprint(inspect.getsource(f), pickle.dumps(f))",
    "own module": "import helper, random; print(helper.X, random.X)",
    "server": """
import socket
server = socket.create_server(("localhost", 80))
socket.create_connection(server.getsockname()).send(b"hi")
print(server.accept()[0].recv(2))
""",
}


def seen(result):
    return (result.exit_code, result.signal, result.stdout, result.stderr, result.files)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.core) if n == "process" else n for n in PROGRAMS]
)
def test_warm_is_as_cold(client, name):
    files = {"helper.py": "X = 1", "random.py": "X = 2"} if name == "own module" else {}
    call = {"code": PROGRAMS[name], "stdin": b"one\ntwo", "files": files, "fetch": ["out"]}
    # A call with variables of its own starts a new interpreter. This one changes nothing.
    cold = client.call(**call, env={"PWD": "/call"}, timeout=120)
    assert cold.outcome in ("exited", "signaled")
    assert seen(client.call(**call, timeout=120)) == seen(cold)


@pytest.mark.core
def test_the_two_are_indeed_warm_and_cold(client):
    code = "import sys; print('typing' in sys.modules)"
    assert client.call(code).stdout == "True\n"
    assert client.call(code, env={"PWD": "/call"}).stdout == "False\n"


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        ("import mmap; SHARED = mmap.mmap(-1, 9)", "shared memory"),
        ("FILE = open('/etc/passwd')", "file open"),
        ("import _thread, time; _thread.start_new_thread(time.sleep, (99,))", "thread running"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_module_that_cannot_be_forked_makes_calls_start_cold(
    server, client, tmp_path, module, reason
):
    (tmp_path / "numpy.py").write_text(module)
    client.images.import_(tmp_path, "unforkable", at="/usr/lib/python3/dist-packages")
    result = client.call("import sys; print('numpy' in sys.modules)", layers=["unforkable"])
    assert result.stdout == "False\n"
    assert reason in server.log()


def test_a_file_laid_over_a_preloaded_module_is_used(client):
    files = {"/usr/lib/python3.11/bisect.py": "MINE = 1"}
    assert client.call("import bisect; print(bisect.MINE)", files=files).stdout == "1\n"


def test_ending_needs_no_more_memory_than_running(client):
    code = "class N: __slots__ = ('n',)\na = [N() for _ in range(1_900_000)]\nprint(len(a))"
    needed = client.call(code, env={"COLD": "1"}).peak_memory >> 20
    assert client.call(code, memory_mb=needed + 3).stdout == "1900000\n"


@pytest.mark.parametrize("env", [{}, {"COLD": "1"}])
def test_a_program_that_asks_to_be_traced_has_not_ended_when_it_stops(client, env):
    code = "import ctypes, os\nassert ctypes.CDLL(None).ptrace(0, 0, 0, 0) == 0\n"
    assert client.call(code + "os.abort()", env=env, timeout=0.5).outcome == "timeout"
