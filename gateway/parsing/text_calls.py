"""Parses tool calls that a model wrote out as text into the `Call` that a provider would have given."""

import re
from typing import Any, NamedTuple

from contracts.reading import Garbled, Repeated
from gateway.parsing import json_tokens as tokens
from gateway.parsing.refusal import Budget
from gateway.parsing.tolerant_json import Parser, SyntaxFault
from gateway.parsing.tool_calls import Call
from gateway.parsing.tracing import TracedObject, TracedText, sliced
from gateway.parsing.vocabulary import ACTIONS_KEY, is_ticker_key

_NAME = r"([\w.\-]{1,80}+)"
_PREFIX = r"(?:\w{1,12}:|[｜|] ?DSML ?[｜|] ?)?"
_CALL_TAG = r"(?:invoke|function|tool|tool_call|tool_use|function_call|use_tool|use_mcp_tool)"
_CLOSING_TAG = rf"</{_PREFIX}{_CALL_TAG}>"
_TOOL_AS_TAG = r"(?:submit|run|get|fetch|simulate|backtest|estimate|preview|validate|calculate|evaluate)_\w{1,60}+"

# What opens a call and names its tool, and what closes it. Each starts with a literal, which keeps the search quick.
_SYNTAXES = (
    (rf"""<function=["']?{_NAME}["']?>?""", _CLOSING_TAG),  # Qwen, Llama, Seed
    (rf"""<{_PREFIX}{_CALL_TAG} ++name=["']?{_NAME}[^<>]{{0,200}}+>""", _CLOSING_TAG),  # DSML, MiniMax, Claude
    (
        rf"<{_PREFIX}(?:tool_call|tool_name|tool_use|function_call)>\s*+(?:<name>\s*+)?{_NAME}(?!\()",
        _CLOSING_TAG,
    ),  # GLM
    (rf"<({_TOOL_AS_TAG})>", rf"</{_TOOL_AS_TAG}>"),
    (rf"call:{_NAME}(?=\{{)", r"<tool_call\|>|<end_function_call>"),  # Gemma
    (rf"\[TOOL_CALLS\]\s*+{_NAME}(?:\[CALL_ID\]\w*+)?(?!\()", r"</s>"),  # Mistral
    (rf"<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?{_NAME}", r"<｜tool▁call▁end｜>"),  # DeepSeek
    (rf"<\|tool_call_begin\|>\s*+{_NAME}(?::\d++)?", r"<\|tool_call_end\|>"),  # Kimi
    (rf"to=(?:(?<=assistant to=)|(?<=commentary to=)|(?=functions\.)){_NAME}", r"<\|(?:call|end)\|>"),  # gpt-oss
    (rf"✿FUNCTION✿: *+{_NAME}\s*+✿ARGS✿:", r"(?=✿)|\Z"),  # Qwen-Agent
    (rf">>>{_NAME}\n(?=\{{)", r"(?=>>>)"),  # Functionary
    *(  # ReAct
        (
            rf"{label}\**+:[* `]*+{_NAME}[\s*`]*+(?:Action Input|Tool Input|Input|Arguments|Parameters)\**+:\**+",
            r"(?=\n\W{0,4}(?:Observation|Thought|Action|Tool|Function)\b|Final Answer:|</think>)|\Z",
        )
        for label in ("Action", "Tool", "Function")
    ),
    # Python. The name stands before the match, and an argument must follow.
    (r"""\((?<=\w\()()(?=\s*+(?:\w++\s*+=|["'\[{]|\w*+\Z)|[^()\n{]{1,200}+\{)""", r"\)"),
)
OPENS_A_CALL = re.compile("|".join(opener for opener, _ in _SYNTAXES))
_CLOSERS = [re.compile(closer) for _, closer in _SYNTAXES]

