"""The reworded search: a real LangGraph agent whose model never gives up."""

from decimal import Decimal
from itertools import count

import pytest

from tests.integrations import drivers
from tests.integrations.harness import CLOSING, replies_by_call
from tests.integrations.mock_provider import Turn


@pytest.mark.parametrize("kind", [drivers.LangChain, drivers.LangGraph])
async def test_each_layer_stops_it_in_turn_as_the_earlier_ones_are_loosened(run, provider, kind):
    def search_kb(query: str) -> dict:
        """Searches the knowledge base."""
        return {"results": [], "total": 0}

    numbers = count()
    provider.script(lambda _: Turn(calls=[("search_kb", {"query": f"退款 政策 {next(numbers)}"})]))
    agent = kind(provider.url, [search_kb], "sync")

    async def stopped_by(**limits):
        """One conversation, which an operator resumes after each change."""
        run.policy(**limits)
        run.order(state="running")
        async with run.session() as session:
            session.turn = next(turns)
            assert await agent.ask() == CLOSING
        assert all(replies_by_call(provider.requests[-1]))
        return session.stopped.layer

    turns, no_l1 = count(1), {"tools": {"search_kb": {"role": "exempt"}}}
    assert await stopped_by() == "L1"
    assert await stopped_by(**no_l1, max_steps=20) == "L2"
    assert await stopped_by(**no_l1, max_cost_usd="0.06") == "L3"
    assert Decimal("0.05") < run.spent() <= Decimal("0.063")
    run.server.manage("PUT", "tenants", run.tenant, daily_cap_usd="0.08")
    assert await stopped_by(**no_l1) == "L4"
    assert run.spent() == len(provider.requests) * Decimal("0.003") <= Decimal("0.083")
