from functools import cache

import pytest

import brakeline
from tests.integrations.harness import MODEL, OFFLINE, PRICES, Run
from tests.integrations.mock_provider import MockProvider


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def provider():
    with MockProvider() as mock:
        yield mock


@cache
def set_prices(server):
    server.manage("POST", "prices", name=MODEL, **PRICES)


@pytest.fixture
def run(embedded_server, tmp_path):
    set_prices(server := embedded_server)
    with brakeline.Client(server.url, server.agent_key, state_dir=tmp_path, timeout_s=30, on_outage="closed") as client:
        yield Run(server, client)


@pytest.fixture(params=["sync", "async"])
def is_async(request):
    return request.param == "async"


@pytest.fixture(params=["Chat", "Responses", "Anthropic", "Gemini"])
def caller(request, provider, is_async):
    from tests.integrations import callers

    made = getattr(callers, request.param)(provider.url, is_async)
    brakeline.guard(made.client)
    return made
