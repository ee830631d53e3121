"""Streams that end, break, are left, are cancelled and are killed."""

import asyncio
import gc
from contextlib import aclosing
from decimal import Decimal

import pytest

import brakeline
from tests.integrations import callers
from tests.integrations.callers import openai_client
from tests.integrations.harness import MODEL
from tests.integrations.mock_provider import Turn

TEN_THOUSAND_TOKENS = "the " * 10_000
STALLING = Turn(["word"] * 300, input=10_000, ending="stall")


def open_stream(llm, **options):
    messages = [{"role": "user", "content": "Hello"}]
    return llm.chat.completions.create(model=MODEL, messages=messages, stream=True, **options)


def assert_cut_at_300_tokens(run):
    [step] = run.steps()
    assert step["basis"] == "estimated"
    assert Decimal("0.023") <= run.spent() < Decimal("0.0232")


async def test_running_totals_are_not_added_up(run, provider, caller):
    provider.script(Turn(["a", "b", "c"], input=1000, output=40, running_totals=(10, 25)))
    async with run.session():
        assert await caller.read() == "abc"
    assert run.spent() == Decimal("0.0024")


async def test_a_compressed_stream_with_carriage_returns_is_read(run, provider, caller):
    provider.script(Turn(["退", "货"], gzip=True, newline=b"\r\n"))
    async with run.session():
        assert await caller.read() == "退货"
    assert run.spent() == Decimal("0.003")


@pytest.mark.parametrize("api", [callers.Chat, callers.Responses, callers.Anthropic, callers.Gemini])
async def test_a_cancelled_stream_is_estimated_and_the_cancellation_is_unchanged(run, provider, api):
    provider.script(STALLING)
    caller, pieces = api(provider.url, True), []
    brakeline.guard(caller.client)

    async def read():
        async for piece in caller.stream(TEN_THOUSAND_TOKENS):
            pieces.append(piece)
            if len(pieces) == 300:
                asyncio.get_running_loop().call_later(0.02, task.cancel, "the user left")

    async with run.session():
        task = asyncio.create_task(read())
        with pytest.raises(asyncio.CancelledError, match="the user left"):
            await task
    assert_cut_at_300_tokens(run)


async def test_a_stream_that_its_caller_leaves_is_estimated(run, provider, caller):
    provider.script(STALLING)
    async with run.session(), aclosing(caller.stream(TEN_THOUSAND_TOKENS)) as pieces:
        for _ in range(300):
            await anext(pieces)
    # Gemini's async client leaves its response to the garbage collector.
    while isinstance(caller, callers.Gemini) and Decimal(run.view()["held_usd"]):
        gc.collect()
        await asyncio.sleep(0.01)
    await asyncio.to_thread(assert_cut_at_300_tokens, run)


async def test_a_dropped_connection_is_estimated_and_raises_as_it_would_unguarded(run, provider, caller):
    provider.script(Turn(["word"] * 300, input=10_000, ending="drop"))
    with pytest.raises(Exception) as unguarded:
        await type(caller)(provider.url, caller.is_async).read()
    async with run.session():
        with pytest.raises(unguarded.type):
            await caller.read(prompt=TEN_THOUSAND_TOKENS)
    assert_cut_at_300_tokens(run)


async def test_a_kill_cuts_a_stream_even_while_the_provider_is_silent(run, provider, caller):
    provider.script(STALLING)
    async with run.session():
        pieces = caller.stream(TEN_THOUSAND_TOKENS)
        for _ in range(300):
            await anext(pieces)
        run.order(state="killed")
        with pytest.raises(brakeline.Stopped) as raised:
            await asyncio.wait_for(anext(pieces), 20)
    assert raised.value.state == "killed"
    assert len(provider.requests) == 1
    assert_cut_at_300_tokens(run)


def test_the_usage_chunk_is_shown_only_to_a_caller_who_asked_for_it(run, provider):
    llm = brakeline.guard(openai_client(provider.url))
    with run.session():
        stream = open_stream(llm)
        assert all(chunk.choices for chunk in stream)
        assert stream.response.elapsed.total_seconds() > 0
        assert list(open_stream(llm, stream_options={"include_usage": True}))[-1].usage.prompt_tokens == 1000
    assert run.spent() == Decimal("0.006")


def test_a_server_that_refuses_stream_options_is_asked_without(run, provider):
    provider.script(lambda body: Turn(status=422, error="stream_options?") if "stream_options" in body else Turn())
    llm = brakeline.guard(openai_client(provider.url))
    with run.session():
        assert [next(iter(list(open_stream(llm)))).choices[0].delta.content for _ in range(2)] == ["Hello there."] * 2
    assert ["stream_options" in request for request in provider.requests] == [True, False, False]
    assert [step["basis"] for step in run.steps()] == ["estimated"] * 2


def test_a_stream_that_is_never_read_gives_its_hold_back(run, provider):
    with run.session():
        open_stream(brakeline.guard(openai_client(provider.url)))
        gc.collect()
    assert [step["basis"] for step in run.steps()] == ["estimated"]
