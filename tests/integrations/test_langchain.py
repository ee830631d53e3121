"""What is particular to LangChain and LangGraph."""

import asyncio
from decimal import Decimal

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, ToolRetryMiddleware
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import GenericFakeChatModel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from starlette.responses import StreamingResponse
from starlette.testclient import TestClient

import brakeline
from brakeline.integrations.langchain import BrakelineMiddleware
from tests.integrations.drivers import chat_model
from tests.integrations.harness import CLOSING, replies_by_call
from tests.integrations.mock_provider import Turn

QUESTION = {"messages": "Where is my refund?"}
REFUNDING = Turn(calls=[("refund", {"order": 7})])
guarded_agent = brakeline.guard(create_agent)


def test_retrying_middleware_cannot_get_past_a_stop(run, provider):
    attempts = []

    def refund(order: int) -> str:
        """Refunds an order."""
        attempts.append(order)
        run.order(state="killed")
        raise ConnectionError

    run.policy()
    provider.script(REFUNDING)
    retrying = [ModelRetryMiddleware(initial_delay=0), ToolRetryMiddleware(initial_delay=0)]
    with run.session():
        state = guarded_agent(chat_model(provider.url), [refund], middleware=retrying).invoke(QUESTION)
    closing = state["messages"][-1]
    assert (closing.text, closing.response_metadata["brakeline"]["layer"]) == (CLOSING, "operator")
    assert (attempts, len(provider.requests)) == ([7], 1)


def test_middleware_a_guarded_model_and_a_guarded_client_count_one_call(run, provider):
    model = brakeline.guard(brakeline.guard(chat_model(provider.url)))
    brakeline.guard(model.root_client)
    with run.session():
        guarded_agent(model, middleware=[BrakelineMiddleware()]).invoke(QUESTION)
    assert (run.kinds(), run.spent()) == (["llm"], Decimal("0.003"))


def test_a_tool_that_waits_for_a_person_is_not_a_repeated_write(run, provider):
    def refund(order: int) -> str:
        """Refunds an order."""
        return f"Refunded: {interrupt('May I?')}"

    run.policy(tools={"refund": {"role": "write"}})
    provider.script(REFUNDING, Turn())
    agent = guarded_agent(chat_model(provider.url), [refund], checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    with run.session():
        assert agent.invoke(QUESTION, thread)["__interrupt__"]
        agent.invoke(Command(resume="yes"), thread)
    assert replies_by_call(provider.requests[1]) == ["Refunded: yes"]


def test_a_reply_from_langchains_cache_is_free(run, provider):
    agent = guarded_agent(chat_model(provider.url, cache=InMemoryCache()))
    with run.session():
        agent.invoke(QUESTION)
        agent.invoke(QUESTION)
    assert (len(provider.requests), run.spent()) == (1, Decimal("0.003"))


async def test_a_model_alone_is_guarded_however_it_is_called(run, provider):
    model = brakeline.guard(chat_model(provider.url))
    async with run.session():
        model.batch(["a", "b"])
        assert "".join(chunk.text for chunk in model.stream("c")) == "Hello there."
        await model.with_retry().ainvoke("d")
        run.order(state="killed")
        with pytest.raises(brakeline.Stopped):
            model.with_fallbacks([model]).invoke("e")
    assert (run.kinds(), run.spent()) == (["llm"] * 4, Decimal("0.012"))


@pytest.mark.parametrize("prompt", ["Hello", "Half a pair: \ud800"])
def test_a_model_that_reports_no_usage_is_estimated(run, prompt):
    model = brakeline.guard(GenericFakeChatModel(messages=iter(["One two three", "Four five"])))
    with run.session():
        assert model.invoke(prompt).text == "One two three"
        assert "".join(chunk.text for chunk in model.stream(prompt)) == "Four five"
    assert [step["basis"] for step in run.steps()] == ["estimated"] * 2


def test_an_agent_with_a_response_format_raises_the_stop(run, provider):
    run.order(state="killed")
    verdict = {"title": "Verdict", "type": "object", "properties": {"refund": {"type": "boolean"}}}
    with run.session(), pytest.raises(brakeline.Stopped):
        guarded_agent(chat_model(provider.url), response_format=verdict).invoke(QUESTION, {"recursion_limit": 5})


def test_a_finished_graph_is_refused_with_what_to_guard(provider):
    with pytest.raises(TypeError, match=r"guard\(create_agent\)"):
        brakeline.guard(create_agent(chat_model(provider.url)))


def refund(order: int) -> str:
    """Refunds an order."""
    return "Refunded"


def test_an_agent_streamed_by_a_web_framework_is_guarded_throughout(run, provider):
    provider.script(Turn(calls=[("refund", {"order": 7}), ("refund", {"order": 8})]), Turn())

    def events():
        with run.session():
            yield "Thinking"
            yield from guarded_agent(chat_model(provider.url), [refund]).stream(QUESTION, stream_mode="messages")

    with TestClient(StreamingResponse(map(str, events()))).stream("GET", "/") as response:
        assert b"Refunded" in response.read()
    assert run.kinds() == ["llm", "tool", "tool", "llm"]


async def test_an_agent_whose_events_are_each_awaited_in_a_new_task_is_guarded_throughout(run, provider):
    provider.script(REFUNDING, Turn())

    async def events():
        async with run.session():
            yield "Thinking"
            async for event in guarded_agent(chat_model(provider.url), [refund]).astream(QUESTION):
                yield event

    stream = events()
    while await asyncio.ensure_future(anext(stream, None)):
        pass
    assert run.kinds() == ["llm", "tool", "llm"]
