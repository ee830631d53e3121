import time

from celery import shared_task

from agents.trials import job
from ledger.locks import only_one

# The database says which trials are unfinished, so there is no message whose loss could strand one.
SCHEDULE = {"agents.trials.tasks.run_trials": 0.5}

_MAX_RUN_S = 5


@shared_task
def run_trials() -> None:
    with only_one("trials") as mine:
        deadline = time.monotonic() + _MAX_RUN_S
        while mine and job.advance() and time.monotonic() < deadline:
            pass
