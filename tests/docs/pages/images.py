"""The pages about images and the store."""

import pytest

from harness.s3 import NO_WEED, WEED

from ..plan import Exempt, Page, Run
from .common import CLIENT, ECHO_DISK, REGISTRY, SKETCH, TASK, with_machines

PUSH = """
mkdir small && echo small >small/file && tar -C small -cf small.tar .
for name in library/python:3.12 team/task:17 tools:v7; do
  skopeo copy -q --dest-tls-verify=false tarball:small.tar docker://localhost:5000/$name
done
"""

IMAGES = Page(
    files={"toolkit/bin/tool": "#!/bin/sh\n", "repo/main.py": "pass\n"},
    sh=REGISTRY + PUSH + ECHO_DISK + "cp echo.qcow2 debian.qcow2; xz -0 <echo.raw >debian.raw.xz",
    python=CLIENT,
    prepare=with_machines("vm"),
    rules={
        "docker save": Exempt(
            "the tests have no Docker daemon",
            alone=True,
            instead="skopeo copy -q docker://python:3.12 docker-archive:saved.tar:python:3.12\n"
            "dsec image import - python:3.12 <saved.tar",
        ),
        "dsec image ls": Run(prints="tools:v7"),
        "ls /opt/tools": Run(prints="^bin\n"),
        "team/task:17": Run(after="dsec image inspect task-17"),
        "repo:v3": Run(
            before="client.images.import_('toolkit', 'tools:v7', at='/opt/tools')",
            after="box.exec('ls /app/main.py /opt/tools/bin/tool')",
        ),
    },
)

DOCKERFILES = Page(
    files=TASK,
    python=CLIENT,
    rules={"images.build(": Run(after="client.create('task:v1').exec('python3 build.py')")},
)

LOADING = Page(
    files={"small/file": "small\n"},
    sh="dsec image import small my-env:v1",
)

S3 = """
forget_server
export AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_ENDPOINT_URL_S3
cat >s3.py <<END
import signal, sys
from harness.s3 import SeaweedFS
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with SeaweedFS() as weed:
    print(*(f"{name}={value}" for name, value in weed.env.items()), "READY=1", flush=True)
    signal.pause()
END
serve "env PYTHONPATH=$CHECKOUT/tests python s3.py" 'grep READY "$LOG"'
source "$LOG"
"""


def _with_s3(_, slow):
    if slow and not WEED.exists():
        pytest.skip(NO_WEED)


STORE = Page(
    server=False,
    files={"small/file": "small\n"},
    prepare=_with_s3,
    rules={
        '# "store" in': Run(until="answers", after="test -e /var/lib/dsec/store/format"),
        "/mnt/shared/dsec": Run(
            before="forget_server", until="answers", after="test -e /mnt/shared/dsec/format"
        ),
        "s3://": Run(before=S3, fill={"BUCKET": "images"}, until="answers", slow=True),
        "image rm": Run(
            before="export DSEC_API_KEY=$(</var/lib/dsec/admin.key)\n"
            "dsec image import small base:old"
        ),
        "--dry-run": Run(prints="1 layer"),
        "dsec-layer 1": SKETCH,
        "dsec-entry 1": SKETCH,
    },
)

FORMATS = Page(
    rules={
        "mount -t erofs": Exempt("it needs a newer kernel than dsec does"),
        '"added_env"': Run(
            after="real=$(sed '1,/^$/d' /var/lib/dsec/store/names/*/* | jq keys_unsorted)\n"
            '[[ $real == "$(jq keys_unsorted "$BLOCK")" ]]'
        ),
    },
)

PAGES = {
    "docs/images.md": IMAGES,
    "docs/dockerfiles.md": DOCKERFILES,
    "docs/loading.md": LOADING,
    "docs/store.md": STORE,
    "docs/formats.md": FORMATS,
}
