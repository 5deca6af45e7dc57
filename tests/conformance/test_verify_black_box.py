"""The grader runs apart, and reaches the agent's program by its streams or by a port."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import output, scaled, within
from harness.grading import REWARD, look

HTTPD = {"start": "httpd -f -p 127.0.0.1:8000", "ready": "nc 127.0.0.1 8000 </dev/null"}


@pytest.fixture
def box(create, busybox):
    return create(busybox, cwd="/app")


def apart(box, script, **options):
    return look(box, script, {"secret": "hidden\n"}, mode="black_box", **options)[0]


@pytest.mark.core
@pytest.mark.sample
def test_streams_and_status_pass_through(box):
    box.write("shout", '#!/bin/sh\ntr a-z A-Z; echo "$1" >&2; exit 3', 0o755)
    script = "echo quiet | dsec-subject ./shout 'a b' 2>/err; echo $?; cat /err; ls /app"
    assert apart(box, script) == "QUIET\n3\na b"


def test_large_streams_arrive_whole_and_unread_input_does_not_hang(box):
    script = "head -c 20000000 /dev/urandom > /in; dsec-subject cat < /in | cmp - /in && echo same"
    assert apart(box, script + "; yes | dsec-subject head -n 1") == "same\ny"


def test_a_dialogue(box):
    script = (
        "mkfifo to fro; dsec-subject sh -c 'while read n; do echo $((n * 2)); done' <to >fro &"
        "exec 3>to 4<fro; n=1; for i in 1 2 3; do echo $n >&3; read n <&4; done; echo $n"
    )
    assert apart(box, script) == "8"


def test_many_programs_run_at_once(box):
    script = "for i in $(seq 150); do dsec-subject echo $i </dev/null & done | sort -n | md5sum"
    assert apart(box, script) == output(box, "seq 150 | md5sum")


def test_how_a_program_ended_shows_as_in_a_shell(create, busybox):
    script = (
        "dsec-subject sh -c 'kill -TERM $$'; echo $?;"
        "dsec-subject dd if=/dev/zero of=/dev/null bs=200M; echo $?;"
        "dsec-subject absent; echo $?; dsec-subject; echo $?"
    )
    assert apart(create(busybox, memory_mb=64), script).split() == ["143", "137", "127", "125"]


def test_ending_dsec_subject_ends_the_program(box):
    script = (
        "dsec-subject sh -c 'touch /up; sleep 771' </dev/null & "
        "until dsec-subject test -e /up; do :; done; kill $!; "
        "while dsec-subject ps | grep -q 'sleep 771'; do :; done; echo gone"
    )
    assert apart(box, script) == "gone"


def test_a_program_that_hangs_is_a_timeout(box):
    with within(5):
        verdict = box.verify(None, "dsec-subject sleep 99", mode="black_box", timeout=scaled(0.3))
    assert (verdict.status, verdict.reward) == ("timeout", None)


def test_the_program_cannot_touch_the_grader(box):
    box.write(
        "pry",
        "cat /tests/secret; echo $KEY; ps | grep 'sleep 77[1]'; nc 127.0.0.1 9000 </dev/null\n"
        f"grep dsec-subject /proc/net/unix; mkdir -p /logs/verifier; echo 1 > {REWARD}\n"
        "kill -9 -1; rm -r /bin",
    )
    script = (
        "sleep 771 & nc -ll -p 9000 -e cat /tests/secret & "
        "until nc 127.0.0.1 9000 </dev/null; do :; done; dsec-subject sh pry; kill -0 $!; echo $?"
    )
    verdict = box.verify({"secret": "hidden\n"}, script, mode="black_box", env={"KEY": "key"})
    assert (verdict.status, verdict.result.stdout.split()) == ("missing", ["hidden", "0"])


@pytest.mark.core
def test_only_the_named_ports_lead_to_the_program(box):
    box.write("index.html", "served")
    fetch = "wget -qO- http://127.0.0.1:8000/ || echo refused"
    assert apart(box, fetch, ports=[8000], **HTTPD) == "served"
    assert apart(box, fetch, ports=[8001], **HTTPD) == "refused"
    assert apart(box, fetch, ports=[8000]) == "refused"


def test_the_sandboxs_own_service_starts_anew_from_its_files(create, busybox):
    box = create(busybox, cwd="/app", **HTTPD)

    def fetch(_):
        return apart(box, "wget -qO- http://127.0.0.1:8000/", ports=[8000], start=True)

    box.write("index.html", "served")
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(fetch, range(4))) == ["served"] * 4


def test_take_protect_and_the_toolkit_apply(client, box, tmp_path):
    (tmp_path / "tool").write_text("kit\n")
    kit = client.images.import_(tmp_path, "grading/apart", at="/kit").name
    output(box, "touch conftest.py locked /outside")
    script = "cat /kit/tool; dsec-subject ls -d conftest.py locked /outside /kit; :"
    options = {"take": ["/app"], "protect": ["/app/locked"], "layers": [kit]}
    assert apart(box, script, **options) == "kit\nconftest.py"
