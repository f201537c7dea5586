"""Applies a message to the items of a draft. A missing value becomes a question (a `Gap`), never a default."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from contracts.action_table import ENTRIES, LEVELS, SIZES
from contracts.findings import finding
from gateway.assistant.grammar.answers import read_value
from gateway.assistant.grammar.meaning import Answer, Edit, Field, Gap, Option, Understanding, Vocabulary
from gateway.assistant.grammar.message import tickers_in
from gateway.assistant.grammar.modifiers import LEVERAGES
from gateway.assistant.grammar.names import candidates, label_of, which_instrument
from gateway.assistant.grammar.non_orders import FIXES
from gateway.assistant.grammar.values import REDUCING
from gateway.assistant.leverage import amount_gaps
from gateway.assistant.state import Item, Memory, Message, Value

Items = tuple[Item, ...]

_LEAVE_OUT = Option("Leave it out")
_TICKERS_OFFERED = 5
_PRICES = ("limit_price", "stop_loss", "take_profit")
_ADDS = re.compile(r"^\W*(and|plus|then|add)\b|\b(also|too|same (for|with)|as well|in addition)\b", re.IGNORECASE)
# "A 10% target on GLD" may be a weight.
_TARGET = re.compile(r"(?<!profit )(?<!price )\btarget\b", re.IGNORECASE)
_NEEDED = {"ticker": "which instrument", "action": "whether to buy or sell", "size": "how much"}
_OFFERS = {
    "action": (Option("buy", "action", "buy"), Option("sell", "action", "sell")),
    "size": tuple(Option(f"{pct}%", "pct", pct) for pct in ("10", "25", "50")),
    "stop_loss": tuple(Option(pct, "stop_loss", pct) for pct in ("2%", "5%", "10%")),
    "leverage": LEVERAGES,
}
_OF_SHORTS = (Option("short", "action", "short"), Option("cover", "action", "cover"))


class Unclear(Exception):
    """The message cannot be applied to the draft. The error's text tells the person what to say instead."""


def slot_of(name: str) -> str:
    """Maps every size field to "size", since an order has only one. Other names stay as they are."""
    return "size" if name in SIZES else name


def items_in(understanding: Understanding, message: Message, memory: Memory) -> Items:
    items = []
    for index, term in enumerate(understanding.terms):
        gaps = tuple(gap for gap in understanding.gaps if gap.term == index)
        item = Item(term.kind, tuple(map(message.value, term.fields)), message.words(term.span), gaps)
        items.append(_inheriting(item, memory) if item.kind == "order" else item)
    of_edits = {edit.span for edit in understanding.edits}
    loose = (gap for gap in understanding.gaps if gap.term is None and gap.span not in of_edits)
    return (*items, *(Item("words", (), message.words(gap.span), (gap,)) for gap in loose))


def _inheriting(item: Item, memory: Memory) -> Item:
    spoken_of = {*item.values, *(gap.field for gap in item.gaps)}
    earlier = {"ticker": memory.ticker, "action": memory.action}
    derived = (Value(name, value, "derived") for name, value in earlier.items() if value and name not in spoken_of)
    return replace(item, fields=(*derived, *item.fields))


def joined(held: Items, new: Items, message: Message, vocabulary: Vocabulary) -> Items:
    """Adds `new` to `held`. Limits accumulate. Orders and cancels replace the old, unless restated or with "also"."""
    subjects = {item.subject for item in new}
    fresh_orders = {item.subject for item in new if not item.is_limit} - {item.subject for item in held}
    qualified = any(item.kind == "words" and not _stands_apart(item, held, vocabulary) for item in new)
    starts_over = qualified or (bool(fresh_orders) and not _ADDS.search(message.text))
    kept = (
        item
        for item in held
        if item.subject not in subjects and (item.is_limit or (item.kind in ("order", "cancel") and not starts_over))
    )
    return (*kept, *new)


def _stands_apart(words: Item, held: Items, vocabulary: Vocabulary) -> bool:
    """Whether the words order another instrument. If not, like "and only if it dips", they qualify the draft."""
    has_verb = any(read_value("action", word, vocabulary) for word in words.words.split())
    return has_verb and bool(tickers_in(words.words, vocabulary) - {item.ticker for item in held})


def completed(item: Item, vocabulary: Vocabulary) -> Item:
    """Adds a gap for each part that an order lacks, and gives every gap its options."""
    item = _with_name_asked(item, vocabulary)
    gaps = [gap for gap in item.gaps if gap.field != "basis"]  # Its figures may have changed.
    if item.kind == "order" and not item.block:
        covered = {slot_of(name) for name in (*item.values, *(gap.field or "" for gap in gaps))}
        if item.values.get("action") == "hold" or item.sets_exits:
            covered.add("size")
        gaps += [
            Gap(finding("missing_threshold", words=f'"{item.words}"', what=what), (0, 0), field=name)
            for name, what in _NEEDED.items()
            if name not in covered
        ]
        gaps += amount_gaps(item)
    return replace(item, gaps=tuple(replace(gap, options=_options(gap, item, vocabulary)) for gap in gaps))


