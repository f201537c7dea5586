"""What the prose around JSON values says about them. It can join, exclude or refuse them, and never adds one."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from contracts.actions import ContractRules
from contracts.reading import Garbled
from gateway.reading._calls import WrittenCalls
from gateway.reading._prose import Scan
from gateway.reading._refusal import Budget, ambiguous, malformed, truncated
from gateway.reading._vocabulary import is_order_tool

_SEPARATOR = re.compile(r"[\s,，]*+")
_ENDS_IN_STRUCTURE = re.compile(r"""(?:["'”]\s*+[:：]|[{}]\s*+,?|\]\s*+,)\s*+\Z""")
_STARTS_WITH_STRUCTURE = re.compile(r"[\s,]*+[{}\]]")
_STARTS_A_LINE = re.compile(r"(?:\A|[\r\n])[ \t]*+\Z")
_ENDS_A_LINE = re.compile(r"[ \t]*+(?:\Z|[\r\n])")
_OPENS_A_FRAME = re.compile(r"""(?:\A…?|\n…|```\w{0,8}|[\w"|]>|\w\((?:\w++=)?)\Z""")
_CLOSES_A_FRAME = re.compile(r"\s*+(?:\Z|…|```|<[/|]|\))")
_NEAR = 40
# `"execute": false`, `dry_run=True` and `<parameter name="dry_run">true`, but not `Condition: oversold`.
_SETTING = re.compile(
    r"""(?<!\w)(\w{2,40}+)(?:["']\s*+[:>]|=|[*` ]*+[:>=][*` ]*+(?=\s*+(?:true|false)\b))\s*+["']?([\w.]*+)""",
    re.IGNORECASE,
)
_ENDS_IN_ACTIONS_KEY = re.compile(r"""["']actions["']\s*+:\Z""", re.IGNORECASE)
_PROMISES_MORE = re.compile(r"(?:\A,\s*+(?:\.\.\.|…)?|\A，|```json|<tool_call>|<function=[\w.]*+>?|\[TOOL_CALLS\])\Z")
_INTRODUCES_AN_EXAMPLE = re.compile(
    r"(?:\b(?:examples?(?> (?:json|format|output|response|only))*+|for instance|e\.g\.)[\s:,*]*+(?:```\w*+|`)?"
    r"|(?:\A|\n) *+(?://|~~))\Z",
    re.IGNORECASE,
)
# Comments, examples and reasoning as chat programs show it: what opens each, and what closes it.
_ASIDES = (
    (r"<!--", r"-->"),
    (r"/\*\s", r"\*/"),
    (r"<\s*+(?i:examples?)\s*+>", r"<\s*+/\s*+(?i:examples?)\s*+>"),
    (r"```(?:think|reasoning)", r"```"),
    (r"&lt;\s*+think", r"&lt;\s*+/\s*+think"),
    (r'<(?:details type="reasoning"|summary>(?:Thought|Thinking|Reasoning))', r"</details>"),
)
_OPENS_AN_ASIDE = re.compile("|".join(opener for opener, _ in _ASIDES))
# Where reasoning ends when it has no tags, as in the output of `ollama run`.
_ENDS_REASONING = re.compile(r"assistantfinal|\.\.\.done thinking\.|\[BEGIN FINAL RESPONSE\]")


class Run(NamedTuple):
    """Values that nothing but space and commas parts."""

    values: list[Any]
    repairs: set[str]
    tool: str | None
    """The tool whose arguments they are, in a call written out as text."""
    before: str
    after: str
    is_aside: bool
    """Whether it stands as an example or in a comment."""

    def could_be_the_answer(self) -> bool:
        """Whether it has a line of its own, or follows the actions key."""
        if _ENDS_IN_ACTIONS_KEY.search(self.before.rstrip()[-_NEAR:]):
            return True
        return bool(_STARTS_A_LINE.search(self.before[-_NEAR:]) and _ENDS_A_LINE.match(self.after))

    def is_framed(self) -> bool:
        """Whether it fills a code fence, a pair of tags, a call or the whole text."""
        return bool(_OPENS_A_FRAME.search(self.before.strip()[-_NEAR:]) and _CLOSES_A_FRAME.match(self.after))

    def sole_argument(self, budget: Budget) -> Any:
        """A later value in a call that is still open could be its result, and must not pass for another call."""
        if len(self.values) > 1 or WrittenCalls(budget).tool_after(self.before) != self.tool:
            raise ambiguous(f"a call to {self.tool} is followed by more than one value")
        return self.values[0]

    def require_whole(self) -> None:
        """Actions with no wrapper of their own must not be the remains of something larger."""
        if _ENDS_IN_STRUCTURE.search(self.before.rstrip()[-_NEAR:]) or _STARTS_WITH_STRUCTURE.match(self.after):
            raise malformed("the actions stand in the remains of a larger value")


def runs(scanned: Scan, rules: ContractRules, budget: Budget) -> Iterator[Run]:
    pieces = [] if _ENDS_REASONING.search(scanned.after) else scanned.pieces
    pieces = pieces[max((at for at, piece in enumerate(pieces) if _ENDS_REASONING.search(piece.before)), default=0) :]
    calls = WrittenCalls(budget)
    closer = None
    starts = [index for index, piece in enumerate(pieces) if index == 0 or not _SEPARATOR.fullmatch(piece.before)]
    for start, end in zip(starts, [*starts[1:], len(pieces)], strict=False):
        before = pieces[start].before
        closer = _awaited_closer(before, closer, budget)
        yield Run(
            [piece.value for piece in pieces[start:end]],
            set().union(*(piece.repairs for piece in pieces[start:end])),
            calls.tool_after(before) if before else None,
            before,
            pieces[end].before if end < len(pieces) else scanned.after,
            closer is not None or _INTRODUCES_AN_EXAMPLE.search(before.rstrip()[-_NEAR:]) is not None,
        )
    if (tool := calls.left_open(scanned.after)) and is_order_tool(tool, rules):
        raise truncated(f"a call to {tool} is never closed")


def _awaited_closer(prose: str, closer: str | None, budget: Budget) -> str | None:
    """The pattern that would close the aside that is open after `prose`, given the same for its start."""
    at = 0
    while True:
        if closer is not None:
            budget.spend(1)
            if (found := re.compile(closer).search(prose, at)) is None:
                return closer
            at = found.end()
        if (opener := _OPENS_AN_ASIDE.search(prose, at)) is None:
            return None
        closer, at = next(closes for opens, closes in _ASIDES if re.match(opens, opener[0])), opener.end()


def require_finished(scanned: Scan, prose: str, *, open_ended: bool) -> None:
    """Complete JSON can be followed by a cut, which only its surroundings show."""
    if more := _PROMISES_MORE.search(scanned.after.strip()[-2 * _NEAR :]):
        raise truncated(f"it ends with {more[0]!r}")
    if open_ended and prose.count("```") % 2:
        raise truncated("a code fence is never closed")


def settings_in(prose: str) -> Iterator[dict[str, Any]]:
    """Keys and values that stand outside any object."""
    return ({match[1]: Garbled(match[2] or "unread")} for match in _SETTING.finditer(prose))
