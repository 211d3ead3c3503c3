"""One way to drive the page in Chromium and in Firefox.

Playwright drives Chromium. It needs a Firefox of its own making, so the system's Firefox is driven
through Marionette, the remote protocol that is built into it.
"""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

PATIENCE = 90  # seconds
_IS_SETTLED = """() => document.body?.ariaBusy === "false"
  && document.getElementById("blocks").ariaBusy !== "true" """
_SPOT = """(selector) => {
  const element = document.querySelector(selector);
  if (!element.closest("svg")) element.scrollIntoView({ block: "nearest" });
  const { x, y, width, height } = (element.querySelector(":scope > .name") ?? element)
    .getBoundingClientRect();
  const spot = [Math.round(x + width / 2), Math.round(y + height / 2)];
  return element.contains(document.elementFromPoint(...spot)) ? spot : null;
}"""
_WATCH_FOR_FAULTS = """() => {
  window.faults = [];
  for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"])
    addEventListener(kind, (event) => faults.push(`${kind}: ${event.message ?? event.reason}`));
}"""


def _first_on_path(*names):
    return next(filter(None, map(shutil.which, names)), None)


def chromium_path():
    return _first_on_path("chromium", "chromium-browser", "google-chrome")


def firefox_path():
    return _first_on_path("firefox-esr", "firefox")


def eventually(read, holds=bool):
    """The first value of `read()` that `holds`."""
    end = time.monotonic() + PATIENCE
    while not holds(value := read()):
        assert time.monotonic() < end, f"it stayed {value!r}"
        time.sleep(0.02)
    return value


class Page:
    """What a user can do. Each action returns when the page has finished with it.

    A subclass has `run`, `download`, `_go`, `_resize`, `_click` and `_press`.
    """

    def __init__(self):
        self.faults = []

    def open(self, address, width=1280):
        self.leave()
        self._resize(width, 720)
        self._go(address)
        self.run(_WATCH_FOR_FAULTS)
        self.settle()

    def leave(self):
        self.faults += self.run("() => window.faults ?? []")
        self._go("about:blank")

    def reload(self):
        self.open(*self.run("() => [location.href, innerWidth]"))

    def resize(self, width):
        self._resize(width, 720)

    def settle(self):
        eventually(lambda: self.run(_IS_SETTLED))

    def click(self, selector, modifier=None):
        spot = self.run(_SPOT, selector)
        assert spot, f"{selector} is out of sight"
        self._click(*spot, modifier)
        self.settle()

    def press(self, *chords):
        """Each is a key, as in "a", or keys that are held together, as in "Control+z"."""
        for chord in chords:
            self._press(chord)
            self.settle()

    def enter(self, selector, text):
        self.run(
            """(selector, text) => {
              const box = document.querySelector(selector);
              box.focus();
              box.select();
              document.execCommand("insertText", false, text);
            }""",
            selector,
            text,
        )
        self.press("Enter")

    def texts(self, selector):
        script = "(selector) => [...document.querySelectorAll(selector)].map((e) => e.textContent)"
        return self.run(script, selector)

    def text(self, selector):
        return " ".join(self.texts(selector))

    def wait_for(self, selector, text):
        """For what no action of the user's brings about, such as a change to the file."""
        eventually(lambda: self.text(selector), lambda shown: text in shown)
        self.settle()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield ChromiumPage(playwright.chromium.launch(executable_path=chromium_path()).new_page())


