"""The tag at the end of a decision's id, which names its key or exit. Order ids carry it to the broker."""

from hashlib import sha256

TAG_DIGITS = 8


def key_tag(account: str, key: str) -> str:
    return _tag(f"key {account} {key}")


def exit_tag(exit_id: str) -> str:
    return _tag(f"exit {exit_id}")


def tag_in(id: str) -> str:
    """The tag in the id of a decision or an order."""
    return id.partition("-")[0][-TAG_DIGITS:]


def _tag(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:TAG_DIGITS]
