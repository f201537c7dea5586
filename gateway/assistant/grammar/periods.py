"""Parses clauses that ask for a replay, and the period that it covers."""

from calendar import monthrange
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from gateway.assistant.grammar.lexicon import MONTHS
from gateway.assistant.grammar.limits import read_limit
from gateway.assistant.grammar.meaning import Field, Vocabulary
from gateway.assistant.grammar.parse_state import ParseState, Unreadable
from gateway.assistant.grammar.patterns import Found, fits, match
from gateway.assistant.grammar.tokens import Tokens, is_fraction, span_of

_MONTH_NUMBERS = {name: at for at, month in enumerate(MONTHS, 1) for name in (month, month[:3])} | {"sept": 9}
_MONTH = f"<month: {' | '.join(_MONTH_NUMBERS)}>"
_DAY = "<day: N> [st | nd | rd | th]"
_DATES = (f"{_MONTH} {_DAY} [<year: N>]", f"[the] {_DAY} [of] {_MONTH} [<year: N>]", f"{_MONTH} [<year: N>]")
_DRAFT = "(that | this | those | these | the | my) [new | same] (cap~ | limit~ | rule~ | draft | change~) | it | that"
_REPLAY = (
    f"(replay | backtest | back test | rerun | simulate | run a (replay | backtest)) [{_DRAFT} | again] "
    f"<period: ANY*?> [again] [(with | under | using) ({_DRAFT} | <limit: ANY ANY*>)]"
)
_FIRST_YEAR = 1970
_SECONDS = {"hour~ | hr~ | h": 3600, "minute~ | min~": 60}
_RECENT = "[the] (last | past) [<count: N | F> [a | an | of an]] <unit: ANY>"


def read_replay(clause: Tokens, state: ParseState) -> bool:
    found = match(_REPLAY, clause)
    if found is None or state.replays:
        return False
    period = period_of(found["period"], state.vocabulary) if "period" in found else ()
    if period is None or ("limit" in found and not read_limit(found["limit"], state)):
        raise Unreadable
    state.period, state.replays = period, True
    return True


def period_of(words: Tokens, vocabulary: Vocabulary) -> tuple[Field, ...] | None:
    period = words[1:] if fits("(over | for | on | in | against) ANY*", words) else words
    try:
        ends = _times(period, vocabulary.now) or _dates(period, vocabulary.today)
    except (ValueError, OverflowError):
        return None
    if ends is None:
        return None
    return tuple(Field(name, it, span=span_of(words)) for name, it in zip(("from", "to"), ends, strict=True))


def _times(words: Tokens, now: datetime | None) -> tuple[str, ...] | None:
    """A period of hours or minutes. It ends with this second, so that it holds all that has happened."""
    found = match(_RECENT, words)
    seconds = found and next((it for unit, it in _SECONDS.items() if fits(unit, found["unit"])), None)
    if not (found and seconds and now):
        return None
    if "count" not in found:
        count = Decimal(not found["unit"][0].shape.endswith("s"))
    elif is_fraction(given := found["count"][0]):
        count = Decimal(given.value) / 100
    else:
        count = Decimal(given.value if given.shape == "N" and given.value else 0)
    end = now.astimezone(UTC).replace(microsecond=0) + timedelta(seconds=1)
    start = end - timedelta(seconds=round(count * seconds))
    return (
        tuple(f"{it:%Y-%m-%dT%H:%M:%SZ}" for it in (start, end)) if start < end and start.year >= _FIRST_YEAR else None
    )


def _dates(words: Tokens, today: date) -> tuple[str, ...] | None:
    days = _days(words, today)
    return tuple(map(str, days)) if days and date(_FIRST_YEAR, 1, 1) <= days[0] <= days[1] <= today else None


def _days(words: Tokens, today: date) -> tuple[date, date] | None:
    if found := match("[the] (last | past) [<count: N>] <unit: day~ | week~ | month~ | quarter~ | year~>", words):
        unit = found["unit"][0].shape
        if "count" not in found and unit.endswith("s"):
            return None
        count, unit = int(found["count"][0].value) if "count" in found else 1, unit.removesuffix("s")
        if fits("last ANY", words):
            return _previous(unit, today)
        return _before(today, count, unit), today
    if found := match("this <unit: week | month | quarter | year>", words):
        return _start(found["unit"][0].shape, today), today
    if fits("ytd | [the] year to date", words):
        return _start("year", today), today
    if fits("today | yesterday", words):
        return (today, today) if fits("today", words) else _previous("day", today)
    if found := match("(from | between) <first: ANY ANY*> (to | until | through | and) <last: ANY ANY*>", words):
        last = _dated(found["last"], today)
        first = last and _dated(found["first"], last[1])
        return (first[0], last[1]) if first and last else None
    if found := match("(since | from) <first: ANY ANY*>", words):
        first = _dated(found["first"], today)
        return first and (first[0], today)
    return _dated(words, today)


def _before(day: date, count: int, unit: str) -> date:
    if unit in ("day", "week"):
        return day - timedelta(days=count * (7 if unit == "week" else 1))
    year, month = divmod(day.year * 12 + day.month - 1 - count * {"month": 1, "quarter": 3, "year": 12}[unit], 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def _start(unit: str, day: date) -> date:
    if unit in ("day", "week"):
        return day - timedelta(days=day.weekday() if unit == "week" else 0)
    return date(day.year, {"month": day.month, "quarter": day.month - (day.month - 1) % 3, "year": 1}[unit], 1)


def _previous(unit: str, today: date) -> tuple[date, date]:
    last = _start(unit, today) - timedelta(days=1)
    return _start(unit, last), last


def _dated(words: Tokens, today: date) -> tuple[date, date] | None:
    """The first and last day of a named day, month or quarter. With no year, it is the latest that has begun."""
    if fits("Y | today", words):
        day = date.fromisoformat(words[0].value) if words[0].value else today
        return day, day
    if fits("N", words) and len(words[0].value) == 4:
        first = date(int(words[0].value), 1, 1)
        return first, min(today, first.replace(month=12, day=31))
    if found := match("<quarter: q1 | q2 | q3 | q4> [[of] <year: N>]", words):
        month = 3 * int(found["quarter"][0].shape[1]) - 2
        year = _year(found, month, 1, today)
        return date(year, month, 1), min(today, date(year, month + 2, monthrange(year, month + 2)[1]))
    for form in _DATES:
        found = match(form, words)
        if found is None or ("day" in found and len(found["day"][0].value) > 2):
            continue
        month, number = _MONTH_NUMBERS[found["month"][0].shape], int(found["day"][0].value) if "day" in found else 1
        year = _year(found, month, number, today)
        first = date(year, month, number)
        return first, first if "day" in found else min(today, first.replace(day=monthrange(year, month)[1]))
    return None


def _year(found: Found, month: int, day: int, today: date) -> int:
    return int(found["year"][0].value) if "year" in found else today.year - ((month, day) > (today.month, today.day))
