"""Finds the tool calls in a message log: OpenAI's Chat Completions or Responses, or Anthropic's Messages."""

import json
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from agents.replay.runs import RunStep

_CALLS = frozenset(("function_call", "custom_tool_call", "tool_use", "server_tool_use", "mcp_tool_use"))
_RESULTS = ("_call_output", "tool_result")


class _Function(Struct):
    name: str
    arguments: Any = None
    input: Any = None


class _ChatCall(Struct):
    id: str | None = None
    function: _Function | None = None
    custom: _Function | None = None


class Message(Struct):
    """A message, a Responses item or a content block. The three share most of their fields."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"] | None = None
    type: str = ""
    id: str | None = None
    name: str | None = None
    content: Any = None
    tool_calls: list[_ChatCall] | None = None
    function_call: _Function | None = None
    tool_call_id: str | None = None
    call_id: str | None = None
    tool_use_id: str | None = None
    arguments: Any = None
    input: Any = None
    output: Any = None
    is_error: bool | None = None


class Transcript:
    """Collects a step for each tool call. A user's message starts a turn, unless it only carries tool results."""

    def __init__(self) -> None:
        self.steps: list[RunStep] = []
        self._turn = 0
        self._unanswered: dict[str | None, list[RunStep]] = {}
        self._in_batch = False

    def add(self, message: Message, blocks: list[Message]) -> None:
        """Raises ValueError for a message that makes no sense."""
        if message.role in ("tool", "function"):
            self._answer(message.tool_call_id, message.content, message.is_error)
            return
        if message.role is None and not message.type:
            raise ValueError("expected a message, with a `role` or a `type`")
        if message.role == "user" and not any(block.type.endswith(_RESULTS) for block in blocks):
            self._turn += 1
            self._in_batch = False
        for part in (message, *blocks):
            if part.type in _CALLS:
                self._call(part.call_id or part.id, _Function(part.name or "", part.arguments, part.input))
            elif part.type.endswith(_RESULTS):
                result = part.content if part.output is None else part.output
                self._answer(part.call_id or part.tool_use_id, result, part.is_error)
        for call in message.tool_calls or ():
            self._call(call.id, call.function or call.custom)
        if message.function_call:
            self._call(None, message.function_call)

    def _call(self, call_id: str | None, function: _Function | None) -> None:
        if not function or not function.name:
            raise ValueError("a tool call has no name")
        args = function.input if function.arguments is None else function.arguments
        if isinstance(function.arguments, str):
            # Models do write broken JSON; it is then compared as text.
            with suppress(ValueError, RecursionError):
                args = json.loads(args)
        step = RunStep(tool=function.name, turn=self._turn, args=args, id=call_id, parallel=self._in_batch)
        self.steps.append(step)
        self._unanswered.setdefault(call_id, []).append(step)
        self._in_batch = True

    def _answer(self, call_id: str | None, content: Any, error: bool | None) -> None:
        self._in_batch = False
        if waiting := self._unanswered.get(call_id):
            step = waiting.pop()
            step.result, step.error = _text_of(content), bool(error)


def _text_of(content: Any) -> Any:
    """Text blocks are joined. Anything else, such as an image, is compared as it stands."""
    if isinstance(content, list) and all(
        isinstance(block, dict) and "text" in block and "type" in block for block in content
    ):
        return "\n".join(str(block["text"]) for block in content)
    return content
