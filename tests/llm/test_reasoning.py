"""A bot's whole conversation with a thinking model, through the real OpenAI client and a real gateway."""

import json

import openai
import pytest

from tests.harness import CONFIG, Gateway, buy, sell
from tests.llm.providers import DeepSeek, Gemini, OpenRouter
from tests.llm.scripted import calls, proposes, says

GOOD, BAD = buy("SPY", pct=15), sell("GLD", pct=0)
ASK = {"role": "user", "content": "Rebalance."}
TOOLS = [{"type": "function", "function": {"name": it, "parameters": {}}} for it in ("get_news", "submit_actions")]
NEWS = ("get_news", {"about": "gold"})
WORDS = "Gold looks weak, 黄金."
DRAFT = f"Perhaps {json.dumps([sell('TLT', pct=100)])}? No, 黄金."
PROVIDERS = pytest.mark.parametrize("provider", [DeepSeek, OpenRouter, Gemini])


@pytest.fixture(scope="module")
def chat(model, tmp_path_factory):
    config = f'order_tools = ["place_order"]\n{CONFIG}{model.config()}'
    with Gateway(tmp_path_factory.mktemp("reasoning"), config) as gateway:
        yield openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="any").chat.completions


def submits(*actions):
    return "submit_actions", {"actions": actions}


def turn(chat, messages, how="plain"):
    """Asks, and appends the reply and a result for each of its calls, as an agent does."""
    request = {"model": "thinker", "messages": messages, "tools": TOOLS}
    if how == "plain":
        message = chat.create(**request).choices[0].message
    else:
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in chat.create(**request, stream=True):
            state.handle_chunk(chunk)
        message = state.get_final_completion().choices[0].message
    messages += [
        message,
        *({"role": "tool", "tool_call_id": it.id, "content": "ok"} for it in message.tool_calls or ()),
    ]
    return message


def arguments(message):
    return [json.loads(it.function.arguments) for it in message.tool_calls]


@PROVIDERS
@pytest.mark.parametrize("thought", [WORDS, DRAFT], ids=["words", "draft"])
@pytest.mark.parametrize("how", ["plain", "streamed"])
def test_a_conversation_with_a_repair_goes_on_and_shows_no_draft(chat, model, provider, thought, how):
    script = calls(NEWS), calls(submits(BAD, GOOD)), says("Done."), calls(submits(GOOD))
    model.script(*script, repair=calls(submits(sell("GLD", pct=25))), provider=provider(thought))
    messages = [ASK]
    news, orders, summary = (turn(chat, messages, how) for _ in range(3))
    messages.append(ASK)
    again = turn(chat, messages, how)
    assert arguments(orders) == [{"actions": [sell("GLD", pct=25), GOOD]}]
    assert (arguments(news), summary.content, arguments(again)) == ([NEWS[1]], "Done.", [{"actions": [GOOD]}])
    assert "TLT" not in "".join(it.to_json() for it in (news, orders, summary, again))


@PROVIDERS
@pytest.mark.parametrize("how", ["plain", "streamed"])
def test_the_next_turn_is_taken_after_the_signed_call_was_removed(chat, model, provider, how):
    script = calls(("place_order", BAD), NEWS, ("place_order", GOOD)), says("Done.")
    model.script(*script, repair=calls(submits()), provider=provider(WORDS))
    messages = [ASK]
    first = turn(chat, messages, how)
    assert arguments(first) == [NEWS[1], GOOD]
    assert len({it.id for it in first.tool_calls}) == 2
    assert turn(chat, messages, how).content == "Done."


@PROVIDERS
def test_an_unreadable_reply_is_asked_for_again(chat, model, provider):
    model.script(calls(("submit_actions", "{]")), calls(submits(GOOD)), provider=provider(WORDS))
    assert arguments(turn(chat, [ASK])) == [{"actions": [GOOD]}]


@PROVIDERS
def test_a_bot_that_drops_the_reasoning_is_told_what_the_provider_said(chat, model, provider):
    model.script(calls(NEWS), provider=provider(WORDS))
    turn(chat, messages := [ASK])
    bare = [it.model_dump(include={"id", "type", "function"}) for it in messages[1].tool_calls]
    messages[1] = {"role": "assistant", "tool_calls": bare}
    with pytest.raises(openai.InternalServerError, match=r"HTTP 400: .*(reasoning|thought_signature)"):
        turn(chat, messages)


def test_reasoning_in_words_is_readable_and_only_where_there_are_tools(chat, model):
    model.script(calls(NEWS), proposes(GOOD), provider=DeepSeek(WORDS))
    assert turn(chat, [ASK]).reasoning_content == f"{WORDS} (0)"
    assert "Gold" not in chat.create(model="thinker", messages=[ASK]).to_json()


def test_encoded_reasoning_that_was_cut_is_refused_before_any_call(chat, model):
    model.script(calls(NEWS), provider=DeepSeek(DRAFT))
    turn(chat, messages := [ASK])
    messages[1] = messages[1].to_dict() | {"reasoning_content": messages[1].reasoning_content[:-1]}
    with pytest.raises(openai.BadRequestError, match=r"messages\[1\].*send it back unchanged"):
        turn(chat, messages)
    assert len(model.requests) == 1


@pytest.mark.parametrize("odd", ["half \ud83d {", 7, [7, None, {"text": 7, "id": []}], {"text": DRAFT}])
def test_odd_reasoning_loses_no_order(chat, model, odd):
    made = json.loads(calls(("place_order", BAD), ("place_order", GOOD)).body)["choices"][0]["message"]["tool_calls"]
    first = says(None, "tool_calls", tool_calls=made, reasoning_content=odd, reasoning_details=odd)
    model.script(first, repair=calls(submits()))
    message = turn(chat, [ASK])
    assert arguments(message) == [GOOD] and "TLT" not in message.to_json()
