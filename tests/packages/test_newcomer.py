"""The life of the packages on a clean machine. Each test leaves dsec installed and running."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, eventually

from .machine import HOME, Machine

README = (ROOT / "README.md").read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def first_block(language):
    return blocks(README, language)[0]


@pytest.fixture(scope="module")
def clean(dist):
    made = subprocess.check_output(["bash", ROOT / "scripts/clean_machine.sh"], text=True)
    with Machine(Path(made.strip())) as machine:
        for package in dist.glob("*.deb"):
            shutil.copy(package, machine.path(HOME))
        machine.ok("sudo apt-get update --error-on=any")
        assert machine.run("type -P python3 cc mkfs.btrfs mmdebstrap dbus-daemon").stdout == ""
        yield machine


@pytest.fixture(scope="module")
def first_output(clean):
    return clean.ok(first_block("sh"))


@pytest.fixture
def machine(clean, first_output):
    """After the README's first commands."""
    clean.ok("sudo systemctl reset-failed dsec")  # systemd allows five starts in ten seconds.
    return clean


def python(machine, program):
    return machine.ok("sudo python3 -", f"import dsec\nclient = dsec.Client()\n{program}")


def main_pid(machine):
    return machine.ok("systemctl show --value --property=MainPID dsec")


def repack(machine, version):
    """Makes ~/upgrade/dsec.deb, which differs in its version."""
    machine.ok(f"""
        rm -rf upgrade && mkdir upgrade && dpkg-deb --raw-extract dsec_*.deb upgrade/tree
        cd upgrade
        sed -i 's/^Version: .*/Version: {version}/' tree/DEBIAN/control
        dpkg-deb --root-owner-group -Znone --build tree dsec.deb
    """)


def test_three_commands_give_a_reward(machine, first_output):
    commands = first_block("sh").splitlines()
    assert len(commands) == 3
    assert not [line for line in commands if re.search(r"[;&|$`]", line.partition("#")[0])]
    assert first_output.splitlines()[-1] == "graded 1.0"
    assert machine.run("type -P cc gcc g++").stdout == ""


def test_the_first_example_runs_as_the_readme_has_it(machine):
    assert machine.ok("sudo python3 -", first_block("python")) == "graded 1.0"
    shipped = machine.path("/usr/share/doc/dsec/examples/first_rollout.py").read_text()
    assert shipped.endswith(first_block("python"))


def test_the_commands_of_the_page_on_installing_run(machine):
    done = {line.partition("#")[0].strip() for line in first_block("sh").splitlines()}
    lines = "".join(blocks((ROOT / "docs/install.md").read_text(), "sh")).splitlines()
    printed = machine.ok("\n".join(line for line in lines if line not in done))
    assert "trial sandbox" in printed
    assert "\n42\n" in printed
    assert "base" in printed.splitlines()[-1]


def test_other_users_need_a_key_and_are_told_how_to_get_one(machine):
    refused = machine.run("dsec image ls")
    assert refused.returncode == 1
    advice = re.search(r"use sudo, or (export .*)", refused.stderr)[1]
    assert "base" in machine.ok(f"{advice}\ndsec image ls")
    assert "UnauthenticatedError" in machine.run("python3 -", first_block("python")).stderr
    assert machine.ok(f"{advice}\npython3 -", first_block("python")) == "graded 1.0"


def test_the_machines_key_goes_to_no_url_that_was_named(machine):
    """Not even to its own server, which shows whether a key came."""
    named = "sudo DSEC_URL=http://127.0.0.1:7437"
    assert "DSEC_API_KEY is not set" in machine.run(f"{named} dsec ls").stderr
    for how, arguments in ((named, ""), ("sudo", "'127.0.0.1:7437'"), ("sudo", "api_key=''")):
        program = f"import dsec; dsec.Client({arguments}).list()"
        assert "no API key" in machine.run(f"{how} python3 -", program).stderr


def test_the_machines_key_goes_nowhere_after_a_crash(machine):
    """Any user could listen on the server's port."""
    drop_in = machine.path("/run/systemd/system/dsec.service.d")
    drop_in.mkdir()
    (drop_in / "stay-down.conf").write_text("[Service]\nRestart=no\n")
    try:
        machine.ok("sudo systemctl daemon-reload; sudo systemctl kill --kill-whom=main -sKILL dsec")
        eventually(lambda: machine.run("systemctl is-failed dsec").returncode == 0, 60)
        assert "server is not up" in machine.run("sudo dsec ls").stderr
        done = machine.run("sudo python3 -", "import dsec; dsec.Client()")
        assert "UnavailableError: this machine's server is not up" in done.stderr
    finally:
        shutil.rmtree(drop_in)
        machine.ok("sudo systemctl daemon-reload; sudo systemctl start dsec")


def test_a_server_that_ends_withdraws_its_url(private_server):
    server = private_server(busybox=False)
    assert server.stop() == 0
    assert not (server.data_dir / "url").exists()


def test_root_follows_the_server_to_another_port(machine):
    settings = machine.path("/etc/dsec/dsec.toml")
    before = settings.read_text()
    settings.write_text(before.replace('# listen = "127.0.0.1:7437"', 'listen = "127.0.0.1:7500"'))
    try:
        assert "base" in machine.ok("sudo systemctl restart dsec; sudo dsec image ls")
        assert python(machine, "client.list(); print(client.url)") == "http://127.0.0.1:7500"
    finally:
        settings.write_text(before)
        machine.ok("sudo systemctl restart dsec")


def test_async_client_names_what_debian_lacks(machine):
    done = machine.run("python3 -", "import dsec; dsec.AsyncClient()")
    assert "needs aiohttp 3.12" in done.stderr


