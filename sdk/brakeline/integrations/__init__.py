"""Adapters for provider clients and agent frameworks. Each is imported when it is first used."""

from importlib import import_module
from types import FunctionType
from typing import TypeVar, cast

from brakeline._hooks import unsupported

T = TypeVar("T")

# By the package that defines the function, the object's class, or one of its bases.
_ADAPTERS = {
    "openai": "providers",
    "anthropic": "providers",
    "google": "providers",
    "langchain": "langchain",
    "langchain_core": "_langchain_models",
    "langgraph": "langgraph",
    "agents": "openai_agents",
    "pydantic_ai": "pydantic_ai",
}


def guard(target: T) -> T:
    """Guards the calls of an object, in whichever session is current when each is made. Use what it returns.

    It takes an OpenAI, Anthropic or Gemini client, LangChain's `create_agent` or a chat model, a LangGraph `ToolNode`,
    the `Runner` of OpenAI's Agents SDK, or a pydantic-ai `Agent`.
    """
    kind = target if isinstance(target, type) else type(target)
    for definition in (target,) if isinstance(target, FunctionType) else kind.__mro__:
        if adapter := _ADAPTERS.get(library := definition.__module__.partition(".")[0]):
            try:
                module = import_module(f"{__name__}.{adapter}")
            except ImportError as error:
                raise unsupported(library, str(error)) from error
            return cast("T", module.guard(target))
    raise TypeError(
        f"Brakeline cannot guard a {kind.__name__}. It takes an OpenAI, Anthropic or Gemini client, LangChain's"
        " create_agent or a chat model, a ToolNode, the Agents SDK's Runner or a pydantic-ai Agent."
        " For a tool, use @brakeline.tool, and for an HTTP client, brakeline.http.guard."
    )
