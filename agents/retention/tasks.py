import time

from celery import shared_task

from agents.retention import ageing
from ledger import clock
from ledger.locks import only_one

SCHEDULE = {"agents.retention.tasks.age_out": 10.0}

_RUN_S = 8


@shared_task
def age_out() -> None:
    with only_one("retention") as mine:
        began = rested = time.monotonic()
        for _ in ageing.age_out(clock.now_ms()) if mine else ():
            # A backlog is worked off at a pace that leaves most of the time to the gate.
            time.sleep(min(1, 2 * (time.monotonic() - rested)))
            if (rested := time.monotonic()) > began + _RUN_S:
                break
