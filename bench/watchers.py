"""What the watchers add to a worker's evaluation of changed sessions, in processor time.

python -m bench.watchers [--sessions 2000]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable

import django
from django.core.management import call_command

ROUNDS = 5


def cpu_s(job: Callable[[], object]) -> float:
    began = time.process_time()
    job()
    return time.process_time() - began


def measure(count: int) -> None:
    from agents import evaluation
    from agents.watch import tasks
    from agents.watch.models import Alert
    from agents.watch.sessions import watch_sessions
    from ledger import clock
    from tests.gate.harness import Harness

    gate = Harness()
    gate.now_ms = clock.now_ms()

    def evaluate_s(kind: str, mark: str) -> float:
        failing = kind == "failing"
        records = [{"id": f"{mark}{n}", "kind": "tool", "name": f"{mark}{n}", "error": failing} for n in range(5)]
        gate.batch(*({"tenant": f"t{n % 20}", "session": f"{kind}{n}", "record": records} for n in range(count)))
        return cpu_s(evaluation.evaluate_backlog) + cpu_s(evaluation.evaluate_backlog)

    for kind in ("healthy", "failing"):
        evaluation.sessions_evaluated.disconnect(watch_sessions)
        alone = min(evaluate_s(kind, f"alone{n}-") for n in range(ROUNDS))
        evaluation.sessions_evaluated.connect(watch_sessions)
        first, *later = (evaluate_s(kind, f"watched{n}-") for n in range(ROUNDS + 1))
        print(
            f"{count:,} {kind} sessions: evaluation takes {1e6 * alone / count:.0f} µs each; with watchers "
            f"{min(later) / alone:.2f}x, and {first / alone:.2f}x the first time ({Alert.objects.count():,} alerts)"
        )
    for task in (tasks.react, tasks.send, tasks.patrol, tasks.survey):
        share = min(cpu_s(task) for _ in range(ROUNDS)) / tasks.SCHEDULE[task.name]
        print(f"{task.name}: {share:.2%} of a core")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=2000)
    count = parser.parse_args().sessions
    with tempfile.TemporaryDirectory(prefix="brakeline-bench-") as folder:
        os.environ.update(BRAKELINE_DATA_DIR=folder, DJANGO_SETTINGS_MODULE="console.settings")
        os.environ.update(BRAKELINE_DATABASE_URL="", BRAKELINE_REDIS_URL="")
        django.setup()
        call_command("migrate", verbosity=0)
        measure(count)


if __name__ == "__main__":
    main()
