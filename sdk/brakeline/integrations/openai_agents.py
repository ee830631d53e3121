"""OpenAI's Agents SDK: a `Runner` that guards the models and tools of every agent that a run reaches."""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import cache, partial, wraps
from importlib import import_module
from inspect import signature
from typing import Any

from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseOutputMessage,
    ResponseOutputText,
    ResponseTextDeltaEvent,
)

from brakeline._context import session_for
from brakeline._hooks import require
from brakeline._usage import from_provider
from brakeline.errors import Refused, find_stop
from brakeline.integrations._model_call import ModelCall, Prompt, closing_text
from brakeline.integrations._tool_call import ToolCall, shown
from brakeline.integrations.providers import guard_clients_of
from brakeline.session import Session
from brakeline.step import Step

# Imported by name because, to a type checker in Brakeline's repository, `agents` is the server's package.
agents: Any = import_module("agents")
require("agents", agents.Agent, "get_all_tools")
require("agents", agents.Model, "get_response", "stream_response")
require("agents", agents.FunctionTool, "_agent_instance", "output_json_schema")
require("agents", agents.tool, "_DEFAULT_FAILURE_HANDLED_ATTR")

_MARK = "_brakeline_guarded"
_REQUEST = signature(partial(agents.Model.get_response, None))
# The SDK's own placeholder, which it leaves out when it sends an item back to the provider.
_NO_ID = import_module("agents.models.fake_id").FAKE_RESPONSES_ID


def guard(runner: Any) -> Any:
    if not (isinstance(runner, type) and issubclass(runner, agents.Runner)):
        raise TypeError("With the Agents SDK, guard the runner: `runner = brakeline.guard(Runner)`.")
    return runner if hasattr(runner, _MARK) else _guarded_runner(runner)


@cache
def _guarded_runner(runner: type) -> type:
    def guarded(method: Any) -> Any:
        @wraps(method)
        def run(starting_agent: Any, *args: Any, run_config: Any = None, **options: Any) -> Any:
            return method(_guard_agent(starting_agent), *args, run_config=_guarded_config(run_config), **options)

        return staticmethod(run)

    methods = {name: guarded(getattr(runner, name)) for name in ("run", "run_sync", "run_streamed")}
    return type(runner.__name__, (runner,), {_MARK: True, **methods})


def _first_time(target: Any) -> bool:
    """Agents, models and tools are changed in place, since the SDK goes by their identity and their classes."""
    if vars(target).get(_MARK) == id(target):
        return False
    vars(target)[_MARK] = id(target)
    return True


def _guarded_config(config: Any) -> Any:
    config = agents.RunConfig(**config) if isinstance(config, dict) else config or agents.RunConfig()
    _guard_model(config.model)
    if _first_time(provider := config.model_provider):
        get_model = provider.get_model
        provider.get_model = lambda name: _guard_model(get_model(name))
    return config


def _guard_agent(agent: Any) -> Any:
    _guard_model(agent.model)
    if not _first_time(agent):
        return agent

    async def get_all_tools(context: Any) -> Any:
        """The SDK calls this at the start of each turn, so it also sees whatever was changed since the last."""
        _guard_model(agent.model)
        for handoff in agent.handoffs:
            (_guard_agent if isinstance(handoff, agents.Agent) else _guard_handoff)(handoff)
        tools = await type(agent).get_all_tools(agent, context)
        for tool in tools:
            if isinstance(tool, agents.FunctionTool):
                _guard_tool(tool)
        return tools

    agent.get_all_tools = get_all_tools
    return agent


def _guard_handoff(handoff: Any) -> None:
    if _first_time(handoff):
        hand_off = handoff.on_invoke_handoff

        async def guarded(*args: Any) -> Any:
            return _guard_agent(await hand_off(*args))

        handoff.on_invoke_handoff = guarded


def _guard_tool(tool: Any) -> None:
    """Goes inside the SDK's own invokers, which would turn an exception into a vague result, or else around them."""
    if tool._agent_instance:
        _guard_agent(tool._agent_instance)
    holder, name = tool, "on_invoke_tool"
    for inner in ("_invoke", "_invoke_tool_impl"):
        if hasattr(getattr(holder, name), inner):
            holder, name = getattr(holder, name), inner
    invoke = getattr(holder, name)
    if hasattr(invoke, _MARK):
        return

    @wraps(invoke)
    async def guarded(context: Any, arguments: str) -> Any:
        return await _ToolCall(tool, context, arguments).arun(partial(invoke, context, arguments))

    setattr(guarded, _MARK, True)
    setattr(holder, name, guarded)


