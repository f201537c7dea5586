"""The bots that have made decisions."""

from datetime import datetime

from gateway.storage.database import Reader, from_micros

MOST_BOTS = 1000

# Each step seeks the next name in the index, so the cost follows the bots and not their decisions.
_LAST_DECISIONS = f"""WITH RECURSIVE names (name, number) AS (
        SELECT (SELECT min(bot) FROM decisions WHERE bot IS NOT NULL), 1
        UNION ALL SELECT (SELECT min(bot) FROM decisions WHERE bot > name), number + 1
        FROM names WHERE name IS NOT NULL AND number < {MOST_BOTS}
    )
    SELECT name, (SELECT time FROM decisions WHERE bot = name ORDER BY seq DESC LIMIT 1)
    FROM names WHERE name IS NOT NULL"""


async def last_decisions(reader: Reader) -> dict[str, datetime]:
    """When each bot last decided, for the first `MOST_BOTS` by name."""
    return {name: from_micros(time) for name, time in await reader.fetch(_LAST_DECISIONS)}


async def has_decided(reader: Reader, bot: str) -> bool:
    return bool(await reader.fetch("SELECT 1 FROM decisions WHERE bot = ? LIMIT 1", bot))
