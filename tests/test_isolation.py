"""Nothing of the host, the platform or a neighbour can be read, signalled or reached.

Each test tries an ordinary operation, on something that the test itself set up, and expects a
refusal.
"""

import os
import secrets
import shutil
import socket
from urllib.parse import urlsplit

import pytest

import dsec
from harness import eventually, output, python, scaled, sleeping

CONNECT = """
    import errno, socket, sys
    where = sys.argv[1]
    family, address = (
        (socket.AF_INET, ("127.0.0.1", int(where))) if where.isdigit()
        else (socket.AF_UNIX, where.replace("@", "\\0"))
    )
    print(errno.errorcode.get(socket.socket(family).connect_ex(address), "connected"))
"""


@pytest.fixture
def host_file(tmp_path):
    path = tmp_path / "canary"
    path.write_text("of the host")
    return path


@pytest.mark.core
def test_files_of_the_host_and_of_neighbours_are_absent(create, host_file):
    first, second = create(), create()
    output(first, "echo mine | tee /etc/issue /tmp/mine /dev/shm/mine; rm /usr/bin/git")
    for path in (host_file, f"/../../..{host_file}", "/tmp/mine", "/dev/shm/mine"):
        assert second.exec(["cat", path]).exit_code == 1
        with pytest.raises(dsec.NotFoundError):
            second.read(path)
    assert "mine" not in output(second, "cat /etc/issue; ls /usr/bin/git")


@pytest.mark.core
def test_processes_of_the_host_and_of_neighbours_are_absent(create):
    first, second = create(), create()
    first.spawn("sleep 7800")
    eventually(lambda: sleeping(first, 7800) == 1)
    assert len(output(second, ["ps", "-A", "-o", "pid="]).split()) == 2
    second.exec("kill -9 -1")
    assert sleeping(first, 7800) == 1


def test_sockets_of_the_host_are_out_of_reach(server, box):
    name = "@dsec-test-" + secrets.token_hex(8)
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(name.replace("@", "\0"))
        unix.listen()
        for where in (tcp.getsockname()[1], urlsplit(server.url).port, name):
            assert python(box, CONNECT, where) == "ECONNREFUSED"


def test_sockets_and_ipc_of_a_neighbour_are_out_of_reach(create):
    listen = """python3 -uc 'import socket, time
tcp, unix = socket.create_server(("", 8000)), socket.socket(socket.AF_UNIX)
unix.bind("\\0mine"); unix.listen(); print(); time.sleep(99)'"""
    first, second = create(), create()
    next(first.spawn(listen).stream())
    for where in (8000, "@mine"):
        assert python(first, CONNECT, where) == "connected"
        assert python(second, CONNECT, where) == "ECONNREFUSED"
    output(first, "ipcmk -M 4096")
    assert ("0x" in output(first, "ipcs -m"), "0x" in output(second, "ipcs -m")) == (True, False)


@pytest.mark.core
def test_there_is_only_loopback_and_no_route(box):
    devices = [line.split(":")[0].strip() for line in output(box, "cat /proc/net/dev").splitlines()]
    assert devices[2:] == ["lo"]
    assert output(box, "cat /proc/net/route").splitlines()[1:] == []


def test_the_guests_channel_has_no_name_inside(box):
    assert output(box, "find / /dev -xdev -type s") == ""
    assert "@" not in output(box, "cat /proc/net/unix")


@pytest.mark.core
def test_root_is_unprivileged_outside(box):
    for line in output(box, "cat /proc/self/uid_map /proc/self/gid_map").splitlines():
        assert int(line.split()[1]) >= 65536
    status = dict(line.split(":", 1) for line in output(box, "cat /proc/self/status").splitlines())
    dockers_default_set = 0xA80425FB
    assert int(status["CapBnd"], 16) & ~dockers_default_set == 0
    assert int(status["CapEff"], 16) & ~dockers_default_set == 0
    assert status["Seccomp"].strip() == "2"


def test_every_namespace_is_its_own(create):
    kinds = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"]
    links = [f"/proc/self/ns/{kind}" for kind in kinds]
    inside = [output(create(), ["readlink", *links]).split() for _ in range(2)]
    assert len({*inside[0], *inside[1], *map(os.readlink, links)}) == 3 * len(kinds)


@pytest.mark.core
def test_privileged_operations_are_denied(box):
    for applet in ("mount", "umount"):
        box.upload(shutil.which("busybox"), f"/usr/local/bin/{applet}")
    scripts = [
        "mount -t tmpfs none /mnt",
        "mount -o remount,rw /sys",
        "umount /proc/meminfo",
        "unshare --user true",
        "unshare --mount true",
        "unshare --net true",
        "nsenter -t 1 -m true",
        "mknod /tmp/device c 1 3",
        "dmesg",
        "chrt -f 1 true",
        "mkdir /sys/fs/cgroup/own",
        # These only open the file, and so would change nothing if they were allowed.
        ": >>/proc/sys/kernel/core_pattern",
        ": >>/proc/sys/vm/drop_caches",
        ": >>/proc/sys/kernel/hostname",
        ": >>/proc/sysrq-trigger",
    ]
    statuses = {script: box.exec(script).exit_code for script in scripts}
    assert {script: s for script, s in statuses.items() if s in (0, 127, None)} == {}


