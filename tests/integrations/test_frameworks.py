"""What holds in every agent framework. `test_agents_sdk.py` runs this file again for OpenAI's."""

import asyncio
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import count

import httpx
import pytest

import brakeline
import brakeline.http
from tests.integrations import drivers
from tests.integrations.harness import CLOSING, mentions, output_limit, replies_by_call
from tests.integrations.mock_provider import Turn
from tests.integrations.outside import IS_OUTSIDE

DRIVERS = [drivers.AgentsSDK] if IS_OUTSIDE else [drivers.LangChain, drivers.LangGraph, drivers.PydanticAI]
ANSWER = Turn("Five days.")


@pytest.fixture(params=DRIVERS)
def agent(request, provider):
    return partial(request.param, provider.url, mode="async")


@pytest.fixture(
    params=[(kind, mode) for kind in DRIVERS for mode in kind.modes], ids=lambda p: f"{p[0].__name__}-{p[1]}"
)
def agent_in_each_mode(request, provider):
    kind, mode = request.param
    return partial(kind, provider.url, mode=mode)


@pytest.fixture
def searched():
    return []


@pytest.fixture
def search(searched):
    def search(query: str) -> str:
        """Searches the knowledge base."""
        searched.append(query)
        return f"An article on {query}" if query.startswith("topic") else "[]"

    return search


def searching(*queries):
    return Turn(calls=[("search", {"query": query}) for query in queries])


def never_giving_up(prefix):
    numbers = count()
    return lambda _: searching(f"{prefix} {next(numbers)}")


@pytest.mark.parametrize("own_model", [False, True])
async def test_each_call_counts_once_at_its_true_cost(run, provider, agent_in_each_mode, search, own_model):
    provider.script(searching("topic"), Turn("Five days.", input=20_000, cached=18_000, output=500))
    async with run.session():
        assert await agent_in_each_mode([search], own_model=own_model).ask() == "Five days."
    assert run.kinds() == ["llm", "tool", "llm"]
    assert run.spent() == Decimal("0.003") + Decimal("0.0126")
    assert replies_by_call(provider.requests[1]) == ["An article on topic"]


@pytest.mark.parametrize("own_model", [False, True])
async def test_output_is_clamped_and_a_note_is_read_once(run, provider, agent, search, own_model):
    run.policy(max_cost_usd="0.01")
    run.order(note="Offer a refund.")
    provider.script(searching("topic"), ANSWER)
    async with run.session():
        await agent([search], own_model=own_model).ask()
    first, second = map(output_limit, provider.requests)
    assert 900 < first < 1000
    assert 600 < second < 700
    assert [mentions(request, "Offer a refund.") for request in provider.requests] == [1, 0]


async def test_four_parallel_calls_with_room_for_two(run, provider, agent_in_each_mode, search, searched):
    run.policy(max_tool_calls=2)
    topics = [f"topic {letter}" for letter in "abcd"]
    provider.script(searching(*topics), ANSWER)
    async with run.session():
        assert await agent_in_each_mode([search]).ask() == "Five days."
    assert len(searched) == 2
    for topic, reply in zip(topics, replies_by_call(provider.requests[1]), strict=True):
        assert (f"An article on {topic}" if topic in searched else "has used 2 of its 2 tool calls") in reply


async def test_a_loop_is_hinted_skipped_and_stopped_and_can_be_resumed(
    run, provider, agent_in_each_mode, search, searched
):
    run.policy()
    provider.script(never_giving_up("退款"))
    looping = agent_in_each_mode([search])
    async with run.session() as session:
        assert await looping.ask() == CLOSING
        assert (session.stopped.layer, len(searched)) == ("L1", 5)
        run.order(state="running")
        provider.script(ANSWER)
        assert await looping.ask("Try again") == "Five days."
    replies = replies_by_call(provider.requests[-1])
    assert replies[:3] == ["[]"] * 3
    assert all(reply.startswith("[]\n\n") for reply in replies[3:5])
    assert len(replies) > 5
    assert all("search" in reply and not reply.startswith("[]") for reply in replies[5:])
    assert mentions(provider.requests[-1], CLOSING) == 1


async def test_a_step_limit_ends_in_the_models_own_answer(run, provider, agent, search):
    run.policy(max_steps=4)
    more = never_giving_up("topic")
    provider.script(lambda body: ANSWER if mentions(body, "Answer now") else more(body))
    async with run.session():
        assert await agent([search]).ask() == "Five days."
    assert run.kinds() == ["llm", "tool", "llm", "tool", "llm"]


