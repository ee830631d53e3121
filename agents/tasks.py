import time

from celery import shared_task

from agents import evaluation
from ledger.jobs import only_one

SCHEDULE = {"agents.tasks.evaluate": 0.1, "agents.tasks.sweep": 5.0}

_MAX_RUN_S = 5
_COALESCE_S = 0.45
_REST_PER_SESSION_S = 0.00025


@shared_task
def evaluate() -> None:
    with only_one("evaluate") as mine:
        deadline = time.monotonic() + _MAX_RUN_S
        while mine and (count := evaluation.evaluate_backlog()) and time.monotonic() < deadline:
            if (lag_s := evaluation.lag_ms() / 1000) < _COALESCE_S:
                # The busier the gate, the longer changes are left to coalesce: a round has a cost of its own.
                time.sleep(min(_COALESCE_S - lag_s, count * _REST_PER_SESSION_S))
                return


@shared_task
def sweep() -> None:
    with only_one("sweep") as mine:
        if mine:
            evaluation.sweep()
