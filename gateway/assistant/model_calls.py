"""The calls to a model for one message: a router beside an extractor, and then at most one patch."""

import asyncio
from typing import TypeVar

import msgspec

from contracts.actions import ContractRules
from gateway.assistant import merging
from gateway.assistant import model_prompts as briefing
from gateway.assistant import model_terms as candidates
from gateway.assistant.grammar import Understanding, Vocabulary
from gateway.assistant.grounding import Evidence
from gateway.assistant.interpretation import Heard
from gateway.assistant.model_prompts import Extraction, Patch, Route
from gateway.assistant.state import Conversation
from gateway.llm.client import Completion, Spending
from gateway.llm.replies import answer_in

_T = TypeVar("_T")
_SECOND_LOOK = (None, "orders", "limits")


async def consult(spending: Spending, conversation: Conversation, heard: Heard, vocabulary: Vocabulary) -> Heard:
    """Where the model fails, `heard` stands."""
    # A model could add nothing to these, and must not hold them up.
    if heard.answer or heard.sole_intent in ("confirm", "reject", "pause"):
        return heard
    text, first, today = heard.message.text, heard.understanding, vocabulary.today
    extracted, routed = await asyncio.gather(
        spending.call("extract", *briefing.extract_request(conversation, text, today)),
        spending.call("route", *briefing.route_request(conversation, text, today)),
    )
    route, extraction = _decoded(routed, Route), _decoded(extracted, Extraction) or Extraction()
    route = route if route and route.intent in briefing.INTENTS[conversation.phase] else None
    evidence = Evidence(text, vocabulary)
    asked = conversation.plan and conversation.plan.open_gap
    if asked and (answer := merging.picked(extraction, first, len(asked[1].options), evidence)):
        return Heard(heard.message, Understanding("answer"), answer)
    found = candidates.grounded(extraction.terms, first, evidence, first.unread)
    failed = candidates.failed_spans(found, first, evidence)
    intent = first.intent or (route.intent if route else None)
    if failed and extracted.body and spending.budget.max_repairs and intent in _SECOND_LOOK:
        request = briefing.patch_request([heard.message.words(span) for span in failed])
        patch = _decoded(await spending.call("patch", *request), Patch) or Patch()
        patches = candidates.grounded(patch.terms, first, evidence, failed)
        found = candidates.patched(found, patches, ContractRules(vocabulary.aliases))
    return merging.merged(heard, route, extraction, found, evidence)


def _decoded(completion: Completion, shape: type[_T]) -> _T | None:
    """One field outside the schema drops the whole answer."""
    try:
        return msgspec.convert(answer_in(completion.body), shape) if completion.body else None
    except (msgspec.ValidationError, UnicodeError):
        return None
