from celery import shared_task

from agents.trials import job
from ledger.jobs import work_off

# The database says which trials are unfinished, so there is no message whose loss could strand one.
SCHEDULE = {"agents.trials.tasks.run_trials": 0.5}


@shared_task
def run_trials() -> None:
    work_off("trials", iter(job.advance, False), rest=0)
