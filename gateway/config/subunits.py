"""Lets an account in pounds trade what is quoted in pence."""

from msgspec.structs import replace

from contracts.currencies import SUBUNITS
from gateway.config.policy import Policy


def with_subunits(policy: Policy) -> Policy:
    """A new policy, with `currency = "GBX"` spelled out as pounds that are quoted in pence.

    A stored one never comes here, so it keeps its meaning. Where an account is itself kept in pence, nothing converts.
    """
    held = {it.currency for it in policy.accounts.values()}
    changed = {
        ticker: replace(it, currency=subunit.currency, quoted_in=subunit.code)
        for ticker, it in policy.instruments.items()
        if (subunit := SUBUNITS.get(it.currency or "")) and subunit.code not in held and it.quoted_in is None
    }
    return replace(policy, instruments=policy.instruments | changed) if changed else policy
