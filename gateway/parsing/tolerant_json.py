"""A parser for JSON as models write it. It repairs what has one reading and never guesses at the rest."""

import re
from typing import Any

import msgspec

from contracts.findings import Finding, finding
from contracts.reading import MAX_DEPTH, Garbled, Repeated, Span
from gateway.parsing import json_tokens as tokens
from gateway.parsing.json_tokens import CLOSE_ARRAY, CLOSE_OBJECT, COMMAS, OPEN_ARRAY, OPEN_OBJECT, QUOTES
from gateway.parsing.refusal import CHARACTERS_A_STEP, Budget
from gateway.parsing.strict_json import NOT_STRICT, parse_strict_at
from gateway.parsing.tracing import TracedObject, TracedText, sliced

_GAP = re.compile(rf"[ \t\r\n]*+({tokens.GAP})")
_STRING = re.compile(tokens.STRING)
_WORD = re.compile(tokens.WORD)
_TOKEN_KEY = "|".join(rf"{quote}{tokens.BARE_KEY}{quote}" for quote in map(re.escape, tokens.TOKEN_QUOTES))
_KEY = re.compile(rf"({tokens.STRING}|{tokens.BARE_KEY}|{_TOKEN_KEY})(?={tokens.GAP}[:：])")
_QUOTED_KEY = re.compile(rf"{tokens.STRING}\s*+[:：]")
_STRUCTURE = re.compile(r"[{}\[\]:｛｝［］：]")
_CONTROL = re.compile(r"[\x00-\x1f]")
# The rest of `12,5`, `1,000` or `100 // 3`, whose first digits must not pass for the value.
_MORE_DIGITS = re.compile(rf"\s*+(?:[,，]\s*+(?=[-+.$]?\d){tokens.WORD}(?!\s*+[:：])|// *+[\d.]++(?= *+[,}}\r\n]))")
_MORE_MEMBERS = re.compile(
    rf"\s*+(?:,\s*+(?={tokens.STRING}\s*+:)|,?\s*+(?=(?:\"\w++\"|'\w++'|\w++) *+:[^{{}}]*+\}}))",
)
# Two shortcuts: a part that needs no repair goes to msgspec, and the usual member takes one match.
_STARTS_STRICTLY = re.compile(r"""\{\s*+"|\[(?!\s*+')""")
_PLAIN_MEMBER = re.compile(
    r"""[ \t\r\n]*+(?:"(\w++)"|'(\w++)'|([A-Za-z_]++)) *+: *+"""
    r"""(?:"([^"\\\x00-\x1f]*+)"|'([^'\\\x00-\x1f]*+)'|(-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?))"""
    r"""[ \t\r\n]*+(?:((?:,[ \t\r\n]*+)?\})|,(?=[ \t\r\n]*+["'A-Za-z_]))"""
)
_ENDS_A_VALUE = COMMAS + CLOSE_OBJECT + CLOSE_ARRAY
_decode_string = msgspec.json.Decoder(str).decode


class SyntaxFault(Exception):
    """Raised at position `at` when the parser cannot tell where a value ends."""

    def __init__(self, reason: Finding, at: int) -> None:
        self.finding = reason
        self.at = at


class Members:
    """The members of one object, with every value of a repeated key."""

    __slots__ = ("first", "has_stray", "key_spans", "later", "value_spans")

    def __init__(self) -> None:
        self.first: dict[str, Any] = {}
        self.later: dict[str, list[Any]] = {}
        self.key_spans: dict[str, Span] = {}
        self.value_spans: dict[str, Span] = {}
        self.has_stray = False

    def add(self, key: str, value: Any) -> None:
        if key in self.first:
            self.later.setdefault(key, []).append(value)
        else:
            self.first[key] = value

    def locate(self, key: str, key_span: Span, value_span: Span) -> None:
        """The span of a repeated key's values runs from the first to the last."""
        self.key_spans.setdefault(key, key_span)
        self.value_spans[key] = Span(self.value_spans.get(key, value_span).start, value_span.end)

    def finish(self) -> dict[str, Any]:
        for key, values in self.later.items():
            self.first[key] = Repeated((self.first[key], *values))
        return self.first