_NAME_BEFORE = re.compile(rf"(?<![\w.\-]){_NAME}\Z")
_LONGEST_NAME = 80
_ARGUMENTS_TAG = r"(?:tool_name|arguments|args|parameters|params|input)"
# The opener has taken a `<name>` that names the tool, so a later one is a parameter.
_FILLER = re.compile(
    rf"(?>[\s,]++|```\w*+|</name>|</?{_ARGUMENTS_TAG}>|\[ARGS\]|<｜tool▁sep｜>|<\|channel\|>\w++|(?:json|code)\b"
    r"|<\|(?:constrain|message|tool_call_argument_begin)\|>)*+"
)
_KEY = r"([\w.\- ]{1,80}+)"
_PARAMETER = re.compile(
    rf"""<{_PREFIX}(?:parameter|param|arg|argument)(?:=| ++name=)["']?{_KEY}[^<>]{{0,200}}+>"""
    rf"|<{_PREFIX}arg_key>\s*+{_KEY}\s*+</{_PREFIX}arg_key>\s*+<{_PREFIX}arg_value>"
    rf"|<(?!{_CALL_TAG}>|arg_key>|think>)(?P<element>\w{{1,80}}+)>"
)
# Models leave out a parameter's closing tag, so the next parameter or the end of the call ends it too.
_ENDS_A_PARAMETER = re.compile(
    rf"</{_PREFIX}(?:parameter|param|arg|argument|arg_value)>"
    rf"|(?=<{_PREFIX}(?:parameter[= ]|arg_key>)|{_CLOSING_TAG})"
)
_SPACE = re.compile(r"\s*+")
_CLOSING_FENCE = re.compile(r"(?:\s*+```)?")
_KEYWORD = re.compile(r"[\s,]*+(?:(\w++)\s*+[=:]\s*+)?")
_STARTS_JSON = re.compile(r"""[{｛]\s*+(?:["'“}]|\w++\s*+[:：]|\Z)|[\[［]\s*+[{｛\["']""")
_OPENS_A_VALUE = ("{", "[", "｛", "［", *tokens.TOKEN_QUOTES)
_STRING = re.compile(tokens.STRING)
_IN_AN_EXPRESSION = re.compile(r"[(),]")
_CHARACTERS_A_STEP = 64


class WrittenCall(NamedTuple):
    call: Call
    start: int
    end: int
    repairs: set[str]
    is_python: bool


class _Argument(NamedTuple):
    key: str | None
    value: Any
    start: int
    end: int


def parse_call(text: str, opener: re.Match[str], budget: Budget) -> WrittenCall | None:
    """The call that `opener`, a match of `OPENS_A_CALL`, starts. Raises a `SyntaxFault` for broken JSON in it."""
    row = opener.lastindex or 0
    parser, name, start = _CallParser(text, opener.end(), budget), opener[row], opener.start()
    if is_python := not name:
        if (before := _NAME_BEFORE.search(text, max(0, start - _LONGEST_NAME), start)) is None:
            return None
        name, start = before[1], before.start()
        complete = parser.take_python()
    else:
        complete = parser.take_tagged(_CLOSERS[row - 1])
    name = name.removeprefix("functions.").removeprefix("default_api.")
    return WrittenCall(Call(name, parser.arguments(), complete), start, parser.at, parser.repairs, is_python)


