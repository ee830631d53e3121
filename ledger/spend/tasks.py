from celery import shared_task

from ledger.jobs import work_off
from ledger.spend import summaries

SCHEDULE = {"ledger.spend.tasks.fold_rollups": 10}


@shared_task
def fold_rollups() -> None:
    work_off("fold rollups", iter(lambda: summaries.fold() == summaries.FOLD_BATCH, False), rest=2)
