"""The dashboard and the alerts ask only for what live servers give."""

import contextlib
import json
import re

import pytest

import dsec
from harness import ROOT, eventually

DASHBOARD = json.loads((ROOT / "deploy/grafana/dsec.json").read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]


@pytest.fixture(scope="module", autouse=True)
def scraped(query, alone, gateway):
    eventually(lambda: len(query("count_over_time(dsec_build_info[1h])")) >= 4, 60, "scrapes")
    with gateway.client() as client, client.create("busybox") as box:
        box.exec("true")
    with alone.client() as client, client.create("busybox") as box:
        alone.kill_guests()
        with contextlib.suppress(dsec.SandboxLostError):
            box.exec("true")


def test_every_panel_has_data_and_the_labels_of_its_legend(query):
    for panel in PANELS:
        for target in panel["targets"]:
            asked = target["expr"].replace("$instance", ".+").replace("$__rate_interval", "1h")
            series = eventually(lambda asked=asked: query(asked), 30, asked)
            wanted = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
            assert wanted <= set(series[0]["metric"]), asked
    variable = DASHBOARD["templating"]["list"][1]["query"]
    assert len(query(re.fullmatch(r"label_values\((\w+), instance\)", variable)[1])) == 4


def test_every_selector_of_an_alert_finds_a_series(query):
    rules = (ROOT / "deploy/prometheus/alerts.yml").read_text()
    for expression in re.findall(r"expr: (.*)", rules):
        query(expression)
        selectors = re.findall(r"\b(?:up|dsec_\w+|process_\w+)\b(?:\{.*?\})?", expression)
        assert selectors, expression
        for selector in selectors:
            eventually(lambda selector=selector: query(selector), 30, selector)
