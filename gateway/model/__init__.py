"""Calls a language model: single requests, calls within a budget, and the repair loop on top of them."""

from gateway.model.models import Models
from gateway.model.spending import Completion, Spending, encode_request
from gateway.model.task import Examiner, Message, Outcome, Task, by_account, by_contract
from gateway.model.transport import MissingKey

__all__ = [
    "Completion",
    "Examiner",
    "Message",
    "MissingKey",
    "Models",
    "Outcome",
    "Spending",
    "Task",
    "by_account",
    "by_contract",
    "encode_request",
]
