"""Defines the scorecard's counts. The report, its lists and the metrics all take them from here."""

from typing import Literal, get_args

from contracts.decisions import Decision
from gateway.core.records import Context
from gateway.storage.scores import BriefContext, BriefDecision, Score

Figure = Literal["decisions", "refused", "repaired", "actions", "rejected"]
FIGURES: tuple[Figure, ...] = get_args(Figure)

# Not `decision_extracted`, which a faultless tool call gets, nor the notes that come from the account or the market.
REPAIRS = frozenset(
    {"encoding_repaired", "syntax_repaired", "key_repaired", "value_repaired", "filler_dropped", "model_repaired"}
)


def scores_of(context: Context | BriefContext, decision: Decision | BriefDecision) -> dict[str, Score]:
    """What one decision adds: its totals under "", and its failures under each of their codes."""
    # An exit, a stop order and a person's answer are stored as decisions, but no model wrote them.
    if context.exit_id or context.answer:
        return {}
    if decision.code:
        return {"": Score(decisions=1, refused=1), decision.code: Score(refused=1)}
    actions = len(decision.verdicts)
    total = Score(decisions=1, actions=actions, actions_squared=actions * actions)
    scores, notes = {"": total}, [*decision.notes]
    for verdict in decision.verdicts:
        notes += verdict.notes
        if verdict.status == "rejected" and verdict.code:
            total.rejected += 1
            scores.setdefault(verdict.code, Score()).rejected += 1
    if any(note.code in REPAIRS for note in notes) or (context.loop and context.loop.attempts > 1):
        total.repaired = 1
    return scores
