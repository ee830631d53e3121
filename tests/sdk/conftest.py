import subprocess
import sys
from contextlib import ExitStack

import pytest

import brakeline
from tests.sdk.relay import Relay
from tests.support.processes import ROOT, clean_env


@pytest.fixture
def relay(embedded_server):
    with Relay(embedded_server) as running:
        yield running


@pytest.fixture
def connect(embedded_server, relay, tmp_path):
    """Makes clients that go through the relay and share one machine's state."""
    with ExitStack() as stack:

        def make(kind=brakeline.Client, **options):
            usual = {"url": relay.url, "api_key": embedded_server.agent_key, "timeout_s": 30, "state_dir": tmp_path}
            return stack.enter_context(kind(**usual | options))

        yield make


@pytest.fixture
def session(connect, tenant):
    with connect().session("chat", tenant=tenant) as opened:
        yield opened


@pytest.fixture
def figures(embedded_server, tenant):
    return lambda name="chat": embedded_server.session(tenant, name)


@pytest.fixture
def order(embedded_server, tenant):
    return lambda name="chat", **body: embedded_server.manage("PATCH", "tenants", tenant, "sessions", name, **body)


@pytest.fixture
def program(embedded_server, relay, tenant, tmp_path):
    """Runs an agent as a process of its own, on the same machine state as `connect`, and gives what it printed."""

    def run(code):
        env = clean_env(
            PYTHONPATH=ROOT / "sdk",
            BRAKELINE_URL=relay.url,
            BRAKELINE_API_KEY=embedded_server.agent_key,
            BRAKELINE_STATE_DIR=tmp_path,
            TENANT=tenant,
        )
        command = [sys.executable, "-c", code]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=200)
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done.stdout.strip()

    return run
