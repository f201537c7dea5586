"""Plain-language instructions, read by grammar alone. No model, no I/O and no clock."""

from gateway.assistant.grammar.answers import read_answer, read_value
from gateway.assistant.grammar.meaning import (
    SIZES,
    Answer,
    Edit,
    Field,
    Gap,
    Intent,
    Option,
    Span,
    Term,
    Topic,
    Understanding,
    Vocabulary,
)
from gateway.assistant.grammar.message import LONGEST_MESSAGE, read, tickers_in

__all__ = [
    "LONGEST_MESSAGE",
    "SIZES",
    "Answer",
    "Edit",
    "Field",
    "Gap",
    "Intent",
    "Option",
    "Span",
    "Term",
    "Topic",
    "Understanding",
    "Vocabulary",
    "read",
    "read_answer",
    "read_value",
    "tickers_in",
]
