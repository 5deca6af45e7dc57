"""What a sandbox produced stays text, and what it serves is never the console."""

import json
import shlex
import urllib.parse
import urllib.request

import pytest
from playwright.sync_api import expect

from harness import eventually

MARKUP = "<img src=x onerror=alert(1)><a href=javascript:alert(2)>x"
PAGE = "<title>theirs</title><script>window.ran = true</script><h1>Theirs</h1>"


def test_output_names_and_labels_stay_text(visit, team):
    box = team.create(job=MARKUP, labels={"note": MARKUP}, env={"NOTE": MARKUP})
    box.write(f"/app/{MARKUP}\u202egnp.exe\n/conftest.py", f"<script>alert(3)</script>{MARKUP}")
    box.exec(rf"echo {shlex.quote(MARKUP)}; printf 'safe\r\033[2Jover\342\200\256\0\377'")
    box.verify({"note": MARKUP}, "cat /tests/note | tee /logs/verifier/reward.txt", take=["/app"])

    tab = visit(team, f"sandboxes/{box.id}")
    expect(tab.steps("printf").locator(".stdout pre")).to_have_text(
        MARKUP + "\n" + r"safe\r\x1b[2Jover\u{202e}\x00" + "\ufffd"
    )
    path = rf"/app/{MARKUP}\u{{202e}}gnp.exe\n/conftest.py"
    for place, text in [
        (f"sandboxes/{box.id}", "<script>alert(3)</script>"),
        (f"sandboxes/{box.id}/files", path),
        (f"sandboxes/{box.id}/verdicts", path),
        (f"sandboxes/{box.id}/events", path),
        (f"sandboxes/{box.id}/details", f"NOTE={MARKUP}"),
        ("jobs", MARKUP),
        (f"jobs/{urllib.parse.quote(MARKUP, safe='')}", f"note={MARKUP}"),
    ]:
        tab.go(place)
        tab.shows(text)
        expect(tab.main.locator("img, script, a[href]:not([href^='#/'])")).to_have_count(0)
        assert "\u202e" not in tab.page.content()


def test_the_policy_refuses_markup_and_other_origins(visit, team):
    """In case a later change forgets the rule above."""
    tab = visit(team, "jobs")
    tab.shows("No jobs yet")
    refused = tab.page.evaluate(
        """async other => {
            const seen = new Set();
            const both = new Promise(done => addEventListener("securitypolicyviolation", event => {
                if (seen.add(event.effectiveDirective).size == 2) done([...seen].sort());
            }));
            try { document.body.innerHTML = "<b>x</b>" } catch {}
            fetch(other).catch(() => {});
            return both;
        }""",
        team.url.replace("127.0.0.1", "other.localhost"),
    )
    assert refused == ["connect-src", "require-trusted-types-for"]
    assert tab.complaints
    tab.page.close()
    tab.complaints.clear()


def test_the_terminal_has_no_effect_outside_itself(visit, team):
    box = team.create()
    box.write(
        "/note",
        "\x1b]0;owned\x07\x1b]52;c;b3duZWQ=\x07\x1b[21t\x1b[8;5;5t"
        f"\x1b]8;;{team.url}/healthz\x07click here\x1b]8;;\x07\n{MARKUP}\u202eend\n",
    )
    tab = visit(team, f"sandboxes/{box.id}")
    tab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    tab.page.evaluate("navigator.clipboard.writeText('mine')")
    screen = tab.open_terminal()
    tab.run("cat /note")
    expect(screen).to_contain_text(MARKUP + r"\u{202e}end")
    place = screen.get_by_text("click here").bounding_box()
    tab.page.mouse.click(place["x"] + 10, place["y"] + 5, delay=50)
    assert tab.page.title() == f"{box.id} · dsec"
    assert tab.page.evaluate("navigator.clipboard.readText()") == "mine"
    expect(screen.locator("a, img")).to_have_count(0)
    assert not any("owned" in str(entry.content) for entry in box.journal() if entry.op == "input")


