"""A gateway's tokens: one of each kind."""

import json

from prometheus_client.parser import text_string_to_metric_families

from gateway.config.tokens import hash_of, new_secret
from tests.harness import CONFIG

MEMBERS = {
    "bot": ("bot", ["paper"]),
    "twin": ("bot", ["paper"]),
    "stranger": ("bot", ["other"]),
    "feed": ("feed", None),
    "viewer": ("viewer", None),
    "insider": ("viewer", ["paper"]),
    "outsider": ("viewer", ["other"]),
    "operator": ("operator", None),
    "second": ("operator", None),
}
TOKENS = {name: new_secret() for name in MEMBERS}
ACCOUNTS = CONFIG + '\n[accounts.other]\ncash = "100000"\n'


def entries(*without):
    return "".join(
        f'\n[tokens.{name}]\nrole = "{role}"\nsha256 = "{hash_of(TOKENS[name])}"\n'
        + (f"accounts = {json.dumps(accounts)}\n" if accounts else "")
        for name, (role, accounts) in MEMBERS.items()
        if name not in without
    )


def acting_as(gateway, name):
    gateway.token = TOKENS[name]
    return gateway


def set_state(gateway, target, state, reason="test"):
    return gateway.call("PUT", f"/v1/{target}/state" if target else "/v1/state", {"state": state, "reason": reason})


def metric(gateway, name, **labels):
    families = text_string_to_metric_families(gateway.get("/metrics"))
    (value,) = (it.value for family in families for it in family.samples if (it.name, it.labels) == (name, labels))
    return value
