"""Headless Chromium and Firefox, behind one interface. They open files and nothing else."""

import asyncio
import base64
import json
import os
import select
import shutil
import subprocess
import sys
import time
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp

_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--hide-scrollbars"),
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe"),
]
_ON_3_AND_4 = (
    "import os, sys; os.dup2(0, 3); os.dup2(1, 4); os.dup2(2, 1); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)
"""Chromium takes its pipes by those numbers."""

_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.connectivity-service.enabled": False,
    "ui.useOverlayScrollbars": 1,
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
_KEYS = {
    "Tab": (9, "\ue004"),
    "Enter": (13, "\ue006"),
    "Home": (36, "\ue011"),
    "ArrowRight": (39, "\ue014"),
    "ArrowDown": (40, "\ue015"),
}
"""As Chromium and as Firefox name each."""


class Browser:
    """What a test does with a page. Each browser supplies `open`, `run`, `press` and `faults`."""

    def each(self, selector, expression="node.textContent"):
        nodes = f"document.querySelectorAll({json.dumps(selector)})"
        return self.run(f"Array.from({nodes}, (node) => {expression})")

    def text(self, selector="main"):
        return " ".join(self.each(selector, "node.innerText"))

    def click(self, selector):
        self._act(selector, "node.click()")

    def choose(self, selector, name):
        """The option with this name, whatever count follows it."""
        named = f"(option) => option.text.split(' (')[0] === {json.dumps(name)}"
        action = f"[...node.options].find({named}).selected = true"
        self._act(selector, f"({action}, node.dispatchEvent(new Event('change')))")

    def focus(self, selector):
        self._act(selector, "node.focus()")

    def has_focus(self, selector):
        return self.run(f"document.activeElement.matches({json.dumps(selector)})")

    def type(self, selector, text):
        typed = f"document.execCommand('insertText', false, {json.dumps(text)})"
        self._act(selector, f"(node.focus(), node.select(), {typed})")

    def send(self, method, **params):
        message = {"id": next(self._ids), "method": method, "params": params}
        self._write(message)
        while (reply := self._receive()).get("id") != message["id"]:
            self._events.append(reply)
        assert "error" not in reply, reply
        return reply["result"]

    def _act(self, selector, action):
        assert self.each(selector, f"({action}, true)") == [True], selector
        assert not self.faults, self.faults

    def _seen(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]


class Chromium(Browser):
    """Driven over its DevTools pipe."""

    program = shutil.which("chromium") or shutil.which("chromium-browser")

    def __enter__(self):
        self._profile = TemporaryDirectory(ignore_cleanup_errors=True)
        as_root = ["--no-sandbox"] * (os.geteuid() == 0)  # Or else it does not start.
        command = [self.program, *_FLAGS, *as_root, f"--user-data-dir={self._profile.name}"]
        self._process = subprocess.Popen(
            [sys.executable, "-c", _ON_3_AND_4, *command, "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self._ids, self._unread, self._events, self._session = count(1), b"", [], {}
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")
        return self

    def __exit__(self, *_):
        self._process.stdin.close()  # It quits when its pipe closes.
        self._process.wait(30)
        self._process.stdout.close()
        self._profile.cleanup()

    def open(self, path, width=1200, height=900, scheme="light", scale=1, allow_faults=False):
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.send("Emulation.setEmulatedMedia", features=features)
        self._events.clear()
        self.send("Page.navigate", url=Path(path).resolve().as_uri())
        while not self._seen("Page.loadEventFired"):
            self._events.append(self._receive())
        assert allow_faults or not self.faults, self.faults
        return self

    @property
    def faults(self):
        """Exceptions, and what the console shows as errors, such as a breach of the policy."""
        logged = [event["entry"] for event in self._seen("Log.entryAdded")]
        thrown = [event["exceptionDetails"] for event in self._seen("Runtime.exceptionThrown")]
        return thrown + [entry["text"] for entry in logged if entry["level"] == "error"]

    @property
    def requests(self):
        return [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]

    def run(self, script):
        done = self.send("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in done, done
        return done["result"].get("value")

    def press(self, key):
        pressed = {"key": key, "windowsVirtualKeyCode": _KEYS[key][0]}
        self.send("Input.dispatchKeyEvent", type="keyDown", text="\r" * (key == "Enter"), **pressed)
        self.send("Input.dispatchKeyEvent", type="keyUp", **pressed)

    def picture(self, path, top=0, height=None):
        width, whole = self.run("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": top, "width": width, "height": height or whole - top, "scale": 1}
        shot = self.send("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        Path(path).write_bytes(base64.b64decode(shot["data"]))

    def _write(self, message):
        self._process.stdin.write(json.dumps(message | self._session).encode() + b"\0")

    def _receive(self):
        pipe = self._process.stdout
        while b"\0" not in self._unread:
            part = select.select([pipe], [], [], 120)[0] and pipe.read(1 << 20)
            assert part, "Chromium does not answer"
            self._unread += part
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


class Firefox(Browser):
    """Driven by WebDriver BiDi, on a loopback port that it chooses."""

    program = shutil.which("firefox-esr") or shutil.which("firefox")

    def __enter__(self):
        self._profile = TemporaryDirectory(ignore_cleanup_errors=True)
        folder = Path(self._profile.name)
        lines = (f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in _PREFERENCES.items())
        (folder / "user.js").write_text("".join(lines))
        self._process = subprocess.Popen(
            [self.program, "--headless", "--profile", folder, "--remote-debugging-port", "0"],
            env=os.environ | {"HOME": str(folder)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._ids, self._events, self._loop = count(1), [], asyncio.new_event_loop()
        try:
            self._loop.run_until_complete(self._connect(folder / "WebDriverBiDiServer.json"))
            self.send("session.new", capabilities={})
            self._tab = {"context": self.send("browsingContext.create", type="tab")["context"]}
            self.send("session.subscribe", events=["log.entryAdded"])
        except BaseException:
            self._process.kill()
            raise
        return self

    def __exit__(self, *_):
        self._loop.run_until_complete(self._client.close())
        self._loop.close()
        self._process.terminate()
        self._process.wait(60)
        self._profile.cleanup()

    def open(self, path, width=1200, height=900, allow_faults=False):
        size = {"width": width, "height": height}
        self.send("browsingContext.setViewport", **self._tab, viewport=size)
        self._events.clear()
        address = Path(path).resolve().as_uri()
        self.send("browsingContext.navigate", **self._tab, url=address, wait="complete")
        assert allow_faults or not self.faults, self.faults
        return self

    @property
    def faults(self):
        return [
            entry["text"] for entry in self._seen("log.entryAdded") if entry["level"] == "error"
        ]

    def run(self, script):
        expression = f"JSON.stringify(({script}) ?? null)"
        done = self.send(
            "script.evaluate", expression=expression, target=self._tab, awaitPromise=False
        )
        assert done["type"] == "success", done
        return json.loads(done["result"]["value"])

    def press(self, key):
        strokes = [{"type": kind, "value": _KEYS[key][1]} for kind in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": strokes}
        self.send("input.performActions", **self._tab, actions=[keyboard])

    def picture(self, path):
        shot = self.send("browsingContext.captureScreenshot", **self._tab, origin="document")
        Path(path).write_bytes(base64.b64decode(shot["data"]))

    async def _connect(self, note):
        deadline = time.monotonic() + 120
        while not (note.exists() and note.read_text().endswith("}")):
            assert time.monotonic() < deadline, "Firefox does not start"
            await asyncio.sleep(0.1)
        port = json.loads(note.read_text())["ws_port"]
        self._client = aiohttp.ClientSession()
        self._socket = await self._client.ws_connect(
            f"ws://127.0.0.1:{port}/session", max_msg_size=0
        )

    def _write(self, message):
        self._loop.run_until_complete(self._socket.send_json(message))

    def _receive(self):
        return self._loop.run_until_complete(self._socket.receive_json(timeout=120))
