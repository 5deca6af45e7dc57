"""Set-ups that several pages share."""

from ..plan import Exempt, run_by

SKETCH = Exempt("it is a diagram or a grammar, and no code")
DEV = Exempt("./dev starts these very tests")
NEWCOMER = run_by("tests/packages/test_newcomer.py")

CLIENT = "import dsec, sys\nclient = dsec.Client()\n"
BOX = CLIENT + "box = client.create('base', cwd='/app')\n"
# Many sandboxes of a new job would start in waves.
BURST = 'memory.admission = "current"\n'

TASK = {
    "task/Dockerfile": "FROM base AS runtime\nWORKDIR /app\nRUN echo 'print(42)' >build.py\n",
    "tests/test.sh": "echo $(($(cat /app/src/answer) == 42)) >/logs/verifier/reward.txt\n",
    "solution/answer.py": "print('long enough to count as an answer')\n",
}
BUILD_TASK = "dsec image build task -t task:v1\n"

# A web server for the folder mirror/, at every name in example.org.
MIRROR = "mkdir -p mirror\nserve 'python -m http.server -d mirror 80' 'listens 80'\n"

# Stands for Docker Hub and registry.example.org too.
REGISTRY = """
cat >registry.yml <<END
{version: 0.1, storage: {filesystem: {rootdirectory: registry}}, http: {addr: "127.0.0.1:5000"}}
END
serve 'docker-registry serve registry.yml' 'listens 5000'
mkdir -p /etc/containers
printf '[[registry]]\\nprefix = "%s"\\nlocation = "localhost:5000"\\ninsecure = true\\n' \\
  docker.io registry.example.org >/etc/containers/registries.conf
"""

ECHO_DISK = """
PYTHONPATH=$CHECKOUT/tests python - <<END
import boot_sector, pathlib
boot_sector.echo_disk(pathlib.Path("echo.raw"))
END
qemu-img convert -O qcow2 echo.raw echo.qcow2
"""


def with_machines(*backends):
    """A `prepare` that boots these once, since the first boot downloads a kernel."""

    def prepare(request, _):
        client, image = (request.getfixturevalue(name) for name in ("client", "busybox"))
        for backend in backends:
            client.create(image, backend=backend).stop()

    return prepare