class ChromiumPage(Page):
    """Anything in the console, and any request to another host, counts as a fault too."""

    def __init__(self, page):
        super().__init__()
        self._page = page
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("console", lambda message: self.faults.append(message.text))
        page.on("request", self._check_host)

    def run(self, function, *arguments):
        return self._page.evaluate(f"(values) => ({function})(...values)", list(arguments))

    def download(self, selector):
        with self._page.expect_download() as download:
            self.click(selector)
        return download.value.path().read_text()

    def _check_host(self, request):
        if not request.url.startswith("http://127.0.0.1:"):
            self.faults.append(request.url)

    def _go(self, address):
        self._page.goto(address)

    def _resize(self, width, height):
        self._page.set_viewport_size({"width": width, "height": height})

    def _click(self, x, y, modifier):
        if modifier:
            self._page.keyboard.down(modifier)
        self._page.mouse.click(x, y)
        if modifier:
            self._page.keyboard.up(modifier)

    def _press(self, chord):
        self._page.keyboard.press(chord)


@contextmanager
def firefox():
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        profile, downloads = Path(folder), Path(folder, "downloads")
        downloads.mkdir()
        preferences = {
            "marionette.port": 0,  # any free one, which Firefox then writes to a file
            "browser.download.folderList": 2,
            "browser.download.dir": str(downloads),
            "browser.download.alwaysOpenPanel": False,
            "browser.download.viewableInternally.enabledTypes": "",
            "fission.autostart": False,  # This saves a new process for each page.
        }
        lines = [f'user_pref("{key}", {json.dumps(value)});' for key, value in preferences.items()]
        (profile / "user.js").write_text("\n".join(lines))
        command = [firefox_path(), "--headless", "--marionette", "--no-remote", "--profile", folder]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=os.environ | {"HOME": folder}, **quiet) as process:
            try:
                port_file = profile / "MarionetteActivePort"
                port = int(eventually(lambda: port_file.exists() and port_file.read_text()))
                with (
                    socket.create_connection(("127.0.0.1", port), PATIENCE) as connection,
                    connection.makefile("rwb") as stream,
                ):
                    yield FirefoxPage(stream, downloads)
            finally:
                process.terminate()


class FirefoxPage(Page):
    """A message of Marionette's is its length, a colon, and JSON. The commands are WebDriver's."""

    def __init__(self, stream, downloads):
        super().__init__()
        self._stream, self._downloads = stream, downloads
        self._receive()  # the greeting
        self._command("NewSession")

    def run(self, function, *arguments):
        script = f"return ({function})(...arguments)"
        return self._command("ExecuteScript", script=script, args=arguments)["value"]

    def download(self, selector):
        self.click(selector)
        path = eventually(lambda: next(self._downloads.glob("*.svg"), None))
        text = eventually(path.read_text, lambda text: text.endswith("</svg>"))
        path.unlink()
        return text

    def _go(self, address):
        self._command("Navigate", url=address)

    def _resize(self, width, height):
        across, down = self.run("() => [outerWidth - innerWidth, outerHeight - innerHeight]")
        self._command("SetWindowRect", width=width + across, height=height + down)

    def _click(self, x, y, modifier):
        held = [_KEY_CODES[modifier]] if modifier else []
        moves = [{"type": "pointerMove", "x": x, "y": y}]
        moves += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._keys("keyDown", held)
        self._command("PerformActions", actions=[{"type": "pointer", "id": "m", "actions": moves}])
        self._keys("keyUp", held)

    def _press(self, chord):
        keys = [_KEY_CODES.get(key, key) for key in chord.split("+")]
        self._keys("keyDown", keys)
        self._keys("keyUp", keys[::-1])

    def _keys(self, kind, keys):
        if actions := [{"type": kind, "value": key} for key in keys]:
            source = {"type": "key", "id": "k", "actions": actions}
            self._command("PerformActions", actions=[source])

    def _command(self, name, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error["message"]
        return result

    def _receive(self):
        length = b""
        while (character := self._stream.read(1)) != b":":
            assert character, "Firefox has gone"
            length += character
        return json.loads(self._stream.read(int(length)))


_KEY_CODES = {
    "Enter": "\ue007",
    "Shift": "\ue008",
    "Control": "\ue009",
    "Alt": "\ue00a",
    "ArrowUp": "\ue013",
    "ArrowRight": "\ue014",
    "ArrowDown": "\ue015",
}
