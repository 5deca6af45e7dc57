"""fork(memory=True) continues every process in every copy."""

import contextlib
import itertools
import time

import pytest

from harness import eventually, output, read_until

COUNTER = "n=0; while read line; do n=$((n + 1)); echo $n $line; done"


@pytest.fixture
def fork():
    with contextlib.ExitStack() as stack:
        yield lambda box, count: list(map(stack.enter_context, box.fork(count, memory=True)))


def test_processes_and_shells_go_on_apart(create, busybox, backend, fork):
    box = create(busybox, backend=backend, start="echo once >>/starts", ready="test -s /starts")
    counter = box.spawn(COUNTER)
    counter.send("shared\n")
    read_until(counter.stream(), "1 shared\n")
    box.shell(op_id="shell").run("V=kept; echo memory >/dev/shm/file; sleep 999 & JOB=$!")
    family = [box, *fork(box, 2)]
    for member in family:
        own = member.process(counter.id)
        own.send(f"{member.id}\n", close=True)
        assert own.wait().stdout == f"1 shared\n2 {member.id}\n"
        script = f"kill -0 $JOB && echo $V $(cat /dev/shm/file /starts); echo {member.id} >>/file"
        assert member.shell(op_id="shell").run(script).stdout == "kept memory once\n"
    assert [output(member, "cat /file") for member in family] == [member.id for member in family]
    assert len({output(member, "head -c 16 /dev/urandom | md5sum") for member in family}) == 3


DRAW = """
import os
with open("/dev/shm/drawn", "w", buffering=1) as file:
    while not os.path.exists("/stop"):
        print(os.urandom(8).hex(), file=file)
"""


@pytest.mark.slow
def test_no_copy_draws_a_number_before_it_has_its_own_entropy(create, backend, fork):
    box = create(backend=backend)
    box.spawn(["python3", "-c", DRAW])
    eventually(lambda: box.exec("test -s /dev/shm/drawn").exit_code == 0, 30)
    family = [box, *fork(box, 2)]
    drawn = [set(output(one, "touch /stop; cat /dev/shm/drawn").split()) for one in family]
    # Every pair shares what was drawn before the fork, and one call may have been under way.
    shared = [len(one & other) for one, other in itertools.combinations(drawn, 2)]
    assert min(shared) > 0
    assert max(shared) - min(shared) <= 1


@pytest.mark.slow
def test_a_copy_outlives_its_paused_origin_and_can_be_forked(box, fork):
    box.write("/dev/shm/file", "memory")
    box.pause()
    [copy] = fork(box, 1)
    box.stop()
    [again] = fork(copy, 1)
    asked = time.time()
    assert int(output(again, "date +%s")) > asked - 2
    assert again.read("/dev/shm/file") == b"memory"
