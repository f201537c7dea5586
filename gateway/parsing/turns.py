"""Separates the model's answer from untagged reasoning before it, and from user or tool turns it invented after it."""

import re

from gateway.parsing.json_tokens import ENDS_A_TURN
from gateway.parsing.prose import Piece, Scan
from gateway.parsing.refusal import truncated
from gateway.parsing.tool_calls import Call, as_call

# Reasoning without tags, as in the output of `ollama run`, or of gpt-oss with its special tokens stripped.
_STARTS_REASONING = re.compile(r"\s*+(?:(?:assistant)?analysis[A-Z]|Thinking\.\.\.\r?\n|Here are my reasoning steps:)")
_ENDS_REASONING = re.compile(
    r"assistantfinal|assistantcommentary(?= \Z)|\.\.\.done thinking\.|\[BEGIN FINAL RESPONSE\]"
)
_LINE = r"\n[ #*>]{0,6}+"
_RESULT = (
    r"<(?:\|\s*+)?(?:tool_(?:response|result|output)s?|function_(?:results?|response)|observation\|)\|?>"
    r"|<start_function_response>|<｜tool▁outputs?▁begin｜>|\[TOOL_RESULTS\]|✿RESULT✿|```tool_outputs?"
)
_NEXT_TURN = re.compile(
    rf"{ENDS_A_TURN}|{_RESULT}|assistantfinal"
    rf"|{_LINE}(?:User|USER|Human|HUMAN|用户)\**+[:：]|\nuser\r?\n|\n### Instruction:"
)
# A heading like any other, unless a call stands before it.
_OBSERVATION = re.compile(
    rf"{_LINE}(?:Observation(?: \d++)?|(?:Tool|Function) (?:result|output|response))\**+:|<observation>", re.IGNORECASE
)
_TRADING_WORD = r"(?:buy|sell|hold|wait|trim|reduce|add|close|exit|long|short|none|rebalance)"
_ACTION = re.compile(
    rf"{_LINE}Action(?: \d++)?\**+:[* `]*+(?!{_TRADING_WORD}\b)[\w.\-]++(?:[\[(]|[* `]*+(?:\r?\n|\Z))", re.IGNORECASE
)
_RESULT_FOLLOWS = re.compile(rf"(?:{_RESULT}|{_OBSERVATION.pattern})[\s*]*+(?:```\w*+\s*+)?\Z", re.IGNORECASE)
_NEAR = 60


def without_reasoning(scanned: Scan) -> Scan:
    """Drops untagged reasoning, such as all before `...done thinking.`. Raises if it never ends."""
    parts = scanned.prose_parts()
    for index, prose in enumerate(parts):
        marker = _ENDS_REASONING.search(prose)
        if re.search(ENDS_A_TURN, prose[: marker.start()] if marker else prose):
            break
        if marker:
            return _from(scanned, index, prose[marker.end() :])._replace(had_reasoning=True)
    if _STARTS_REASONING.match(parts[0]):
        raise truncated("it ends inside its reasoning")
    return scanned


def split_at_turn(scanned: Scan) -> tuple[Scan, Scan | None]:
    """The model's own turn, and what it then wrote as if it were the user or a tool, if anything."""
    has_called = False
    for index, part in enumerate(scanned.prose_parts()):
        prose = f"\n{part}"
        has_called = has_called or (index > 0 and _is_call(scanned.pieces[index - 1]))
        action = None if has_called else _ACTION.search(prose)
        has_called = has_called or action is not None
        observation = _OBSERVATION.search(prose, action.end() - 1 if action else 0) if has_called else None
        if ends := [found.start() for found in (_NEXT_TURN.search(prose), observation) if found]:
            own = scanned._replace(pieces=scanned.pieces[:index], after=prose[1 : min(ends)])
            return own, _from(scanned, index, prose[min(ends) :])
    return scanned, None


def introduces_a_result(prose: str) -> bool:
    """Whether the value after `prose` is given as what a tool returned."""
    return _RESULT_FOLLOWS.search(f"\n{prose}"[-_NEAR:]) is not None


def _is_call(piece: Piece) -> bool:
    return isinstance(piece.value, Call) or as_call(piece.value) is not None


def _from(scanned: Scan, index: int, prose: str) -> Scan:
    """The pieces from `index` on, with `prose` before them."""
    if index == len(scanned.pieces):
        return scanned._replace(pieces=[], after=prose)
    return scanned._replace(pieces=[scanned.pieces[index]._replace(before=prose), *scanned.pieces[index + 1 :]])
