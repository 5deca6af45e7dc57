"""The pages about running servers."""

from harness.kubernetes import tool

from ..plan import Exempt, Page, Run, run_by
from .common import NEWCOMER, SKETCH

READY = "dsec nodes | grep ready"

CLUSTER = Page(
    server=False,
    sh="serve 'etcd --listen-client-urls http://0.0.0.0:2379"
    " --advertise-client-urls http://etcd.example.org:2379' 'listens 2379'",
    rules={
        "dsec gateway": Run(until="answers"),
        "dsec node ": Run(until="test -e /var/lib/dsec/url", elsewhere=True),
        "dsec nodes": Run(before=f"wait_for '{READY}'", prints="ready"),
    },
)

# One certificate serves as the authority, and for etcd, its clients and the gateway.
CERTIFICATE = """
mkdir /etc/dsec
openssl rand -hex 32 >/etc/dsec/secret
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=dsec \\
  -addext 'subjectAltName=DNS:*.example.org,IP:127.0.0.1' \\
  -keyout /etc/dsec/etcd.key -out /etc/dsec/etcd.pem
cp /etc/dsec/etcd.pem /etc/dsec/etcd-ca.pem
export DSEC_CA_FILE=/etc/dsec/etcd.pem

start_etcd() {
  serve "etcd --data-dir $(mktemp -d etcd-XXXX) --listen-client-urls https://0.0.0.0:2379 \\
    --advertise-client-urls https://etcd1.example.org:2379 --client-cert-auth \\
    --cert-file /etc/dsec/etcd.pem --key-file /etc/dsec/etcd.key \\
    --trusted-ca-file /etc/dsec/etcd.pem" 'listens 2379'
}
start_node() {
  serve "dsec node --config /etc/dsec/node.toml --listen 0.0.0.0:7438" 'test -e /var/lib/dsec/url'
}
start_gateway() {
  serve "dsec gateway --config /etc/dsec/node.toml --data-dir /var/lib/dsec-gateway \\
    --tls-cert /etc/dsec/etcd.pem --tls-key /etc/dsec/etcd.key" answers
}
start_etcd
"""
OLD_SERVER = """
forget_server
rm -r /mnt/shared/dsec /var/lib/dsec-gateway
serve 'dsec serve' answers
DSEC_API_KEY=$(</var/lib/dsec/admin.key)
DSEC_URL=http://127.0.0.1:7437 dsec image import deploy kept
stop_all
start_etcd
"""
NO_SYSTEMD = "the page's machine has no systemd, and tests/test_deploy.py checks the units"


def _with_helm(*_):
    tool("helm")


OPERATIONS = Page(
    server=False,
    sh=CERTIFICATE,
    prepare=_with_helm,
    rules={
        "# /etc/dsec/node.toml": Run(after='cp "$BLOCK" /etc/dsec/node.toml'),
        "systemctl mask": Exempt(NO_SYSTEMD, alone=True),
        "apt install": Exempt("tests/packages installs it on a clean machine", alone=True),
        "--now dsec-node\n": Exempt(NO_SYSTEMD, alone=True, instead="start_node"),
        "useradd": Run(before="sed -i /^dsec:/d /etc/{passwd,group,shadow,gshadow}"),
        "--now dsec-gateway": Exempt(NO_SYSTEMD, alone=True, instead="start_gateway"),
        "export DSEC_URL": Run(
            after=f"export DSEC_API_KEY=$(</var/lib/dsec-gateway/admin.key)\nwait_for '{READY}'"
        ),
        "dsec nodes\n": Run(prints="ready", after="node=$(dsec nodes --json | jq -r '.[0].name')"),
        "nodes drain": Run(fill={"NAME": '"$node"'}, after="dsec nodes | grep draining"),
        "nodes undrain": Run(fill={"NAME": '"$node"'}, after=READY),
        "systemctl disable": Exempt(NO_SYSTEMD, alone=True, instead=OLD_SERVER),
        "takes over": Exempt(
            NO_SYSTEMD,
            alone=True,
            instead=f"start_node\nstart_gateway\nwait_for '{READY}'\ndsec image inspect kept",
        ),
        "existingSecret": Run(
            by='helm template deploy/helm/dsec --values "$BLOCK"', prints="dsec-s3"
        ),
        "kubectl create": Exempt(
            "it needs a live cluster; tests/test_deploy.py installs the chart on an API server"
        ),
    },
)

SETTINGS = Page(
    server=False,
    rules={
        "[server]": Run(
            by='dsec serve --config "$BLOCK"',
            until="answers http://127.0.0.1:8000",
            after="test -e /srv/dsec/admin.key\nsed s/memory_mb/memory/ $BLOCK >dsec.toml",
        ),
        "unknown key": Run(
            by='[[ $(dsec serve --config dsec.toml 2>&1 || true) == "$(<"$BLOCK")" ]]'
        ),
    },
)

MONITORING = Page(
    sh="dsec create base",
    rules={
        "/metrics": Run(prints="dsec_sandboxes.* 1\n"),
        "scrape_configs": run_by("tests/monitoring/conftest.py"),
        "/v1/activity": Run(prints=r"\[\]\n$"),
    },
)

INSTALL = Page(
    commands=NEWCOMER,
    rules={
        "pip install": Exempt("it downloads; tests/packages/test_installing.py does so offline"),
        "apt purge": Exempt("it needs systemd; tests/packages/test_newcomer.py has a purge"),
        "cmake --preset": Exempt("it compiles dsec; tests/packages/test_installing.py installs it"),
    },
)

PAGES = {
    "docs/install.md": INSTALL,
    "docs/monitoring.md": MONITORING,
    "docs/cluster.md": CLUSTER,
    "docs/operations.md": OPERATIONS,
    "docs/settings.md": SETTINGS,
    "docs/overcommit.md": Page(server=False),
    "docs/architecture.md": Page(rules={"SDK, CLI ->": SKETCH, "node -> monitor": SKETCH}),
}