class _ToolCall(ToolCall):
    def __init__(self, tool: Any, context: Any, arguments: str) -> None:
        args: Any = arguments
        with suppress(ValueError, RecursionError):
            args = json.loads(arguments or "{}")
        super().__init__(getattr(context, "tool_name", tool.name), args, getattr(tool, "__wrapped__", None))
        self._context = context
        self._has_schema = tool.output_json_schema is not None

    def settle(self, step: Step, result: Any) -> Any:
        media = (agents.ToolOutputImage, agents.ToolOutputFileContent)
        has_media = any(isinstance(each, media) for each in (result if isinstance(result, list) else [result]))
        return shown(step, result, changeable=not self._has_schema and not has_media)

    def refuse(self, refusal: Refused) -> str:
        # Marks it as the SDK marks its own error texts, which need not match the tool's output schema.
        setattr(self._context, agents.tool._DEFAULT_FAILURE_HANDLED_ATTR, True)
        return refusal.message


def _guard_model(model: Any) -> Any:
    if isinstance(model, agents.Model) and _first_time(model):
        guard_clients_of(model)
        model.get_response = partial(_get_response, model, model.get_response)
        model.stream_response = partial(_stream_response, model, model.stream_response)
    return model


async def _get_response(model: Any, send: Any, /, *args: Any, **options: Any) -> Any:
    if (session := session_for("An agent of the Agents SDK")) is None:
        return await send(*args, **options)
    request = _REQUEST.bind_partial(*args, **options)
    try:
        call = await _begin(session, model, request.arguments)
        with call.sending():
            response = await send(*request.args, **request.kwargs)
    except Exception as error:
        message = await _closing(session, error, request.arguments)
        return agents.ModelResponse(output=[message], usage=agents.Usage(), response_id=None)
    _hear(call, response)
    call.complete()
    return response


async def _stream_response(model: Any, send: Any, /, *args: Any, **options: Any) -> AsyncIterator[Any]:
    request = _REQUEST.bind_partial(*args, **options)
    session = session_for("An agent of the Agents SDK")
    try:
        async with aclosing(_events(session, model, send, request) if session else send(*args, **options)) as events:
            async for event in events:
                yield event
    except Exception as error:
        message = await _closing(session, error, request.arguments)
        place = {"item_id": _NO_ID, "output_index": 0, "content_index": 0, "logprobs": [], "sequence_number": 0}
        yield ResponseTextDeltaEvent.model_validate(
            {"type": "response.output_text.delta", "delta": message.content[0].text, **place}
        )
        response = Response.model_construct(id=None, object="response", status="completed", output=[message])
        yield ResponseCompletedEvent.model_construct(type="response.completed", response=response, sequence_number=1)


async def _events(session: Session, model: Any, send: Any, request: Any) -> AsyncGenerator[Any]:
    call = await _begin(session, model, request.arguments)
    with call.streaming():
        async with aclosing(send(*request.args, **request.kwargs)) as events:
            while True:
                with call.sending():
                    call.step.raise_if_stopped()
                    if (event := await anext(events, None)) is None:
                        return
                if event.type == "response.completed":
                    _hear(call, event.response)
                    call.complete()
                elif isinstance(delta := getattr(event, "delta", None), str):
                    call.pieces.append(delta)
                yield event


async def _begin(session: Session, model: Any, request: dict[str, Any]) -> ModelCall:
    """Asks for the call, and amends `request` as the verdict says."""
    settings, given = request["model_settings"], request["input"]
    tools = [[getattr(tool, key, None) for key in ("description", "params_json_schema")] for tool in request["tools"]]
    prompt = Prompt(
        model=str(getattr(model, "model", None) or type(model).__name__),
        provider=None,
        content=lambda: {"instructions": request["system_instructions"], "input": given, "tools": tools},
        max_output_tokens=settings.max_tokens,
        continues=bool(request.get("previous_response_id") or request.get("conversation_id")),
    )
    call = await ModelCall.abegin(session, prompt)
    if call.hint:
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        request["input"] = [*items, {"role": "user", "content": call.hint}]
    if granted := call.step.max_output_tokens:
        request["model_settings"] = replace(settings, max_tokens=granted)
    return call


def _hear(call: ModelCall, response: Any) -> None:
    if call.step.settled:
        return
    parts = [part for item in response.output for part in getattr(item, "content", None) or [item]]
    call.pieces = [text for part in parts for key in ("text", "name", "arguments") if (text := getattr(part, key, ""))]
    if (used := response.usage) and (used.input_tokens or used.output_tokens):
        call.usage = from_provider(used)


async def _closing(session: Session | None, error: Exception, request: dict[str, Any]) -> Any:
    if not (session and (stopped := find_stop(error))):
        raise error
    if (schema := request["output_schema"]) and not schema.is_plain_text():
        raise stopped
    text = closing_text(await session.aanswer(stopped), stopped)
    content = ResponseOutputText(type="output_text", text=text, annotations=[])
    return ResponseOutputMessage(id=_NO_ID, type="message", role="assistant", status="completed", content=[content])
