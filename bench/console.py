"""How soon the console shows a node full of sandboxes, and what it costs the server meanwhile."""

import json
import statistics
import time
from dataclasses import dataclass
from typing import Any

import dsec

from . import report
from .crowd import SANDBOXES
from .faults import harness
from .nodes import BASE_TAR, cold_node, scratch
from .server import Server

GRADED = min(SANDBOXES, 100)
BATCH = 500
JOB = "bench"
LOADS = 5
WINDOW = 15

# Gives the milliseconds from the navigation to the end of the first frame that has the data.
_STOPWATCH = """((key, selector, text) => {
    sessionStorage.setItem("dsec.key", key);
    window.shown = new Promise(done => {
        const look = () => document.querySelector(selector)?.textContent.includes(text)
            ? setTimeout(() => done(performance.now()))
            : requestAnimationFrame(look);
        requestAnimationFrame(look);
        setTimeout(() => done(null), 60000);
    });
})"""


@dataclass(frozen=True)
class View:
    name: str
    place: str
    # It shows data once this element has this text.
    selector: str
    text: str


def _fill(client: dsec.Client) -> dsec.Sandbox:
    """Returns a sandbox whose journal fills a page."""
    boxes = client.create_many(GRADED, "base", job=JOB, stop_after=None)
    for number, box in enumerate(boxes):
        box.verify({"test.sh": f"echo {number / GRADED} >/logs/verifier/reward.txt"})
    for _ in range(100):
        boxes[0].exec("ls -l /usr/bin")
    while (missing := SANDBOXES - len(boxes)) > 0:
        boxes += client.create_many(min(missing, BATCH), "base", job=JOB, stop_after=None)
    return boxes[0]


def _cpu_share(server: Server, page: Any) -> float:
    used, began = server.own_cpu_time(), time.perf_counter()
    page.wait_for_timeout(WINDOW * 1000)
    return (server.own_cpu_time() - used) / (time.perf_counter() - began)


def _load(browser: Any, url: str, key: str, view: View) -> tuple[Any, float]:
    """Each page has a new profile, and so an empty cache."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.add_init_script(f"{_STOPWATCH}(...{json.dumps([key, view.selector, view.text])})")
    page.goto(f"{url}/#/{view.place}")
    if (shown := page.evaluate("shown")) is None:
        raise RuntimeError(f"{view.name} showed only: {page.inner_text('body')[:500]}")
    return page, shown / 1000


def _measure(client: dsec.Client, server: Server, browser: Any, views: list[View]) -> None:
    key = client.keys.create("console", role="admin").key
    with browser.new_page() as blank:
        alone = _cpu_share(server, blank)
    for view in views:
        times = []
        for _ in range(LOADS):
            page, took = _load(browser, client.url, key, view)
            times.append(took)
            with page:
                if len(times) == LOADS:
                    share = _cpu_share(server, page)
                    # One that has stopped asking would be cheap.
                    if page.get_by_role("alert").count() > 0:
                        raise RuntimeError(f"{view.name} failed: {page.inner_text('body')[:500]}")
        median = statistics.median(times)
        report.goal(f"{view.name}: first view", report.ms(median), "", "<= 1 s", met=median <= 1)
        shares = f"{share:.2%}", f"{alone:.2%}"
        report.goal(f"{view.name}: server's CPU", *shares, "< 5% of a core", met=share < 0.05)


def views() -> None:
    report.heading(f"console: {SANDBOXES:,} idle sandboxes", "no console")
    with (
        scratch() as store,
        cold_node(store, 0, f"[node]\nmax_sandboxes = {SANDBOXES + 1}") as (client, server),
    ):
        client.images.import_(BASE_TAR, "base")
        box = _fill(client)
        with harness("browser").chromium() as browser:
            all_of_them = f"{SANDBOXES:,}"
            listed = [
                View("overview", "", ".plot", f"running {all_of_them}"),
                View("jobs", "jobs", "tbody", all_of_them),
                View("job", f"jobs/{JOB}", "main:has(.bars):has(tbody)", all_of_them),
                View("sandboxes", "sandboxes", "tbody", JOB),
                View("sandbox", f"sandboxes/{box.id}", ".timeline", "ls -l"),
                View("projects", "projects", "tbody", all_of_them),
            ]
            _measure(client, server, browser, listed)
        if (running := client.job(JOB).info().running) != SANDBOXES:
            raise RuntimeError(f"only {running} sandboxes are still running")
