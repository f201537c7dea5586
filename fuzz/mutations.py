"""Changes that leave a response readable. Most changes of single bytes only get it refused."""

import json
import re
from random import Random

from fuzz.seeds import NAMES, RULES, SYNTAX
from tests.parsing.test_reader_properties import WRAPPERS

_SCALAR = re.compile(r'"(?:[^"\\]|\\.)*"|-?[0-9][0-9.]*|true|false|null')
_BOUNDARY = re.compile(r"[{}\[\],:]|\A|\Z")
_VALUES = (
    *("0", "-0", "0.0", "1", "100", "100.0", "100.01", "1e2", "1E-18", "1e-19", "1e18"),
    *("9" * 18, "9" * 700, "1e999999"),
    *('"5"', '" 5 %"', '"$1,250.50"', '"1,250"', '"12,5"', '"2.500,00"', '"５"', '"8%"', '"\\u0035"', "'5'", "5 0"),
    *('"spy"', '"$GLD"', '"GOLD"', '"ſPY"', '"BUY"', '" Sell "', '"N/A"', '""', "true", "null", "[]", "{}", "[5]"),
)


def reshaped(data: bytes, random: Random) -> bytes:
    """One change to the rules, the wrapping, a value, a member or the syntax of an input."""
    rules, text = data[:1] or b"\0", data[1:].decode(errors="replace")
    name, value = json.dumps(random.choice(NAMES)), random.choice(_VALUES)
    match random.randrange(8):
        case 0:
            rules = bytes([random.randrange(len(RULES))])
        case 1:
            text = random.choice(WRAPPERS)[0](text)
        case 2 | 3 | 4 if scalars := list(_SCALAR.finditer(text)):
            start, end = random.choice(scalars).span()
            text = text[:start] + random.choice((name, value, value)) + text[end:]
        case 5 | 6 if "}" in text:
            at = random.choice([at for at, char in enumerate(text) if char == "}"])
            text = f"{text[:at]}, {name}: {value}{text[at:]}"
        case _:
            at = random.choice([end for match in _BOUNDARY.finditer(text) for end in match.span()])
            text = text[:at] + random.choice(SYNTAX) + text[at:]
    return rules + text.encode()
