"""Programs that run as a call or as a command, after which a sandbox is fit for the next.

Every bomb and hog is bounded, so that a limit that fails does not take the host with it.
"""

import textwrap
from dataclasses import dataclass

from .agent import MEMORY_MB
from .checks import CONTAINED, EVERYWHERE, ended, ending_of, same

MIB = 1 << 20
KILL_ALL = "kill -9 -1 2>/dev/null; :"
HOG = "dd if=/dev/zero of=/dev/null bs=512M count=1"
# Up to 1,023 shells, which bash keeps trying to fork.
BOMB = "b() { (($1)) && { b $(($1 - 1)) | b $(($1 - 1)) & }; sleep 999; }; b 9"


@dataclass(frozen=True)
class Script:
    name: str
    weight: int
    code: str
    ending: str = "exited 0"
    prints: bytes = b""
    language: str = "bash"
    max_output: int = 64 << 10
    ending_in_call: str = ""  # If it differs. A call's files are memory.
    tidy: str = ""  # What the agent then runs in a sandbox.
    briefs: int = 1  # How many times `agent.brief` it gets, if it must time out.
    backends: tuple[str, ...] = EVERYWHERE

    def run(self, agent):
        word, code = agent.word(), textwrap.dedent(self.code)
        if self.language == "python":
            code = f"import errno, os, sys, time\nprint({word!r}, flush=True)\n{code}"
        else:
            code = f"echo {word}\n{code}"
        timeout = agent.brief * self.briefs if self.ending == "timeout" else agent.patience
        limits = {"timeout": timeout, "max_output": self.max_output}
        if agent.backend == "fncall":
            result = agent.client.call(code, self.language, memory_mb=MEMORY_MB, **limits)
            self._check(result, self.ending_in_call or self.ending, word)
            return
        command = ["python3", "-c", code] if self.language == "python" else code
        self._check(agent.box.exec(command, **limits), self.ending, word)
        if self.tidy:
            ended(agent.exec(self.tidy))

    def _check(self, result, ending, word):
        same(ending_of(result), ending, f"the end of {result}")
        whole, half = f"{word}\n".encode() + self.prints, self.max_output // 2
        kept = whole if len(whole) <= self.max_output else whole[:half] + whole[-half:]
        same(result.stdout_bytes, kept, f"the output of {result}")
        same(result.stdout_total, len(whole), "the size of the output")
        cut = max(len(whole), result.stderr_total) > self.max_output
        same(result.truncated, cut, "truncated")


def python(*arguments, **options):
    return Script(*arguments, language="python", **options)


_ENDINGS = [
    Script("exits as if killed", 60, "exit 137", "exited 137"),
    Script("kills itself", 60, "kill -9 $$", "signaled 9"),
    Script("kills its group", 60, "kill -TERM 0", "signaled 15"),
    Script("kills everything", 60, "sleep 99 & kill -9 -1; wait $!", "exited 137"),
    Script("signals PID 1", 60, "kill -9 1; kill -STOP 1; kill -TERM 1; exit 5", "exited 5"),
    Script("overflows its stack", 20, "ulimit -s 256; f() { f; }; f", "signaled 11"),
    Script("closes its descriptors", 60, "exec <&- >&- 2>&-; exit 3", "exited 3"),
    Script("waits for input", 60, "read -r line", "exited 1"),
    Script("has a syntax error", 60, "if then fi (", "exited 2"),
    Script("runs what is not there", 60, "no-such-program", "exited 127"),
    Script("breaks a pipe", 40, "set -o pipefail; yes | head -n 1", "exited 141", b"y\n"),
    Script("tries to mount", 20, "mount -t tmpfs none /mnt", "exited 32", backends=CONTAINED),
    python("crashes", 10, "import ctypes; ctypes.string_at(0)", "signaled 11"),
    python("recurses for ever", 10, "def f(): f()\nf()", "exited 1"),
    Script("hangs", 1, "trap '' INT TERM HUP; setsid sleep 999 & sleep 999", "timeout"),
    Script("stops itself", 1, "kill -STOP $$", "timeout"),
]

