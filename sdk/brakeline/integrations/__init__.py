"""Adapters for provider clients and agent frameworks. Each is imported when it is first used."""

from importlib import import_module
from typing import TypeVar, cast

T = TypeVar("T")

# By the package that defines the object's class, or one of its bases.
_ADAPTERS = {
    "openai": "providers",
    "anthropic": "providers",
    "google": "providers",
    "langchain_core": "langchain",
    "agents": "openai_agents",
    "pydantic_ai": "pydantic_ai",
}


def guard(target: T) -> T:
    """Guards the calls of an object, in whichever session is current when each is made. Use what it returns.

    It takes an OpenAI, Anthropic or Gemini client, a LangChain chat model, a LangGraph `ToolNode`, the `Runner` of
    OpenAI's Agents SDK, or a pydantic-ai `Agent`.
    """
    kind = target if isinstance(target, type) else type(target)
    for base in kind.__mro__:
        if adapter := _ADAPTERS.get(base.__module__.partition(".")[0]):
            return cast("T", import_module(f"{__name__}.{adapter}").guard(target))
    raise TypeError(
        f"Brakeline cannot guard a {kind.__name__}. It takes an OpenAI, Anthropic or Gemini client, a LangChain chat"
        " model, a ToolNode, the Agents SDK's Runner or a pydantic-ai Agent. For a function, use @brakeline.tool."
    )