def _with_name_asked(item: Item, vocabulary: Vocabulary) -> Item:
    """For an unlisted instrument that came from an edit or an answer, as in "make it Apple"."""
    named = next((it for it in item.fields if it.name in ("ticker", "restricted")), None)
    if named is None or named.value in vocabulary.tickers or item.kind == "cancel":
        return item
    if not (tickers := candidates(named.value, vocabulary)):
        return item
    gap = which_instrument(named.words or named.value, tickers, named.name, (0, 0), vocabulary)
    return replace(item, fields=tuple(it for it in item.fields if it is not named), gaps=(gap, *item.gaps))


def _options(gap: Gap, item: Item, vocabulary: Vocabulary) -> tuple[Option, ...]:
    options = gap.options
    if item.kind == "words":
        options = tuple(option for option in options if not option.name)
    elif not options and gap.field == "ticker":
        listed = sorted(vocabulary.tickers)[:_TICKERS_OFFERED]
        options = tuple(Option(label_of(it, vocabulary), "ticker", it) for it in listed)
    elif not options:
        options = _OFFERS.get(gap.field or "", ()) + _OF_SHORTS * (gap.field == "action" and vocabulary.shorts)
    return options if any(not option.name for option in options) else (*options, _LEAVE_OUT)


def answered(items: Items, index: int, answer: Answer, message: Message) -> Items:
    """Fills the first gap of one item with the answer. Choosing several instruments makes one item for each."""
    item, options = items[index], items[index].gaps[0].options
    fields = [answer.field] if answer.field else []
    chosen = [options[number] for number in dict.fromkeys(answer.chosen)]
    if item.working:
        orders = tuple(it for it in item.working if any(it.id == option.value for option in chosen))
        return (*items[:index], *([replace(item, gaps=(), working=orders)] if orders else []), *items[index + 1 :])
    fields += [Field(option.name, option.value, "stated", message.whole) for option in chosen if option.name]
    if len(fields) > 1 and any(field.name not in ("ticker", "restricted") for field in fields):
        raise Unclear("Only one of these options can apply.")
    closed = replace(item, gaps=item.gaps[1:])
    return (*items[:index], *(_with(closed, [message.value(field)]) for field in fields), *items[index + 1 :])


def edited(items: Items, understanding: Understanding, message: Message, vocabulary: Vocabulary) -> Items:
    """Applies the message's edits. Positions refer to the draft as shown, even after an earlier edit drops a term."""
    changed = dict(enumerate(items))
    for edit in understanding.edits:
        index = _target(items, edit, message, vocabulary)
        if edit.drops:
            changed.pop(index, None)
        elif index in changed:
            item = _edited(changed[index], edit, message, vocabulary)
            asked = (gap for gap in understanding.gaps if gap.term is None and gap.span == edit.span)
            changed[index] = replace(item, gaps=(*item.gaps, *asked))
    return tuple(changed.values())


def exits_in(held: Items, understanding: Understanding, message: Message, vocabulary: Vocabulary) -> Items:
    """Turns edits into `set_exits`, if each sets a level for a named ticker that the draft has no order for."""
    drafted, asked = {it.ticker for it in held if it.kind == "order"}, {gap.span for gap in understanding.gaps}
    blanks: dict[str, Item] = {}
    for edit in understanding.edits:
        # A level whose value is still to be asked for comes as unset.
        names = [it.name for it in edit.sets] or (edit.unsets if edit.span in asked else ())
        words = message.words(edit.span)
        may_be_weight = _TARGET.search(words) and not any(it.value[-1] != "%" for it in edit.sets)
        if not (edit.ticker and edit.ticker_span and names and set(names) <= set(LEVELS)):
            return ()
        if edit.ticker in drafted or may_be_weight:
            return ()
        fields = Field("ticker", edit.ticker, span=edit.ticker_span), Field("action", "set_exits", span=edit.span)
        blanks.setdefault(edit.ticker, Item("order", tuple(map(message.value, fields)), words))
    return edited(tuple(blanks.values()), understanding, message, vocabulary)


def limit_in(edit: Edit, message: Message, vocabulary: Vocabulary) -> Item | None:
    """Turns an edit into a change of a limit in force: with no draft, "remove the position cap" means that one."""
    if edit.limit in (None, "restricted") or edit.position or edit.ticker or not (edit.drops or edit.bare):
        return None
    off = message.value(Field(edit.limit or "", "off", span=edit.span))
    item = Item("lift" if edit.drops else "limit", (off,), message.words(edit.span))
    return item if edit.drops else _edited(item, edit, message, vocabulary)


