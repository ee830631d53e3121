"""What the SDK adds to a step, beside a raw HTTP call that sends the same kind of request to the same server.

python -m bench.sdk [--steps 1000] [--database postgres]

Every variant takes turns with the others, so that a change in the machine's load falls on all alike. CPU is that of
the agent's process, with the SDK's threads. The raw call sends what the SDK would have sent, prepared beforehand.
"""

import argparse
import asyncio
import socket
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from random import Random
from time import perf_counter, process_time
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

import brakeline
from bench.installations import DATABASES, installation
from brakeline._messages import make_check, make_record
from brakeline.wire import Kind, StepRequest
from tests.support.server import Server, unique

ROUND = 50
TENANT = "bench"
_WORDS = "order refund parcel customer address invoice the of a delivery is late, total: status sent. key".split()  # noqa: SIM905
_IMPORT = "import time; t = time.perf_counter(); import brakeline; print(time.perf_counter() - t)"
_EXIT = """
import atexit, socket, sys, time
atexit.register(lambda: print(time.perf_counter() - t))
import brakeline
silent = socket.create_server(("127.0.0.1", 0))
client = brakeline.Client(f"http://127.0.0.1:{silent.getsockname()[1]}", "bl_none", state_dir=sys.argv[1])
with client, client.session(tenant="bench") as session:
    session.report("tool", "search")
    t = time.perf_counter()
"""
_choose, _numbers = Random(1), count()


class Call(NamedTuple):
    kind: Kind
    name: str
    options: Any
    result: Any
    outcome: Any


def _text(words: int) -> str:
    return " ".join(_choose.choices(_WORDS, k=words)) + f" {next(_numbers)}"


def _model_call(messages: int, words: int) -> Call:
    history = [{"role": "user", "content": _text(words)} for _ in range(messages)]
    options = {"args": {"messages": history}, "estimate": brakeline.Estimate(input_tokens=10, max_output_tokens=10)}
    return Call("llm", "gpt-4o", options, _text(60), {"usage": brakeline.Usage(input_tokens=10, output_tokens=5)})


def _tool_call(result: Any) -> Call:
    return Call("tool", "search", {"args": {"query": _text(5)}}, result, {})


PAYLOADS = {
    "model, 2 messages": lambda: _model_call(2, 40),
    "model, 200 messages, 130 kB": lambda: _model_call(200, 100),
    "tool, 200 B": lambda: _tool_call({"results": [_text(25)], "total": 1}),
    "tool, 100 kB of text": lambda: _tool_call(_text(16_000)),
    "tool, 1,000 rows": lambda: _tool_call([{"id": n, "title": _text(8), "price": n / 4} for n in range(1000)]),
}


class Timings:
    def __init__(self) -> None:
        self.wall_s: list[float] = []
        self.cpu_s: list[float] = []

    @contextmanager
    def step(self) -> Iterator[None]:
        wall, cpu = perf_counter(), process_time()
        yield
        self.wall_s.append(perf_counter() - wall)
        self.cpu_s.append(process_time() - cpu)


def run_raw(server: Server, calls: list[Call], timings: Timings) -> None:
    session, records, messages = unique(), None, []
    for call in calls:
        check = make_check(call.kind, call.name, call.options, False)
        body = msgspec.json.encode(StepRequest(session=session, tenant=TENANT, record=records, check=check))
        head = f"POST /api/v1/steps HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {server.agent_key}\r\n"
        messages.append(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        records = [make_record(check, call.result, call.outcome, False)]
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port or 80)) as connection:
        for message in messages:
            with timings.step():
                connection.sendall(message)
                answer = connection.recv(65536)
                while not answer.endswith(b"}"):
                    answer += connection.recv(65536)
            assert b'"verdict":"allow"' in answer, answer


def run_sync(client: brakeline.Client, calls: list[Call], timings: Timings) -> None:
    with client.session(tenant=TENANT) as session:
        for call in calls:
            with timings.step(), session.step(call.kind, call.name, **call.options) as step:
                step.record(call.result, **call.outcome)


async def run_async(client: brakeline.Client, calls: list[Call], timings: Timings) -> None:
    async with client.session(tenant=TENANT) as session:
        for call in calls:
            with timings.step():
                async with session.step(call.kind, call.name, **call.options) as step:
                    step.record(call.result, **call.outcome)


def fresh_process_ms(server: Server, times: int, code: str, *arguments: str) -> float:
    command = [sys.executable, "-c", code, *arguments]
    runs = [subprocess.check_output(command, env=server.env, stderr=subprocess.DEVNULL) for _ in range(times)]
    return 1000 * statistics.median(map(float, runs))


def report(payload: str, timings: dict[str, Timings]) -> None:
    raw_ms = 1000 * statistics.median(timings["raw"].wall_s)
    for variant, each in timings.items():
        p50, p99 = (1000 * statistics.quantiles(each.wall_s, n=100)[index] for index in (49, 98))
        figures = p50, p99, p50 - raw_ms, p50 / raw_ms, 1000 * statistics.fmean(each.cpu_s)
        print(f"{payload:30}{variant:7}", *(f"{figure:9.2f}" for figure in figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=1000, help="for each payload and variant")
    parser.add_argument("--database", choices=DATABASES, default="sqlite")
    options = parser.parse_args()
    with installation(options.database) as server:
        print(f"import brakeline: {fresh_process_ms(server, 9, _IMPORT):.0f} ms")
        print(
            f"exit, with a console that never answers: {fresh_process_ms(server, 1, _EXIT, str(server.folder)):.0f} ms"
        )
        print(" " * 37, *(f"{title:>9}" for title in ("p50 ms", "p99 ms", "added ms", "x raw", "CPU ms")))
        key = server.agent_key
        with brakeline.Client(server.url, key, timeout_s=30, on_outage="closed", state_dir=server.folder) as client:
            for payload, make in PAYLOADS.items():
                timings: dict[str, Timings] = defaultdict(Timings)
                for _ in range(max(1, options.steps // ROUND)):
                    calls = [make() for _ in range(ROUND)]
                    run_raw(server, calls, timings["raw"])
                    run_sync(client, calls, timings["sync"])
                    asyncio.run(run_async(client, calls, timings["async"]))
                report(payload, timings)


if __name__ == "__main__":
    main()