def test_the_starter_image_holds_nothing_of_the_host(machine):
    look = "cat /etc/hostname; ls /etc/apt/apt.conf.d /etc/dpkg/dpkg.cfg.d /home; git --version"
    seen = machine.ok(f"sudo dsec run base -- sh -c '{look}'")
    assert "git version" in seen
    assert not re.search("mmdebstrap|90test|newcomer", seen)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sudo dsec image starter", "there is an image 'base' already"),
        ("sudo dsec image starter a b", "one name at most"),
        ("sudo dsec image starter new --package ./my.deb", "not the name of a Debian package"),
        ("sudo dsec image starter new --mirror example.org", "--mirror must look like"),
        ("sudo dsec image starter new --mirror http://127.0.0.1:8000/no", "cannot fetch from"),
        pytest.param(
            "sudo dsec image starter new --package no-such",
            "no such package (mmdebstrap: Unable",
            marks=pytest.mark.slow,
        ),
        ("sudo TMPDIR=/absent dsec image starter new", "/absent"),
        ("DSEC_API_KEY=$(sudo cat /var/lib/dsec/admin.key) dsec image starter new", "use sudo"),
    ],
)
def test_a_starter_that_cannot_be_made_says_why(machine, command, message):
    done = machine.run(command)
    assert done.returncode == 1
    assert message in done.stderr
    assert not leftovers(machine)


def leftovers(machine):
    return [path for path in machine.path("/var/tmp").iterdir() if "systemd" not in path.name]


def test_an_interrupted_starter_leaves_nothing(machine):
    script = "sudo sh -c 'echo $$; exec dsec image starter new'"
    with subprocess.Popen(machine.command(script), stdout=subprocess.PIPE, text=True) as starter:
        pid = starter.stdout.readline().strip()
        eventually(lambda: list(machine.path("/var/tmp").glob("mmdebstrap.*/etc/apt")), 60)
        machine.ok(f"sudo sh -c 'kill -TERM {pid}'")
        assert starter.wait() == 143
    assert not leftovers(machine)
    assert machine.run("sudo dsec image inspect new").returncode == 1


def test_an_upgrade_restarts_the_server_and_nothing_else(machine):
    settings = machine.path("/etc/dsec/dsec.toml")
    service = '[services.mirror]\nhosts = ["mirror.example.org:80"]\naddress = "127.0.0.1:8000"\n'
    settings.write_text(settings.read_text() + service)
    machine.ok("sudo systemctl restart dsec")
    server, program = main_pid(machine), machine.path("/usr/bin/dsec").stat().st_ino
    repack(machine, "999")
    # One program, so that its handles too live through the upgrade.
    before, after = python(
        machine,
        """
import subprocess
box = client.create("base", network=["service:mirror"])
shell = box.shell()
shell.run("cd /usr/share; word=kept")
fetch = "curl -fsS http://mirror.example.org/dists/bookworm/InRelease | grep -x Origin:.Debian"
running = box.spawn(f"echo before; read line; echo $line; {fetch}; exit 7")
residents = "grep -lxE 'dsec-(data|relay)' /proc/[0-9]*/comm 2>&- | xargs"
print(subprocess.getoutput(residents))

subprocess.run("apt-get install ./upgrade/dsec.deb >&2", shell=True, check=True)

print(subprocess.getoutput(residents))
assert shell.run("echo $word $PWD").stdout == "kept /usr/share\\n"
running.send(b"after\\n")
result = running.wait()
assert (result.exit_code, result.stdout) == (7, "before\\nafter\\nOrigin: Debian\\n"), result
# Files that nothing has read yet, through the old dsec-data.
assert box.exec("tar -cf /tmp/headers.tar /usr/include").exit_code == 0
with client.create("base", network=["service:mirror"]) as fresh:
    assert fresh.exec(fetch).stdout == "Origin: Debian\\n"
box.stop()
""",
    ).splitlines()

    assert machine.ok("dpkg-query -Wf '${Version}' dsec") == "999"
    assert machine.path("/usr/bin/dsec").stat().st_ino != program
    assert main_pid(machine) not in ("0", server)
    assert machine.ok(f"sudo readlink /proc/{main_pid(machine)}/exe") == "/usr/bin/dsec"
    assert before == after
    programs = machine.ok(f"sudo readlink {after.replace('comm', 'exe')}").splitlines()
    assert programs == ["/usr/bin/dsec (deleted)"] * 2
    assert settings.read_text().endswith(service)


def test_an_upgrade_does_not_start_a_server_that_was_turned_off(machine):
    machine.ok("sudo systemctl disable --now dsec")
    try:
        machine.ok("sudo dpkg --install dsec_*.deb")
        assert main_pid(machine) == "0"
        assert machine.run("systemctl is-enabled dsec").stdout == "disabled\n"
    finally:
        machine.ok("sudo systemctl enable --now dsec")


def test_a_purge_keeps_the_data_and_a_new_installation_finds_it(machine):
    box = machine.ok("sudo dsec create base")
    machine.ok(f"sudo dsec exec {box} -- sh -c 'echo work >/tmp/kept'")

    machine.ok("sudo dpkg --purge dsec python3-dsec")
    assert main_pid(machine) == "0"
    left = machine.ok("sudo find /etc /usr -name '*dsec*'")
    assert left == ""

    machine.ok("sudo dpkg --install ./*.deb")
    assert machine.ok(f"sudo dsec exec {box} -- cat /tmp/kept") == "work"
    machine.ok(f"sudo dsec stop {box}")
