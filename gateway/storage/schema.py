"""Numbered migrations, and the tables that they leave. A released migration never changes."""

from gateway.storage.database import StoreError, Table

# `{blob}` and the like stand for the words on which the databases differ. Times are microseconds since 1970.
MIGRATIONS: dict[int, list[str]] = {
    1: [
        "CREATE TABLE journal (seq {serial} PRIMARY KEY, body {blob} NOT NULL, hash {blob} NOT NULL)",
        """CREATE TABLE decisions (
            seq {serial} PRIMARY KEY, time BIGINT NOT NULL, account TEXT NOT NULL, bot TEXT, model TEXT, prompt TEXT,
            status TEXT NOT NULL, outcome TEXT NOT NULL, key TEXT, parent BIGINT,
            context {blob} NOT NULL, reply {blob} NOT NULL
        )""",
        # Each of these holds every label, so a mix of filters never reads a wide row only to pass it over.
        "CREATE INDEX decisions_by_status ON decisions (status, seq, account, bot, model, prompt)",
        "CREATE INDEX decisions_by_account ON decisions (account, seq, status, bot, model, prompt)",
        "CREATE INDEX decisions_by_bot ON decisions (bot, seq, status, account, model, prompt) WHERE bot IS NOT NULL",
        """CREATE INDEX decisions_by_model ON decisions (model, seq, status, account, bot, prompt)
            WHERE model IS NOT NULL""",
        """CREATE INDEX decisions_by_prompt ON decisions (prompt, seq, status, account, bot, model)
            WHERE prompt IS NOT NULL""",
        "CREATE INDEX decisions_by_parent ON decisions (parent) WHERE parent IS NOT NULL",
        "CREATE UNIQUE INDEX decisions_by_key ON decisions (account, key) WHERE key IS NOT NULL",
        """CREATE TABLE decision_codes (
            code TEXT, seq BIGINT, account TEXT, bot TEXT, model TEXT, prompt TEXT, status TEXT, PRIMARY KEY (code, seq)
        ) {clustered}""",
        """CREATE TABLE decision_times (
            width BIGINT, bucket BIGINT, first_seq BIGINT, last_seq BIGINT, PRIMARY KEY (width, bucket)
        ) {clustered}""",
        "CREATE TABLE responses (seq {serial} PRIMARY KEY, body {blob} NOT NULL)",
        "CREATE TABLE loop_steps (seq {serial} PRIMARY KEY, body {blob} NOT NULL)",
        "CREATE TABLE orders (position {serial} PRIMARY KEY, account TEXT NOT NULL, status TEXT NOT NULL, body {blob})",
        "CREATE INDEX orders_by_account ON orders (account, position, status)",
        """CREATE TABLE policies (
            revision {serial} PRIMARY KEY, time BIGINT, author TEXT, source TEXT, body {blob} NOT NULL
        )""",
        "CREATE TABLE controls (position {serial} PRIMARY KEY, scope TEXT, name TEXT, body {blob} NOT NULL)",
        "CREATE INDEX controls_by_target ON controls (scope, name, position)",
        "CREATE TABLE quotes (ticker TEXT PRIMARY KEY, version BIGINT NOT NULL, body {blob} NOT NULL)",
        "CREATE INDEX quotes_by_version ON quotes (version)",
        "CREATE TABLE checkpoints (format {serial} PRIMARY KEY, body {blob} NOT NULL, digest {blob} NOT NULL)",
        """CREATE TABLE conversations (
            account TEXT, speaker TEXT, slot BIGINT, name TEXT NOT NULL, turn BIGINT NOT NULL, body {blob} NOT NULL,
            PRIMARY KEY (account, speaker, slot)
        )""",
        # What follows is for statistics. A width is in seconds, and a bucket is the second at which it starts.
        """CREATE TABLE sources (
            id {serial} PRIMARY KEY, account TEXT, bot TEXT, model TEXT, prompt TEXT, last_seen BIGINT
        )""",
        """CREATE TABLE counts (
            width BIGINT, bucket BIGINT, source BIGINT, kind TEXT, code TEXT,
            total BIGINT, first_seen BIGINT, last_seen BIGINT, PRIMARY KEY (width, bucket, source, kind, code)
        ) {clustered}""",
        """CREATE TABLE fresh_counts (
            bucket BIGINT, source BIGINT, kind TEXT, code TEXT,
            total BIGINT, first_seen BIGINT, last_seen BIGINT, PRIMARY KEY (source, bucket, kind, code)
        ) {clustered}""",
        "CREATE TABLE counted (seq BIGINT NOT NULL)",
        "INSERT INTO counted VALUES (0)",
        """CREATE TABLE checks (
            id TEXT PRIMARY KEY, time BIGINT NOT NULL, bot TEXT, model TEXT, prompt TEXT, codes TEXT, kept_for TEXT,
            weight BIGINT, context {blob} NOT NULL, reply {blob} NOT NULL, response {blob} NOT NULL
        )""",
        """CREATE TABLE equity (
            width BIGINT, bucket BIGINT, account TEXT, time BIGINT, equity TEXT, cash TEXT, net_deposits TEXT,
            PRIMARY KEY (width, bucket, account)
        ) {clustered}""",
    ],
    2: [
        """CREATE TABLE archives (
            first_seq BIGINT NOT NULL, last_seq {serial} PRIMARY KEY, file TEXT NOT NULL, older_than BIGINT NOT NULL,
            seal {blob} NOT NULL
        )""",
    ],
    3: [
        # A bar's time is in seconds. Its prices are floats that print as they were written.
        """CREATE TABLE bars (
            ticker TEXT, timeframe TEXT, time BIGINT, open DOUBLE PRECISION NOT NULL, high DOUBLE PRECISION NOT NULL,
            low DOUBLE PRECISION NOT NULL, close DOUBLE PRECISION NOT NULL, volume DOUBLE PRECISION,
            PRIMARY KEY (ticker, timeframe, time)
        ) {clustered}""",
        """CREATE TABLE bar_series (
            ticker TEXT, timeframe TEXT, total BIGINT NOT NULL, first_time BIGINT NOT NULL, last_time BIGINT NOT NULL,
            PRIMARY KEY (ticker, timeframe)
        )""",
    ],
    4: ["CREATE TABLE cursors (name TEXT PRIMARY KEY, body {blob} NOT NULL)"],
    5: [
        """CREATE TABLE score_blocks (
            size BIGINT, start BIGINT, first_seen BIGINT, last_seen BIGINT, PRIMARY KEY (size, start)
        ) {clustered}""",
        """CREATE TABLE scores (
            size BIGINT, start BIGINT, account TEXT, bot TEXT, model TEXT, prompt TEXT, code TEXT,
            decisions BIGINT, refused BIGINT, repaired BIGINT, actions BIGINT, rejected BIGINT, actions_squared BIGINT,
            first_seen BIGINT, last_seen BIGINT, PRIMARY KEY (size, start, account, bot, model, prompt, code)
        ) {clustered}""",
        """CREATE TABLE transfers (
            account TEXT, time BIGINT, seq BIGINT, place BIGINT, body {blob} NOT NULL,
            PRIMARY KEY (account, time, seq, place)
        ) {clustered}""",
    ],
    # From here on a row of `orders` may have no body, which earlier versions could not read.
    6: [],
}

