"""The one table of finding codes. `docs/codes.md` is generated from it."""

from typing import Literal

from msgspec import Struct

from contracts.limit_table import LIMITS

Disposition = Literal["repair", "degrade", "ask", "reject", "block"]


class Code(Struct, frozen=True):
    disposition: Disposition
    message: str
    """A `str.format` template."""
    fix: str


_NO_FIX = "Nothing is needed. Exact JSON in the contract's own spelling avoids the note."

_RESPONSE = {
    "empty_response": Code("reject", "the response is empty", "Send the model's whole reply as the request body."),
    "no_decision": Code(
        "reject",
        "the response holds no decision: {detail}",
        'Answer with {"actions": [...]}. To do nothing, answer with {"actions": []}.',
    ),
    "response_truncated": Code(
        "reject",
        "the response was cut off: {detail}",
        "Raise the model's output limit or ask for less reasoning, and generate it again.",
    ),
    "response_ambiguous": Code(
        "reject",
        "the response has more than one reading: {detail}",
        "Give exactly one decision, and keep drafts and examples inside <think> tags.",
    ),
    "response_malformed": Code("reject", "the response cannot be read: {detail}", "Answer with valid JSON."),
    "prose_refused": Code(
        "reject",
        "the decision stands in prose, which this account does not read",
        "Answer with a tool call, or with the decision and nothing else. Keep reasoning inside <think> tags.",
    ),
    "model_refused": Code(
        "block", "the model gave no usable answer: {detail}", "Read the provider's stop reason and review the prompt."
    ),
    "too_many_actions": Code("reject", "the response has more than {limit} actions", "Send fewer actions at a time."),
    "too_deep": Code("reject", "the response nests more than {limit} levels deep", "Flatten the response."),
    "too_large": Code("reject", "the response is larger than {limit} bytes", "Ask the model for less reasoning."),
}

_NOTES = {
    "encoding_repaired": Code("repair", "{detail}", "Nothing is needed. Plain UTF-8 avoids the note."),
    "syntax_repaired": Code("repair", "repaired the syntax: {detail}", _NO_FIX),
    "decision_extracted": Code("repair", "{detail}", _NO_FIX),
    "key_repaired": Code("repair", "read the key {given} as {key}", _NO_FIX),
    "value_repaired": Code("repair", "read {key} {given} as {value}", _NO_FIX),
    "alias_applied": Code("repair", "read {given} as {ticker}, by a configured alias", _NO_FIX),
    "dialect_applied": Code("repair", "by the dialect {name}, read {mapped}", "Nothing is needed."),
    "listing_chosen": Code(
        "repair", "read {given} as {ticker}, by the answer to a question", "Name the listing to avoid the question."
    ),
    "filler_dropped": Code("repair", "dropped {key} {given}: {why}", "Leave out a field that has no value."),
    "quantity_rounded": Code(
        "repair", "rounded quantity {given} down to {quantity}, a multiple of {step}", "State a multiple of the step."
    ),
    "quantity_as_shown": Code(
        "repair",
        "traded the {quantity} that was approved, though the action now comes to {sized}",
        "Submit a new action for the rest.",
    ),
    "price_rounded": Code(
        "repair",
        "moved limit_price {given} to {price}, the nearest tick that is no worse",
        "State a multiple of the tick.",
    ),
    "target_after_costs": Code(
        "repair",
        "sized on equity of {equity}, since the batch's sells lose the rest to costs and rounding",
        "Leave a little of the account in cash.",
    ),
    "target_met": Code(
        "repair",
        "no order is needed: with its working orders, {ticker} is at its target of {target}%",
        "Nothing is needed.",
    ),
    "levels_applied": Code(
        "repair", "gave this {action} the {keys} that action {index} sets for the whole position", "Nothing is needed."
    ),
    "position_applied": Code("repair", "read {given} as {action}, since {why}", "Nothing is needed."),
    "leverage_applied": Code(
        "repair", "added at the leverage of {leverage} that {ticker} has already", "State the leverage."
    ),
    "stop_beyond_liquidation": Code(
        "degrade",
        "the stop at {stop} lies beyond the liquidation price of {price}, which comes first",
        "Use a nearer stop, or less leverage.",
    ),
    "buys_working": Code(
        "degrade", "working {orders} of {quantity} {ticker} {effect}", "Cancel or replace them in the same batch."
    ),
    "field_dropped": Code("degrade", "went on without {key}: {why}", "Leave the field out."),
}

