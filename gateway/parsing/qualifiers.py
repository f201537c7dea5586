"""Finds keys such as `dry_run` or `condition`, which say that the orders are not to be executed now as written."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any

from contracts.actions import ContractRules
from contracts.findings import finding
from contracts.reading import Garbled
from gateway.parsing.refusal import Budget, Refusal
from gateway.parsing.vocabulary import is_reasoning_key, values_of, vocabulary_of

_LONGEST_KEY = 48
_YES = frozenset({"true", "yes", "y", "1", "on", "now", "immediate", "immediately"})
_NO = frozenset({"false", "no", "n", "0", "off"})
_NOTHING = _NO | {"", "none", "null", "na"}
_NOT_LIVE = re.compile(
    r"dry|simulat|paper|^test|backtest|sandbox|demo|preview|draft|hypothetical|example|pending|conditional|await|"
    r"schedul|defer|delay|cancel|abort|reject|donot|dont|noexec|onhold|propos|later|tomorrow|(at|on)(market)?(open|close)"
    r"|^(already|partially)?(filled|executed)$"
)
_OTHER_TYPES = frozenset({"example", "draft", "backtest", "simulation", "dryrun", "test", "limit", "stop", "stoplimit"})
_SETTINGS = re.compile(
    r"options?|settings|config|meta(data)?|flags|param(eter)?s|constraints|controls?"
    r"|execution(plan|options|settings|policy|rules)?|risk(management|controls?)"
)
_ORDERS = r"(all|now|immediately|live|orders?|trades?|trading|actions?|batch|plan)?"
_AT_ONCE = _NOTHING | {"now", "immediate", "immediately", "asap", "always"}
_WHEN = r"(only)?(if|when|unless|after|until|once)"
_SIGN_OFF = r"(human|user|manual)?(confirmation|approval|review|signoff)"

# Keys are matched in lower case without separators. Each stands with the test for a value that changes nothing.
_Table = tuple[tuple[str, Callable[[str], bool]], ...]
# These can only be about the orders, wherever they stand.
_SWITCHES: _Table = (
    (rf"(should|do|auto|can|okto|readyto|safeto)?(execute|submit){_ORDERS}|(should|to)beexecuted", _YES.__contains__),
    (
        rf"(is)?dryrun(only|mode|enabled)?|(donot|dont|no|skip)(execute|execution|trade|trading|submit){_ORDERS}"
        rf"|(requires?|needs?|await(ing)?|pending|waitfor){_SIGN_OFF}|{_SIGN_OFF}(required|needed|pending)"
        r"|confirm(first|before\w*)",
        _NOTHING.__contains__,
    ),
    (rf"(only)?(execute|submit){_WHEN}|onlyif|execute(at|on|before|later|tomorrow)", _AT_ONCE.__contains__),
)
# These are about the orders only when they stand beside them: elsewhere, `condition` may be the market's.
_TERMS: _Table = (
    (r"(is|user)?(confirmed|approved|authori[sz]ed)", _YES.__contains__),
    (
        rf"(is|should|do|can|allow)?(trade|trading|place|send|apply|proceed|commit|confirm|approve|act|run){_ORDERS}"
        r"|is(final|live|real)|final|live(trading|mode)?|real|ready|active|valid|actionable|executable|immediate(ly)?"
        r"|(trading|execution)?(enabled|allowed)|conditions?met",
        lambda word: word not in _NO and word not in ("later", "tomorrow", "notyet", "never"),
    ),
    (
        r"(is)?(simulated?|simulation|paper(trade|trading)?|test(run|net)?|sandbox|demo|preview|hypothetical"
        r"|draft|example|whatif|mock|illustrative)(only|mode)?|cancel(l?ed)?|abort(ed)?|halt(ed)?|paused?|disabled"
        r"|(for)?(validate|check|read|analysis|advisory|info|illustration|proposal|recommendation|suggestion)only"
        r"|cancel(all|open)*orders?(ids?)?|orders?(ids)?tocancel|cancel(lation)?s"
        r"|onhold|skip|pending|noop|alreadyexecuted|(choose|pick)one|atomic|allor(none|nothing)"
        r"|(stoploss|trailingstop|takeprofit)(pct|percent|price|level|at)?|stop(price|at)?|limitprice|usemargin",
        _NOTHING.__contains__,
    ),
    # `short=20` is a moving average.
    (r"short", lambda word: word in _NOTHING or (word.isdigit() and word != "1")),
    (r"margin|backtest|ignore|executed", lambda word: word not in _YES),
    (r"type|kind|action", lambda word: word not in _OTHER_TYPES),
    (
        r"(pre|entry|execution|trigger|order|trade)?conditions?(toexecute)?|conditional(on)?|contingent(on)?"
        rf"|provided(that)?|subjectto|dependson|prerequisites?|(only)?(trade|run|apply|valid|hold)?{_WHEN}"
        r"|(if|trigger)s?(price)?(above|below)?|(submit|run|start)(at|on|before)|execution(time|date)|timing|notbefore"
        r"|wait(for|until)?|goodtill?|(execution)?delay(ed|ms|s|secs?|seconds|mins?|minutes|hours|days)?"
        r"|schedule(d(at|for|time)?)?|defer(red)?|expires?(at|in)?|expiry|effective(date|from|at)",
        _AT_ONCE.__contains__,
    ),
    (r"leverage(ratio|factor)?", lambda word: word in _NOTHING or word in ("1", "1x", "x1")),
    (r"side", lambda word: "short" not in word),
    (r"ordertype", lambda word: word in ("", "market")),
    (r"timeinforce|tif", lambda word: word in ("", "day")),
    (
        r"(execution|trading|trade|run|order)?(mode|status)|execution|env(ironment)?",
        lambda word: word not in _NO and not _NOT_LIVE.search(word),
    ),
)
_ANY_SWITCH, _ANY_QUALIFIER = (
    re.compile("|".join(f"(?P<row{at}>{pattern})" for at, (pattern, _) in enumerate(table)))
    for table in (_SWITCHES, _SWITCHES + _TERMS)
)
# Whatever a bot means by its other keys, these are about the trade, so `ignore_fields` cannot hide them.
_NEVER_IGNORED = re.compile(
    r"(is|user)?(confirmed|approved|authori[sz]ed)|leverage\w*|usemargin|side|ordertype|timeinforce|tif|limitprice"
    r"|stop\w*|trailingstop\w*|takeprofit\w*|cancel(l?ed)?|abort(ed)?|(is)?hypothetical|simulate|unless|onlywhen"
)
# Under an ignored key, `bullish` describes the market, and `if SPY dips` still sets a condition.
_STATES_A_CONDITION = re.compile(r"\b(?:if|when|unless|until|once|after|provided|above|below)\b|[<>]", re.IGNORECASE)
_ZERO_OR_ONE = re.compile(r"0(\.0+)?%?|1\.0+x?")
_SEPARATORS = re.compile(r"[\W_]+")
_WORD_BREAKS = re.compile(r"[\s_/'-]+")


def refuse_qualifiers(holder: dict[str, Any], rules: ContractRules, budget: Budget, *, beside: bool = True) -> None:
    """Raise if a key qualifies the whole batch: going on without it would make different orders.

    In an object that does not stand `beside` the actions, only switches such as `dry_run` count.
    """
    budget.spend(1 + len(holder) // 4)
    for key, given in holder.items():
        if len(key) > _LONGEST_KEY:
            continue
        holds_settings = _holds_settings(key)
        for value in values_of(given):
            if holds_settings and isinstance(value, dict | list):
                for settings in value if isinstance(value, list) else (value,):
                    if isinstance(settings, dict | str):
                        flags = {settings: True} if isinstance(settings, str) else settings
                        refuse_qualifiers(flags, rules, budget, beside=beside)
            elif qualifies(key, value, beside=beside, ignored=key.lower() in rules.ignore_fields):
                raise Refusal(finding("not_representable", what=f"{key!r} beside the actions"))
            elif isinstance(value, dict) and not is_reasoning_key(key) and not _is_about_one_ticker(key, value, rules):
                refuse_qualifiers(value, rules, budget, beside=False)


def qualifies(key: str, value: Any, *, beside: bool = True, ignored: bool = False) -> bool:
    """Whether this key and value say that the orders are not to be executed now as written."""
    harmless = _test_for(key, beside) if len(key) <= _LONGEST_KEY and value is not None else None
    if harmless is None or harmless(_word(value)):
        return False
    if not ignored or _test_for(key, False) or _NEVER_IGNORED.fullmatch(_name(key)):
        return True
    return harmless == _AT_ONCE.__contains__ and isinstance(value, str) and bool(_STATES_A_CONDITION.search(value))


def _is_about_one_ticker(key: str, value: dict[str, Any], rules: ContractRules) -> bool:
    return key.isupper() or bool(vocabulary_of(rules).ticker_keys(value))


@lru_cache(maxsize=512)
def _holds_settings(key: str) -> bool:
    return _SETTINGS.fullmatch(_name(key)) is not None


@lru_cache(maxsize=512)
def _test_for(key: str, beside: bool) -> Callable[[str], bool] | None:
    row = (_ANY_QUALIFIER if beside else _ANY_SWITCH).fullmatch(_name(key))
    return (_SWITCHES + _TERMS)[int(str(row.lastgroup).removeprefix("row"))][1] if row else None


def _name(key: str) -> str:
    return _SEPARATORS.sub("", key).lower()


def _word(value: Any) -> str:
    """`value` as one lower-case word for the tables' tests. A non-empty object or array is "?"."""
    if isinstance(value, Garbled):
        value = value.text
    if isinstance(value, str):
        word = _WORD_BREAKS.sub("", value[:200]).lower().rstrip(".")
        return word[0] if _ZERO_OR_ONE.fullmatch(word) else word
    if isinstance(value, int | Decimal):
        return "0" if not value else "1" if value == 1 else "number"
    return "?" if value else ""
