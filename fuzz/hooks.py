"""What schemathesis must know of the gateway beyond its description."""

import json
import random
import re
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import schemathesis
from schemathesis import Case, HookContext, Response
from schemathesis.core.failures import Failure, ServerError
from schemathesis.openapi.checks import RejectedPositiveData

# A request that fits the schema may be refused for these reasons alone, which JSON Schema cannot state.
_BEYOND_THE_SCHEMA = re.compile(
    "|".join(
        (
            # It depends on what is configured or stored.
            r'"code": ?"(?:invalid_policy|invalid_option)"|there is no dialect|must be a time zone',
            r"the other policy has no account|the account holds no|exits cover all of|has no broker that gives",
            # The body is a file, or is optional and so has no schema.
            r'no bars were found|it has no bars|"detail": ?"must be a table',
            # Only the configuration file may set it.
            r"must be a URL|must be the name of an environment variable",
            # It relates two values.
            r"since must be earlier|the bid is above|give fill_price|give config or policy",
            r"or unlabelled=\w+, not both|code goes with the figure",
            r"the type \w+ takes|ratio must lie between|both sides of a ratio|a fee's amount is|currency is that of",
            r"must be new shares for each|per_share is in|corporate actions are pending|may have applied already",
            r"in two spellings|names no level|in a short body",
            # It bounds what a text means, or counts decimals.
            r"must be (?:above|0 or more|from [01]|a whole number from|in the years)[^']*, not '",
            r"with at most 18 decimals|must be a duration above zero|must be a ticker such as|field's name",
            r"but not taken off|is not one (?:positive price|distance)|a percentage or an amount|be one price",
            r"must be minutes or hours",
        )
    )
)


@schemathesis.hook
def filter_failure(context: HookContext, failure: Failure, case: Case[Any], response: Response) -> bool:
    if isinstance(failure, RejectedPositiveData | ServerError) and _met_its_own_deadline(case, response):
        return False
    return not (isinstance(failure, RejectedPositiveData) and _BEYOND_THE_SCHEMA.search(response.text))


def _met_its_own_deadline(case: Case[Any], response: Response) -> bool:
    """Whether a 504 is the documented answer: the request gave the model less time than any call takes."""
    budget = case.body.get("budget") if isinstance(case.body, dict) else None
    return (
        response.status_code == 504
        and "model_timeout" in response.text
        and isinstance(budget, dict)
        and "seconds" in budget
    )


@schemathesis.deserializer("application/x-ndjson")
def one_line(context: schemathesis.DeserializationContext, response: Response) -> object:
    """Decode one line of an NDJSON stream, since the schema describes a line."""
    return json.loads(random.choice(response.content.splitlines()))


@schemathesis.hook
def after_call(context: HookContext, case: Case[Any], response: Response) -> None:
    """Undo a change of policy. One without accounts is valid, and would turn every later request into a 404."""
    if case.operation.label == "PUT /v1/policy" and response.status_code == 200:
        headers = {name: str(value) for name, value in response.request.headers.items() if name == "Authorization"}
        with urlopen(Request(str(response.request.url), Path("policy.json").read_bytes(), headers, method="PUT")):
            pass