_CONTRACT = {
    "action_not_an_object": Code(
        "reject", "an action must be an object, not {given}", 'Write {"ticker": ..., "action": ..., "pct": ...}.'
    ),
    "duplicate_key": Code("reject", "{key} is given more than once", "Give each field once, in one spelling."),
    "ticker_missing": Code("reject", "the action has no ticker", 'Name the instrument in "ticker".'),
    "ticker_invalid": Code("reject", "{given} is not a ticker", "Give one symbol and nothing else, such as SPY."),
    "action_missing": Code("reject", "the action does not say buy, sell or hold", 'Set "action" to one of them.'),
    "unknown_action": Code("reject", "action {given} is not buy, sell or hold", "Use one of those three words."),
    "unknown_field": Code(
        "reject",
        "unknown field {key}; if it never changes the trade, list it under ignore_fields",
        "Leave the field out, or add it to ignore_fields in the configuration.",
    ),
    "pct_not_a_number": Code("reject", "pct {given} is not one number", "Give one number in (0, 100], such as 12.5."),
    "pct_out_of_range": Code(
        "reject", "pct {pct} outside (0, 100] on {action}", "Give a pct above 0 and at most 100. To do nothing, hold."
    ),
    "unit_ambiguous": Code(
        "reject",
        "{key} {given} has more than one reading: {why}",
        'Give pct in percent, so 15 for 15%. Give a level as a price, or as a distance such as "5%".',
    ),
    "size_missing": Code(
        "reject", "{action} has no size", "Give one of pct, quantity or notional. To sell everything, give pct 100."
    ),
    "size_invalid": Code("reject", "{key} {given} {why}", "Give one positive number."),
    "size_conflict": Code(
        "reject", "{action} has more than one size: {keys}", "Give one of pct, quantity or notional."
    ),
    "target_missing": Code("reject", "rebalance has no target", "Give target_pct, and no other size."),
    "target_out_of_range": Code(
        "reject", "{key} {given} is not one number in [0, {most}]", "Give the share of equity that you meant."
    ),
    "target_conflict": Code(
        "block",
        "a {action} cannot reach a target of {target}%: {why}",
        "Use rebalance, which trades whichever way the target lies.",
    ),
    "level_missing": Code("reject", "set_exits names no level", "Give stop_loss, take_profit or trailing_stop."),
    "price_invalid": Code("reject", "{detail}", "Give one positive limit_price, or none for a market order."),
    "leverage_invalid": Code("reject", "leverage {given} {why}", "Give one number of 1 or more, such as 5."),
    "conflicting_actions": Code(
        "reject", "actions {indexes} give different orders for {ticker}", "Give one order for each ticker."
    ),
    "not_representable": Code(
        "block",
        "{what} cannot be honoured, and dropping it would make a different order",
        "State a plain buy, sell or hold, to be executed now.",
    ),
    "not_replaced": Code(
        "block",
        "this order replaces another on {ticker}, and both could fill: {why}",
        "Read the position and the working orders, then send the order without a cancel.",
    ),
    "duplicate_action": Code("block", "repeats action {first}", "State each action once."),
}

_ACCOUNT = {
    "ambiguous_ticker": Code(
        "ask", "{ticker} has no exchange suffix and could mean {listings}", "Answer the question, or name the listing."
    ),
    "declined": Code("block", "the question about this action was answered with reject", "Submit a new action."),
    "not_as_shown": Code(
        "block",
        "the order for {ticker} is not the one that was confirmed: {why}",
        "Ask for it again, and confirm that.",
    ),
    "too_many_open": Code(
        "block", "the account already has {limit} {what}", "Cancel or settle some, or let them expire."
    ),
    "unknown_ticker": Code(
        "block",
        "{ticker} is not a listed instrument, and unlisted_step is not set",
        "List it under [instruments], or set unlisted_step to trade any ticker that has a quote.",
    ),
    "not_tradable": Code(
        "block",
        "the broker does not offer {ticker}, or has not said so yet",
        "Check the symbol and the connection to the broker.",
    ),
    "order_too_large": Code(
        "block", "the market for {ticker} takes at most {limit} in one order", "Give a smaller size."
    ),
    "drift": Code(
        "block",
        "the broker holds less {ticker} than the books say, and the {action} could open a {opposite}",
        "Sell less, or have an operator adopt the broker's figures.",
    ),
    "currency_mismatch": Code(
        "block",
        "{ticker} trades in {instrument_currency} and the account holds {account_currency}",
        "Trade it in an account of its own currency.",
    ),
    "price_off_tick": Code(
        "reject",
        "limit_price {price} is off the tick of {ticker}, which is {tick}; the nearest valid prices are {nearest}",
        "State a multiple of the tick.",
    ),
    "quoted_in_subunits": Code(
        "block",
        "{ticker} is quoted in {unit} and booked in whole units, and {what} could be in either",
        'Use an account that is kept in the unit of the quotes, such as currency = "GBX".',
    ),
    "no_quote": Code("block", "there is no quote for {ticker}", "Send one to PUT /v1/quotes."),
    "suspect_quote": Code(
        "block",
        "{ticker} was last quoted at {price}, too far from {believed} to be believed yet",
        "Check the feed. If the move is real, wait for two more quotes or confirm it with PUT /v1/quotes?confirm=true.",
    ),
    "one_sided_quote": Code(
        "block",
        "the latest quote of {ticker} has no {side}, which this order would trade at",
        "Try again when the market is quoted on both sides.",
    ),
    "no_position": Code("block", "the account holds no {ticker}", "Sell only a long, and cover only a short."),
    "opposite_position": Code(
        "block",
        "a {action} of {ticker} would cross zero: {why}",
        "Close that side first, and enter once the close has filled.",
    ),
    "position_mismatch": Code(
        "block",
        "this closes a position of {stated} {ticker}, and the account holds {held}",
        "Read the position again. To close it all, repeat its quantity or leave the quantity out.",
    ),
    "not_shortable": Code("block", "{ticker} cannot be sold short{where}", "Choose another instrument."),
    "leverage_conflict": Code(
        "block",
        "{ticker} has a leverage of {held}, and this entry {stated}",
        "A position has one leverage. State that one, or close the position first.",
    ),
    "insufficient_position": Code(
        "block",
        "{verb} {wanted} {ticker} needs more than the {free} that no other order holds",
        "Close less, or cancel an open order.",
    ),
    "insufficient_cash": Code(
        "block", "{verb} {ticker} needs {needed} and {available} is available", "Buy less, or wait for sells to fill."
    ),
    "insufficient_margin": Code(
        "block",
        "this order for {ticker} would leave {short_by} too little for the maintenance margin",
        "Send a smaller order, or use less leverage.",
    ),
    "order_too_small": Code("block", "the order for {ticker} is too small: {why}", "Give a larger size."),
    "nothing_to_cancel": Code(
        "block", "{what} is working on {ticker} for this bot", "Read the account's orders. It may have filled."
    ),
    "batch_rejected": Code(
        "block", "the batch is atomic and action {index} was not admitted", "Correct that action and submit again."
    ),
}


