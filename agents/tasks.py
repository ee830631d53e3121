import time

from celery import shared_task

from agents import evaluation
from ledger.locks import only_one

SCHEDULE = {"agents.tasks.evaluate": 0.1, "agents.tasks.sweep": 5.0}

_MAX_RUN_S = 5


@shared_task
def evaluate() -> None:
    with only_one("evaluate") as mine:
        deadline = time.monotonic() + _MAX_RUN_S
        # Going on only while it is behind leaves changes time to coalesce.
        while mine and evaluation.evaluate_backlog() and evaluation.lag_ms() > 500 and time.monotonic() < deadline:
            pass


@shared_task
def sweep() -> None:
    with only_one("sweep") as mine:
        if mine:
            evaluation.sweep()
