from celery import shared_task

from ledger import clock
from ledger.jobs import only_one
from ledger.reconciliation.pulling import pull_if_due
from ledger.reconciliation.reports import PROVIDERS

# Most runs find nothing due. Looking often lets a new key show its first figures within seconds.
SCHEDULE = {"ledger.reconciliation.tasks.pull_reports": 5}


@shared_task
def pull_reports() -> None:
    with only_one("pull provider reports", silence_s=900) as mine:
        for provider in PROVIDERS if mine else ():
            pull_if_due(provider, clock.now_ms())