@pytest.fixture
def site(team):
    """A sandbox made through E2B's API, whose port 8000 is open to all and serves a page."""
    headers = {"X-API-Key": team.api_key, "Content-Type": "application/json"}
    asked = urllib.request.Request(f"{team.url}/sandboxes", b'{"templateID": "busybox"}', headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(asked) as answer:
        box = team.sdk.get(json.load(answer)["sandboxID"])
    box.write("/www/index.html", PAGE)
    box.write("/www/console/console.js", "theirs")
    box.spawn("httpd -f -p 8000 -h /www")
    eventually(lambda: box.exec("wget -qO- 127.0.0.1:8000").stdout == PAGE)
    box.url = team.url.replace("127.0.0.1", f"8000-{box.id}.localhost")
    return box


def test_a_page_from_a_sandboxs_port_cannot_act_as_the_console(visit, team, site):
    tab = visit(team, "jobs")
    tab.shows("No jobs yet")
    assert not tab.complaints
    page = tab.page
    # The worst case: the very tab that is signed in goes there.
    page.goto(site.url)
    assert page.evaluate("window.ran")
    assert page.evaluate("[sessionStorage.length, localStorage.length, document.cookie]") == [
        0,
        0,
        "",
    ]

    fetch = """([url, options]) => fetch(url, options).then(
        async answer => [answer.status, await answer.text()], () => "refused")"""
    assert page.evaluate(fetch, ["/console/console.js", {}]) == [200, "theirs"]
    assert page.evaluate(fetch, ["/v1/me", {}])[0] == 404
    routed = {"E2b-Sandbox-Id": site.id, "E2b-Sandbox-Port": "8000"}
    for options in [{}, {"credentials": "include"}, {"headers": routed}]:
        assert page.evaluate(fetch, [f"{team.url}/v1/me", options]) == "refused"
    # This one is sent, though its answer is hidden. It carries no key.
    blind = {"method": "POST", "mode": "no-cors", "credentials": "include"}
    page.evaluate(fetch, [f"{team.url}/v1/sandboxes/{site.id}/pause", blind])
    assert site.info().state == "running"

    page.evaluate(
        """url => new Promise(onload => document.body.append(
            Object.assign(document.createElement("iframe"), {src: url, onload})))""",
        team.url,
    )
    assert page.frames[1].locator("#app").count() == 0

    with page.expect_popup() as opened:
        page.evaluate("url => { window.handle = open(url) }", team.url)
    # Browsers copy a tab's storage to the windows that it opens, so this one may be signed in.
    expect(opened.value.locator("#app")).not_to_be_empty()
    assert opened.value.evaluate("opener") is None
    eventually(lambda: page.evaluate("handle.closed"))

    # It can send the tab back to any view, but no address does anything without a click.
    page.evaluate("url => { location = url }", f"{team.url}/#/sandboxes/{site.id}/terminal")
    page.wait_for_url("**/terminal")
    expect(tab.button("Open a terminal").or_(page.get_by_label("API key"))).to_be_visible()
    assert not any(process.pty for process in site.processes())
    page.close()
    tab.complaints.clear()


def test_a_sandboxs_page_on_the_consoles_origin_is_inert(visit, team, site):
    """A proxy or an extension could add the headers that lead there."""
    tab = visit(team, "jobs")
    tab.shows("No jobs yet")
    assert not tab.complaints
    tab.page.set_extra_http_headers({"E2b-Sandbox-Id": site.id, "E2b-Sandbox-Port": "8000"})
    tab.page.goto(f"{team.url}/index.html")
    expect(tab.page.get_by_role("heading")).to_have_text("Theirs")
    assert tab.page.evaluate("[window.ran, origin]") == [None, "null"]
    tab.page.close()
    tab.complaints.clear()
