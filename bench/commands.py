"""Times the commands that read or rewrite a whole installation, at a usual size and at ten times that.

    python -m bench.commands [--steps 100000] [--database sqlite]

Each is run as a user would run it, start-up included. `growth` is how much longer the large run took, once the time
to start is taken from both: 10 is in step with the data.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from bench.installations import DATABASES
from tests.support.processes import ROOT
from tests.support.server import BRAKELINE, Server
from tests.support.services import Postgres

START = "start (key create)"


class Cost(NamedTuple):
    seconds: float
    peak_mib: float


def _run(server: Server, *arguments: object, **settings: str) -> Cost:
    began = time.perf_counter()
    command = [*BRAKELINE, *map(str, arguments)]
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(command, env=server.env | settings, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        assert child.returncode == 0, output.read().decode()
    return Cost(time.perf_counter() - began, usage.ru_maxrss / 1024)


def measure(database: str, steps: int) -> dict[str, Cost]:
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres()) if database == "postgres" else None
        source, target = (
            Server(stack.enter_context(tempfile.TemporaryDirectory()), postgres and postgres.new_database())
            for _ in range(2)
        )
        fill = [sys.executable, "-m", "bench.dataset", "--steps", str(steps)]
        subprocess.run(fill, env=source.env, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
        file = Path(source.folder, "backup")
        costs = {
            START: _run(source, "key", "create", "--role", "agent"),
            "verify": _run(source, "verify"),
            "backup": _run(source, "backup", file),
            "restore": _run(target, "restore", file),
            "erase-payloads": _run(target, "erase-payloads", "--tenant", "tenant-00"),
            "prune, nothing due": _run(target, "prune", BRAKELINE_KEEP_PAYLOAD_DAYS="90"),
            "prune payloads": _run(target, "prune", BRAKELINE_KEEP_PAYLOAD_DAYS="1"),
            "prune steps": _run(target, "prune", BRAKELINE_KEEP_STEP_DAYS="7"),
            "verify after pruning": _run(target, "verify"),
        }
        print(f"{database}: the backup of {steps:,} steps is {file.stat().st_size / 2**20:.1f} MiB")
        return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=100_000, help="the usual size")
    parser.add_argument("--database", choices=DATABASES, action="append")
    options = parser.parse_args()
    for database in options.database or DATABASES:
        usual, large = measure(database, options.steps), measure(database, 10 * options.steps)
        print(f"\n| {database} | {options.steps:,} steps | {10 * options.steps:,} steps | growth |\n|---|---|---|---|")
        for name in usual:
            cells = [f"{costs[name].seconds:.1f} s, {costs[name].peak_mib:.0f} MiB" for costs in (usual, large)]
            little, much = (costs[name].seconds - costs[START].seconds for costs in (usual, large))
            print(f"| {name} | {' | '.join(cells)} | {f'{much / little:.1f}' if little > 0.1 else ''} |")
        print()


if __name__ == "__main__":
    main()
