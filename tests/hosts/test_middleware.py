"""The serving side, with callers that have no SDK."""

import itertools
import math
import random
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from agents.gate.batch import run_batch
from agents.gate.intake import prepare_visit
from brakeline.wire import Visit
from tests.hosts.services import KINDS
from tests.support.processes import free_port, wait_for


@pytest.fixture(params=KINDS)
def serve(request, tenant):
    """Starts the API, and gives a client of it."""
    app, middleware, serving = KINDS[request.param]
    with ExitStack() as stack:

        def start(server=None, limits=None, **options):
            if limits:
                server.manage("PUT", "tenants", tenant, "services", "api", **limits)
            if server:
                options = {"url": server.url, "api_key": server.agent_key, "timeout_s": 30} | options
            url = stack.enter_context(serving(middleware(app, tenant=tenant, **options)))
            return stack.enter_context(httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60))

        yield start


def status_as(client, address, path="/"):
    return client.get(path, headers={"X-Forwarded-For": address}).status_code


def test_a_flooder_is_throttled_and_a_bursty_person_is_not(server, serve):
    client, chance = serve(server, proxies=1), random.Random(1)

    def flooder():
        statuses, began_s = Counter(), time.monotonic()
        while statuses[429] < 100 and (number := statuses.total()) < 2200:
            headers = {"X-Forwarded-For": "192.0.2.1", "User-Agent": f"Mozilla/{number}"}
            response = client.get(f"/?page={statuses[200]}", headers=headers)
            assert "RateLimit" in response.headers
            statuses[response.status_code] += 1
        return statuses, math.ceil((time.monotonic() - began_s) / 60)

    def person():
        statuses = Counter()
        for _ in range(10):
            statuses.update(status_as(client, "192.0.2.2") for _ in range(chance.randint(6, 12)))
            time.sleep(chance.uniform(0.1, 0.6))
        return statuses

    with ThreadPoolExecutor(2) as pool:
        (flooded, minutes), browsed = [each.result() for each in (pool.submit(flooder), pool.submit(person))]
    assert flooded[200] <= 300 * minutes and flooded[429] == 100
    assert browsed.keys() == {200} and browsed[200] > 50


def test_a_refusal_says_what_was_exceeded_and_when_to_come_back(embedded_server, serve):
    client = serve(embedded_server, {"per_minute": 2})
    served, _, refused = [client.get("/") for _ in range(3)]
    assert served.text == "served" and served.headers["RateLimit"] == '"caller_per_minute";r=1;t=60'
    assert served.headers["RateLimit-Policy"] == '"caller_per_minute";q=2;w=60, "caller_per_day";q=2000;w=86400'
    wait_s = int(refused.headers["Retry-After"])
    assert (refused.status_code, refused.headers["X-RateLimit-Remaining"]) == (429, "0") and 1 <= wait_s <= 60
    assert refused.headers["Content-Type"] == "application/problem+json"
    said = f"The limit of 2 requests a minute for each caller is reached. Come back in {wait_s} second"
    assert refused.json()["detail"].startswith(said)
    assert (client.head("/").status_code, client.get("/healthz").status_code) == (429, 200)


def test_a_heavy_endpoint_is_refused_alone(embedded_server, serve):
    client = serve(embedded_server, {"endpoints": [{"path": "/导出/*", "per_day": 1}]})
    assert [client.get(path).status_code for path in ("/导出/a", "/导出/b", "/", "/%00%ff")] == [200, 429, 200, 200]


def test_processes_share_a_callers_quota(server, serve):
    clients = [serve(server, {"per_day": 3}), serve(server, url=server.second_url)]
    assert [client.get("/").status_code for client in clients * 3] == [200] * 3 + [429] * 3


def test_a_caller_cannot_choose_its_address(embedded_server, serve):
    direct, proxied = serve(embedded_server, {"per_day": 1}), serve(embedded_server, proxies=1)
    assert [status_as(direct, f"192.0.2.{number}") for number in (1, 2)] == [200, 429]
    assert [status_as(proxied, f"192.0.2.{number}, 192.0.2.9:{number}") for number in (1, 2)] == [200, 429]
    assert [status_as(proxied, f"2001:db8::{number}") for number in (1, 2)] == [200, 429]


def test_callers_can_be_named_and_given_limits_of_their_own(embedded_server, serve):
    names = itertools.cycle(["partner", "other"])
    client = serve(embedded_server, {"per_day": 1, "callers": {"partner": {}}}, caller=lambda request: next(names))
    assert [client.get("/").status_code for _ in range(5)] == [200, 200, 200, 429, 200]


def test_the_api_stays_up_when_the_console_is_gone(serve, caplog):
    client = serve(url=f"http://127.0.0.1:{free_port()}", api_key="bl_any")
    assert [client.get("/").text for _ in range(3)] == ["served"] * 3
    assert caplog.text.count("serves every caller") == 1


def test_a_console_that_hangs_delays_only_the_first_request(serve):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = serve(url=f"http://127.0.0.1:{silent.getsockname()[1]}", api_key="bl_any", timeout_s=0.3)
        assert [client.get("/").text for _ in range(3)] == ["served"] * 3
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_limits_hold_again_once_the_console_answers(embedded_server, serve):
    key = embedded_server.key("agent")
    embedded_server.manage("PUT", "keys", key[:9], "limit", per_day=0)
    client = serve(embedded_server, {"per_day": 0}, api_key=key)
    assert client.get("/").text == "served"
    embedded_server.manage("PUT", "keys", key[:9], "limit")
    wait_for(lambda: client.get("/").status_code == 429)


def visits(gate, gaps_ms):
    """The rule that refused each request, or None."""
    rules = []
    for gap_ms in gaps_ms:
        gate.now_ms += round(gap_ms)
        run_batch([item := prepare_visit(gate.key, Visit(service="api", caller="192.0.2.1"))], now_ms=gate.now_ms)
        rules.append(item.answer.rule)
    return rules


def test_one_request_every_1200_ms_is_slowed_to_ten_a_minute(gate):
    chance = random.Random(2)
    rules = visits(gate, [chance.gauss(1200, 40) for _ in range(300)])
    assert set(rules[:50]) == {None} and set(rules[50:]) == {None, "regular_per_minute"}
    assert rules[50:].count(None) <= 51


@pytest.mark.parametrize("seed", range(3))
def test_a_persons_uneven_pace_is_left_alone(gate, seed):
    chance = random.Random(seed)
    gaps_ms = [chance.uniform(5, 200) if chance.random() < 0.7 else chance.lognormvariate(8, 1) for _ in range(200)]
    assert set(visits(gate, gaps_ms)) == {None}


def test_a_slow_regular_poller_is_left_alone(gate):
    assert set(visits(gate, [10_000] * 100)) == {None}
