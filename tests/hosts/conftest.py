from contextlib import closing

import pytest

import brakeline
from brakeline.http import Retries
from tests.gate.conftest import gate  # noqa: F401
from tests.hosts.api import Api
from tests.hosts.libraries import CLIENTS, Web


class Site:
    """One tenant on a real server, and the API that its agents call."""

    def __init__(self, server, tenant, api, folder):
        self.server, self.tenant, self.api = server, tenant, api
        self.client = brakeline.Client(server.url, server.agent_key, state_dir=folder, timeout_s=30, on_outage="closed")

    def session(self, id=None):
        return self.client.session(id, tenant=self.tenant, parent=False)

    def limit(self, **limits):
        self.server.manage("PUT", "tenants", self.tenant, "hosts", self.api.host, **limits)

    def usage(self, host=None):
        self.client.flush()
        return self.server.manage("GET", "tenants", self.tenant, "hosts", host or self.api.host, "usage")


@pytest.fixture
def api():
    with Api() as running:
        yield running


@pytest.fixture
def site(server, tenant, api, tmp_path):
    made = Site(server, tenant, api, tmp_path)
    with made.client:
        yield made


@pytest.fixture
def run(embedded_server, tenant, api, tmp_path):
    """As `site`, for what no database can affect, and inside the session `run`."""
    made = Site(embedded_server, tenant, api, tmp_path)
    with made.client, made.session("run"):
        yield made


@pytest.fixture(params=CLIENTS)
def web(request):
    with closing(Web(request.param, retries=Retries(backoff_s=0.1))) as guarded:
        yield guarded


@pytest.fixture
def http():
    """One library, for what does not depend on which."""
    with closing(Web("httpx", retries=Retries(times=0))) as guarded:
        yield guarded
