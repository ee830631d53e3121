"""LangChain and LangGraph: middleware for `create_agent`, and the parts for a graph of your own."""

from collections.abc import Awaitable, Callable
from functools import partial, wraps
from inspect import iscoroutinefunction
from typing import Any, TypeVar, cast

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from brakeline._context import current_session
from brakeline.errors import Refused, Stopped, find_stop
from brakeline.integrations._langchain_models import describe, guarded, hear, with_hint
from brakeline.integrations._model_call import ModelCall, Prompt, closing_text, session_for
from brakeline.integrations._tool_call import ToolCall, shown
from brakeline.session import Session
from brakeline.step import Step

F = TypeVar("F", bound=Callable[..., Any])

_SOURCE = "langchain-agent"


class BrakelineMiddleware(AgentMiddleware[Any, Any]):
    """Guards an agent's model and tools. A stop becomes its last message. List it after other middleware."""

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | AIMessage:
        if (session := session_for("A LangChain agent")) is None:
            return handler(request)
        try:
            call = ModelCall.begin(session, _prompt(request), _SOURCE)
            with call.sending():
                return _complete(call, handler(_amended(request, call)))
        except Exception as error:
            return _closing(session, error)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any] | AIMessage:
        if (session := session_for("A LangChain agent")) is None:
            return await handler(request)
        try:
            call = await ModelCall.abegin(session, _prompt(request), _SOURCE)
            with call.sending():
                return _complete(call, await handler(_amended(request, call)))
        except Exception as error:
            return await _aclosing(session, error)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return _wrap_tool_call(None, request, handler)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return await _awrap_tool_call(None, request, handler)


def guard(target: Any) -> Any:
    """A guarded copy of a chat model, or the `ToolNode` itself, guarded."""
    if isinstance(target, ToolNode):
        return _guard_tool_node(target)
    if isinstance(getattr(target, "bound", target), BaseChatModel):
        return guarded(target)
    raise TypeError(
        f"Brakeline guards a chat model or a ToolNode, not a {type(target).__name__}. Guard the model before you"
        " build on it, or give create_agent a BrakelineMiddleware()."
    )


def answer_on_stop(node: F) -> F:
    """For the node that calls the model: at a stop it adds the answer to `messages`, which ends a tool loop."""

    def answering(*args: Any, **kwargs: Any) -> Any:
        try:
            return node(*args, **kwargs)
        except Exception as error:
            return {"messages": [_closing(current_session(), error)]}

    async def answering_async(*args: Any, **kwargs: Any) -> Any:
        try:
            return await node(*args, **kwargs)
        except Exception as error:
            return {"messages": [await _aclosing(current_session(), error)]}

    return cast("F", wraps(node)(answering_async if iscoroutinefunction(node) else answering))


def _prompt(request: ModelRequest[Any]) -> Prompt:
    messages = [request.system_message, *request.messages] if request.system_message else request.messages
    tools = [tool if isinstance(tool, dict) else [tool.name, tool.description, tool.args] for tool in request.tools]
    return describe(request.model, messages, {**request.model_settings, "tools": tools})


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


def _closing(session: Session | None, error: Exception) -> AIMessage:
    if not (session and (stopped := find_stop(error))):
        raise error
    return _as_message(session.answer(stopped), stopped)


async def _aclosing(session: Session | None, error: Exception) -> AIMessage:
    if not (session and (stopped := find_stop(error))):
        raise error
    return _as_message(await session.aanswer(stopped), stopped)


def _as_message(answer: Any, stopped: Stopped) -> AIMessage:
    text = answer.text if isinstance(answer, BaseMessage) else closing_text(answer, stopped)
    return AIMessage(text, response_metadata={"brakeline": {"layer": stopped.layer, "rule": stopped.rule}})


class _ToolCall(ToolCall):
    postponements = (GraphInterrupt,)

    def __init__(self, request: ToolCallRequest) -> None:
        call, tool = request.tool_call, request.tool
        super().__init__(call["name"], call["args"], getattr(tool, "func", None) or getattr(tool, "coroutine", None))
        self._id = call["id"]
        self._ends_run = bool(tool and tool.return_direct)

    def settle(self, step: Step, result: Any) -> Any:
        if not isinstance(result, ToolMessage):
            update = result.update if isinstance(result, Command) and isinstance(result.update, dict) else {}
            replies = [each for each in update.get("messages") or () if getattr(each, "tool_call_id", 0) == self._id]
            shown(step, replies[0].content if replies else None, changeable=False)
            return result
        # Blocks of images would not survive being turned into text.
        is_text = isinstance(result.content, str) or all(map(_is_text_block, result.content))
        content = result.content if isinstance(result.content, str) or not is_text else str(result.text)
        amended = shown(step, content, error=result.status == "error", changeable=is_text and not self._ends_run)
        return result if amended is content else result.model_copy(update={"content": amended})

    def refuse(self, refusal: Refused) -> ToolMessage:
        is_last_word = self._ends_run and isinstance(refusal, Stopped)
        text = cast("Stopped", refusal).closing_message if is_last_word else refusal.message
        return ToolMessage(text, tool_call_id=self._id, name=self.name, status="error")


def _is_text_block(block: Any) -> bool:
    return isinstance(block, str) or block.get("type") == "text"


def _wrap_tool_call(outer: Any, request: ToolCallRequest, handler: Any) -> Any:
    """`outer` is the node's own wrapper, such as one that retries. Each call that it makes is a step."""
    if outer:
        return outer(request, partial(_wrap_tool_call, None, handler=handler))
    return _ToolCall(request).run(partial(handler, request))


async def _awrap_tool_call(outer: Any, request: ToolCallRequest, handler: Any) -> Any:
    if outer:
        return await outer(request, partial(_awrap_tool_call, None, handler=handler))
    return await _ToolCall(request).arun(partial(handler, request))


def _guard_tool_node(node: ToolNode) -> ToolNode:
    own, own_async = node._wrap_tool_call, node._awrap_tool_call
    if getattr(own, "func", None) is not _wrap_tool_call:
        node._wrap_tool_call = partial(_wrap_tool_call, own)
        # A node with only a sync wrapper uses that one in async runs too.
        if own_async or not own:
            node._awrap_tool_call = partial(_awrap_tool_call, own_async)
    return node
