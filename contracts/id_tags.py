"""A decision's id ends with a tag of what asked for it. Its orders' ids carry that into the broker's records."""

from hashlib import sha256

TAG_DIGITS = 8


def key_tag(account: str, key: str) -> str:
    return _tag(f"key {account} {key}")


def exit_tag(exit_id: str) -> str:
    return _tag(f"exit {exit_id}")


def tag_in(id: str) -> str:
    """Of a decision or an order."""
    return id.partition("-")[0][-TAG_DIGITS:]


def _tag(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:TAG_DIGITS]
