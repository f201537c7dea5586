"""Reads stored conversations. They are outside the journal, but commit together with what they cause."""

from gateway.core.transaction import ConversationIndex, Speaker
from gateway.storage.database import Reader, as_bytes

_OF_SPEAKER = "FROM conversations WHERE account = ? AND speaker = ?"


async def conversation_index(reader: Reader, speaker: Speaker) -> ConversationIndex:
    rows = await reader.fetch(f"SELECT name, slot, turn {_OF_SPEAKER}", *speaker)
    return {name: (slot, turn) for name, slot, turn in rows}


async def stored_conversation(reader: Reader, speaker: Speaker, name: str) -> tuple[int, bytes | None]:
    """A conversation's last turn number and its body, or 0 and None."""
    rows = await reader.fetch(f"SELECT turn, body {_OF_SPEAKER} AND name = ?", *speaker, name)
    return (rows[0][0], as_bytes(rows[0][1])) if rows else (0, None)
