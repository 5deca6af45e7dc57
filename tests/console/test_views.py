"""The overview, jobs, listings, images and projects."""

import re

import pytest
from playwright.sync_api import expect

import dsec
from harness import ExternalServer, eventually
from harness.cluster import Cluster

from .tab import grade


def test_the_overview_sets_the_platforms_faults_apart(visit, private_server):
    server = private_server("[node]\nmax_stall_share = 1")
    with server.client() as client:
        box = client.create("busybox", memory_mb=256, job="run")
        box.exec("head -c 4000000 /dev/zero >/dev/shm/held")
        with pytest.raises(dsec.NotFoundError):
            client.create("no-such-image")
        with pytest.raises(dsec.NotReadyError):
            box.connect(8000)

        tab = visit(server)
        tab.shows("1 workload fault and 1 caller fault", "No platform faults")
        expect(tab.plot("Sandboxes")).to_contain_text("running 1")
        expect(tab.plot("Memory")).to_contain_text(re.compile(r"asked for 256 MiB\s*used [1-9]"))
        expect(tab.plot("Creation latency")).to_contain_text(re.compile(r"median [\d.]+ m?s"))
        expect(tab.plot("Layer cache")).to_contain_text(re.compile(r"hits \d"))
        expect(tab.main.locator("canvas")).to_have_count(6)
        expect(tab.panel("Nodes")).to_contain_text(re.compile(f"{box.id[:7]}.*ready"))

        server.kill_guests()
        with pytest.raises(dsec.SandboxLostError) as lost:
            box.exec("true")
    tab.shows(re.compile(r"\d platform faults? in the last 15 min"))
    fault = tab.rows(lost.value.request_id)
    expect(fault).to_contain_text("sandbox_lost")
    fault.get_by_role("link").click()
    tab.shows("Do not count that against the agent")
    tab.link("run").click()
    tab.shows("The platform lost 1 sandbox of this job")


def test_from_a_job_to_what_a_failing_agent_did(visit, team):
    boxes = team.sdk.create_many(5, "busybox", job="run/7")
    boxes[0].exec("echo gave up >&2; exit 3")
    for box, reward in zip(boxes, [0, 1, 1, 0.1 + 0.2, None], strict=True):
        grade(box, reward)
    boxes[0].stop()

    tab = visit(team, "jobs")
    expect(tab.rows("run/7").get_by_role("cell")).to_have_text(["run/7", "", "4", "0", "1"])
    tab.link("run/7").click()
    tab.shows("Mean reward0.575")
    for bar, chosen in [
        ("Reward 1: 2 sandboxes", boxes[1:3]),
        ("Reward 0.3: 1 sandbox", boxes[3:4]),
        ("Verdict missing: 1 sandbox", boxes[4:]),
        ("Reward 0: 1 sandbox", boxes[:1]),
    ]:
        tab.link(bar).click()
        for box in chosen:
            expect(tab.rows(box.id[:15])).to_be_visible()
        expect(tab.rows()).to_have_count(len(chosen))

    tab.page.reload()
    tab.rows().get_by_role("link").first.press("Enter")
    expect(tab.steps("exit 3").locator(".stderr pre")).to_have_text("gave up")


@pytest.mark.parametrize("count", [15, pytest.param(230, marks=pytest.mark.slow)])
def test_each_bin_of_many_rewards_leads_to_its_own(visit, team, count):
    """From 201 on, the server rounds them."""
    for number, box in enumerate(team.sdk.create_many(count, "busybox", job="run")):
        grade(box, (number / count) ** 1.5 - 0.2)
    tab = visit(team, "jobs/run")
    bars = tab.panel("Spread of rewards").get_by_role("link")
    expect(bars.first).to_be_visible()
    counts = [int(bar.locator("b").inner_text()) for bar in bars.all()]
    assert sum(counts) == count
    for bar, within in zip(bars.all(), counts, strict=True):
        bar.click()
        expect(bar).to_have_attribute("aria-current", "true")
        expect(tab.rows()).to_have_count(within)


def test_a_job_is_paused_resumed_and_stopped(visit, team):
    job = team.sdk.job("run")
    team.sdk.create_many(2, "busybox", job="run")
    tab = visit(team, "jobs/run")
    tab.button("Pause").click()
    expect(tab.rows("paused")).to_have_count(2)
    assert job.info().paused == 2
    tab.button("Resume").click()
    expect(tab.rows("running")).to_have_count(2)

    tab.button("Stop").click()
    expect(tab.dialog).to_contain_text("This ends 2 sandboxes of run")
    expect(tab.button("Cancel")).to_be_focused()
    tab.page.keyboard.press("Escape")
    expect(tab.button("Stop")).to_be_focused()
    assert not tab.asked("DELETE")

    tab.button("Stop").click()
    tab.button("Stop the job").click()
    expect(tab.rows("stopped")).to_have_count(2)
    assert job.list() == []


