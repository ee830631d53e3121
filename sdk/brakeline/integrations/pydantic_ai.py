"""pydantic-ai: a capability that guards an agent's model requests and tools."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic_ai import ApprovalRequired, CallDeferred, RunContext, ToolDefinition, ToolFailed, ToolReturn
from pydantic_ai.agent import AbstractAgent, WrapperAgent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    UserPromptPart,
    is_multi_modal_content,
)
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from brakeline._context import session_for
from brakeline._hooks import require
from brakeline.errors import Refused, Stopped, find_stop
from brakeline.integrations._model_call import ModelCall, Prompt, closing_text, summary
from brakeline.integrations._tool_call import ToolCall, shown
from brakeline.integrations.providers import guard_clients_of
from brakeline.session import Session
from brakeline.step import Step
from brakeline.wire import Usage

require("pydantic_ai", AbstractCapability, "get_wrapper_model", "wrap_tool_execute")
require("pydantic_ai", StreamedResponse, "_get_event_iterator", "_parts_manager")


@dataclass
class BrakelineCapability(AbstractCapability[Any]):
    """At a stop, an agent whose output is text ends with the answer. Any other raises `Stopped`."""

    def get_wrapper_model(self, model: Model) -> Model | None:
        return None if isinstance(model, _GuardedModel) else _GuardedModel(model)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        tool_call = _ToolCall(call.tool_name, call.args_as_dict(), _function_of(ctx, call.tool_name))
        return await tool_call.arun(partial(handler, args))


def guard(agent: Any) -> Any:
    if not isinstance(agent, AbstractAgent):
        raise TypeError(f"Brakeline guards a pydantic-ai Agent, not a {type(agent).__name__}.")
    return agent if isinstance(agent, _GuardedAgent) else _GuardedAgent(agent)


class _GuardedAgent(WrapperAgent[Any, Any]):
    def iter(self, *args: Any, capabilities: Any = None, **options: Any) -> Any:
        """Every way to run an agent comes through here."""
        present = [*(capabilities or ()), *self.effective_root_capability.capabilities]
        if not any(isinstance(each, BrakelineCapability) for each in present):
            capabilities = [*(capabilities or ()), BrakelineCapability()]
        return super().iter(*args, capabilities=capabilities, **options)


class _GuardedModel(WrapperModel):
    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        parameters = model_request_parameters
        if (session := session_for("A pydantic-ai agent")) is None:
            return await self.wrapped.request(messages, model_settings, parameters)
        try:
            call = await self._begin(session, messages, model_settings, parameters)
            with call.sending():
                response = await self.wrapped.request(*_amended(call, messages, model_settings), parameters)
        except Exception as error:
            return await _closing(session, _answerable_stop(error, messages, parameters))
        _hear(call, response)
        call.complete()
        return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        parameters = model_request_parameters
        open_stream = partial(self.wrapped.request_stream, model_request_parameters=parameters, run_context=run_context)
        async with AsyncExitStack() as stack:
            if (session := session_for("A pydantic-ai agent")) is None:
                yield await stack.enter_async_context(open_stream(messages, model_settings))
                return
            try:
                call = await self._begin(session, messages, model_settings, parameters)
                with call.sending():
                    stream = await stack.enter_async_context(open_stream(*_amended(call, messages, model_settings)))
                stack.callback(_end_stream, call, stream)
                vars(stream)["_get_event_iterator"] = partial(
                    _events, call, stream, stream._get_event_iterator, messages
                )
            except Exception as error:
                closing = await _closing(session, _answerable_stop(error, messages, parameters))
                stream = CompletedStreamedResponse(closing, model_request_parameters=parameters, replay_events=True)
            yield stream

    async def _begin(
        self,
        session: Session,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
    ) -> ModelCall:
        models = getattr(self.wrapped, "models", [self.wrapped])  # A FallbackModel has several.
        for model in models:
            guard_clients_of(model)
        tools = [*parameters.function_tools, *parameters.output_tools]
        prompt = Prompt(
            model=models[0].model_name,
            provider=models[0].system,
            content=lambda: {
                "instructions": getattr(messages[-1], "instructions", None),
                "messages": [[_content(part) for part in message.parts] for message in messages],
                "tools": [[tool.name, tool.description, tool.parameters_json_schema] for tool in tools],
            },
            max_output_tokens=(settings or {}).get("max_tokens") or (self.settings or {}).get("max_tokens"),
        )
        return await ModelCall.abegin(session, prompt)


def _answerable_stop(error: Exception, messages: list[ModelMessage], parameters: ModelRequestParameters) -> Stopped:
    """Raises whatever a closing message cannot stand in for."""
    if not (stopped := find_stop(error)):
        raise error
    # An output validator may ask for another answer, and a stopped session has no other.
    replies = [each for each in messages if each.kind == "response" and each.run_id == messages[-1].run_id]
    was_rejected = replies and "brakeline" in (replies[-1].metadata or {})
    if parameters.output_object or not parameters.allow_text_output or was_rejected:
        raise stopped
    return stopped


async def _closing(session: Session, stopped: Stopped) -> ModelResponse:
    text = closing_text(await session.aanswer(stopped), stopped)
    return ModelResponse([TextPart(text)], metadata=summary(stopped), finish_reason="stop")


async def _events(
    call: ModelCall, stream: StreamedResponse, provider_events: Any, messages: list[ModelMessage]
) -> AsyncIterator[Any]:
    """A stream that is killed ends with the answer. If it had begun to call tools, the next request gives that."""
    try:
        async with aclosing(provider_events()) as events:
            async for event in events:
                yield event
                call.step.raise_if_stopped()
    except Exception as error:
        _end_stream(call, stream)
        stopped, so_far = _answerable_stop(error, messages, stream.model_request_parameters), stream.get()
        if not so_far.tool_calls:
            closing = await _closing(call.step.session, stopped)
            stream.metadata = closing.metadata
            text = f"\n\n{closing.text}" if so_far.text else str(closing.text)
            for event in stream._parts_manager.handle_text_delta(vendor_part_id="brakeline", content=text):
                yield event


def _amended(
    call: ModelCall, messages: list[ModelMessage], settings: ModelSettings | None
) -> tuple[list[ModelMessage], ModelSettings | None]:
    if call.hint and isinstance(last := messages[-1], ModelRequest):
        messages = [*messages[:-1], replace(last, parts=[*last.parts, UserPromptPart(call.hint)])]
    if granted := call.step.max_output_tokens:
        settings = {**(settings or {}), "max_tokens": granted}
    return messages, settings


def _content(part: Any) -> Any:
    """A part without its ids and times, which would make every prompt look new."""
    return [part.tool_name, part.args] if hasattr(part, "args") else getattr(part, "content", None)


def _hear(call: ModelCall, response: ModelResponse) -> None:
    call.pieces = [str(content) for content in map(_content, response.parts) if content]
    if (used := response.usage).input_tokens or used.output_tokens:
        call.usage = Usage(
            input_tokens=used.input_tokens,
            cache_read_tokens=used.cache_read_tokens,
            cache_write_tokens=used.cache_write_tokens,
            cache_write_1h_tokens=used.cache_write_1h_tokens,
            output_tokens=used.output_tokens,
            reasoning_tokens=used.output_reasoning_tokens,
        )


def _end_stream(call: ModelCall, stream: StreamedResponse) -> None:
    if not call.step.settled:
        _hear(call, response := stream.get())
        if response.state == "complete":
            call.complete()
        else:
            call.cut()


class _ToolCall(ToolCall):
    postponements = (ApprovalRequired, CallDeferred)

    def settle(self, step: Step, result: Any) -> Any:
        value = result.return_value if isinstance(result, ToolReturn) else result
        has_media = any(map(is_multi_modal_content, value if isinstance(value, list) else [value]))
        amended = shown(step, value, changeable=not has_media)
        return replace(result, return_value=amended) if isinstance(result, ToolReturn) else amended

    def refuse(self, refusal: Refused) -> Any:
        raise ToolFailed(refusal.message) from None


def _function_of(ctx: RunContext[Any], name: str) -> Any:
    """The Python function behind a tool, if it has one. Its `call_func` is a method of its schema."""
    tool = ctx.tool_manager and (ctx.tool_manager.tools or {}).get(name)
    call = getattr(getattr(tool, "source_tool", tool), "call_func", None)
    return getattr(getattr(call, "__self__", None), "function", None)
