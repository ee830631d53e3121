"""A library version without what an adapter hooks is refused by `guard`, before any call."""

import sys

import httpx
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langgraph.prebuilt import ToolNode
from pydantic_ai import Agent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import StreamedResponse

import brakeline
import brakeline.http
from tests.integrations import outside
from tests.integrations.callers import anthropic_client, gemini_client, openai_client


def refusal(name):
    return pytest.raises(brakeline.ConfigurationError, match=rf"cannot guard .*{name}.*constraints\.txt")


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (openai_client, "_client"),
        (anthropic_client, "_client"),
        (gemini_client, "_api_client"),
        (lambda _: ToolNode([]), "_awrap_tool_call"),
    ],
)
def test_an_object_without_the_attribute(provider, monkeypatch, make, name):
    monkeypatch.delattr(target := make(provider.url), name)
    with refusal(name):
        brakeline.guard(target)


def test_a_gemini_client_that_chooses_its_transport_in_another_way(provider, monkeypatch):
    monkeypatch.delattr(type((client := gemini_client(provider.url))._api_client), "_use_aiohttp")
    with refusal("_use_aiohttp"):
        brakeline.guard(client)


def test_httpx_without_its_innermost_send(monkeypatch):
    monkeypatch.delattr(httpx.Client, "_send_single_request")
    with refusal("_send_single_request"):
        brakeline.http.guard(httpx.Client(verify=False))


@pytest.mark.parametrize(
    ("adapter", "make", "owner", "name"),
    [
        ("langchain", lambda: create_agent, AgentMiddleware, "wrap_tool_call"),
        ("_langchain_models", lambda: GenericFakeChatModel(messages=iter([])), BaseChatModel, "_astream"),
        ("pydantic_ai", Agent, AbstractCapability, "get_wrapper_model"),
        ("pydantic_ai", Agent, StreamedResponse, "_parts_manager"),
        ("pydantic_ai", Agent, sys.modules["pydantic_ai"], "ToolFailed"),
    ],
)
def test_a_framework_without_the_hook(monkeypatch, adapter, make, owner, name):
    target = make()
    monkeypatch.delitem(sys.modules, f"brakeline.integrations.{adapter}", raising=False)
    monkeypatch.delattr(owner, name)
    with refusal(name):
        brakeline.guard(target)


def test_the_agents_sdk_without_a_tools_agent(tmp_path):
    code = """import agents, brakeline
del agents.FunctionTool._agent_instance
try:
    brakeline.guard(agents.Runner)
except brakeline.ConfigurationError as error:
    print(error)
"""
    assert "FunctionTool has no _agent_instance" in outside.python(code, cwd=tmp_path)
