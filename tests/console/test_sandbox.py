"""One sandbox: its journal, files, verdicts, events, terminal and screen."""

import re
from pathlib import Path

from playwright.sync_api import expect

from boot_sector import GREETING, boot, echo_disk
from harness import eventually

from .tab import grade


def terminals(box):
    return [process for process in box.processes() if process.running]


def test_the_journal_follows_a_live_sandbox(visit, team):
    box = team.create(secrets={"TOKEN": "hunter2hunter2"})
    box.write("/app/a.py", "print(1)\n")
    box.exec(["echo", "two words", "hunter2hunter2"])
    box.exec("kill -9 $$")
    tab = visit(team, f"sandboxes/{box.id}")
    expect(tab.steps()).to_contain_text(
        ["busybox", "/app/a.py (9 B)", "echo 'two words' '<secret TOKEN>'", "signal 9"]
    )
    expect(tab.steps("a.py").locator(".file pre")).to_have_text("print(1)")
    assert "hunter2" not in tab.page.content()

    process = box.spawn("cat")
    for text in ["one ", "two"]:
        process.send(text)
    expect(tab.steps("stdin").locator(".stdin pre")).to_have_text("one two")
    process.close_stdin()
    process.wait()
    expect(tab.steps("wait")).to_contain_text("exit 0")


def test_long_journals_and_huge_output_come_in_parts(visit, team):
    box = team.create()
    box.exec("seq 1000000")
    for number in range(120):
        box.mkdir(f"/step-{number}")
    tab = visit(team, f"sandboxes/{box.id}")
    expect(tab.steps()).to_have_count(100)
    fetched = "performance.getEntriesByType('resource').filter(r => r.name.includes('/journal'))"
    assert 0 < tab.page.evaluate(f"Math.max(...{fetched}.map(r => r.decodedBodySize))") < 100_000

    tab.button("Show more").click()
    output = tab.steps("seq 1000000").locator(".stdout pre")
    expect(output).to_contain_text("1000000")
    assert len(output.text_content()) < 250_000
    with tab.page.expect_download() as saved:
        tab.button("Save").click()
    assert Path(saved.value.path()).read_text() == "".join(f"{n + 1}\n" for n in range(1000000))

    tab.link("Later").first.click()
    expect(tab.steps()).to_have_count(22)
    expect(tab.steps().last).to_contain_text("/step-119")


def test_a_journal_that_is_gone_is_asked_for_once(visit, private_server):
    server = private_server("[node]\nspare_cells = 0\nended_journals_mb = 1")
    with server.client() as client:
        boxes = client.create_many(2, "busybox")
        for box in boxes:
            box.write("/file", b"x" * 900_000)
            box.stop()
    eventually(lambda: len(list((server.data_dir / "journals").iterdir())) == 1)
    tab = visit(server, f"sandboxes/{boxes[0].id}", sign_in=False, fake_time=True)
    tab.expects_errors = True
    tab.sign_in(server.api_key)
    tab.shows("result_expired")
    tab.page.clock.run_for(20_000)
    tab.link("Security events").click()
    tab.shows("denied nothing")
    assert len(tab.asked(f"GET /v1/sandboxes/{boxes[0].id}/journal")) == 1


def test_a_paused_sandbox_is_looked_at_and_stays_paused(visit, team):
    box = team.create(env={"MODE": "test"})
    box.exec("mkdir /app; echo cheat >/app/conftest.py; rm /bin/vi; unshare -U true")
    grade(box, 0.25)
    grade(box, 0.75, take=["/app"])
    box.pause()

    tab = visit(team, f"sandboxes/{box.id}/files")
    expect(tab.rows("/app/conftest.py")).to_contain_text(re.compile("added.*6 B"))
    expect(tab.rows("/bin/vi")).to_contain_text("removed")
    tab.page.get_by_label("Beneath the path").fill("/app")
    tab.button("Look again").click()
    expect(tab.rows("conftest")).to_be_visible()
    expect(tab.rows("/bin/vi")).to_have_count(0)

    tab.link("Verdicts").click()
    expect(tab.steps()).to_contain_text(["reward 0.75", "reward 0.25"])
    expect(tab.steps().first.locator("tr", has_text="hook")).to_contain_text("/app/conftest.py")
    tab.link("Security events").click()
    expect(tab.rows("system_call_refused")).to_contain_text("unshare")
    tab.link("Details").click()
    tab.shows("MODE=test", "CPU time")
    tab.link("Journal").click()
    expect(tab.steps().last).to_contain_text("by caller")
    tab.link("Terminal").click()
    expect(tab.button("Resume and open a terminal")).to_be_visible()
    assert box.info().state == "paused"
    assert tab.asked("GET") == tab.requests

    screen = tab.open_terminal("Resume and open a terminal")
    tab.run("cat /app/conftest.py")
    expect(screen).to_contain_text("cheat")