def test_risky_kernel_interfaces_are_closed(box):
    script = """
        import ctypes, errno, platform, socket
        libc = ctypes.CDLL(None, use_errno=True)
        numbers = {"x86_64": (321, 298, 250, 323), "aarch64": (280, 241, 219, 282)}
        names = ("bpf", "perf_event_open", "keyctl", "userfaultfd", "io_uring_setup", "fsopen")
        for name, number in zip(names, (*numbers[platform.machine()], 425, 430)):
            failed = libc.syscall(number, 0, 0, 0, 0, 0) < 0
            if not failed or ctypes.get_errno() not in (errno.EPERM, errno.ENOSYS):
                print(name)
        for family in (socket.AF_VSOCK, socket.AF_ALG):
            try:
                socket.socket(family, socket.SOCK_SEQPACKET)
                print(family)
            except OSError:
                pass
    """
    assert python(box, script) == ""


@pytest.mark.core
def test_what_building_a_sandbox_needs_is_taken_back(box):
    """Past the filters, each of these would fail in another way, or not be counted."""
    script = """
        import ctypes, errno
        libc = ctypes.CDLL(None, use_errno=True)
        for number in (431, 442):  # fsconfig and mount_setattr
            libc.syscall(number, -1, 0, 0, 0, 0)
            print(errno.errorcode[ctypes.get_errno()])
        libc.setns(-1, 0)
        print(errno.errorcode[ctypes.get_errno()])
    """
    assert python(box, script).split() == ["ENOSYS", "ENOSYS", "EPERM"]
    assert [event.target for event in box.events()] == ["setns"]


@pytest.mark.core
def test_pid_1_cannot_be_inspected_or_changed(box):
    attach = "import ctypes, sys; sys.exit(ctypes.CDLL(None).ptrace(0x4206, 1, 0, 0))"
    scripts = [
        "prlimit --pid 1 --nofile=3:3",
        "renice -n 19 -p 1",
        "taskset -p 1 1",
        "chrt --idle -p 0 1",
        "ionice -c 3 -p 1",
        f"python3 -c '{attach}'",
        "echo 1000 >/proc/1/oom_score_adj",
        "cat /proc/1/environ",
        "cat /proc/1/exe",
        "readlink /proc/1/fd/*",
        ": </proc/1/mem",
        "ls /proc/1/root/",
    ]
    statuses = {script: box.exec(script).exit_code for script in scripts}
    assert {script: s for script, s in statuses.items() if s in (0, 127, None)} == {}


def test_renicing_a_user_or_a_group_does_not_reach_pid_1(box):
    before = output(box, "ps -o ni= -p 1")
    box.exec("renice -n 19 -u root; renice -n 19 -g 1")
    assert output(box, "ps -o ni= -p 1") == before


def test_no_signal_disturbs_pid_1(box):
    process = box.spawn("cat")
    box.exec("for n in $(seq 64); do kill -$n 1; done")
    process.send("alive", close=True)
    assert process.wait(timeout=scaled(10)).stdout == "alive"


def test_links_in_file_operations_resolve_inside(box, host_file):
    output(box, f"ln -s {host_file} /absolute; ln -s ../../../..{host_file.parent} /relative")
    for path in ("/absolute", "/relative/canary", f"/proc/1/root{host_file}"):
        with pytest.raises(dsec.CallerError):
            box.read(path)
    box.write(host_file, "of the sandbox")
    box.write("/absolute", "through the link")
    assert box.read("/relative/canary") == b"through the link"
    box.remove("/relative/canary")
    assert host_file.read_text() == "of the host"


@pytest.mark.core
def test_file_operations_do_not_reach_the_guests_descriptors(box):
    targets = [f"/proc/{pid}/fd/{n}" for pid in ("self", 1) for n in range(10)]
    targets += ["/proc/self/exe", "/proc/1/exe", "/proc/1/environ", "/proc/self/mem"]
    output(box, "; ".join(f"ln -s {target} /link{n}" for n, target in enumerate(targets)))
    for n, target in enumerate(targets):
        for operation in (box.read, box.listdir, lambda path: box.write(path, "x")):
            with pytest.raises(dsec.Error) as caught:
                operation(f"/link{n}")
            assert caught.value.fault != "platform", (target, caught.value)
    assert output(box, "echo fine") == "fine"


def test_the_hosts_details_are_hidden(box):
    files = ["kcore", "keys", "timer_list", "sched_debug", "kmsg", "kpageflags", "slabinfo"]
    files += ["cmdline", "partitions", "diskstats", "interrupts", "modules", "vmallocinfo"]
    readable = f'for f in {" ".join(files)}; do test -z "$(head -c 9 /proc/$f)" || echo $f; done'
    assert output(box, readable) == ""
    folders = "/sys/firmware/* /sys/block/* /sys/class/dmi/* /sys/kernel/debug/* /sys/fs/btrfs/*"
    assert box.exec(f"ls -d {folders}").stdout == ""
    assert output(box, "find /dev -type b -o -name kvm -o -name kmsg -o -name mem") == ""
    assert output(box, "hostname") != socket.gethostname()


def test_the_servers_paths_and_environment_are_hidden(private_server, monkeypatch):
    monkeypatch.setenv("OF_THE_SERVER", "canary-in-the-environment")
    server = private_server()
    with server.client() as client, client.create("busybox") as box:
        files = "/proc/self/mountinfo /proc/self/cgroup /proc/1/cmdline /proc/1/maps /etc/hosts"
        seen = box.exec(f"env; cat {files}").stdout + box.shell().run("env").stdout
    for private in ("canary-in-the-environment", server.folder.name, server.api_key):
        assert private not in seen


def test_a_neighbours_locks_are_not_listed(create):
    box, neighbour = create(), create()
    script = """if 1:
        import fcntl, struct, time
        file = open("/lock", "w")
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 4242, 1, 0))
        print("held", flush=True)
        time.sleep(999)
    """
    assert "held" in next(neighbour.spawn(["python3", "-c", script]).stream()).text
    assert output(box, "cat /proc/locks") == ""
