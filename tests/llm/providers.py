"""What each provider attaches to a reply, and the next turns that it refuses, as its guide to reasoning describes."""

import json

from tests.llm.scripted import Answer, fails


class Provider:
    """Stands between a script and the wire. It remembers what it issued, since the real one can tell a forgery."""

    def __init__(self, thought):
        self.thought = thought
        self.issued = []

    def serve(self, request, answer):
        if refusal := self.refusal(request.body):
            return refusal
        reply = json.loads(answer.body)
        self.attach(reply["choices"][0]["message"])
        return answer.but(body=json.dumps(reply).encode())

    def issue(self, value):
        self.issued.append(value)
        return value


def open_calls(body):
    """The assistant's messages with calls since the user last spoke."""
    messages = body["messages"]
    start = max(at for at, it in enumerate(messages) if it["role"] == "user")
    return [it for it in messages[start:] if it.get("tool_calls")]


class DeepSeek(Provider):
    """With tools in play, every assistant message must come back with its reasoning, whether or not it made a call."""

    def attach(self, message):
        message["reasoning_content"] = self.issue(f"{self.thought} ({len(self.issued)})")

    def refusal(self, body):
        said = [it for it in body["messages"] if it["role"] == "assistant"]
        uses_tools = body.get("tools") or any(it.get("tool_calls") for it in said)
        if uses_tools and any(it.get("reasoning_content") not in self.issued for it in said):
            return fails(400, message="reasoning_content must be passed back")
        return None


class OpenRouter(Provider):
    """The blocks come back whole and in order. An encrypted one belongs to the call whose id it has."""

    def attach(self, message):
        blocks = [
            {"type": "reasoning.summary", "summary": self.thought, "index": 0},
            {"type": "reasoning.text", "text": self.thought, "signature": f"signed-{len(self.issued)}", "index": 1},
        ]
        for call in message.get("tool_calls", [])[:1]:
            blocks.append({"type": "reasoning.encrypted", "data": "c2VjcmV0", "id": call["id"], "index": 2})
        message |= {"reasoning": self.thought, "reasoning_details": self.issue(blocks)}

    def refusal(self, body):
        for message in open_calls(body):
            blocks = message.get("reasoning_details")
            if blocks not in self.issued or blocks[-1]["id"] != message["tool_calls"][0]["id"]:
                return openrouter_error(400, "Provider returned error", raw="reasoning details must be preserved")
        return None


class Gemini(Provider):
    """Of parallel calls only the first is signed, and the first of each step in this turn must be."""

    def attach(self, message):
        signed = message["tool_calls"][0] if message.get("tool_calls") else message
        signed["extra_content"] = self.issue({"google": {"thought_signature": f"signed-{len(self.issued)}"}})

    def refusal(self, body):
        if any(it["tool_calls"][0].get("extra_content") not in self.issued for it in open_calls(body)):
            return gemini_error(400, "INVALID_ARGUMENT", "Function call is missing a thought_signature")
        return None


def gemini_error(code, status, message):
    return Answer(json.dumps([{"error": {"code": code, "message": message, "status": status}}]).encode(), code)


def openrouter_error(code, message, **metadata):
    return Answer(json.dumps({"error": {"code": code, "message": message, "metadata": metadata}}).encode(), code)
