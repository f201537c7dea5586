"""Drives a stock Firefox through Marionette, its own WebDriver protocol. Playwright needs a patched build."""

import json
import socket
import subprocess
from contextlib import contextmanager

from tests.harness import eventually
from tests.programs import program

# With port 0, Firefox picks one and writes it into the profile. It has no host to look up.
_PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True}
_ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
ENTER = "\ue007"


class Firefox:
    """Each message is its length, a colon and JSON. Elements are found by XPath, and waited for."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession", timeouts={"implicit": 20_000})

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error["message"]
        return result.get("value")

    def find(self, xpath):
        return self.send("FindElement", using="xpath", value=xpath)[_ELEMENT]

    def click(self, xpath):
        self.send("ElementClick", id=self.find(xpath))

    def type(self, xpath, text):
        self.send("ElementSendKeys", id=self.find(xpath), text=text)

    def run(self, script):
        return self.send("ExecuteScript", script=script, args=[])

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1).strip(b":"), b""))
        return json.loads(self._stream.read(int(length)))


@contextmanager
def firefox(profile):
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    argv = [program("firefox", "firefox-esr"), "--headless", "--marionette", "--no-remote", "--profile", profile]
    with (profile / "log").open("wb") as log, subprocess.Popen(argv, stdout=log, stderr=log) as process:
        try:
            file = profile / "MarionetteActivePort"
            port = int(eventually(lambda: file.exists() and file.read_text(), seconds=60))
            with socket.create_connection(("127.0.0.1", port), timeout=60) as link, link.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()
