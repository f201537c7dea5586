"""However a database groups a commit's writes, the result is that of writing the rows one by one, in order."""

from gateway.storage import schema
from gateway.storage.sql import statement
from tests.storage.test_store import on_a_loop, opened


@on_a_loop
async def test_later_writes_see_earlier_ones(store_location):
    def count(code, total, seen):
        return 0, 1, "rejected", code, total, seen, seen

    odd = '{"a", NULL} \\ \' ?'
    async with opened(store_location) as store:
        async with store.database.transaction() as transaction:
            await transaction.commit(
                [
                    (schema.CURSORS, [("kept", b"\x00{}"), ("dropped", b"")]),
                    (schema.FRESH_COUNTS, [count("a", 1, 5), count("b", 1, 5)]),
                    (schema.FRESH_COUNTS, [count("a", 2, 3)]),
                    (schema.QUOTES, [("SPY", 1, b"first"), ("SPY", 2, b"second")]),
                    (schema.CURSORS, [(odd, b"x")]),
                    statement("DELETE FROM cursors WHERE name <> ?", "kept"),
                    (schema.CURSORS, [(odd, b"y")]),
                    (schema.BARS, [("SPY", "1d", 1, 0.1, 2, 0.1, 1e-9, None)]),
                    (schema.JOURNAL, []),
                ]
            )
        fetch = store.database.fetch
        assert sorted(await fetch("SELECT * FROM cursors")) == [("kept", b"\x00{}"), (odd, b"y")]
        counted = await fetch("SELECT code, total, first_seen, last_seen FROM fresh_counts ORDER BY code")
        assert counted == [("a", 3, 3, 5), ("b", 1, 5, 5)]
        assert await fetch("SELECT * FROM quotes") == [("SPY", 2, b"second")]
        assert await fetch("SELECT * FROM bars") == [("SPY", "1d", 1, 0.1, 2.0, 0.1, 1e-9, None)]
