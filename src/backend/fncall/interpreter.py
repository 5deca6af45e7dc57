"""The warm interpreter: forks one process for each call, which then acts as `python3 FILE`.

The image's own Python runs this, with the call's file name and the modules to load as arguments.
It holds a socket on which chambers hand over their namespaces, and never sees a call's data.
Everything here is paid for by every call, so it imports little.
"""

from __future__ import annotations

import sys

# A new interpreter has these too, so a call's own file of the same name would not replace them.
BUILT_IN = frozenset(sys.modules) - {"__future__"}

import _socket  # noqa: E402
import _thread  # noqa: E402
import atexit  # noqa: E402
import ctypes  # noqa: E402
import gc  # noqa: E402
import os  # noqa: E402

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, TracebackType
    from typing import Any, NoReturn

SOCKET = 3
SYS_CLONE3 = 435
SYS_GET_ROBUST_LIST = {"x86_64": 274, "aarch64": 100}[os.uname().machine]  # "Set" comes before.
CLONE_FLAGS = 1 << 33 | 1 << 24 | 1 << 21  # INTO_CGROUP, CHILD_SETTID and CHILD_CLEARTID.
SIGCHLD, WAIT_FOR_ALL = 17, 1 << 30
ENDING_SIZE = 152
STOPPED = b"\x7f"  # The first byte of such a wait status.
PR_CAPBSET_DROP, PR_GET_TID_ADDRESS, CAP_SYS_ADMIN = 24, 40, 21
CAPABILITY_VERSION = 0x20080522

FILE = sys.argv[1]
PATH = os.environ["PWD"] + "/" + FILE
PROGRAM = getattr(sys, "orig_argv", [sys.executable])[0]
ENVIRONMENT = dict(os.environ)
# PyDLL keeps the interpreter's lock, which a raw clone must find held.
libc = ctypes.PyDLL(None, use_errno=True)
setns, syscall, prctl, capset = libc.setns, libc.syscall, libc.prctl, libc.capset
leave, count_threads, flush_c_streams = os._exit, _thread._count, libc.fflush


class Unfrozen:
    """The collector lists one of these unless the call has hidden its objects with gc.freeze."""


def check(status: int) -> int:
    if status < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return status


def preload(names: list[str]) -> list[Callable[[], object]]:
    """Returns what reseeds the modules' random generators."""
    del sys.path[0]
    for name in names:
        try:
            __import__(name)
        except ModuleNotFoundError as error:
            if error.name != name:
                raise
    # Libraries stop their thread pools before a fork.
    if os.fork() == 0:
        leave(0)
    os.wait()
    if len(os.listdir("/proc/self/task")) > 1:
        sys.exit("a preloaded module left a thread running, which a fork would lose")
    with open("/proc/self/maps") as maps:
        if any(line.split()[1] in ("rw-s", "rwxs") for line in maps):
            sys.exit("a preloaded module made shared memory, which calls would have in common")
    if len(os.listdir("/proc/self/fd")) > SOCKET + 2:  # The listing has one of its own.
        sys.exit("a preloaded module left a file open, which calls would have in common")

    reseeders: list[Callable[[], object]] = []
    if "random" in sys.modules:
        random = sys.modules["random"]
        others = (each for each in gc.get_objects() if type(each) is random.Random)
        reseeders += [each.seed for each in others if each is not random._inst]
    if "numpy.random" in sys.modules:
        reseeders.append(sys.modules["numpy.random"].seed)
    return reseeders


def rights_of_a_call() -> Any:
    """What the user would hold after an exec in a container."""
    rights = (ctypes.c_uint32 * 6)()
    check(libc.capget((ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0), rights))
    kept = rights[1] & ~(1 << CAP_SYS_ADMIN) if os.getuid() == 0 else 0
    return (ctypes.c_uint32 * 6)(kept, kept)


class Forker:
    """Does what os.fork does, but the child is born in a cgroup.

    Moving it there afterwards would take a lock on every process of the host.
    """

    def __init__(self) -> None:
        thread_id = ctypes.c_uint64()
        check(prctl(PR_GET_TID_ADDRESS, ctypes.byref(thread_id), 0, 0, 0))
        if not thread_id.value or ctypes.c_int.from_address(thread_id.value).value != os.getpid():
            sys.exit("this C library does not keep its thread id where glibc does")
        self.arguments = (ctypes.c_uint64 * 11)(CLONE_FLAGS, 0, thread_id.value, 0, SIGCHLD)
        self.size = ctypes.c_size_t(ctypes.sizeof(self.arguments))
        self.robust_list = ctypes.c_void_p(), ctypes.c_size_t()
        check(syscall(SYS_GET_ROBUST_LIST, 0, *map(ctypes.byref, self.robust_list)))
        python = ctypes.pythonapi
        self.before, self.in_child = python.PyOS_BeforeFork, python.PyOS_AfterFork_Child
        self.in_parent = python.PyOS_AfterFork_Parent

    def fork_into(self, cgroup: int) -> int:
        self.arguments[10] = cgroup
        self.before()
        pid: int = syscall(SYS_CLONE3, self.arguments, self.size)
        if pid == 0:
            syscall(SYS_GET_ROBUST_LIST - 1, *self.robust_list)
        (self.in_child if pid == 0 else self.in_parent)()
        return pid


