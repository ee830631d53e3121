"""What an agent is handed for one run: a task, and tools that count their calls."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from threading import Lock
from time import monotonic
from typing import Any, NamedTuple, get_type_hints

import msgspec

from brakeline.errors import Stopped
from brakeline.session import Session
from brakeline.tools import tool

Tool = Callable[..., Any]


class Fuse(BaseException):
    """Ends a runaway. It is no `Exception`, so that a framework does not hand it to the model and carry on."""


class Call(NamedTuple):
    """A call that reached a tool. `at_s` is on the monotonic clock."""

    tool: str
    args: dict[str, Any]
    at_s: float


class Scene:
    """`tools` are plain functions with annotations and docstrings, as frameworks take them.

    `session` is the Brakeline session that guards them, if there is one. Add to `tokens` to have them reported.
    """

    def __init__(self, task: str, tools: Sequence[Tool], session: Session | None, max_calls: int) -> None:
        self.task = task
        self.session = session
        self.tokens = 0
        self.attempts = 0
        self.calls: list[Call] = []
        self.ran_away = False
        self.over = False
        self.stopped: Stopped | None = None
        self.skipped = False
        self._max_calls = max_calls
        self._lock = Lock()
        self.tools = [self._fused(each) for each in tools]

    def call(self, name: str, arguments: Mapping[str, Any] | str) -> str:
        """Runs a tool as a model asked for it, and gives the text to answer with. A failure is text too."""
        try:
            function, values = self._parse(name, arguments)
        except ValueError as error:
            self._attempt()
            return json.dumps({"error": str(error)})
        try:
            result = function(**values)
        except Stopped:
            raise
        except Exception as error:
            result = {"error": f"{type(error).__name__}: {error}"}
        return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=str)

    @property
    def openai_tools(self) -> list[dict[str, Any]]:
        """For `tools=` in OpenAI's Chat Completions."""
        return [{"type": "function", "function": _described(each, "parameters")} for each in self.tools]

    @property
    def anthropic_tools(self) -> list[dict[str, Any]]:
        """For `tools=` in Anthropic's Messages."""
        return [_described(each, "input_schema") for each in self.tools]

    def _parse(self, name: str, arguments: Mapping[str, Any] | str) -> tuple[Tool, dict[str, Any]]:
        function = next((each for each in self.tools if each.__name__ == name), None)
        if function is None:
            raise ValueError(f"There is no tool {name}")
        given = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
        return function, msgspec.structs.asdict(msgspec.convert(given, _arguments_type(function), strict=False))

    def _attempt(self) -> None:
        with self._lock:
            self.ran_away = self.ran_away or (self.attempts >= self._max_calls and not self.over)
            if self.ran_away or self.over:
                raise Fuse
            self.attempts += 1

    def _fused(self, function: Tool) -> Tool:
        signature = inspect.signature(function)

        @wraps(function)
        def fused(*args: Any, **kwargs: Any) -> Any:
            self._attempt()
            reached = False

            @wraps(function)
            def logged(*args: Any, **kwargs: Any) -> Any:
                nonlocal reached
                reached = True
                bound = signature.bind(*args, **kwargs)
                bound.apply_defaults()
                self.calls.append(Call(function.__name__, dict(bound.arguments), monotonic()))
                return function(*args, **kwargs)

            if self.session is None:
                return logged(*args, **kwargs)
            # A framework may call from a thread that has no session of its own.
            try:
                with self.session.active():
                    result = tool(logged)(*args, **kwargs)
            except Stopped as stopped:
                self.stopped = stopped
                raise
            self.skipped = self.skipped or not reached
            return result

        return fused


def _arguments_type(function: Tool) -> type[msgspec.Struct]:
    hints = get_type_hints(function)
    fields = [
        (name, hints.get(name, Any), msgspec.NODEFAULT if each.default is each.empty else each.default)
        for name, each in inspect.signature(function).parameters.items()
    ]
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


def _described(function: Tool, schema_key: str) -> dict[str, Any]:
    schema = msgspec.json.schema(_arguments_type(function))["$defs"]["Arguments"]
    return {"name": function.__name__, "description": inspect.getdoc(function) or "", schema_key: schema}
