"""What is particular to OpenAI's Agents SDK. `test_agents_sdk.py` runs these, outside the checkout."""

import pydantic
import pytest

import agents
import brakeline
from tests.integrations.callers import openai_client
from tests.integrations.drivers import AgentsSDK
from tests.integrations.harness import CLOSING, MODEL, replies_by_call
from tests.integrations.mock_provider import Turn


def look_up(order: int) -> str:
    """Finds an order."""
    return f"Order {order} has shipped."


LOOKING_UP = Turn(calls=[("look_up", {"order": 7})])


@pytest.mark.parametrize("wrap", [lambda agent: agent, agents.handoff])
async def test_the_agent_that_a_run_is_handed_to_is_guarded(run, provider, wrap):
    orders = AgentsSDK(provider.url, [look_up], "async").agent.clone(name="orders")
    provider.script(Turn(calls=[("transfer_to_orders", {})]), LOOKING_UP, Turn("Shipped."))
    async with run.session():
        assert await AgentsSDK(provider.url, [], "async", handoffs=[wrap(orders)]).ask() == "Shipped."
    assert run.kinds() == ["llm", "llm", "tool", "llm"]


async def test_an_agent_used_as_a_tool_is_guarded(run, provider):
    expert = AgentsSDK(provider.url, [look_up], "async").agent.as_tool("expert", "Knows orders.")
    provider.script(Turn(calls=[("expert", {"input": "Order 7?"})]), LOOKING_UP, Turn("Shipped."))
    async with run.session():
        await AgentsSDK(provider.url, [expert], "async").ask()
    assert run.kinds() == ["llm", "tool", "llm", "tool", "llm", "llm"]


@pytest.mark.parametrize("use_responses", [True, False])
def test_a_model_given_by_name_is_guarded_in_a_sync_run(run, provider, use_responses):
    models = agents.OpenAIProvider(openai_client=openai_client(provider.url, True), use_responses=use_responses)
    agent = agents.Agent("orders", model=MODEL, tools=[agents.function_tool(look_up)])
    provider.script(LOOKING_UP, Turn("Shipped."))
    with run.session():
        result = brakeline.guard(agents.Runner).run_sync(
            agent, "Hi", run_config=agents.RunConfig(model_provider=models)
        )
    assert (result.final_output, run.kinds()) == ("Shipped.", ["llm", "tool", "llm"])


async def test_an_error_that_the_sdk_swallows_is_recorded_and_trips_l1(run, provider):
    def look_up(order: int) -> str:
        """Finds an order."""
        raise LookupError("The database is down.")

    run.policy()
    provider.script(LOOKING_UP)
    async with run.session() as session:
        assert await AgentsSDK(provider.url, [look_up], "async").ask() == CLOSING
    assert session.stopped.layer == "L1"
    assert "The database is down." in run.steps()[1]["result"]
    assert replies_by_call(provider.requests[-1])


async def test_an_agent_with_a_typed_output_raises_the_stop(run, provider):
    class Verdict(pydantic.BaseModel):
        refund: bool

    run.order(state="killed")
    async with run.session():
        with pytest.raises(brakeline.Stopped):
            await AgentsSDK(provider.url, [], "async", output_type=Verdict).ask()


def test_guarding_an_agent_says_to_guard_the_runner():
    with pytest.raises(TypeError, match=r"guard\(Runner\)"):
        brakeline.guard(agents.Agent("orders"))
