"""Signing in, what each key may do, and a server that goes away."""

import re

from playwright.sync_api import expect

from harness import eventually

from .tab import grade


def test_a_link_leads_through_sign_in_and_the_key_stays_in_the_tab(visit, team):
    tab = visit(team, "images", sign_in=False)
    tab.expects_errors = True
    tab.sign_in("dsec_" + "0" * 48)
    tab.shows("unauthenticated")
    tab.sign_in("dsec_ключ")
    tab.shows("hexadecimal")

    tab.sign_in(f" {team.api_key} ")
    expect(tab.rows("busybox")).to_have_count(1)
    tab.page.reload()
    expect(tab.rows("busybox")).to_have_count(1)
    assert tab.page.context.storage_state() == {"cookies": [], "origins": []}
    assert not any(team.api_key in request for request in [*tab.requests, tab.page.url])

    tab.button("Sign out").click()
    expect(tab.page.get_by_label("API key")).to_be_focused()
    assert tab.page.evaluate("sessionStorage.length") == 0


def test_a_revoked_key_returns_to_sign_in(visit, team):
    tab = visit(team.member("user"), "images/busybox", fake_time=True)
    tab.expects_errors = True
    tab.shows("Layers")
    team.sdk.keys.revoke("user")
    tab.page.clock.fast_forward(20_000)
    tab.shows("The key has expired, or was revoked.")
    assert tab.page.evaluate("sessionStorage.length") == 0


def test_a_viewer_sees_everything_and_is_offered_nothing(visit, team):
    box = team.create(job="run")
    box.exec("echo hello >/note; cat /note")
    grade(box, 1)
    tab = visit(team.member("viewer"))
    expect(tab.plot("CPU")).to_be_visible()
    expect(tab.panel("Nodes")).to_have_count(0)
    for place, text in [
        ("jobs/run", "Mean reward1"),
        (f"sandboxes/{box.id}", "cat /note"),
        (f"sandboxes/{box.id}/verdicts", "reward 1"),
        (f"sandboxes/{box.id}/events", "denied nothing"),
        (f"sandboxes/{box.id}/details", "CPU time"),
        (f"sandboxes/{box.id}/terminal", "your key may not use it"),
        ("projects", team.name),
    ]:
        tab.go(place)
        tab.shows(text)
        expect(tab.main.get_by_role("button")).to_have_count(0)
    expect(tab.panel("Keys")).to_have_count(0)
    tab.go(f"sandboxes/{box.id}/files")
    tab.shows("/note")


def test_a_user_acts_on_sandboxes_but_not_on_keys(visit, team):
    box = team.create()
    tab = visit(team.member("user"), f"sandboxes/{box.id}")
    tab.button("Pause").click()
    tab.shows("Paused by caller")
    tab.button("Resume").click()
    eventually(lambda: box.info().state == "running")
    tab.button("Stop").click()
    tab.button("Stop the sandbox").click()
    expect(tab.steps().last).to_contain_text("stopped")
    expect(tab.button("Stop")).to_be_disabled()

    tab.link("Projects").click()
    expect(tab.rows(team.name)).to_have_count(1)
    expect(tab.main.get_by_role("button")).to_have_count(0)


def test_another_project_sees_nothing(visit, team, create, busybox):
    box = create(busybox, job="not-yours")
    tab = visit(team, f"sandboxes/{box.id}")
    tab.expects_errors = True
    tab.shows("not_found")
    expect(tab.main.get_by_role("button")).to_have_count(0)
    tab.go("jobs")
    tab.shows("No jobs yet")
    tab.go("jobs/not-yours")
    tab.shows("No rewards yet", "No sandbox is running")


def test_odd_addresses_get_an_answer(visit, team):
    tab = visit(team, "nowhere")
    tab.expects_errors = True
    tab.shows("No such page")
    for place, text in [
        ("sandboxes/%E0%A4%A", "not_found"),
        ("sandboxes/..", 'cannot ask for ".."'),
        ("sandboxes?min_reward=low", "invalid_argument"),
        ("?minutes=NaN", "platform faults"),
    ]:
        tab.go(place)
        tab.shows(text)


def test_the_server_goes_and_returns(visit, private_server):
    server = private_server()
    with server.client() as client:
        box = client.create("busybox")
        tab = visit(server, f"sandboxes/{box.id}")
        tab.expects_errors = True
        screen = tab.open_terminal()
        tab.run("kept=4; echo before$kept")
        expect(screen).to_contain_text("before4")

        server.kill()
        banner = tab.page.get_by_text("The server does not answer")
        expect(banner).to_be_visible()
        tab.shows(box.id)
        server.start()
        expect(banner).to_be_hidden()
        tab.run("echo after$kept")
        expect(screen).to_contain_text("after4")
        assert screen.inner_text().count("before4") == 1


def test_polling_neither_piles_up_nor_runs_in_a_hidden_tab(visit, team):
    def hide(hidden):
        tab.page.evaluate(
            """hidden => {
                Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    def count_after(seconds):
        """Counted in the page, so that none is still on its way here."""
        tab.page.clock.run_for(seconds * 1000)
        return tab.page.evaluate("asked")

    tab = visit(team, "jobs", fake_time=True)
    tab.shows("No jobs yet")
    hide(True)
    held = []
    tab.page.route(re.compile("/v1/jobs"), lambda route: held.append(route))
    tab.page.evaluate("""() => {
        const real = fetch;
        window.asked = 0;
        window.fetch = (url, options) => (asked += url.includes("/jobs"), real(url, options));
    }""")
    assert count_after(20) == 0

    hide(False)
    eventually(lambda: count_after(1) == 1)
    assert count_after(10) == 1
    team.create(job="late")
    eventually(lambda: count_after(0) and held)[0].continue_()
    expect(tab.rows("late")).to_have_count(1)
