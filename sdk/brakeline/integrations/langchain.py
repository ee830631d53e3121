"""LangChain's `create_agent`: middleware that guards its model and its tools."""

from collections.abc import Awaitable, Callable, Sequence
from functools import wraps
from typing import Any, cast

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage
from langgraph.prebuilt.tool_node import ToolCallRequest

from brakeline._context import session_for
from brakeline._hooks import require
from brakeline.integrations._langchain_models import describe, guarded, hear, with_hint
from brakeline.integrations._model_call import ModelCall, Prompt
from brakeline.integrations.langgraph import aclosing_message, awrap_tool_call, closing_message, wrap_tool_call

require("langchain", AgentMiddleware, "wrap_model_call", "awrap_model_call", "wrap_tool_call", "awrap_tool_call")


class BrakelineMiddleware(AgentMiddleware[Any, Any]):
    """Guards an agent's model and tools. List it after other middleware.

    A stop becomes the last message. With a `response_format` it is raised, or the agent would ask again without end.
    """

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | AIMessage:
        if (session := session_for("A LangChain agent")) is None:
            return handler(request)
        try:
            call = ModelCall.begin(session, _prompt(request))
            with call.sending():
                return _complete(call, handler(_amended(request, call)))
        except Exception as error:
            if request.response_format:
                raise
            return closing_message(session, error)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any] | AIMessage:
        if (session := session_for("A LangChain agent")) is None:
            return await handler(request)
        try:
            call = await ModelCall.abegin(session, _prompt(request))
            with call.sending():
                return _complete(call, await handler(_amended(request, call)))
        except Exception as error:
            if request.response_format:
                raise
            return await aclosing_message(session, error)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return wrap_tool_call(None, request, handler)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return await awrap_tool_call(None, request, handler)


def guard(factory: Any) -> Any:
    if factory is not create_agent:
        raise TypeError("Of the langchain package, Brakeline guards create_agent: brakeline.guard(create_agent).")
    return _create_guarded_agent


@wraps(create_agent, assigned=("__name__", "__doc__"))
def _create_guarded_agent(*args: Any, middleware: Sequence[Any] = (), **options: Any) -> Any:
    if not any(isinstance(each, BrakelineMiddleware) for each in middleware):
        middleware = [*middleware, BrakelineMiddleware()]
    return create_agent(*args, middleware=middleware, **options)


def _prompt(request: ModelRequest[Any]) -> Prompt:
    messages = [request.system_message, *request.messages] if request.system_message else request.messages
    return describe(request.model, messages, {**request.model_settings, "tools": request.tools})


def _amended(request: ModelRequest[Any], call: ModelCall) -> ModelRequest[Any]:
    """The guarded model takes the step over, to clamp its output and to cut its stream."""
    return request.override(model=guarded(request.model), messages=with_hint(request.messages, call.hint))


def _complete(call: ModelCall, response: ModelResponse[Any]) -> ModelResponse[Any]:
    reply = response.result[0] if response.result else None
    if isinstance(reply, AIMessage) and not call.step.settled:
        hear(call, reply)
        if cast("dict[str, Any]", reply.usage_metadata or {}).get("total_cost") == 0:  # It came from LangChain's cache.
            call.step.record(cost_usd=0)
    call.complete()
    return response