class Parser:
    """Reads the value that starts at `at`, leaving `at` just after it and the kinds of repair in `repairs`."""

    def __init__(self, text: str, at: int, budget: Budget) -> None:
        self.at = at
        self.repairs: set[str] = set()
        self._text = text
        self._traced = text if isinstance(text, TracedText) else None
        self._budget = budget

    def parse(self) -> Any:
        if self._text[self.at] in QUOTES:
            return self._string()
        if self._text.startswith(tokens.TOKEN_QUOTES, self.at):
            return self._string_between_tokens()
        return self._value(0, in_object=False)

    def _value(self, depth: int, *, in_object: bool) -> Any:
        self._budget.spend(1)
        char = self._text[self.at]
        if char not in OPEN_OBJECT and char not in OPEN_ARRAY:
            return self._scalar(char, in_object)
        if depth == MAX_DEPTH:
            raise SyntaxFault(finding("too_deep", limit=MAX_DEPTH), self.at)
        if depth and self._traced is None and _STARTS_STRICTLY.match(self._text, self.at):
            value, end = parse_strict_at(self._text, self.at, MAX_DEPTH - depth, self._budget)
            if value is not NOT_STRICT:
                self.at = end
                return value
        return self._object(depth + 1) if char in OPEN_OBJECT else self._array(depth + 1)

    def _array(self, depth: int) -> list[Any]:
        self._take_punctuation()
        items = []
        while self._peek() not in CLOSE_ARRAY:
            items.append(self._value(depth, in_object=False))
            self._take_comma(CLOSE_ARRAY)
        self._take_punctuation()
        return items

    def _object(self, depth: int) -> Any:
        start = self.at
        self._take_punctuation()
        members = Members()
        self._members(members, depth)
        while depth == 1 and (more := _MORE_MEMBERS.match(self._text, self.at)):
            self.repairs.add("a brace that closed too early")
            self.at = more.end()
            self._members(members, depth)
        if members.has_stray:
            return Garbled(self._text[start : self.at])
        if self._traced is None:
            return members.finish()
        return TracedObject(members.finish(), self._traced.span(start, self.at), members.key_spans, members.value_spans)

    def _members(self, members: Members, depth: int) -> None:
        """Read up to and including the closing brace."""
        while True:
            self._budget.spend(1)
            if self._traced is None and (plain := _PLAIN_MEMBER.match(self._text, self.at)):
                if self._plain_member(members, plain):
                    return
            elif self._peek() in CLOSE_OBJECT:
                self._take_punctuation()
                return
            else:
                self._member(members, depth)
                self._take_comma(CLOSE_OBJECT)

    def _plain_member(self, members: Members, match: re.Match[str]) -> bool:
        """Store a member that `_PLAIN_MEMBER` matched. Returns whether it also closed the object."""
        key, single_key, bare_key, text, single_text, digits, closing = match.groups("")
        if bare_key:
            self.repairs.add("bare keys")
        if single_key or match[5] is not None:
            self.repairs.add("single quotes")
        if len(closing) > 1:
            self.repairs.add("trailing commas")
        members.add(key or single_key or bare_key, tokens.number(digits) if digits else text or single_text)
        self.at = match.end()
        return bool(closing)

    def _member(self, members: Members, depth: int) -> None:
        match = _KEY.match(self._text, self.at)
        if match is None:
            # Something with no key might belong to any field, so none of them can be trusted.
            members.has_stray = True
            self._value(depth, in_object=False)
            return
        if match[1][0] in QUOTES:
            key = str(self._string())
        elif match[1][0] == "<":
            key = str(self._string_between_tokens())
        else:
            self.repairs.add("bare keys")
            key, self.at = match[1], match.end()
        self._peek()
        self._take_punctuation()
        self._peek()
        start = self.at
        members.add(key, self._value(depth, in_object=True))
        if self._traced is not None:
            members.locate(key, self._traced.span(*match.span()), self._traced.span(start, self.at))

    def _scalar(self, char: str, in_object: bool) -> Any:
        start = self.at
        if char in _ENDS_A_VALUE:
            return Garbled("")
        quoted = char in QUOTES
        if char == "<" and self._text.startswith(tokens.TOKEN_QUOTES, start):
            quoted, value = True, self._string_between_tokens()
        else:
            value = self._string() if quoted else self._word()
        end = self.at
        self._take_rest_of_value(quoted, in_object)
        if self.at != end:
            return Garbled(self._text[start : self.at])
        if quoted:
            return value
        if value in tokens.PYTHON_LITERALS:
            self.repairs.add("Python literals")
        return tokens.literal(value)

    def _take_rest_of_value(self, quoted: bool, in_object: bool) -> None:
        """Move past whatever else stands before the next comma, as in `10 ~ 15` or `"buy"|"sell"`."""
        text = self._text
        while True:
            if in_object and not quoted and (digits := _MORE_DIGITS.match(text, self.at)):
                self.at = digits.end()
            else:
                end = self.at
                char = self._peek()
                if char in _ENDS_A_VALUE or (in_object and self.at > end and _QUOTED_KEY.match(text, self.at)):
                    self.at = end
                    return
                piece = (_STRING if char in QUOTES else _WORD).match(text, self.at)
                # Punctuation in a second string means that the quotes may be out of step, hiding real structure.
                if piece is None or (char in QUOTES and _STRUCTURE.search(piece[0])):
                    raise self._unexpected()
                self.at = piece.end()
            self._budget.spend(1)

    def _word(self) -> str:
        match = _WORD.match(self._text, self.at)
        if match is None:
            raise self._unexpected()
        self.at = match.end()
        return match[0]

    def _string(self) -> str:
        match = _STRING.match(self._text, self.at)
        if match is None:
            raise self._open_string()
        start, self.at = match.span()
        quote, value = match[0][0], match[0][1:-1]
        if quote != '"':
            self.repairs.add("single quotes" if quote == "'" else "curly or full-width quotes")
        if _CONTROL.search(value):
            self.repairs.add("raw line breaks or control characters in strings")
        if "\\" in value:
            value = self._unescaped(value, quote)
        if self._traced is None:
            return value
        return self._traced.excerpt(value, start + 1, self.at - 1, tokens.escapes(self._text, start + 1, self.at - 1))

    def _string_between_tokens(self) -> str:
        quote = next(it for it in tokens.TOKEN_QUOTES if self._text.startswith(it, self.at))
        start = self.at + len(quote)
        if (end := self._text.find(quote, start)) < 0:
            raise self._open_string()
        self.at = end + len(quote)
        return sliced(self._text, start, end)

    def _unescaped(self, content: str, quote: str) -> str:
        try:
            return _decode_string(f'"{content}"')
        except msgspec.DecodeError:
            self._budget.spend(content.count("\\") // 2)
            if quote == '"' and not _CONTROL.search(content):
                self.repairs.add("invalid escapes")
            return tokens.unescape(content)

    def _take_comma(self, closers: str) -> None:
        char = self._peek()
        if char in COMMAS:
            self._take_punctuation()
            if self._peek() in closers:
                self.repairs.add("trailing commas")
        elif char not in closers:
            if not (char in OPEN_OBJECT if closers == CLOSE_ARRAY else _QUOTED_KEY.match(self._text, self.at)):
                raise self._unexpected()
            self.repairs.add("missing commas")

    def _take_punctuation(self) -> None:
        if not self._text[self.at].isascii():
            self.repairs.add("full-width punctuation")
        self.at += 1

    def _peek(self) -> str:
        """Move to the next character that is neither space nor comment. Inside a value there must be one."""
        gap = _GAP.match(self._text, self.at)
        assert gap is not None  # The pattern matches the empty string.
        if gap[1]:
            self.repairs.add("comments" if "/" in gap[1] or "#" in gap[1] else "unusual spaces")
        self.at = gap.end()
        if self.at == len(self._text):
            raise SyntaxFault(finding("response_truncated", detail="a bracket is never closed"), self.at)
        return self._text[self.at]

    def _open_string(self) -> SyntaxFault:
        return SyntaxFault(finding("response_truncated", detail="a string is never closed"), len(self._text))

    def _unexpected(self) -> SyntaxFault:
        if self._text[self.at] in QUOTES:
            # The end of this string was searched for, and the caller goes on from its start.
            string = _STRING.match(self._text, self.at)
            self._budget.spend(((string.end() if string else len(self._text)) - self.at) // CHARACTERS_A_STEP)
        before, after = self._text[max(0, self.at - 30) : self.at], self._text[self.at : self.at + 15]
        return SyntaxFault(finding("response_malformed", detail=f"unexpected {after!r} after {before!r}"), self.at)
