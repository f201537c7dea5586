"""Splits a text into JSON, fenced YAML, written tool calls and the prose between them, and drops tagged reasoning."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

from contracts.actions import ContractRules
from gateway.parsing import json_tokens as tokens
from gateway.parsing.fenced_yaml import closing_fence, parse_yaml
from gateway.parsing.refusal import CHARACTERS_A_STEP, Budget, Refusal, truncated
from gateway.parsing.strict_json import NOT_STRICT, parse_strict
from gateway.parsing.text_calls import OPENS_A_CALL, WrittenCall, parse_call
from gateway.parsing.tolerant_json import Parser, SyntaxFault
from gateway.parsing.tracing import TracedText
from gateway.parsing.vocabulary import is_order_tool, vocabulary_of

_TAG_NAME = (
    r"(?:(?=[\w:-]{0,24}?(?:think|thought|reasoning|reflect|analysis|scratch|rationale|draft|monologue|deliberat"
    r"|brainstorm|planning|思考|推理))[\w:-]{2,40}+|reason|cot|internal)"
)
# What follows each first character. A leading character class lets the search skip ordinary text quickly.
_EVENT = re.compile(
    r"""[<\[◁{｛［"`](?!(?<=<)[^\w/|\s])(?:"""
    r"(?<=<)(?=[^<>]{2,240}+>)(?:"
    r"(?P<opens>\|(?:begin_of_thought|start_thinking|inner_prefix)\|>|\|channel\|>analysis|\|channel>thought)"
    r"|(?P<closes>\|(?:end_of_thought|end_thinking|inner_suffix)\|>|channel\|>|\|channel\|>final)"
    # After a space, only attributes may follow the name: `risk < analysis says, and RSI > 70` holds no tag.
    r"|(?:\s++(?=[|/\s]*+[\w:-]++\s*+(?:\|?\s*+>|[\w-]++\s*+=)))?"
    rf"(?:\|\s*+)?(?P<slash>/\s*+)?(?P<tag>{_TAG_NAME})(?:\|\s*+|\s[^<>]{{0,200}}+)?(?<!/)>"
    r"|(?P<ends_turn>\|end\|>))"
    rf"|(?<=[\[◁]) *+(?P<odd_slash>/ *+)?(?P<odd_tag>{_TAG_NAME}) *+[\]▷]"
    r"""|(?<=[{｛])(?!(?<=["']\{)["']\W)(?=\s*+(?:[/\#"'“”„‘’＂\ufeff\u200b]|[\w$^][\w$.\-/=]{0,64}+\s*+(?:[:：]|\Z)|\Z))"""
    r"|(?<=[\[［])(?P<array>)"
    r"|(?<=`)(?P<yaml>`` ?ya?ml[ \t]*+(?>\r?\n)++)(?!\s*+[\[{])"
    r"""|(?<=")(?=[\s\[{]{1,64}+\\["n])"""
    r")",
    re.IGNORECASE,
)
_CLOSING_BRACKET_TAG = re.compile(r"\[ *+/ *+([\w:-]{2,40}+) *+\]")
# A bracket opens JSON if a container, or the end of the text, follows its scalars. `[1]` and `[0, 100)` are prose.
_SCALARS = re.compile(
    rf"""(?>{tokens.GAP}(?:{tokens.STRING}|[^\r\n,\[\]{{}}()"［］｛｝，]*+)\s*+[,，])*+{tokens.GAP}"""
)
_LAST_SCALAR = re.compile(rf"""(?:{tokens.STRING}|"(?>[^"\\]++|\\.?)*+|[\w.+-]*+)\s*+(?:\Z|\{{)""")
_LEADING_STRING = re.compile(r'\s*+(")(?>[^"\\]++|\\[\s\S]?)*+(?:"\s*+)?\Z')
_UNESCAPED_QUOTE = re.compile(r'(?<!\\)"')
_ENDS_A_TURN = re.compile(tokens.ENDS_A_TURN)
_IN_A_SENTENCE = re.compile(r"[\w:][ `]++\Z")
_LINE_SO_FAR = re.compile(r"(?:\A|[\n\[.(]|\), ?)\Z")
_REST_OF_LINE = re.compile(r"[ ,\])]*+(?:[\r\n]|\Z)")
_STEPS_AN_EVENT = 3
_CHARACTERS_MARKED = 15


@cache
def _event_or_empty_object() -> re.Pattern[str]:
    return re.compile(rf"{_EVENT.pattern}|\{{(?=\s*+\}})", _EVENT.flags)


class Piece(NamedTuple):
    """A JSON value or a `Call`, with the prose before it and the syntax repairs that it needed."""

    before: str
    value: Any
    repairs: set[str]


class Scan(NamedTuple):
    pieces: list[Piece]
    after: str
    had_reasoning: bool

    def prose_parts(self) -> list[str]:
        """The prose before each piece, and after the last."""
        return [*(piece.before for piece in self.pieces), self.after]


def scan(text: str, rules: ContractRules, budget: Budget) -> Scan:
    """Raises if the text ends inside reasoning, or has broken JSON outside it."""
    return _Scanner(text, rules, budget).run()


class _Scanner:
    def __init__(self, text: str, rules: ContractRules, budget: Budget) -> None:
        self._text = text
        self._rules = rules
        self._budget = budget
        self._at = 0
        self._pieces: list[Piece] = []
        self._prose: list[str] = []
        self._prose_start = 0
        self._open_tags: list[str] = []
        self._had_reasoning = False
        self._may_be_strict = not isinstance(text, TracedText)
        self._fault: tuple[int, SyntaxFault] | None = None
        self._last_call = ""

    def run(self) -> Scan:
        if whole_string := _LEADING_STRING.match(self._text):
            self._take_value(whole_string.start(1))
        for event in self._events():
            self._budget.spend(_STEPS_AN_EVENT)
            self._at = event.end()
            if event.re is OPENS_A_CALL:
                self._take_call(event)
            elif tag := event["tag"] or event["odd_tag"]:
                # `[Analysis]` is a heading, unless something closes it.
                if event["tag"] or tag.lower() in self._bracket_tags:
                    name = tag.lower().removesuffix("ing")
                    self._take_tag(event, name, closes=bool(event["slash"] or event["odd_slash"]))
            elif event["opens"] or event["closes"]:
                self._take_tag(event, "", closes=not event["opens"])
            elif event["ends_turn"]:
                if self._open_tags == [""]:
                    self._take_tag(event, "", closes=True)
            elif event["yaml"]:
                self._take_yaml(event.end())
            elif event["array"] is None or self._opens_array():
                self._take_value(event.start())
        if self._fault is not None:
            raise self._refusal(self._fault[1])
        if self._open_tags:
            raise truncated("it ends inside its reasoning")
        after = self._prose_up_to(len(self._text))
        if (begun := after.strip(" ,\r\n")) and self._last_call.startswith(begun):
            raise truncated("it ends at the start of another call")
        return Scan(self._pieces, after, self._had_reasoning)

    def _events(self) -> Iterator[re.Match[str]]:
        """Each reasoning tag, start of JSON and start of a call, in order. A pattern is searched again once passed."""
        events = _event_or_empty_object() if self._rules.dialect and self._rules.dialect.keyed_by_ticker else _EVENT
        event, call = events.search(self._text, self._at), OPENS_A_CALL.search(self._text, self._at)
        while first := call if call and (not event or call.start() <= event.start()) else event:
            yield first
            if event and event.start() < self._at:
                event = events.search(self._text, self._at)
            if call and call.start() < self._at:
                call = OPENS_A_CALL.search(self._text, self._at)

    @cached_property
    def _bracket_tags(self) -> set[str]:
        return {"think", *map(str.lower, _CLOSING_BRACKET_TAG.findall(self._text))}

    def _take_tag(self, event: re.Match[str], name: str, *, closes: bool) -> None:
        self._had_reasoning = True
        if self._open_tags:
            if name != self._open_tags[0]:
                return
            if closes:
                self._open_tags.pop()
            else:
                self._open_tags.append(name)
        elif closes:
            self._drop_all_before(event.start())
        else:
            self._prose += (self._text[self._prose_start : event.start()], "\n…\n")
            self._open_tags.append(name)
        self._prose_start = event.end()

    def _drop_all_before(self, closing_tag: int) -> None:
        """Treat all before a lone closing tag as reasoning: some chat templates put the opening tag in the prompt."""
        if self._fault is not None:
            start, fault = self._fault
            if len(_UNESCAPED_QUOTE.findall(self._text, start, closing_tag)) % 2:
                raise self._refusal(fault)  # The tag may be text in a string of the broken value.
        dropped = "".join([*(piece.before for piece in self._pieces), self._prose_up_to(closing_tag)])
        if _ENDS_A_TURN.search(dropped):
            # The tag belongs to a later turn, so the answer stands before it.
            self._budget.spend(len(dropped) // CHARACTERS_A_STEP)
            self._prose.append(self._text[self._prose_start : closing_tag])
        else:
            self._pieces, self._prose, self._fault = [], [], None

    def _opens_array(self) -> bool:
        scalars = _SCALARS.match(self._text, self._at)
        assert scalars is not None  # The pattern matches the empty string.
        end = scalars.end()
        self._budget.spend((end - self._at) // 16)
        following = self._text[end : end + 1]
        if following in ("]", "］"):
            return not scalars[0].strip() or "/" in scalars[0] or "#" in scalars[0]
        return following in "{｛[［" or _LAST_SCALAR.match(self._text, end) is not None

    def _take_value(self, start: int) -> None:
        """Parse the JSON at `start`. In reasoning it is only skipped, so that a tag in its strings stays text."""
        if self._may_be_strict and not self._open_tags and self._take_strict(start):
            return
        parser = Parser(self._text, start, self._budget)
        try:
            value = parser.parse()
        except SyntaxFault as fault:
            self._take_fault(start, fault)
            return
        self._at = parser.at
        if not self._open_tags:
            self._keep(start, value, parser.repairs)

    def _take_yaml(self, start: int) -> None:
        """YAML that cannot be read refuses the response if it may hold actions, and is otherwise left as prose."""
        if self._open_tags:
            return
        end = closing_fence(self._text, start, self._budget)
        try:
            if end is None:
                raise SyntaxFault(truncated("a code fence is never closed").finding, start)
            document = parse_yaml(self._text, start, end, self._budget)
        except SyntaxFault as fault:
            if vocabulary_of(self._rules).mentions_decision(self._text[start:end]):
                self._take_fault(start, fault)
            return
        if document is not None:
            self._at = document.end
            self._keep(document.start, document.value, {"YAML", "comments"} if document.has_comments else {"YAML"})

    def _take_call(self, opener: re.Match[str]) -> None:
        if self._open_tags:
            return
        try:
            written = parse_call(self._text, opener, self._budget)
        except SyntaxFault as fault:
            self._take_fault(opener.start(), fault)
            return
        if written is not None and not self._is_a_mention(written):
            self._last_call = self._text[written.start : opener.end()]
            self._at = written.end
            self._keep(max(written.start, self._prose_start), written.call, written.repairs)

    def _is_a_mention(self, written: WrittenCall) -> bool:
        """Whether a seeming Python call is only prose, such as `RSI(period=14)` or a tool named in a sentence."""
        text, (call, start, end, _, is_python) = self._text, written
        if not is_python or "{" in text[start:end]:
            return False
        if is_order_tool(call.name, self._rules):
            return call.complete and "[" not in text[start:end] and bool(_IN_A_SENTENCE.search(text, start - 4, start))
        starts_a_line = _LINE_SO_FAR.search(text, start - 4, start) is not None
        return not (starts_a_line and _REST_OF_LINE.match(text, end) and (call.complete or "\n" not in text[start:]))

    def _take_fault(self, start: int, fault: SyntaxFault) -> None:
        self._budget.spend((fault.at - start) // CHARACTERS_A_STEP)
        if not self._open_tags:
            self._at = max(fault.at, start + 1)
            self._fault = self._fault or (start, fault)

    def _refusal(self, fault: SyntaxFault) -> Refusal:
        if not isinstance(text := self._text, TracedText):
            return Refusal(fault.finding)
        start = max(0, min(fault.at, len(text.rstrip()) - _CHARACTERS_MARKED)) if fault.at == len(text) else fault.at
        return Refusal(fault.finding, [text.span(start, min(start + _CHARACTERS_MARKED, len(text)))])

    def _take_strict(self, start: int) -> bool:
        """Fast path, tried once: parse from `start` to the last closing bracket as valid JSON."""
        self._may_be_strict = False
        end = self._text.rfind("}" if self._text[start] == "{" else "]") + 1
        if self._text[end:].lstrip().startswith(","):
            return False
        value = parse_strict(self._text[start:end].encode())
        if value is NOT_STRICT:
            return False
        self._at = end
        self._keep(start, value, set())
        return True

    def _keep(self, start: int, value: Any, repairs: set[str]) -> None:
        self._pieces.append(Piece(self._prose_up_to(start), value, repairs))
        self._prose, self._prose_start = [], self._at

    def _prose_up_to(self, end: int) -> str:
        return "".join(self._prose) + self._text[self._prose_start : end]
