"""The latency that the HTTP guard and the middleware add to one request, beside the same request without them.

    python -m bench.hosts [--database sqlite] [--requests 1000]

The API answers at once, on loopback, so the ratio is the worst there can be. The two kinds of request alternate.
"""

import argparse
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing

import httpx

import brakeline
from bench.gate import show
from bench.installations import DATABASES, installation
from tests.hosts.api import Api
from tests.hosts.libraries import CLIENTS, Web
from tests.hosts.services import KINDS
from tests.support.server import Server

WARM_UP = 20
# Every limit is checked, and none is reached.
ROOMY = {"per_minute": 10**6, "per_day": 10**9}


def compare(name: str, plain: Callable[[str], int], guarded: Callable[[str], int], requests: int) -> None:
    times_ms: dict[object, list[float]] = {plain: [], guarded: []}
    for number, get in itertools.product(range(WARM_UP + requests), times_ms):
        began = time.perf_counter()
        status = get(f"/?page={number}")
        times_ms[get].append(1000 * (time.perf_counter() - began))
        assert status == 200, status
    bare, slow = (statistics.quantiles(each[WARM_UP:], n=100) for each in times_ms.values())
    beside = f"{slow[49] / bare[49]:.1f} times the unguarded {bare[49]:.2f} ms; p99 {slow[98] - bare[98]:+.2f} ms"
    show(name, f"{slow[49] - bare[49]:+.2f} ms", beside)


def guard(server: Server, database: str, library: str, requests: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Api() as api,
        brakeline.Client(server.url, server.agent_key, state_dir=folder, on_outage="closed") as client,
        client.session(tenant="bench", agent="bench"),
        closing(Web(library, guarded=False)) as plain,
        closing(Web(library)) as guarded,
    ):
        compare(
            f"{database}: guard on {library}, p50",
            lambda path: plain.get(api.url + path).status_code,
            lambda path: guarded.get(api.url + path).status_code,
            requests,
        )


def middleware(server: Server, database: str, kind: str, requests: int) -> None:
    app, wrap, serving = KINDS[kind]
    with (
        serving(app) as plain,
        serving(wrap(app, tenant="bench", url=server.url, api_key=server.agent_key, timeout_s=30)) as guarded,
        httpx.Client(trust_env=False) as client,
    ):
        compare(
            f"{database}: {kind.upper()} middleware, p50",
            lambda path: client.get(plain + path).status_code,
            # With no verdict it would serve the request at once, and without these headers.
            lambda path: (answer := client.get(guarded + path)).status_code * ("RateLimit" in answer.headers),
            requests,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--database", choices=DATABASES, help="only this one")
    parser.add_argument("--requests", type=int, default=1000, help="for each measure")
    options = parser.parse_args()
    for database in [options.database] if options.database else DATABASES:
        with installation(database) as server:
            server.manage("PUT", "policies", "bench", max_steps=10**7, max_requests_per_host=10**7)
            server.manage("PUT", "hosts", "*", **ROOMY)
            server.manage("PUT", "tenants", "bench", "services", "api", regular_per_minute=10**6, **ROOMY)
            for library in CLIENTS:
                guard(server, database, library, options.requests)
            for kind in KINDS:
                middleware(server, database, kind, options.requests)


if __name__ == "__main__":
    main()
