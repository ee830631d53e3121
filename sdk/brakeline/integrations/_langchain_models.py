"""Guards a LangChain chat model where it calls its provider, below LangChain's cache, retries and bindings."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, closing
from contextvars import ContextVar
from functools import cache
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableBinding
from langchain_core.tools import BaseTool

from brakeline._context import holding, session_for
from brakeline._hooks import require
from brakeline._usage import from_langchain
from brakeline.integrations._dialects import with_text
from brakeline.integrations._model_call import ModelCall, Prompt
from brakeline.integrations.providers import guard_clients_of

# What LangChain documents for the authors of chat models. Its callbacks can neither amend a call nor cut a stream.
require("langchain_core", BaseChatModel, "_generate", "_agenerate", "_stream", "_astream", "_get_ls_params")

_LIMIT_NAMES = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")

# Some models answer `_generate` by calling their own `_stream`, which is the same call.
_answering: ContextVar[object] = ContextVar("brakeline_answering", default=None)


def guard(model: Any) -> Any:
    if not isinstance(getattr(model, "bound", model), BaseChatModel):
        raise TypeError(
            f"Brakeline guards a chat model, not a {type(model).__name__}. Guard it before you build on it."
        )
    return guarded(model)


def guarded(model: Any) -> Any:
    """A guarded copy of a chat model, bound to tools or not. Anything else comes back as it is."""
    if isinstance(model, RunnableBinding):
        return model.model_copy(update={"bound": guarded(model.bound)})
    if not isinstance(model, BaseChatModel) or hasattr(model, "_brakeline_guarded"):
        return model
    guard_clients_of(model)
    copy = model.model_copy()
    object.__setattr__(copy, "__class__", _guarded_class(type(model)))
    return copy


def describe(model: Any, messages: Sequence[BaseMessage], settings: dict[str, Any]) -> Prompt:
    if isinstance(model, RunnableBinding):
        return describe(model.bound, messages, {**model.kwargs, **settings})
    is_chat_model = isinstance(model, BaseChatModel)
    traced = model._get_ls_params(**settings) if is_chat_model else {}
    limits = (settings.get(name) or getattr(model, name, None) for name in _LIMIT_NAMES if is_chat_model)
    return Prompt(
        model=traced.get("ls_model_name") or type(model).__name__,
        provider=traced.get("ls_provider"),
        content=lambda: {
            "messages": [[each.content, each.type == "ai" and _tool_calls(each)] for each in messages],
            "tools": [_tool_schema(tool) for tool in settings.get("tools") or ()],
        },
        max_output_tokens=next(filter(None, limits), None),
        can_clamp=is_chat_model and any(name in type(model).model_fields for name in _LIMIT_NAMES),
    )


def with_hint(messages: list[Any], hint: str | None) -> list[Any]:
    """The agent's own history is left as it is."""
    if not hint:
        return messages
    if messages and isinstance(last := messages[-1], HumanMessage | ToolMessage):
        return [*messages[:-1], last.model_copy(update={"content": with_text(last.content, hint)})]
    return [*messages, HumanMessage(hint)]


def hear(call: ModelCall, message: Any) -> None:
    """Takes in a reply, or a chunk of one. LangChain's chunks give usage as amounts to add up."""
    calls = [[each["name"], each["args"]] for each in getattr(message, "tool_call_chunks", ())] or _tool_calls(message)
    call.pieces += [str(piece) for piece in (message.text, *(part for each in calls for part in each)) if piece]
    if not (given := getattr(message, "usage_metadata", None)):
        return
    usage = from_langchain(given, message.response_metadata.get("service_tier"))
    if call.usage is None:
        call.usage = usage
        return
    for name in usage.__struct_fields__:
        if name.endswith("_tokens"):
            setattr(call.usage, name, getattr(call.usage, name) + getattr(usage, name))