class _CallParser:
    """Parses the arguments of one written call. A `take` method returns whether what it parsed was complete."""

    def __init__(self, text: str, at: int, budget: Budget) -> None:
        self.at = at
        self.repairs: set[str] = set()
        self._start = at
        self._text = text
        self._budget = budget
        self._given: list[_Argument] = []

    def take_tagged(self, closer: re.Pattern[str]) -> bool:
        while True:
            self._budget.spend(2)
            end = self.at
            self._skip(_FILLER)
            parameter = _PARAMETER.match(self._text, self.at)
            if parameter and not (parameter["element"] and self._ends_in_json()):
                if not self._take_parameter(parameter):
                    return False
            elif (self._given and not self._text.startswith("{", self.at)) or not self._take_json(None):
                self.at = end
                return self._take_closer(closer)

    def take_python(self) -> bool:
        while True:
            self._budget.spend(2)
            key = self._skip(_KEYWORD)[1]
            if self._text.startswith(")", self.at):
                self.at += 1
                return True
            start, taken = self.at, len(self._given)
            is_json = self._take_json(key)
            if (end := self._end_of_expression()) is None:
                return False
            if not is_json or self._text[self.at : end].strip():
                del self._given[taken:]
                self._given.append(_Argument(key, tokens.literal(self._text[start:end].rstrip()), start, end))
            self.at = end

    def arguments(self) -> Any:
        """The arguments as one object. An argument without a name is that object, or else the actions."""
        given = self._given
        unnamed = [it for it in given if it.key is None]
        if len(unnamed) > 1:
            if not all(isinstance(it.value, dict) for it in unnamed):
                return Garbled("several arguments without a name")
            run = unnamed[0]._replace(value=[it.value for it in unnamed], end=unnamed[-1].end)
            given = [run, *(it for it in given if it.key is not None)]
        if not given or (len(given) == 1 and unnamed):
            return given[0].value if given else None
        members: dict[str, Any] = {}
        for key, value, _, _ in given:
            for name, member in value.items() if key is None and isinstance(value, dict) else [(key, value)]:
                own = name or ACTIONS_KEY
                members[own] = Repeated((members[own], member)) if own in members else member
        return self._traced(members, given)

    def _traced(self, members: dict[str, Any], given: list[_Argument]) -> dict[str, Any]:
        if not isinstance(text := self._text, TracedText):
            return members
        spans = {it.key or ACTIONS_KEY: text.span(it.start, it.end) for it in given}
        keys = dict(spans)
        for it in given:
            if it.key is None and isinstance(it.value, TracedObject):
                keys, spans = keys | it.value.key_spans, spans | it.value.value_spans
        spans = {key: span for key, span in spans.items() if key in members}
        return TracedObject(members, text.span(given[0].start, given[-1].end), keys, spans)

    def _take_parameter(self, opener: re.Match[str]) -> bool:
        key, taken = opener[opener.lastindex or 0].strip(), len(self._given)
        self.at = opener.end()
        start = self._skip(_SPACE).end()
        is_json = self._take_json(key)
        closer = self._find(re.compile(f"</{key}>") if opener["element"] else _ENDS_A_PARAMETER)
        if closer is None:
            return False
        if not is_json or self._text[self.at : closer.start()].strip():
            del self._given[taken:]
            self._take_text(key, start, closer.start(), is_string='string="true"' in opener[0])
        self.at = closer.end()
        return True

    def _take_closer(self, closer: re.Pattern[str]) -> bool:
        """Move past the end of the call. It may be missing after whole JSON, since it is often a stop sequence."""
        following = self._find(OPENS_A_CALL)
        found = self._find(closer, following.end() if following else len(self._text))
        has_json = self._ends_in_json()
        if found is None or (following and following.start() < found.start()):
            if self._text.count("```", self._start, self.at) % 2:
                self._skip(_CLOSING_FENCE)
            return has_json
        start = self._skip(_FILLER).end()
        if start < found.start():
            if has_json and not found[0]:
                self.at = self._given[-1].end  # Nothing marks the end of the call, so these words follow it.
                return True
            self._take_text(None, start, found.start())
        self.at = found.end()
        return bool(self._given or found[0]) or self.at < len(self._text)

    def _ends_in_json(self) -> bool:
        return bool(self._given) and self._given[-1].key is None

    def _take_json(self, key: str | None) -> bool:
        start = self.at
        if not self._text.startswith(_OPENS_A_VALUE, start) and not _STRING.match(self._text, start):
            self._budget.spend(self._text.startswith(tuple(tokens.QUOTES), start) * len(self._text) // 1024)
            return False
        parser = Parser(self._text, start, self._budget)
        try:
            value = parser.parse()
        except SyntaxFault as fault:
            if _STARTS_JSON.match(self._text, start):
                raise
            self._budget.spend((fault.at - start) // _CHARACTERS_A_STEP)
            return False
        self.at = parser.at
        self.repairs |= parser.repairs
        self._given.append(_Argument(key, value, start, self.at))
        return True

    def _take_text(self, key: str | None, start: int, end: int, *, is_string: bool = False) -> None:
        text = self._text[start:end].rstrip()
        value, end = tokens.literal(text), start + len(text)
        if is_string or isinstance(value, Garbled) or is_ticker_key(key or ""):
            value = sliced(self._text, start, end)
        self._given.append(_Argument(key, value, start, end))

    def _end_of_expression(self) -> int | None:
        depth = 0
        for mark in _IN_AN_EXPRESSION.finditer(self._text, self.at):
            self._budget.spend(1)
            if not depth and mark[0] != "(":
                self._budget.spend((mark.start() - self.at) // _CHARACTERS_A_STEP)
                return mark.start()
            depth += {"(": 1, ")": -1, ",": 0}[mark[0]]
        self._budget.spend((len(self._text) - self.at) // _CHARACTERS_A_STEP)
        self.at = len(self._text)
        return None

    def _skip(self, pattern: re.Pattern[str]) -> re.Match[str]:
        skipped = pattern.match(self._text, self.at)
        assert skipped is not None  # Each matches the empty string.
        self.at = skipped.end()
        return skipped

    def _find(self, pattern: re.Pattern[str], end: int | None = None) -> re.Match[str] | None:
        end = len(self._text) if end is None else end
        found = pattern.search(self._text, self.at, end)
        self._budget.spend(((found.start() if found else end) - self.at) // _CHARACTERS_A_STEP)
        return found
