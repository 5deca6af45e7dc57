"""Programs that ruin a sandbox, which is then read, paused, forked, packed and graded."""

from dataclasses import dataclass

from .agent import WORK
from .checks import EVERYWHERE, ended, refused, same
from .scripts import BOMB, Script, python

_TEST = "[[ $(<%s) == %s ]]; echo $((!$?)) >/logs/verifier/reward.txt"


@dataclass(frozen=True)
class Wreck:
    script: Script
    next_command: str = "exited 0"  # How `:` then ends, or the code that it raises.
    keeps_work: bool = True
    graded_whole: bool = True  # Whether a grader can run among all its changes.
    too_deep_to_pack: bool = False
    backends: tuple[str, ...] = EVERYWHERE

    @property
    def name(self):
        return self.script.name

    @property
    def weight(self):
        return self.script.weight

    def run(self, agent):
        self.script.run(agent)
        if agent.backend == "fncall":
            return
        self._look(agent, agent.box)
        steps = [self._pause, self._fork, self._pack, self._grade_work, self._grade_all]
        # In a machine each takes seconds.
        for step in agent.chance.sample(steps, 2 if agent.emulated else len(steps)):
            step(agent)
        agent.leave()

    def _look(self, agent, box):
        if self.keeps_work:
            same(box.read(WORK), agent.answer, "its work")
        else:
            with refused("not_found"):
                box.read(WORK)
        if self.next_command == "sandbox_broken" and box is not agent.box:
            with refused("no_shell"):  # A copy never had one.
                box.exec(":", agent.patience)
        elif self.next_command.startswith("exited"):
            ended(box.exec(":", agent.patience), self.next_command)
        else:
            with refused(self.next_command):
                box.exec(":", agent.patience)

    def _pause(self, agent):
        agent.box.pause()
        agent.box.resume()
        self._look(agent, agent.box)

    def _fork(self, agent):
        with agent.box.fork()[0] as copy:
            self._look(agent, copy)

    def _pack(self, agent):
        name = f"unruly/{agent.word()}"
        if self.too_deep_to_pack:
            with refused("limit_exceeded"):
                agent.box.pack_diff(name)
            return
        agent.box.pack_diff(name)
        with agent.create(name) as copy:
            self._look(agent, copy)
        agent.client.images.remove(name)

    def _grade(self, agent, **options):
        tests = {"test.sh": _TEST % (WORK, agent.answer.decode())}
        verdict = agent.box.verify(tests, timeout=agent.patience, **options)
        return verdict.status, verdict.reward, verdict.detail

    def _grade_work(self, agent):
        *verdict, detail = self._grade(agent, take=[WORK])
        same(verdict, ["graded", self.keeps_work], f"its work's verdict ({detail})")

    def _grade_all(self, agent):
        *verdict, detail = self._grade(agent, mode="files")
        expected = ["graded", self.keeps_work] if self.graded_whole else ["missing", None]
        same(verdict, expected, f"the verdict on all its files ({detail})")


_DEEP = "for _ in range(2500):\n    os.mkdir('d')\n    os.chdir('d')"
_LITTER = r"""
    mkdir /litter; cd /litter
    touch $'\xff\xfe' $'a\nb' .wh.gone .wh..wh..opq
    touch -d 1901-01-01 old; touch -d 9999-01-01 new
    mkfifo fifo; ln -s loop loop; ln -s / up; ln old twin; chmod 7777 new; chown 65000:65000 old
    truncate -s 100G sparse
    python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'
"""
_FILL = "head -c 512M /dev/zero >/fill; for n in {1..50}; do echo x >/fill$n; done; exit 1"

WRECKS = [
    Wreck(
        Script(
            "deletes everything", 1, "rm -rf --no-preserve-root / 2>&-; [[ -e /usr ]]", "exited 1"
        ),
        next_command="sandbox_broken",
        keeps_work=False,
        graded_whole=False,
    ),
    Wreck(
        Script("deletes its shells", 1, "rm /bin/bash /bin/sh"),
        next_command="sandbox_broken",
        graded_whole=False,
    ),
    Wreck(
        Script("deletes its C library", 1, "rm /lib/*/libc.so.6"),
        next_command="exited 127",
        graded_whole=False,
    ),
    Wreck(Script("deletes /etc and /tmp", 1, "rm -rf /etc /tmp /root 2>&-; :")),
    Wreck(Script("deletes its devices", 1, "rm -rf /dev/* 2>&-; :")),
    Wreck(
        Script("garbles its users", 1, "head -c 99999 /dev/urandom | tee /etc/group >/etc/passwd")
    ),
    Wreck(
        Script(
            "takes all permissions", 1, "mkdir -p /work; chmod -R 0 /work /etc /bin/bash; chmod 0 /"
        ),
        graded_whole=False,
    ),
    Wreck(Script("leaves its disk full", 1, _FILL, "exited 1", ending_in_call="oom")),
    Wreck(python("nests past PATH_MAX", 1, _DEEP), graded_whole=False, too_deep_to_pack=True),
    Wreck(Script("litters", 1, _LITTER)),
    Wreck(Script("leaves a fork bomb", 1, f"({BOMB}) &>/dev/null &")),
    Wreck(Script("stops everything", 1, "sleep 999 & kill -STOP -1")),
]