def _tool_calls(message: Any) -> list[list[Any]]:
    return [[call["name"], call["args"]] for call in getattr(message, "tool_calls", ())]


def _tool_schema(tool: Any) -> Any:
    return [tool.name, tool.description, tool.args] if isinstance(tool, BaseTool) else tool


class _Attempt:
    """One call of one of the model's own four methods."""

    def __init__(self, model: Any, method: Any, messages: list[BaseMessage], options: dict[str, Any]) -> None:
        self._model, self._method, self._messages, self._options = model, method, messages, options
        self.session = None if _answering.get() is model else session_for(type(model).__name__)

    def begin(self) -> ModelCall:
        assert self.session
        return self._apply(ModelCall.begin(self.session, self._prompt()))

    async def abegin(self) -> ModelCall:
        assert self.session
        return self._apply(await ModelCall.abegin(self.session, self._prompt()))

    def send(self) -> Any:
        return self._method(self._model, self._messages, **self._options)

    def inside(self) -> Any:
        return holding(_answering, self._model)

    def _prompt(self) -> Prompt:
        settings = {name: value for name, value in self._options.items() if name != "run_manager"}
        return describe(self._model, self._messages, settings)

    def _apply(self, call: ModelCall) -> ModelCall:
        self._messages = with_hint(self._messages, call.hint)
        if granted := call.step.max_output_tokens:
            fields = type(self._model).model_fields
            self._model = self._model.model_copy(update={name: granted for name in _LIMIT_NAMES if name in fields})
            self._options |= {name: granted for name in _LIMIT_NAMES if name in self._options}
        return call


def _generate(attempt: _Attempt) -> Any:
    call = attempt.begin()
    with call.sending(), attempt.inside():
        return _complete(call, attempt.send())


async def _agenerate(attempt: _Attempt) -> Any:
    call = await attempt.abegin()
    with call.sending(), attempt.inside():
        return _complete(call, await attempt.send())


def _complete(call: ModelCall, result: Any) -> Any:
    for generation in result.generations[:1]:
        hear(call, generation.message)
    call.complete()
    return result


def _stream(attempt: _Attempt) -> Iterator[Any]:
    call = attempt.begin()
    with call.streaming(), closing(attempt.send()) as chunks:
        while True:
            with call.sending(), attempt.inside():
                call.step.raise_if_stopped()
                if (chunk := next(chunks, None)) is None:
                    return
            hear(call, chunk.message)
            yield chunk


async def _astream(attempt: _Attempt) -> AsyncIterator[Any]:
    call = await attempt.abegin()
    with call.streaming():
        async with aclosing(attempt.send()) as chunks:
            while True:
                with call.sending(), attempt.inside():
                    call.step.raise_if_stopped()
                    if (chunk := await anext(chunks, None)) is None:
                        return
                hear(call, chunk.message)
                yield chunk


@cache
def _guarded_class(kind: type[BaseChatModel]) -> type[BaseChatModel]:
    """LangChain tells what a model can do by which methods its class defines, so only those are overridden."""

    def override(guard: Any) -> Any:
        method = getattr(kind, guard.__name__)

        def guarded_method(self: Any, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> Any:
            given = {name: value for name, value in (("stop", stop), ("run_manager", run_manager)) if value}
            attempt = _Attempt(self, method, messages, given | options)
            return guard(attempt) if attempt.session else attempt.send()

        return guarded_method

    methods = {
        guard.__name__: override(guard)
        for guard in (_generate, _agenerate, _stream, _astream)
        if getattr(kind, guard.__name__) is not getattr(BaseChatModel, guard.__name__)
    }
    # A model's own event protocol would go around these methods. Without it, LangChain builds the events from them.
    hidden = {f"{name}_chat_model_events": property(lambda _: None) for name in methods if "stream" in name}
    namespace = {"__module__": kind.__module__, "_brakeline_guarded": property(lambda _: True)}
    return type(kind.__name__, (kind,), namespace | hidden | methods)
