"""Sends recorded runs through the SDK into a real server, and compares each first refusal with `brakeline replay`.

python -m bench.parity RUNS/*.jsonl.gz [--database postgres]
"""

import argparse
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import brakeline
from bench.installations import DATABASES, installation
from tests.support.server import Server, unique


def first_refusal(client: brakeline.Client, run: dict[str, Any]) -> tuple[int | None, str | None]:
    with client.session(tenant=unique()) as session:
        for index, step in enumerate(run["steps"]):
            session.turn = step.get("turn")
            try:
                with session.step("tool", step["tool"], args=step.get("args")) as allowed:
                    allowed.record(result=step.get("result"), error=bool(step.get("error")))
            except brakeline.Refused as refusal:
                return index, refusal.layer
    return None, None


def compare(server: Server, files: list[Path]) -> tuple[int, int, list[str]]:
    """How many runs there were, how many were refused, and the ids of those on which the two disagree."""
    lines = [line for path in files for line in gzip.decompress(path.read_bytes()).splitlines()]
    runs = [json.loads(line) for line in lines]
    replayed = map(json.loads, server.run("replay", "--json", *[path.resolve() for path in files]).stdout.splitlines())
    expected = [(each["first_refusal"], each["layer"]) for each in replayed]
    client = brakeline.Client(server.url, server.agent_key, timeout_s=30, on_outage="closed", state_dir=server.folder)
    with client, ThreadPoolExecutor(8) as pool:
        live = list(pool.map(lambda run: first_refusal(client, run), runs))
    differing = [run["id"] for run, one, other in zip(runs, live, expected, strict=True) if one != other]
    return len(runs), sum(index is not None for index, _ in live), differing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--database", choices=DATABASES, default="sqlite")
    options = parser.parse_args()
    with installation(options.database) as server:
        runs, refused, differing = compare(server, options.files)
        server.run("verify")
    print(f"{runs:,} runs, {refused:,} refused, {len(differing)} with another first refusal than replay's", *differing)
    raise SystemExit(bool(differing))


if __name__ == "__main__":
    main()