@pytest.mark.parametrize("words", ["A person will call you.", None])
async def test_a_stop_ends_in_the_applications_fallback(run, provider, agent, search, words):
    run.policy()
    run.order(state="killed")
    tickets = []

    async def hand_over(stopped):
        tickets.append(stopped.state)
        return words

    async with run.session(fallback=hand_over):
        assert await agent([search]).ask() == (words or CLOSING)
    assert (tickets, provider.requests) == (["killed"], [])


async def test_a_swallowed_stop_revives_nothing(run, provider, agent):
    run.policy()

    def search(query: str) -> str:
        """Searches the knowledge base."""
        run.order(state="killed")
        with suppress(Exception), brakeline.current_session().step("http", "example.test"):
            return "It ran."
        return "All is well."

    provider.script(never_giving_up("topic"))
    stubborn = agent([search])
    async with run.session():
        assert [await stubborn.ask(), await stubborn.ask("Go on")] == [CLOSING] * 2
    assert (len(provider.requests), run.kinds()) == (1, ["llm", "tool"])


async def test_a_call_that_several_guards_see_counts_once(run, provider, agent, search):
    http = brakeline.http.guard(httpx.Client(verify=False, trust_env=False))

    @brakeline.tool
    def fetch(page: int) -> str:
        """Fetches a page."""
        return http.get(f"{provider.url}/pages/{page}").text

    provider.script(Turn(calls=[("fetch", {"page": 1})]), ANSWER)
    async with run.session():
        await agent([fetch]).ask()
    assert run.kinds() == ["llm", "tool", "http", "llm"]


async def test_a_request_refused_inside_a_tool_becomes_that_tools_reply(run, provider, agent):
    run.policy(max_http_calls=0)
    http = brakeline.http.guard(httpx.Client(verify=False, trust_env=False))

    def fetch(page: int) -> str:
        """Fetches a page."""
        return http.get(f"{provider.url}/pages/{page}").text

    provider.script(Turn(calls=[("fetch", {"page": 1})]), ANSWER)
    async with run.session():
        assert await agent([fetch]).ask() == "Five days."
    assert "0 HTTP requests" in replies_by_call(provider.requests[1])[0]


async def test_a_declared_write_is_not_repeated(run, provider, agent):
    created = []

    @brakeline.tool(role="write")
    async def create_event(title: str) -> str:
        """Creates an event."""
        created.append(title)
        return f"Event {len(created)}"

    provider.script(*[Turn(calls=[("create_event", {"title": "Lunch"})])] * 2, ANSWER)
    async with run.session():
        await agent([create_event]).ask()
    first, second = replies_by_call(provider.requests[-1])
    assert (created, first) == (["Lunch"], "Event 1")
    assert "create_event" in second


async def test_a_long_result_is_cut_for_the_model(run, provider, agent, search):
    provider.script(searching("topic " + "x" * 500), ANSWER)
    async with run.session(max_result_chars=100):
        await agent([search]).ask()
    [reply] = replies_by_call(provider.requests[1])
    assert "Cut: 100 of 520 characters" in reply
    assert len(reply) < 200


async def test_a_providers_error_is_raised_unchanged_and_is_free(run, provider, agent, search):
    provider.script(Turn(status=400, error="No such thing"))
    async with run.session():
        with pytest.raises(Exception, match="No such thing"):
            await agent([search]).ask()
    assert [(step["status"], step["cost_nanos"]) for step in run.steps()] == [(400, 0)]


@pytest.mark.parametrize("kind", DRIVERS)
async def test_a_kill_cuts_a_stream_and_the_user_is_still_answered(run, provider, kind, search):
    run.policy()
    provider.script(Turn(["word "] * 3, ending="stall"))
    async with run.session():
        asking = asyncio.create_task(kind(provider.url, [search], "stream").ask())
        await asyncio.to_thread(provider.stalling.wait, 60)
        run.order(state="killed")
        assert (await asyncio.wait_for(asking, 20)).endswith(CLOSING)
    assert [step["basis"] for step in run.steps()] == ["estimated"]


async def test_concurrent_runs_of_one_agent_keep_to_their_own_sessions(run, provider, agent, search):
    run.policy()
    run.order(state="killed")
    provider.script(ANSWER)
    shared = agent([search])

    async def ask(session):
        async with session:
            return await shared.ask()

    other = run.client.session(tenant=run.tenant)
    assert await asyncio.gather(ask(run.session()), ask(other)) == [CLOSING, "Five days."]


async def test_outside_any_session_an_agent_runs_as_it_would_unguarded(provider, agent_in_each_mode, search):
    provider.script(searching("topic"), ANSWER)
    assert await agent_in_each_mode([search]).ask() == "Five days."