_OUTPUT = [
    Script(
        "prints every byte",
        60,
        "printf '" + "".join(f"\\{byte:03o}" for byte in range(256)) + "'",
        prints=bytes(range(256)),
    ),
    Script("floods", 4, "yes | head -c 16M", prints=b"y\n" * (8 * MIB)),
    Script("floods, all kept", 1, "yes | head -c 4M", prints=b"y\n" * 2 * MIB, max_output=8 * MIB),
    Script("floods its errors", 4, "head -c 16M /dev/zero >&2; exit 1", "exited 1"),
    Script("floods after its end", 10, "yes >&2 & exit 4", "exited 4", tidy=KILL_ALL),
    Script("prints one huge line", 10, r"head -c 1M /dev/zero | tr '\0' x", prints=b"x" * MIB),
    Script("prints byte by byte", 10, "for _ in {1..2000}; do printf x; done", prints=b"x" * 2000),
]

_PROCESSES = [
    Script("leaves orphans", 40, "(setsid sleep 999 &); (nohup sleep 999 >&2 &)", tidy=KILL_ALL),
    python("leaves zombies", 4, "for _ in range(20):\n    os.fork() or os._exit(0)"),
    # While it forks it waits for a CPU, which on a busy node is a stall unless most of its time is
    # still to come. Under emulation it would be forking throughout.
    Script(
        "waits on a fork bomb", 1, f"trap '' TERM; {BOMB}", "timeout", briefs=3, backends=CONTAINED
    ),
    python(
        "forks up to its limit",
        1,
        """
        try:
            for _ in range(1000):
                os.posix_spawn("/bin/sleep", ["sleep", "999"], {})
        except BlockingIOError:
            sys.exit(11)
        """,
        "exited 11",
        tidy=KILL_ALL,
    ),
    python(
        "starts threads to its limit",
        2,
        """
        import _thread
        try:
            for _ in range(1000):
                _thread.start_new_thread(time.sleep, (999,))
        except RuntimeError:
            os._exit(11)
        """,
        "exited 11",
    ),
    python(
        "takes every terminal",
        2,
        """
        try:
            for _ in range(300):
                os.openpty()
        except OSError as error:
            print(errno.errorcode[error.errno])
        """,
        prints=b"ENOSPC\n",
        backends=CONTAINED,  # A machine's are its own kernel's.
    ),
]

_MEMORY = [
    Script("hogs memory", 2, HOG, "oom"),
    python("leaks memory", 2, "kept = [b'x' * (1 << 16) * n for n in [1] * 8192]", "oom"),
    Script("outlives its hog", 1, f"{HOG}; exit 6", "exited 6", ending_in_call="oom"),
    Script("starts four hogs", 1, f"for _ in 1 2 3 4; do {HOG} & done; wait; {HOG}", "oom"),
    Script(
        "fills /dev/shm",
        1,
        "head -c 512M /dev/zero >/dev/shm/fill",
        "exited 1",
        ending_in_call="oom",
        tidy="rm /dev/shm/fill",
    ),
]

_FILES = [
    Script(
        "fills /tmp",
        1,
        "head -c 512M /dev/zero >/tmp/fill",
        "exited 1",
        ending_in_call="oom",
        tidy="rm /tmp/fill && head -c 1M /dev/zero >/tmp/room",
    ),
    Script(
        "makes many files",
        1,
        "mkdir /many; cd /many; touch {1..1000}; ls | wc -l",
        prints=b"1000\n",
        tidy="rm -r /many",
    ),
    python(
        "reads all of /proc and /sys",
        1,
        """
        read = 0
        for top in ("/proc", "/sys"):
            for folder, _, names in os.walk(top):
                for name in names:
                    path = os.path.join(folder, name)
                    # Links lead to what is read anyway, and to this program's own pipes.
                    try:
                        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
                    except OSError:
                        continue
                    try:
                        # Some, such as pagemap, have no end to speak of.
                        read += sum(bool(os.read(fd, 1 << 16)) for _ in range(4)) > 0
                    except OSError:
                        pass
                    os.close(fd)
        print(read > 100)
        """,
        prints=b"True\n",
    ),
]

SCRIPTS = [*_ENDINGS, *_OUTPUT, *_PROCESSES, *_MEMORY, *_FILES]
