"""A bot whose prompt and schema come from the gateway. Its model states targets, moves stops and cancels orders.

Needs ORDERGATE_URL and ORDERGATE_ACCOUNT, ORDERGATE_TOKEN if the gateway has tokens, and MODEL.
The OpenAI client reads OPENAI_API_KEY and OPENAI_BASE_URL.
"""

import os

from openai import OpenAI

import ordergate

with ordergate.Client(os.environ["ORDERGATE_URL"]) as gate:
    offered = gate.schema(supports=["targets", "exits", "cancel"])
    messages = [
        {"role": "system", "content": offered.prompt},
        {"role": "user", "content": f"Rebalance this portfolio.\n{gate.portfolio().text}"},
    ]
    completion = OpenAI().chat.completions.create(
        model=os.environ["MODEL"], messages=messages, response_format=offered.response_format
    )
    try:
        print(ordergate.to_json(gate.submit(completion, model=completion.model)))
    except ordergate.Refused as refused:
        raise SystemExit(f"nothing was traded: {refused}") from None