_OLDEST_READABLE = 2
NEWER_TABLES = frozenset({"bars", "bar_series", "cursors", "score_blocks", "scores", "transfers"})
"""Since that migration. No tool that only reads a store needs them."""

CREATE_MIGRATIONS = "CREATE TABLE IF NOT EXISTS migrations (number BIGINT PRIMARY KEY)"
LAST_MIGRATION = "SELECT coalesce(max(number), 0) FROM migrations"


def _replacing(key: str, *columns: str) -> str:
    return f"ON CONFLICT ({key}) DO UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in columns)


def _summing(name: str, *key: str) -> Table:
    merge = f"""ON CONFLICT ({", ".join(key)}) DO UPDATE SET total = {name}.total + excluded.total,
    first_seen = CASE WHEN excluded.first_seen < {name}.first_seen THEN excluded.first_seen ELSE {name}.first_seen END,
    last_seen = CASE WHEN excluded.last_seen > {name}.last_seen THEN excluded.last_seen ELSE {name}.last_seen END"""
    return Table(name, (*key, "total", "first_seen", "last_seen"), merge)


JOURNAL = Table("journal", ("seq", "body", "hash"))
_LABELS = ("account", "bot", "model", "prompt")
DECISIONS = Table("decisions", ("seq", "time", *_LABELS, "status", "outcome", "key", "parent", "context", "reply"))
DECISION_CODES = Table("decision_codes", ("code", "seq", *_LABELS, "status"))
DECISION_TIMES = Table(
    "decision_times", ("width", "bucket", "first_seq", "last_seq"), _replacing("width, bucket", "last_seq")
)
RESPONSES = Table("responses", ("seq", "body"))
LOOP_STEPS = Table("loop_steps", ("seq", "body"))
ARCHIVES = Table("archives", ("first_seq", "last_seq", "file", "older_than", "seal"))
ORDERS = Table("orders", ("position", "account", "status", "body"), _replacing("position", "status", "body"))
POLICIES = Table("policies", ("revision", "time", "author", "source", "body"))
CONTROLS = Table("controls", ("position", "scope", "name", "body"))
QUOTES = Table("quotes", ("ticker", "version", "body"), _replacing("ticker", "version", "body"))
CHECKPOINTS = Table("checkpoints", ("format", "body", "digest"), _replacing("format", "body", "digest"))
CONVERSATIONS = Table(
    "conversations",
    ("account", "speaker", "slot", "name", "turn", "body"),
    _replacing("account, speaker, slot", "name", "turn", "body"),
)
SOURCES = Table(
    "sources",
    ("id", *_LABELS, "last_seen"),
    _replacing("id", "last_seen") + " WHERE excluded.last_seen > sources.last_seen",
)
FRESH_COUNTS = _summing("fresh_counts", "bucket", "source", "kind", "code")
COUNTS = _summing("counts", "width", "bucket", "source", "kind", "code")
CHECKS = Table(
    "checks",
    ("id", "time", "bot", "model", "prompt", "codes", "kept_for", "weight", "context", "reply", "response"),
    "ON CONFLICT DO NOTHING",
)
EQUITY = Table(
    "equity", ("width", "bucket", "account", "time", "equity", "cash", "net_deposits"), "ON CONFLICT DO NOTHING"
)
_PRICES = ("open", "high", "low", "close", "volume")
BARS = Table("bars", ("ticker", "timeframe", "time", *_PRICES), _replacing("ticker, timeframe, time", *_PRICES))
_EXTENT = ("total", "first_time", "last_time")
BAR_SERIES = Table("bar_series", ("ticker", "timeframe", *_EXTENT), _replacing("ticker, timeframe", *_EXTENT))
CURSORS = Table("cursors", ("name", "body"), _replacing("name", "body"))
SCORE_BLOCKS = Table("score_blocks", ("size", "start", "first_seen", "last_seen"), "ON CONFLICT DO NOTHING")
_SCORED = ("decisions", "refused", "repaired", "actions", "rejected", "actions_squared", "first_seen", "last_seen")
SCORES = Table("scores", ("size", "start", *_LABELS, "code", *_SCORED), "ON CONFLICT DO NOTHING")
TRANSFERS = Table("transfers", ("account", "time", "seq", "place", "body"))


def is_readable(applied: int) -> bool:
    """Whether a store can be read without a migration. One from a later version raises."""
    upgrade(max(applied, max(MIGRATIONS)), {})
    return applied >= _OLDEST_READABLE


def upgrade(applied: int, words: dict[str, str]) -> list[str]:
    """The statements that bring a store from migration `applied` to the latest."""
    if applied > max(MIGRATIONS):
        raise StoreError(f"the store has format {applied} and this version reads up to {max(MIGRATIONS)}; upgrade it")
    return [
        statement.format_map(words)
        for number, statements in sorted(MIGRATIONS.items())
        if number > applied
        for statement in (*statements, f"INSERT INTO migrations VALUES ({number})")
    ]
