"""Calls stored a second when they are reported in bulk: as arrays of records, and as OTLP spans.

    python -m bench.ingest [--database sqlite] [--seconds 10]

Each figure counts the steps found in the database afterwards. The target is 5,000 a second for each.
"""

import argparse
import os
from collections.abc import Iterator

from agents.otlp.spans import JSON, PROTOBUF
from bench import load, workload
from bench.gate import show
from bench.installations import DATABASES, installation
from tests.otlp import spans
from tests.support.server import Server

TARGET = 5000
CLIENTS = 4
# OpenTelemetry's default batch holds 512 spans.
TRACES, CALLS_PER_TRACE = 64, 8
_WORDS = ["refund", "order", "parcel", "invoice", "delivery", "account", "voucher", "warranty"]


def exports(tenant: str, content_type: str) -> Iterator[bytes]:
    """Agent runs with model and tool calls in turn. One batch is encoded, and each sending gets new ids."""
    stem, batch = os.urandom(6).hex(), []
    for run in range(TRACES):
        where = {"trace": f"{stem}{run:020x}", "session": f"{stem}-{run}"}
        for turn in range(CALLS_PER_TRACE // 2):
            text = " ".join(_WORDS[(run + turn + word) % len(_WORDS)] + str(turn) for word in range(30))
            content = {
                "gen_ai.request.model": "gpt-4o-mini",
                "gen_ai.response.id": f"chatcmpl-{run}-{turn}",
                "gen_ai.input.messages": text * 8 * (turn + 1),
                "gen_ai.output.messages": text,
            }
            args, result = f'{{"query": "{text[:40]}", "limit": 5}}', f'{{"total": 1, "results": ["{text}"]}}'
            batch += [spans.chat(more=content, **where), spans.tool("search_kb", args, result, **where)]
    for each in batch:
        each["parentSpanId"] = "00000000000000aa"
    body = spans.encode(batch, {"brakeline.tenant": tenant, "service.name": "bench"}, content_type)
    while True:
        fresh = os.urandom(6)
        yield body.replace(stem.encode(), fresh.hex().encode()).replace(bytes.fromhex(stem), fresh)


def stored(server: Server) -> int:
    return int(server.python("from agents.models import Step; print(Step.objects.count())"))


def measure(server: Server, name: str, target: load.Target, scripts: list[Iterator[bytes]], seconds: float) -> None:
    load.run(target, scripts, min(seconds, 2))
    before = stored(server)
    result = load.run(target, scripts, seconds)
    rate = (stored(server) - before) / result.seconds
    show(name, f"{rate:,.0f}/s", f"{rate / TARGET:.2f} times the target")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--database", choices=DATABASES, help="only this one")
    parser.add_argument("--seconds", type=float, default=10, help="for each measure")
    options = parser.parse_args()
    for database in [options.database] if options.database else DATABASES:
        with installation(database) as server:
            workload.prepare(server)
            target = load.Target([f"{server.url}/api/v1/steps"], server.agent_key, lambda body: b'"status"' not in body)
            name = f"{database}: records in arrays of 200"
            measure(server, name, target, workload.reports(CLIENTS, 200), options.seconds)
            for label, kind in (("protobuf", PROTOBUF), ("JSON", JSON)):
                target = load.Target([f"{server.url}/v1/traces"], server.agent_key, (b"", b"{}").__contains__, kind)
                scripts = [exports(f"load-{number}", kind) for number in range(CLIENTS)]
                measure(server, f"{database}: spans in {label} batches of 512", target, scripts, options.seconds)
            server.run("verify")


if __name__ == "__main__":
    main()
