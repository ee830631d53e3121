"""What is particular to pydantic-ai."""

from decimal import Decimal

import pytest
from pydantic_ai import Agent, BinaryContent, ModelRetry
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.test import TestModel as ScriptedModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.google import GoogleProvider

import brakeline
from brakeline.integrations.pydantic_ai import BrakelineCapability
from tests.integrations.callers import anthropic_client, gemini_client
from tests.integrations.drivers import PydanticAI
from tests.integrations.harness import CLOSING, MODEL
from tests.integrations.mock_provider import Turn


async def test_an_agent_with_a_typed_output_raises_the_stop_or_is_answered_by_the_session(run, provider):
    run.policy()
    run.order(state="killed")
    typed = PydanticAI(provider.url, [], "async", output_type=int)
    async with run.session() as session:
        with pytest.raises(brakeline.Stopped):
            await typed.ask()
        assert await session.arun(typed.ask) == CLOSING


async def test_a_validator_that_rejects_the_closing_message_ends_in_the_stop(run):
    run.order(state="killed")
    agent = Agent(ScriptedModel(), retries=5)

    @agent.output_validator
    def never(text: str) -> str:
        raise ModelRetry("Cite a source.")

    async with run.session():
        with pytest.raises(brakeline.Stopped):
            await brakeline.guard(agent).run("Hello")


async def test_each_model_of_a_fallback_chain_is_a_step(run, provider):
    provider.script(Turn(status=400), Turn())
    models = [PydanticAI(provider.url, [], "async").agent.model for _ in range(2)]
    async with run.session():
        await brakeline.guard(Agent(FallbackModel(*models))).run("Hello")
    assert ([step["status"] for step in run.steps()], run.spent()) == ([400, None], Decimal("0.003"))


def test_the_capability_and_the_guard_together_count_once(run):
    agent = Agent(ScriptedModel(), capabilities=[BrakelineCapability()])

    @agent.tool_plain
    def search(query: str) -> str:
        return "An article"

    with run.session():
        brakeline.guard(brakeline.guard(agent)).run_sync("Hello")
    assert run.kinds() == ["llm", "tool", "llm"]


async def test_an_image_is_not_estimated_by_its_bytes(run, provider):
    run.policy(max_tokens=20_000)
    image = BinaryContent(bytes(range(256)) * 8000, media_type="image/png")
    async with run.session():
        assert await PydanticAI(provider.url, [], "async").ask(["What is this?", image]) == "Hello there."


@pytest.mark.parametrize("maker", ["anthropic", "google"])
async def test_other_providers_models_are_booked_once_whole_or_streamed(run, provider, maker):
    if maker == "anthropic":
        model = AnthropicModel(MODEL, provider=AnthropicProvider(anthropic_client=anthropic_client(provider.url, True)))
    else:
        model = GoogleModel(MODEL, provider=GoogleProvider(client=gemini_client(provider.url)))
    provider.script(Turn(input=20_000, cached=18_000, output=500))
    agent = brakeline.guard(Agent(model))
    async with run.session():
        assert (await agent.run("Hello")).output == "Hello there."
        async with agent.run_stream("Hello again") as result:
            assert await result.get_output() == "Hello there."
    assert (run.kinds(), run.spent()) == (["llm"] * 2, 2 * Decimal("0.0126"))