_LIMITS = {
    **{it.code or it.key: Code("ask" if it.asks else "block", it.message, it.fix) for it in LIMITS.values()},
    "no_equity": Code("block", "equity is {equity}, so no share of it can be worked out", "Deposit cash."),
    "calendar_ended": Code(
        "block",
        "{ticker} trades on {calendar}, whose holidays are known only until {last_day}",
        "Upgrade exchange_calendars and restart, or name another calendar. Protective exits still sell.",
    ),
    "custom_rule": Code("block", "{name}: {why}", "Ask whoever keeps that rule."),
    "rule_failed": Code("block", "{name} could not be checked: {why}", "Mend the rule, or put it in shadow mode."),
    "reduce_only": Code(
        "block", "{what} may only reduce, set by {by}: {why}", "Only closes are admitted until an operator resumes it."
    ),
    "halted": Code("block", "{what} is halted, by {by}: {why}", "Wait for an operator to resume it."),
}

_LOOP = {
    "model_repaired": Code(
        "repair", "the model gave this action when asked to correct it", "The decision's loop.steps show what it said."
    ),
    "repair_dropped": Code("degrade", "went on without {what}: {why}", "The rejected action stands. Mend the prompt."),
    "repaired_full_exit": Code(
        "ask",
        "after a repair, this {verb} the last {quantity} {ticker}",
        "Have an operator other than its submitter answer the question.",
    ),
    "withdrawn": Code(
        "block", "the model withdrew this action when asked to correct it", "The decision's loop.steps show why."
    ),
    "vetoed": Code("block", "the judge vetoed the response: {why}", "Review the prompt and the account's mandate."),
    "not_judged": Code("block", "the judge has not passed it: {why}", "Propose again, with budget left for the judge."),
    "no_proposal": Code("block", "the loop ended with nothing to admit: {why}", "Check the model and the budget."),
}

_LANGUAGE = {
    "missing_threshold": Code(
        "ask", "{words} does not say {what}", "Pick an option, or give the figure with its unit."
    ),
    "ambiguous_scope": Code(
        "ask", "{words} has more than one reading: {why}", "Pick an option, or say it again as a plain instruction."
    ),
    "unit_applied": Code("repair", "read {words} as {reading}", "Nothing is needed. Naming the unit avoids the note."),
    "not_an_instruction": Code(
        "degrade",
        "took no instruction from {words}, which is {what}",
        "To have it done, say it as a plain instruction.",
    ),
}

_STRATEGIES = {
    "strategy_incomplete": Code("reject", "the strategy has no {what}", "State it. No term of a rule is supplied."),
    "strategy_invalid": Code("reject", "{detail}", "Write the term as the page on strategies shows."),
    "condition_invalid": Code("reject", "{detail}", 'Write {"left": "rsi(14)", "op": ">", "right": 55}.'),
    "unknown_indicator": Code("reject", "{given} is no series; there are {known}", "Use one of those."),
    "strategy_named": Code("repair", "named it {name}", "Give a name of letters, digits, '.', '_' or '-'."),
}

SECTIONS: dict[str, dict[str, Code]] = {
    "The response as a whole": _RESPONSE,
    "Notes on what was changed": _NOTES,
    "The contract": _CONTRACT,
    "The account and the market": _ACCOUNT,
    "Limits and halts": _LIMITS,
    "The repair loop": _LOOP,
    "Plain-language instructions": _LANGUAGE,
    "Strategies": _STRATEGIES,
}

CODES: dict[str, Code] = {name: code for section in SECTIONS.values() for name, code in section.items()}