def test_sandboxes_come_in_pages_and_can_be_found(visit, team):
    oldest = team.create(labels={"task": "a b&c"})
    team.sdk.create_many(51, "busybox")
    tab = visit(team, "sandboxes")
    expect(tab.rows()).to_have_count(50)
    tab.link("Older").click()
    expect(tab.rows()).to_have_count(2)
    expect(tab.rows().last).to_contain_text(oldest.id[:15])
    assert all("limit=50" in request for request in tab.asked("GET /v1/sandboxes"))

    tab.page.keyboard.press("/")
    tab.run("task=a b&c")
    expect(tab.rows()).to_have_count(1)
    tab.link("paused").click()
    tab.shows("No sandbox matches")
    tab.page.keyboard.press("/")
    tab.run(oldest.id)
    expect(tab.page).to_have_title(f"{oldest.id} · dsec")


def test_an_image_shows_its_layers(visit, team):
    box = team.create(env={"MODE": "test"})
    box.write("/answer", "42")
    image = box.pack_diff("tasks/one:v1")
    tab = visit(team, "images")
    expect(tab.rows()).to_have_count(2)
    tab.page.get_by_label("Filter by name").fill("tasks")
    expect(tab.rows()).to_have_count(1)
    tab.link("tasks/one:v1").click()
    assert len(image.layers) == 2
    expect(tab.rows()).to_contain_text([layer.digest for layer in image.layers])
    tab.shows(image.digest, "MODE=test")


def test_an_admin_manages_projects_and_keys(visit, team):
    child = f"{team.name}/a"
    team.create(cpus=1, memory_mb=256)
    tab = visit(team, "projects")
    tab.expects_errors = True
    expect(tab.panel("Quotas and their use")).to_contain_text("256 MiB")
    expect(tab.button("Set quota")).to_have_count(0)

    tab.button("New project").click()
    tab.dialog.get_by_label("Name").fill(f"{team.name}/Not valid")
    tab.dialog.get_by_label("Sandboxes").fill("3")
    tab.button("Create").click()
    expect(tab.dialog).to_contain_text("invalid_argument")
    tab.dialog.get_by_label("Name").fill(child)
    tab.button("Create").click()
    tab.button("Set quota").click()
    tab.dialog.get_by_label("CPUs").fill("1.5")
    tab.button("Save").click()
    expect(tab.rows(child)).to_contain_text(re.compile("of 3.*of 1.5"))

    tab.button("New key").click()
    tab.dialog.get_by_label("Name").fill("watcher")
    tab.dialog.get_by_label("Project").first.select_option(child)
    tab.dialog.get_by_label("Role").select_option("viewer")
    tab.dialog.get_by_label("Days").fill("2")
    tab.button("Create").click()
    secret = tab.page.get_by_label("The new key").input_value()
    tab.button("Done").click()
    expect(tab.dialog).to_have_count(0)
    assert secret not in tab.page.content()

    with ExternalServer(team.url, secret).client() as watcher:
        me = watcher.me()
        assert (me.project, me.role) == (child, "viewer")
        assert me.expires_at - me.created_at == pytest.approx(2 * 86400, abs=60)
        tab.rows("watcher").get_by_role("button", name="Revoke").click()
        assert watcher.me()
        tab.button("Revoke the key").click()
        expect(tab.rows("watcher")).to_have_count(0)
        with pytest.raises(dsec.UnauthenticatedError):
            watcher.me()


def test_through_a_gateway(visit, busybox_archive):
    with Cluster(nodes=2, gateways=1) as cluster, cluster.gateways[0].client() as client:
        client.images.import_(busybox_archive, "busybox")
        boxes = []

        def on_both_nodes():
            boxes.append(client.create("busybox", job="run"))
            return len({box.id[:7] for box in boxes}) == 2

        eventually(on_both_nodes)
        for box in boxes:
            grade(box, (box is boxes[-1]) / 3)

        tab = visit(cluster.gateways[0], "jobs/run")
        expect(tab.rows()).to_have_count(len(boxes))
        tab.link("Reward 0.3333: 1 sandbox").click()
        expect(tab.rows()).to_have_count(1)
        tab.link(boxes[-1].id[:15]).click()
        expect(tab.steps("verify")).to_contain_text("reward 0.3333")
        screen = tab.open_terminal()
        tab.run("echo is$((6 * 7)) | tee /answer")
        expect(screen).to_contain_text("is42")
        tab.link("Changed files").click()
        expect(tab.rows("/answer")).to_contain_text("added")
        tab.link("Overview").click()
        expect(tab.panel("Nodes").locator("tbody tr", has_text="ready")).to_have_count(2)
        expect(tab.plot("Sandboxes")).to_contain_text(f"running {len(boxes)}")
        tab.page.close()
