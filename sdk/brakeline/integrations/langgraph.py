"""LangGraph: the parts that guard a graph of your own. `create_agent`'s middleware is made of them too."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import iscoroutinefunction
from typing import Any, TypeVar, cast

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from brakeline._context import current_session
from brakeline._hooks import require
from brakeline.errors import Refused, Stopped, find_stop
from brakeline.integrations._model_call import closing_text, summary
from brakeline.integrations._tool_call import ToolCall, shown
from brakeline.session import Session
from brakeline.step import Step

F = TypeVar("F", bound=Callable[..., Any])


def guard(node: Any) -> ToolNode:
    """Changes the node itself."""
    if not isinstance(node, ToolNode):
        raise TypeError(
            f"Brakeline cannot see into a {type(node).__name__}. Guard the chat model and the ToolNode before you build"
            " the graph, or build it with brakeline.guard(create_agent)."
        )
    # The public `wrap_tool_call` is an argument of the constructor, and a built node keeps it here.
    require("langgraph", node, "_wrap_tool_call", "_awrap_tool_call")
    own, own_async = node._wrap_tool_call, node._awrap_tool_call
    if getattr(own, "func", None) is not wrap_tool_call:
        node._wrap_tool_call = partial(wrap_tool_call, own)
        # A node with only a sync wrapper uses that one in async runs too.
        if own_async or not own:
            node._awrap_tool_call = partial(awrap_tool_call, own_async)
    return node


def answer_on_stop(node: F) -> F:
    """For the node that calls the model: at a stop it adds the answer to `messages`, which ends a tool loop."""

    def answering(*args: Any, **kwargs: Any) -> Any:
        try:
            return node(*args, **kwargs)
        except Exception as error:
            return {"messages": [closing_message(current_session(), error)]}

    async def answering_async(*args: Any, **kwargs: Any) -> Any:
        try:
            return await node(*args, **kwargs)
        except Exception as error:
            return {"messages": [await aclosing_message(current_session(), error)]}

    return cast("F", wraps(node)(answering_async if iscoroutinefunction(node) else answering))


def closing_message(session: Session | None, error: Exception) -> AIMessage:
    if not (session and (stopped := find_stop(error))):
        raise error
    return _as_message(session.answer(stopped), stopped)


async def aclosing_message(session: Session | None, error: Exception) -> AIMessage:
    if not (session and (stopped := find_stop(error))):
        raise error
    return _as_message(await session.aanswer(stopped), stopped)


def _as_message(answer: Any, stopped: Stopped) -> AIMessage:
    text = answer.text if isinstance(answer, BaseMessage) else closing_text(answer, stopped)
    return AIMessage(text, response_metadata=summary(stopped))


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


def wrap_tool_call(outer: Any, request: ToolCallRequest, handler: Any) -> Any:
    """`outer` is the node's own wrapper, such as one that retries. Each call that it makes is a step."""
    if outer:
        return outer(request, partial(wrap_tool_call, None, handler=handler))
    return _ToolCall(request).run(partial(handler, request))


async def awrap_tool_call(outer: Any, request: ToolCallRequest, handler: Any) -> Any:
    if outer:
        return await outer(request, partial(awrap_tool_call, None, handler=handler))
    return await _ToolCall(request).arun(partial(handler, request))