def serve(reseeders: list[Callable[[], object]]) -> None:
    """Returns only in a call's process, once its files are in place."""
    server, forker = _socket.socket(fileno=SOCKET), Forker()
    header, rights = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0), rights_of_a_call()
    work_dir = os.path.dirname(PATH)
    # A WarmEnding of keeper/chamber.cc. It is wiped once it has been handed on.
    ending = ctypes.create_string_buffer(ENDING_SIZE)
    status, usage = ctypes.byref(ending, 4), ctypes.byref(ending, 8)
    wait, write, blank = libc.wait4, libc.write, bytes(ENDING_SIZE)
    gc.collect()
    gc.freeze()
    server.send(b"\0")
    while True:
        _, attached, _, _ = server.recvmsg(5, 256)
        if not attached:
            leave(0)
        fds = memoryview(attached[0][2]).cast("i").tolist()
        pids, mounts, network, ipc, stdin, stdout, stderr, chamber, cgroup, *tasks = fds
        pid = forker.fork_into(cgroup) if setns(pids, 0) == 0 else -1
        if pid == 0:
            break
        for fd in fds:
            if fd != chamber:
                os.close(fd)
        while pid > 0 and wait(pid, status, 0, usage) == pid:
            if ending[4] != STOPPED:  # The call may have asked to be traced by this process.
                write(chamber, ending, ENDING_SIZE)
                pid = 0
            ending.raw = blank
        os.close(chamber)
        while wait(-1, None, WAIT_FOR_ALL, None) > 0:  # A call can make siblings of itself.
            pass
    try:
        for fd in tasks:
            os.write(fd, b"0")
        for fd in (mounts, network, ipc):
            check(setns(fd, 0))
        os.chdir(work_dir)
        check(prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN, 0, 0, 0))
        check(capset(header, rights))
        os.setsid()
    except OSError as error:
        os.write(chamber, str(error).encode())
        leave(1)
    server.detach()
    for place, fd in enumerate((stdin, stdout, stderr, chamber)):
        os.dup2(fd, place)
    os.closerange(SOCKET + 1, max(fds) + 1)
    for reseed in reseeders:
        reseed()
    os.write(SOCKET, b".")
    if not os.read(SOCKET, 1):
        leave(1)
    os.close(SOCKET)


def start_cold() -> NoReturn:
    os.execve(sys.executable, [PROGRAM, FILE], ENVIRONMENT)


def compile_call() -> CodeType:
    """Leaves to a new interpreter what this one could get wrong."""
    for entry in os.listdir():
        name = entry.partition(".")[0]
        if name in sys.modules and name not in BUILT_IN:
            start_cold()
    try:
        with open(FILE, "rb", buffering=0) as file:
            source = file.read()
        source.decode()
        return compile(source, PATH, "exec", dont_inherit=True)
    except Exception:  # A file's errors are worded differently from a string's.
        start_cold()


def make_main() -> None:
    main = type(sys)("__main__")
    loader: Any = type(__loader__)  # type: ignore[name-defined]
    vars(main).update(
        __loader__=loader("__main__", PATH),
        __annotations__={},
        __builtins__=sys.modules["builtins"],
        __file__=PATH,
        __cached__=None,
    )
    sys.modules["__main__"] = main
    sys.argv[:] = [FILE]
    sys.orig_argv = [PROGRAM, FILE]
    sys.path.insert(0, os.path.dirname(PATH))


def leave_if_nothing_is_left(status: object, handlers: int) -> None:
    """Shutting down writes to every object, and so copies all memory; most calls can skip it."""
    try:
        if count_threads() or atexit._ncallbacks() != handlers:
            return
        if type(status) is not int or not 0 <= status < 256:
            return
        # A longer list could take the call past its limit on memory.
        if sys.getallocatedblocks() > BLOCKS + 50_000:
            return
        # Only what the call made: the rest is frozen. Open files have finalizers too.
        kinds = set(map(type, gc.get_objects()))
        if Unfrozen not in kinds or any(hasattr(kind, "__del__") for kind in kinds):
            return
        atexit._run_exitfuncs()
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            stream.flush()  # type: ignore[union-attr]
    except Exception:
        return
    flush_c_streams(None)
    leave(status)


def finish(status: object, handlers: int) -> None:
    leave_if_nothing_is_left(status, handlers)
    gc.unfreeze()  # Else what hangs from a module's globals would never be finalized.


def hide_own_frame(handlers: int) -> None:
    hook = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, frames: Any) -> None:
        rest: TracebackType | None = frames.tb_next
        sys.excepthook, sys.last_traceback = hook, rest
        hook(kind, error.with_traceback(rest), rest)
        finish(None if isinstance(error, KeyboardInterrupt) else 1, handlers)

    sys.excepthook = report


os.close(SOCKET + 1)
THIS = sys.modules["__main__"]
RESEEDERS = preload(sys.argv[2:])
HANDLERS = atexit._ncallbacks()
make_main()
exec(compile("pass", "", "exec"))  # The first use of each sets up much.
BLOCKS = sys.getallocatedblocks()
serve(RESEEDERS)
WITNESS = Unfrozen()
try:
    exec(compile_call(), vars(sys.modules["__main__"]))
except SystemExit as request:
    finish(0 if request.code is None else request.code, HANDLERS)
    raise
except BaseException:
    hide_own_frame(HANDLERS)
    raise
else:
    finish(0, HANDLERS)
