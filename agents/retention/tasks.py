from celery import shared_task

from agents.retention import ageing
from ledger import clock
from ledger.jobs import work_off

SCHEDULE = {"agents.retention.tasks.age_out": 10.0}


@shared_task
def age_out() -> None:
    work_off("retention", ageing.age_out(clock.now_ms()), rest=2)
