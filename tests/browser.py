"""Headless Chromium, driven over its DevTools pipe. It opens files and nothing else."""

import base64
import json
import os
import select
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")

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


class Browser:
    def __enter__(self):
        self._profile = TemporaryDirectory(ignore_cleanup_errors=True)
        as_root = ["--no-sandbox"] * (os.geteuid() == 0)  # Or else it does not start.
        command = [PROGRAM, *_FLAGS, *as_root, f"--user-data-dir={self._profile.name}"]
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

    def type(self, selector, text):
        self._act(selector, "(node.focus(), node.select())")
        self.send("Input.insertText", text=text)

    def picture(self, path, top=0, height=None):
        width, whole = self.run("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": top, "width": width, "height": height or whole - top, "scale": 1}
        shot = self.send("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        Path(path).write_bytes(base64.b64decode(shot["data"]))

    def send(self, method, **params):
        message = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != message["id"]:
            self._events.append(reply)
        assert "error" not in reply, reply
        return reply["result"]

    def _act(self, selector, action):
        assert self.each(selector, f"({action}, true)") == [True], selector
        assert not self.faults, self.faults

    def _seen(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]

    def _receive(self):
        pipe = self._process.stdout
        while b"\0" not in self._unread:
            part = select.select([pipe], [], [], 120)[0] and pipe.read(1 << 20)
            assert part, "Chromium does not answer"
            self._unread += part
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
