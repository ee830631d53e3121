"""Durable steps a second, beside a bare uvicorn endpoint and, if given, LiteLLM's proxy, all in one run.

    python -m bench.gate [--peer PATH/TO/litellm] [--stored 5000000] [--soak 1000000]

A step is one record and one check. The load generator, the server, its workers and the database share the machine.
"""

import argparse
import sqlite3
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from bench import load, peer, workload
from bench.bare import Bare
from bench.installations import DATABASES, installation
from tests.support.processes import Process
from tests.support.server import Server
from tests.support.services import Redis

WARM_UP_S = 3


@dataclass
class Baselines:
    bare_rate: float
    peer_rate: float | None = None
    peer_start_s: float | None = None

    def show(self, measure: str, rate: float) -> None:
        beside_peer = f", {rate / self.peer_rate:.0f} times the peer" if self.peer_rate else ""
        show(measure, f"{rate:,.0f}/s", f"1/{self.bare_rate / rate:.1f} of bare{beside_peer}")


def show(measure: str, figure: str, ratio: str = "") -> None:
    print(f"{measure:58}{figure:>12}   {ratio}", flush=True)


def measure(target: load.Target, scripts: list[Iterator[bytes]], seconds: float) -> load.Result:
    load.run(target, scripts, WARM_UP_S)
    return load.run(target, scripts, seconds)


def steps_of(server: Server, *urls: str) -> load.Target:
    endpoints = [f"{url}/api/v1/steps" for url in urls or [server.url]]
    return load.Target(endpoints, server.agent_key, workload.allowed)


def resident_mb(process: Process) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024


def start_s(process: Process) -> float:
    process.stop()
    began = time.perf_counter()
    process.start()
    return time.perf_counter() - began


@contextmanager
def running(process: Process) -> Iterator[None]:
    try:
        process.start()
        yield
    finally:
        process.kill()


@contextmanager
def watching_lag(server: Server) -> Iterator[list[float]]:
    """Samples, in seconds, how long the oldest unevaluated change has waited."""
    samples, done = [0.0], threading.Event()

    def watch() -> None:
        url, path = server.database_url, server.data_dir / "brakeline.sqlite3"
        with closing(psycopg.connect(url, autocommit=True) if url else sqlite3.connect(path)) as database:
            while not done.wait(0.1):
                for (oldest_ms,) in database.execute("SELECT at_ms FROM agents_backlog ORDER BY id LIMIT 1").fetchall():
                    samples.append(time.time() - oldest_ms / 1000)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def baselines(program: str | None, seconds: float) -> Baselines:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(running(bare := Bare("steps", folder)))
        found = Baselines(measure(load.Target([f"{bare.url}/"]), workload.steps(), seconds).rate)
        show("Bare uvicorn, 64 clients", f"{found.bare_rate:,.0f}/s")
        if program:
            stack.enter_context(running(model := Bare("model", folder)))
            proxy = peer.Peer(program, folder / "peer", f"{model.url}/v1", stack.enter_context(Redis()).new_database())
            stack.enter_context(running(proxy))
            found.peer_start_s = start_s(proxy)
            proxy.require_limits()
            target = load.Target([f"{proxy.url}/chat/completions"], peer.KEY)
            # Its best, since it may serve a few clients faster than many.
            found.peer_rate = max(measure(target, peer.calls(clients), seconds).rate for clients in (8, 64))
            show("LiteLLM: guarded and relayed calls", f"{found.peer_rate:,.0f}/s")
            show("LiteLLM: memory", f"{resident_mb(proxy):.0f} MB")
            show("LiteLLM: start to ready", f"{found.peer_start_s:.1f} s")
        return found


def fresh(database: str, base: Baselines, seconds: float) -> float:
    with installation(database) as server:
        workload.prepare(server)
        target = steps_of(server)
        with watching_lag(server) as lags_s:
            peak = measure(target, workload.steps(), seconds).rate
        base.show(f"{database}: steps, 64 clients, 20 tenants", peak)
        show(f"{database}: longest worker lag at that rate", f"{max(lags_s):.2f} s")
        base.show(
            f"{database}: steps, 64 clients, one tenant", measure(target, workload.steps(tenants=1), seconds).rate
        )
        load.run(target, scripts := workload.steps(), WARM_UP_S, peak / 2)
        with watching_lag(server) as lags_s:
            half = load.run(target, scripts, seconds, peak / 2)
        show(f"{database}: p99 at half of the peak rate", f"{half.percentile_ms(99):.1f} ms")
        show(f"{database}: longest worker lag at half of the peak rate", f"{max(lags_s):.2f} s")
        show(f"{database}: p50, one client", f"{measure(target, workload.steps(1, 10), 2).percentile_ms(50):.2f} ms")
        if not server.embedded:
            both = steps_of(server, server.url, server.second_url)
            base.show(f"{database}: steps, two web processes", measure(both, workload.steps(), seconds).rate)
        server.run("verify")
        started_s = statistics.median(start_s(server.web) for _ in range(3))
        beside = f"1/{base.peer_start_s / started_s:.1f} of the peer's" if base.peer_start_s else ""
        show(f"{database}: start to ready", f"{started_s:.1f} s", beside)
        return peak


def full(database: str, stored: int, empty_rate: float, seconds: float) -> None:
    with installation(database, stored) as server:
        workload.prepare(server)
        rate = measure(steps_of(server), workload.steps(), seconds).rate
        show(f"{database}: steps, with {stored:,} stored", f"{rate:,.0f}/s", f"{rate / empty_rate:.0%} of empty")


def soak(steps: int) -> None:
    with installation("sqlite") as server:
        workload.prepare(server)
        scripts, done, sizes_mb = workload.steps(), 0, []
        for quarter in range(1, 5):
            while done < steps * quarter / 4:
                done += len(load.run(steps_of(server), scripts, 5).latencies_s)
            sizes_mb.append(f"{resident_mb(server.web):.0f}")
        show(f"sqlite: memory after {done:,} steps", f"{sizes_mb[-1]} MB", f"by quarter: {', '.join(sizes_mb)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--database", choices=DATABASES, help="only this one")
    parser.add_argument("--seconds", type=float, default=10, help="for each measure")
    parser.add_argument("--peer", help="the litellm program, in an environment with litellm[proxy]")
    parser.add_argument("--stored", type=int, help="also measure with this many steps stored")
    parser.add_argument("--soak", type=int, help="also watch the embedded server's memory over this many steps")
    options = parser.parse_args()
    base = baselines(options.peer, options.seconds)
    for database in [options.database] if options.database else DATABASES:
        peak = fresh(database, base, options.seconds)
        if options.stored:
            full(database, options.stored, peak, options.seconds)
    if options.soak:
        soak(options.soak)


if __name__ == "__main__":
    main()
