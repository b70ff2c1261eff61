"""One tab of Chromium or of Firefox, behind the few things that the viewer's tests do with it."""

import itertools
import json
import subprocess
from contextlib import closing, contextmanager

import websocket
from playwright.sync_api import sync_playwright
from support import need
from waiting import HANG_SECONDS, wait_until

BROWSERS = ["chromium", "firefox"]
# WebDriver gives each key that has no character a private one.
WEBDRIVER_KEYS = {
    "Backspace": "\ue003",
    "Tab": "\ue004",
    "Enter": "\ue006",
    "Shift": "\ue008",
    "Control": "\ue009",
    "Escape": "\ue00c",
    "End": "\ue010",
    "Home": "\ue011",
    "ArrowLeft": "\ue012",
    "ArrowUp": "\ue013",
    "ArrowRight": "\ue014",
    "ArrowDown": "\ue015",
}
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,  # It has services of its own to call.
    "network.connectivity-service.enabled": False,
    "network.captive-portal-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,  # These two save processor time.
    "fission.autostart": False,
}


class Chromium:
    def __init__(self, page):
        self.page, self.errors = page, []
        page.set_default_timeout(1000 * HANG_SECONDS)
        page.on("pageerror", lambda error: self.errors.append(error))

    def go(self, url):
        self.page.goto(url)

    def reload(self):
        self.page.reload()

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def evaluate(self, expression):
        return self.page.evaluate(expression)

    def move(self, x, y):
        self.page.mouse.move(x, y)

    def drag(self, start, end):
        self.move(*start)
        self.page.mouse.down()
        self.move(*end)
        self.page.mouse.up()

    def press(self, *chords):
        for chord in chords:
            self.page.keyboard.press("+".join(chord))


class Firefox:
    """Speaks WebDriver BiDi, as Playwright drives only its own build of Firefox."""

    def __init__(self, socket):
        self.socket, self.errors, self.ids = socket, [], itertools.count()
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])
        self.context = self.call("browsingContext.create", type="tab")["context"]

    def call(self, method, **parameters):
        self.socket.send(json.dumps({"id": next(self.ids), "method": method, "params": parameters}))
        while (message := json.loads(self.socket.recv()))["type"] == "event":
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def go(self, url):
        self.call("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def reload(self):
        self.call("browsingContext.reload", context=self.context, wait="complete")

    def resize(self, width, height):
        viewport = {"width": width, "height": height}
        self.call("browsingContext.setViewport", context=self.context, viewport=viewport)

    def evaluate(self, expression):
        as_json = f"Promise.resolve({expression}).then((value) => JSON.stringify(value ?? null))"
        target = {"context": self.context}
        done = self.call("script.evaluate", expression=as_json, target=target, awaitPromise=True)
        assert done["type"] == "success", done
        return json.loads(done["result"]["value"])

    def act(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.call("input.performActions", context=self.context, actions=[source])

    @staticmethod
    def moving(x, y):
        return {"type": "pointerMove", "x": round(x), "y": round(y)}

    def move(self, x, y):
        self.act("pointer", [self.moving(x, y)])

    def drag(self, start, end):
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self.act("pointer", [self.moving(*start), down, self.moving(*end), up])

    def press(self, *chords):
        actions = [
            {"type": kind, "value": WEBDRIVER_KEYS.get(key, key)}
            for chord in chords
            for kind, keys in (("keyDown", chord), ("keyUp", chord[::-1]))
            for key in keys
        ]
        self.act("key", actions)


@contextmanager
def chromium(_folder):
    with sync_playwright() as playwright:
        yield Chromium(playwright.chromium.launch(executable_path=need("chromium")).new_page())


@contextmanager
def firefox(folder):
    lines = (
        f'user_pref("{name}", {json.dumps(on)});\n' for name, on in FIREFOX_PREFERENCES.items()
    )
    (folder / "user.js").write_text("".join(lines))
    options = ["--headless", "--no-remote", "--profile", folder, "--remote-debugging-port=0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    announcement = folder / "WebDriverBiDiServer.json"

    def port():
        assert process.poll() is None, "Firefox has ended"
        text = announcement.read_text() if announcement.exists() else ""
        return text.rstrip().endswith("}") and json.loads(text)["ws_port"]

    with subprocess.Popen([need("firefox-esr"), *options], **quiet) as process:
        try:
            url = f"ws://127.0.0.1:{wait_until(port)}/session"
            direct = {"suppress_origin": True, "http_no_proxy": ["127.0.0.1"]}
            with closing(websocket.create_connection(url, HANG_SECONDS, **direct)) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


def launch(name, folder):
    return {"chromium": chromium, "firefox": firefox}[name](folder)
