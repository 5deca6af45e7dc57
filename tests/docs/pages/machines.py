"""The pages about calls and virtual machines."""

import subprocess

from harness import ROOT

from ..plan import Exempt, Page, Run
from .common import CLIENT, DEV, ECHO_DISK, with_machines

IMPORT_LANGUAGES = f"client.images.import_({str(ROOT / 'build/languages.tar')!r}, 'languages')"
SUM = r"""
source = '''#include <fstream>
int main() { int a, b; std::ifstream("in.txt") >> a >> b; std::ofstream("out.txt") << a + b; }'''
programs, code = ["print(1)"], "print(1)"
"""
RUN_CODE = """
url=$(<"$BLOCK")
curl -fsS "${url/KEY/$DSEC_API_KEY}" -d '{"code": "print(6 * 7)", "language": "python"}'
"""

CALLS = Page(
    files={"main.rs": 'fn main() { print!("rusty"); }', "input.txt": ""},
    python=CLIENT + SUM,
    prepare=with_machines("microvm"),
    rules={
        "r.peak_memory": Run(prints="^0 42\n", after="assert result.stdout == '1\\n'"),
        "r.ran": Run(before=IMPORT_LANGUAGES, prints="^True  b'3'\n", slow=True),
        "main.rs": Run(prints="^rusty$", slow=True),
        "/run_code": Run(by=RUN_CODE, prints=r'"42\\n"'),
    },
)

JUDGING = Page(
    python=CLIENT
    + r"""code = '''#include <cstdio>
int main() { int a, b; scanf("%d%d", &a, &b); printf("%d", a + b); }'''""",
    rules={
        "client.judge(": Run(before=IMPORT_LANGUAGES, after="assert reward == 1", slow=True),
        "functions.register(": Run(prints="^3\n"),
    },
)

VMS = Page(
    sh=ECHO_DISK + "dsec image import echo.qcow2 debian-disk",
    python=CLIENT,
    prepare=with_machines("microvm", "vm"),
)

DESKTOP = Page(
    sh=ECHO_DISK + "mv echo.qcow2 desktop.qcow2",
    python=CLIENT,
    prepare=with_machines("vm"),
    rules={
        "dsec screenshot": Run(
            before="id=$(dsec create --backend vm desktop)", after="grep -q PNG screen.png"
        ),
        "--interactive": Run(until='grep hello "$LOG"'),
        "KeyEvent": Run(before="[box] = client.list()"),
    },
)


def _with_debian(request, slow):
    if slow:
        subprocess.run(["bash", ROOT / "scripts/disk.sh"], check=True)
        with_machines("vm")(request, slow)


DEVELOPMENT = Page(
    prepare=_with_debian,
    rules={
        "./dev disk": Exempt(
            "it downloads, so it is run before the page's network is cut off",
            alone=True,
            instead='ln -s "$CHECKOUT/build/debian.qcow2" build/',
        ),
        "debian.qcow2": Run(slow=True),
        "uname -r": Run(prints="amd64", slow=True),
        "./dev vm -k": DEV,
    },
)

PAGES = {
    "docs/calls.md": CALLS,
    "docs/judging.md": JUDGING,
    "docs/vms.md": VMS,
    "docs/desktop.md": DESKTOP,
    "docs/development.md": DEVELOPMENT,
}
