"""A receiver of webhooks on loopback, which checks each signature as the Standard Webhooks specification describes."""

import base64
import hashlib
import hmac
import json
import time

from tests.executors.standin import StandIn

KEY = b"0123456789abcdef0123456789abcdef"
SECRET = "whsec_" + base64.b64encode(KEY).decode()


def is_signed(call, key=KEY):
    signed = f"{call.headers['webhook-id']}.{call.headers['webhook-timestamp']}.{call.body}".encode()
    expected = "v1," + base64.b64encode(hmac.digest(key, signed, hashlib.sha256)).decode()
    is_fresh = abs(time.time() - int(call.headers["webhook-timestamp"])) < 300
    return is_fresh and "." not in call.headers["webhook-id"] and expected in call.headers["webhook-signature"].split()


class Receiver(StandIn):
    status = 204

    def answer(self, call):
        return self.status if is_signed(call) else 401, None

    def table(self, name="desk", more=""):
        return f'\n[notify.{name}]\nurl = "{self.url}/{name}?team=risk"\nsecret_env = "DESK_SECRET"\n{more}\n'

    def got(self, name="desk"):
        """The bodies that it accepted, each once."""
        accepted = (it for it in self.calls if it.status == 204 and it.path == f"/{name}")
        return list({it.headers["webhook-id"]: json.loads(it.body) for it in accepted}.values())

    def types(self, name="desk"):
        return [it["type"] for it in self.got(name)]