def _target(items: Items, edit: Edit, message: Message, vocabulary: Vocabulary) -> int:
    named = {field.name for field in edit.sets} | set(edit.unsets)
    found = [
        index
        for index, item in enumerate(items)
        if edit.position in (None, index + 1, index - len(items))
        and edit.ticker in (None, item.ticker)
        and edit.limit in (None, item.limit)
        and (edit.drops or item.kind == "order" or (item.is_limit and named <= {item.limit, "ticker", "group"}))
    ]
    if len(found) > 1 and named & {*LEVELS, "leverage"}:
        found = [index for index in found if items[index].values.get("action") in (*ENTRIES, "set_exits")] or found
    if len(found) > 1 and edit.bare and all(items[index].is_limit for index in found):
        words = message.words(edit.bare)
        found = [index for index in found if read_value(items[index].limit or "", words, vocabulary)] or found
    if len(found) != 1:
        how = "several terms" if found else "no term"
        words = message.words(edit.span)
        raise Unclear(f'"{words}" fits {how} of the draft. Name one by its instrument, or as in "the second one".')
    return found[0]


def _edited(item: Item, edit: Edit, message: Message, vocabulary: Vocabulary) -> Item:
    fields = list(edit.sets)
    if item.limit == "restricted":
        fields = [replace(field, name="restricted") if field.name == "ticker" else field for field in fields]
    elif item.kind == "lift" and (edit.bare or any(field.name == item.limit for field in fields)):
        item = replace(item, kind="limit")
    if item.kind == "order" and any(field.name.startswith(("max_", "min_")) for field in fields):
        raise Unclear(f'"{message.words(edit.span)}" changes a limit, and that term is an order.')
    if item.sets_exits and (edit.bare or any(field.name not in ("ticker", *LEVELS) for field in fields)):
        raise Unclear('That term sets exit levels, and trades nothing. Name the level, as in "make the stop 5%".')
    if edit.bare:
        fields.append(replace(_bare(item, message.words(edit.bare), vocabulary), span=edit.bare))
    if edit.entry not in (None, _entry_of(item, vocabulary)):
        raise Unclear(f'"{message.words(edit.span)}" is for the other side. A short has its stop above the price.')
    if item.values.get("action") in REDUCING and any(field.name == "leverage" for field in fields):
        raise Unclear("Only an entry has a leverage, and that order reduces a position.")
    unset = {slot_of(name) for name in edit.unsets}
    if item.is_limit and item.limit in unset:
        raise Unclear("A limit needs its value. To take it out of the draft, remove the whole term.")
    return _with(_without(item, unset | _outdated(item, fields)), map(message.value, fields))


def _bare(item: Item, words: str, vocabulary: Vocabulary) -> Field:
    for name in (item.limit,) if item.limit else ("size", "leverage"):
        if field := read_value(name, words, vocabulary):
            return field
    if not item.limit and read_value("leverage", words, replace(vocabulary, perpetuals=True)):
        raise Unclear(f'"{words}" is a leverage. {FIXES["leverage"]}.')
    raise Unclear(f'"{words}" is not a {item.limit or "size"}. Give the figure with its unit.')


def _entry_of(item: Item, vocabulary: Vocabulary) -> str | None:
    """The action that opens the side which an item is for."""
    if item.sets_exits:
        return ENTRIES[item.ticker in vocabulary.held_short]
    action = item.values.get("action", "" if vocabulary.shorts else "buy")
    return {"sell": "buy", "cover": "short"}.get(action, action)


def _outdated(item: Item, fields: list[Field]) -> set[str]:
    """The fields that an edit invalidates: a sell's pct is not a buy's, and a price is for one instrument."""
    old = item.values
    changes = {field.name for field in fields if old.get(field.name, field.value) != field.value}
    if "ticker" in changes and any(not old[name].endswith("%") for name in _PRICES if name in old):
        raise Unclear(f"That order's prices are for {item.ticker}. Give the whole order again.")
    new = {field.name: field.value for field in fields}
    outdated = {"size"} if "action" in changes and "pct" in old else set()
    if new.get("action") in REDUCING:
        outdated |= {"leverage", "basis", *["size"] * (old.get("basis") == "margin")}
    return outdated | ({"basis"} if new.keys() & {"pct", "quantity"} else set())


def _with(item: Item, values: Iterable[Value]) -> Item:
    given = {slot_of(value.name): value for value in values}
    fields = {slot_of(field.name): field for field in item.fields} | given
    return replace(_without(item, set(given)), fields=tuple(fields.values()))


def _without(item: Item, slots: set[str]) -> Item:
    return replace(
        item,
        fields=tuple(field for field in item.fields if slot_of(field.name) not in slots),
        gaps=tuple(gap for gap in item.gaps if slot_of(gap.field or "") not in slots),
    )


def remembered(memory: Memory, items: Items) -> Memory:
    """Stores the ticker and side for the next message to inherit. Where there are two of either, it is cleared."""
    orders = [item for item in items if item.kind in ("order", "cancel", "words")]
    if not (named := orders or [item for item in items if item.ticker]):
        return replace(memory, action=None)
    tickers, actions = (
        {item.ticker for item in named},
        {None if it.sets_exits else it.values.get("action") for it in named},
    )
    return replace(
        memory,
        ticker=tickers.pop() if len(tickers) == 1 else None,
        action=actions.pop() if len(actions) == 1 else None,
    )
