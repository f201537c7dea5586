"""Maps one action from a dialect to the contract, which then judges it like any other."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from contracts.action_table import AMOUNTS, LEVELS, NO_KINDS, PLAIN_SIZES, TARGETS, WORDS
from contracts.actions import Action, ContractRules
from contracts.amounts import AMOUNT_RULE, is_amount
from contracts.decisions import Verdict
from contracts.dialects import FIRST_SHIPPED, FULL_EXITS, Dialect, Meaning, folded
from contracts.findings import Finding, finding
from contracts.reading import Garbled, Repeated
from gateway.parsing.exit_levels import read_exits
from gateway.parsing.fields import LEVERAGE_KEYS, canonical_key, is_commentary, says_none
from gateway.parsing.judge import judge
from gateway.parsing.kinds import unsupported, unsupported_word
from gateway.parsing.meanings import full_exit_word, is_admissible, lacks_shorts_for, meaning_of
from gateway.parsing.numerals import is_blank, number_in
from gateway.parsing.order_terms import units_in
from gateway.parsing.qualifiers import qualifies
from gateway.parsing.quoting import quoted
from gateway.parsing.subunits import in_account_currency
from gateway.parsing.synonyms import means_all, synonym_under
from gateway.parsing.words import read_ticker

NO_DIALECT = Dialect()

_ANY_SIZE = (*PLAIN_SIZES, *TARGETS)
# The contract's objections that come before a dialect's own.
_FIRST = ("duplicate_key", "ticker_missing", "ticker_invalid")
_FIELDS_AT_FAULT = {
    "ticker_missing": ("ticker",),
    "action_missing": ("action",),
    "target_missing": TARGETS,
    "target_out_of_range": TARGETS,
    "level_missing": LEVELS,
    "size_missing": _ANY_SIZE,
    "size_invalid": _ANY_SIZE,
}


class UnknownDialect(ValueError):
    """Its message lists the known ones."""


def in_dialect(name: str | None, rules: ContractRules | None = None) -> ContractRules:
    """`rules`, or the default ones, for responses in the dialect `name`."""
    rules = rules or ContractRules()
    if name is None:
        return rules
    if (dialect := rules.known_dialects.get(name)) is None:
        known = ", ".join(sorted(rules.known_dialects))
        raise UnknownDialect(f"there is no dialect {quoted(name)}; the known ones are {known}")
    ignored = rules.ignore_fields | dialect.ignored
    supports = rules.supports | (NO_KINDS if name in FIRST_SHIPPED else dialect.kinds)
    return replace(rules, ignore_fields=ignored, dialect=dialect, dialect_name=name, supports=supports)


def without_dialect(rules: ContractRules) -> ContractRules:
    return replace(rules, dialect=None, dialect_name=None) if rules.dialect else rules


def field_of(path: str, dialect: Dialect | None) -> str | None:
    """The contract field that a path from `members` means, if any."""
    return canonical_key(path) if dialect is None else dialect.field_at(path) or canonical_key(dialect.unnested(path))


def members(item: dict[str, Any], dialect: Dialect | None, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An item's members, with those of each object that the dialect reaches into under their dotted paths."""
    for key, value in item.items():
        if dialect and isinstance(value, dict) and dialect.reaches_into(prefix + key):
            yield from members(value, dialect, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def dialect_for(item: dict[str, Any], dialect: Dialect) -> Dialect:
    """`dialect`, with the fields that only this item's word has."""
    if dialect.repeats_position and _is_in_contract_words(item, dialect):
        return NO_DIALECT
    if not dialect.word_fields:
        return dialect
    words = (value for path, value in members(item, dialect) if value and field_of(path, dialect) == "action")
    return dialect.for_word(next(words, None))


def _is_in_contract_words(item: dict[str, Any], dialect: Dialect) -> bool:
    """Whether `item` has none of the dialect's names, as an operator's order has. It then repeats no position."""
    if dialect.path_of("action") == "action" or not (isinstance(word := item.get("action"), str) and word in WORDS):
        return False
    # Only such a bot gives a leverage or a level with an action that opens nothing.
    repeated = () if WORDS[word].takes_exits else (*LEVELS, *LEVERAGE_KEYS)
    return not any(
        field_of(path, dialect) != canonical_key(path) or path.lower() in dialect.ignored or path.lower() in repeated
        for path, _ in members(item, dialect)
    )


def fields_in(item: dict[str, Any], rules: ContractRules) -> Iterator[tuple[str, str | None, Any]]:
    """Each member's path, the contract field that it states if any, and its value. A `quantity` of "all" is a `pct`."""
    dialect = rules.dialect and dialect_for(item, rules.dialect)
    for path, value in members(item, dialect):
        name = dialect.unnested(path) if dialect else path
        field = field_of(path, dialect) or synonym_under(rules, name, value)
        if field is None and "shorts" in rules.supports and folded(name) in LEVERAGE_KEYS:
            field = "leverage"
        yield path, "pct" if field in AMOUNTS and means_all(value) else field, value


def judge_in_dialect(index: int, item: Any, rules: ContractRules) -> Action | Verdict:
    dialect = rules.dialect
    if dialect is None or not isinstance(item, dict):
        return judge(index, item, rules)
    if (own := dialect_for(item, dialect)) is NO_DIALECT:
        return judge(index, item, rules)
    mapping = _Mapping(item, own, rules, drops_zeros=own is not dialect)
    entry = judge(index, mapping.fields, rules)
    notes = (*mapping.notes(str(rules.dialect_name)), *entry.notes)
    if (why := mapping.objection) and not (isinstance(entry, Verdict) and entry.code in _FIRST):
        word = entry.action
        return Verdict(
            index, "rejected", notes, entry.ticker, word, code=why.code, disposition=why.disposition, reason=why.message
        )
    if isinstance(entry, Verdict) and (advice := _advice(str(entry.code), own, rules)):
        entry = replace(entry, reason=f"{entry.reason}; in this dialect, {advice}")
    return replace(entry, notes=notes, **(mapping.repeated if isinstance(entry, Action) else {}))


class _Mapping:
    """One item under the contract's names."""

    def __init__(self, item: dict[str, Any], dialect: Dialect, rules: ContractRules, *, drops_zeros: bool) -> None:
        self.fields: dict[str, Any] = {}
        self.objection: Finding | None = None
        self.repeated: dict[str, Any] = {}
        """The fields of an `Action` that repeat its position, for admission to compare with it."""
        self._dialect, self._rules = dialect, rules
        self._written: dict[str, str] = {}
        self._mapped: list[str] = []
        self._dropped: list[Finding] = []
        for path, value in members(item, dialect):
            # A word with fields of its own shares its object with other words, whose fields are left at 0.
            if drops_zeros and _is_others_zero(path, value, dialect):
                self._dropped.append(
                    finding("filler_dropped", key=quoted(path), given=quoted(value), why="it changes nothing")
                )
            elif value is not None:
                self._take_member(path, value)
        # A word under `side` must mean what the dialect makes of it under `action`.
        sides = [key for key, value in self.fields.items() if synonym_under(rules, key, value) == "action"]
        if sides and "action" not in self.fields:
            self._take(sides[0], self.fields.pop(sides[0]), "action")
        if word := dialect.own_word(self.fields.get("action")):
            self._take_word(word, meaning_of(word, dialect, rules))
            self.objection = unsupported_word(word, rules) or self.objection
        if isinstance(word := self.fields.get("action"), str) and word.strip().lower() == "hold":
            self._drop_zeros([key for key in self.fields if canonical_key(key) != "ticker"], "a hold makes no order")
            if dialect.repeats_position:
                self._take_repeating_hold()

    def notes(self, name: str) -> list[Finding]:
        mapped = [finding("dialect_applied", name=name, mapped=", ".join(self._mapped))] if self._mapped else []
        return mapped + self._dropped

    def _take_member(self, path: str, value: Any) -> None:
        key = self._dialect.unnested(path)
        name = self._dialect.field_at(path) or ("action" if _is_action_key(key) else key)
        # One key may stand both inside and outside `nested_under`.
        is_twice = name in self.fields and self._dialect.unnested(self._written[name]) == key
        if is_twice and (is_commentary(key) or key.lower() in self._rules.ignore_fields or self.fields[name] == value):
            return
        if key.lower() in map(str.lower, self._dialect.not_acted_on) and not says_none(value):
            self._dropped.append(finding("field_dropped", key=key, why="nothing acts on it"))
        self._take(path, value, name)

    def _take(self, path: str, value: Any, name: str) -> None:
        self.fields[name] = Repeated((self.fields[name], value)) if name in self.fields else value
        self._written[name] = path
        if name != self._dialect.unnested(path):
            self._mapped.append(f"{quoted(path)} as {name}")

    def _take_word(self, word: str, meaning: Meaning) -> None:
        given = self.fields["action"]
        if meaning == "not_representable":
            self.objection = finding("not_representable", what=f"action {quoted(given)}")
        elif meaning == "ambiguous":
            self.fields["action"] = Garbled(given)
            why = f"action {quoted(given)} has more than one reading in this dialect"
            words = ", ".join(_words_of(self._dialect, self._rules))
            self.objection = replace(finding("unknown_action", given=""), message=f"{why}; there is {words}")
        elif lacks_shorts_for(meaning, self._rules):
            self.objection = unsupported("short", f"action {quoted(given)}", self._rules.supports)
        elif meaning in FULL_EXITS:
            self._take_full_exit(word, full_exit_word(meaning, self._rules))
        elif meaning != given:
            self.fields["action"] = meaning
            self._mapped.append(f"{quoted(given)} as {meaning}")

    def _take_full_exit(self, word: str, action: str) -> None:
        """The word is the size. As in the contract, a `pct` of 0 is never filler."""
        amounts = [key for key in self.fields if canonical_key(key) in AMOUNTS]
        self._drop_zeros(amounts, f"{word} is a full exit")
        self.fields["action"] = action
        if self._dialect.repeats_position:
            self._take_position_quantity()
            self._drop_repeats((*LEVELS, "leverage"), f"{word} closes the position that it repeats")
        if sizes := [quoted(self._written[key]) for key in self.fields if canonical_key(key) in _ANY_SIZE]:
            self.objection = finding("size_conflict", action=word, keys=" and ".join(["the whole position", *sizes]))
        else:
            self.fields["pct"] = 100
            self._mapped.append(f"{quoted(word)} as {action} with pct 100")

    def _take_position_quantity(self) -> None:
        if len(keys := self._keys_of(("quantity",))) != 1 or type(self.fields[keys[0]]) is Repeated:
            return
        value = self.fields.pop(keys[0])
        number = number_in(value, "")
        if number is None and isinstance(value, str):
            number = units_in(value, str(self.fields.get("ticker")))
        if number is None and not means_all(value):
            self.objection = finding("size_invalid", key="quantity", given=quoted(value), why="is not one number")
        elif number and not is_amount(number.copy_abs()):
            self.objection = finding("size_invalid", key="quantity", given=quoted(value), why=f"is not {AMOUNT_RULE}")
        elif number:
            self.repeated["position_quantity"] = number

    def _take_repeating_hold(self) -> None:
        self._drop_repeats(("leverage",), "a hold makes no order")
        stated = {}
        for level in ("stop_loss", "take_profit"):
            if len(keys := self._keys_of((level,))) == 1 and type(self.fields[keys[0]]) is not Repeated:
                stated[level] = self.fields.pop(keys[0])
        ticker = read_ticker(next(map(self.fields.get, self._keys_of(("ticker",))), None), self._rules.aliases, [])
        if why := in_account_currency(str(ticker), stated, self.fields, self._rules, self._dropped):
            self.objection = why
        # They are the levels that the position's entry could have.
        elif isinstance(levels := read_exits(stated, "buy", self._rules.supports, self._dropped), Finding):
            self.objection = levels
        else:
            self.repeated |= levels

    def _drop_repeats(self, fields: tuple[str, ...], why: str) -> None:
        if dropped := [f"{self._written[key]} {quoted(self.fields.pop(key))}" for key in self._keys_of(fields)]:
            self._dropped.append(finding("field_dropped", key=", ".join(dropped), why=why))

    def _keys_of(self, fields: tuple[str, ...]) -> list[str]:
        def field(key: str) -> str | None:
            own = canonical_key(key) or synonym_under(self._rules, key, self.fields[key])
            return "leverage" if folded(key) in LEVERAGE_KEYS else own

        return [key for key in self.fields if field(key) in fields]

    def _drop_zeros(self, keys: list[str], why: str) -> None:
        for key in keys:
            value, field = self.fields[key], canonical_key(key)
            is_filler = number_in(value, "$") == 0 or (field is not None and is_blank(value))
            if is_filler and field != "pct" and not is_commentary(key):
                given = quoted(self.fields.pop(key))
                self._dropped.append(finding("filler_dropped", key=quoted(self._written[key]), given=given, why=why))


def _is_others_zero(path: str, value: Any, dialect: Dialect) -> bool:
    is_own = dialect.field_at(path) or canonical_key(path) in ("ticker", "pct", *TARGETS)
    return not is_own and not is_commentary(path) and number_in(value, "$") == 0 and not qualifies(path, value)


def _is_action_key(path: str) -> bool:
    return canonical_key(path) == "action"


def _words_of(dialect: Dialect, rules: ContractRules) -> list[str]:
    return [word for word in dialect.words if is_admissible(meaning_of(word, dialect, rules), rules)]


def _advice(code: str, dialect: Dialect, rules: ContractRules) -> str | None:
    """The dialect's own names, which the contract's reasons and fixes do not know."""
    if code == "unknown_action" and dialect.words:
        words = _words_of(dialect, rules)
        return f"there is also {', '.join(words)}" if words else None
    fields = [field for field in _FIELDS_AT_FAULT.get(code, ()) if dialect.path_of(field) != field]
    return " and ".join(f"{field} is called {dialect.path_of(field)}" for field in fields)
