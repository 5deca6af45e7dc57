"""Each alert fires on its trouble, and stays quiet just short of it."""

import json
import re

from harness import ROOT
from harness.prometheus import promtool

RULES = ROOT / "deploy/prometheus/alerts.yml"
BUCKET = 'dsec_create_duration_seconds_bucket{{backend="container", le="{}"}}'

# For each series, its values minute by minute: in trouble, and not.
CASES = {
    "DsecTargetDown": {'up{job="dsec"}': ("0x40", "1x38 0 0")},
    "DsecPlatformFaults": {
        'dsec_errors_total{fault="platform", code="stalled"}': ("0x35 1x5", "1x40"),
        'dsec_errors_total{fault="caller", code="not_found"}': ("0x40", "0+99x40"),
    },
    "DsecRefusingWork": {
        'dsec_errors_total{fault="platform", code="overloaded"}': ("0+7x40", "0+5x40")
    },
    "DsecSandboxesLost": {
        'dsec_sandboxes_ended_total{state="lost"}': ("0x35 1x5", "1x40"),
        'dsec_sandboxes_ended_total{state="stopped"}': ("0x40", "0+99x40"),
    },
    "DsecSlowCreates": {
        BUCKET.format(5): ("0+85x40", "0+95x40"),
        BUCKET.format(10): ("0+100x40", "0+100x40"),
        BUCKET.format("+Inf"): ("0+100x40", "0+100x40"),
    },
    "DsecQueueStuck": {
        'dsec_queue_length{queue="admission"}': ("3x40", "3x30 0 3x9"),
        'dsec_queue_length{queue="calls"}': ("0x40", "500x40"),
    },
    "DsecNodeExhausted": {"dsec_node_exhausted": ("1x40", "0x39 1")},
    "DsecNodeMemoryLow": {
        "dsec_node_memory_available_bytes": ("1x40", "3x40"),
        "dsec_node_memory_bytes": ("100x40", "100x40"),
    },
    "DsecStoreFailing": {"dsec_store_read_failures_total": ("0x35 1x5", "1x35 0x5")},
    "DsecCacheTooSmall": {
        "dsec_cache_refetches_total": ("0+600x40", "0+400x40"),
        "dsec_cache_misses_total": ("0+1000x40", "0+1000x40"),
    },
    "DsecNodesOut": {
        'dsec_nodes{state="lost"}': ("1x40", "0x40"),
        'dsec_nodes{state="draining"}': ("0x40", "1x40"),
    },
    "DsecNoNodeReady": {'dsec_nodes{state="ready"}': ("0x40", "1x40")},
    "DsecEtcdUnreachable": {"dsec_etcd_up": ("0x40", "1x39 0")},
    "DsecDescriptorsLow": {
        'process_open_fds{job="dsec"}': ("61x40", "59x40"),
        'process_max_fds{job="dsec"}': ("100x40", "100x40"),
    },
}


def case(alert, healthy):
    series = [{"series": name, "values": both[healthy]} for name, both in CASES[alert].items()]
    firing = [] if healthy else [{"labels": f'{{alertname="{alert}"}}', "value": 1}]
    expression = 'count by (alertname) (ALERTS{alertstate="firing"})'
    check = {"expr": expression, "eval_time": "40m", "exp_samples": firing}
    name = f"{alert}, {'healthy' if healthy else 'in trouble'}"
    return {"name": name, "interval": "1m", "input_series": series, "promql_expr_test": [check]}


def test_the_rules_are_valid_and_each_has_a_case_and_is_in_the_manual():
    promtool("check", "rules", "--lint-fatal", RULES)
    alerts = re.findall(r"- alert: (\w+)", RULES.read_text())
    assert alerts == list(CASES)
    assert alerts == re.findall(r"`(Dsec\w+)`", (ROOT / "docs/monitoring.md").read_text())


def test_each_alert_fires_only_on_its_trouble(tmp_path):
    tests = [case(alert, healthy) for alert in CASES for healthy in (False, True)]
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", tmp_path / "cases.yml")