def test_the_terminal(visit, team):
    box = team.create()
    tab = visit(team, f"sandboxes/{box.id}")
    screen = tab.open_terminal()
    tab.page.keyboard.type("echo é$((6 * 7))\n")
    expect(screen).to_contain_text("é42")
    tab.run(r"(seq 40000; printf '\e[38;2;1;2;3mtinted%s\e[m\n' 1; exec sleep 1000)")
    expect(screen.get_by_text("tinted1")).to_have_css("color", "rgb(1, 2, 3)")
    tab.page.keyboard.press("Control+c")

    def size():
        return box.exec("stty size </dev/pts/0").stdout

    before = size()
    tab.page.set_viewport_size({"width": 900, "height": 700})
    eventually(lambda: size() not in ("", before), 30)

    tab.page.keyboard.press("Control+]")
    expect(tab.button("Close the terminal")).to_be_focused()
    tab.link("Journal").click()
    tab.link("Terminal").click()
    tab.main.locator(".xterm-screen").click()
    tab.page.keyboard.type("exit\n")
    tab.shows("The shell has ended")


def test_leaving_ends_the_terminal_and_what_it_started(visit, team):
    box = team.create()
    tab = visit(team)
    for leave in [
        lambda: tab.link("Images").click(),
        lambda: tab.page.reload(),
        lambda: tab.button("Sign out").click(),
    ]:
        tab.go(f"sandboxes/{box.id}")
        screen = tab.open_terminal()
        tab.run("setsid sleep 1000 & echo started$?")
        expect(screen).to_contain_text("started0")
        assert terminals(box)
        leave()
        eventually(lambda: not terminals(box) and not box.exec("pidof sleep").stdout, 30)


def test_leaving_the_terminal_does_not_undo_a_pause(visit, team):
    box = team.create()
    tab = visit(team, f"sandboxes/{box.id}")
    screen = tab.open_terminal()
    # A prompt asks where the cursor is, and the terminal's answer would resume it as a key does.
    tab.run("echo ready$?; read word; echo got-$word; exec sleep 1000")
    expect(screen).to_contain_text("ready0")
    tab.run("typed")
    expect(screen).to_contain_text("got-typed")
    box.pause()
    with tab.page.expect_response(f"**/v1/sandboxes/{box.id}"):
        tab.link("Images").click()
    expect(tab.rows("busybox")).to_be_visible()
    assert box.info().state == "paused"
    box.resume()
    eventually(lambda: not terminals(box), 30)


def test_a_machines_screen_refreshes_and_takes_keys_and_clicks(visit, team, tmp_path):
    team.sdk.images.import_(echo_disk(tmp_path / "echo.raw"), "echo")
    box = boot(team.sdk, "echo")
    box.pause()
    tab = visit(team, f"sandboxes/{box.id}/screen")
    expect(tab.button("Resume and show the screen")).to_be_visible()
    assert box.info().state == "paused"
    tab.button("Resume and show the screen").click()
    canvas = tab.page.get_by_label("The machine's screen")

    def ink():
        return canvas.evaluate("""canvas => canvas.getContext("2d")
            .getImageData(0, 0, canvas.width, canvas.height).data
            .filter((level, i) => i % 4 == 0 && level > 0).length""")

    before = eventually(ink, 30)
    # Playwright's type() gives a capital without Shift, which no keyboard does.
    tab.page.keyboard.press("Shift+KeyH")
    tab.page.keyboard.type("i, 42/")
    eventually(lambda: box.console().data.endswith(GREETING + b"Hi, 42/"), 30)
    # More than the blinking cursor adds.
    eventually(lambda: ink() > before + 60, 30)

    with tab.page.expect_response("**/press") as pressed:
        canvas.click(position={"x": 100, "y": 50}, button="right")
    assert pressed.value.ok
    point, *rest = pressed.value.request.post_data_json["events"]
    assert abs(point["x"] - 100) <= 1 and abs(point["y"] - 50) <= 1
    assert rest == [{"button": "right", "down": True}, point, {"button": "right", "down": False}]

    tab.expects_errors = True  # The next screenshot is refused.
    box.pause()
    expect(tab.button("Resume and show the screen")).to_be_visible()
    assert (canvas.count(), box.info().state) == (0, "paused")
