"""Groups adjacent JSON values, and checks the text around them for examples, comments, cuts and stray settings."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from contracts.reading import Garbled
from gateway.parsing.json_tokens import ENDS_A_TURN
from gateway.parsing.prose import Piece, Scan
from gateway.parsing.refusal import Budget, malformed, truncated
from gateway.parsing.tool_calls import Call
from gateway.parsing.turns import introduces_a_result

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
_ELEMENT = re.compile(r"<(\w{2,40}+)>([^<>]{1,200}+)</\1>")
_CALLS_TAG = (
    r"(?:\w{1,12}:|｜DSML｜)?(?:tool_?calls?|function_?calls?|tool_use|tool_name|invoke|use_tool|use_mcp_tool|tools)"
)
_ENDS_UNFINISHED = re.compile(
    r"(?:\A,\s*+(?:\.\.\.|…)?|\A，|```(?:json|ya?ml)|\n``?|\[TOOL_CALLS\]|(?:\A|\n)Action:[^\n]*+\nAction[ Input]*+"
    r"|\nAction: *+(?-i:[a-z]++_\w*+|submit)|```tool_code\s*+[\w.(]*+"
    rf"|<{_CALLS_TAG}>|(?:<\|tool_call>|<start_function_call>)[\w:.]*+|<[|｜]tool.calls?.(?:section.)?begin[|｜]>"
    r"|<\|(?:start|channel)\|>[\w =]*+|(?:\A|[\n>])<(?:[/|｜\w][^<>\n]*+)?)\Z"
)
# What may stand around a decision that is not in prose: a fence, the tags of an answer or a call, and special tokens.
_FRAME = re.compile(
    r"[\s,，\[\]()\ufeff]++|``` ?ya?ml(?:\s++---)?|```(?:json[c5]?|javascript|js|python|xml|text|tool_code|tool_call)?"
    r"|`|print\(|\[?TOOL_CALLS\]"
    rf"|</?(?:{_CALLS_TAG}|(?:final_)?(?:answer|decision)|actions|output|response|json|start_function_call)>"
    r"|<(?:[|｜][\w▁]{1,40}+[|｜]?|tool_call\|)>(?:assistant|commentary)?|\[END FINAL RESPONSE\]"
    rf"|{ENDS_A_TURN}",
    re.IGNORECASE,
)
_INTRODUCES_AN_EXAMPLE = re.compile(
    r"(?:\b(?:examples?(?> (?:json|format|output|response|only))*+|for instance|e\.g\.)[\s:,*]*+(?:```\w*+|`)?"
    r"|(?:\A|\n) *+(?://|~~))\Z",
    re.IGNORECASE,
)
# A heading that presents the JSON under it as data. The group `orders` matches one for orders that already exist.
_DATA_HEADING = re.compile(
    r"(?:\A|[\n.!] *+)[#*\d. -]*+(?:here (?:is|are) )?(?:(?:my|our|your|the) )?(?:"
    r"(?P<orders>(?:current(?:ly)? )?(?:open|working|resting|existing|filled|recent|past) (?:orders|trades|fills)"
    r"|(?:order|trade) history)"
    r"|(?:(?:current|existing|open|resulting) )?(?:positions|holdings|portfolio|watch ?list)"
    r"|(?:current|existing) (?:allocations?|weights|exposures?)|market data|quotes"
    r")(?: (?:after|before|for|as of) [\w ]{1,30}+| \([^()\n]{1,30}+\))?[*:： ]*+\s*+(?:```\w*+\s*+)?\Z",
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


class Run(NamedTuple):
    """One call, or JSON values separated only by space and commas, with the prose before and after."""

    values: list[Any]
    repairs: set[str]
    before: str
    after: str
    is_example: bool
    """Whether it stands as an example, in a comment or as a tool's result."""

    def could_be_the_answer(self) -> bool:
        """Whether the values are on a line of their own, or follow `"actions":`."""
        if _ENDS_IN_ACTIONS_KEY.search(self.before.rstrip()[-_NEAR:]):
            return True
        return bool(_STARTS_A_LINE.search(self.before[-_NEAR:]) and _ENDS_A_LINE.match(self.after))

    def is_framed(self) -> bool:
        """Whether the values fill a code fence, a pair of tags, a call or the whole text."""
        return bool(_OPENS_A_FRAME.search(self.before.strip()[-_NEAR:]) and _CLOSES_A_FRAME.match(self.after))

    def heading(self) -> Literal["orders", "data"] | None:
        """Whether a heading presents the values as existing orders, or as other data such as positions."""
        found = _data_heading(self.before)
        return found and ("orders" if found["orders"] else "data")

    def require_whole(self) -> None:
        """Raise if stray brackets or keys around the values show that they are part of a larger, broken value."""
        if _ENDS_IN_STRUCTURE.search(self.before.rstrip()[-_NEAR:]) or _STARTS_WITH_STRUCTURE.match(self.after):
            raise malformed("the actions stand in the remains of a larger value")


def runs(scanned: Scan, budget: Budget) -> Iterator[Run]:
    pieces, closer = scanned.pieces, None
    starts = [at for at, piece in enumerate(pieces) if at == 0 or not _continues(pieces[at - 1], piece)]
    for start, end in zip(starts, [*starts[1:], len(pieces)], strict=False):
        before = pieces[start].before
        closer = _pending_closer(before, closer, budget)
        is_introduced = _INTRODUCES_AN_EXAMPLE.search(before.rstrip()[-_NEAR:]) is not None
        yield Run(
            [piece.value for piece in pieces[start:end]],
            set().union(*(piece.repairs for piece in pieces[start:end])),
            before,
            pieces[end].before if end < len(pieces) else scanned.after,
            closer is not None or is_introduced or introduces_a_result(before),
        )


def _continues(earlier: Piece, piece: Piece) -> bool:
    if Call in (type(earlier.value), type(piece.value)) or not _SEPARATOR.fullmatch(piece.before):
        return False
    # An empty line ends what a heading covers.
    return piece.before.count("\n") < 2 or not _data_heading(earlier.before)


def _data_heading(before: str) -> re.Match[str] | None:
    return _DATA_HEADING.search(before, len(before) - 3 * _NEAR)


def has_prose(scanned: Scan, tag: str | None) -> bool:
    """Whether the text has anything but values, fences, answer tags, a dialect's `tag` and leading reasoning."""
    first, *others = scanned.prose_parts()
    prose = "".join([first.replace("…", ""), *others])
    if tag:
        prose = prose.replace(f"<{tag}>", "").replace(f"</{tag}>", "")
    at = 0
    while frame := _FRAME.match(prose, at):
        at = frame.end()
    return at < len(prose) or any("comments" in piece.repairs for piece in scanned.pieces)


def _pending_closer(prose: str, closer: str | None, budget: Budget) -> str | None:
    """The closing pattern of the comment or example still open after `prose`. `closer` is that of one open before."""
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
    """Raise if the text after complete JSON shows a cut, such as a trailing comma or the start of another call."""
    if more := _ENDS_UNFINISHED.search(scanned.after.strip()[-2 * _NEAR :]):
        raise truncated(f"it ends with {more[0]!r}")
    if open_ended and prose.count("```") % 2:
        raise truncated("a code fence is never closed")


def settings_in(prose: str) -> Iterator[dict[str, Any]]:
    """Each key and value written in the prose, such as `dry_run=True`, as an object of its own."""
    matches = (match for pattern in (_SETTING, _ELEMENT) for match in pattern.finditer(prose))
    return ({match[1]: Garbled(match[2].strip() or "unread")} for match in matches)
