"""The pages about the command line and the HTTP API."""

from ..plan import Exempt, Page, Run
from .common import BURST, ECHO_DISK, MIRROR, TASK, with_machines

SOLVE = 'dsec exec "$id" -- sh -c "mkdir -p /app/src && echo 42 >/app/src/answer"\n'

# The base image then takes its packages from the page's mirror.
APT = """
touch mirror/Packages
apt=$(dsec create base)
echo 'deb [trusted=yes] http://mirror.example.org/ ./' | dsec cp - "$apt":/etc/apt/sources.list
dsec exec "$apt" -- sh -c 'rm -f /etc/apt/sources.list.d/*'
dsec pack "$apt" base
dsec exec "$id" -- sh -c 'echo served >index.html; python3 -m http.server 80 >/dev/null 2>&1 &'
dsec exec "$id" -- curl -s --retry 99 --retry-delay 1 --retry-connrefused 127.0.0.1
"""
WITH_PACKAGES = """
printf '[services.packages]\\nhosts = ["mirror.example.org:80"]\\n' >packages.toml
stop_all
serve 'dsec serve --config packages.toml' answers
"""
SHOWN_SANDBOX = """
id=$(dsec create base)
printf 'print(6 * 7)\\n' | dsec cp - "$id":/app/a.py
python -c "import dsec; dsec.Client().get('$id').exec('python3 /app/a.py')"
dsec pause "$id"
"""

CLI = Page(
    server=False,
    files=TASK
    | {
        "repo/test_a.py": "def test_a(): pass\n",
        "solution.cpp": "#include <cstdio>\nint main() { putchar(getchar() + 1); }\n",
        "case.txt": "a",
        "data.csv": "1,2\n",
        "plot.py": "open('plot.svg', 'w').write(open('data.csv').read())\n",
        "token.txt": "a-long-secret\n",
        "Dockerfile": "FROM base\nARG VERSION\nRUN echo version $VERSION\n",
        ".dockerignore": "build\ndeploy\nexamples\n",
        "app.py": "import http.server as s\ns.test(s.SimpleHTTPRequestHandler, port=8000)\n",
    },
    rules={
        "sudo dsec serve": Run(until="answers"),
        "dsec run base": Run(prints="^42\n"),
        "-- pytest -q": Run(prints="1 passed"),
        "--hold": Run(after="wait_for 'dsec job inspect run-42 | jq -e .lease.ttl'"),
        "dsec job ls": Run(prints="run-42"),
        'dsec journal "$id"': Run(before=SHOWN_SANDBOX),
        'dsec stats "$id"': Run(before='dsec resume "$id"'),
        "```text": Exempt("it is a picture of a screen"),
        "dsec call -c": Run(prints="^42\n"),
        "solution.cpp": Run(
            before='dsec image import "$CHECKOUT/build/languages.tar" languages',
            prints="^b$",
            slow=True,
        ),
        "plot.py": Run(after="cmp plot.svg data.csv"),
        "reward=$(": Run(
            before='id=$(dsec create --cwd /app base)\ndsec cp app.py "$id":/app/\n' + SOLVE,
            after="[[ $reward == 1 ]]",
        ),
        "black_box": Run(
            before="echo 'curl -f 127.0.0.1:8000/app.py && echo 1 >/logs/verifier/reward.txt'"
            " >tests/test.sh",
            prints=r'"reward": *1',
        ),
        "apt-get update": Run(
            before=WITH_PACKAGES + MIRROR + APT, prints=r"Get:\d http://mirror.example.org"
        ),
        "dsec forward": Run(until="curl -s 127.0.0.1:8080 | grep served"),
        "dsec image build": Run(prints="version 3"),
    },
)

API = Page(
    files=TASK | {"app/Dockerfile": "FROM base\nARG VERSION\nRUN echo version $VERSION\n"},
    settings=BURST,
    prepare=with_machines("vm"),
    rules={
        "/exec": Run(prints="^42\n"),
        "/pack": Run(prints="^sha256:"),
        "-X DELETE": Run(after="id=$(dsec create base)\n" + SOLVE),
        "images/app/build": Run(prints="version 3", after="dsec image inspect app"),
        "/verify": Run(prints='"reward":1'),
        "/leaks": Run(prints=r"^\["),
        "api calls": Run(prints="^42\n"),
        "api judge": Run(prints="^accepted\n"),
        "add:v1/call": Run(prints="^3\n"),
        "/pause": Run(prints=r'"reclaimed": \d'),
        "run-42/stats": Run(prints='"memory": '),
        "rollout.jsonl": Run(after="jq -e -s '.[0].op == \"create\"' rollout.jsonl"),
        "/screenshot": Run(
            before=ECHO_DISK + "dsec image import echo.qcow2 echo\n"
            "id=$(dsec create --backend vm --memory-mb 64 echo)\n"
            "wait_for 'dsec console $id | grep hello'",
            after="grep -q PNG screen.png",
        ),
        "console?offset": Run(prints="hello"),
        "api keys": Run(prints="^dsec_"),
        '"request_id"': Run(
            after='real=$(curl -s "$DSEC_URL/v1/me" | jq ".error | keys")\n'
            '[[ $real == "$(jq ".error | keys" "$BLOCK")" ]]'
        ),
        "'.sandbox.id // empty'": Run(prints=r"^(\w+\n){256}$"),
        '"undo"': Run(after="(($(dsec ls --quiet | wc -l) == 2))"),
    },
)

PAGES = {"docs/cli.md": CLI, "docs/api.md": API}
