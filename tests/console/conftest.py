import pytest

from ledger import clock
from tests.console.actors import Agent
from tests.gate.harness import Harness


@pytest.fixture
def gate(db):
    """The gate in this process, on the real clock, which the pages read too."""
    harness = Harness()
    harness.now_ms = clock.now_ms()
    return harness


@pytest.fixture
def agent(embedded_server, tenant):
    return Agent(embedded_server, tenant)
