import time

from celery import shared_task

from ledger.locks import only_one
from ledger.spend import summaries

SCHEDULE = {"ledger.spend.tasks.fold_rollups": 10}
_RUN_S = 8


@shared_task
def fold_rollups() -> None:
    with only_one("fold rollups") as mine:
        deadline = time.monotonic() + _RUN_S
        while mine and (started := time.monotonic()) < deadline and summaries.fold() == summaries.FOLD_BATCH:
            # A backlog is worked off at a pace that leaves most of the time to the gate.
            time.sleep(2 * (time.monotonic() - started))
