"""The words and the fields that a caller's executor knows, given its dialect and the kinds that it supports."""

from contracts.action_table import KIND_OF, TARGETS, WORDS
from contracts.actions import ContractRules
from contracts.dialects import Dialect, Meaning
from gateway.parsing.kinds import unsupported_word

NO_DIALECT = Dialect()


def words_for(meaning: Meaning, rules: ContractRules) -> list[str]:
    """The dialect's own words, or else the contract's, where the dialect leaves that one alone."""
    if not _is_supported(meaning, rules):
        return []
    dialect = rules.dialect or NO_DIALECT
    own = [word for word in dialect.words_for(meaning) if not unsupported_word(word, rules)]
    return own or ([meaning] if meaning in WORDS and not dialect.own_word(meaning) else [])


def knows_field(field: str, dialect: Dialect, rules: ContractRules) -> bool:
    """False also where the bot gives the field's name another meaning, and has none for the field."""
    meant = dialect.field_at(dialect.path_of(field))
    is_taken = meant != field if meant else field in TARGETS and field in rules.ignore_fields
    return _is_supported(field, rules) and not is_taken


def sizes_of(dialect: Dialect, rules: ContractRules) -> list[str]:
    """A dialect with no name for a target takes the contract's, once its caller supports targets."""
    sizes = dialect.sizes if set(TARGETS) & set(dialect.sizes) else (*dialect.sizes, "target_pct")
    return [size for size in sizes if knows_field(size, dialect, rules)]


def _is_supported(name: str, rules: ContractRules) -> bool:
    return name not in KIND_OF or KIND_OF[name] in rules.supports
