"""Finds every decision that a response states, and accepts it only if there is exactly one."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from contracts.actions import ContractRules
from contracts.findings import Finding, finding
from contracts.reading import MAX_ACTIONS, Garbled, Layout, Reading, Repeated
from gateway.reading import _shapes as shapes
from gateway.reading import _surroundings as surroundings
from gateway.reading import _vocabulary as vocabulary
from gateway.reading._calls import Call, action_of, arguments_in, as_call, flat_call, tool_named_in
from gateway.reading._envelopes import Answer, Envelope, open_envelope, refuse_cut_off
from gateway.reading._prose import scan
from gateway.reading._qualifiers import refuse_qualifiers
from gateway.reading._refusal import Budget, Refusal, ambiguous, malformed

_MAX_TEXTS_IN_TEXTS = 6
_STEPS_A_TEXT = 12
_STEPS_A_VALUE = 4
_ARRAY, _MAP, _OBJECTS = Layout("array", None), Layout("map", None), Layout("objects", None)


class _Decision(NamedTuple):
    items: list[Any]
    commentary: dict[str, Any] | None = None
    bare: bool = False
    """Whether the actions had no array or object around them."""
    wrapped: bool = False
    """Whether they stood under the actions key."""
    called: bool = False
    """Whether they were the arguments of a tool call."""
    layout: Layout = Layout()


class Reader:
    """Reads one response. Each private method gives the decisions in a part of it, or raises a `Refusal`."""

    def __init__(self, rules: ContractRules, budget: Budget, notes: Iterable[Finding] = ()) -> None:
        self._rules = rules
        self._keys = vocabulary.vocabulary_of(rules)
        self._budget = budget
        self._notes = list(notes)
        self._text_depth = 0
        self._saw_possible_decision = False
        self._other_objects: list[dict[str, Any]] = []
        self._why_none = "no JSON in it holds actions"

    def read_text(self, text: str) -> Reading:
        if not text.strip():
            raise Refusal(finding("empty_response"))
        return self._reading(self._text(text))

    def read_value(self, value: Any) -> Reading:
        return self._reading(self._value(value))

    def _reading(self, decisions: list[_Decision]) -> Reading:
        decision = self._only(decisions)
        if decision is None:
            raise Refusal(finding("no_decision", detail=self._why_none))
        if self._saw_possible_decision:
            raise ambiguous("another value beside the decision could be one too")
        if len(decision.items) > MAX_ACTIONS:
            raise Refusal(finding("too_many_actions", limit=MAX_ACTIONS))
        for other in (*self._other_objects, *decision.items):
            if isinstance(other, dict) and not self._keys.ticker_keys(other) and not self._keys.has_action_word(other):
                refuse_qualifiers(other, self._rules, self._budget, beside=False)
        return Reading(decision.items, tuple(dict.fromkeys(self._notes)), decision.commentary or None, decision.layout)

    def _only(self, decisions: list[_Decision]) -> _Decision | None:
        called = [decision for decision in decisions if decision.called and decision.bare]
        if len(called) > 1:
            batch = _Decision([item for decision in called for item in decision.items], layout=called[0].layout)
            decisions = [batch, *(decision for decision in decisions if not (decision.called and decision.bare))]
        if len(decisions) > 1:
            if not all(shapes.same(decisions[0].items, other.items) for other in decisions[1:]):
                raise ambiguous("it states different decisions outside its reasoning")
            self._note("read identical repeats of the decision as one")
        return decisions[0] if decisions else None

    def _text(self, text: str) -> list[_Decision]:
        if self._text_depth == _MAX_TEXTS_IN_TEXTS:
            raise malformed("it is encoded as a string too many times over")
        self._budget.spend(_STEPS_A_TEXT + len(text) // 256)
        scanned = scan(text, self._budget)
        self._text_depth += 1
        runs = surroundings.runs(scanned, self._rules, self._budget)
        decisions = [decision for run in runs for decision in self._run(run)]
        self._text_depth -= 1
        if not decisions:
            if scanned.had_reasoning:
                self._why_none = "no JSON outside its reasoning holds actions"
            return []
        prose = "".join([*(piece.before for piece in scanned.pieces), scanned.after])
        if scanned.had_reasoning:
            self._note("left out the model's reasoning")
        if prose.strip():
            surroundings.require_finished(scanned, prose, open_ended=decisions[-1].bare)
            for setting in surroundings.settings_in(prose):
                self._check_qualifiers(setting)
            if prose.strip(" \t\r\n,…"):
                self._note("took the decision out of the text around it")
        return decisions

    def _run(self, run: surroundings.Run) -> list[_Decision]:
        if run.tool is not None and not self._carries_orders(run.tool):
            return []
        if run.values == [[]] and not run.is_framed():
            # In a sentence it is data, as in "Open orders: []". On a line of its own it might be the answer.
            self._saw_possible_decision |= run.could_be_the_answer()
            return []
        if run.tool is not None and vocabulary.is_action_tool(run.tool, self._rules):
            decisions = self._call(Call(run.tool, run.sole_argument(self._budget)))
        else:
            decisions = self._values(run.values)
        if not decisions:
            return []
        if run.is_aside:
            self._saw_possible_decision = True
            self._why_none = "its actions stand in an example or a comment"
            return []
        if not all(decision.wrapped or decision.called for decision in decisions):
            run.require_whole()
        self._notes += (finding("syntax_repaired", detail=repair) for repair in sorted(run.repairs))
        return decisions if run.tool is None else [decision._replace(called=True) for decision in decisions]

    def _values(self, values: list[Any]) -> list[_Decision]:
        """Neighbouring values: bare actions among them form one batch, and other objects are commentary."""
        if len(values) == 1:
            return self._value(values[0])
        self._budget.spend(_STEPS_A_VALUE * len(values))
        has_actions = any(map(self._is_bare_action, values))
        items, decisions, others = [], [], []
        for value in values:
            if has_actions and (self._is_bare_action(value) or shapes.is_broken_action(value, self._keys)):
                items.append(value)
            elif found := self._value(value):
                decisions += found
            elif isinstance(value, dict):
                others.append(value)
        if items:
            self._note("read a run of objects as the actions")
            decisions.append(_Decision(items, bare=True, layout=_OBJECTS))
        for other in others if decisions else ():
            self._check_qualifiers(other)
        return decisions

    def _value(self, value: Any) -> list[_Decision]:
        self._budget.spend(_STEPS_A_VALUE + (len(value) if isinstance(value, dict) else 0))
        if isinstance(value, dict):
            return self._object(value)
        if isinstance(value, list):
            return self._array(value)
        if isinstance(value, str):
            return self._noted(self._text(value), "read the decision from inside a JSON string")
        if isinstance(value, Garbled) and self._keys.mentions_decision(value.text):
            raise malformed(f"an object has something in it that is not a key with a value: {value.text[:80]!r}")
        return []

    def _array(self, values: list[Any]) -> list[_Decision]:
        objects = [value for value in values if isinstance(value, dict)]
        self._budget.spend(_STEPS_A_VALUE * len(objects))
        if values and not any(map(self._is_bare_action, objects)):
            inner = [value for value in values if isinstance(value, dict | Garbled)]
            self._look_inside([value for value in values if isinstance(value, list)])
            return self._noted(self._values(inner), "took the decision out of an array") if inner else []
        for other in objects:
            if self._keys.actions_keys(other):
                raise ambiguous("an array holds both actions and a whole decision")
            if not self._keys.is_action(other) and not self._keys.ticker_keys(other):
                self._check_qualifiers(other)
        return self._noted([_Decision(values, layout=_ARRAY)], "read a bare array as the actions")

    def _object(self, value: dict[str, Any]) -> list[_Decision]:
        keys = self._keys.actions_keys(value)
        is_action = self._keys.is_action(value)
        if not keys and not is_action and (envelope := open_envelope(value, self._budget)) is not None:
            return self._envelope(envelope)
        if not keys and (call := as_call(value)) is not None:
            if decisions := self._call(call):
                refuse_cut_off(value)
                self._check_qualifiers(value)
            return decisions
        if (tool := tool_named_in(value)) is not None and not self._carries_orders(tool):
            return []
        if tool is not None and vocabulary.is_action_tool(tool, self._rules):
            return self._call(flat_call(tool, value))
        if keys:
            return self._under_actions_key(value, keys)
        if is_action:
            return self._noted([_Decision([value], bare=True, layout=_OBJECTS)], "read a bare object as one action")
        if shapes.is_ticker_map(value, self._keys):
            return self._ticker_map(value, announced=False)
        self._look_inside(value)
        self._other_objects.append(value)
        return []

    def _under_actions_key(self, value: dict[str, Any], keys: list[str]) -> list[_Decision]:
        beside = {key: given for key, given in value.items() if key not in keys}
        refuse_cut_off(beside)
        self._check_qualifiers(beside)
        if self._keys.has_action_word(beside) and self._keys.ticker_keys(beside):
            raise ambiguous("one object is both an action and a list of actions")
        for key, given in beside.items():
            if isinstance(given, Garbled):
                self._notes.append(finding("syntax_repaired", detail=f"kept the unreadable {key[:40]!r} as text"))
        decisions = []
        for key in keys:
            if key != vocabulary.ACTIONS_KEY:
                self._notes.append(finding("key_repaired", given=repr(key), key=vocabulary.ACTIONS_KEY))
            for given in value[key].values if isinstance(value[key], Repeated) else (value[key],):
                found = self._only(self._empty_map(key, given) or self._announced(given))
                decisions.append(found and found._replace(layout=Layout(found.layout.form, key)))
        stated = [decision for decision in decisions if decision is not None]
        if not stated:
            raise Refusal(finding("no_decision", detail=f"{vocabulary.ACTIONS_KEY} is not a list of actions"))
        if len(stated) < len(decisions):
            raise ambiguous(f"{vocabulary.ACTIONS_KEY} is given more than once")
        if shapes.revises(beside, stated[0].items, self._keys, self._budget):
            raise ambiguous(f"a key beside {vocabulary.ACTIONS_KEY} revises them")
        return [
            _Decision(it.items, {**(it.commentary or {}), **beside}, wrapped=True, layout=it.layout) for it in stated
        ]

    def _empty_map(self, key: str, value: Any) -> list[_Decision]:
        """How a bot whose dialect keys its actions by ticker says that there are none."""
        is_empty = value == {} and self._rules.dialect and key == self._rules.dialect.actions_key
        found = [_Decision([], layout=_MAP)] if is_empty else []
        return self._noted(found, "read a map keyed by ticker as the actions")

    def _announced(self, value: Any) -> list[_Decision]:
        """The value of the actions key, which need not prove that it holds actions."""
        if isinstance(value, list):
            return [_Decision(value)]
        if isinstance(value, dict) and not self._keys.actions_keys(value) and not self._keys.is_action(value):
            if self._keys.ticker_keys(value):
                return self._noted([_Decision([value], layout=_OBJECTS)], "read a bare object as one action")
            return self._ticker_map(value, announced=True)
        return self._value(value)

    def _ticker_map(self, value: dict[str, Any], *, announced: bool) -> list[_Decision]:
        self._budget.spend(_STEPS_A_VALUE * len(value))
        items, beside = shapes.split_ticker_map(value, self._keys, announced=announced)
        self._check_qualifiers({key: given for key, given in value.items() if not self._keys.is_action(given)})
        self._look_inside(beside)
        found = [_Decision(items, beside, layout=_MAP)] if items else []
        return self._noted(found, "read a map keyed by ticker as the actions")

    def _envelope(self, envelope: Envelope) -> list[_Decision]:
        self._why_none = f"no text or tool call in the {envelope.name} reply holds actions"
        choices = [self._answer(answer) for answer in envelope.answers]
        stated = [choice._replace(called=False) for choice in choices if choice is not None]
        if stated and len(stated) < len(choices):
            raise ambiguous("some of its choices hold a decision and others do not")
        return self._noted(stated, f"took the decision out of the {envelope.name} reply")

    def _answer(self, answer: Answer) -> _Decision | None:
        written = self._only([decision for text in answer.texts for decision in self._text(text)])
        called = self._only([decision for call in answer.calls for decision in self._call(call)])
        return self._only([decision._replace(called=False) for decision in (called, written) if decision is not None])

    def _call(self, call: Call) -> list[_Decision]:
        if not self._carries_orders(call.name):
            return []
        arguments = call.arguments
        if vocabulary.is_action_tool(call.name, self._rules):
            fields, repairs = arguments_in(call, self._budget)
            self._notes += (finding("syntax_repaired", detail=repair) for repair in sorted(repairs))
            action = _Decision([action_of(call.name, fields)], bare=True, called=True)
            return self._noted([action], f"read a call to {call.name} as one action")
        decision = self._only(self._text(arguments) if isinstance(arguments, str) else self._value(arguments))
        if decision is None:
            raise Refusal(finding("no_decision", detail=f"a call to {call.name} holds no actions"))
        return self._noted([decision._replace(called=True)], f"read the arguments of {call.name}")

    def _carries_orders(self, tool: str) -> bool:
        if vocabulary.is_order_tool(tool, self._rules):
            return True
        self._why_none = f"it calls {tool[:80]!r}, which is not listed under order_tools"
        return False

    def _is_bare_action(self, value: Any) -> bool:
        if not self._keys.is_action(value):
            return False
        self._budget.spend(len(value) // 4)
        return not self._keys.actions_keys(value) and tool_named_in(value) is None and as_call(value) is None

    def _look_inside(self, value: Any) -> None:
        """Under an unknown key, actions may be the plan, an example or a rejected idea."""
        if shapes.hides_decision(value, self._keys, self._budget):
            self._saw_possible_decision = True
            self._why_none = f"its actions are nested under a key other than {vocabulary.ACTIONS_KEY}"

    def _check_qualifiers(self, beside: dict[str, Any]) -> None:
        refuse_qualifiers(beside, self._rules, self._budget)

    def _noted(self, decisions: list[_Decision], detail: str) -> list[_Decision]:
        if decisions:
            self._note(detail)
        return decisions

    def _note(self, detail: str) -> None:
        self._notes.append(finding("decision_extracted", detail=detail))
