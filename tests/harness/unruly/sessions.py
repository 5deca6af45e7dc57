"""Workloads of several requests: shells, processes, files, pauses and judging."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from .agent import DISK_MB, MEMORY_MB, WORK
from .checks import SANDBOXES, ended, ending_of, refused, same
from .scripts import BOMB, HOG, KILL_ALL, MIB


@dataclass(frozen=True)
class Session:
    name: str
    weight: int
    run: Callable
    backends: tuple[str, ...]


SESSIONS = []


def session(name, weight, backends=SANDBOXES):
    return lambda run: SESSIONS.append(Session(name, weight, run, backends))


def _read_until(process, stream, mark):
    seen = ""
    with contextlib.closing(process.stream(allow_gaps=True)) as pieces:
        for piece in pieces:
            seen = seen[-100:] + (piece.text if piece.stream == stream else "")
            if mark in seen:
                return
    same(seen, mark, f"the last of {stream}")


def _shell_with_state(agent):
    shell, word = agent.box.shell(), agent.word()
    ended(shell.run(f"kept={word}", agent.patience))
    return shell, word


def _recalls(agent, shell, word):
    ended(shell.run("echo $kept", agent.patience), stdout=f"{word}\n")
    shell.close()


@session("ends its shell", 30)
def _(agent):
    script, ending = agent.chance.choice(
        [
            ("exit 7", "exited 7"),
            ("kill -9 $$", "signaled 9"),
            ("set -e; false", "exited 1"),
            ("exec false", "exited 1"),
        ]
    )
    shell, _ = _shell_with_state(agent)
    same(ended(shell.run(script, agent.patience), ending).shell_exited, True, "shell_exited")
    _recalls(agent, shell, "")


@session("confuses its shell", 30)
def _(agent):
    shell, word = _shell_with_state(agent)
    scripts = [
        ("echo 'unclosed", "exited 2"),
        ("cat", "exited 0"),
        ("exec </dev/null 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-", "exited 0"),
        ("exec >/dev/null 2>&1", "exited 0"),
        ("IFS=x; PS1=; PROMPT_COMMAND='echo noise'; set -fu", "exited 0"),
        ("printf() { :; }; eval() { :; }; read() { :; }", "exited 0"),
        ("trap 'exit 9' USR1; (exit 137)", "exited 137"),
        ("sleep 999 & kill -9 $!; wait $!", "exited 137"),
    ]
    for script, ending in agent.chance.sample(scripts, 4):
        ended(shell.run(script, agent.patience), ending)
    _recalls(agent, shell, word)


@session("hangs its shell", 1)
def _(agent):
    shell, word = _shell_with_state(agent)
    ended(shell.run("sleep 999 & sleep 999", agent.brief), "timeout")
    _recalls(agent, shell, word)


@session("hogs memory in its shell", 1)
def _(agent):
    shell, word = _shell_with_state(agent)
    ended(shell.run(HOG, agent.patience), "oom")
    _recalls(agent, shell, word)


@session("kills its shell and service", 20)
def _(agent):
    (shell, _), service = _shell_with_state(agent), agent.box.spawn(["sleep", "999"])
    ended(agent.exec(KILL_ALL))
    ended(service.wait(agent.patience), "signaled 9")
    _recalls(agent, shell, "")


@session("has its fork bomb killed", 1)
def _(agent):
    bomb = agent.box.spawn(BOMB)
    _read_until(bomb, "stderr", "fork")
    same(agent.box.read(WORK), agent.answer, "its work")
    bomb.kill()
    ended(bomb.wait(agent.patience), "signaled 9")


@session("floods a stream", 4)
def _(agent):
    flood = agent.box.spawn(["yes"], max_output=4096, pty=agent.chance.random() < 0.5)
    _read_until(flood, "stdout", "y")
    flood.kill()
    same(ending_of(flood.wait(agent.patience)), "signaled 9", "the flood's end")


@session("ignores its input", 10)
def _(agent):
    ended(agent.exec("exit 8", stdin=bytes(MIB)), "exited 8")


@session("spins at its CPU limit", 1, ("container",))
def _(agent):
    # In their class it could wait for the other agents, and rightly raise `stalled`.
    with agent.create(cpus=0.05, qos="latency") as box:
        ended(box.exec("while :; do :; done", agent.brief), "timeout")


@session("spins to its cpu_timeout", 1, ("fncall",))
def _(agent):
    ended(agent.client.call("while True: pass", cpu_timeout=0.05), "timeout")


@session("gives files odd names", 20)
def _(agent):
    box, data = agent.box, agent.chance.randbytes(agent.chance.choice([0, 1, 4096, 100_000]))
    name = agent.chance.choice(["-rf", "a\nb", " ", "$(false)", "*", "%2e%2e", "é" * 127, ".wh.x"])
    box.write(f"/odd/{name}", data, mode=0)
    same([(one.name, one.size) for one in box.listdir("/odd")], [(name, len(data))], "the listing")
    box.rename(f"/odd/{name}", "/odd/plain")
    same(box.read("/odd/plain"), data, "the file")
    box.remove("/odd")


@session("sets traps for readers", 10)
def _(agent):
    ended(agent.exec("mkdir /traps; cd /traps; mkfifo fifo; ln -s loop loop; ln -s /dev/zero zero"))
    for name in ("fifo", "loop", "zero"):
        with refused("invalid_argument"):
            agent.box.read(f"/traps/{name}")
    agent.box.remove("/traps")


@session("nests folders deeply", 1)
def _(agent):
    half = "d/" * 150
    ended(agent.exec(f"mkdir -p /deep/{half}{half}"))
    agent.box.remove("/deep")
    with refused("not_found"):
        agent.box.stat("/deep")


@session("uploads past its disk", 1)
def _(agent):
    with refused("disk_full"):
        agent.box.write(WORK, bytes((DISK_MB + 8) * MIB))
    same(agent.box.read(WORK), agent.answer, "its work")


@session("is paused amid its work", 6)
def _(agent):
    shell, word = _shell_with_state(agent)
    churn = agent.box.spawn("while :; do (echo x >/tmp/churn); done")
    agent.box.pause()
    if agent.chance.random() < 0.5:
        agent.box.resume()
    _recalls(agent, shell, word)
    churn.kill()
    ended(churn.wait(agent.patience), "signaled 9")


@session("misbehaves in a call", 2)
def _(agent):
    code, ending = agent.chance.choice(
        [
            (HOG, "oom"),
            ("kill -9 $$", "signaled 9"),
            ("rm -r /call /.dsec-call; exit 3", "exited 3"),
        ]
    )
    limits = {"memory_mb": MEMORY_MB, "timeout": agent.patience}
    ended(agent.client.call(code, "bash", backend=agent.backend, **limits), ending)


@session("spoils what is fetched", 20, ("fncall",))
def _(agent):
    word = agent.word()
    code = f"mkfifo fifo; ln -s loop loop; ln -s /dev/zero zero; echo {word} >shut; chmod 0 shut ."
    result = agent.client.call(code, "bash", fetch=["fifo", "loop", "zero", "shut", "absent"])
    same(ended(result).files, {"shut": f"{word}\n".encode()}, "what was fetched")


@session("fails a judge in every way", 1, ("fncall",))
def _(agent):
    verdicts = {
        "print(1)": "accepted",
        "print(2)": "wrong_answer",
        "print(1); import os; os.abort()": "runtime_error",
        "print(1); b'x' * (512 << 20)": "memory_limit",
        "print('1' + ' ' * 10000)": "output_limit",
    }
    cases = [(program, "1") for program in verdicts]
    limits = {"memory_mb": 32, "max_output": 4096, "timeout": agent.patience}
    judgement = agent.client.judge("exec(input())", cases, **limits)
    same([case.verdict for case in judgement.cases], [*verdicts.values()], "the verdicts")
