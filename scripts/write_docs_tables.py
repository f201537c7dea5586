"""Write docs/codes.md, and the table in docs/limits.md, from the tables in contracts/."""

import re
from pathlib import Path

from contracts.codes import SECTIONS
from contracts.limit_table import LIMITS, Limit

DOCS = Path(__file__).resolve().parent.parent / "docs"

_HEAD = """\
<!-- Generated from contracts/codes.py by `python scripts/write_docs_tables.py`. Edit the table, not this page. -->

# Codes

Every note, rejection, question and refusal has one of these codes. Match on the code, since a message may be reworded.
A name in braces stands for a detail of the case. [The contract](contract.md#dispositions) explains the dispositions.
"""


_LIMITS_HEAD = "| Key | Unit | Sides | Per ticker | Holds up an exit | Stops an order when |\n"
_UNITS = {"pct": "%", "seconds": "duration"}
_TABLES = {"group": ", by group", "scope": ', by ticker, group or `"*"`'}


def pages() -> dict[Path, str]:
    table = _LIMITS_HEAD + "|---" * 6 + "|\n" + "".join(map(_limit_row, LIMITS.values()))
    limits = re.sub(re.escape(_LIMITS_HEAD) + r"(\|.*\n)*", table, (DOCS / "limits.md").read_text("utf-8"))
    return {DOCS / "codes.md": _codes_page(), DOCS / "limits.md": limits}


def _limit_row(it: Limit) -> str:
    unit = _UNITS.get(it.unit, it.unit) + _TABLES.get(it.set_for, "")
    flags = ("yes" if flag else "no" for flag in (it.set_for == "ticker", it.sides != "buy" and not it.exempts_exits))
    return f"| {' | '.join((f'`{it.key}`', unit, it.sides, *flags, it.stops_when))} |\n"


def _codes_page() -> str:
    lines = [_HEAD]
    for title, codes in SECTIONS.items():
        lines += [f"## {title}", "", "| Code | Disposition | Message | Fix |", "|---|---|---|---|"]
        for name, code in codes.items():
            lines.append(f"| `{name}` | {code.disposition} | {_cell(code.message)} | {_cell(code.fix)} |")
        lines.append("")
    return "\n".join(lines)


def _cell(text: str) -> str:
    return text.replace("|", "\\|").replace("<", "&lt;")


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")
