"""Drives one tab of the console as a user would, by roles and visible names."""

from playwright.sync_api import expect

from harness import scaled


def grade(box, reward, **options):
    """Gives a sandbox this reward, or the verdict "missing" for None."""
    command = "true" if reward is None else f"echo {reward} >/logs/verifier/reward.txt"
    return box.verify({"test.sh": command}, "sh /tests/test.sh", **options)


class Tab:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.requests, self.complaints = [], []
        # Chromium logs every error response. Set this in a test that causes some.
        self.expects_errors = False
        page.set_default_timeout(scaled(40_000))
        page.on("request", self._requested)
        page.on("console", self._logged)
        page.on("pageerror", lambda error: self.complaints.append(f"uncaught: {error}"))
        page.on("dialog", self._interrupted)
        page.on("popup", lambda popup: self.complaints.append(f"a window opened: {popup.url}"))

    def _requested(self, request):
        self.requests.append(f"{request.method} {request.url.removeprefix(self.url)}")
        if not request.url.startswith(f"{self.url}/"):
            self.complaints.append(f"a request to another origin: {request.url}")

    def _logged(self, message):
        excused = self.expects_errors and message.text.startswith("Failed to load resource")
        # Violations of the content security policy are among these.
        if message.type == "error" and not excused:
            self.complaints.append(f"logged: {message.text} {message.location['url']}")

    def _interrupted(self, dialog):
        self.complaints.append(f"the browser asked: {dialog.message}")
        dialog.dismiss()

    def open(self, key, place, *, sign_in=True, fake_time=False):
        if fake_time:
            self.page.clock.install()
        self.go(place)
        if sign_in:
            self.sign_in(key)
            expect(self.button("Sign out")).to_be_visible()
        return self

    def go(self, place):
        self.page.goto(f"{self.url}/#/{place}")

    def sign_in(self, key):
        self.page.get_by_label("API key").fill(key)
        self.page.keyboard.press("Enter")

    def asked(self, start):
        return [request for request in self.requests if request.startswith(start)]

    @property
    def main(self):
        return self.page.get_by_role("main")

    @property
    def dialog(self):
        return self.page.get_by_role("dialog")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def panel(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def plot(self, title):
        return self.page.get_by_role("figure", name=title)

    def rows(self, text=None):
        return self.main.locator("tbody tr", has_text=text)

    def steps(self, text=None):
        return self.main.locator(".step", has_text=text)

    def shows(self, *texts):
        for text in texts:
            expect(self.main).to_contain_text(text)

    def open_terminal(self, button="Open a terminal"):
        self.link("Terminal").click()
        self.button(button).click()
        return self.main.locator(".xterm-rows")

    def run(self, command):
        self.page.keyboard.insert_text(command)
        self.page.keyboard.press("Enter")
