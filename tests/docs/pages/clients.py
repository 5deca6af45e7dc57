"""The pages about Python's and E2B's clients."""

from ..plan import Page, Run
from .common import BOX, BURST, CLIENT, DEV, MIRROR, NEWCOMER, TASK

SOLVED = "box.write('/app/src/answer', '42')\n"

README = Page(
    files={"tools/bin/make-environment": "#!/bin/sh\necho date >/step.sh\n"},
    python=CLIENT,
    settings=BURST,
    rules={
        "./dev demo": DEV,
        "apt install": NEWCOMER,
        "must_pass": NEWCOMER,
        "client.judge(": Run(after="assert client.create('task:v1').read('/step.sh')"),
    },
)

PYTHON = Page(
    files=TASK | {"rg/bin/rg": "#!/bin/sh\necho found\n"},
    python="import dsec, sys",
    rules={
        "from dsec import Client": Run(prints="^exited 0 42\n"),
        "merge_stderr=False": Run(
            before=BOX
            + "box.write('test_a.py', 'def test_a(): pass')\n"
            + "box.write('venv/bin/activate', 'export VIRTUAL_ENV=/app/venv')"
        ),
        "pty=True": Run(prints=r"42\s+0\n$"),
        "box.verify(": Run(before=SOLVED, prints=r"^graded 1(\.0)? \[\]\n"),
        "client.call_many(": Run(
            before="programs, rewards = ['pass', 'exit(1)'], {}",
            after="assert rewards == {0: 1, 1: 0}",
        ),
        "client.images.import_(": Run(after="assert box.exec('rg').stdout == 'found\\n'"),
        "AsyncClient()": Run(prints="^1\n2\n3\n$", after="assert results[299].stdout == '299\\n'"),
    },
)

SANDBOXES = Page(
    python=BOX + SOLVED,
    rules={
        "box.fork(8)": Run(
            after="boxes = [*copies, client.create(image.name)]\n"
            "assert [one.read('/app/src/answer') for one in boxes] == [b'42'] * 9"
        )
    },
)

JOURNAL = Page(
    python=BOX + "box.write('build.py', 'print(42)')",
    rules={"box.journal()": Run(prints="2 exec done\nNone\n$")},
)

NETWORK = Page(
    files={"mirror/data.csv": "1,2\n"},
    sh=MIRROR,
    python=CLIENT,
    settings_from="[services.packages]",
    rules={
        "set_network": Run(prints="HTTP/1.0 200", after="assert box.read('data.csv') == b'1,2\\n'")
    },
)

PROJECTS = Page(
    python=CLIENT,
    rules={
        # Python then does the same again.
        "echo hello": Run(prints="^hello\n", after="start_afresh"),
        "client.projects.create(": Run(
            after="assert trainer.me().project == 'team/a'",
        ),
    },
)

E2B = Page(rules={"from e2b import": Run(prints="^42\n")})

E2B_TEMPLATES = Page(
    files={"site/index.html": "welcome"},
    sh="export E2B_API_URL=$DSEC_URL E2B_SANDBOX_URL=$DSEC_URL E2B_API_KEY=$DSEC_API_KEY\n"
    "E2B_API_KEY=e2b_${E2B_API_KEY#dsec_}",
    rules={
        "Template.build(": Run(
            after="assert sandbox.commands.run('curl -s localhost:8000').stdout == 'welcome'"
        )
    },
)

PAGES = {
    "README.md": README,
    "docs/python.md": PYTHON,
    "docs/sandboxes.md": SANDBOXES,
    "docs/journal.md": JOURNAL,
    "docs/network.md": NETWORK,
    "docs/projects.md": PROJECTS,
    "docs/e2b.md": E2B,
    "docs/e2b-templates.md": E2B_TEMPLATES,
}
