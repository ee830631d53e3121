from celery import shared_task

from agents.finance import corrections
from ledger.jobs import work_off

SCHEDULE = {"agents.finance.tasks.reprice": 1}


@shared_task
def reprice() -> None:
    work_off("corrections", corrections.work(), rest=1)
